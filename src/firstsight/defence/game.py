"""The zero-sum Markov game on an attack graph: who may do what, what it pays, where it leads.

Wherever moves are numbered, 0 is waiting: the attacker's move `i + 1` is `edges[i]`, and the
defender's move `j + 1` is `measures[j]`. Payoffs are the attacker's, so the defender's loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from firstsight.maths.tails import Floats

if TYPE_CHECKING:
    from firstsight.defence.network import Countermeasure

START = 0


def gain(impact: Floats, probability: Floats, catch: Floats) -> Floats:
    """What an attempt earns the attacker, before the cost of the defender's move is added."""
    return (1 - catch) * probability * impact - catch * impact


def chances(probability: Floats, catch: Floats) -> tuple[Floats, Floats, Floats]:
    """That an attempt ends back at the start, forward at its target, or where it began."""
    return catch, (1 - catch) * probability, (1 - catch) * (1 - probability)


class Edge(NamedTuple):
    """One way to attack a service."""

    label: str
    target: int
    impact: float
    """Scaled by the value of the asset."""
    probability: float
    unknown: bool = False
    asset: str = ""
    service: str = ""
    vulnerability: str | None = None


@dataclass(frozen=True)
class Stage:
    """The moves at one foothold."""

    state: int
    edges: Sequence[Edge] = ()
    measures: Sequence["Countermeasure"] = ()
    bearings: Sequence[tuple[int, int]] = ()
    """Which of `edges` is caught by which of `measures`, as positions in those lists."""

    @cached_property
    def cost(self) -> Floats:
        """Per defender's move, waiting first."""
        return np.array([0.0, *(measure.cost for measure in self.measures)])

    @cached_property
    def impact(self) -> Floats:
        """Per attacker's move, waiting first, as are `probability` and `target`."""
        return np.array([0.0, *(edge.impact for edge in self.edges)])

    @cached_property
    def probability(self) -> Floats:
        return np.array([0.0, *(edge.probability for edge in self.edges)])

    @cached_property
    def target(self) -> np.typing.NDArray[np.intp]:
        return np.array([self.state, *(edge.target for edge in self.edges)], np.intp)

    @cached_property
    def catch(self) -> Floats:
        """q[attacker's move, defender's move]. Row 0 and column 0, for waiting, are zero."""
        matrix = np.zeros((len(self.edges) + 1, len(self.measures) + 1))
        for edge, measure in self.bearings:
            matrix[edge + 1, measure + 1] = self.measures[measure].catch
        return matrix


@dataclass(frozen=True)
class Game:
    states: list[str]
    """The attacker's footholds. The first is the start."""
    discount: float
    goal_value: Floats
    """What each state pays at every step: 0 but for goals, which have no edges out."""
    stages: Sequence[Stage]

    def stage(self, state: int) -> Stage:
        return self.stages[state]

    def payoff(self, state: int) -> Floats:
        """One step's loss, [attacker's move, defender's move]."""
        stage = self.stages[state]
        earned = gain(stage.impact[:, None], stage.probability[:, None], stage.catch)
        return earned + stage.cost + float(self.goal_value[state])

    def transitions(self, state: int) -> tuple[Floats, Floats, Floats]:
        """The chances of `START`, of the move's `target` and of `state`, shaped like `payoff`."""
        stage = self.stages[state]
        return chances(stage.probability[:, None], stage.catch)

    def losses(self, state: int, value: Floats) -> Floats:
        """`payoff`, plus the discounted `value` of wherever the step leads."""
        back, forward, stay = self.transitions(state)
        ahead = value[self.stages[state].target][:, None]
        later: Floats = back * value[START] + forward * ahead + stay * value[state]
        return self.payoff(state) + self.discount * later
