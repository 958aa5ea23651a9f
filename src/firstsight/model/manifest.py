"""The contents of model.json."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveFloat

from firstsight.features.rows import Column

FORMAT = 1
TABLES = {
    "conversations": (
        "host peer protocol peer_ip",
        "direction port spells timed flows failed sent longest asked",
    ),
    "services": ("host protocol", "direction port peers failed_peers total"),
    "bands": ("host protocol", "direction high peers ports widest sweep"),
    "leases": ("address owner", ""),
    "domains": ("address owner", ""),
}
"""What a model of flows holds in this format: each table's columns of text, and its others."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class NetworkFacts(_Record):
    """What only a model of flows has."""

    home: list[str]
    fields: list[str]
    """The flow fields that the baseline had, and that other input must have too."""
    named: bool
    """Whether the baseline's servers mostly had names, so that other input needs them too."""
    watched: int
    evidence_floor: FiniteFloat
    """A conversation that scores no higher is not evidence."""
    held_back_days: FiniteFloat
    held_back_incidents: list[FiniteFloat] = Field(min_length=1)
    """The highest incident scores of the held-back part, from which a budget gets its threshold."""
    incidents_per_day: PositiveFloat


class Facts(_Record):
    """How a model was learnt, and where its alerts begin."""

    baseline: str
    """What it learnt from, in words."""
    seed: int
    false_alarm_rate: PositiveFloat
    threshold: float
    columns: tuple[Column, ...]
    usual: dict[str, tuple[float, float]] = {}
    """For a table: the range that held the middle 98% of each number."""
    network: NetworkFacts | None = None


class SavedMember(_Record):
    settings: dict[str, Any]
    weight: float
    ceiling: float | None = None


class Manifest(_Record):
    format: int
    written_by: str
    facts: Facts
    members: dict[str, SavedMember] = Field(min_length=1)
    files: dict[str, str]
    """Each part's SHA-256. Its file is named after both."""
