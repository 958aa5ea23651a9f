"""Learning from flows.

The baseline is cut in two at its middle. The detectors learn from the earlier half, judged against
the habits of the later one, so they see how much novelty is ordinary. Thresholds come from the
later half, judged against the habits of the earlier one. The model then keeps the habits of both.
"""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from firstsight import addresses, progress, words
from firstsight.errors import FirstsightError
from firstsight.features.baseline import Baseline
from firstsight.features.context import COLUMNS, in_context, rows_of
from firstsight.features.directory import Directory
from firstsight.features.fields import Fields
from firstsight.features.home import infer_home
from firstsight.features.keys import keyed
from firstsight.features.rows import Lesson, Rows
from firstsight.features.spool import Spool
from firstsight.features.tally import Tally
from firstsight.incidents.evidence import BLUR, INCIDENT, evidence_of, grouped
from firstsight.maths.tails import blurred_threshold
from firstsight.model import Model
from firstsight.model.ensemble import Ensemble
from firstsight.model.manifest import Facts, NetworkFacts
from firstsight.pipeline.labels import families, family_of
from firstsight.pipeline.options import LearnOptions
from firstsight.synthetic.traffic import attack_rows

log = logging.getLogger(__name__)

TABLES_ONLY = {"threshold", "features", "correlation", "smote"}
MEMBERS = {"rarity": 1.0, "trees": 0.25}
FEWEST_SECONDS = 16
MOST_ROWS = 200_000
"""Conversations that the detectors learn from, and flows that synthetic attacks start from."""
SYNTHETIC_ATTACKS = 800
ROWS_PER_EVENT = 5
EVIDENCE_SHARE = 0.02

c = pl.col


