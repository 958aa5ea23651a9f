"""How often a conversation recurs, and how evenly."""

from math import log

import polars as pl

TICK_US = 4 * 10**6
"""A conversation keeps one time per tick, so at most 21,600 a day."""
SPELL_US = 300 * 10**6
"""Recurrence is counted in five-minute spells, so that a burst counts once."""
TOLERANCES = ((1.3, 0.25), (2.0, 0.6))
"""A gap within such a factor of the period is on the beat; and how much is so by chance."""


def ticks_of(flows: pl.DataFrame) -> pl.DataFrame:
    """The earliest start in each tick of each conversation.

    A TCP record without a handshake goes on from an earlier one. Exporters cut long connections
    at a fixed interval, which would look like a beacon.
    """
    begins = (pl.col("protocol") != "tcp") | pl.col("state").ne_missing("OTH")
    times = flows.lazy().filter(begins).select("key", "shard", time=pl.col("start").dt.epoch("us"))
    return earliest_ticks(times)


def earliest_ticks(times: pl.LazyFrame) -> pl.DataFrame:
    tick = (pl.col("time") // TICK_US).alias("tick")
    earliest = times.group_by("key", tick).agg(pl.col("shard").first(), pl.col("time").min())
    return earliest.drop("tick").collect()


def rhythm(ticks: pl.LazyFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """`spells`, `period` (seconds), `beats` and `regularity` (0 to 1) of repeated conversations.

    The period is the median gap, with each gap weighted by the root of its length. Unweighted,
    retries and bursts would set it; weighted by length, one night with the laptop shut would.
    Regularity is the weight on the beat beyond chance, tightly or loosely, whichever shows more:
    about 0 for arrivals at random, and 1 for a timer, with or without jitter.
    `clockwork` is regularity, trusted by the number of beats, and `timed` is its amount.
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
    off = (gap / pl.col("period")).log().abs()
    on_beat = {f"within {n}": weight * (off <= log(f)) for n, (f, _) in enumerate(TOLERANCES)}
    beyond_chance = (
        (pl.col(name) / weight - chance) / (0.9 - chance)
        for name, (_, chance) in zip(on_beat, TOLERANCES, strict=True)
    )
    beats = (
        gaps.lazy()
        .with_columns(period=period)
        .with_columns(beats=off <= log(TOLERANCES[-1][0]), **on_beat)
        .group_by("key")
        .agg(pl.col("period").first() / 1e6, pl.col("beats", "weight", *on_beat).sum())
        .select("key", "period", "beats", regularity=pl.max_horizontal(beyond_chance).clip(0, 1))
    )
    spells = steps.lazy().group_by("key").agg(pl.col("spells").sum())
    clockwork = pl.col("regularity") * (1 - (pl.col("beats") / -6).exp())
    # Between beats and spells, so that a fast poller does not dwarf a slow beacon.
    timed = clockwork * (pl.col("beats").cast(pl.Float64) * pl.col("spells")).sqrt()
    found = spells.join(beats, on="key", how="left")
    return found.with_columns(clockwork=clockwork, timed=timed).collect()
