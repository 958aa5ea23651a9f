"""A seeded office and cloud network with planted attacks. It makes flow records, never packets.

Its addresses are private, or reserved for documentation, benchmarks and future use.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from firstsight.errors import FirstsightError
from firstsight.synthetic.simulator import attacks, cloud, office
from firstsight.synthetic.simulator.attacks import Attack
from firstsight.synthetic.simulator.network import HOME, Network
from firstsight.synthetic.simulator.sensor import Sensor
from firstsight.synthetic.simulator.zeek import write_zeek

__all__ = ["Attack", "Simulation", "simulate", "write_zeek"]

FEWEST_HOSTS, MOST_HOSTS = 8, 5_000
MOST_HOST_DAYS = 50_000


@dataclass(frozen=True)
class Simulation:
    """Flows in the order of a log. `label` is "benign" or an attack's name."""

    baseline: pl.DataFrame
    """The first days, with no attack."""
    exam: pl.DataFrame
    """The days that follow, from a Thursday on."""
    attacks: list[Attack]
    home: list[str]
    """The network's own address ranges."""
    scanner: str | None
    """The address of the authorised vulnerability scanner, if there is one."""


def simulate(
    hosts: int = 30, baseline_days: int = 3, days: int = 2, seed: int = 0, *, scanner: bool = False
) -> Simulation:
    """Simulate `hosts` workstations and their servers, then plant four attacks in the last `days`.

    With `scanner`, an authorised vulnerability scanner first runs in the exam. It is benign, and
    only an allow-list can know that.
    """
    if not FEWEST_HOSTS <= hosts <= MOST_HOSTS:
        raise FirstsightError(f"a simulation has {FEWEST_HOSTS} to {MOST_HOSTS:,} hosts")
    if min(baseline_days, days) < 1:
        raise FirstsightError("a simulation needs at least one day of baseline and one of exam")
    if hosts * (baseline_days + days) > MOST_HOST_DAYS:
        raise FirstsightError(f"a simulation's hosts times days is at most {MOST_HOST_DAYS:,}")
    if seed < 0:
        raise FirstsightError("a simulation's seed cannot be negative")

    net = Network(np.random.default_rng(seed), hosts, baseline_days, days)
    sensor = Sensor(net)
    for activity in (*office.ACTIVITIES, *cloud.ACTIVITIES):
        activity(net, sensor)
    planted = attacks.plant(net, sensor)
    if scanner:
        office.audit(net, sensor)

    flows = sensor.log()
    in_exam = pl.col("start") >= net.clock(net.exam)
    return Simulation(
        baseline=flows.filter(~in_exam),
        exam=flows.filter(in_exam),
        attacks=planted,
        home=list(HOME),
        scanner=net.names[net.scanner] if scanner else None,
    )