def learn_network(flows: Spool, options: LearnOptions) -> Model:
    home = list(options.home) or infer_home(flows)
    if unfit := sorted(TABLES_ONLY & options.model_dump(exclude_defaults=True).keys()):
        log.warning("These are flows, so options for tables are unused: %s.", words.listing(unfit))
    family = _family(flows, options)
    attack = family != 0
    seconds = busy_seconds(flows.scan().filter(~attack))
    if len(seconds) < FEWEST_SECONDS:
        raise FirstsightError(
            f"the baseline has flows in {words.count(len(seconds), 'second')}, too few to learn "
            "from; a day or more of traffic is best"
        )
    first, middle, last = seconds.gather([0, len(seconds) // 2, -1])
    directory = Directory.of(chunk.filter(~attack) for chunk in flows)
    random = np.random.default_rng(options.seed)
    earlier, later, attacks, fields, parents = Tally(), Tally(), Tally(), Fields(), []
    for chunk in flows:
        progress.report(f"learning: {earlier.flows + later.flows:,} of {flows.rows:,} flows")
        chunk = keyed(chunk.with_columns(mark=family), addresses.networks(home), directory)
        fields.add(chunk)
        attacks.add(chunk.filter(attack))
        later.add(chunk.filter(~attack, c("start") >= middle))
        earlier.add(early := chunk.filter(~attack, c("start") < middle))
        parents.append(early.filter(_chosen(c("row"), 2 * MOST_ROWS / flows.rows, options.seed)))
    progress.report("learning: habits")
    before, after = _habits(earlier), _habits(later)
    known = attacks.flows
    attacks.merge(earlier)
    taught = _sample(in_context(attacks, after), random)
    held_back, held_family = _sample(in_context(later, before), random)
    made = held_back[:0]
    if options.synthetic:
        made = attack_rows(pl.concat(parents), after, SYNTHETIC_ATTACKS, options.seed)
    spare = made.starts().cumsum() % 4 == 0
    lesson = Lesson(*taught, made[~spare], Lesson(held_back, held_family, made[spare]))
    ensemble = Ensemble.fit(lesson, options.members or MEMBERS, options.settings, options.seed)

    progress.report("learning: thresholds")
    floor = float(np.quantile(ensemble.score(held_back), 1 - EVIDENCE_SHARE))
    scores, evidence = [], []
    for part in in_context(later, before):
        part = part.with_columns(score=ensemble.score(rows_of(part)))
        scores.append(part.group_by(c("score").round(2)).agg(c("flows").sum()))
        evidence.append(evidence_of(part, floor))
    found = pl.concat(evidence)
    # The next period will bring an event of its own: allow for one as high and as large as any.
    largest = found.group_by("actor", "kind", "subject").agg(c("flows").sum())["flows"].top_k(1)
    score, size = pl.concat(scores).sort(pl.all()).to_numpy().T
    allowed = options.false_alarm_rate * size.sum()
    score, size = np.append(score, [score.max()] * len(largest)), np.append(size, largest)
    incidents = grouped(found).unique(INCIDENT)["incident_score"].top_k(1000)
    options.warn_if_few(later.flows, "flow")
    days = later.days()
    if earlier.days() + days < 0.9:
        log.warning(
            "A baseline of %s is too short to vouch for the false-alarm rate or the incidents a "
            "day that were asked for: it lacks the rest of the day. A week is best.",
            words.span((last - first).total_seconds()),
        )
    later.merge(earlier)
    baseline = _habits(later)
    network = NetworkFacts(
        home=home,
        fields=fields.present(),
        named=fields.named(),
        watched=baseline.watched,
        evidence_floor=floor,
        held_back_days=days,
        held_back_incidents=sorted(incidents, reverse=True) or [floor],
        incidents_per_day=options.incidents_per_day,
    )
    also = f", and {words.count(known, 'known attack flow')}" if known else ""
    facts = Facts(
        baseline=f"{words.count(later.flows, 'flow')} from {first:%Y-%m-%d %H:%M} "
        f"to {last:%Y-%m-%d %H:%M} UTC{also}",
        seed=options.seed,
        false_alarm_rate=options.false_alarm_rate,
        threshold=blurred_threshold(score, allowed, size, BLUR),
        columns=COLUMNS,
        network=network,
    )
    return Model(facts, ensemble, baseline, directory)


def _family(flows: Spool, options: LearnOptions) -> pl.Expr:
    if options.label is None:
        return c("start").is_null().cast(pl.UInt16)
    labels = flows.scan().select(c("label").unique()).collect().to_series()
    known = families(labels, options.label, options.benign)
    return family_of(c("label"), known).clip(0, 2**16 - 1).cast(pl.UInt16)


def busy_seconds(flows: pl.LazyFrame) -> pl.Series:
    """The seconds with traffic, in order. A burst or a stray date does not move their middle."""
    return flows.select(c("start").dt.truncate("1s").unique().sort()).collect().to_series()


def _chosen(number: pl.Expr, share: float, seed: int) -> pl.Expr:
    return number.hash(seed) / 2.0**64 <= share


def _habits(tally: Tally) -> Baseline:
    return Baseline.of(tally.conversations(), max(tally.watched()["watched"]))


def _sample(
    parts: Iterator[pl.DataFrame], random: np.random.Generator
) -> tuple[Rows, NDArray[np.int32]]:
    """Rows to learn from, and their families. A scan is one event, however many rows it makes."""
    rows, family = [], []
    for part in parts:
        for behaviour, event in (("fan_out", "service_day"), ("port_scan", "pair_day")):
            nth = (c(behaviour) > 0).cum_sum().over(event, "mark")
            part = part.filter((c(behaviour) == 0) | (nth <= ROWS_PER_EVENT) | (c("mark") != 0))
        part = part[_some(part["mark"].to_numpy(), random)]
        rows.append(rows_of(part))
        family.append(part["mark"].to_numpy().astype(np.int32))
    chosen = _some(np.concatenate(family), random)
    return Rows.concat(rows)[chosen], np.concatenate(family)[chosen]


def _some(family: NDArray[Any], random: np.random.Generator) -> NDArray[np.intp]:
    """The places of at most `MOST_ROWS` baseline rows, and as many attacks."""
    sides = (random.permutation(np.flatnonzero(side)) for side in (family == 0, family != 0))
    return np.sort(np.concatenate([side[:MOST_ROWS] for side in sides]))
