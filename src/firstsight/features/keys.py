"""Which conversation, and which window of time, each flow belongs to.

A conversation is a client, a server and a service. Its `host` is the end in the home network (the
client, where both or neither are), and its `peer` is the other end.
"""

from collections.abc import Sequence

import polars as pl

from firstsight import addresses
from firstsight.addresses import GROUPS, Network

DIRECTIONS = ("outbound", "inbound", "internal", "multicast", "transit")
DIRECTION = pl.Enum(DIRECTIONS)
WINDOW_US = 86_400 * 10**6
"""Evidence adds up over a UTC day."""
CONVERSATION = ("direction", "host", "peer", "protocol", "port")
NO_PORT = -1

_NO_SYN = ("OTH", "SHR", "RSTRH")
_ENDS = ("ip", "port", "bytes")


def key_of(*names: str) -> pl.Expr:
    """A 64-bit key of these columns. It holds for one run: Polars may hash anew each release."""
    return pl.struct(*names).hash()


def keyed(flows: pl.DataFrame, home: Sequence[Network]) -> pl.DataFrame:
    """`flows`, client first, with `window`, the columns of `CONVERSATION`, and their `key`."""
    flows = _client_first(flows)
    seen = pl.concat([flows["src_ip"].unique(), flows["dst_ip"].unique()])
    places = pl.DataFrame({"ip": seen, "number": addresses.numbers(seen)})

    def among(end: str, ranges: Sequence[Network]) -> pl.Expr:
        inside = places.filter(addresses.within(pl.col("number"), ranges))["ip"]
        return pl.col(end).is_in(inside.implode())

    def named(direction: str) -> pl.Expr:
        return pl.lit(direction, DIRECTION)

    groups = addresses.networks(GROUPS)
    src_home, dst_home = pl.col("src_home"), pl.col("dst_home")
    direction = (
        pl.when(among("dst_ip", groups) | among("src_ip", groups)).then(named("multicast"))
        .when(src_home & dst_home).then(named("internal"))
        .when(src_home).then(named("outbound"))
        .when(dst_home).then(named("inbound"))
        .otherwise(named("transit"))
    )  # fmt: skip
    inbound = pl.col("direction") == "inbound"
    port = pl.when(pl.col("protocol") == "icmp").then("src_port").otherwise("dst_port")
    return (
        flows.lazy()
        .with_columns(src_home=among("src_ip", home), dst_home=among("dst_ip", home))
        .with_columns(direction=direction)
        .with_columns(
            host=pl.when(inbound).then("dst_ip").otherwise("src_ip"),
            peer=pl.when(inbound).then("src_ip").otherwise("dst_ip"),
            port=port.cast(pl.Int32).fill_null(NO_PORT),
            window=(pl.col("start").dt.epoch("us") // WINDOW_US).cast(pl.Int32),
        )
        .with_columns(key=key_of("window", *CONVERSATION))
        .drop("src_home", "dst_home")
        .collect()
    )


def _client_first(flows: pl.DataFrame) -> pl.DataFrame:
    """Turn round a connection that was joined midway and logged from its well-known port."""
    backwards = flows.select(
        (pl.col("protocol") == "tcp")
        & pl.col("state").is_in(_NO_SYN)
        & (pl.col("src_port") < 1024)
        & (pl.col("dst_port") >= 1024)
    ).to_series()
    if not backwards.any():
        return flows
    return flows.with_columns(
        pl.when(backwards).then(f"{other}_{name}").otherwise(f"{end}_{name}").alias(f"{end}_{name}")
        for end, other in (("src", "dst"), ("dst", "src"))
        for name in _ENDS
    )
