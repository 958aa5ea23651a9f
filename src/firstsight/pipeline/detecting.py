"""`detect`."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import polars as pl

from firstsight import progress
from firstsight.detectors.rarity import Rarity
from firstsight.errors import FirstsightError
from firstsight.features.rhythm import SPELL_US
from firstsight.features.spool import Spool
from firstsight.incidents import drift, matching, network, table
from firstsight.incidents.allow import AllowList
from firstsight.incidents.evidence import (
    KINDS,
    evidence_of,
    incident_threshold,
)
from firstsight.incidents.incident import Findings
from firstsight.model import Model
from firstsight.pipeline.learn_network import busy_seconds, learn_network
from firstsight.pipeline.learning import check, spooled
from firstsight.pipeline.options import LearnOptions
from firstsight.pipeline.raising import Raising
from firstsight.pipeline.reading import open_flows
from firstsight.pipeline.scoring import loaded, open_for, table_scores
from firstsight.pipeline.traffic import Traffic, numbered
from firstsight.read import Input, ReadOptions, Source
from firstsight.read.sensors import Reports, read_sensors

log = logging.getLogger(__name__)

LONGEST_BASELINE = timedelta(days=7)
ACTIVITY_STEPS = 240

c = pl.col


def detect(
    inputs: Input | Sequence[Input],
    model: Model | str | Path | None = None,
    allow: str | Path | None = None,
    options: LearnOptions | None = None,
    reading: ReadOptions | None = None,
    sensors: Sequence[str | Path] = (),
) -> Findings:
    """Ranked incidents. With no model, the first third of the flows (a week at most) teaches one.

    `options` are for that learning. With a model, only `incidents_per_day` may be given.
    `sensors` are files or folders of Suricata or Wazuh alerts, or of STIX or MISP indicators.
    """
    options = options or LearnOptions()
    check(options)
    allowed = None if allow is None else AllowList.load(Path(allow), KINDS)
    if model is None:
        reading = replace(reading or ReadOptions(), label=options.label)
        source = open_flows(inputs, reading, "so it has no earliest part; `learn` a model first")
        reports = read_sensors(sensors, source.files)
        model, early, flows = _learn_from_start(source, options)
        return _network_findings(flows, source, model, allowed, options, reports, early)
    if fixed := sorted(options.model_fields_set - {"incidents_per_day"}):
        flag = fixed[0].replace("_", "-")
        raise FirstsightError(f"--{flag} is settled when a model is learnt; give it to `learn`")
    model = loaded(model)
    source = open_for(model, inputs, reading)
    if model.kind == "flows":
        reports = read_sensors(sensors, source.files)
        return _network_findings(
            numbered(source.chunks()), source, model, allowed, options, reports
        )
    if sensors:
        raise FirstsightError("other sensors are joined to flows, and this is a table")
    if allowed or options.model_fields_set:
        raise FirstsightError("an allow-list or a budget per day needs flows, and this is a table")
    return _table_findings(source, model)


def _learn_from_start(
    source: Source, options: LearnOptions
) -> tuple[Model, Spool, Iterable[pl.DataFrame]]:
    flows = spooled(source.chunks(), options)
    seconds = busy_seconds(flows.scan())
    # From a little way in, so that a stray date years back does not use up the week.
    cut = min(seconds[len(seconds) // 3], seconds[len(seconds) // 1000] + LONGEST_BASELINE)
    early = Spool()
    for chunk in flows:
        early.append(chunk.filter(c("start") < cut))
    model = learn_network(early, options)
    log.info(
        "With no --model, learnt from the first %s. What went on then counts as normal.",
        model.facts.baseline,
    )
    return model, early, (chunk.filter(c("start") >= cut) for chunk in flows)


def _network_findings(
    flows: Iterable[pl.DataFrame],
    source: Source,
    model: Model,
    allowed: AllowList | None,
    options: LearnOptions,
    reports: Reports,
    learnt: Iterable[pl.DataFrame] = (),
) -> Findings:
    """The flows `learnt` from are not scored, but other sensors may still speak of them."""
    facts = model.facts.network
    assert facts
    given = "incidents_per_day" in options.model_fields_set
    budget = options.incidents_per_day if given else facts.incidents_per_day
    threshold = incident_threshold(facts, budget)
    if allowed:
        flows, learnt = map(allowed.marked, flows), map(allowed.marked, learnt)
    reported = any(map(len, reports))
    traffic = Traffic(flows, model, keep=matching.NEEDED if reported else network.CITED)
    findings = Findings(
        incidents=[],
        rows=traffic.tally.flows,
        files=source.files,
        baseline=model.facts.baseline,
        threshold=threshold,
    )
    if not findings.rows:
        return findings
    evidence = pl.concat(evidence_of(part, facts.evidence_floor) for part in traffic.scored())
    early = Spool()
    for chunk in filter(len, learnt if reported else ()):
        early.append(traffic.unscored(chunk))
    progress.report("grouping incidents")
    raising = Raising(model, allowed, reports, budget)
    raised = raising.incidents(evidence, traffic.tally, traffic.flows, early)
    findings.incidents, findings.silenced = raised.incidents, raised.silenced
    times = traffic.flows.scan().select(c("start").min(), end=c("start").max()).collect()
    findings.start, findings.end = times.row(0)
    findings.activity = _activity(traffic.tally.spells).rows()
    return findings


def _activity(spells: pl.DataFrame) -> pl.DataFrame:
    first, last = spells.select(c("spell").min(), last=c("spell").max()).row(0)
    length = (last - first) // ACTIVITY_STEPS + 1
    every = pl.DataFrame({"spell": range(first, last + 1, length), "flows": 0}, spells.schema)
    step = ((c("spell") - (c("spell") - first) % length) * SPELL_US).cast(pl.Datetime("us", "UTC"))
    return pl.concat([every, spells]).group_by(step).agg(c("flows").sum()).sort("spell")


def _table_findings(source: Source, model: Model) -> Findings:
    assert isinstance(model.memory, Rarity)
    rows, alerts, cells, shares = 0, [], [], drift.Alerts()
    for scores, chunk in table_scores(source, model):
        alert = scores["score"] > model.facts.threshold
        rows += len(chunk)
        shares.add(alert)
        alerts.append(scores.filter(alert))
        cells.append(chunk.filter(alert).select(column.name for column in model.facts.columns))
    shares.warn_of_drift(model.facts.false_alarm_rate)
    return Findings(
        incidents=table.incidents_of(
            pl.concat(alerts), pl.concat(cells), model.facts, model.memory, source.files
        ),
        rows=rows,
        files=source.files,
        baseline=model.facts.baseline,
        threshold=round(model.facts.threshold, 2),
    )
