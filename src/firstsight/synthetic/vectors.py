"""Synthetic attack vectors for a table, made from its training rows alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from firstsight.features.rows import Matrix, Rows


def attack_vectors(rows: Rows, family: NDArray[Any], count: int, seed: int) -> Rows:
    """Half are rows with some amounts moved, half are hybrids of two rows."""
    random = np.random.default_rng(seed)
    made = [moved(rows, count // 2, random), hybrids(rows, family, count - count // 2, random)]
    return Rows(rows.columns, np.concatenate(made))


def moved(rows: Rows, count: int, random: np.random.Generator) -> Matrix:
    """Multiply a few numbers of a row, within each column's range; whole counts stay whole."""
    values = rows.values[random.integers(len(rows), size=count)]
    known = np.ma.masked_invalid(rows.values)
    low, high = known.min(0).filled(0), known.max(0).filled(0)
    whole = (known == known.round()).all(0).filled(True)
    factor = np.exp(random.normal(0, 2, values.shape))
    anywhere = np.sinh(random.uniform(np.arcsinh(low), np.arcsinh(high), values.shape))
    changed = np.clip(np.where(values == 0, anywhere, values * factor), low, high)
    chosen = _some(values.shape, 0.05, 0.3, random) & ~rows.categorical
    return np.where(chosen, np.where(whole, changed.round(), changed), values).astype(np.float32)


def hybrids(rows: Rows, family: NDArray[Any], count: int, random: np.random.Generator) -> Matrix:
    """Splice two rows: of known attack families where there are any, else of the baseline."""
    families = np.unique(family[family != 0]) if family.any() else np.zeros(1, int)
    chance = np.isin(family, families) / np.bincount(family)[family]
    first, second = rows.values[random.choice(len(rows), (2, count), p=chance / chance.sum())]
    return np.where(_some(first.shape, 0.2, 0.5, random), second, first)


def _some(
    shape: tuple[int, ...], least: float, most: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Per row, a random share of the columns, and never none."""
    draw = random.random(shape)
    return (draw < random.uniform(least, most, (shape[0], 1))) | (draw == draw.min(1)[:, None])
