"""Frames kept for a later pass: in memory while they are few, and on disk after that."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

MEMORY_ROWS = 2_000_000


class Spool:
    """An append-only sequence of frames. Its files go when the spool does."""

    def __init__(self, sort_by: str | None = None) -> None:
        """With `sort_by`, each file is sorted by that column, so a filter on it reads little."""
        self.rows = 0
        self._sort_by = sort_by
        self._files: list[Path] = []
        self._frames: list[pl.DataFrame] = []
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def append(self, frame: pl.DataFrame) -> None:
        if sum(map(len, self._frames)) >= MEMORY_ROWS:
            self._spill()
        self._frames.append(frame)
        self.rows += len(frame)

    def compact(self, merge: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.rechunk) -> None:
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
        for file in self._files:
            yield pl.read_parquet(file, glob=False)
        yield from self._frames

    def scan(self) -> pl.LazyFrame:
        on_disk = [pl.scan_parquet(file, glob=False) for file in self._files]
        return pl.concat([*on_disk, *(frame.lazy() for frame in self._frames)])

    def _spill(self) -> None:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="firstsight-")
        file = Path(self._folder.name) / f"{len(self._files)}.parquet"
        frame = pl.concat(self._frames)
        frame = frame.sort(self._sort_by) if self._sort_by else frame
        frame.write_parquet(file, compression="lz4", row_group_size=1 << 16)
        self._files.append(file)
        self._frames = []
