"""The features of a conversation: what it did today, against what was normal.

No address or clock time enters them.
"""

from collections.abc import Iterator

import polars as pl

from firstsight.features import behaviours, expectations
from firstsight.features.baseline import Baseline
from firstsight.features.behaviours import BEHAVIOURS
from firstsight.features.encoding import encode
from firstsight.features.keys import DIRECTIONS
from firstsight.features.rows import Column, Rows
from firstsight.features.tally import SERVED, Tally

_FACTS = (
    "flows", "spells", "clockwork", "sameness", "failure", "foreign", "rare_service", "new",
    "recurrence", "sent_each", "received_each", "longest",
)  # fmt: skip
COLUMNS = (
    *(Column(name=name, role="evidence") for name in (*BEHAVIOURS, "corroboration")),
    *(Column(name=name) for name in _FACTS),
    Column(name="side", levels=("ours", "theirs"), role="stratum"),
    Column(name="direction", levels=DIRECTIONS),
    Column(name="protocol", levels=("tcp", "udp", "icmp")),
)

c = pl.col


def in_context(tally: Tally, baseline: Baseline) -> Iterator[pl.DataFrame]:
    """Each part of `tally`, with its habits and features."""
    if not tally.flows:
        return
    watched, crowds = tally.watched(), tally.crowds()
    for part in tally.conversations():
        part = part.with_columns(SERVED).join(crowds, on="served", how="left")
        part = part.join(watched, on="window").with_columns(c("crowd").fill_null(1))
        yield features(part, baseline)


def features(conversations: pl.DataFrame, baseline: Baseline) -> pl.DataFrame:
    """Judge conversations that have their `crowd` and `watched`, in a fixed order."""
    plan = baseline.beside(conversations).lazy()
    for step in (*expectations.steps(baseline), *behaviours.steps()):
        plan = plan.with_columns(**step)
    return plan.sort("window", "direction", "host", "first", "key").collect()


def rows_of(judged: pl.DataFrame) -> Rows:
    """What the detectors see of the conversations from `in_context`."""
    derived = judged.with_columns(
        side=pl.when(c("direction") == "inbound").then(pl.lit("theirs")).otherwise(pl.lit("ours")),
        sent_each=c("sent") / c("flows"),
        received_each=c("received") / c("flows"),
    )
    return encode(derived, COLUMNS, sequence="host_day")
