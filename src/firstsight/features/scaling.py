"""Rows as a neural net wants them: no gaps, no categories, and every column near unit size."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from firstsight.features.encoding import LARGEST
from firstsight.features.rows import Matrix, Rows

Scaling = Literal["log", "standard", "minmax"]
"""A signed logarithm and then standard scores; standard scores alone; or 0 to 1."""

ONE_HOT = 24
"""A category's commonest values get a column each; the others share one."""
REACH = 12.0
"""Scaled values are clipped to this size."""


@dataclass(frozen=True)
class Scaler:
    """Scaled numbers, with gaps filled by the mean and flagged, and one-hot categories."""

    logged: NDArray[np.bool_]
    centre: NDArray[np.float64]
    spread: NDArray[np.float64]
    filler: NDArray[np.float64]
    gappy: NDArray[np.bool_]

    @classmethod
    def fit(cls, rows: Rows, scaling: Scaling = "log") -> Self:
        logged = np.array([scaling == "log"])
        known = np.ma.masked_invalid(_numbers(rows, logged))
        if scaling != "log":  # an infinity must not set the scale
            known = np.ma.masked_outside(known, -LARGEST / 2, LARGEST / 2)
        mean = known.mean(0).filled(0)
        centre, spread = mean, known.std(0).filled(0) + 0.05 * logged
        if scaling == "minmax":
            centre = known.min(0).filled(0)
            spread = known.max(0).filled(0) - centre
        gappy = np.asarray(np.isnan(known.data).any(0))
        return cls(logged, centre, np.where(spread > 0, spread, 1), mean, gappy)

    def __call__(self, rows: Rows) -> Matrix:
        numbers = _numbers(rows, self.logged)
        gaps = np.isnan(numbers)
        scaled = (np.where(gaps, self.filler, numbers) - self.centre) / self.spread
        parts = [scaled.clip(-REACH, REACH), gaps[:, self.gappy]]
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


def _numbers(rows: Rows, logged: NDArray[np.bool_]) -> NDArray[np.float64]:
    numbers = rows.values[:, ~rows.categorical].astype(np.float64)
    return np.sign(numbers) * np.log1p(np.abs(numbers)) if logged.all() else numbers
