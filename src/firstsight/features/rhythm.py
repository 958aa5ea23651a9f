"""How often a conversation recurs, and how evenly."""

import polars as pl

TICK_US = 4 * 10**6
"""A conversation keeps one time per tick, so at most 21,600 a day."""
SPELL_US = 300 * 10**6
"""Recurrence is counted in five-minute spells, so that a burst counts once."""
TOLERANCE = 1.35
"""A gap within this factor of the period is on the beat."""


def ticks_of(flows: pl.DataFrame) -> pl.DataFrame:
    """The earliest start in each tick of each conversation.

    A TCP record without a handshake goes on from an earlier one. Exporters cut long connections
    at a fixed interval, which would look like a beacon.
    """
    begins = (pl.col("protocol") != "tcp") | pl.col("state").ne_missing("OTH")
    times = flows.lazy().filter(begins).select("key", "shard", time=pl.col("start").dt.epoch("us"))
    tick = (pl.col("time") // TICK_US).alias("tick")
    earliest = times.group_by("key", tick).agg(pl.col("shard").first(), pl.col("time").min())
    return earliest.drop("tick").collect()


def rhythm(ticks: pl.LazyFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """`spells`, `period` (seconds), `beats` and `regularity` (0 to 1) of repeated conversations.

    The period is the median gap, with each gap weighted by the root of its length. Unweighted,
    retries and bursts would set it; weighted by length, one night with the laptop shut would.
    Regularity is the weight on the beat: about 0.3 for arrivals at random, 1 for a timer.
    """
    key, time, gap, weight = (pl.col(name) for name in ("key", "time", "gap", "weight"))
    repeated = totals.lazy().filter(pl.col("flows") > 1).select("key")
    same = (key == key.shift()).fill_null(False)
    steps = (
        ticks.join(repeated, on="key", how="semi")
        .select("key", "time")
        .sort("key", "time")
        .filter(~same | (time // TICK_US != time.shift() // TICK_US))
        .select(
            "key",
            gap=pl.when(same).then(time.diff()),
            spells=~same | (time // SPELL_US != time.shift() // SPELL_US),
        )
        .collect()
    )
    gaps = (
        steps.lazy()
        .filter(gap > 1.5 * TICK_US)
        .select("key", "gap", weight=gap.sqrt().cast(pl.Int64))
        .sort("key", "gap")
        .collect()
    )
    past_half = 2 * weight.cum_sum().over("key") >= weight.sum().over("key")
    period = pl.when(past_half).then(gap).min().over("key")
    on_beat = (gap / pl.col("period")).is_between(1 / TOLERANCE, TOLERANCE)
    beats = (
        gaps.lazy()
        .with_columns(period=period)
        .with_columns(beats=on_beat, on_beat=weight * on_beat)
        .group_by("key")
        .agg(pl.col("period").first() / 1e6, pl.col("beats", "on_beat", "weight").sum())
        .select("key", "period", "beats", regularity=pl.col("on_beat") / weight)
    )
    spells = steps.lazy().group_by("key").agg(pl.col("spells").sum())
    return spells.join(beats, on="key", how="left").collect()
