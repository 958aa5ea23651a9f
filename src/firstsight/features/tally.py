"""The state that flows leave behind: totals per conversation and day, which merge in any order.

Every total is a sum of integers, a minimum or a maximum, so neither the order of the flows nor
their split into chunks or shards can change it. The state spills to disk, and is read back a few
hosts at a time.
"""

import logging
from collections.abc import Iterator
from math import ceil

import polars as pl

from firstsight import words
from firstsight.features.keys import CONVERSATION, WINDOW_US, key_of
from firstsight.features.rhythm import SPELL_US, earliest_ticks, rhythm, ticks_of
from firstsight.features.spool import Spool
from firstsight.schema import FAILED_STATES

log = logging.getLogger(__name__)

MOST_CONVERSATIONS = 250_000
"""Kept per host, direction and day. Those with the lowest keys stay, which merges in any order."""
PART_ROWS = 1_500_000
SHARDS = 4096
HOST_DAY = ("window", "direction", "host")
SERVED = key_of("window", "direction", "peer", "protocol", "port").alias("served")
"""What `Tally.crowds` counts hosts by."""
SIZE_STEPS = 64
"""Flow sizes are summed as whole 64ths of their natural logarithm."""

_IDENTITY = ("shard", "window", *CONVERSATION, "mark")
_SHOWN = ("host_ip", "peer_ip", "host_name", "peer_name")
_MERGE = (
    pl.col(_IDENTITY).first(),
    pl.col("flows", "failed", "sent", "received", "size", "size_squared", "asked").sum(),
    pl.col("variety").bitwise_or(),
    pl.col("first").min(),
    pl.col("last", "longest", *_SHOWN).max(),
)


