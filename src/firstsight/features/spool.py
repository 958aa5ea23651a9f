"""Frames kept for a later pass: in memory while they are few, and on disk after that."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from firstsight.errors import FirstsightError

MEMORY_ROWS = 500_000
MEMORY_FRAMES = 32
"""Also a bound, as a few rows of text keep alive the whole chunk that they were taken from."""
SHARDS = 256

Merge = Callable[[pl.DataFrame], pl.DataFrame]
Rows = slice | NDArray[np.uint32]


class _Spilled(NamedTuple):
    """Pieces of one frame, on disk."""

    places: NDArray[np.int64]
    """Each piece's offset and length."""
    first: pl.DataFrame
    """The first row, which also stands for the columns that never vary."""
    varying: list[str]


class _Scratch:
    """Frames in a temporary file that has no name, so that it goes however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._turn = threading.Lock()
        weakref.finalize(self, self._file.close)

    def write(self, frame: pl.DataFrame, pieces: Iterable[Rows]) -> _Spilled:
        varying = [cells.name for cells in frame if not cells.eq_missing(cells.head(1)).all()]
        rows, places = frame.select(varying or pl.nth(0)).rechunk(), []
        for piece in (rows[chosen] for chosen in pieces):
            packed = (
                piece.write_ipc_stream(None, compression="lz4").getbuffer() if len(piece) else b""
            )
            with self._turn:
                places.append((self._file.seek(0, 2), self._file.write(packed)))
        self._file.flush()
        return _Spilled(np.array(places), apart(frame.head(1)), rows.columns)

    def read(self, spilled: _Spilled, pieces: slice, columns: Sequence[str]) -> pl.DataFrame:
        first = spilled.first.select(columns or pl.all())
        stored = [name for name in spilled.varying if name in first] or spilled.varying[:1]
        found = []
        for offset, length in spilled.places[pieces].tolist():
            if length:
                with self._turn:
                    self._file.seek(offset)
                    packed = self._file.read(length)
                found.append(pl.read_ipc_stream(packed, columns=stored))
        if not found:
            return first.clear()
        rows = pl.concat(found)
        return pl.DataFrame(
            rows[same.name] if same.name in rows else same.new_from_index(0, len(rows))
            for same in first
        )


class Spool:
    """An append-only sequence of frames."""

    def __init__(self, frames: Iterable[pl.DataFrame] = ()) -> None:
        self.rows = 0
        self._frames: list[pl.DataFrame] = []
        self._scratch: _Scratch | None = None
        self._spilled: list[_Spilled] = []
        for frame in frames:
            self.append(frame)

    def append(self, frame: pl.DataFrame) -> None:
        if sum(map(len, self._frames)) >= MEMORY_ROWS or len(self._frames) >= MEMORY_FRAMES:
            self._spill()
        self._frames.append(frame)
        self.rows += len(frame)

    def _spill(self) -> None:
        try:
            self._scratch = self._scratch or _Scratch()
            self._write(self._scratch)
        except OSError as error:
            raise FirstsightError(
                f"the temporary folder cannot take this input ({error.strerror}); "
                "set TMPDIR to a folder with room"
            ) from error
        self._frames = []

    def compact(self, merge: Merge = pl.DataFrame.rechunk) -> None:
        """Merge the latest frames while they rival the one before, so that frames stay few."""
        taken, rows = 0, 0
        for frame in reversed(self._frames):
            if taken and len(frame) > 2 * rows:
                break
            taken, rows = taken + 1, rows + len(frame)
        if taken > 1:
            self._frames[-taken:] = [merge(pl.concat(self._frames[-taken:]))]
            self.rows += len(self._frames[-1]) - rows

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.select()

    def select(self, *columns: str) -> Iterator[pl.DataFrame]:
        """Each frame, with only these columns if any are named."""
        return self._read(slice(None), columns, lambda frame: frame)

    def _write(self, scratch: _Scratch) -> None:
        self._spilled += [scratch.write(frame, [slice(None)]) for frame in self._frames]

    def _read(self, pieces: slice, columns: Sequence[str], pick: Merge) -> Iterator[pl.DataFrame]:
        for spilled in self._spilled:
            assert self._scratch
            yield self._scratch.read(spilled, pieces, columns)
        yield from (pick(frame).select(columns or pl.all()) for frame in self._frames)


class Sharded(Spool):
    """A spool that can also be read a few shards at a time, each row being read once."""

    def __init__(self, shard: pl.Expr) -> None:
        """`shard` is a row's shard, below `SHARDS`."""
        super().__init__()
        self._shard = shard.cast(pl.UInt8)
        self._on_disk = np.zeros(SHARDS, np.int64)

    def sizes(self) -> NDArray[np.int64]:
        """The rows in each shard."""
        held = (np.bincount(self._shards(frame), minlength=SHARDS) for frame in self._frames)
        return sum(held, self._on_disk)

    def runs(self, rows: int) -> Iterator[range]:
        """All shards that hold anything, in even runs of about `rows` rows."""
        sizes = self.sizes()
        before, total = sizes.cumsum() - sizes, max(int(sizes.sum()), 1)
        run = before * -(-total // rows) // total
        for number in np.unique(run[sizes > 0]):
            within = np.flatnonzero((run == number) & (sizes > 0))
            yield range(within[0], within[-1] + 1)

    def read(self, run: range, *columns: str) -> Iterator[pl.DataFrame]:
        within = self._shard.is_between(run[0], run[-1])
        return self._read(slice(run.start, run.stop), columns, lambda frame: frame.filter(within))

    def _shards(self, frame: pl.DataFrame) -> NDArray[np.uint8]:
        return frame.select(self._shard).to_series().to_numpy()

    def _write(self, scratch: _Scratch) -> None:
        shards = self._shards(frame := pl.concat(self._frames))
        sizes = np.bincount(shards, minlength=SHARDS)
        order = np.argsort(shards, kind="stable").astype(np.uint32)
        self._spilled.append(scratch.write(frame, np.split(order, sizes.cumsum()[:-1])))
        self._on_disk = self._on_disk + sizes


def apart(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy that shares nothing, so that the text it was taken from can be freed."""
    return pl.read_ipc_stream(frame.write_ipc_stream(None).getvalue())


def folded(frames: Iterable[pl.DataFrame], merge: Merge, rows: int) -> pl.DataFrame:
    """`frames` as one. Whenever over `rows` wait, and rival those merged so far, all are merged.

    So memory stays near the result's size, and time linear. The last rows are left unmerged.
    """
    held: list[pl.DataFrame] = []
    merged = waiting = 0
    for frame in frames:
        if waiting > max(rows, merged // 2):
            held = [apart(merge(pl.concat(held)))]
            merged, waiting = len(held[0]), 0
        held.append(frame)
        waiting += len(frame)
    return pl.concat(held)
