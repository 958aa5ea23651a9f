"""Zeek's conn log as JSON, one object a line."""

import json
from collections.abc import Iterator

import polars as pl

from firstsight.read import cells, names, table, zeek
from firstsight.read.format import Reader
from firstsight.read.job import LINE, Job
from firstsight.read.layout import check_width
from firstsight.read.stream import Block, Stream

MAX_BRACKETS = 500
"""Bounds the nesting of a record, which the parser follows on its stack."""


def recognise(stream: Stream) -> Reader | None:
    keys = _keys(stream)
    if zeek.is_conn(keys):
        return Reader("flows", _read)
    return Reader("flows", _read, other="another of Zeek's logs") if "ts" in keys else None


def _keys(stream: Stream) -> list[str]:
    """Those of the first records. Zeek leaves a field out where it is unset."""
    keys: dict[str, object] = {}
    for line in stream.lines:
        if line.lstrip().startswith("{"):
            try:
                keys |= json.loads(line)
            except (ValueError, RecursionError):
                continue
    return [key for key in keys if names.distinct([key]) == [key]]


def _read(stream: Stream, job: Job) -> Iterator[pl.DataFrame]:
    keys = _keys(stream)
    check_width(job.file, len(keys))
    blocks = stream.blocks(job.options.chunk_bytes)
    if job.options.as_table:
        yield from table.typed((_objects(block, keys, job) for block in blocks), job)
        return
    columns = cells.locate(zeek.FIELDS, keys, job)
    columns = {"label": "label"} | zeek.FIELDS | columns
    signs = [columns[field] for field, name in zeek.FIELDS.items() if name in zeek.CONN_ONLY]
    flows = cells.Flows(job, "zeek")
    for block in blocks:
        found = _objects(block, list({*columns.values(), "_path"}), job)
        measured = pl.any_horizontal(pl.col(signs).is_not_null())
        path = pl.col("_path").fill_null("")
        is_conn = found.select((path == "conn") | measured & ~path.is_in(zeek.SNAPSHOTS))["_path"]
        if not is_conn.all():
            job.remark(zeek.OTHER_LOGS, found[LINE].filter(~is_conn))
            found = found.filter(is_conn)
        yield flows.convert(cells.pick(found, columns))


def _objects(block: Block, keys: list[str], job: Job) -> pl.DataFrame:
    """The values of `keys` as text, so that a value of the wrong type is seen and not coerced."""
    data = block.data if block.data.isascii() else block.data.decode(errors="replace").encode()
    record = pl.col("line")
    lines = pl.read_lines(data).select(
        record.str.strip_chars("\ufeff \t\r"), (pl.int_range(pl.len()) + block.line).alias(LINE)
    )
    lines = lines.filter(record != "")
    shallow = (record.str.len_bytes() < 2 * MAX_BRACKETS) | (
        record.str.count_matches(r"[\[{]") <= MAX_BRACKETS
    )
    lines = _keep(lines, record.str.starts_with("{") & record.str.ends_with("}") & shallow, job)
    values = record.str.json_decode(pl.Struct(dict.fromkeys(keys, pl.String))).struct.unnest()
    try:
        return lines.select(values, LINE)
    except pl.exceptions.PolarsError:
        lines = _keep(lines, record.str.json_path_match("$").is_not_null(), job)
    try:
        return lines.select(values, LINE)
    except pl.exceptions.PolarsError:  # a value is a list or an object
        paths = {key: f"$[{json.dumps(key)}]" for key in keys}
        return lines.select(
            *(record.str.json_path_match(p).alias(k) for k, p in paths.items()), LINE
        )


def _keep(lines: pl.DataFrame, sound: pl.Expr, job: Job) -> pl.DataFrame:
    good = lines.select(sound).to_series()
    job.skip("it is not one whole JSON object", lines[LINE].filter(~good))
    return lines.filter(good)
