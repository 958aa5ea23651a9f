"""Several inputs as one source of chunks."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, Union

import polars as pl

from firstsight import progress
from firstsight.errors import FirstsightError, InputError
from firstsight.read import frames, names
from firstsight.read.folders import files_under
from firstsight.read.format import Kind
from firstsight.read.formats import UnknownFormat, identify
from firstsight.read.hostnames.book import Book
from firstsight.read.job import Fault, Job
from firstsight.read.options import ReadOptions
from firstsight.read.stream import Stream
from firstsight.words import count, listing

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)

Input: TypeAlias = Union[str, Path, pl.DataFrame, "pandas.DataFrame"]
_DEFAULTS = ReadOptions()


class _Part(NamedTuple):
    name: str
    kind: Kind
    read: Callable[[Job], Iterator[pl.DataFrame]]
    other: str | None = None


class Source:
    """Flows or table rows, in the input's order. Files can be gone through again; a pipe cannot."""

    def __init__(self, parts: list[_Part], options: ReadOptions) -> None:
        self.kind: Kind = "table" if options.as_table else parts[0].kind
        self.files = [part.name for part in parts]
        self._parts, self._options = parts, options
        self._reported = False

    def chunks(self) -> Iterator[pl.DataFrame]:
        """One pass. Small files are gathered, so that each chunk is worth a step of work."""
        held: list[pl.DataFrame] = []
        weight = 0
        for frame in self._frames():
            held.append(frame)
            weight += frame.height * frame.width * 8
            if weight >= self._options.chunk_bytes // 2:
                yield pl.concat(held)
                held, weight = [], 0
        if held:
            yield pl.concat(held)

    def collect(self) -> pl.DataFrame:
        return pl.concat(self.chunks())

    def _frames(self) -> Iterator[pl.DataFrame]:
        noun = "flow" if self.kind == "flows" else "row"
        columns: dict[str, Literal["number", "text"]] = {}
        jobs, total, book = [], 0, Book()
        for part in self._parts:
            jobs.append(job := Job(part.name, self._options, columns, book))
            for frame in part.read(job):
                job.kept += frame.height
                total += frame.height
                job.check(finished=False)
                progress.report(f"reading {Path(part.name).name}: {count(total, noun)}")
                if frame.height:
                    yield book.name(frame) if self.kind == "flows" else frame
            job.check(finished=True)
        skipped = _merged([job.skipped for job in jobs])
        if not total:
            for cause, fault in skipped.items():
                raise InputError(fault.file, cause + fault.detail, fault.place)
            raise InputError(listing(self.files, 3), f"holds no {noun}s")
        if not self._reported:
            self._reported = True
            origin = self.files[0] if len(jobs) == 1 else count(len(jobs), "file")
            log.info("Read %s from %s", count(total, noun), origin)
            for cause, fault in skipped.items():
                log.warning(
                    "Skipped %s: %s. %s", count(fault.number, "record"), cause, _first(fault)
                )
            for what, fault in _merged([job.remarks for job in jobs]).items():
                log.warning("%s: %s. %s", what, f"{fault.number:,}", _first(fault))


def _merged(accounts: list[dict[str, Fault]]) -> dict[str, Fault]:
    merged: dict[str, Fault] = {}
    for account in accounts:
        for cause, fault in account.items():
            merged.setdefault(cause, replace(fault, number=0)).number += fault.number
    return merged


def _first(fault: Fault) -> str:
    return f"The first is in {fault.file}, {fault.place}{fault.detail}"


def open_inputs(inputs: Input | Sequence[Input], options: ReadOptions = _DEFAULTS) -> Source:
    """Tell what each input holds, from its first bytes. Nothing more is read until it is asked."""
    given = (
        list(inputs) if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]
    )
    if not given:
        raise FirstsightError("no input was given")
    parts: list[_Part] = []
    passed: list[str] = []
    for item in given:
        if not isinstance(item, str | os.PathLike):
            parts.append(_frame(item))
        elif (path := os.fspath(item)) not in ("-", "") and os.path.isdir(path):  # noqa: PTH112
            parts += _folder(Path(path), passed)
        else:
            parts.append(_file(path))
    if not options.as_table:
        passed += [part.name for part in parts if part.other]
        if all(part.other for part in parts):
            raise InputError(parts[0].name, f"is {parts[0].other}; flows are in the conn log")
        parts = [part for part in parts if not part.other]
        if len(examples := {part.kind: part.name for part in parts}) > 1:
            raise FirstsightError(
                f"{examples['flows']} holds flows, but {examples['table']} is a plain table; "
                "give one kind at a time"
            )
    source = Source(parts, options)
    if passed:
        wanted = "flows" if source.kind == "flows" else "table"
        named = listing(dict.fromkeys(Path(name).name for name in passed))
        log.info("Passed over %s with no %s: %s", count(len(passed), "file"), wanted, named)
    return source


def _folder(folder: Path, passed: list[str]) -> list[_Part]:
    """Its flow logs if it has any, and otherwise its tables."""
    found: list[_Part] = []
    for path in files_under(folder):
        try:
            found.append(_file(str(path) if str(path) != "-" else "./-"))
        except UnknownFormat:
            passed.append(ascii(path.name)[1:-1])
    usable = [part for part in found if not part.other]
    chosen = [part for part in usable if part.kind == "flows"] or usable
    if not chosen:
        raise InputError(folder, "holds no Zeek conn log, Argus flows or table")
    passed += [part.name for part in found if part.other or part.kind != chosen[0].kind]
    return chosen


def _file(path: str) -> _Part:
    first = Stream(path)
    try:
        reader = identify(first)
    finally:
        if first.rereadable:  # a folder may hold more files than can be open at once
            first.close()
    name, rereadable = first.name, first.rereadable
    pipes = [] if rereadable else [first]

    def read(job: Job) -> Iterator[pl.DataFrame]:
        if not (rereadable or pipes):
            raise InputError(name, "can be read only once; save it to a file first")
        with closing(pipes.pop() if pipes else Stream(path)) as stream:
            yield from reader.read(stream, job)

    return _Part(name, reader.kind, read, reader.other)


def _frame(given: "pl.DataFrame | pandas.DataFrame") -> _Part:
    name = "the data frame"
    try:
        if isinstance(given, pl.DataFrame):
            frame = given
        else:
            frame = pl.from_pandas(given.set_axis(names.distinct(map(str, given.columns)), axis=1))
    except (AttributeError, TypeError, ValueError, ImportError) as error:
        raise InputError(
            name, f"is no pandas or Polars frame with one type a column: {error}"
        ) from error
    kind = frames.kind_of(frame.columns)

    def read(job: Job) -> Iterator[pl.DataFrame]:
        return frames.read(frame.iter_slices(frames.batch_rows(frame.width, job)), kind, job)

    return _Part(name, kind, read)
