import pytest

from firstsight.read import open_inputs


@pytest.fixture
def meter(tmp_path):
    """The flows of a capture's bytes, by time."""

    def meter(content):
        path = tmp_path / "capture"
        path.write_bytes(content)
        return open_inputs(path).collect().sort("start", maintain_order=True)

    return meter
