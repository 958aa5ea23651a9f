"""`detect`, into a store."""

import logging
from pathlib import Path

from firstsight import words
from firstsight.incidents.incident import Findings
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
        file_incidents(kept, findings.incidents, findings.threshold)
        if not kept.get("health", {}).get("live"):
            paths = {name: str(Path(path).absolute()) for name, path in given.items() if path}
            kept.put("setup", dict.fromkeys(given) | kept.get("setup", {}) | paths)
        entries = [kept.incidents.get(incident.id) for incident in findings.incidents]
    standing = [entry for entry in entries if entry and entry.status in ("open", "attack")]
    standing.sort(key=lambda entry: -entry.priority)
    incidents = [e.incident.model_copy(update={"rank": n}) for n, e in enumerate(standing, 1)]
    if hidden := len(entries) - len(standing):
        log.info("Verdicts in the store set aside %s.", words.count(hidden, "incident"))
    return findings.model_copy(update={"incidents": incidents})
