"""Several detectors, and the one fusion of their scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from firstsight import detectors, progress
from firstsight.detectors.base import Detector
from firstsight.features.rows import Lesson, Rows
from firstsight.maths.tails import Floats, Tail

DECIMALS = 5
"""Scores are rounded, so that the last bits of a sum can never decide an alert."""


@dataclass(frozen=True)
class Member:
    detector: Detector[Any]
    tail: Tail
    """Of the detector's scores on baseline rows that it did not learn from."""
    weight: float


@dataclass(frozen=True)
class Ensemble:
    """Each member's score becomes its surprise in nats, and the fused score is their mean."""

    members: dict[str, Member]

    @classmethod
    def fit(
        cls,
        lesson: Lesson,
        held_back: Rows,
        weights: Mapping[str, float],
        settings: Mapping[str, Mapping[str, Any]],
        seed: int,
    ) -> Self:
        unfitted = {name: detectors.create(name, settings.get(name)) for name in weights}
        members = {}
        for name, detector in unfitted.items():
            progress.report(f"learning: {name}")
            detector.fit(lesson, seed)
            tail = Tail.fit(detector.score(held_back), detector.least_step)
            members[name] = Member(detector, tail, weights[name] / sum(weights.values()))
        return cls(members)

    def surprises(self, rows: Rows) -> dict[str, Floats]:
        return {
            name: member.tail.surprise(member.detector.score(rows))
            for name, member in self.members.items()
        }

    def score(self, rows: Rows) -> Floats:
        each = [self.members[name].weight * s for name, s in self.surprises(rows).items()]
        fused: Floats = np.sum(each, axis=0).round(DECIMALS)
        return fused
