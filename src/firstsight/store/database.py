"""The file, its version, its transactions, and small named values."""

import io
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from firstsight.errors import InputError
from firstsight.files import APPLICATION, check_writable

MIGRATIONS = (
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE incidents (
        id TEXT PRIMARY KEY,
        revision INTEGER NOT NULL UNIQUE,
        status TEXT NOT NULL,
        priority REAL NOT NULL,
        note TEXT,
        host TEXT,
        ended INTEGER NOT NULL,
        threshold REAL NOT NULL,
        words TEXT NOT NULL
    );
    CREATE INDEX queue ON incidents (status, priority DESC, id);
    CREATE INDEX by_host ON incidents (host);
    CREATE TABLE stories (id TEXT PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, body TEXT);
    CREATE TABLE verdicts (
        number INTEGER PRIMARY KEY AUTOINCREMENT, incident TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE TABLE segments (
        number INTEGER PRIMARY KEY AUTOINCREMENT, day INTEGER NOT NULL, flows INTEGER NOT NULL,
        kept INTEGER NOT NULL DEFAULT 0, parquet BLOB NOT NULL
    );
    CREATE INDEX by_day ON segments (day, number, flows, kept);
    CREATE TABLE sent (
        sink TEXT, id TEXT REFERENCES incidents ON DELETE CASCADE, state TEXT, priority REAL,
        PRIMARY KEY (id, sink)
    )
    """,
    "ALTER TABLE segments ADD COLUMN checksum INTEGER",
)
"""Each takes a store from the version of its place to the next. Released ones never change."""
_AS_VERSION_2 = "CREATE TEMP VIEW segments AS SELECT *, NULL AS checksum FROM main.segments"
"""An archived store that is read-only cannot be migrated, and must still open."""


class StoreError(InputError):
    """The store cannot be read or written just now, as when the disk is full."""


def pack(frame: pl.DataFrame) -> tuple[memoryview, int]:
    """A frame as Parquet, and its checksum: Polars misreads damaged Parquet, or aborts on it."""
    frame.write_parquet(packed := io.BytesIO(), compression_level=1)
    return packed.getbuffer(), zlib.crc32(packed.getbuffer())


def unpack(packed: bytes, checksum: int | None) -> pl.LazyFrame:
    """Undo `pack`, inside `Database.decoding`. Version 1 kept no checksums."""
    if checksum not in (None, zlib.crc32(packed)):
        raise ValueError("the checksum is wrong")
    return pl.scan_parquet(packed)


class Database:
    def __init__(self, path: Path, create: bool) -> None:
        self.path = path
        if not path.exists():
            if not create:
                raise InputError(path, "is not a store; `watch` or `detect --store` makes one")
            check_writable(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):  # it will hold traffic, so it is the owner's alone
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        elif not path.is_file():
            raise InputError(path, "is not a file, so it cannot be a store")
        try:
            self.sql = sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False)
            if (version := self._version()) == 1 and not os.access(path, os.W_OK):
                self.sql.execute(_AS_VERSION_2)
            elif version < len(MIGRATIONS):
                self._migrate()
            self.sql.execute("PRAGMA foreign_keys = ON")
        except sqlite3.Error as error:
            self.explain(error)

    def close(self) -> None:
        self.sql.close()

    def explain(self, error: BaseException | None) -> None:
        if isinstance(error, sqlite3.Error):
            raise StoreError(self.path, f"cannot be used as a store: {error}") from error

    @contextmanager
    def decoding(self, what: str) -> Iterator[None]:
        """SQLite does not notice damage inside a value. Waiting cannot mend it: no `StoreError`."""
        try:
            yield
        except (ValueError, TypeError, RecursionError, pl.exceptions.PolarsError) as error:
            cause = f"is damaged: {what} cannot be read. Go back to a copy, or start a new store"
            raise InputError(self.path, cause) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that the block writes is kept, or none of it. One inside another joins it."""
        if self.sql.in_transaction:
            yield
            return
        try:
            self.sql.execute("BEGIN IMMEDIATE")
            yield
            self.sql.execute("COMMIT")
        except BaseException as error:
            if self.sql.in_transaction:
                self.sql.execute("ROLLBACK")
            self.explain(error)
            raise

    def rows(self, query: str, given: Sequence[Any] = ()) -> list[Any]:
        return self.sql.execute(query, given).fetchall()

    def get(self, name: str, default: Any = None) -> Any:
        """A JSON value, such as a read position. It is of `default`'s type."""
        found = self.rows("SELECT value FROM facts WHERE name = ?", [name])
        with self.decoding(f"its record of {name}"):
            value = json.loads(found[0][0]) if found else default
            if isinstance(default, dict | list | int) and not isinstance(value, type(default)):
                raise TypeError(name)
        return value

    def put(self, name: str, value: Any) -> None:
        with self.transaction():
            self.sql.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])

    def _version(self) -> int:
        [(application, version, tables)] = self.rows(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != APPLICATION:
            raise InputError(self.path, "is another program's database, not a store")
        if not 0 <= version <= len(MIGRATIONS):
            raise InputError(self.path, f"is a store of version {version}; upgrade firstsight")
        return int(version)

    def _migrate(self) -> None:
        self.sql.execute("PRAGMA journal_mode = WAL")
        with self.transaction():
            for migration in MIGRATIONS[self._version() :]:
                for statement in migration.split(";"):
                    self.sql.execute(statement)
            self.sql.execute(f"PRAGMA application_id = {APPLICATION}")
            self.sql.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
