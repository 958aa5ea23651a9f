"""Learning from a feature table."""

import logging

import numpy as np
import polars as pl

from firstsight import words
from firstsight.detectors.rarity import Rarity, RaritySettings
from firstsight.errors import FirstsightError
from firstsight.features.encoding import columns_of, encode
from firstsight.features.rows import Lesson, Rows
from firstsight.maths.tails import threshold
from firstsight.model import Model
from firstsight.model.ensemble import Ensemble
from firstsight.model.manifest import Facts
from firstsight.pipeline.labels import families, family_of
from firstsight.pipeline.options import LearnOptions
from firstsight.read.columns import choose_features
from firstsight.synthetic.vectors import attack_vectors

log = logging.getLogger(__name__)

MEMBERS = {"autoencoder": 1.0, "rarity": 0.3, "trees": 0.3}
LABELLED_MEMBERS = {"autoencoder": 0.3, "rarity": 0.1, "trees": 1.0}
HELD_BACK = 0.25
FEWEST_ROWS = 20
MOST_SYNTHETIC = 30_000


def learn_table(table: pl.DataFrame, options: LearnOptions) -> Model:
    names, left_out = choose_features(table, options.label)
    if left_out:
        log.info("Left out: %s.", "; ".join(f"{name} ({why})" for name, why in left_out.items()))
    if not names:
        raise FirstsightError("the table has no column that can be a feature")
    family = np.zeros(len(table), np.int32)
    if options.label:
        known = families(table[options.label], options.label, options.benign)
        family = table.select(family_of(pl.col(options.label), known)).to_series().to_numpy()
    return fit_table(table.select(names), family, options)


def fit_table(features: pl.DataFrame, family: np.ndarray, options: LearnOptions) -> Model:
    """Learn from every column of `features`. `family` is 0 for the baseline's rows."""
    normal, attacks = int((family == 0).sum()), int((family != 0).sum())
    if normal < FEWEST_ROWS:
        raise FirstsightError(f"{normal} baseline rows are too few; it takes {FEWEST_ROWS} or more")
    random = np.random.default_rng(options.seed)
    held = np.zeros(len(family), bool)
    held[random.choice(np.flatnonzero(family == 0), round(HELD_BACK * normal), replace=False)] = (
        True
    )
    rows = encode(features, columns_of(features.filter(~held)))
    taught, held_back = rows[~held], rows[held]
    made = attack_vectors(taught, family[~held], min(len(taught), MOST_SYNTHETIC), options.seed)
    lesson = Lesson(taught, family[~held], made)
    members = options.members or (LABELLED_MEMBERS if attacks else MEMBERS)
    ensemble = Ensemble.fit(lesson, held_back, members, options.settings, options.seed)
    memory = Rarity(RaritySettings())
    memory.fit(lesson, options.seed)
    options.warn_if_few(len(held_back), "row")
    also = f" and {words.count(attacks, 'known attack')}" if attacks else ""
    facts = Facts(
        baseline=f"{words.count(normal, 'row')}{also}, in {words.count(features.width, 'column')}",
        seed=options.seed,
        false_alarm_rate=options.false_alarm_rate,
        threshold=threshold(ensemble.score(held_back), options.false_alarm_rate),
        columns=rows.columns,
        usual=_usual(lesson.normal),
    )
    return Model(facts, ensemble, memory)


def _usual(rows: Rows) -> dict[str, tuple[float, float]]:
    usual = {}
    for column, cells in zip(rows.columns, rows.values.T, strict=True):
        if column.levels is None and not np.isnan(cells).all():
            low, high = np.nanquantile(cells, [0.01, 0.99], method="nearest")
            usual[column.name] = (float(low), float(high))
    return usual
