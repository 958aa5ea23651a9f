"""From a contender's verdicts in the trials of one exam to its figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel

from firstsight.lab.evaluation.contenders import Verdicts
from firstsight.lab.evaluation.data import Data
from firstsight.lab.evaluation.protocols import MOST_FAMILIES, Protocol, Trial
from firstsight.maths import metrics
from firstsight.maths.splits import Places
from firstsight.maths.tails import Floats

RANKING = ("roc_auc", "pr_auc", "recall_at_rate")
"""The metrics that need no threshold."""
POINTS = 150

Candidate = tuple[str, str | None, str]
"""A contender, its variant in an ablation, and an exam."""


class Figure(BaseModel):
    """A metric and its 95% bootstrap interval. None where it is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class FamilyRecall(BaseModel):
    family: str
    rows: int
    seen: bool
    """Whether the contender could learn from this family."""
    recall: float | None
    recall_at_rate: float | None


class Outcome(BaseModel):
    contender: str
    variant: str | None = None
    """In an ablation, such as "without trees"."""
    exam: str
    test_rows: int
    test_attacks: int
    metrics: dict[str, Figure]
    per_trial: dict[str, list[float | None]]
    confusion: list[int] | None
    """Quiet benign rows, false alarms, misses and caught attacks. Like the other counts, it is
    summed over the folds of the first repeat."""
    families: list[FamilyRecall]
    learn_seconds: float | None
    score_seconds: float | None
    """Per trial. None for scores that were made elsewhere."""
    training: dict[str, float | None]
    curves: dict[str, list[float]]
    history: dict[str, dict[str, list[float | None]]]
    """These three are of the first trial."""


@dataclass(frozen=True)
class Sitting:
    """One contender in one trial."""

    trial: Trial
    verdicts: Verdicts
    learn_seconds: float = math.nan
    score_seconds: float = math.nan
    training: dict[str, float | None] = field(default_factory=dict)
    history: dict[str, dict[str, list[float]]] = field(default_factory=dict)


def measured(data: Data, rows: Places, verdicts: Verdicts, rate: float) -> dict[str, float | None]:
    found = metrics.measure(data.attack[rows], verdicts.scores, _alerts(verdicts), rate)
    usable = RANKING if verdicts.alert is None else found
    return {name: defined(value) if name in usable else None for name, value in found.items()}


def outcome(sat: tuple[Candidate, Sequence[Sitting]], data: Data, protocol: Protocol) -> Outcome:
    (contender, variant, exam), sittings = sat
    first, rate = sittings[0], protocol.fixed_rate
    each = [measured(data, s.trial.split.test, s.verdicts, rate) for s in sittings]
    per_trial = {name: [found[name] for found in each] for name in each[0]}
    draws, figures = _draws(sittings, data, protocol), {}
    for name, values in per_trial.items():
        value, (low, high) = _mean(values), map(defined, metrics.interval(draws[name]))
        figures[name] = Figure() if value is None else Figure(value=value, low=low, high=high)
    once = [s for s in sittings if not s.trial.repeat]
    attack = data.attack[np.concatenate([s.trial.split.test for s in once])]
    confusion = metrics.confusion(attack, np.concatenate([_alerts(s.verdicts) for s in once]))
    return Outcome(
        contender=contender,
        variant=variant,
        exam=exam,
        test_rows=len(attack),
        test_attacks=int(attack.sum()),
        metrics=figures,
        per_trial=per_trial,
        confusion=None if first.verdicts.alert is None else confusion.tolist(),
        families=[] if variant else _families(once, data, rate),
        learn_seconds=_mean([s.learn_seconds for s in sittings]),
        score_seconds=_mean([s.score_seconds for s in sittings]),
        training=first.training,
        curves={} if variant else _curves(first, data),
        history={
            member: {name: [defined(value) for value in values] for name, values in series.items()}
            for member, series in first.history.items()
        },
    )


def defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None and not math.isnan(value)]
    return sum(known) / len(known) if known else None


def _alerts(verdicts: Verdicts) -> metrics.Flags:
    return np.zeros(len(verdicts.scores), bool) if verdicts.alert is None else verdicts.alert


def _draws(sittings: Sequence[Sitting], data: Data, protocol: Protocol) -> dict[str, Floats]:
    """A draw averages the folds of one repeat. Repeats test the same rows again, so they share
    the draws out instead of narrowing the interval."""
    repeats = sittings[-1].trial.repeat + 1
    drawn = [
        metrics.bootstrap(
            data.attack[s.trial.split.test],
            s.verdicts.scores,
            _alerts(s.verdicts),
            protocol.fixed_rate,
            protocol.seed + number,
            math.ceil(metrics.DRAWS / repeats),
        )
        for number, s in enumerate(sittings)
    ]
    found = {}
    for name in drawn[0]:
        values = np.ma.masked_invalid([one[name] for one in drawn])
        found[name] = values.reshape(repeats, -1, values.shape[1]).mean(1).filled(np.nan).ravel()
    return found


def _families(sittings: Sequence[Sitting], data: Data, rate: float) -> list[FamilyRecall]:
    sizes = np.bincount(data.family[np.concatenate([s.trial.split.test for s in sittings])])
    largest = [n for n in np.argsort(-sizes, kind="stable") if n and sizes[n]][:MOST_FAMILIES]
    trial, found = sittings[0].trial, []
    seen = data.family[trial.split.learnt]
    if trial.contrast is not None:
        seen = np.concatenate([seen, data.family[trial.contrast]])
    for number in largest:
        each = []
        for sitting in sittings:
            rows, (scores, alert) = sitting.trial.split.test, sitting.verdicts
            if (kept := np.isin(data.family[rows], (0, number))).any():
                some = Verdicts(scores[kept], None if alert is None else alert[kept])
                each.append(measured(data, rows[kept], some, rate))
        found.append(
            FamilyRecall(
                family=data.names[number],
                rows=sizes[number],
                seen=number in seen,
                recall=_mean([one["recall"] for one in each]),
                recall_at_rate=_mean([one["recall_at_rate"] for one in each]),
            )
        )
    return found


def _curves(sitting: Sitting, data: Data) -> dict[str, list[float]]:
    """Points spread along the curves, and crowded where false alarms are rare."""
    attack = data.attack[sitting.trial.split.test]
    if attack.all() or not attack.any():
        return {}
    curves = metrics.curves(attack, sitting.verdicts.scores)
    by_recall = curves.recall.searchsorted(np.linspace(0, 1, POINTS))
    by_rate = curves.false_alarm_rate.searchsorted(np.geomspace(1e-5, 1, POINTS))
    kept = np.unique([*by_recall, *by_rate, *(by_rate - 1), len(curves.recall) - 1])
    return {name: values[kept].round(7).tolist() for name, values in curves._asdict().items()}
