"""Where the trials are kept, so that a run can be resumed."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import optuna
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from sqlalchemy.exc import DBAPIError

from firstsight.errors import InputError, root_cause
from firstsight.files import replacing

APPLICATION = 0x66737431
"""SQLite's `application_id`, so that somebody's other database is never written to."""


def study(name: str, storage: BaseStorage) -> optuna.Study:
    return optuna.create_study(
        storage=storage, study_name=name, direction="maximize", load_if_exists=True
    )


@contextmanager
def kept_in(path: Path | None) -> Iterator[BaseStorage]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage: BaseStorage | None = None
    try:
        yield (storage := InMemoryStorage() if path is None else _opened(path))
    except (DBAPIError, StorageInternalError, sqlite3.Error) as error:
        raise InputError(path, f"cannot be written: {root_cause(error)}") from error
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
