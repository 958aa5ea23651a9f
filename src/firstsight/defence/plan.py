"""A network's defence: the game's policy per foothold, beside what simpler policies would lose."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from firstsight.defence import graph, solve
from firstsight.defence.game import START, Game
from firstsight.defence.moves import Moves
from firstsight.defence.network import Network
from firstsight.maths.tails import Floats

BASELINES = {"nothing": solve.nothing, "minmax": solve.pure_minmax, "uniform": solve.uniform}
DISCOUNTS = (0.0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95)
NEVER = 1e-9
"""A smaller chance is the solver's rounding."""


@dataclass(frozen=True)
class Plan:
    network: Network
    game: Game
    value: Floats
    """The expected discounted loss from each state, which the policy guarantees."""
    defender: list[Floats]
    """Per state, the chance of waiting and then of each of the stage's measures."""
    attacker: list[Floats]
    """Per state, the chance of waiting and then of each of the stage's edges."""
    losses: dict[str, Floats]
    """What "plan", "nothing", "minmax" and "uniform" lose from each state to a best response."""

    def actions(self, state: int) -> list[dict[str, Any]]:
        """What the plan ever does at a foothold, the likeliest first."""
        mix, measures = self.defender[state], self.game.stage(state).measures
        return [
            {
                "action": measures[move - 1].action if move else "wait",
                "name": measures[move - 1].name if move else "wait",
                "probability": float(mix[move]),
                "cost": float(measures[move - 1].cost) if move else 0.0,
            }
            for move in _played(mix)
        ]

    def to_frame(self) -> pl.DataFrame:
        """One row per foothold and action, with each policy's loss from that foothold."""
        return pl.DataFrame(
            {"state": name} | action | self._losses(state)
            for state, name in enumerate(self.game.states)
            for action in self.actions(state)
        )

    def to_json(self) -> str:
        states = [
            {"state": name, "goal": bool(self.game.goal_value[state])}
            | self._losses(state)
            | {"actions": self.actions(state), "attacks": self._attacks(state)}
            for state, name in enumerate(self.game.states)
        ]
        return json.dumps({"discount": self.game.discount, "states": states}, indent=2)

    def _losses(self, state: int) -> dict[str, float]:
        return {f"loss_{name}": float(loss[state]) for name, loss in self.losses.items()}

    def _attacks(self, state: int) -> list[dict[str, Any]]:
        mix, edges = self.attacker[state], self.game.stage(state).edges
        return [
            {"edge": edges[move - 1].label if move else "wait", "probability": float(mix[move])}
            for move in _played(mix)
        ]


def plan(network: Network) -> Plan:
    """Build the network's attack graph and solve the game on it."""
    game = graph.build(network)
    moves = Moves(game)
    found = solve.equilibrium(moves)
    defender = np.split(found.policy, moves.columns[1:-1])
    attacker = np.split(found.attack, moves.rows[1:-1])
    return Plan(network, game, found.value, defender, attacker, _losses(moves, found.policy))


def best_response(game: Game, policy: Sequence[Floats]) -> Floats:
    """The loss from each state to an attacker who knows `policy`, one mix per state."""
    if [len(mix) for mix in policy] != [len(stage.cost) for stage in game.stages]:
        raise ValueError("a policy needs, per state, one chance for waiting and one per measure")
    return Moves(game).best_response(np.concatenate(policy))


def curves(game: Game, discounts: Sequence[float] = DISCOUNTS) -> pl.DataFrame:
    """From the start, per discount: each policy's loss, and what the plan spends.

    Each is multiplied by 1 - discount, an average per step, so that horizons can be compared.
    """
    rows, per_step = [], np.zeros(len(game.states))
    for discount in discounts:
        moves = Moves(replace(game, discount=discount))
        value, policy, attack = solve.equilibrium(moves, per_step / (1 - discount))
        per_step = value * (1 - discount)
        spent = moves.discounted(moves.spent(policy), policy, attack)
        totals = _losses(moves, policy) | {"spent": spent}
        averages = {name: float(total[START]) * (1 - discount) for name, total in totals.items()}
        rows.append({"discount": discount} | averages)
    return pl.DataFrame(rows)


def _losses(moves: Moves, policy: Floats) -> dict[str, Floats]:
    policies = {"plan": policy} | {name: make(moves) for name, make in BASELINES.items()}
    return {name: moves.best_response(policy) for name, policy in policies.items()}


def _played(mix: Floats) -> list[int]:
    return [int(move) for move in np.argsort(-mix, kind="stable") if mix[move] > NEVER]
