"""Which flow fields an input really has, so that a model is never fed blanks for numbers."""

from collections import defaultdict

import polars as pl

_ALWAYS = pl.lit(True)
EXPECTED = {
    "dst_port": pl.col("protocol").is_in(["tcp", "udp"]),
    "state": pl.col("protocol") == "tcp",
    "duration": (pl.col("packets") > 2).fill_null(True),
    "src_bytes": _ALWAYS,
    "dst_bytes": _ALWAYS,
}
"""The fields that features use, and the flows for which any sensor would record them."""
ENOUGH_WEB = 300
"""With this many outbound web flows and not one name, the side logs are missing."""


class Fields:
    """Takes flows from `keys.keyed`."""

    def __init__(self) -> None:
        self._set: dict[str, set[str]] = defaultdict(set)
        self._due: dict[str, set[str]] = defaultdict(set)
        self._web = self._named = 0

    def add(self, flows: pl.DataFrame) -> None:
        web = flows.filter(pl.col("direction") == "outbound", pl.col("port").is_in([80, 443]))
        self._web += len(web)
        self._named += web["dst_name"].count()
        marks = flows.select(
            pl.col("file").fill_null("the input"),
            *(pl.col(name).is_not_null() for name in EXPECTED),
            *(due.alias(f"{name} due") for name, due in EXPECTED.items()),
        )
        for row in marks.group_by("file").agg(pl.all().any()).iter_rows(named=True):
            self._set[row["file"]] |= {name for name in EXPECTED if row[name]}
            self._due[row["file"]] |= {name for name in EXPECTED if row[f"{name} due"]}

    def present(self) -> list[str]:
        """The fields that some file has and none lacks."""
        return sorted(set().union(*self._set.values()).difference(*self.lacking().values()))

    def named(self) -> bool:
        return self._named > self._web / 2

    def nameless(self) -> bool:
        return self._web >= ENOUGH_WEB and not self._named

    def lacking(self) -> dict[str, set[str]]:
        """By file, the fields that none of its flows has although some should."""
        return {file: due - self._set[file] for file, due in self._due.items()}
