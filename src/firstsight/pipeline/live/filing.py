"""Incidents into the store, and what they are judged with: the model, allow-list and sensors."""

import logging
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from firstsight.errors import FirstsightError, InputError
from firstsight.features.keys import day_of
from firstsight.incidents import drift
from firstsight.incidents.allow import AllowList
from firstsight.incidents.evidence import KINDS
from firstsight.incidents.incident import Incident
from firstsight.model import Model
from firstsight.pipeline.live import retention
from firstsight.pipeline.live.days import Days
from firstsight.pipeline.live.journal import NAME_DAYS, Journal
from firstsight.pipeline.live.options import WatchOptions
from firstsight.pipeline.live.silence import withdraw
from firstsight.pipeline.raising import Raised, Raising
from firstsight.pipeline.verdicts import file_incidents
from firstsight.read.live.rotation import File, files_of
from firstsight.read.sensors import Reports, read_sensors
from firstsight.read.sensors.files import distinct
from firstsight.store import Store

log = logging.getLogger(__name__)


class Filing:
    def __init__(self, store: Store, journal: Journal, model: Path, options: WatchOptions) -> None:
        self._store, self._journal, self._model, self._options = store, journal, model, options
        self._stamps, self._sensor_stamps = self._settings(), _stamps(options.sensors)
        self._sensors, self._alerts = read_sensors(options.sensors), len(journal.alerts)
        self._plan = None
        if options.network:
            from firstsight.defence.plan import plan
            from firstsight.pipeline.advising import network_of

            self._plan = plan(network_of(options.network))
        self.days = Days(store, self._raising())
        self.threshold = self.days.raising.threshold
        self.health: dict[str, object] = {"rate": self.days.raising.model.facts.false_alarm_rate}
        self._filed: dict[str, Incident] = {}
        self._stale = False

    def look(self) -> bool:
        """Take up a new model, allow-list or sensor's word. Returns whether `file` has work."""
        heard = len(self._journal.alerts) != self._alerts
        try:
            if (stamps := self._settings()) != self._stamps:
                self._stamps = stamps
                self.days = Days(self._store, self._raising())
                self.threshold, self._filed = self.days.raising.threshold, {}
                log.info("The model or allow-list has changed. Scoring the kept days again.")
            if (stamps := _stamps(self._options.sensors)) != self._sensor_stamps:
                self._sensor_stamps = stamps
                self._sensors, heard = read_sensors(self._options.sensors), True
        except (FirstsightError, OSError) as error:
            log.warning("Going on as before: %s", error)
        if heard:
            self._stale = True
            self.days.hear(self._reports())
        return self._stale or bool(self.days.dirty)

    def file(self) -> None:
        """Bring the store's incidents in line with all the evidence, and forget what is old."""
        store, self._stale = self._store, True
        raised = self.days.raised(retention.openings(store))
        if raised:
            counts = store.flows.days()
            before = retention.horizon(counts, self._options.retention)
            changed = [self._advised(i) for i in raised.incidents if self._changed(i)]
            with store.transaction():
                file_incidents(store, changed, self.threshold)
                self._withdraw(raised.incidents)
                self._journal.forget(before, retention.horizon(counts, NAME_DAYS))
                if old := [day for day in counts if before is not None and day < before]:
                    assert before is not None
                    retention.forget(store, raised.evidence, before)
                    store.put("forgotten", retention.midnight(before).timestamp())
            self._filed = {incident.id: incident for incident in raised.incidents}
            self._note_health(raised)
            for day in old:
                self.days.drop(day)
            if old:
                self.days.raising.reports = self._reports()
        self._stale = False

    def _changed(self, incident: Incident) -> bool:
        known = self._filed.get(incident.id)
        return not known or known.model_copy(update={"rank": incident.rank}) != incident

    def _withdraw(self, incidents: list[Incident]) -> None:
        """Only our own, and not those whose evidence has merely been forgotten."""
        store, ids = self._store, [incident.id for incident in incidents]
        forgotten = store.get("forgotten", float("-inf"))
        for id in sorted(set(store.get("raised", [])).difference(ids)):
            entry = store.incidents.get(id)
            if entry and entry.incident.start and entry.incident.start.timestamp() >= forgotten:
                why = "Later evidence put it under the threshold, or joined it to another."
                withdraw(store, id, why)
        store.put("raised", ids)

    def _advised(self, incident: Incident) -> Incident:
        if not self._plan:
            return incident
        from firstsight.defence.knowledge import Knowledge
        from firstsight.pipeline.advising import advised

        with Knowledge(self._store.sql) as known:
            return advised(incident, self._plan, self.threshold, known)

    def _note_health(self, raised: Raised) -> None:
        days, rate = raised.days, self.days.raising.model.facts.false_alarm_rate
        dated = days.select(pl.col("window").cast(pl.Date).cast(pl.String), "day_flows", "flagged")
        self.health = {
            "rate": rate,
            "drifted": any(incident.kind == drift.DRIFT for incident in raised.incidents),
            "days": {day: {"flows": n, "flagged": flagged} for day, n, flagged in dated.rows()},
        }

    def _settings(self) -> list[File]:
        return _stamps([self._model / "model.json", *filter(None, [self._options.allow])])

    def _raising(self) -> Raising:
        model, allow = Model.load(self._model), self._options.allow
        if not model.facts.network:
            raise InputError(self._model, "is a model of a table; `watch` needs one of flows")
        budget = self._options.incidents_per_day or model.facts.network.incidents_per_day
        allowed = AllowList.load(allow, KINDS) if allow else None
        return Raising(model, allowed, self._reports(), budget)

    def _reports(self) -> Reports:
        kept = pl.lit(True)
        if (forgotten := self._store.get("forgotten")) is not None:
            kept = day_of(pl.col("time")) >= forgotten // retention.DAY
        own = self._journal.alerts
        own[:], self._alerts = [pl.concat(own).filter(kept)], 1
        alerts = distinct([*own, self._sensors.alerts.filter(kept)])
        return Reports(alerts, self._sensors.indicators)


def _stamps(paths: Sequence[str | Path]) -> list[File]:
    return [file for path in paths for file in files_of(Path(path), since=float("inf"))]
