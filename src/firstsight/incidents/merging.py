"""One incident from two runs that each saw a part of it."""

from collections import Counter
from datetime import datetime, timedelta
from itertools import chain
from typing import TypeVar

from firstsight.incidents.incident import Incident
from firstsight.incidents.network import ALSO, MOST_FINDINGS, MOST_NAMED, STEPS

T = TypeVar("T")


def merged(known: Incident, new: Incident) -> Incident:
    """The stronger part's story and cited flows, over the times, kinds and peers of both.

    Where the parts overlap in time, a day's flows are those of the part that saw more of them.
    """
    assert known.start and known.end and new.start and new.end
    lead, other = (new, known) if new.score >= known.score else (known, new)
    start, before, now = min(known.start, new.start), _by_day(known), _by_day(new)
    days = before + now if new.start > known.end or new.end < known.start else before | now
    since = max(days, default=start) - timedelta(STEPS)
    peers, services = _both(lead.peers, other.peers), _both(lead.services, other.services)
    heard = {(seen.sensor, seen.what) for seen in lead.sightings}
    return lead.model_copy(
        update={
            "id": new.id,
            "rank": new.rank,
            "start": start,
            "end": max(known.end, new.end),
            "reasons": _reasons(lead, other),
            "kinds": _both(lead.kinds, other.kinds),
            "peers": peers[:MOST_NAMED],
            "peer_count": max(lead.peer_count, other.peer_count, len(peers)),
            "peer_names": _both(lead.peer_names, other.peer_names)[:MOST_NAMED],
            "services": services[:MOST_NAMED],
            "service_count": max(lead.service_count, other.service_count, len(services)),
            "sightings": lead.sightings
            + [seen for seen in other.sightings if (seen.sensor, seen.what) not in heard],
            "flows": max(known.flows + days.total() - before.total(), new.flows),
            "timeline": [(max(day, start), n) for day, n in sorted(days.items()) if day > since],
        }
    )


def _both(first: list[T], second: list[T]) -> list[T]:
    return list(dict.fromkeys(chain(first, second)))


def _by_day(incident: Incident) -> Counter[datetime]:
    days = Counter[datetime]()
    for time, flows in incident.timeline:
        days[time.replace(hour=0, minute=0, second=0, microsecond=0)] += flows
    return days


def _reasons(lead: Incident, other: Incident) -> list[str]:
    """The weaker part gets a line if it tells of something else."""
    differs = other.kind not in lead.kinds or not set(other.peers[:1]) <= set(lead.peers)
    further = [ALSO + other.summary] * differs
    if not set(other.kinds) <= set(lead.kinds):
        further += [reason for reason in other.reasons if reason.startswith(ALSO)]
    room = 2 * MOST_FINDINGS - sum(reason.startswith(ALSO) for reason in lead.reasons)
    return _both(lead.reasons, further[: max(room, 0)])
