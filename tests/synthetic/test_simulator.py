import csv
import ipaddress
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from firstsight import schema
from firstsight.errors import FirstsightError
from firstsight.read import open_inputs
from firstsight.synthetic.simulator import simulate, write_zeek

NAMES = {"scan", "beacon", "lateral movement", "exfiltration"}
NOBODYS = [
    ipaddress.ip_network(text)
    for text in ("10.0.0.0/8", "172.16.0.0/12", "198.18.0.0/15", "240.0.0.0/4", "2001:db8::/32")
]


@pytest.fixture(scope="module")
def sim():
    return simulate()


@pytest.fixture(scope="module")
def flows(sim):
    return pl.concat([sim.baseline, sim.exam])


def test_flows_keep_the_schema(flows):
    assert flows.schema == schema.FLOW
    assert flows.select(*schema.REQUIRED).null_count().sum_horizontal().item() == 0
    assert flows["id"].is_unique().all()
    assert flows["id"].str.contains("^C[A-Za-z0-9]{17}$").all()
    assert (flows["src_bytes"] > flows["src_payload"]).all()
    assert (flows.filter(state="S0")["dst_packets"] == 0).all()
    assert 100_000 < flows.height < 200_000


def test_the_exam_follows_a_clean_baseline(sim):
    assert sim.baseline["start"].max() < sim.exam["start"].min()
    assert sim.baseline["start"].dt.date().n_unique() == 3
    assert sim.exam["start"].dt.date().n_unique() == 2
    assert set(sim.baseline["label"]) == {"benign"}


def test_rows_are_out_of_order_as_in_a_real_log(sim):
    assert 0.1 < (sim.exam["start"].diff() < timedelta(seconds=-2)).mean() < 0.5


def test_no_real_host_is_named(flows):
    for text in {*flows["src_ip"], *flows["dst_ip"]} - {"224.0.0.251"}:
        address = ipaddress.ip_address(text)
        assert str(address) == text
        assert any(address in network for network in NOBODYS), text
    assert flows["src_ip"].str.contains(":").any()


def test_a_seed_repeats():
    first, again, other = (simulate(8, 1, 1, seed) for seed in (1, 1, 2))
    assert_frame_equal(first.exam, again.exam)
    assert first.attacks == again.attacks != other.attacks


@pytest.mark.parametrize("seed", range(12))
def test_each_attack_is_where_it_is_said_to_be(seed):
    sim = simulate(8 + seed, 1 + seed % 2, 1 + seed % 4, seed)
    assert {attack.name for attack in sim.attacks} == NAMES
    assert len({attack.host for attack in sim.attacks}) == 4
    for attack in sim.attacks:
        own = sim.exam.filter(label=attack.name)
        assert own.height >= 4
        assert set(own["src_ip"]) == {attack.host}
        assert own["start"].min() == attack.start
        assert attack.host in sim.baseline["src_ip"]
        assert sim.exam.filter(src_ip=attack.host, label="benign").height > 0


def test_benign_traffic_is_often_new_and_sometimes_fails(sim):
    benign = sim.exam.filter(pl.col("src_ip").str.starts_with("10."), label="benign")
    pairs = benign.select("src_ip", "dst_ip").unique()
    assert pairs.join(sim.baseline, on=pairs.columns, how="anti").height > 0.3 * pairs.height
    assert benign["state"].is_in(schema.FAILED_STATES).sum() > 200
    assert set(benign["src_ip"]) - set(sim.baseline["src_ip"])
    unseen = pairs.join(sim.baseline, on="dst_ip", how="anti")
    assert unseen["dst_ip"].value_counts()["count"].max() >= 15


def test_nights_and_weekends_are_quiet():
    office = simulate(20, 7, 1).baseline.filter(pl.col("src_ip").str.starts_with("10.20.1."))
    hour, weekday = office["start"].dt.hour(), office["start"].dt.weekday()
    assert (hour == 11).sum() > 4 * (hour == 3).sum()
    assert (weekday == 2).sum() > 2 * (weekday == 7).sum()


def test_the_scanner_is_benign_new_and_changes_no_attack(sim):
    audited = simulate(scanner=True)
    assert sim.scanner is None
    assert audited.attacks == sim.attacks
    assert audited.scanner not in audited.baseline["src_ip"]
    own = audited.exam.filter(src_ip=audited.scanner)
    assert set(own["label"]) == {"benign"}
    assert own["dst_ip"].n_unique() > 30


@pytest.mark.parametrize(
    "wrong", [{"hosts": 7}, {"hosts": 10**6}, {"days": 0}, {"days": 10**6}, {"seed": -1}]
)
def test_impossible_settings_are_refused(wrong):
    with pytest.raises(FirstsightError, match="simulation"):
        simulate(**wrong)


@pytest.mark.parametrize("height", [0, 3_000])
def test_the_zeek_log_holds_every_flow_and_no_label(sim, tmp_path, height):
    frame = sim.exam.head(height)
    write_zeek(frame, tmp_path / "conn.log")
    lines = (tmp_path / "conn.log").read_text().splitlines()
    assert lines[0] == "#separator \\x09"
    assert lines[-1].startswith("#close\t")
    fields, types = (line.split("\t")[1:] for line in lines[6:8])
    assert len(fields) == len(types) == 21
    rows = csv.DictReader(lines[8:-1], fields, delimiter="\t")
    for row, flow in zip(rows, frame.iter_rows(named=True), strict=True):
        assert row["ts"] == f"{flow['start'].timestamp():.6f}"
        assert (row["uid"], row["id.resp_h"]) == (flow["id"], flow["dst_ip"])
        assert row["service"] == (flow["service"] or "-")
        assert int(row["orig_ip_bytes"]) == flow["src_bytes"]
        assert "benign" not in row.values()


def test_the_reader_gets_the_same_flows_back(sim, tmp_path):
    write_zeek(sim.exam, tmp_path / "conn.log")
    read = open_inputs(tmp_path / "conn.log").collect()
    assert_frame_equal(read.drop("label", "file"), sim.exam.drop("label", "file"))
