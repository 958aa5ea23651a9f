"""Time the planner against value iteration, and measure its loss against the baselines."""

import argparse
import time

import numpy as np

from firstsight.defence import solve
from firstsight.defence.generated import random_network
from firstsight.defence.moves import Moves
from firstsight.defence.network import Network
from firstsight.defence.plan import plan
from firstsight.maths.games import zero_sum

ACCURACY, TIMED_SWEEPS = 1e-6, 2


def losses():
    plans = [plan(Network.example()), *(plan(random_network(20, seed)) for seed in range(20))]
    print("Example:", {name: round(float(loss[0]), 1) for name, loss in plans[0].losses.items()})
    for baseline in ("minmax", "uniform", "nothing"):
        ratios = [found.losses["plan"][0] / found.losses[baseline][0] for found in plans[1:]]
        print(f"Random, plan / {baseline}: mean {np.mean(ratios):.2f}, worst {max(ratios):.2f}")


def speed(hosts, edges):
    network = random_network(hosts, 0, edges)
    began = time.perf_counter()
    found = plan(network)
    took, game = time.perf_counter() - began, found.game
    print(
        f"Planned {hosts:,} hosts and {sum(len(s.edges) for s in game.stages):,} edges, baselines "
        f"included, in {took:.1f} s"
    )

    value, began = np.zeros(hosts + 1), time.perf_counter()
    for _ in range(TIMED_SWEEPS):
        value = np.array([zero_sum(game.losses(s, value)).value for s in range(hosts + 1)])
    each = (time.perf_counter() - began) / TIMED_SWEEPS
    # The block programs make the very same sweeps, so they can count the rest.
    moves, sweeps = Moves(game), TIMED_SWEEPS
    while np.abs(value - found.value).max() > ACCURACY:
        value, sweeps = solve.sweep(moves, value).value, sweeps + 1
    print(
        f"Value iteration with linprog per state: {each:.1f} s a sweep ({TIMED_SWEEPS} timed) and "
        f"{sweeps} sweeps to within {ACCURACY:g} (counted), so about {each * sweeps:.0f} s, "
        f"{each * sweeps / took:.0f} times as long"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--edges", type=int, default=10_000)
    losses()
    speed(**vars(parser.parse_args()))
