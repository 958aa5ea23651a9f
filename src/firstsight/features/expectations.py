"""What a conversation is like, whom it is with, and how much of everything was to be expected."""

import polars as pl

from firstsight.features.baseline import HOST_SERVICE, Baseline
from firstsight.features.keys import key_of
from firstsight.features.rhythm import SPELL_US
from firstsight.features.tally import HOST_DAY, SIZE_STEPS

BURST_US = 30 * 10**6
Step = dict[str, pl.Expr]

c = pl.col


def steps(baseline: Baseline) -> list[Step]:
    """Columns to add to `Baseline.beside`'s, in turn."""
    return [_facts(baseline), _company(), _expectations()]


def _facts(baseline: Baseline) -> Step:
    mean = c("size") / c("flows")
    spread = (c("size_squared") / c("flows") - mean**2).clip(0).sqrt() / SIZE_STEPS
    return {
        # A longer day than any in the baseline has room for more of everything.
        "stretch": (c("watched") / baseline.watched).clip(1),
        "new": c("own_flows") == 0,
        "fresh": (c("own_flows") == 0) & (c("asked") == 0),
        "dead": c("failed") == c("flows"),
        "failure": c("failed") / c("flows"),
        "sameness": (spread / -0.3).exp() * (1 - ((c("flows") - 1) / -6).exp()),
        "rare_service": 1 - (c("service_hosts") / max(baseline.hosts, 1)).sqrt().clip(0, 1),
        "host_day": key_of(*HOST_DAY),
        "service_day": key_of("window", *HOST_SERVICE),
        "pair_day": key_of(*HOST_DAY, "protocol", "peer"),
    }


def _company() -> Step:
    """What else the host did that day."""
    fresh, dead = c("fresh"), c("fresh") & c("dead")
    began = c("first").dt.epoch("us")
    # Two grids, half a step apart, so that no burst is cut in both.
    bursts = [(began + shift) // BURST_US for shift in (0, BURST_US // 2)]
    answered = fresh & ~c("dead")
    together = pl.max_horizontal(answered.sum().over("service_day", burst) for burst in bursts)

    def on_pair(which: pl.Expr) -> pl.Expr:
        """Closed ports add up across both bands. An open one, such as FTP's, keeps to its own."""
        both, own = which.sum().over("pair_day"), which.sum().over("pair_day", "high")
        return pl.when("dead").then(both).otherwise(own)

    return {
        "new_peers": fresh.sum().over("service_day"),
        "dead_peers": dead.sum().over("service_day"),
        "new_ports": on_pair(fresh),
        "dead_ports": on_pair(dead),
        "amid_dead": dead.any().over("service_day", began // SPELL_US),
        "company": (together.cast(pl.Int64) - answered - 1).clip(0),
    }


def _trust(witnesses: pl.Expr) -> pl.Expr:
    """How far others' habits vouch for this host: 0.2 for one witness, 0.9 for six."""
    return 1 - 4 / (witnesses.cast(pl.Float64) ** 2 + 4)


def _expectations() -> Step:
    # A newcomer is often a known host at another address, so one witness is enough for it.
    trust = pl.when(c("host_peers") == 0).then(1).otherwise(_trust(c("server_hosts")))
    near = (c("near_count").cast(pl.Float64) - c("server_hosts")).clip(0)

    def most(*habits: pl.Expr | str) -> pl.Expr:
        return pl.max_horizontal(habits) * c("stretch")

    def expected(name: str, *more: pl.Expr) -> pl.Expr:
        others = c(f"server_{name}") * trust
        return most(f"own_{name}", f"usual_{name}", f"band_{name}", others, *more)

    any_high_port = c("band_widest") * c("high")
    familiar = (
        0.3 * c("server_hosts").log1p()
        + 0.3 * near.log1p().clip(0, 2)
        + 0.5 * c("crowd").log()
        + 0.3 * (c("pair_services") > 0)
        + 0.5 * ~c("new")
    )
    return {
        "foreign": 1 / (1 + familiar),
        # A page that a person opens brings many new peers on one port. A program comes alone.
        "alone": 1 / (1 + 0.4 * (c("company") / 2).log1p() * (c("direction") == "outbound")),
        "expected_spells": expected("spells", c("near_spells") * _trust(near)),
        "expected_flows": expected("flows", c("near_flows") * _trust(near)),
        "expected_timed": expected("timed", c("near_timed") * _trust(near)),
        "expected_failed": expected("failed"),
        "expected_longest": expected("longest"),
        "expected_sent": expected("sent"),
        "expected_asked": most("own_asked", "server_asked"),
        "expected_peers": most("own_peers", "usual_peers", any_high_port),
        "expected_dead": most("own_failed_peers", "usual_failed_peers", any_high_port),
        "expected_ports": most("band_sweep", "usual_sweep"),
    }
