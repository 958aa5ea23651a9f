"""Every state's moves side by side in arrays, so that the whole game is worked on at once."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from firstsight.defence.game import START, Game, chances, gain
from firstsight.maths.tails import Floats

Numbers = np.typing.NDArray[np.intp]
NOISE = 1e-13
"""A relative gain under this is rounding, and no reason to change a move."""


class Moves:
    """Rows are the attacker's moves and columns the defender's, state after state.

    A `policy` holds one chance per column, and an `attack` one per row.
    """

    def __init__(self, game: Game) -> None:
        stages = game.stages
        self.discount, self.goal_value = game.discount, game.goal_value
        self.impact = np.concatenate([stage.impact for stage in stages])
        self.probability = np.concatenate([stage.probability for stage in stages])
        self.target = np.concatenate([stage.target for stage in stages])
        self.cost = np.concatenate([stage.cost for stage in stages])
        self.row_state, self.rows = _layout([len(stage.impact) for stage in stages])
        self.column_state, self.columns = _layout([len(stage.cost) for stage in stages])
        row, column = np.concatenate(
            [
                np.array(stage.bearings, np.intp).reshape(-1, 2) + np.array([top + 1, left + 1])
                for stage, top, left in zip(stages, self.rows, self.columns, strict=False)
            ]
        ).T
        power = np.array([q for s in stages for q in (0.0, *(m.catch for m in s.measures))])
        shape = len(self.impact), len(self.cost)
        self.catch = sparse.csr_array((power[column], (row, column)), shape)

    def worth(self, value: Floats, catch: Floats) -> Floats:
        """What each row is worth if it is caught with that chance, the defender's cost apart."""
        back, forward, stay = chances(self.probability, catch)
        later = back * value[START] + forward * value[self.target] + stay * value[self.row_state]
        now = gain(self.impact, self.probability, catch) + self.goal_value[self.row_state]
        worth: Floats = now + self.discount * later
        return worth

    def stakes(self, value: Floats) -> tuple[Floats, Floats]:
        """Each row's worth unopposed, and how much of that a certain catch takes away."""
        free = self.worth(value, np.zeros_like(self.impact))
        return free, free - self.worth(value, np.ones_like(self.impact))

    def spent(self, policy: Floats) -> Floats:
        return np.add.reduceat(self.cost * policy, self.columns[:-1])

    def top(self, per_row: Floats) -> Floats:
        return np.maximum.reduceat(per_row, self.rows[:-1])

    def evaluate(self, policy: Floats, attack: Floats) -> Floats:
        """The expected discounted loss from each state when both sides keep to their mixes."""
        now = self.worth(np.zeros_like(self.goal_value), self.catch @ policy)
        per_step = np.add.reduceat(attack * now, self.rows[:-1]) + self.spent(policy)
        return self.discounted(per_step, policy, attack)

    def discounted(self, per_step: Floats, policy: Floats, attack: Floats) -> Floats:
        """The expected discounted sum, from each state, of an amount that each state pays."""
        catch, count = self.catch @ policy, len(per_step)
        used = np.flatnonzero(attack)
        state = self.row_state[used]
        weights = np.concatenate(chances(self.probability[used], catch[used]))
        ends = np.concatenate([np.full_like(state, START), self.target[used], state])
        steps = sparse.csc_array(
            (weights * np.tile(attack[used], 3), (np.tile(state, 3), ends)), (count, count)
        )
        system = sparse.eye_array(count, format="csc") - self.discount * steps
        return np.atleast_1d(spsolve(system, per_step))

    def best_response(self, policy: Floats) -> Floats:
        """The loss to an attacker who knows `policy`, exactly, by policy iteration."""
        catch, chosen = self.catch @ policy, self.rows[:-1]
        while True:
            value = self.evaluate(policy, certain(chosen, len(catch)))
            worth = self.worth(value, catch)
            best = first_least(-worth, self.row_state, self.rows)
            better = worth[best] > worth[chosen] + NOISE * np.abs(worth).max() / (1 - self.discount)
            if not better.any():
                return value.clip(0)  # The attacker can always wait, so less is rounding.
            chosen = np.where(better, best, chosen)


def certain(chosen: Numbers, length: int) -> Floats:
    """The mixes that always make the `chosen` moves."""
    return np.bincount(chosen, minlength=length).astype(float)


def first_least(values: Floats, state: Numbers, starts: Numbers) -> Numbers:
    """Where each state's least value is. A tie goes to the earliest move, which is waiting."""
    least = np.flatnonzero(values == np.minimum.reduceat(values, starts[:-1])[state])
    return least[np.searchsorted(least, starts[:-1])]


def _layout(sizes: Sequence[int]) -> tuple[Numbers, Numbers]:
    """The state of each move, and where each state's moves start (and the last one's end)."""
    return np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes])
