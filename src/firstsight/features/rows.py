"""The one form in which detectors see anything: a matrix, and what its columns are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Matrix = NDArray[np.float32]
Index = NDArray[np.intp] | NDArray[np.bool_] | slice


class Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    levels: tuple[str, ...] | None = None
    """A category's values. A cell holds its value's position; any other value is `len(levels)`."""
    role: Literal["plain", "evidence", "stratum"] = "plain"
    """Evidence is 0 when all is well and suspicious when high. A stratum is a category whose
    values each have their own idea of how much evidence is ordinary."""


@dataclass(frozen=True)
class Rows:
    columns: tuple[Column, ...]
    values: Matrix
    """Finite numbers in their own units, or NaN where a cell is missing."""
    sequence: NDArray[np.int64] | None = None
    """Adjacent rows with one number here are one host's, in time order. None: no order."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Index) -> Self:
        sequence = None if self.sequence is None else self.sequence[index]
        return type(self)(self.columns, self.values[index], sequence)

    @property
    def categorical(self) -> NDArray[np.bool_]:
        return np.array([column.levels is not None for column in self.columns])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Stack `parts`. No sequence runs from one part into the next."""
        values = np.concatenate([part.values for part in parts])
        if all(part.sequence is None for part in parts):
            return cls(parts[0].columns, values)
        return cls(parts[0].columns, values, np.concatenate([p.starts() for p in parts]).cumsum())

    def starts(self) -> NDArray[np.bool_]:
        """Which rows begin a sequence."""
        starts = np.ones(len(self), bool)
        if self.sequence is not None:
            starts[1:] = self.sequence[1:] != self.sequence[:-1]
        return starts


@dataclass(frozen=True)
class Lesson:
    """What a detector may learn from."""

    rows: Rows
    family: NDArray[np.integer[Any]]
    """Per row: 0 for the baseline, else the number of its known attack family."""
    synthetic: Rows
    """Attack vectors made from `rows` alone, as contrast. There may be none."""
    validation: "Lesson | None" = None
    """Other rows, to stop training by and to choose on. Never to be learnt from."""

    @property
    def normal(self) -> Rows:
        return self.rows[self.family == 0]

    @property
    def attacks(self) -> Rows:
        return self.rows[self.family != 0]
