"""`reproduce`: a paper's experiment, under its own protocol and under a leak-free one."""

from importlib import import_module
from pathlib import Path

from firstsight import words
from firstsight.errors import FirstsightError
from firstsight.lab.reproduction.bench import Bench, Reproduction

PAPERS = ("lstm", "ensemble", "dqn")


def reproduce(paper: str, data: str | Path, rows: int | None = None) -> Reproduction:
    """Run one of `PAPERS` on the data sets found under the folder `data`.

    `rows` takes a sample of each data set, for a quick look.
    """
    if paper not in PAPERS:
        raise FirstsightError(f"there is no paper {paper!r}; there are {words.listing(PAPERS)}")
    bench = Bench(paper, Path(data), rows)
    import_module(f"{__name__}.{paper}").run(bench)
    return bench.finished()
