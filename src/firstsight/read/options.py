"""What a user can say about input that does not say it itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl

from firstsight.errors import FirstsightError


@dataclass(frozen=True)
class ReadOptions:
    label: str | None = None
    """The column that holds labels. Without it, flows take theirs from one called `label`."""
    timezone: str = "UTC"
    """The zone of times that name none."""
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    as_table: bool = False
    """Read a flow log as a plain table, under its own column names."""
    expect: Mapping[str, Literal["number", "text"]] | None = None
    """The spellings and types that a model learnt for a table's columns."""
    chunk_bytes: int = 32 << 20

    def __post_init__(self) -> None:
        if self.date_order not in (None, "dmy", "mdy"):
            raise FirstsightError(f"the date order is dmy or mdy, not {self.date_order!r}")
        if self.decimal not in (None, ".", ","):
            raise FirstsightError(f"the decimal mark is '.' or ',', not {self.decimal!r}")
        if self.chunk_bytes < 1:
            raise FirstsightError("chunk_bytes must be at least 1")
        try:
            pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(self.timezone)
        except pl.exceptions.PolarsError as error:
            raise FirstsightError(
                f"{self.timezone!r} is not a time zone; write it like UTC or Europe/Prague"
            ) from error
