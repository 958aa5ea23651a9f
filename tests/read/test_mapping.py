import json

import polars as pl
import pytest

from firstsight.errors import FirstsightError
from firstsight.read import ReadOptions, open_inputs
from firstsight.write import write

ROW = "2024-03-01 10:00:00,10.0.0.1,10.0.0.2,TCP,1500\n"
ODD = "When,Client,Peer,Kind,Took\n" + ROW
MAP = {"start": "when", "src_ip": "Client", "dst_ip": "Peer"}


@pytest.mark.parametrize(
    "header",
    [
        "Timestamp,Source IP,Destination IP,Protocol,Duration (ms)",
        "start_time,src_addr,dst_addr,proto,flowDurationMilliseconds",
        "ts,client.ip,server.ip,network.transport,dur_ms",
    ],
)
def test_common_spellings(read, caplog, header):
    as_json = json.dumps(dict(zip(header.split(","), ROW.strip().split(","), strict=True)))
    for text in (f"{header}\n{ROW}", as_json):
        flows = read(text).select("src_ip", "dst_ip", "protocol", "duration")
        assert flows.rows() == [("10.0.0.1", "10.0.0.2", "tcp", 1.5)]
        assert read(text, as_table=True).columns == header.split(",")
    assert f"{header.split(',')[1]!r} as src_ip" in caplog.text


def test_a_duration_without_a_unit_is_not_guessed(read, caplog):
    assert read("time,srcip,dstip,proto,duration\n" + ROW)["duration"][0] is None
    assert "--map duration_s=" in caplog.text


def test_a_header_like_the_schema_says_that_it_means_seconds(read, caplog):
    flows = read("Start,Src IP,Dst IP,Protocol,Duration\n" + ROW.replace("TCP", "6.0"))
    assert flows.select("protocol", "duration").row(0) == ("tcp", 1500)
    assert "'Duration' as duration_s" in caplog.text


def test_an_end_gives_the_duration(read):
    text = "time,srcip,dstip,proto,end time\n" + ROW.replace("1500", "2024-03-01 10:01:00")
    assert read(text)["duration"][0] == 60


def test_map(read, tmp_path):
    columns = MAP | {"protocol": "Kind", "duration_us": "Took"}
    frame = pl.read_csv(ODD.encode())
    frame.write_parquet(tmp_path / "odd.parquet")
    others = [
        open_inputs(i, ReadOptions(columns=columns)) for i in (frame, tmp_path / "odd.parquet")
    ]
    for flows in (read(ODD, columns=columns), *(source.collect() for source in others)):
        assert flows.select("dst_ip", "protocol", "duration").row(0) == ("10.0.0.2", "tcp", 0.0015)
    assert read(ODD, columns=MAP)["protocol"][0] == "unknown"


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (MAP | {"src_ip": "Clinet"}, "has no column 'Clinet'; its columns are When"),
        ({"source": "Client"}, "'source' is no field"),
        ({"src_ip": "Client"}, "--map start=COLUMN --map dst_ip=COLUMN"),
    ],
)
def test_mistakes(read, columns, message):
    with pytest.raises(FirstsightError, match=message):
        read(ODD, columns=columns)


@pytest.mark.parametrize("text", [ODD, "time,src ip,source ip,dst ip,proto\n" + ROW])
def test_a_near_miss_stays_a_table_with_a_hint(read, caplog, text):
    assert "start" not in read(text)
    assert "--map src_ip=COLUMN" in caplog.text


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_own_output_comes_back_exactly(read, conn, tmp_path, suffix):
    flows = read(conn({}, {"uid": "=1+1", "duration": "-"}, {"duration": "0.1234567890123"}))
    flows = flows.with_columns(
        dst_name=pl.Series(["a.example", None, "-x.example"]),
        query=pl.Series(['@a,"b"', "na", None]),
        query_bytes=pl.Series([6, 2, None]),
        community_id=pl.lit("1:LQU9qZlK+B5F3KDmev6m5PMibrg="),
        label=pl.Series(["-", "007", None]),
    )
    write([flows], tmp_path / f"out.{suffix}")
    assert open_inputs(tmp_path / f"out.{suffix}").collect().rows() == flows.rows()
