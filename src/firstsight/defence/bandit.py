"""Two players take turns at pure-birth arms. Solved exactly, backwards from the last state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple

from firstsight.errors import FirstsightError

MOST_STATES = 100_000
TOLERANCE = 1e-10


@dataclass(frozen=True)
class Arm:
    rewards: Sequence[float]
    """What a pull pays the mover in each state. After the last, the arm is spent."""
    p: float = 1.0
    """The chance that a pull advances it."""
    others: Sequence[float] = ()
    """What a pull pays the other player, if anything."""


class Values(NamedTuple):
    mover: float
    other: float


@dataclass(frozen=True)
class Solution:
    equilibrium: Values
    first_move: dict[str, float]
    """The equilibrium's chance of "pass", "arm 1" and so on at the start."""
    myopic: Values
    """When both always pull the arm that pays most now."""
    passing: float
    """What the first player earns by passing once against a myopic opponent."""
    team_best: float
    myopic_is_equilibrium: bool
    myopic_is_best_for_team: bool
    first_player_leads: bool
    """The other's value is at most the discount times the mover's."""
    cooperation: bool
    """In the equilibrium, nobody passes while an arm is left."""


class _Move(NamedTuple):
    """The mover gets `mover + stay * W` and the other `other + stay * V`, at this state's V, W."""

    mover: float
    other: float
    stay: float

    def worth(self, values: Values) -> float:
        return self.mover + self.stay * values.other

    def repeated(self) -> Values:
        scale = 1 - self.stay**2
        return Values(
            (self.mover + self.stay * self.other) / scale,
            (self.other + self.stay * self.mover) / scale,
        )


def project(steps: int, share: float, p: float) -> Arm:
    """A shared project worth 1 when finished, of which the finisher takes `share`."""
    if not 1 <= steps < MOST_STATES or not 0 <= share <= 1:
        raise FirstsightError(f"a project has 1 to {MOST_STATES - 1:,} steps and a share of 0 to 1")
    unpaid = [0.0] * (steps - 1)
    return Arm([*unpaid, p * share], p, [*unpaid, p * (1 - share)])


def always_work(steps: int, share: float, p: float, discount: float) -> bool:
    """Whether both always work on `project(steps, share, p)`, in closed form."""
    stay = discount * (1 - p)
    r, k = (1 + stay) / (1 - stay), (1 + discount) / (1 - discount)
    return r >= (1 - 2 * share) * k and (steps < 2 or r * r >= (2 * share - 1) * k)


def solve(arms: Sequence[Arm], discount: float) -> Solution:
    """The symmetric Markov equilibrium; of several, the myopic one, or else the team's best."""
    _check(arms, discount)
    played: dict[tuple[int, ...], Values] = {}
    myopic: dict[tuple[int, ...], Values] = {}
    team: dict[tuple[int, ...], Values] = {}
    stable = working = True
    for state in product(*(range(len(arm.rewards), -1, -1) for arm in arms)):
        live = [k for k, arm in enumerate(arms) if state[k] < len(arm.rewards)]
        now = {k + 1: arms[k].rewards[state[k]] for k in live}
        richest = max(now, key=now.__getitem__, default=0)
        moves = _moves(arms, live, state, myopic, discount)
        myopic[state] = moves[richest].repeated()
        stable &= _unbeaten(myopic[state], moves)
        moves = _moves(arms, live, state, team, discount)
        team[state] = max((move.repeated() for move in moves.values()), key=sum)
        moves = _moves(arms, live, state, played, discount)
        played[state], mix = _equilibrium(moves, richest)
        working &= not live or 0 not in mix
    start = (0,) * len(arms)
    return Solution(
        equilibrium=played[start],
        first_move={f"arm {k}" if k else "pass": chance for k, chance in mix.items()},
        myopic=myopic[start],
        passing=discount * myopic[start].other,
        team_best=sum(team[start]),
        myopic_is_equilibrium=stable,
        myopic_is_best_for_team=_at_most(sum(team[start]), sum(myopic[start])),
        first_player_leads=_at_most(played[start].other, discount * played[start].mover),
        cooperation=working,
    )


def _moves(
    arms: Sequence[Arm],
    live: list[int],
    state: tuple[int, ...],
    later: dict[tuple[int, ...], Values],
    discount: float,
) -> dict[int, _Move]:
    """Passing is move 0, and arms count from 1."""
    moves = {0: _Move(0, 0, discount)}
    for k in live:
        arm, at = arms[k], state[k]
        after = later[(*state[:k], at + 1, *state[k + 1 :])]
        moves[k + 1] = _Move(
            arm.rewards[at] + discount * arm.p * after.other,
            (arm.others[at] if arm.others else 0) + discount * arm.p * after.mover,
            discount * (1 - arm.p),
        )
    return moves


def _equilibrium(moves: dict[int, _Move], preferred: int) -> tuple[Values, dict[int, float]]:
    pure = {k: move.repeated() for k, move in moves.items() if _unbeaten(move.repeated(), moves)}
    if pure:
        best = max(pure, key=lambda k: (k == preferred, sum(pure[k])))
        return pure[best], {best: 1.0}
    # Otherwise the other's value is one at which the mover is indifferent between two moves.
    for (j, one), (k, two) in combinations(moves.items(), 2):
        if one.stay == two.stay:
            continue
        other = (two.mover - one.mover) / (one.stay - two.stay)
        values = Values(one.mover + one.stay * other, other)
        first, second = (move.other + move.stay * values.mover for move in (one, two))
        if min(first, second) < other < max(first, second) and _unbeaten(values, moves):
            chance = (other - second) / (first - second)
            return values, {j: chance, k: 1 - chance}
    raise FirstsightError("these rewards are too far apart for floating point; rescale them")


def _unbeaten(values: Values, moves: dict[int, _Move]) -> bool:
    return all(_at_most(move.worth(values), values.mover) for move in moves.values())


def _at_most(small: float, large: float) -> bool:
    """The tolerance is relative, since a long project's values are tiny."""
    return small <= large + TOLERANCE * abs(large) + 1e-300


def _check(arms: Sequence[Arm], discount: float) -> None:
    if not 0 <= discount < 1:
        raise FirstsightError("the discount is at least 0 and below 1")
    if not arms or not all(arm.rewards for arm in arms):
        raise FirstsightError("the bandit needs an arm, and each arm a reward")
    if math.prod(len(arm.rewards) + 1 for arm in arms) > MOST_STATES:
        raise FirstsightError(f"these arms make more than {MOST_STATES:,} states")
    for arm in arms:
        if not 0 < arm.p <= 1:
            raise FirstsightError("p is above 0 and at most 1")
        if not all(0 <= reward <= 1e100 for reward in (*arm.rewards, *arm.others)):
            raise FirstsightError("a reward is a number from 0 to 1e100")
        if len(arm.others) not in (0, len(arm.rewards)):
            raise FirstsightError("an arm pays the other player in all of its states or in none")
