"""The attack graph: a foothold per asset, and an edge per flaw within its reach, known or not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from firstsight.defence.game import Edge, Game, Stage
from firstsight.defence.network import INTERNET, Asset, Countermeasure, Network, Service


def build(network: Network) -> Game:
    """State 0 is the Internet and state `i + 1` is `network.assets[i]`, reachable or not."""
    states = [INTERNET, *(asset.name for asset in network.assets)]
    number = {name: state for state, name in enumerate(states)}
    goals = {asset.name for asset in network.assets if asset.goal}
    into = {
        (asset.name, service.port): list(attacks(network, asset, service, number[asset.name]))
        for asset in network.assets
        for service in asset.services
    }
    edges: dict[str, list[Edge]] = defaultdict(list)
    for source, asset, service in network.links():
        if source not in goals:
            edges[source] += into[asset.name, service.port]
    measures: dict[str, list[Countermeasure]] = defaultdict(list)
    for measure in network.measures():
        measures[measure.asset].append(measure)
    stages = []
    for state, name in enumerate(states):
        reached = dict.fromkeys(edge.asset for edge in edges[name])
        ahead = [measure for asset in reached for measure in measures[asset]]
        own = [measure for measure in measures[name] if measure.action == "isolate"]
        stages.append(stage(state, edges[name], ahead, own))
    goal_value = np.array([0.0, *(asset.value * asset.goal for asset in network.assets)])
    return Game(states, network.discount, goal_value, stages)


def attacks(network: Network, asset: Asset, service: Service, target: int) -> Iterator[Edge]:
    """The edges into one service."""
    flaws: list[tuple[str | None, float, float]]
    flaws = [(flaw.id, flaw.impact, flaw.probability) for flaw in service.vulnerabilities]
    for flaw, impact, chance in [
        *flaws,
        (None, network.unknown_impact, network.unknown_probability),
    ]:
        yield Edge(
            f"{flaw or 'unknown flaw'} on {asset.name} {service.port}",
            target, impact * asset.value, chance, flaw is None, asset.name, service.port, flaw,
        )  # fmt: skip


def bears(measure: Countermeasure, edge: Edge) -> bool:
    """Whether a measure at the edge's target can catch it. No patch catches an unknown flaw."""
    return (
        measure.asset == edge.asset
        and measure.service in (None, edge.service)
        and measure.vulnerability in (None, edge.vulnerability)
        and not (edge.unknown and measure.action == "patch")
    )


def stage(
    state: int,
    edges: Sequence[Edge],
    ahead: Sequence[Countermeasure],
    own: Sequence[Countermeasure] = (),
) -> Stage:
    """Keep the measures `ahead` that bear on an edge. Those of `own` cut every edge out."""
    at: dict[str, list[Countermeasure]] = defaultdict(list)
    for measure in ahead:
        at[measure.asset].append(measure)
    found: dict[int, tuple[int, Countermeasure]] = {}
    bearings = []
    for row, edge in enumerate(edges):
        for measure in (*(m for m in at[edge.asset] if bears(m, edge)), *own):
            column, _ = found.setdefault(id(measure), (len(found), measure))
            bearings.append((row, column))
    return Stage(state, edges, [measure for _, measure in found.values()], bearings)
