import numpy as np
import polars as pl
import pytest
from made import table
from typer.testing import CliRunner

from firstsight import schema
from firstsight.cli.commands import app
from firstsight.errors import FirstsightError
from firstsight.lab.synthesis import ADDED, BENIGN, synthesize


def test_the_command_writes_rows_with_their_parents_and_a_report(tmp_path):
    real, (given, out, page) = table(800), (tmp_path / n for n in ("in.csv", "o.csv", "r.html"))
    real.write_csv(given)
    typed = ["synthesize", given, "-o", out, "--count", "300", "--report", page]
    result = CliRunner().invoke(app, list(map(str, typed)))
    assert result.exit_code == 0, result.exception
    made = pl.read_csv(out, infer_schema_length=None)
    assert (len(made), made.columns) == (300, [*real.columns, *ADDED])
    retimed = made.filter(synthetic_kind="retimed")
    assert (retimed["size"] == real["size"][retimed["parent_row"]]).all()
    assert (made["other_parent_row"].is_null() == (made["synthetic_kind"] != "hybrid")).all()
    assert BENIGN in page.read_text()


def test_made_rows_lie_further_out_than_real_ones():
    found = synthesize(table(2000), 600).distances
    assert np.median(found["resized"]) > 2 * np.median(found[BENIGN])


def test_a_table_without_timing_says_so():
    untimed = table(300).drop("wait")
    assert set(synthesize(untimed, 50).rows["synthetic_kind"]) == {"resized", "hybrid"}
    with pytest.raises(FirstsightError, match="no column named for gaps"):
        synthesize(untimed, 50, ["retimed"])


def test_flows_give_consistent_flow_records(office):
    made = synthesize(office.baseline, 900).rows
    assert made.drop(ADDED).schema == schema.FLOW
    assert made["synthetic_kind"].value_counts()["count"].to_list() == [300] * 3
    assert (made["src_ip"] == office.baseline["src_ip"][made["parent_row"]]).all()
    assert (made["bytes"] == made["src_bytes"] + made["dst_bytes"]).all()
    assert (made["packets"] == made["src_packets"] + made["dst_packets"]).all()
    assert (made["src_payload"] <= made["src_bytes"]).all()
    assert (made["src_bytes"] >= 20 * made["src_packets"]).all()
    assert (made.filter(state="S0")["dst_bytes"] == 0).all()
