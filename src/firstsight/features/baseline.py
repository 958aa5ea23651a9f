"""What was normal: the most that each conversation, service and host did in one day."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from firstsight import addresses
from firstsight.features.keys import CONVERSATION, key_of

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


def described(conversations: pl.DataFrame) -> pl.DataFrame:
    """Add what the habits are grouped by: the port's band, and the peer's /24 or /48."""
    number = pl.lit(addresses.numbers(conversations["peer_ip"]))
    return conversations.with_columns(
        high=pl.col("port") >= 1024, neighbours=addresses.prefix(number, 24, 48)
    )


@dataclass
class Baseline:
    tables: dict[str, pl.DataFrame]
    watched: int
    """Five-minute spells with traffic on the fullest day: how long a day's habits had to form."""

    @classmethod
    def of(cls, parts: Iterable[pl.DataFrame], watched: int) -> Self:
        """Summarise the parts that a `Tally` yields."""
        tables: dict[str, pl.DataFrame] = {}
        for part in parts:
            for name, days in _daily(part).items():
                keys = TABLES[name]
                most = pl.concat([tables.get(name, days.clear()), days]).group_by(keys).max()
                if len(most) > MOST_REMEMBERED:
                    most = most.top_k(MOST_REMEMBERED, by=[most.columns[len(keys)], *keys])
                tables[name] = most
        return cls(tables, watched)

    @cached_property
    def hosts(self) -> int:
        """How many hosts started connections."""
        active = self.tables["bands"].filter(pl.col("direction") != "inbound")
        return active["host"].n_unique()

    @cached_property
    def habits(self) -> list[tuple[tuple[str, ...], pl.DataFrame]]:
        """Look-up tables, each with the columns whose `key_of` is its `lookup` column."""
        talks = described(self.tables["conversations"]).lazy()
        services, bands = self.tables["services"].lazy(), self.tables["bands"].lazy()
        many = max(1, round(self.hosts / 10))

        def most(prefix: str, *names: str) -> pl.Expr:
            return pl.col(names).max().name.prefix(prefix)

        plans = [
            (CONVERSATION, talks, [most("own_", *_AMOUNTS)]),
            (("host", "peer"), talks, [pl.len().alias("pair_services")]),
            (("peer",), talks, [pl.col("host").n_unique().alias("peer_hosts")]),
            (("host",), bands, [pl.col("peers").sum().alias("host_peers")]),
            (PEER_SERVICE, talks, [pl.len().alias("server_hosts"), most("server_", *_AMOUNTS)]),
            (
                NEIGHBOURS,
                talks,
                [pl.len().alias("near_count"), most("near_", "spells", "timed", "flows")],
            ),
            (HOST_SERVICE, services, [most("own_", "peers", "failed_peers")]),
            (HOST_BAND, bands, [most("band_", "ports", "sweep", "widest")]),
        ]
        lookups = [
            (keys, table.group_by(key_of(*keys).alias("lookup")).agg(values))
            for keys, table, values in plans
        ]
        # What is usual is the k-th largest: one odd host or peer does not make a habit.
        one_in_ten = 2 + pl.len().over("lookup") // 10
        usual = [
            (SERVICE, talks, "usual_", _AMOUNTS, one_in_ten),
            (HOST_BAND, talks.filter("high"), "band_", _AMOUNTS, one_in_ten),
            (SERVICE, services, "usual_", ("peers", "failed_peers"), pl.lit(many)),
            (BAND, bands, "usual_", ("sweep",), pl.lit(many)),
        ]
        for keys, table, prefix, names, k in usual:
            ranked = table.select(key_of(*keys).alias("lookup"), *names).with_columns(
                pl.when(pl.col(name).rank("max", descending=True).over("lookup") >= k).then(name)
                for name in names
            )
            lookups.append((keys, ranked.group_by("lookup").agg(most(prefix, *names))))
        users = services.group_by(key_of(*SERVICE).alias("lookup")).agg(service_hosts=pl.len())
        lookups.append((SERVICE, users))
        frames = pl.collect_all([plan for _, plan in lookups])
        return [(keys, frame) for (keys, _), frame in zip(lookups, frames, strict=True)]

    def beside(self, conversations: pl.DataFrame) -> pl.DataFrame:
        """`conversations` with every habit that bears on them; 0 where there is none."""
        plan = described(conversations).lazy()
        for keys, table in self.habits:
            plan = plan.with_columns(lookup=key_of(*keys))
            plan = plan.join(table.lazy(), on="lookup", how="left")
        habits = [name for _, table in self.habits for name in table.columns[1:]]
        return plan.drop("lookup").with_columns(pl.col(habits).fill_null(0)).collect()


def _daily(part: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """One row per day for each of the baseline's tables."""
    talks = part.lazy().with_columns(high=pl.col("port") >= 1024)
    services = talks.group_by("window", *HOST_SERVICE, "high").agg(
        peers=pl.len(),
        failed_peers=(pl.col("failed") == pl.col("flows")).sum(),
        total=pl.col("flows").sum(),
    )
    day = ("window", *HOST_BAND)
    sweeps = talks.group_by(*day, "peer").len().group_by(day).agg(sweep=pl.col("len").max())
    bands = services.group_by(day).agg(
        peers=pl.col("peers").sum(), ports=pl.len(), widest=pl.col("peers").max()
    )
    plans = [
        talks.select(*CONVERSATION, *_AMOUNTS, "peer_ip"),
        services.drop("window", "high"),
        bands.join(sweeps, on=day).drop("window"),
    ]
    return dict(zip(TABLES, pl.collect_all(plans), strict=True))
