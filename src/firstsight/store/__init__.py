"""Incidents, verdicts, recent flows and read positions, in one SQLite file."""

from pathlib import Path
from types import TracebackType
from typing import Self

from firstsight.store.database import Database
from firstsight.store.flows import Flows
from firstsight.store.incidents import Entry, Incidents
from firstsight.store.verdicts import Verdict, Verdicts

__all__ = ["Entry", "Store", "Verdict"]


class Store(Database):
    """One connection: open one for each thread. Several processes may share the file."""

    def __init__(self, path: str | Path, create: bool = True) -> None:
        super().__init__(Path(path), create)
        self.incidents, self.verdicts, self.flows = Incidents(self), Verdicts(self), Flows(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        self.close()
        self.explain(error)
