"""Rows as a neural net wants them: no gaps, no categories, and every column near unit size."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from firstsight.features.rows import Matrix, Rows

ONE_HOT = 24
"""A category's commonest values get a column each; the others share one."""
REACH = 12.0
"""Scaled values are clipped to this many standard deviations."""


@dataclass(frozen=True)
class Scaler:
    """Signed logarithm and standardisation of numbers, one-hot categories, flags for gaps."""

    centre: Matrix
    spread: Matrix
    gappy: NDArray[np.bool_]

    @classmethod
    def fit(cls, rows: Rows) -> Self:
        logs = np.ma.masked_invalid(_logs(rows))
        centre, spread = logs.mean(0).filled(0), logs.std(0).filled(0) + 0.05
        gappy = np.asarray(np.ma.getmaskarray(logs).any(0))
        return cls(centre.astype(np.float32), spread.astype(np.float32), gappy)

    def __call__(self, rows: Rows) -> Matrix:
        scaled = np.clip((_logs(rows) - self.centre) / self.spread, -REACH, REACH)
        parts = [np.nan_to_num(scaled), np.isnan(scaled[:, self.gappy])]
        for at, column in enumerate(rows.columns):
            if column.levels is not None:
                width = min(len(column.levels), ONE_HOT)
                parts.append(np.minimum(rows.values[:, at, None], width) == np.arange(width + 1))
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {f"scaler.{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restore(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        return cls(*(arrays[f"scaler.{field.name}"] for field in fields(cls)))


def _logs(rows: Rows) -> Matrix:
    numbers = rows.values[:, ~rows.categorical]
    logs: Matrix = np.sign(numbers) * np.log1p(np.abs(numbers))
    return logs
