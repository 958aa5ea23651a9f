"""The Markov game's equilibrium, and the simpler policies that it is measured against."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from firstsight import progress
from firstsight.defence.moves import NOISE, Moves, certain, first_least
from firstsight.errors import FirstsightError
from firstsight.maths.tails import Floats

TOLERANCE = 1e-11
"""Of one more sweep's change, relative to the largest value."""
HEADWAY, HALVINGS = 0.95, 4
MOST_ROUNDS = 2000
BLOCK_ROWS = 1500
"""Larger programs slow the simplex method down; smaller ones pay more for each call."""


class Solution(NamedTuple):
    value: Floats
    policy: Floats
    attack: Floats


def equilibrium(moves: Moves, guess: Floats | None = None) -> Solution:
    """Newton's method on Shapley's equation: solve each stage, then evaluate that pair of mixes.

    It takes a handful of rounds but can cycle. A step that makes no headway is halved, and if that
    fails too, the next round starts from the least loss that any policy so far guarantees. That
    is Hoffman and Karp's step, which always converges.
    """
    bound = moves.best_response(nothing(moves))
    value, last = bound if guess is None else guess, np.inf
    base, halved = value, 0
    for number in range(MOST_ROUNDS):
        progress.report(f"Solving the game, round {number + 1}")
        found = sweep(moves, value)
        change = np.abs(found.value - value).max()
        guaranteed = moves.best_response(found.policy)
        # A step from the bound gains at least `change`, unless only rounding is left.
        stalled = value is bound and (bound - guaranteed).max() < change / 2
        if stalled or change <= TOLERANCE * np.abs(value).max(initial=1):
            return found._replace(value=guaranteed)
        bound = np.minimum(bound, guaranteed)
        if change < HEADWAY * last:
            base, last, halved = value, change, 0
            value = moves.evaluate(found.policy, found.attack).clip(0, bound)
        elif halved < HALVINGS:
            value, halved = (base + value) / 2, halved + 1
        else:
            value, last = bound, np.inf
    raise FirstsightError("the game did not settle; lower the network's discount")


def nothing(moves: Moves) -> Floats:
    return certain(moves.columns[:-1], len(moves.cost))


def uniform(moves: Moves) -> Floats:
    """Every move alike, waiting included."""
    return 1 / np.diff(moves.columns)[moves.column_state]


def pure_minmax(moves: Moves) -> Floats:
    """The best policy that always makes the same move at a foothold."""
    chosen = moves.columns[:-1]
    while True:
        policy = certain(chosen, len(moves.cost))
        worst = worst_cases(moves, moves.best_response(policy))
        best = first_least(worst, moves.column_state, moves.columns)
        better = worst[best] < worst[chosen] - NOISE * np.abs(worst).max() / (1 - moves.discount)
        if not better.any():
            return policy
        chosen = np.where(better, best, chosen)


def worst_cases(moves: Moves, value: Floats) -> Floats:
    """The loss of each of the defender's moves, were the attacker to see it coming."""
    free, swing = moves.stakes(value)
    order = np.lexsort((-free, moves.row_state))
    free, swing, catch = free[order], swing[order], moves.catch[order].tocsc()
    catch.sort_indices()
    row, column = catch.indices, np.repeat(np.arange(len(moves.cost)), np.diff(catch.indptr))
    # With the rows in falling order, the best that a column misses is the first gap in its entries.
    first = moves.rows[moves.column_state]
    unbroken = row - first[column] == np.arange(catch.nnz) - catch.indptr[column]
    worst: Floats = free[first + np.bincount(column[unbroken], minlength=len(first))]
    np.maximum.at(worst, column, free[row] - swing[row] * catch.data)
    return worst + moves.cost


def shortcut(moves: Moves) -> Solution:
    """What max-min over pure moves claims, and the policy that it would deploy.

    It lets the defender see the attacker's move, so it is only a lower bound on the loss.
    """
    catch, value = moves.catch.tocoo(), np.zeros_like(moves.goal_value)
    while True:
        free, swing = moves.stakes(value)
        answered = free.copy()
        losses = free[catch.row] - swing[catch.row] * catch.data + moves.cost[catch.col]
        np.minimum.at(answered, catch.row, losses)
        before, value = value, moves.top(answered)
        if np.abs(value - before).max() <= TOLERANCE * np.abs(value).max(initial=1):
            break
    attack = certain(first_least(-answered, moves.row_state, moves.rows), len(free))
    answers = first_least(moves.cost - (attack * swing) @ catch, moves.column_state, moves.columns)
    return Solution(value, certain(answers, len(moves.cost)), attack)


def sweep(moves: Moves, value: Floats) -> Solution:
    """One sweep: every state's matrix game, given what the states that follow are worth.

    A measure bears on few edges, so the games are sparse, and many share one linear program.
    """
    free, swing = moves.stakes(value)
    # The solver's tolerances are absolute, so each state is brought to the same scale.
    above = free - free[moves.rows[:-1]][moves.row_state]
    scale = moves.top(np.maximum(np.abs(above), np.abs(swing)))
    scale[scale == 0] = 1
    per_row = scale[moves.row_state]
    saved = (sparse.diags_array(swing / per_row) @ moves.catch).tocsr()
    cost, above = moves.cost / scale[moves.column_state], above / per_row
    policy, attack = np.empty_like(cost), np.empty_like(free)
    cuts = np.searchsorted(moves.rows, np.arange(0, len(free), BLOCK_ROWS))
    for low, high in pairwise(np.unique([*cuts, len(scale)])):
        rows, columns = slice(*moves.rows[[low, high]]), slice(*moves.columns[[low, high]])
        policy[columns], attack[rows] = _block(
            saved[rows, columns], above[rows], cost[columns],
            moves.row_state[rows] - low, moves.column_state[columns] - low,
        )  # fmt: skip
    worth = free - swing * (moves.catch @ policy)
    return Solution(moves.top(worth) + moves.spent(policy), policy, attack)


def _block(
    saved: sparse.csr_array,
    free: Floats,
    cost: Floats,
    row_state: np.typing.NDArray[np.intp],
    column_state: np.typing.NDArray[np.intp],
) -> tuple[Floats, Floats]:
    """Minimise what is spent plus one bound per state, which none of its rows may pass."""
    rows, columns = (
        sparse.csr_array((np.ones(len(state)), (np.arange(len(state)), state)))
        for state in (row_state, column_state)
    )
    count = rows.shape[1]
    found = linprog(
        np.append(cost, np.ones(count)),
        sparse.hstack([-saved, -rows]),
        -free,
        sparse.hstack([columns.T, sparse.csr_array((count, count))]),
        np.ones(count),
        np.column_stack(
            [np.repeat([0, -np.inf], [len(cost), count]), np.full(len(cost) + count, np.inf)]
        ),
        method="highs-ds",
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not found.success:
        raise FirstsightError(f"the game could not be solved: {found.message}")
    policy, attack = found.x[: len(cost)].clip(0), (-found.ineqlin.marginals).clip(0)
    return (
        policy / np.bincount(column_state, policy)[column_state],
        attack / np.bincount(row_state, attack)[row_state],
    )
