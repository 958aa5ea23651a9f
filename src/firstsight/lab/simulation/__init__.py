"""`defend simulate`: cooperating, independent, static and random defence, against attackers."""

from firstsight.lab.simulation.comparison import Simulation, simulate

__all__ = ["Simulation", "simulate"]