class Tally:
    """Takes flows from `keys.keyed`, and gives back one row per conversation and day."""

    def __init__(self) -> None:
        self._totals, self._ticks = Spool(sort_by="shard"), Spool(sort_by="shard")
        self.spells = pl.DataFrame(schema={"spell": pl.Int64, "flows": pl.Int64})
        """Flows in each five minutes that had any."""

    def add(self, flows: pl.DataFrame) -> None:
        if flows.is_empty():
            return
        flows = flows.with_columns(shard=(key_of(*HOST_DAY) % SHARDS).cast(pl.UInt16))
        size = (pl.col("bytes").fill_null(0).log1p() * SIZE_STEPS).round().cast(pl.Int64)
        asks = pl.col("asked").is_not_null()
        one_bit = pl.lit(2, pl.UInt64).pow((pl.col("query").hash() % 64).cast(pl.UInt32))
        each = flows.lazy().select(
            "key",
            *_IDENTITY,
            # Comparing text is slow, so an address is carried only where it is not the identity.
            *(pl.when(pl.col(f"{e}_ip") != pl.col(e)).then(f"{e}_ip") for e in ("host", "peer")),
            # A name travels with its address, so that the pair that is kept did occur.
            *(
                pl.format("{} {}", f"{e}_ip", f"{e}_name").alias(f"{e}_name")
                for e in ("host", "peer")
            ),
            asked=pl.when(asks).then("query_bytes").fill_null(0),
            variety=pl.when(asks).then(one_bit).fill_null(0),
            flows=pl.lit(1, pl.Int64),
            failed=pl.col("state").is_in(FAILED_STATES).fill_null(False).cast(pl.Int64),
            sent=pl.col("src_bytes").fill_null(0),
            received=pl.col("dst_bytes").fill_null(0),
            size=size,
            size_squared=size * size,
            first="start",
            last="start",
            longest=pl.col("duration").fill_null(0),
        )
        self._totals.append(each.group_by("key").agg(_MERGE).collect())
        self._ticks.append(ticks_of(flows))
        spell = (pl.col("start").dt.epoch("us") // SPELL_US).alias("spell")
        self.count(flows.group_by(spell).agg(flows=pl.len().cast(pl.Int64)))

    def compact(self) -> None:
        """For a tally that is added to for long, and read again and again."""
        self._totals.compact(lambda totals: totals.group_by("key").agg(_MERGE))
        self._ticks.compact(lambda ticks: earliest_ticks(ticks.lazy()))

    def merge(self, other: "Tally") -> None:
        """Take in what another tally holds, such as that of another shard of the input."""
        for mine, theirs in ((self._totals, other._totals), (self._ticks, other._ticks)):
            for frame in theirs:
                mine.append(frame)
        self.count(other.spells)

    @property
    def flows(self) -> int:
        return int(self.spells["flows"].sum())

    def days(self) -> float:
        """How long the sensor watched. A silence of over six hours counts as six."""
        gaps = self.spells["spell"].sort().diff().fill_null(1).clip(upper_bound=72)
        return int(gaps.sum()) * SPELL_US / WINDOW_US

    def watched(self) -> pl.DataFrame:
        """Per `window`, how many five-minute spells had traffic, and how many flows there were."""
        window = (pl.col("spell") // (WINDOW_US // SPELL_US)).cast(pl.Int32).alias("window")
        return self.spells.group_by(window).agg(watched=pl.len(), day_flows=pl.col("flows").sum())

    def crowds(self) -> pl.DataFrame:
        """How many hosts dealt with a peer on one service and day, where more than one did."""
        found = Spool()
        for totals, _ in self._parts():
            found.append(totals.group_by(SERVED).agg(crowd=pl.len()))
        counts = found.scan().group_by("served").agg(pl.col("crowd").sum())
        return counts.filter(pl.col("crowd") > 1).collect()

    def conversations(self) -> Iterator[pl.DataFrame]:
        """Parts that each hold whole days of whole hosts, with their timing worked out."""
        for totals, shards in self._parts():
            if _big(totals):
                _say_who_was_sampled(totals)
            timing = rhythm(self._ticks.scan().filter(shards), totals)
            yield (
                totals.drop("shard")
                .join(timing, on="key", how="left")
                .with_columns(
                    *_shown("host"),
                    *_shown("peer"),
                    pl.col("spells").fill_null(1),
                    pl.col("period", "beats", "regularity", "clockwork", "timed").fill_null(0),
                )
            )

    def _parts(self) -> Iterator[tuple[pl.DataFrame, pl.Expr]]:
        if not self._totals.rows:
            return
        rows = self._totals.rows + self._ticks.rows // 4
        step = ceil(SHARDS / ceil(rows / PART_ROWS))
        for low in range(0, SHARDS, step):
            shards = pl.col("shard").is_between(low, low + step - 1)
            totals = (
                _capped(self._totals.scan().filter(shards)).group_by("key").agg(_MERGE).collect()
            )
            if len(totals):
                yield totals, shards

    def count(self, spells: pl.DataFrame) -> None:
        """Note when flows occurred, as in another tally's `spells`."""
        self.spells = pl.concat([self.spells, spells]).group_by("spell").agg(pl.col("flows").sum())


def _shown(end: str) -> list[pl.Expr]:
    pair = pl.col(f"{end}_name").str.splitn(" ", 2).struct
    return [pl.coalesce(pair[0], f"{end}_ip", end).alias(f"{end}_ip"), pair[1].alias(f"{end}_name")]


def _capped(totals: pl.LazyFrame) -> pl.LazyFrame:
    """Evict by keys alone, before the rest of a vast scan's rows is ever in memory."""
    crowded = totals.group_by("shard").len().filter(pl.col("len") > MOST_CONVERSATIONS).collect()
    if crowded.is_empty():
        return totals
    day = key_of(*HOST_DAY).alias("day")
    suspects = totals.filter(pl.col("shard").is_in(crowded["shard"].implode()))
    keys = suspects.select(day, "key").collect(engine="streaming")
    lowest = pl.col("key").unique().bottom_k(MOST_CONVERSATIONS)
    days, limits = keys.group_by("day").agg(lowest.max())
    return totals.filter(pl.col("key") <= day.replace_strict(days, limits, default=pl.col("key")))


def _big(totals: pl.DataFrame) -> bool:
    return len(totals) >= MOST_CONVERSATIONS


def _say_who_was_sampled(totals: pl.DataFrame) -> None:
    sizes = totals.group_by(HOST_DAY).len()
    for host in sizes.filter(pl.col("len") == MOST_CONVERSATIONS)["host"].unique().sort():
        log.warning(
            "%s had %s or more in a day. Only that many are followed; its counts are lower bounds.",
            host,
            words.count(MOST_CONVERSATIONS, "conversation"),
        )
