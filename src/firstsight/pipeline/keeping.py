"""`detect`, into a store."""

import logging
from collections.abc import Iterable
from pathlib import Path

from firstsight import words
from firstsight.features.keys import WINDOW_US
from firstsight.incidents.incident import Findings, Incident
from firstsight.pipeline.verdicts import file_incidents
from firstsight.store import Store

log = logging.getLogger(__name__)


def keep(
    findings: Findings,
    store: str | Path,
    model: str | Path | None = None,
    network: str | Path | None = None,
    allow: str | Path | None = None,
) -> Findings:
    """Add `findings` to the store. Returns those that its verdicts leave standing, by priority."""
    given = {"model": model, "network": network, "allow": allow}
    with Store(store) as kept, kept.transaction():
        days = kept.flows.days()
        watched = [incident for incident in findings.incidents if _touches(incident, days)]
        others = [incident for incident in findings.incidents if not _touches(incident, days)]
        file_incidents(kept, others, findings.threshold)
        if not kept.get("health", {}).get("live"):
            paths = {name: str(Path(path).absolute()) for name, path in given.items() if path}
            kept.put("setup", dict.fromkeys(given) | kept.get("setup", {}) | paths)
        # Kept, these would double or overwrite those of `watch`. They are filed only to be judged.
        kept.sql.execute("SAVEPOINT judging")
        file_incidents(kept, watched, findings.threshold)
        entries = [kept.incidents.get(incident.id) for incident in findings.incidents]
        kept.sql.execute("ROLLBACK TO judging")
    if watched:
        left = words.count(len(watched), "incident")
        log.info("Left %s out of the store, since `watch` has read those days.", left)
    standing = [entry for entry in entries if entry and entry.status in ("open", "attack")]
    standing.sort(key=lambda entry: -entry.priority)
    incidents = [e.incident.model_copy(update={"rank": n}) for n, e in enumerate(standing, 1)]
    if hidden := len(entries) - len(standing):
        log.info("Verdicts in the store set aside %s.", words.count(hidden, "incident"))
    return findings.model_copy(update={"incidents": incidents, "set_aside": hidden})


def _touches(incident: Incident, days: Iterable[int]) -> bool:
    if not (incident.start and incident.end):
        return False
    first, last = (time.timestamp() * 1e6 // WINDOW_US for time in (incident.start, incident.end))
    return any(first <= day <= last for day in days)
