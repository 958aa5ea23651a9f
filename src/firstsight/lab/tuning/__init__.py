"""`tune`: a search over the members' settings and a table's columns, on inner folds only."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from firstsight.errors import FirstsightError, needing
from firstsight.lab.tuning.fitness import Fitness, Metric, flow_fitness, table_fitness
from firstsight.lab.tuning.result import Tuning
from firstsight.lab.tuning.space import Space
from firstsight.pipeline import learn_network, learn_table
from firstsight.pipeline.learning import check
from firstsight.pipeline.options import LearnOptions
from firstsight.read import Input, ReadOptions, open_inputs

__all__ = ["Metric", "Tuning", "tune", "tune_table"]

MOST_TRIALS, MOST_FOLDS = 10_000, 100


def tune(
    inputs: Input | Sequence[Input],
    options: LearnOptions | None = None,
    reading: ReadOptions | None = None,
    *,
    budget: int = 30,
    folds: int = 3,
    compare: bool = True,
    study: str | Path | None = None,
    metric: Metric = "pr-auc",
    subsets: bool = True,
    unseen: bool = False,
) -> Tuning:
    """Tune on a table or a labelled flow log. `tune_table` explains the arguments."""
    options = options or LearnOptions()
    check(options)
    _check_sizes(budget, folds)
    source = open_inputs(inputs, replace(reading or ReadOptions(), label=options.label))
    if source.kind != "flows":
        features, family, _ = learn_table.labelled(source.collect(), options)
        return tune_table(
            features, family, options, budget, folds, compare, study,
            metric=metric, subsets=subsets, unseen=unseen,
        )  # fmt: skip
    if options.label is None or unseen:
        lack = "cannot leave families out of" if unseen else "needs --label for"
        raise FirstsightError(f"tune {lack} a flow log; --as-table tunes on its columns instead")
    space = Space.of(options, options.members or learn_network.MEMBERS)
    fitness = flow_fitness(source.collect(), options, folds, metric)
    return _search(space, fitness, budget, compare, study)


def tune_table(
    features: pl.DataFrame,
    family: NDArray[np.integer[Any]],
    options: LearnOptions,
    budget: int = 30,
    folds: int = 3,
    compare: bool = True,
    study: str | Path | None = None,
    *,
    metric: Metric = "pr-auc",
    subsets: bool = True,
    unseen: bool = False,
) -> Tuning:
    """Try `budget` configurations by OLFOA, and with `compare` as many by random search and TPE.

    Give it training rows only. `study` is a file that keeps the trials, to resume from. `subsets`
    searches the columns too. With `unseen`, each fold tests attack families that it did not learn.
    """
    _check_sizes(budget, folds)
    features = features.select(options.features or features.columns)
    full = learn_table.with_defaults(options, bool(family.any()))
    untuned = options.but(settings=full.settings)
    space = Space.of(untuned, full.members, features.columns if subsets else ())
    fitness = table_fitness(features, family.astype(np.int32), options, folds, metric, unseen)
    return _search(space, fitness, budget, compare, study)


def _check_sizes(budget: int, folds: int) -> None:
    if not 0 < budget <= MOST_TRIALS:
        raise FirstsightError(f"the budget must be from 1 to {MOST_TRIALS:,} trials")
    if not 2 <= folds <= MOST_FOLDS:
        raise FirstsightError(f"it takes from 2 to {MOST_FOLDS} folds")


def _search(
    space: Space, fitness: Fitness, budget: int, compare: bool, study: str | Path | None
) -> Tuning:
    with needing("tune"):
        from firstsight.lab.tuning.search import search
    return search(space, fitness, budget, compare, None if study is None else Path(study))
