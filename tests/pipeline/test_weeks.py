"""What a week of use brings."""

import numpy as np
import polars as pl
import pytest
from made import flows, table

import firstsight
from firstsight import LearnOptions

DESK, TIMER = "10.20.1.22", np.arange(60) * 600


@pytest.fixture(scope="module")
def clean(office):
    return office.exam.filter(label="benign")


def hosts(exam, model):
    return {incident.host for incident in firstsight.detect(exam, model).incidents}


@pytest.mark.parametrize("address", [DESK, "172.31.0.10"], ids=["a desk", "a server"])
def test_a_changed_address_is_no_emergency(office_model, clean, address):
    new = address.rpartition(".")[0] + ".199"
    moved = clean.with_columns(pl.col("src_ip", "dst_ip").replace(address, new))
    assert len(hosts(moved, office_model)) <= len(hosts(clean, office_model))


def test_a_new_laptop_is_no_emergency_until_it_beacons(office_model, clean):
    laptop = clean.filter(src_ip=DESK).with_columns(src_ip=pl.lit("10.20.1.199"))
    assert "10.20.1.199" not in hosts(pl.concat([clean, laptop]), office_model)
    beacon = flows(TIMER, src_ip="10.20.1.199")
    assert "10.20.1.199" in hosts(pl.concat([clean, laptop, beacon]), office_model)


def test_an_update_that_every_desk_fetches_is_no_emergency(office_model, clean):
    desks = clean.filter(dst_port=443, src_ip=pl.col("src_ip").str.extract(r"^(10\.20\.1\..*)"))
    update = [
        flows(np.arange(8) * 3600 + n, src_ip=desk, dst_bytes=300_000_000, src_bytes=5_000_000)
        for n, desk in enumerate(desks["src_ip"].unique())
    ]
    assert hosts(pl.concat([clean, *update]), office_model) == hosts(clean, office_model)


def test_drift_is_said_once_and_the_worst_is_still_listed(office_model, clean, caplog):
    changed = [flows(TIMER, src_ip=f"10.20.2.{n}", dst_ip=f"198.18.{n}.77") for n in range(60)]
    scan = flows(range(900), src_ip=DESK, dst_ip="10.20.1.9", dst_port=range(1, 901), state="REJ")
    *listed, last = firstsight.detect(pl.concat([clean, *changed, scan]), office_model).incidents
    assert listed[0].kind == "port scan"
    assert len(listed) <= 16
    assert last.kind == "drift"
    assert sum(incident.flows for incident in (*listed, last)) >= 60 * 60 + 890
    assert caplog.text.count("drifted") == 1


def test_one_loud_attack_is_not_drift(office, office_model, caplog):
    beacon = flows(np.arange(2000) * 40, src_ip=DESK)
    firstsight.score(pl.concat([office.exam, beacon]).sort("start"), office_model)
    assert "drift" not in [i.kind for i in firstsight.detect(office.exam, office_model).incidents]
    assert "drifted" not in caplog.text


def test_a_table_that_has_drifted_is_said_to_have(table_model, caplog):
    firstsight.score(table(3000, seed=5), table_model)
    assert "drifted" not in caplog.text
    firstsight.score(table(3000, odd=True), table_model)
    assert caplog.text.count("drifted") == 1


def test_a_short_baseline_is_said_to_be_so(office, caplog):
    firstsight.learn(office.baseline[-3000:], options=LearnOptions(members="rarity"))
    assert "too short to vouch" in caplog.text


def test_one_quiet_host_does_not_fill_the_budget_with_trifles():
    def day(number):
        times = np.random.default_rng(number).uniform(0, 86_400, 300) + 86_400 * number
        return flows(times, dst_ip=[f"198.18.{n % 30 + number}.1" for n in range(300)])

    model = firstsight.learn(pl.concat([day(0), day(1)]))
    assert hosts(day(2), model) == set()


def test_a_connection_held_open_to_a_stranger_is_told(office_model):
    [incident] = firstsight.detect(
        flows([0], src_ip=DESK, duration=72_000.0), office_model
    ).incidents
    assert incident.summary.endswith("open for 20 hours.")
