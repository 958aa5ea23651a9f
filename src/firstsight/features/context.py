"""The features of a conversation: what it did today, against what was normal.

Each behaviour is a logarithm of "times more than expected", weighted by how foreign the peer is
and how much the rest looks like a program's work. Zero means within habit. No address or clock
time enters them.
"""

from collections.abc import Iterator

import polars as pl

from firstsight.features.baseline import HOST_BAND, HOST_SERVICE, Baseline
from firstsight.features.encoding import encode
from firstsight.features.keys import DIRECTIONS, key_of
from firstsight.features.rows import Column, Rows
from firstsight.features.tally import HOST_DAY, SIZE_STEPS, Tally

BEHAVIOURS = (
    "beacon",
    "fan_out",
    "port_scan",
    "flood",
    "failures",
    "upload",
    "new_service",
    "tunnel",
)
_FACTS = (
    "flows", "spells", "clockwork", "sameness", "failure", "foreign", "rare_service", "new",
    "recurrence", "sent_each", "received_each", "longest",
)  # fmt: skip
COLUMNS = (
    *(Column(name=name, role="evidence") for name in BEHAVIOURS),
    *(Column(name=name) for name in _FACTS),
    Column(name="side", levels=("ours", "theirs"), role="stratum"),
    Column(name="direction", levels=DIRECTIONS),
    Column(name="protocol", levels=("tcp", "udp", "icmp")),
)
ICMP_ERRORS = (1, 2, 3, 4, 5, 11, 12)
UPLOAD_FLOOR = 1e7
"""Bytes that any conversation may send unremarked."""

c = pl.col


def in_context(tally: Tally, baseline: Baseline) -> Iterator[pl.DataFrame]:
    """Each part of `tally`, with its habits and features."""
    if not tally.flows:
        return
    watched, crowds = tally.watched(), tally.crowds()
    for part in tally.conversations():
        served = key_of("window", "direction", "peer", "protocol", "port")
        part = part.with_columns(served=served).join(crowds, on="served", how="left")
        part = part.join(watched, on="window").with_columns(c("crowd").fill_null(1))
        yield features(part, baseline)


def features(conversations: pl.DataFrame, baseline: Baseline) -> pl.DataFrame:
    """Judge conversations that have their `crowd` and `watched`, in a fixed order."""
    plan = baseline.beside(conversations).lazy()
    for step in (_facts(baseline), _company(), _expectations(), _behaviours()):
        plan = plan.with_columns(**step)
    return plan.sort("window", "direction", "host", "first", "key").collect()


def _facts(baseline: Baseline) -> dict[str, pl.Expr]:
    mean = c("size") / c("flows")
    spread = (c("size_squared") / c("flows") - mean**2).clip(0).sqrt() / SIZE_STEPS
    on_beat = ((c("regularity") - 0.3) / 0.5).clip(0, 1)
    return {
        # A longer day than any in the baseline has room for more of everything.
        "stretch": (c("watched") / baseline.watched).clip(1),
        "new": c("own_flows") == 0,
        "dead": c("failed") == c("flows"),
        "failure": c("failed") / c("flows"),
        "clockwork": on_beat * (1 - (c("beats") / -6).exp()),
        "sameness": (spread / -0.3).exp() * (1 - ((c("flows") - 1) / -6).exp()),
        "rare_service": 1 - (c("service_hosts") / max(baseline.hosts, 1)).sqrt().clip(0, 1),
        "service_day": key_of("window", *HOST_SERVICE),
        "band_day": key_of("window", *HOST_BAND),
        "pair_day": key_of("window", *HOST_BAND, "peer"),
    }


def _company() -> dict[str, pl.Expr]:
    """What else the host did that day."""
    new = c("new") & (c("asked") == 0)
    dead = new & c("dead")
    return {
        "new_peers": new.sum().over("service_day"),
        "dead_peers": dead.sum().over("service_day"),
        "new_ports": new.sum().over("pair_day"),
        "dead_ports": dead.sum().over("pair_day"),
    }


def _trust(witnesses: pl.Expr) -> pl.Expr:
    """How far others' habits vouch for this host: 0.2 for one witness, 0.9 for six."""
    return witnesses**2 / (witnesses**2 + 4)


