"""Any other delimited text with a header row."""

from collections.abc import Iterator

import polars as pl

from firstsight.read import frames, table
from firstsight.read.format import Reader
from firstsight.read.job import Job
from firstsight.read.layout import find_layout
from firstsight.read.stream import Stream


def recognise(stream: Stream) -> Reader | None:
    if objection(stream):
        return None
    if frames.kind_of(find_layout(stream).names) == "flows":
        return Reader("flows", _read_flows)
    return Reader("table", table.delimited_table)


def objection(stream: Stream) -> str | None:
    """Why this text is not a table, if so."""
    opening = next((line.strip() for line in stream.lines if line.strip()), "")
    if opening.startswith(('{"', "[{")) or opening in ("{", "["):
        return "is JSON, but not a Zeek conn log with one object a line"
    layout = find_layout(stream)
    if layout.is_data:
        return "has no header row that names its columns"
    below = [line for line in stream.lines[layout.skip :] if line.strip()]
    if len(layout.header) == 1:
        prose = any(" " in line.strip() for line in below) or not below
    else:
        prose = layout.regularity <= 0.5
    if prose or opening.startswith(("<?", "<!", "<html")):
        return "is not a Zeek conn log, Argus flows, Parquet or a table with rows of one width"
    return None


def _read_flows(stream: Stream, job: Job) -> Iterator[pl.DataFrame]:
    return table.delimited_flows(stream, job, frames.FIELDS, None)
