import logging

import pytest

from firstsight.read import ReadOptions, open_inputs

CONN = {
    "ts": "1700000000.250001", "uid": "C1", "id.orig_h": "10.0.0.1", "id.orig_p": "50000",
    "id.resp_h": "192.0.2.9", "id.resp_p": "443", "proto": "tcp", "service": "ssl",
    "duration": "1.5", "orig_bytes": "10", "resp_bytes": "20", "conn_state": "SF",
    "orig_pkts": "3", "orig_ip_bytes": "130", "resp_pkts": "4", "resp_ip_bytes": "180",
}  # fmt: skip


@pytest.fixture(autouse=True)
def _hear_notes(caplog):
    caplog.set_level(logging.INFO)


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read it whole."""

    def read(content, name="input", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_inputs(path, ReadOptions(**options)).collect()

    return read


@pytest.fixture
def conn():
    """A Zeek log with four header lines, and a record for each dict of changes."""

    def conn(*changes, path="conn", fields=tuple(CONN)):
        head = ["#separator \\x09", "#unset_field\t-", f"#path\t{path}"]
        head.append("\t".join(["#fields", *fields]))
        rows = ["\t".join((CONN | change)[name] for name in fields) for change in changes]
        return "\n".join([*head, *rows, "#close\t2023-11-14-23-00-00", ""])

    return conn
