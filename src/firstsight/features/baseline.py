"""What was normal: the most that each conversation, service and host did in one day."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from firstsight import addresses
from firstsight.features.keys import CONVERSATION, key_of
from firstsight.features.lookup import Lookup
from firstsight.features.spool import SHARDS, Sharded, Spool, folded

MOST_REMEMBERED = 3_000_000
"""Rows per table. The most recurrent conversations, and the busiest services and hosts, stay."""

SERVICE = ("direction", "protocol", "port")
HOST_SERVICE = ("host", *SERVICE)
PEER_SERVICE = ("peer", *SERVICE)
NEIGHBOURS = ("neighbours", *SERVICE)
BAND = ("direction", "protocol", "high")
"""Ports from 1024 up are often picked at random, so habits are also kept for them as a whole."""
HOST_BAND = ("host", *BAND)

TABLES = {"conversations": CONVERSATION, "services": HOST_SERVICE, "bands": HOST_BAND}
_AMOUNTS = ("spells", "timed", "flows", "failed", "sent", "longest", "asked")
_RUN = 200_000
_BUILDING = threading.Lock()

c = pl.col


def described(conversations: pl.DataFrame) -> pl.DataFrame:
    """Add what the habits are grouped by: the port's band, and the peer's /24 or /48."""
    number = pl.lit(addresses.numbers(conversations["peer_ip"]))
    return conversations.with_columns(
        high=c("port") >= 1024, neighbours=addresses.prefix(number, 24, 48)
    )


@dataclass
class Baseline:
    tables: dict[str, pl.DataFrame]
    watched: int
    """Five-minute spells with traffic on the fullest day: how long a day's habits had to form."""

    @classmethod
    def of(cls, parts: Iterable[pl.DataFrame], watched: int) -> Self:
        """Summarise the conversations of a `Tally`'s parts."""
        days = {name: Sharded(c("lookup") % SHARDS) for name in TABLES}
        for part in parts:
            for name, rows in _daily(part).items():
                days[name].append(rows.with_columns(lookup=key_of(*TABLES[name])))
        return cls({name: _most(days.pop(name), keys) for name, keys in TABLES.items()}, watched)

    @cached_property
    def hosts(self) -> int:
        """How many hosts started connections."""
        active = self.tables["bands"].filter(c("direction") != "inbound")
        return active["host"].n_unique()

    @cached_property
    def habits(self) -> list[tuple[tuple[str, ...], Lookup]]:
        """Look-up tables, each with the columns whose `key_of` finds a row in it."""
        talks = pl.concat(map(described, self.tables["conversations"].iter_slices(_RUN)))
        services, bands = self.tables["services"], self.tables["bands"]
        many, one_in_ten = pl.lit(max(1, round(self.hosts / 10))), 2 + pl.len() // 10

        def most(prefix: str, *names: str) -> pl.Expr:
            return c(names).max().name.prefix(prefix)

        def usual(prefix: str, k: pl.Expr, *names: str) -> pl.Expr:
            """The k-th largest: one odd host or peer does not make a habit."""
            ranked = c(names).sort(descending=True).get(k - 1, null_on_oob=True)
            return ranked.fill_null(strategy="zero").name.prefix(prefix)

        peers, recurrence = ("peers", "failed_peers"), ("spells", "timed", "flows")
        plans: list[tuple[tuple[str, ...], pl.DataFrame | pl.LazyFrame, list[pl.Expr]]] = [
            (CONVERSATION, talks, [most("own_", *_AMOUNTS)]),
            (("host", "peer"), talks, [pl.len().alias("pair_services")]),
            (("peer",), talks, [c("host").n_unique().alias("peer_hosts")]),
            (("host",), bands, [c("peers").sum().alias("host_peers")]),
            (PEER_SERVICE, talks, [pl.len().alias("server_hosts"), most("server_", *_AMOUNTS)]),
            (NEIGHBOURS, talks, [pl.len().alias("near_count"), most("near_", *recurrence)]),
            (HOST_SERVICE, services, [most("own_", *peers)]),
            (HOST_BAND, bands, [most("band_", "ports", "sweep", "widest")]),
            (HOST_BAND, talks.lazy().filter("high"), [usual("band_", one_in_ten, *_AMOUNTS)]),
            (SERVICE, talks, [usual("usual_", one_in_ten, *_AMOUNTS)]),
            (SERVICE, services, [pl.len().alias("service_hosts"), usual("usual_", many, *peers)]),
            (BAND, bands, [usual("usual_", many, "sweep")]),
        ]
        grouped = (
            (keys, table.lazy().group_by(key_of(*keys).alias("lookup")).agg(values))
            for keys, table, values in plans
        )
        return [(keys, Lookup(plan.collect(engine="in-memory"))) for keys, plan in grouped]

    def beside(self, conversations: pl.DataFrame) -> pl.DataFrame:
        """`conversations` with every habit that bears on them; 0 where there is none."""
        with _BUILDING:
            habits = self.habits
        talks = described(conversations)
        keys = talks.select(key_of(*keys).alias(str(keys)) for keys in dict(habits))
        return talks.hstack([found for by, lookup in habits for found in lookup(keys[str(by)])])


def _most(days: Sharded, keys: tuple[str, ...]) -> pl.DataFrame:
    """The most of each amount on any day, for as many `keys` as are remembered."""
    summary = (c(keys).first(), pl.exclude(*keys, "lookup").max())
    most = Spool(
        pl.concat(days.read(run)).lazy().group_by("lookup").agg(summary).collect(engine="in-memory")
        for run in days.runs(_RUN)
    )
    if most.rows <= MOST_REMEMBERED:
        return pl.concat(most).drop("lookup")
    # By the first amount, and evenly among equals.
    rank = pl.nth(1 + len(keys)).cast(pl.UInt64) * 2**40 + c("lookup") // 2**24

    def highest(ranks: pl.DataFrame) -> pl.DataFrame:
        return ranks.select(pl.all().top_k(MOST_REMEMBERED))

    least = highest(folded((rows.select(rank) for rows in most), highest, _RUN)).min().to_series()
    return pl.concat(rows.filter(rank >= least).drop("lookup") for rows in most)


def _daily(part: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """One row per day for each of the baseline's tables."""
    talks = part.lazy().with_columns(high=c("port") >= 1024)
    services = talks.group_by("window", *HOST_SERVICE, "high").agg(
        peers=pl.len(),
        failed_peers=(c("failed") == c("flows")).sum(),
        total=c("flows").sum(),
    )
    day = ("window", *HOST_BAND)
    sweeps = talks.group_by(*day, "peer").len().group_by(day).agg(sweep=c("len").max())
    bands = services.group_by(day).agg(
        peers=c("peers").sum(), ports=pl.len(), widest=c("peers").max()
    )
    plans = [
        talks.select(*CONVERSATION, *_AMOUNTS, "peer_ip"),
        services.drop("window", "high"),
        bands.join(sweeps, on=day).drop("window"),
    ]
    return dict(zip(TABLES, pl.collect_all(plans, engine="in-memory"), strict=True))