def _expectations() -> dict[str, pl.Expr]:
    def expected(name: str, *more: pl.Expr) -> pl.Expr:
        others = c(f"server_{name}") * _trust(c("server_hosts"))
        habits = [c(f"own_{name}"), c(f"usual_{name}"), c(f"band_{name}"), others, *more]
        return pl.max_horizontal(habits) * c("stretch")

    near = _trust(c("near_count") - c("server_hosts"))
    any_high_port = c("band_widest") * c("high")
    familiar = (
        0.3 * c("server_hosts").log1p()
        + 0.3 * (c("near_count") - c("server_hosts")).log1p().clip(0, 2)
        + 0.3 * c("crowd").log()
        + 0.3 * (c("pair_services") > 0)
        + 0.5 * ~c("new")
    )
    return {
        "foreign": 1 / (1 + familiar),
        "expected_spells": expected("spells", c("near_spells") * near),
        "expected_flows": expected("flows", c("near_flows") * near),
        "expected_failed": expected("failed"),
        "expected_asked": pl.max_horizontal("own_asked", "server_asked") * c("stretch"),
        "expected_sent": expected("sent"),
        "expected_peers": pl.max_horizontal("own_peers", "usual_peers", any_high_port)
        * c("stretch"),
        "expected_dead": pl.max_horizontal("own_failed_peers", "usual_failed_peers", any_high_port)
        * c("stretch"),
        "expected_ports": pl.max_horizontal("band_sweep", "usual_sweep") * c("stretch"),
    }


def _excess(value: pl.Expr, expected: pl.Expr, slack: float | pl.Expr) -> pl.Expr:
    """ln of how many times `value` is `expected`, with `slack` added to both; at least 0."""
    return ((value + slack) / (expected + slack)).log().clip(0)


def _behaviours() -> dict[str, pl.Expr]:
    inbound, internal = c("direction") == "inbound", c("direction") == "internal"
    # The Internet knocks on every door all day, multicast is never answered, and an ICMP error
    # is a reply to someone else's act.
    echo = (c("direction") == "multicast") | (c("protocol") == "icmp") & c("port").is_in(
        ICMP_ERRORS
    )
    heeded = (1 - 0.7 * inbound * c("failure")) * (1 - 0.6 * echo)
    weight = heeded * c("foreign")
    unused = (c("own_peers") == 0) & (c("host_peers") > 0)
    novel_service = unused * c("rare_service") / (1 + c("high") * c("band_ports").log1p() / 2)

    recurrence = _excess(c("spells"), c("expected_spells").clip(1), 2)
    automatic = 0.25 + 0.3 * (
        c("clockwork") * c("beats").log1p() + c("sameness") + c("failure") + 1.5 * novel_service
    )

    slack = pl.when(internal).then(2).otherwise(10)
    spread = _excess(c("new_peers"), c("expected_peers").clip(1), slack)
    unanswered = _excess(c("dead_peers"), c("expected_dead").clip(1), slack)
    deliberate = 0.15 + 0.25 * c("rare_service") + internal * (0.5 + novel_service)
    varied = c("variety").bitwise_count_ones() / (64 * (1 - (63 / 64) ** c("flows")))
    closed = c("dead_ports") / c("new_ports").clip(1)
    one_way = c("sent") * c("sent").truediv(c("sent") + c("received") + 1) ** 2
    return {
        "recurrence": recurrence,
        "beacon": weight * (c("asked") == 0) * recurrence * automatic,
        "fan_out": heeded
        * (c("new") & (c("asked") == 0))
        * (deliberate * spread + 0.7 * unanswered),
        "port_scan": heeded
        * c("new")
        * _excess(c("new_ports"), c("expected_ports").clip(1), 10)
        * (0.3 + closed),
        "flood": weight * _excess(c("flows"), c("expected_flows"), 300) * (0.5 + c("sameness")),
        "failures": weight * c("failure") * _excess(c("failed"), c("expected_failed"), 50),
        "upload": 0.7 * weight * _excess(one_way, c("expected_sent"), UPLOAD_FLOOR),
        "tunnel": c("foreign")
        * varied.clip(0, 1) ** 2
        * _excess(c("asked"), c("expected_asked"), 2000),
        "new_service": 0.6 * heeded * novel_service * (1 - c("failure") / 2),
    }


def rows_of(judged: pl.DataFrame) -> Rows:
    """What the detectors see of the conversations from `in_context`."""
    derived = judged.with_columns(
        side=pl.when(c("direction") == "inbound").then(pl.lit("theirs")).otherwise(pl.lit("ours")),
        sent_each=c("sent") / c("flows"),
        received_each=c("received") / c("flows"),
        host_day=key_of(*HOST_DAY),
    )
    return encode(derived, COLUMNS, sequence="host_day")
