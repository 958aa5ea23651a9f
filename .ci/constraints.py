"""Write constraints.txt: what pyproject.toml needs, at the versions that are installed."""

import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version


def pins(requirements: list[str]) -> dict[str, str]:
    """Follow requirements through the installed packages. A local suffix (+cpu) is dropped."""
    versions, seen = {}, set()
    waiting = [(text, "") for text in requirements]
    while waiting:
        text, parents_extra = waiting.pop()
        needed = Requirement(text)
        if needed.marker and not needed.marker.evaluate({"extra": parents_extra}):
            continue
        name = canonicalize_name(needed.name)
        try:
            package = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            sys.exit(f"{name} is needed but not installed; run `make install` first")
        versions[name] = Version(package.version).public
        for extra in ("", *needed.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                waiting += [(child, extra) for child in package.requires or []]
    return versions


if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    extras = [text for group in project["optional-dependencies"].values() for text in group]
    versions = pins(project["dependencies"] + extras)
    lines = [f"{name}=={versions[name]}\n" for name in sorted(versions)]
    Path("constraints.txt").write_text("".join(["# Written by `make constraints`.\n", *lines]))
