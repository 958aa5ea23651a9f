"""Advice as nftables rules that expire, with their undo. Nothing here touches a firewall.

Only parsed addresses, port numbers and a hash enter a rule, so no text from a log can.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from ipaddress import collapse_addresses
from itertools import product

from pydantic import BaseModel

from firstsight import addresses
from firstsight.addresses import Network
from firstsight.errors import FirstsightError
from firstsight.incidents.incident import Advice

ENFORCEABLE = ("block", "isolate")
LONGEST_HOURS = 24 * 90
NEVER = ("127.0.0.0/8", "::1", "0.0.0.0/32", "::", *addresses.GROUPS)
"""Protected on every network: loopback, the unspecified address, multicast and broadcast."""
_FAMILIES = {4: ("ip", "ipv4_addr"), 6: ("ip6", "ipv6_addr")}


class Refused(FirstsightError):
    """This advice cannot safely be made a rule."""


class Rules(BaseModel):
    incident: str
    advice: Advice
    seconds: int
    """From when they are loaded until they stop matching."""
    table: str
    nftables: str
    """For `nft -f`. Loading it again starts the time anew."""
    undo: str


def rules_for(incident: str, advice: Advice, protected: Sequence[str], hours: float = 24) -> Rules:
    """One table of its own, so that nothing else in a firewall is changed and undoing is exact."""
    if advice.action not in ENFORCEABLE:
        raise Refused(f"{advice.name!r} is not something that a firewall does")
    if not 1 <= hours * 3600 <= LONGEST_HOURS * 3600:
        raise FirstsightError(f"a rule lasts from a second to {LONGEST_HOURS:,} hours")
    spared = addresses.networks(protected)
    sources, targets = _parsed(advice.sources), _parsed(advice.targets)
    if not targets and (advice.action == "isolate" or not sources):
        raise Refused(f"{advice.name!r} names no address, and would stop everything")
    for named, safe in product((*sources, *targets), (*spared, *addresses.networks(NEVER))):
        if named.version == safe.version and named.overlaps(safe):
            raise Refused(f"{advice.name!r} would cut off {safe}, which is protected")

    seconds = round(hours * 3600)
    sets = {"sources": sources, "targets": targets}
    declared = [line for name, found in sets.items() for line in _sets(name, found, seconds)]
    drops = [rule for version in _FAMILIES for rule in _drops(advice, sets, spared, version)]
    if not drops:
        raise Refused(f"{advice.name!r} has its ends in different IP versions")
    chains = [
        f"chain {hook} {{ type filter hook {hook} priority -10; policy accept; jump advice; }}"
        for hook in ("input", "forward", "output")
    ]
    body = [
        *declared,
        "chain advice {",
        *(f"    {rule} counter drop" for rule in drops),
        "}",
        *chains,
    ]
    table = "firstsight_" + hashlib.sha256(f"{incident} {advice.name}".encode()).hexdigest()[:12]
    undo = f"add table inet {table}\ndelete table inet {table}\n"
    about = re.sub(r"[^\w ./:,()-]", "?", f"{incident}: {advice.name}", flags=re.ASCII)[:200]
    lines = [
        f"# Incident {about}",
        f"{undo}table inet {table} {{",
        *(f"    {x}" for x in body),
        "}\n",
    ]
    return Rules(
        incident=incident,
        advice=advice,
        seconds=seconds,
        table=table,
        nftables="\n".join(lines),
        undo=undo,
    )


def _parsed(texts: Sequence[str]) -> list[Network]:
    if any("%" in text for text in texts):
        raise Refused("an address with a zone cannot go into a rule")
    try:
        return addresses.networks(texts)
    except FirstsightError as error:
        raise Refused(str(error)) from error


def _of(version: int, networks: Sequence[Network]) -> list[str]:
    """nftables refuses ranges that overlap, so they are merged."""
    alike = [network for network in networks if network.version == version]
    return [str(network) for network in collapse_addresses(alike)]  # type: ignore[type-var]


def _sets(name: str, networks: Sequence[Network], seconds: int) -> Iterator[str]:
    for version, (_, kind) in _FAMILIES.items():
        if found := _of(version, networks):
            elements = ", ".join(f"{network} timeout {seconds}s" for network in found)
            yield f"set {name}{version} {{ type {kind}; flags interval, timeout; "
            yield f"    elements = {{ {elements} }}; }}"


def _drops(
    advice: Advice, sets: dict[str, list[Network]], spared: Sequence[Network], version: int
) -> Iterator[str]:
    """Every rule looks in a set, so it matches nothing once the set's elements have expired."""
    family = _FAMILIES[version][0]
    if advice.action == "isolate":
        if _of(version, sets["targets"]):
            yield from (f"{family} {end} @targets{version}" for end in ("saddr", "daddr"))
        return
    ends = []
    for end, name in (("saddr", "sources"), ("daddr", "targets")):
        if _of(version, sets[name]):
            ends.append(f"{family} {end} @{name}{version}")
        elif sets[name]:
            return
        elif safe := _of(version, spared):  # "anyone" is never the console or the gateway
            ends.append(f"{family} {end} != {{ {', '.join(safe)} }}")
    for service in [_service(text, version) for text in advice.services] or [""]:
        yield " ".join([*ends, service]).rstrip()


def _service(text: str, version: int) -> str:
    found = re.fullmatch(r"(tcp|udp|sctp|icmp)(?:/([0-9]{1,5}))?", text)
    if not found or int(found[2] or 0) > 65_535:
        raise Refused(f"a rule cannot name the service {text!r}")
    if found[1] == "icmp":
        if version == 4:
            return f"icmp type {int(found[2]) % 256}" if found[2] else "meta l4proto icmp"
        return "icmpv6 type echo-request"  # IPv6 stops working without its other types
    return f"{found[1]} dport {int(found[2])}" if found[2] else f"meta l4proto {found[1]}"
