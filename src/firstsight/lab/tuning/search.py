"""Running the searches, and keeping their trials so that a run can be resumed."""

import json
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import fmean

import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from optuna.trial import create_trial

from firstsight import progress, words
from firstsight.errors import InputError
from firstsight.files import replacing
from firstsight.lab.tuning.fitness import Fitness
from firstsight.lab.tuning.olfoa import UNIT, Olfoa
from firstsight.lab.tuning.result import OLFOA, UNTUNED, Trial, Tuning
from firstsight.lab.tuning.space import Space

log = logging.getLogger(__name__)

APPLICATION = 0x66737431
"""SQLite's `application_id`, so that somebody's other database is never written to."""


def search(space: Space, fitness: Fitness, budget: int, compare: bool, path: Path | None) -> Tuning:
    seed = space.untuned.seed

    def seeded(number: int) -> int:
        return (seed * 1_000_003 + number) % 2**32

    samplers: dict[str, Callable[[int], BaseSampler]] = {OLFOA: lambda _: Olfoa(budget, seed)}
    if compare:
        startup = min(10, max(budget // 3, 1))
        samplers["random search"] = lambda number: RandomSampler(seeded(number))
        samplers["TPE"] = lambda number: TPESampler(n_startup_trials=startup, seed=seeded(number))
    identity = {
        "input": fitness.digest,
        "options": json.dumps(space.untuned.model_dump(), sort_keys=True),
        "search space": json.dumps([space.axes, space.columns], default=repr),
        "metric": fitness.metric,
        "folds": fitness.method,
        "budget": str(budget),
    }
    with _storage(path) as storage:
        plain = _study(UNTUNED, storage)
        begun = plain.user_attrs.get("identity", identity)
        if changed := [name for name in identity if begun.get(name) != identity[name]]:
            cause = f"is a study that differs in its {words.listing(changed)}"
            raise InputError(path, f"{cause}; remove it, or name another with --study")
        plain.set_user_attr("identity", identity)
        if plain.trials:
            log.info("Resuming from %s.", path)
        else:
            progress.report("tuning: the untuned configuration")
            folds = fitness(space.untuned)
            plain.add_trial(create_trial(value=fmean(folds), user_attrs={"folds": folds}))
        trials = {UNTUNED: [Trial(space.untuned, plain.trials[0].user_attrs["folds"])]}
        for name, sampler in samplers.items():
            trials[name] = _run(_study(name, storage), sampler, space, fitness, budget)
    return Tuning(space, fitness.metric, fitness.method, trials)


def _run(
    kept: optuna.Study,
    sampler: Callable[[int], BaseSampler],
    space: Space,
    fitness: Fitness,
    budget: int,
) -> list[Trial]:
    """Only finished trials are kept, and each has a sampler of its own, so a kill leaves no mark
    on what follows."""
    working, cube = _study(kept.study_name, InMemoryStorage()), dict.fromkeys(space.names, UNIT)
    working.add_trials(kept.trials)
    for number in range(len(working.trials), budget):
        progress.report(f"tuning: {kept.study_name}, trial {number + 1} of {budget}")
        working.sampler = sampler(number)
        trial = working.ask(dict(cube))
        trial.set_user_attr("folds", folds := fitness(space.options(trial.params)))
        kept.add_trial(working.tell(trial, fmean(folds)))
    return [Trial(space.options(t.params), t.user_attrs["folds"]) for t in working.trials]


def _study(name: str, storage: BaseStorage) -> optuna.Study:
    return optuna.create_study(
        storage=storage, study_name=name, direction="maximize", load_if_exists=True
    )


@contextmanager
def _storage(path: Path | None) -> Iterator[BaseStorage]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage: BaseStorage | None = None
    try:
        yield (storage := InMemoryStorage() if path is None else _opened(path))
    finally:
        optuna.logging.set_verbosity(verbosity)
        if isinstance(storage, RDBStorage):
            storage.engine.dispose()


def _opened(path: Path) -> RDBStorage:
    if not path.is_file():
        with replacing(path) as draft:
            with closing(sqlite3.connect(draft)) as database:
                database.execute(f"PRAGMA application_id = {APPLICATION}")
            _connected(draft).engine.dispose()
    try:
        with closing(sqlite3.connect(path)) as database:
            ours = database.execute("PRAGMA application_id").fetchone() == (APPLICATION,)
            if not ours or database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise InputError(path, "is not a study of `firstsight tune`, or is damaged")
    except sqlite3.Error as error:
        raise InputError(path, f"is not a study of `firstsight tune`: {error}") from error
    return _connected(path)


def _connected(path: Path) -> RDBStorage:
    """The path stays out of the URL, where `?` and `%` would mean something."""
    return RDBStorage("sqlite:///study", engine_kwargs={"creator": lambda: sqlite3.connect(path)})
