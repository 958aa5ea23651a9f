"""The queue."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel

from firstsight.incidents.incident import Incident
from firstsight.store.database import Database

Status = Literal["open", "quiet", "attack", "benign", "suppressed", "withdrawn"]
"""Quiet: verdicts on others like it put it under the threshold. Withdrawn: later evidence did, or
joined it to another. The rest are verdicts."""

_ENTRY = "SELECT body, status, priority, note, threshold, revision FROM {} JOIN stories USING (id)"


class Entry(BaseModel):
    incident: Incident
    status: Status
    priority: float
    """Its score, moved by what verdicts have taught."""
    note: str | None
    """Why its status or priority is what it is."""
    threshold: float
    revision: int
    """Rises, across the whole store, with every change."""


class Incidents:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, incidents: Iterable[Incident], threshold: float) -> list[str]:
        """Add or revise incidents, keeping their status. Returns the ids of those that changed.

        A rank holds within one run only, so it is stored as 0.
        """
        changed = []
        with self._db.transaction():
            for incident in incidents:
                body = incident.model_copy(update={"rank": 0}).model_dump_json()
                known = "SELECT body FROM stories JOIN incidents USING (id) WHERE id = ? AND "
                if self._db.rows(known + "status != 'withdrawn'", [incident.id]) == [(body,)]:
                    continue
                ended = (incident.end or datetime.now(UTC)).timestamp()
                self._db.sql.execute(
                    "INSERT INTO incidents VALUES (?1, ?2, 'open', ?3, NULL, ?4, ?5, ?6, ?7) "
                    "ON CONFLICT (id) DO UPDATE SET revision = ?2, priority = ?3, host = ?4, "
                    "ended = ?5, threshold = ?6, words = ?7, "
                    "status = iif(status = 'withdrawn', 'open', status)",
                    [incident.id, self._next(), incident.score, incident.host, int(ended),
                     threshold, _words(incident)],
                )  # fmt: skip
                self._db.sql.execute("REPLACE INTO stories VALUES (?, ?)", [incident.id, body])
                changed.append(incident.id)
        return changed

    def mark(
        self, id: str, status: Status, priority: float | None = None, note: str | None = None
    ) -> None:
        with self._db.transaction():
            self._db.sql.execute(
                "UPDATE incidents SET status = ?2, priority = coalesce(?3, priority), note = ?4, "
                "revision = ?5 WHERE id = ?1 AND "
                "(status, priority, note) IS NOT (?2, coalesce(?3, priority), ?4)",
                [id, status, priority, note, self.revision() + 1],
            )
            if self._db.rows("SELECT changes()")[0][0]:
                self._next()

    def get(self, id: str) -> Entry | None:
        return next(self._entries("incidents", "WHERE id = ?", [id]), None)

    def queue(
        self,
        statuses: Sequence[Status] = ("open",),
        search: str = "",
        host: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Entry]:
        """The highest priority first. Every word of `search` must occur."""
        tests = [f"status IN ({', '.join('?' * len(statuses))})"]
        tests += ["instr(words, ?)"] * len(wanted := search.lower().split()[:10])
        tests += ["host = ?"] * len(hosts := [host] if host else [])
        # A search reads the table straight through, which beats jumping about by the index.
        table = "incidents NOT INDEXED" if wanted and not host else "incidents"
        order = "ORDER BY priority DESC, id"
        page = f"(SELECT * FROM {table} WHERE {' AND '.join(tests)} {order} LIMIT ? OFFSET ?)"
        return list(self._entries(page, order, [*statuses, *wanted, *hosts, limit, offset]))

    def since(self, revision: int, limit: int = 1000) -> list[Entry]:
        """What changed after `revision`, the earliest change first."""
        rest = "WHERE revision > ? ORDER BY revision LIMIT ?"
        return list(self._entries("incidents", rest, [revision, limit]))

    def every(self, statuses: Sequence[Status], after: datetime | None = None) -> list[Entry]:
        """All with these statuses, or those that ended at or `after` a time."""
        rest = f"WHERE status IN ({', '.join('?' * len(statuses))}) AND ended >= ?"
        given = [*statuses, after.timestamp() if after else float("-inf")]
        return list(self._entries("incidents", rest, given))

    def counts(self) -> dict[str, int]:
        return dict(self._db.rows("SELECT status, count(*) FROM incidents GROUP BY status"))

    def revision(self) -> int:
        return int(self._db.get("revision", 0))

    def prune(self, before: datetime) -> None:
        """Forget incidents that ended earlier, unless they were confirmed as attacks."""
        with self._db.transaction():
            query = "DELETE FROM incidents WHERE ended < ? AND status != 'attack'"
            self._db.sql.execute(query, [before.timestamp()])

    def _next(self) -> int:
        self._db.put("revision", revision := self.revision() + 1)
        return revision

    def _entries(self, table: str, rest: str, given: Sequence[Any]) -> Iterator[Entry]:
        for body, *others in self._db.rows(f"{_ENTRY.format(table)} {rest}", given):
            with self._db.decoding("an incident"):
                values = [Incident.model_validate_json(body), *others]
                entry = Entry(**dict(zip(Entry.model_fields, values, strict=True)))
            yield entry


def _words(incident: Incident) -> str:
    parts = [incident.id, incident.kind, incident.summary, incident.host, incident.host_name]
    parts += [*incident.peers, *incident.peer_names, *incident.services]
    return " ".join(dict.fromkeys(filter(None, parts))).lower()
