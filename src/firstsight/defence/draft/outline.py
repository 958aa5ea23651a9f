"""From addresses to assets: names, pools, protected addresses, a goal and reach rules."""

import ipaddress
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from firstsight import addresses, words
from firstsight.defence.draft.survey import Listener, Survey
from firstsight.defence.network import INTERNET, MOST_ASSETS, MOST_LINKS
from firstsight.errors import FirstsightError

ZONE = "inside"
FEWEST_POOLED = 5
CLIENT_VALUE, SERVER_VALUE, GOAL_VALUE = 1, 3, 10

_STORES = {f"tcp/{port}" for port in (445, 1433, 1521, 2049, 3306, 5432, 6379, 9200, 27017)}
"""File and database servers, the likeliest to hold what an attacker wants."""
_WEB = {"tcp/80", "tcp/443"}
_ROLES = {"udp/53": "name server", "tcp/53": "name server", "udp/67": "DHCP server"}


@dataclass
class Entry:
    name: str
    addresses: list[str]
    ports: dict[str, Listener] = field(default_factory=dict)
    goal: bool = False

    @property
    def value(self) -> int:
        return GOAL_VALUE if self.goal else SERVER_VALUE if self.ports else CLIENT_VALUE


@dataclass
class Rule:
    sources: list[str]
    target: str
    ports: list[str]
    assumed: bool = False


@dataclass
class Outline:
    assets: list[Entry]
    rules: list[Rule]
    protected: dict[str, str]


def outline(survey: Survey) -> Outline:
    if not survey.hosts:
        raise FirstsightError(
            "the input shows no host of your network; name its ranges with --home"
        )
    protected = _protected(survey)
    assets, owners = _assets(survey, protected)
    if len(assets) > MOST_ASSETS:
        raise FirstsightError(f"a model has at most {MOST_ASSETS:,} assets; narrow --home")
    rules = _observed(assets, owners) + _assumed(assets)
    _choose_goal(assets, rules, protected)
    return Outline(assets, rules, protected)


def _order(address: str) -> tuple[int, int]:
    parsed = ipaddress.ip_address(address)
    return parsed.version, int(parsed)


def _subnet(address: str) -> addresses.Network:
    return ipaddress.ip_network((address, 64 if ":" in address else 24), strict=False)


def _protected(survey: Survey) -> dict[str, str]:
    """Routers forward unseen in flows, so gateways are guessed from where they usually sit."""
    roles = {}
    for subnet in {_subnet(address) for address in survey.hosts}:
        if subnet.version == 4 and subnet.is_private and not subnet.is_loopback:
            ends = [str(subnet[1]), *(survey.hosts.keys() & {str(subnet[-2])})]
            roles.update(dict.fromkeys(ends, "gateway, guessed from its address"))
    for address, host in survey.hosts.items():
        for port in sorted(_ROLES.keys() & host.ports.keys()):
            roles[address] = _ROLES[port]
    roles.update(survey.protected)
    return {address: roles[address] for address in sorted(roles, key=_order)}


def _assets(survey: Survey, protected: dict[str, str]) -> tuple[list[Entry], dict[str, str]]:
    """The assets, and the name of the one that holds each address."""
    clients = defaultdict(list)
    for address, host in survey.hosts.items():
        if not host.ports and address not in protected:
            clients[_subnet(address)].append(address)
    pools, owners = [], {}
    for subnet, members in sorted(clients.items(), key=lambda pair: _order(str(pair[0][0]))):
        if len(members) >= FEWEST_POOLED:
            ranges = ipaddress.collapse_addresses(addresses.networks(members))  # type: ignore[type-var]
            spelt = [str(r[0] if r.num_addresses == 1 else r) for r in ranges]
            pools.append(Entry(f"clients in {subnet}", spelt))
            owners.update(dict.fromkeys(members, pools[-1].name))
    labels = {a: _label(h.name) for a, h in survey.hosts.items() if a not in owners}
    uses = Counter([INTERNET, ZONE, *labels.values(), *survey.hosts])
    singles = []
    for address in sorted(labels, key=_order):
        label = labels[address]
        owners[address] = label if uses[label] == 1 and label else f"{label} {address}".strip()
        ports = sorted(
            survey.hosts[address].ports.items(), key=lambda p: (p[0][:3], len(p[0]), p[0])
        )
        singles.append(Entry(owners[address], [address], dict(ports)))
    return singles + pools, owners


def _label(name: str | None) -> str:
    """Without spaces, so that it cannot equal a name that is made here."""
    return words.printable("".join((name or "").split())[:80])


def _observed(assets: list[Entry], owners: dict[str, str]) -> list[Rule]:
    rules = []
    for asset in assets:
        alike = defaultdict(list)
        for port, listener in asset.ports.items():
            if sources := {owners.get(c, INTERNET) for c in listener.clients} - {asset.name}:
                alike[frozenset(sources)].append(port)
        rules += [Rule(sorted(sources), asset.name, ports) for sources, ports in alike.items()]
    return rules


def _assumed(assets: list[Entry]) -> list[Rule]:
    """A scan shows what is open, and not to whom."""
    scanned = {a.name: [p for p, found in a.ports.items() if found.scanned] for a in assets}
    scanned = {name: ports for name, ports in scanned.items() if ports}
    if len(assets) * sum(map(len, scanned.values())) > MOST_LINKS // 2:
        return [Rule([INTERNET], name, ports, assumed=True) for name, ports in scanned.items()]
    rules = [Rule([ZONE], name, ports, assumed=True) for name, ports in scanned.items()]
    if not any(INTERNET in found.clients for a in assets for found in a.ports.values()):
        web = {name: sorted(_WEB.intersection(ports)) for name, ports in scanned.items()}
        exposed = web if any(web.values()) else scanned
        rules += [Rule([INTERNET], n, ports, assumed=True) for n, ports in exposed.items() if ports]
    return rules


def _choose_goal(assets: list[Entry], rules: list[Rule], protected: dict[str, str]) -> None:
    """A server that an attacker can get to; of those, a store, then the one with most clients."""
    onward = defaultdict(set)
    for rule in rules:
        for source in rule.sources:
            onward[source].add(rule.target)
    reached: set[str] = set()
    frontier = onward[INTERNET]
    while frontier:
        reached |= frontier
        frontier = onward[ZONE].union(*(onward[name] for name in frontier)) - reached

    def appeal(asset: Entry) -> tuple[int, ...]:
        return (
            asset.name in reached,
            bool(asset.ports),
            bool(_STORES & asset.ports.keys()),
            asset.addresses[0] not in protected,
            sum(len(listener.clients) for listener in asset.ports.values()),
            len(asset.ports),
        )

    max(assets, key=appeal).goal = True
