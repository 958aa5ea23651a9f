"""Any other delimited text with a header row."""

from collections.abc import Iterator

import polars as pl

from firstsight.read import frames, table
from firstsight.read.format import Reader
from firstsight.read.job import Job
from firstsight.read.layout import find_layout
from firstsight.read.stream import Stream


def recognise(stream: Stream) -> Reader | None:
    layout = find_layout(stream)
    opening = next((line.strip() for line in stream.lines if line.strip()), "")
    markup = opening.startswith(('{"', "[{", "<?", "<!", "<html")) or opening in ("{", "[")
    if markup or layout.is_data:
        return None
    if frames.kind_of(layout.names) == "flows":
        return Reader("flows", _read_flows)
    below = [line for line in stream.lines[layout.skip :] if line.strip()]
    if len(layout.header) == 1:
        prose = any(" " in line.strip() for line in below) or not below
    else:
        prose = sum(layout.separator in line for line in below) < len(below) / 2
    return None if prose else Reader("table", table.delimited_table)


def _read_flows(stream: Stream, job: Job) -> Iterator[pl.DataFrame]:
    return table.delimited_flows(stream, job, frames.FIELDS, None)
