"""Validation cases for flows, assembled from public captures.

Design choices are made on these. Their benign traffic comes from other captures or hours than the
scorecard's exams, and their attacks from other hours of the malware captures or from a generator.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import firstsight
from firstsight.schema import conform
from firstsight.synthetic.simulator import simulate

c = pl.col
ORIGIN = datetime(2024, 1, 1, tzinfo=UTC)
BENIGN, UNJUDGED = "benign", "unjudged"
BEACON = "73.54.23.243"
"""It calls the server of Active Countermeasures' logs throughout."""
NAMES = ("dst_name", "query")
"""Left out, since most captures have none and the attacks would stand out by that alone."""


@dataclass
class Case:
    name: str
    baseline: pl.DataFrame
    exam: pl.DataFrame
    victims: list[str]
    home: list[str]


def at(hours: float) -> datetime:
    return ORIGIN + timedelta(hours=hours)


def hours(flows: pl.DataFrame, low: float, high: float, to: float | None = None) -> pl.DataFrame:
    """The flows between two hours, moved to begin at the hour `to`."""
    chosen = flows.filter(c("start").is_between(at(low), at(high), closed="left"))
    return chosen.with_columns(c("start") + timedelta(hours=0 if to is None else to - low))


def read(path: Path) -> pl.DataFrame:
    flows = firstsight.flows(path).with_columns(**dict.fromkeys(NAMES, pl.lit(None, pl.String)))
    label = c("label").fill_null(BENIGN).str.to_lowercase()
    return flows.with_columns(label=label, start=c("start") - c("start").min() + ORIGIN)


def machine(path: Path, address: str, own: str | None = None) -> pl.DataFrame:
    """One machine's capture under a new address, without its own malicious flows."""
    flows = read(path)
    own = own or flows["src_ip"].mode()[0]
    flows = flows.filter(~(c("label").str.starts_with("malicious") & (c("src_ip") == own)))
    judged = (c("label") == BENIGN) & (c("src_ip") == own)
    return flows.with_columns(
        c("src_ip", "dst_ip").replace(own, address),
        label=pl.when(judged).then(pl.lit(BENIGN)).otherwise(pl.lit(UNJUDGED)),
    )


def cases(data: Path) -> Iterator[Case]:
    def capture(pattern: str, number: int, own: str | None = None) -> pl.DataFrame:
        return machine(next((data / "flows").glob(pattern)), f"192.168.9.{number}", own)

    private = ["192.168.0.0/16"]
    patterns = ["*/ubuntu*20.conn*", "*/normal-42*", "*/normal-40*", "*/4-1-*", "*/34-1-*"]
    desks = pl.concat(capture(pattern, n) for n, pattern in enumerate(patterns, 1))
    victims = ["192.168.9.1", "192.168.9.2", "192.168.9.3"]
    yield Case("desks", hours(desks, 0, 7), hours(desks, 7, 12), victims, private)
    yield Case("desks-reversed", hours(desks, 6, 12, 0), hours(desks, 0, 6, 6), victims, private)

    server = capture("rita-vps/2024-04-19", 4, "64.225.56.201")
    others = [capture(p, n) for n, p in enumerate(["*/ubuntu*25.conn*", "*/20-1-*", "*/34-1-*"], 1)]
    lab = pl.concat([server, *others])
    yield Case("lab", hours(lab, 0, 12), hours(lab, 12, 24), victims[:2], private)

    house = read(data / "formats/zeek/tsv-2024-gz/conn.log.gz")
    home = ["10.0.0.0/24", "2601:19e:8200:91e0::/64", "fe80::/10"]
    yield Case("house", hours(house, 0, 0.5), hours(house, 0.5, 1), ["10.0.0.238"], home)

    campus = hours(read(next((data / "flows/ctu-13").iterdir())), 0, 2 / 3)
    bots = campus.filter(c("label").str.contains("botnet"))["src_ip"].unique().implode()
    campus = campus.filter(~c("src_ip").is_in(bots), ~c("dst_ip").is_in(bots))
    campus = campus.with_columns(label=pl.lit(BENIGN))
    local = campus.filter(c("src_ip").str.starts_with("147.32."))["src_ip"].value_counts()
    victims = local.sort("count", "src_ip", descending=True)["src_ip"].gather([12, 40]).to_list()
    early, late = hours(campus, 0, 0.25), hours(campus, 0.25, 2 / 3)
    yield Case("campus-early", early, late, victims, ["147.32.0.0/16"])
    early, late = hours(campus, 0.45, 2 / 3, 0), hours(campus, 0, 0.45, 0.25)
    yield Case("campus-reversed", early, late, victims[::-1], ["147.32.0.0/16"])

    made = simulate(hosts=40, baseline_days=3, days=1, seed=11)
    desks = sorted(set(made.baseline["src_ip"].filter(made.baseline["dst_port"] == 443)))[3:6]
    yield Case("simulated", made.baseline, made.exam.filter(label=BENIGN), desks, made.home)


