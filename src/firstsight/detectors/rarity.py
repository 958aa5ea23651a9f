"""Rarity: how seldom the baseline reached each of a row's values."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from firstsight.detectors.base import Arrays, Detector, Settings
from firstsight.features.rows import Column, Lesson, Rows
from firstsight.maths.tails import TRUSTED, Floats, Tail


class RaritySettings(Settings):
    decay: float = Field(0.5, ge=0, le=1)
    """Without evidence columns: each value of a row counts this much of the next rarer one."""
    least_scale: float = Field(default=0.25, gt=0)
    """Evidence per nat of surprise, however quiet the baseline was. A noisy one raises it."""


class Rarity(Detector[RaritySettings]):
    """Judges the evidence columns, within each stratum. Where there are none, judges them all."""

    settings_type = RaritySettings
    least_step = 1.0

    def fit(self, lesson: Lesson, seed: int) -> None:
        rows = lesson.normal
        self._learnt: Arrays = {}
        for stratum, chosen in enumerate(_strata(rows)):
            for at, column in _judged(rows):
                cells, name = rows.values[chosen, at].astype(float), f"{stratum}.{at}"
                if column.levels is not None:
                    counts = np.bincount(_codes(cells, column), minlength=len(column.levels) + 2)
                    self._learnt[name] = np.log((len(cells) + 1) / (counts + 0.5))
                elif column.role == "evidence":
                    self._learnt[name] = np.array([max(_scale(cells), self.settings.least_scale)])
                else:
                    self._learnt[name] = Tail.fit(_log(cells), 0.25).knots
                    self._learnt[f"{name}.low"] = Tail.fit(-_log(cells), 0.25).knots
                    gaps = np.isnan(cells).sum()
                    self._learnt[f"{name}.gap"] = np.log([(len(cells) + 1) / (gaps + 1)])

    def score(self, rows: Rows) -> Floats:
        surprise = self.by_column(rows)
        if any(column.role == "evidence" for column in rows.columns):
            # One strong sign outweighs several weak ones, which tend to have one harmless cause.
            return np.cbrt(sum(surprise.T * surprise.T * surprise.T))
        surprise = np.sort(np.ascontiguousarray(surprise), axis=1)
        return (surprise * self.settings.decay ** np.arange(surprise.shape[1])[::-1]).sum(1)

    def by_column(self, rows: Rows) -> Floats:
        """The surprise, in nats, of each cell that is judged."""
        judged = _judged(rows)
        surprise = np.zeros((len(rows), len(judged)), order="F")
        for stratum, chosen in enumerate(_strata(rows)):
            for place, (at, column) in enumerate(judged):
                cells = rows.values[:, at][chosen].astype(float)
                surprise[:, place][chosen] = self._surprise(cells, column, f"{stratum}.{at}")
        return surprise

    def _surprise(self, cells: Floats, column: Column, name: str) -> Floats:
        learnt: Floats = self._learnt[name]
        if column.levels is not None:
            return learnt[_codes(cells, column)]
        if column.role == "evidence":
            return np.fmax(cells, 0) / learnt
        logs = _log(cells)
        either = np.maximum(
            Tail(learnt).surprise(logs), Tail(self._learnt[f"{name}.low"]).surprise(-logs)
        )
        return np.where(np.isnan(cells), self._learnt[f"{name}.gap"], either)

    def arrays(self) -> Arrays:
        return self._learnt

    def restore(self, arrays: Arrays) -> None:
        self._learnt = arrays


def _scale(evidence: Floats) -> float:
    """Of the exponential tail that passes through the highest trusted value.

    Evidence is mostly zero, and a short baseline has a handful of events, so its own tail would
    make trifles rare and let one odd event excuse all that follow.
    """
    if len(evidence) <= 3 * TRUSTED:
        return 0.0
    return float(np.sort(np.nan_to_num(evidence))[-TRUSTED] / np.log(len(evidence) / TRUSTED))


def _judged(rows: Rows) -> list[tuple[int, Column]]:
    every = list(enumerate(rows.columns))
    return [(at, column) for at, column in every if column.role == "evidence"] or every


def _strata(rows: Rows) -> list[NDArray[np.bool_]]:
    for at, column in enumerate(rows.columns):
        if column.role == "stratum" and column.levels:
            codes = np.minimum(_codes(rows.values[:, at], column), len(column.levels) - 1)
            return [codes == code for code in range(len(column.levels))]
    return [np.ones(len(rows), bool)]


def _codes(cells: NDArray[np.floating], column: Column) -> NDArray[np.intp]:
    """Category codes, with a gap as one more value after the unseen one."""
    return np.nan_to_num(cells, nan=len(column.levels or ()) + 1).astype(np.intp)


def _log(cells: Floats) -> Floats:
    return np.arcsinh(cells)
