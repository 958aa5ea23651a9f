"""Data that is already in columns: a caller's data frame, or batches of a Parquet file."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from firstsight.errors import InputError
from firstsight.read import cells, names, table
from firstsight.read.format import Kind
from firstsight.read.job import LINE, Job
from firstsight.read.layout import check_width
from firstsight.schema import FLOW, REQUIRED

FIELDS = {name: name for name in FLOW}


def kind_of(header: Sequence[str]) -> Kind:
    return "flows" if len(names.match(REQUIRED, header)) == len(REQUIRED) else "table"


def batch_rows(columns: int, job: Job) -> int:
    return max(1, job.options.chunk_bytes // (8 * max(1, columns)))


def read(batches: Iterable[pl.DataFrame], kind: Kind, job: Job) -> Iterator[pl.DataFrame]:
    job.unit = "row"
    numbered = _numbered(batches, job)
    if kind == "table" or job.options.as_table:
        yield from table.typed(numbered, job)
        return
    flows = cells.Flows(job, None)
    for batch in numbered:
        yield flows.convert(cells.pick(batch, cells.locate(FIELDS, batch.columns[:-1], job)))


def _numbered(batches: Iterable[pl.DataFrame], job: Job) -> Iterator[pl.DataFrame]:
    row = 1
    for batch in batches:
        check_width(job.file, batch.width)
        for name, dtype in batch.schema.items():
            if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
                raise InputError(job.file, f"column {name!r} holds neither numbers nor text")
        batch = batch.rename(dict(zip(batch.columns, names.distinct(batch.columns), strict=True)))
        yield batch.with_columns(
            pl.selectors.duration().dt.total_microseconds() / 1e6,
            pl.selectors.by_dtype(pl.Null).cast(pl.String),
            (pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String),
            pl.int_range(row, row + batch.height).alias(LINE),
        )
        row += batch.height
