"""What an analyst is handed: one story, with what it takes to follow it up."""

from datetime import datetime
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, ConfigDict

MOST_ROWS = 100


class Sighting(BaseModel):
    """What one sensor saw of an incident."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    sensor: str
    """One of "firstsight", "suricata", "wazuh" or "indicator"."""
    what: str
    """A signature's or rule's own words, or which indicator matched what."""
    count: int = 1
    first: datetime | None = None
    last: datetime | None = None
    source: str | None = None
    """The file or feed that it came from."""


class Advice(BaseModel):
    """One thing that could be done about an incident."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    action: Literal["wait", "watch", "block", "isolate", "patch", "reconfigure"]
    name: str
    """The countermeasure's name in the plan."""
    state: str
    """The foothold in the attack graph at which the incident was placed."""
    reason: str
    probability: float
    """With which the plan takes this action there."""
    expected_loss: float
    cost: float
    sources: list[str] = []
    targets: list[str] = []
    """A block stops traffic from `sources` to `targets`: addresses or ranges, and none means any.
    Isolation stops all traffic from and to `targets`."""
    services: list[str] = []
    """Such as "tcp/445". None means all."""


class Comparison(BaseModel):
    """One measure of a day, beside the most that the baseline made usual."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    what: str
    now: float
    usual: float
    unit: Literal["", "bytes", "seconds"] = ""
    """Empty for a count."""


class Incident(BaseModel):
    """What a host did, what outsiders did at one of its services, or some table rows."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str
    """Stays the same as evidence arrives, and however the input is split."""
    rank: int
    """1 is the most suspicious."""
    score: float
    kind: str
    """The main reason in a word or two, such as "beacon" or "port scan"."""
    summary: str
    """One sentence: who did what."""
    reasons: list[str]
    """Sentences that set what is unusual against what was normal, strongest first."""
    host: str | None = None
    """The address in the home network. A table has none, nor times, peers or services."""
    host_name: str | None = None
    inbound: bool = False
    """True when outsiders act on the host, and false when the host itself acts."""
    start: datetime | None = None
    end: datetime | None = None
    peers: list[str] = []
    """Up to 20 of the addresses at the other end, the most suspicious first."""
    peer_count: int = 0
    peer_names: list[str] = []
    services: list[str] = []
    """Up to 20 of the services involved, such as "tcp/443"."""
    service_count: int = 0
    kinds: list[str] = []
    """Every kind of evidence that it holds, the strongest first."""
    comparisons: list[Comparison] = []
    """Its strongest conversation against the baseline, the greatest excess first."""
    features: dict[str, float | str] = {}
    """What the detectors saw of that conversation, which holds no address or clock time."""
    flows: int
    """How many flows or table rows it holds."""
    rows: list[int]
    """Up to 100 of them, numbered from 0 as `score` numbers them."""
    flow_ids: list[str | None] = []
    """The sensor's own id of each of `rows`."""
    files: list[str] = []
    filter: str | None = None
    """A packet filter, for tcpdump, that selects its traffic."""
    timeline: list[tuple[datetime, int]] = []
    """Flows per step from `start` to `end`, in at most 120 equal steps, less the empty ones."""
    sightings: list[Sighting] = []
    """Who saw what, where other sensors were given."""
    advice: list[Advice] = []
    """The best first, where a network model was given."""


class Findings(BaseModel):
    """The incidents of one input, with what a report says around them."""

    incidents: list[Incident]
    rows: int
    """Flows or table rows examined."""
    start: datetime | None = None
    end: datetime | None = None
    files: list[str] = []
    baseline: str
    """What the model learnt from, in words."""
    threshold: float
    """The score above which an incident is raised."""
    silenced: int = 0
    """Suspicious flows that the allow-list kept out of the incidents."""
    set_aside: int = 0
    """Incidents that a store's verdicts kept off the list."""
    activity: list[tuple[datetime, int]] = []
    """All flows per step from `start` to `end`, in at most 240 equal steps."""

    def to_frame(self) -> pl.DataFrame:
        """One row per incident, without the timelines, and with only the best advice's name."""
        rows = [
            incident.model_dump(include=set(_FRAME))
            | {
                "sensors": list(dict.fromkeys(seen.sensor for seen in incident.sightings)),
                "advice": incident.advice[0].name if incident.advice else None,
            }
            for incident in self.incidents
        ]
        return pl.DataFrame(rows, schema=_FRAME)


_TIME, _TEXTS = pl.Datetime("us", "UTC"), pl.List(pl.String)
_FRAME: dict[str, Any] = {
    "id": pl.String, "rank": pl.Int64, "score": pl.Float64, "kind": pl.String,
    "summary": pl.String, "reasons": _TEXTS, "host": pl.String, "start": _TIME, "end": _TIME,
    "peers": _TEXTS, "peer_count": pl.Int64, "services": _TEXTS, "flows": pl.Int64,
    "rows": pl.List(pl.Int64), "flow_ids": _TEXTS, "files": _TEXTS, "filter": pl.String,
    "host_name": pl.String, "peer_names": _TEXTS, "inbound": pl.Boolean, "sensors": _TEXTS,
    "advice": pl.String,
}  # fmt: skip