def recorded_attacks(data: Path) -> dict[str, pl.DataFrame]:
    """The second halves of the malware captures, and the third day of the beacon."""

    def malware(pattern: str) -> pl.DataFrame:
        flows = read(next((data / "flows/iot-23").glob(pattern)))
        return hours(flows.filter(c("label").str.starts_with("malicious")), 12, 24, 0)

    def thinned(flows: pl.DataFrame, every: str, port: int) -> pl.DataFrame:
        first = flows.sort("start").unique(c("start").dt.truncate(every), keep="first")
        return first.with_columns(dst_port=pl.lit(port, pl.UInt16))

    server = read(data / "flows/rita-vps/2024-04-21")
    beacon = server.filter(c("src_ip") == BEACON, c("dst_port") == 80)
    return {
        "mirai": malware("34-1-*"),
        "mirai-thin": thinned(malware("34-1-*"), "15m", 443),
        "hakai-thin": thinned(malware("8-1-*"), "3m", 80),
        "beacon": beacon,
        "beacon-tls": beacon.with_columns(dst_port=pl.lit(443, pl.UInt16)),
    }


def generated_attacks(seconds: float, seed: int) -> dict[str, pl.DataFrame]:
    """Flow records of generic attacks that fit an exam of this length."""
    random = np.random.default_rng(seed)

    def flows(gaps, peers, port, sent, back, failed=0.0, lasts=1.0) -> pl.DataFrame:
        n = len(gaps)
        dead = random.random(n) < failed
        columns = {
            "start": pl.Series((np.cumsum(gaps) * 1e6).astype(int)).cast(pl.Duration("us"))
            + ORIGIN,
            "dst_ip": [f"198.18.{p // 200}.{p % 200 + 1}" for p in np.broadcast_to(peers, n)],
            "dst_port": np.broadcast_to(port, n),
            "state": np.where(dead, "S0", "SF"),
            "src_bytes": np.where(dead, 120, sent).astype(int),
            "dst_bytes": np.where(dead, 0, back).astype(int),
            "duration": lasts * random.uniform(0.3, 1, n),
        }
        same = {"src_ip": pl.lit(""), "protocol": pl.lit("tcp"), "src_port": pl.lit(50_000)}
        return conform(pl.DataFrame(columns).with_columns(**same))

    def sizes(n: int, middle: float, spread: float) -> np.ndarray:
        return middle * random.lognormal(0, spread, n)

    beat = min(seconds / 45, 600)
    gappy = beat * random.uniform(0.5, 1.5, 40) * np.where(random.random(40) < 0.1, 3, 1)
    sparse = seconds / 14 * random.uniform(0.9, 1.1, 11)
    wide = random.choice(40_000, 300, replace=False)
    spam = flows(random.exponential(seconds / 800, 600), np.tile(wide, 2), 25, 900, 500, 0.6)
    orders = flows(np.full(60, seconds / 80), 19, 7000, sizes(60, 600, 0.5), sizes(60, 9000, 1))
    return {
        # Only the bot's orders are judged: they begin with its spam, and are far fewer.
        "bot": pl.concat([orders, spam.with_columns(label=pl.lit(UNJUDGED))]),
        "jittered": flows(gappy, 7, 443, sizes(40, 1500, 0.2), sizes(40, 4000, 0.3)),
        "odd-port": flows(sparse, 9, 4455, sizes(11, 700, 0.6), sizes(11, 500, 0.6)),
        "spam": spam,
        "web-scan": flows(random.exponential(1, 300), wide, 80, 400, 600, 0.9),
        "port-scan": flows(random.exponential(0.2, 200), 11, wide[:200] + 1, 60, 40, 0.97),
        "brute-force": flows(random.exponential(2, 400), 13, 22, sizes(400, 2500, 0.05), 3000),
        "held-open": flows(np.full(3, seconds / 4), 17, 443, 9000, 7000, lasts=seconds / 3),
        "upload": flows(np.full(4, 60.0), 15, 443, sizes(4, 8e7, 0.3), 1.5e6),
    }


def exams(case: Case, recorded: dict[str, pl.DataFrame]) -> Iterator[tuple[str, pl.DataFrame]]:
    """The case's exam with one attack laid over it, for each attack that fits."""
    begin, end = case.exam["start"].min(), case.exam["start"].max()
    attacks = recorded | generated_attacks((end - begin).total_seconds(), len(case.exam))
    web = case.baseline.filter(c("src_ip") == case.victims[-1], c("dst_port") == 443)
    if len(web) and len(case.victims) > 1:
        known = web["dst_ip"].value_counts().sort("count", "dst_ip")["dst_ip"][-1]
        attacks = {
            "beacon-known": attacks["beacon-tls"].with_columns(dst_ip=pl.lit(known))
        } | attacks
    for turn, (name, attack) in enumerate(attacks.items()):
        laid = attack.with_columns(
            start=c("start") - c("start").min() + begin + (end - begin) * 0.05 * (1 + turn % 4),
            src_ip=pl.lit(case.victims[turn % len(case.victims)]),
            label=pl.when(c("label") == UNJUDGED).then("label").otherwise(pl.lit(name)),
            id=pl.lit(name),
            sensor=pl.lit(case.exam["sensor"][0]),
            file=pl.lit(case.exam["file"][0]),
        ).filter(c("start") <= end)
        if len(laid) >= min(10, len(attack)):
            yield name, pl.concat([case.exam, laid]).sort("start")
