"""An outline as a commented TOML file."""

from collections.abc import Iterator, Sequence
from typing import Any

import tomli_w

from firstsight import words
from firstsight.defence.assets import Costs
from firstsight.defence.draft.outline import ZONE, Entry, Outline
from firstsight.defence.network import Network

_HEAD = """\
# A draft, from what was seen. Review it before you act on a plan:
#   - each value is a placeholder, and the goal is a guess;
#   - protected needs your console, and any gateway that was missed;
#   - reach lists what happened, and your firewall may allow more."""
_SETTINGS = {
    "name": "",
    "discount": "how much the next step counts, beside this one",
    "unknown_probability": "the chance that a service falls to a flaw that nobody knows",
    "unknown_impact": "the harm of such a flaw, from 0 to 10",
}


def as_toml(outline: Outline, feeds: Sequence[str]) -> str:
    return "\n".join(_lines(outline, feeds)) + "\n"


def _lines(outline: Outline, feeds: Sequence[str]) -> Iterator[str]:
    yield _HEAD
    for key, note in _SETTINGS.items():
        yield _pair(key, Network.model_fields[key].default, note)
    yield _pair("feeds", list(feeds), "NVD, CVE, KEV and EPSS files, relative to this one")
    yield "\n# Never cut off."
    yield from _noted_list("protected", outline.protected)
    yield "\n# An action costs cost + per_value * the asset's value; catch is its chance to work."
    yield "[costs]"
    for action, price in Costs().model_dump().items():
        yield f"{action} = {{ {', '.join(_pair(*item) for item in price.items())} }}"
    for asset in outline.assets:
        yield from _asset(asset)
    for rule in outline.rules:
        yield "\n[[reach]]" + _note("REVIEW: assumed from a scan" if rule.assumed else "")
        yield from map(_pair, ("from", "to", "ports"), (rule.sources, rule.target, rule.ports))


def _asset(asset: Entry) -> Iterator[str]:
    yield "\n[[assets]]"
    yield _pair("name", asset.name)
    yield _pair("addresses", asset.addresses)
    yield _pair("zone", ZONE)
    yield _pair("value", asset.value)
    if asset.goal:
        yield _pair("goal", True, "REVIEW: is this what an attacker is after?")
    for port, listener in asset.ports.items():
        yield "\n[[assets.services]]"
        name = words.printable((listener.name or "").strip()[:80]) or "unknown"
        yield _pair("name", name, listener.software or "")
        yield _pair("port", port)
        if listener.cves:
            yield from _noted_list("vulnerabilities", dict(sorted(listener.cves.items())))


def _noted_list(key: str, notes: dict[str, str]) -> Iterator[str]:
    yield f"{key} = ["
    yield from (f"    {_value(item)},{_note(note)}" for item, note in notes.items())
    yield "]"


def _pair(key: str, value: Any, note: str = "") -> str:
    return f"{key} = {_value(value)}{_note(note)}"


def _value(value: Any) -> str:
    if isinstance(value, list) and len(line := ", ".join(map(_value, value))) < 80:
        return f"[{line}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").rstrip("\n")


def _note(text: str) -> str:
    return f"  # {words.printable(text[:120])}" if text else ""
