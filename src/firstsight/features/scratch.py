"""Frames on disk, in a temporary file that has no name, so that it goes however the run ends."""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl
from numpy.typing import NDArray

from firstsight.errors import FirstsightError

SHARDS = 256
Place = tuple[int, int]
"""An offset and a length."""
_PLAIN_TEXT = pl.CompatLevel.oldest()
"""Text without views. With narrowed integers it is as small as LZ4 makes it, in half the time."""


def narrow(column: pl.Series) -> pl.Series:
    return column.shrink_dtype() if column.dtype.is_integer() else column


def apart(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy that shares nothing, so that the text that it was taken from can be freed."""
    return pl.read_ipc_stream(frame.write_ipc_stream(None).getvalue())


@contextmanager
def _needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FirstsightError(
            f"the temporary folder cannot take this input ({error.strerror}); "
            "set TMPDIR to a folder with room"
        ) from error


class Scratch:
    def __init__(self) -> None:
        with _needing_room():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._turn = threading.Lock()
        weakref.finalize(self, self._file.raw.close)  # what a full disk refused is not tried again

    def write(self, frame: pl.DataFrame) -> Place:
        if frame.is_empty():
            return 0, 0
        packed = frame.write_ipc_stream(None, compat_level=_PLAIN_TEXT).getbuffer()
        with self._turn, _needing_room():
            place = self._file.seek(0, 2), self._file.write(packed)
            self._file.flush()
        return place

    def read(self, place: Sequence[int], columns: list[str] | None = None) -> pl.DataFrame:
        with self._turn:
            self._file.seek(place[0])
            packed = self._file.read(place[1])
        return pl.read_ipc_stream(packed, columns=columns)


class _Spilled:
    """A frame on disk. Of a column that never varies, only the first row is kept."""

    def __init__(self, frame: pl.DataFrame, scratch: Scratch) -> None:
        self._scratch, self._first = scratch, apart(frame.head(1))
        varying = [cells.name for cells in frame if not cells.eq_missing(cells.head(1)).all()]
        self._stored = varying or frame.columns[:1]

    def _filled(self, found: pl.DataFrame, rows: int, columns: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame(
            found[same.name].cast(same.dtype)
            if same.name in found
            else same.new_from_index(0, rows)
            for same in self._first.select(columns or pl.all())
        )


class ByColumn(_Spilled):
    def __init__(self, frame: pl.DataFrame, scratch: Scratch) -> None:
        super().__init__(frame, scratch)
        self._rows = len(frame)
        self._places = {
            name: scratch.write(narrow(frame[name]).to_frame()) for name in self._stored
        }

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        if not self._rows:
            return self._first.select(columns or pl.all())
        places = (self._places[name] for name in columns or self._stored if name in self._places)
        found = pl.DataFrame(self._scratch.read(place).to_series() for place in places)
        return self._filled(found, self._rows, columns)


class ByShard(_Spilled):
    def __init__(self, frame: pl.DataFrame, scratch: Scratch, shards: NDArray[np.uint8]) -> None:
        """`shards` has each row's."""
        super().__init__(frame, scratch)
        self.sizes = np.bincount(shards, minlength=SHARDS)
        order = pl.Series(np.argsort(shards, kind="stable").astype(np.uint32))
        stored = pl.DataFrame(narrow(frame[name]).rechunk().gather(order) for name in self._stored)
        pieces = zip((self.sizes.cumsum() - self.sizes).tolist(), self.sizes.tolist(), strict=True)
        self._places = np.array([scratch.write(stored.slice(*piece)) for piece in pieces])

    def read(self, shards: range, columns: Sequence[str]) -> pl.DataFrame:
        stored = [name for name in self._stored if name in columns or not columns]
        places = [place for place in self._places[shards].tolist() if place[1]]
        if not places:
            return self._first.select(columns or pl.all()).clear()
        found = pl.concat(self._scratch.read(place, stored or self._stored[:1]) for place in places)
        return self._filled(found, len(found), columns)
