import csv
import json
from datetime import UTC, datetime

import polars as pl
import pytest
from made import flows

from firstsight.errors import FirstsightError, InputError
from firstsight.read import open_inputs
from firstsight.write import write

ROWS = pl.DataFrame(
    {"start": [datetime(2024, 3, 25, 14, 5, 9, 7, UTC)], "=name": ["=1+1"], "score": [-1.5]}
)


def test_csv_has_one_header_iso_times_and_no_formulas(tmp_path):
    assert write([ROWS, ROWS], tmp_path / "out.CSV") == 2
    row = ["2024-03-25T14:05:09.000007Z", "'=1+1", "-1.5"]
    lines = (tmp_path / "out.CSV").read_text().splitlines()
    assert list(csv.reader(lines)) == [["start", "'=name", "score"], row, row]


def test_other_formats_keep_text_as_it_is(tmp_path):
    write([ROWS], tmp_path / "out.jsonl")
    record = json.loads((tmp_path / "out.jsonl").read_text())
    assert record == {"start": "2024-03-25T14:05:09.000007Z", "=name": "=1+1", "score": -1.5}
    assert write(iter([ROWS] * 3), tmp_path / "out.parquet") == 3
    assert pl.read_parquet(tmp_path / "out.parquet").equals(pl.concat([ROWS] * 3))


def test_standard_output(capfd):
    write([pl.DataFrame({"a": ["-", "@x", " +cmd", "-1"]})], "-")
    assert capfd.readouterr().out == "a\n-\n'@x\n' +cmd\n-1\n"


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    def chunks():
        yield ROWS
        raise InputError("conn.log", "is damaged")

    target = tmp_path / f"out.{suffix}"
    target.write_text("old")
    with pytest.raises(InputError, match="is damaged"):
        write(chunks(), target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(FirstsightError, match=r"\.csv, \.parquet or \.jsonl"):
        write([ROWS], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_csv_gives_back_text_with_its_own_apostrophes(tmp_path):
    texts = ["=1", "'=1", "''@x", "'-5", "-5", "'plain"]
    write([flows(range(6), id=texts)], tmp_path / "out.csv")
    assert open_inputs(tmp_path / "out.csv").collect()["id"].to_list() == texts
