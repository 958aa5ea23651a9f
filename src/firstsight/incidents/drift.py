"""When far too much is flagged for far too long, the baseline is at fault. Say that once."""

import logging
from math import ceil

import numpy as np
import polars as pl

from firstsight import words
from firstsight.incidents.evidence import INCIDENT

log = logging.getLogger(__name__)

DRIFT = "drift"
FAR_ABOVE = 10
"""Times the false-alarm rate that was asked for."""
STRETCH, FEWEST_STRETCHES = 500, 4
LISTED, OVER_BUDGET = 10, 3
"""Under drift this many incidents are listed, and this many times the budget besides."""


def has_drifted(shares: np.ndarray | pl.Series, rate: float) -> bool:
    """Whether most of the periods with these flagged `shares` are far above `rate`. Warns if so."""
    typical = float(np.median(shares))
    if typical <= FAR_ABOVE * rate:
        return False
    log.warning(
        "In a typical stretch of the input, %s is flagged where %s was asked for. Unless that "
        "much is attack, it has drifted from the baseline: learn again from recent data.",
        f"{typical:.1%}",
        f"{100 * rate:g}%",
    )
    return True


class Alerts:
    """The flagged share of each stretch of rows, however they are chunked."""

    def __init__(self) -> None:
        self._shares: list[np.ndarray] = []
        self._rest = np.zeros(0, bool)

    def add(self, alerts: pl.Series) -> None:
        held = np.concatenate([self._rest, alerts.to_numpy()])
        whole = len(held) // STRETCH * STRETCH
        self._shares.append(held[:whole].reshape(-1, STRETCH).mean(1))
        self._rest = held[whole:]

    def warn_of_drift(self, rate: float) -> None:
        if sum(map(len, self._shares)) >= FEWEST_STRETCHES:
            has_drifted(np.concatenate(self._shares), rate)


def without_flood(
    raised: pl.DataFrame, shares: pl.Series, rate: float, budget: float
) -> pl.DataFrame:
    """`raised`, from `evidence.grouped`. Under drift, all but the first incidents become one.

    `shares` are each day's flagged share, and `budget` the incidents allowed in all those days.
    """
    if "serious" in raised:  # no drift explains another sensor's serious word
        spared = pl.col("serious").any().over(INCIDENT)
        others = without_flood(raised.filter(~spared).drop("serious"), shares, rate, budget)
        both = pl.concat([raised.filter(spared).drop("serious"), others])
        return both.sort("incident_score", descending=True, maintain_order=True)
    place = raised.select(pl.struct(INCIDENT).rle_id()).to_series()
    listed = LISTED + ceil(OVER_BUDGET * budget)
    if place.n_unique() <= listed + 1 or not has_drifted(shares, rate):
        return raised
    rest = raised.filter(place >= listed)
    one = rest.with_columns(
        pl.col("host", "opened", "incident_score").first(), door=pl.lit(DRIFT), kind=pl.lit(DRIFT)
    )
    return pl.concat([raised.filter(place < listed), one])


def told(evidence: pl.DataFrame) -> tuple[str, list[str]]:
    """The summary and reasons of the incident that `without_flood` made."""
    hosts = evidence["host_ip"].unique(maintain_order=True)
    commonest = evidence.group_by("service").agg(pl.col("flows").sum())
    services = commonest.sort(-pl.col("flows"), "service")["service"]
    return (
        f"The network has drifted from its baseline: {words.count(len(hosts), 'host')} would "
        "raise further incidents.",
        [
            f"They are {words.listing(hosts, 5)}, mostly on {words.listing(services, 3)}.",
            "An outbreak looks the same. If the incidents above are harmless, learn again from "
            "recent traffic; a higher --incidents-per-day lists these one by one.",
        ],
    )
