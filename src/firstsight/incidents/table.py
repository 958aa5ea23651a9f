"""Incidents of a table: its alerts, grouped by the column that is rarest in each."""

import hashlib

import numpy as np
import polars as pl

from firstsight import words
from firstsight.detectors.rarity import Rarity
from firstsight.features.encoding import encode
from firstsight.incidents.incident import MOST_ROWS, Incident
from firstsight.model.manifest import Facts

REASONS = 3


def incidents_of(
    alerts: pl.DataFrame, cells: pl.DataFrame, facts: Facts, rarity: Rarity, files: list[str]
) -> list[Incident]:
    """`alerts` has the `row` and `score` of the table rows in `cells`."""
    surprise = rarity.by_column(encode(cells, facts.columns))
    ranked = alerts.with_row_index("at").with_columns(rarest=surprise.argmax(1))
    groups = ranked.sort(-pl.col("score"), "row").partition_by("rarest")
    incidents = []
    for rank, group in enumerate(groups, 1):
        top = group.row(0, named=True)
        odd = [facts.columns[at].name for at in np.argsort(-surprise[top["at"]], kind="stable")]
        incidents.append(
            Incident(
                id=hashlib.sha256(odd[0].encode()).hexdigest()[:10],
                rank=rank,
                score=round(top["score"], 2),
                kind="unusual",
                summary=f"{words.count(len(group), 'row')} unlike the baseline, most in {odd[0]}.",
                reasons=[_reason(top["row"], n, cells[top["at"], n], facts) for n in odd[:REASONS]],
                flows=len(group),
                rows=group["row"][:MOST_ROWS].to_list(),
                flow_ids=group["id"][:MOST_ROWS].to_list() if "id" in group else [],
                files=files,
            )
        )
    return incidents


def _reason(row: int, name: str, value: float | str | None, facts: Facts) -> str:
    if value is None:
        return f"In row {row}, {name} is empty."
    if isinstance(value, str) or name not in facts.usual:
        levels = next(column.levels for column in facts.columns if column.name == name) or ()
        return f"In row {row}, {name} is {value}; the commonest were {words.listing(levels[:3])}."
    low, high = (f"{bound:,.7g}" for bound in facts.usual[name])
    usual = low if low == high else f"from {low} to {high}"
    return f"In row {row}, {name} is {value:,.7g}; in 98% of the baseline it was {usual}."
