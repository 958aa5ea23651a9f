"""Forgetting. Days with traffic are counted, not the calendar's, so no clock can hurry it."""

import time
from datetime import UTC, datetime

import polars as pl

from firstsight.incidents.evidence import QUIET_DAYS
from firstsight.store import Store

DAY = 86_400
FEW = 100
_OPENINGS = {"host": pl.String, "door": pl.String, "began": pl.Int32, "latest": pl.Int32}

c = pl.col


def horizon(flows: dict[int, int], keep: int) -> int | None:
    """The first of the last `keep` days. One in the future, or with a few stray flows, is none."""
    few = min(FEW, max(flows.values(), default=0) / FEW)
    days = [day for day, n in sorted(flows.items()) if n >= few and day <= time.time() // DAY]
    return days[-keep] if len(days) >= keep else None


def midnight(day: int) -> datetime:
    return datetime.fromtimestamp(day * DAY, UTC)


def openings(store: Store) -> pl.DataFrame:
    return pl.DataFrame(store.get("openings", []), _OPENINGS, orient="row")


def forget(store: Store, evidence: pl.DataFrame, before: int) -> None:
    """Drop earlier flows and incidents, but note on which day those that may go on began."""
    known = openings(store)
    for day in (day for day in store.flows.days() if day < before):
        active = evidence.filter(c("window") == day).select("host", "door", began="window").unique()
        recent = known.filter(c("latest") >= day - QUIET_DAYS - 1)
        both = pl.concat([recent, active.with_columns(latest="began")])
        known = both.group_by("host", "door").agg(c("began").min(), c("latest").max())
        store.flows.drop(day)
        store.put("openings", known.rows())
    store.incidents.prune(midnight(before))
