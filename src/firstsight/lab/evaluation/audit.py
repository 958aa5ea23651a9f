"""Looks for three ways in which data gives its labels away, knowing nothing of its origin."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from firstsight import words
from firstsight.lab.evaluation.data import Data
from firstsight.maths import splits
from firstsight.maths.splits import Split

REPEATED = 0.01
"""The share of test rows that may repeat a training row."""
ORDERED = 0.3
"""How far from chance towards certainty the previous row's label may be (Cohen's kappa)."""
TELLING = 0.92
"""The balanced accuracy that one column may reach."""
MOST_ROWS = 200_000
FEWEST_OF_A_CLASS = 20
BINS = 128
AFFIX = 4


class Telltale(BaseModel):
    """How well one column alone tells attacks, on rows that its rule was not made from."""

    column: str
    feature: bool
    accuracy: float
    balanced_accuracy: float


class Check(BaseModel):
    name: Literal["repeats", "order", "column"]
    leak: bool
    figure: float | None
    finding: str


class Audit(BaseModel):
    checks: list[Check]
    telltales: list[Telltale]

    @property
    def leaks(self) -> list[str]:
        return [check.name for check in self.checks if check.leak]


def audit(data: Data, split: Split, timed: bool = False, dropped: bool = False) -> Audit:
    """`timed`: the split is by time. `dropped`: its repeats will not be tested."""
    ranked = _columns(data)
    telltales = [column for column in ranked if column.balanced_accuracy >= TELLING]
    checks = [_repeats(data, split, dropped), _order(data, timed), _column(ranked, telltales)]
    return Audit(checks=checks, telltales=telltales)


def _repeats(data: Data, split: Split, dropped: bool) -> Check:
    same = data.identities()
    share = float(np.isin(same[split.test], same[split.learnt]).mean())
    leak = share > REPEATED and not dropped
    finding = f"{share:.1%} of test rows repeat a row that was learnt from."
    if leak:
        finding += " Memory passes for detection on them; --drop-repeats leaves them out."
    elif dropped:
        finding += " They were left out."
    return Check(name="repeats", leak=leak, figure=share, finding=finding)


def _order(data: Data, timed: bool) -> Check:
    attack = data.attack
    right = float((attack[1:] == attack[:-1]).mean())
    chance = attack.mean() ** 2 + (1 - attack.mean()) ** 2
    telling = bool((right - chance) / (1 - chance) > max(ORDERED, 4 / np.sqrt(len(attack))))
    shown = min(right, 0.9999)
    finding = f"The previous row's label is right {shown:.2%} of the time; chance is {chance:.2%}."
    if telling and timed:
        finding += " Attacks come in bursts, which a split by time allows for."
    elif telling:
        finding += " A model that sees neighbouring rows or row numbers can read the label off."
    return Check(name="order", leak=telling and not timed, figure=right, finding=finding)


def _column(ranked: list[Telltale], telltales: list[Telltale]) -> Check:
    if not ranked:
        finding = f"Not checked: that takes {FEWEST_OF_A_CLASS} rows of each class."
        return Check(name="column", leak=False, figure=None, finding=finding)
    best, sentences = ranked[0], []
    for feature, what in ((True, "Features that"), (False, "Columns, not features here, that")):
        if named := [column.column for column in telltales if column.feature == feature]:
            sentences.append(f"{what} alone give the label away: {words.listing(named, 5)}.")
    quiet = f"The best, {best.column}, reaches a balanced accuracy of {best.balanced_accuracy:.1%}."
    finding = " ".join(sentences) or quiet
    return Check(
        name="column", leak=bool(telltales), figure=best.balanced_accuracy, finding=finding
    )


def _columns(data: Data) -> list[Telltale]:
    """Every column, the most telling first. Half the rows make its rule, and half try it."""
    rows = np.random.default_rng(0).permutation(len(data.family))[:MOST_ROWS]
    attack = data.attack[rows]
    if min(attack.sum(), (~attack).sum()) < FEWEST_OF_A_CLASS:
        return []
    halves, found = splits.stratified(attack.astype(np.int8), 0, 0, 0.5), []
    for cells in data.table[rows]:
        balanced, plain = max(_tried(groups, attack, halves) for groups in _groupings(cells))
        feature = cells.name in data.columns
        found.append(
            Telltale(column=cells.name, feature=feature, accuracy=plain, balanced_accuracy=balanced)
        )
    return sorted(found, key=lambda column: -column.balanced_accuracy)


def _groupings(cells: pl.Series) -> Iterator[NDArray[np.intp]]:
    """Numbers by range. Text by value, start and end, since a name's pattern can tell too."""
    if cells.dtype == pl.String:
        for text in (cells, cells.str.head(AFFIX), cells.str.tail(AFFIX)):
            yield text.rank("dense").fill_null(0).to_numpy().astype(np.intp)
        return
    values = cells.to_physical().cast(pl.Float64).to_numpy()
    for bins in (BINS, BINS // 8):
        edges = np.sort(values)[:: len(values) // bins + 1]
        # Searching from both sides gives a common value a group of its own.
        yield edges.searchsorted(values, "left") + edges.searchsorted(values, "right")


def _tried(
    groups: NDArray[np.intp], attack: NDArray[np.bool_], halves: Split
) -> tuple[float, float]:
    """The balanced and plain accuracy of calling each group by the class that favours it."""
    taught, truth = attack[halves.train], attack[halves.test]
    votes = np.where(taught, 1 / taught.sum(), -1 / (~taught).sum())
    said = np.bincount(groups[halves.train], votes, groups.max() + 1)[groups[halves.test]] > 0
    return float(said[truth].mean() + (~said[~truth]).mean()) / 2, float((said == truth).mean())
