"""Which versions of which products a vulnerability affects."""

import operator
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

Version = tuple[tuple[int, int | str], ...]
Bound = tuple[str, str]

_TESTS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}
_NVD_BOUNDS = {
    "versionStartIncluding": ">=",
    "versionStartExcluding": ">",
    "versionEndIncluding": "<=",
    "versionEndExcluding": "<",
}
_PRERELEASES = ("alpha", "beta", "dev", "pre", "rc")


class Affected(NamedTuple):
    product: str
    bounds: tuple[Bound, ...]

    def holds(self, version: str) -> bool:
        found = _ordered(version)
        return all(_TESTS[test](found, _ordered(limit)) for test, limit in self.bounds)


def product_key(name: str) -> str:
    """One spelling for "MySQL Server" and "mysql_server"."""
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")


def split_cpe(cpe: str) -> tuple[str, str]:
    """The product and version of a CPE 2.2 or 2.3 name. The version is "" if it names none."""
    parts = [*re.split(r"(?<!\\):", re.sub(r"^cpe:(2\.3:|/)", "", cpe)), "", "", "", ""]
    version, update = ("" if part in "*-" else part.replace("\\", "") for part in parts[3:5])
    return product_key(parts[2]), version and version + update


def _ordered(version: str) -> Version:
    """Sorts 1.0rc1 < 1.0 = 1.0.0 < 1.0p1 < 1.0.1."""
    release = re.sub(r"(\.0)+(?![\d.])", "", version.lower())
    parts = [
        (3, int(part)) if part.isdigit() else (0 if part in _PRERELEASES else 2, part)
        for part in re.findall(r"[0-9]{1,18}|[a-z]+", release)
    ]
    return (*parts, (1, 0))


def of_nvd(record: dict[str, Any]) -> Iterator[Affected]:
    """Conditions on the platform are left aside, which errs towards a match."""
    for configuration in record.get("configurations", []):
        for node in configuration.get("nodes", []):
            for match in node.get("cpeMatch", []):
                if not match["vulnerable"] or node.get("negate"):
                    continue
                product, version = split_cpe(match["criteria"])
                bounds = [(test, match[key]) for key, test in _NVD_BOUNDS.items() if key in match]
                if version or bounds:
                    yield Affected(product, tuple(bounds or [("=", version)]))


def of_cve(container: dict[str, Any]) -> Iterator[Affected]:
    for entry in container.get("affected", []):
        products = {product_key(entry.get(key, "")) for key in ("product", "packageName")}
        products |= {split_cpe(cpe)[0] for cpe in entry.get("cpes", [])}
        for versions in entry.get("versions", []):
            if versions.get("status") == "affected":
                for bounds in _spans(versions):
                    yield from (Affected(product, bounds) for product in products - {""})


def _spans(versions: dict[str, Any]) -> Iterator[tuple[Bound, ...]]:
    first = versions.get("version", "")
    ends = {"<": versions.get("lessThan"), "<=": versions.get("lessThanOrEqual")}
    if not any(ends.values()):
        terms = [re.fullmatch(r"([<>]=?|=)? *v?(\d\S*)", term.strip()) for term in first.split(",")]
        if all(terms):
            yield tuple((term[1] or "=", term[2]) for term in terms if term)
        return
    # An end such as "2.*" stands above every release that begins so.
    end = [(test, v.replace("*", "9" * 9)) for test, v in ends.items() if v and v[0].isdigit()]
    start: list[Bound] | None = [(">=", first)] if first[:1].isdigit() else []
    if any(first == limit for _, limit in end):
        start = []
    for change in sorted(versions.get("changes", []), key=lambda change: _ordered(change["at"])):
        if start is not None:
            yield (*start, ("<", change["at"]), *end)
        start = [(">=", change["at"])] if change["status"] == "affected" else None
    if start is not None:
        yield (*start, *end)
