"""The parts of a network model."""

import ipaddress
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from firstsight.defence.feeds import Catalogue, scores

Action = Literal["watch", "block", "isolate", "patch", "reconfigure"]


def _port(text: object) -> str:
    found = re.fullmatch(r"(tcp|udp|sctp)/(\d{1,5})|(\d{1,5})/(tcp|udp|sctp)", str(text).lower())
    if not found or (number := int(found[2] or found[3])) > 65_535:
        raise ValueError(f'{text!r} is not a port; write it like "tcp/445"')
    return f"{found[1] or found[4]}/{number}"


def _address(text: str) -> str:
    """Strict, because 10.0.0.5/8 may mean one host or sixteen million."""
    if "%" in text:
        raise ValueError(f"{text!r} has a zone; leave out the % and what follows")
    parsed = ipaddress.ip_network(text.strip())
    return str(parsed[0] if parsed.num_addresses == 1 else parsed)


def _name(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError(f"{text!r} is empty, or holds a control character")
    return text


OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
Name = Annotated[str, AfterValidator(_name)]
Port = Annotated[str, BeforeValidator(_port)]
Addresses = Annotated[list[Annotated[str, AfterValidator(_address)]], OneOrMore]
Amount = Annotated[float, Field(ge=0, le=1e12)]
Chance = Annotated[float, Field(ge=0, le=1)]
Impact = Annotated[float, Field(ge=0, le=10)]


class Part(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_by_name=True
    )


class Vulnerability(Part):
    id: Name
    impact: Impact
    probability: Chance
    cvss: str | None = None
    scored: bool = True
    """False if a stand-in took the place of a score."""

    @model_validator(mode="before")
    @classmethod
    def _resolve(cls, given: Any, info: ValidationInfo) -> Any:
        """Numbers in the file win over its vector, which wins over the feeds."""
        given = {"id": given} if isinstance(given, str) else given
        if not isinstance(given, dict):
            return given
        feeds: Catalogue = info.context or Catalogue()
        cve = str(given.get("id")).strip().upper()
        vector = given.get("cvss") or feeds.vectors.get(cve)
        impact, ease = scores.subscores(str(vector)).scaled() if vector else scores.STAND_IN
        return {
            "impact": impact,
            "probability": scores.raised(ease, cve in feeds.exploited, feeds.epss.get(cve, 0)),
            "cvss": vector,
            "scored": bool(vector) or {"impact", "probability"} <= given.keys(),
            **given,
        }


class Service(Part):
    name: Name
    port: Port
    vulnerabilities: list[Vulnerability] = []


class Asset(Part):
    name: Name
    addresses: Addresses = []
    zone: Name | None = None
    value: Amount = 1.0
    goal: bool = False
    services: list[Service] = []


class Reach(Part):
    """Each end lists assets, zones, addresses or ranges. Without `ports`, every service."""

    source: Annotated[list[str], OneOrMore, Field(alias="from", min_length=1)]
    to: Annotated[list[str], OneOrMore, Field(min_length=1)]
    ports: Annotated[list[Port], OneOrMore] = []


class Countermeasure(Part):
    name: Name
    action: Action
    asset: str
    service: Port | None = None
    vulnerability: str | None = None
    cost: Amount
    catch: Chance
    """The chance that it stops an attack which it covers."""


class Cost(Part):
    """An action costs `cost` plus `per_value` times the value of the asset."""

    cost: Amount = 0.0
    per_value: Amount = 0.0
    catch: Chance

    @model_validator(mode="after")
    def _is_priced(self) -> Self:
        if not self.model_fields_set & {"cost", "per_value"}:
            raise ValueError("give its cost, its per_value or both")
        return self


class Costs(Part):
    watch: Cost = Cost(cost=0.5, catch=0.5)
    block: Cost = Cost(cost=0.5, per_value=0.5, catch=0.9)
    isolate: Cost = Cost(cost=1.0, per_value=1.5, catch=0.99)
    patch: Cost = Cost(cost=1.0, per_value=0.2, catch=0.95)
