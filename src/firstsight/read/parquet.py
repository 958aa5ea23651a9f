"""Parquet: flows if its columns map to the schema, and otherwise a table."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import polars as pl

from firstsight.errors import InputError
from firstsight.read import frames
from firstsight.read.format import Kind, Reader
from firstsight.read.job import Job
from firstsight.read.stream import Stream


def recognise(stream: Stream) -> Reader | None:
    if not stream.head.startswith(b"PAR1") or b"\0" not in stream.head:
        return None
    if stream.plain_path:
        rows = pl.scan_parquet(stream.plain_path.absolute(), glob=False, hive_partitioning=False)
    else:
        rows = pl.scan_parquet(_spooled(stream))
    with _explained(stream):
        header = rows.collect_schema().names()
    kind = frames.kind_of(header, stream.name, stream.options)
    return Reader(kind, partial(_read, rows, kind))


def _spooled(stream: Stream) -> IO[bytes]:
    """Parquet is read from its end, which a pipe or a compressed file cannot give."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the reader
    copy.write(stream.head)
    while more := stream.read(1 << 24):
        copy.write(more)
    copy.seek(0)
    return copy


def _read(rows: pl.LazyFrame, kind: Kind, stream: Stream, job: Job) -> Iterator[pl.DataFrame]:
    header = rows.collect_schema().names()
    with _explained(stream):
        batches = rows.collect_batches(chunk_size=frames.batch_rows(len(header), job))
        yield from frames.read(batches, kind, job)


@contextmanager
def _explained(stream: Stream) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(stream.name, f"is a damaged Parquet file: {cause}") from error
