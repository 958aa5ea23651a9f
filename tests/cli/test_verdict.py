import subprocess
import sys

from firstsight.incidents.incident import Incident
from firstsight.store import Store


def test_judging_listing_and_undoing(tmp_path):
    def run(*given):
        command = [sys.executable, "-m", "firstsight", "verdict", "--store", tmp_path / "store"]
        return subprocess.run([*command, *given], capture_output=True, text=True, check=False)

    assert "is not a store" in run().stderr
    incident = Incident(
        id="a", rank=1, score=6, kind="scan", summary="", reasons=[], flows=1, rows=[], host="::1"
    )
    with Store(tmp_path / "store") as store:
        store.incidents.put([incident], 5)
        assert run("a").returncode == 2
        said = run("a", "suppress", "--scope", "host,kind", "--comment", "ours\x1b[2J").stdout
        assert "suppress  a  host ::1; kind scan  ours" in said
        assert "\x1b" not in said
        assert store.incidents.get("a").status == "suppressed"
        assert run().stdout == said
        assert "undone" in run("--undo", "1").stdout
        assert store.incidents.get("a").status == "open"
    assert run().stdout == "No verdicts stand.\n"
