"""The network model: what there is to lose, who can reach it, and what can be done."""

import ipaddress
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from firstsight import addresses, words
from firstsight.defence.assets import (
    Action,
    Addresses,
    Asset,
    Chance,
    Cost,
    Costs,
    Countermeasure,
    Impact,
    Name,
    Part,
    Reach,
    Service,
    Vulnerability,
)
from firstsight.defence.feeds import Catalogue, scores
from firstsight.errors import FirstsightError, InputError
from firstsight.read.documents import read_toml

__all__ = [
    "INTERNET",
    "Action",
    "Asset",
    "Countermeasure",
    "Network",
    "Reach",
    "Service",
    "Vulnerability",
]

log = logging.getLogger(__name__)

INTERNET = "internet"
EXAMPLE = Path(__file__).parent / "examples" / "testbed.toml"
MOST_BYTES = 20_000_000
MOST_ASSETS = 20_000
MOST_LINKS = 1_000_000


class Network(Part):
    name: Name = "network"
    discount: Annotated[float, Field(ge=0, lt=1)] = 0.9
    unknown_probability: Chance = 0.05
    """The chance that an attack on a service succeeds through a flaw that nobody knows."""
    unknown_impact: Impact = 10.0
    protected: Addresses = Field(default_factory=list)
    feeds: list[str] = Field(default_factory=list)
    costs: Costs = Costs()
    assets: Annotated[list[Asset], Field(min_length=1, max_length=MOST_ASSETS)]
    reach: list[Reach] = Field(default_factory=list)
    countermeasures: list[Countermeasure] = Field(default_factory=list)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a TOML file, and the feeds that it names."""
        path = Path(path)
        document = read_toml(path, MOST_BYTES)
        feeds = document.get("feeds", [])
        if not isinstance(feeds, list) or not all(
            isinstance(f, str) and "\0" not in f for f in feeds
        ):
            raise InputError(path, 'should be a list of paths, like ["kev.json"]', "feeds")
        return cls.parse(document, Catalogue(path.parent / feed for feed in feeds), path)

    @classmethod
    def parse(cls, document: dict[str, Any], feeds: Catalogue, file: object) -> Self:
        """Check the tables of a `file`, and report the vulnerabilities that have no score."""
        try:
            network = cls.model_validate(document, context=feeds)
        except ValidationError as error:
            raise InputError(file, *_fault(error, document)) from error
        known = (v for a in network.assets for s in a.services for v in s.vulnerabilities)
        if unscored := sorted({v.id for v in known if not v.scored}):
            log.warning(
                "No CVSS score for %s; took impact %g and probability %g. Add a feed or a vector.",
                words.listing(unscored),
                *scores.STAND_IN,
            )
        return network

    @classmethod
    def example(cls) -> Self:
        """A small test bed of deliberately weak servers."""
        return cls.load(EXAMPLE)

    def links(self) -> list[tuple[str, Asset, Service]]:
        """Each service that an asset, or the Internet, can reach on another asset."""
        named = {asset.name: asset for asset in self.assets}
        found: dict[tuple[str, str, str], tuple[str, Asset, Service]] = {}
        for sources, targets, ports in self._rules():
            offered = [(named[name], s) for name in targets for s in named[name].services]
            for asset, service in offered:
                if not ports or service.port in ports:
                    for source in sources:
                        if source != asset.name:
                            found[source, asset.name, service.port] = source, asset, service
                if len(found) > MOST_LINKS:
                    raise FirstsightError(
                        f"the network has over {MOST_LINKS:,} links; pool like hosts in one asset"
                    )
        return list(found.values())

    def asset_at(self, address: str) -> Asset | None:
        """The asset with the narrowest range that holds `address`."""
        try:
            place = ipaddress.ip_address(address)
        except ValueError:
            return None
        holding = [
            (_range(t).prefixlen, a) for a in self.assets for t in a.addresses if place in _range(t)
        ]
        return max(holding, key=lambda pair: pair[0])[1] if holding else None

    def is_protected(self, asset: Asset) -> bool:
        """Whether cutting the asset off would cut off a protected address."""
        return any(_range(a).overlaps(_range(p)) for a in asset.addresses for p in self.protected)

    def measures(self) -> list[Countermeasure]:
        """The file's countermeasures, then the defaults that none of them replaces."""

        def aim(measure: Countermeasure) -> tuple[str | None, ...]:
            return measure.action, measure.asset, measure.service, measure.vulnerability

        taken = {aim(measure) for measure in self.countermeasures}
        defaults = (measure for asset in self.assets for measure in self._defaults(asset))
        return [*self.countermeasures, *(m for m in defaults if aim(m) not in taken)]

    def _defaults(self, asset: Asset) -> Iterator[Countermeasure]:
        def measure(action: Action, port: str | None, flaw: str | None = None) -> Countermeasure:
            price: Cost = getattr(self.costs, action)
            return Countermeasure.model_construct(
                name=" ".join(filter(None, [action, flaw and f"{flaw} on", asset.name, port])),
                action=action,
                asset=asset.name,
                service=port,
                vulnerability=flaw,
                cost=price.cost + price.per_value * asset.value,
                catch=price.catch,
            )

        for service in asset.services:
            yield measure("watch", service.port)
            yield measure("block", service.port)
            yield from (measure("patch", service.port, v.id) for v in service.vulnerabilities)
        if not self.is_protected(asset):
            yield measure("isolate", None)

    def _rules(self) -> Iterator[tuple[list[str], list[str], set[str]]]:
        """Each reach rule, with the names of the assets at its ends."""
        groups: dict[str, list[str]] = defaultdict(list, {INTERNET: [INTERNET]})
        for asset in self.assets:
            for name in filter(None, {asset.name, asset.zone}):
                groups[name].append(asset.name)
        for number, rule in enumerate(self.reach, 1):
            for name in (*rule.source, *rule.to):
                groups[name] = groups[name] or self._in_range(name)
                if not groups[name]:
                    raise ValueError(f"reach {number}: {name!r} matches no asset, zone or address")
            if INTERNET in rule.to:
                raise ValueError(f"reach {number}: {INTERNET!r} can only stand in `from`")
            sources = [member for name in rule.source for member in groups[name]]
            targets = [member for name in rule.to for member in groups[name] if member != INTERNET]
            yield sources, targets, set(rule.ports)

    def _in_range(self, text: str) -> list[str]:
        try:
            wanted = _range(text)
        except ValueError:
            return []
        if wanted.num_addresses == 1:
            holder = self.asset_at(str(wanted[0]))
            return [holder.name] if holder else []
        inside = [
            a.name for a in self.assets if any(_range(t).overlaps(wanted) for t in a.addresses)
        ]
        return inside if wanted.prefixlen else [INTERNET, *inside]

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        named = {asset.name: asset for asset in self.assets}
        _once("asset name", [INTERNET, *(asset.name for asset in self.assets)])
        _once("asset or zone name", [INTERNET, *named, *{a.zone for a in self.assets if a.zone}])
        _once("address", (text for asset in self.assets for text in asset.addresses))
        _once("countermeasure name", (measure.name for measure in self.countermeasures))
        for asset in self.assets:
            _once(f"asset {asset.name!r}: port", (service.port for service in asset.services))
            for service in asset.services:
                _once(
                    f"asset {asset.name!r}: vulnerability", (v.id for v in service.vulnerabilities)
                )
        for number, (_, targets, ports) in enumerate(self._rules(), 1):
            if unused := ports - {s.port for name in targets for s in named[name].services}:
                raise ValueError(f"reach {number}: nothing in `to` has a service on {min(unused)}")
        for measure in self.countermeasures:
            if cause := self._objection(measure, named.get(measure.asset)):
                raise ValueError(f"countermeasure {measure.name!r}: {cause}")
        return self

    def _objection(self, measure: Countermeasure, asset: Asset | None) -> str | None:
        if asset is None:
            return f"there is no asset {measure.asset!r}"
        services = [s for s in asset.services if measure.service in (None, s.port)]
        if measure.service and not services:
            return f"{asset.name} has no service on {measure.service}"
        if measure.vulnerability not in (
            None,
            *(v.id for s in services for v in s.vulnerabilities),
        ):
            return f"{asset.name} has no vulnerability {measure.vulnerability!r} there"
        if measure.action == "isolate" and self.is_protected(asset):
            return f"{asset.name} is protected, so it cannot be isolated"
        return None


@lru_cache(maxsize=1 << 17)
def _range(text: str) -> addresses.Network:
    return ipaddress.ip_network(text)


def _once(what: str, names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise ValueError(f"{what} {name!r} is already in use")


def _fault(error: ValidationError, document: Any) -> tuple[str, str | None]:
    """The cause and its place, with tables called by their names where they have one."""
    steps, cause = words.first_fault(error.errors())
    place: list[str] = []
    for step in steps:
        if isinstance(step, int):
            document = document[step] if isinstance(document, list) else None
            label = document.get("name", document.get("id")) if isinstance(document, dict) else None
            place[-1] += f" {label or step + 1!r}"
        else:
            document = document.get(step) if isinstance(document, dict) else None
            place.append(step)
    return words.printable(cause), words.printable(", ".join(place)) or None
