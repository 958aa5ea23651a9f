"""IP addresses in columns: their networks, and which of them lie in given ranges."""

import ipaddress
from collections.abc import Iterable, Sequence

import polars as pl

from firstsight.errors import FirstsightError

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

PRIVATE = (
    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16",
    "127.0.0.0/8", "0.0.0.0/32", "fc00::/7", "fe80::/10", "::/127",
)  # fmt: skip
GROUPS = ("224.0.0.0/4", "255.255.255.255/32", "ff00::/8")
"""Multicast and broadcast: such an address is nobody, and never answers."""

_V4 = 0xFFFF << 32  # IPv4 is numbered as ::ffff:a.b.c.d, so one column holds both versions


def networks(texts: Iterable[str]) -> list[Network]:
    """Parse addresses or CIDR ranges that a user typed."""
    try:
        return [ipaddress.ip_network(text.strip(), strict=False) for text in texts]
    except ValueError as error:
        raise FirstsightError(f"{error}; write it like 10.0.0.0/8 or 2001:db8::/32") from error


def numbers(addresses: pl.Series) -> pl.Series:
    """Canonical addresses as 128-bit numbers. Pass distinct ones where you can."""
    octets = pl.col("ip").str.split_exact(".", 3).struct
    v4 = pl.sum_horizontal(
        octets[i].cast(pl.UInt64, strict=False) * (1 << (24 - 8 * i)) for i in range(4)
    )
    result = addresses.to_frame("ip").select((v4 + _V4).cast(pl.UInt128)).to_series()
    six = addresses.str.contains(":", literal=True).arg_true()
    parsed = [int(ipaddress.IPv6Address(text)) for text in addresses.gather(six)]
    return result.scatter(six, pl.Series(parsed, dtype=pl.UInt128)) if parsed else result


def within(number: pl.Expr, ranges: Sequence[Network]) -> pl.Expr:
    """Whether each of `numbers`' results lies in any of `ranges`."""

    def bound(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> pl.Expr:
        return pl.lit(int(address) + (_V4 if address.version == 4 else 0), pl.UInt128)

    tests = [number.is_between(bound(r[0]), bound(r[-1])) for r in ranges]
    return pl.any_horizontal(tests) if tests else number.is_null() & False


def prefix(number: pl.Expr, v4_bits: int, v6_bits: int) -> pl.Expr:
    """The first address of the network, of the given length, that holds each address."""
    is_v4 = within(number, networks(["0.0.0.0/0"]))
    sizes = [pl.lit(1 << bits, pl.UInt128) for bits in (32 - v4_bits, 128 - v6_bits)]
    ones = pl.lit((1 << 128) - 1, pl.UInt128)
    return number & (ones - pl.when(is_v4).then(sizes[0]).otherwise(sizes[1]) + 1)


def network_at(number: int, v4_bits: int, v6_bits: int) -> Network:
    """The network that one result of `prefix` stands for."""
    address = ipaddress.IPv6Address(number)
    if address.ipv4_mapped:
        return ipaddress.IPv4Network((address.ipv4_mapped, v4_bits))
    return ipaddress.IPv6Network((address, v6_bits))
