"""The analyst's verdicts, and what they do to the queue."""

from collections.abc import Iterable, Sequence

from firstsight.errors import FirstsightError
from firstsight.incidents.incident import Incident
from firstsight.store import Store, Verdict
from firstsight.store.verdicts import Word


def file_incidents(store: Store, incidents: Iterable[Incident], threshold: float) -> list[str]:
    """Add or revise incidents. Returns the ids of those that changed."""
    with store.transaction():
        changed = store.incidents.put(incidents, threshold)
        for id in changed:
            _settle(store, id)
    return changed


def judge(
    store: Store, incident_id: str, word: Word, comment: str = "", scope: Sequence[str] = ()
) -> Verdict:
    with store.transaction():
        if not (entry := store.incidents.get(incident_id)):
            raise FirstsightError(f"there is no incident {incident_id}")
        verdict = store.verdicts.add(entry.incident, word, comment, tuple(scope))
        _settle(store, incident_id)
    return verdict


def undo(store: Store, number: int) -> Verdict:
    with store.transaction():
        verdict = store.verdicts.undo(number)
        _settle(store, verdict.incident.id)
    return verdict


def _settle(store: Store, id: str) -> None:
    said = [verdict.word for verdict in store.verdicts.of(id) if not verdict.undone]
    word = said[-1] if said else None
    store.incidents.mark(id, "suppressed" if word == "suppress" else word or "open")
