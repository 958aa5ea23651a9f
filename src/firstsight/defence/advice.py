"""What to do about one incident: its place in the attack graph, and each action's expected loss."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from firstsight import addresses, words
from firstsight.defence import graph, rules
from firstsight.defence.game import START, Stage
from firstsight.defence.network import Asset, Countermeasure, Network, Service
from firstsight.defence.plan import NEVER, Plan
from firstsight.incidents.incident import Advice, Incident
from firstsight.maths.tails import Floats

MOST = 5
UNPLACED = "not in the model"
REAL_AT_THRESHOLD = 0.02
"""Ordinary traffic reaches the threshold every day, so few incidents that just pass it are real."""
SUREST = 0.95
PEER_CATCH = 0.5
"""An attacker whose address is blocked may have another."""


@dataclass(frozen=True)
class _Scene:
    """An incident in the game's terms."""

    plan: Plan
    incident: Incident
    host: str
    asset: Asset
    known: bool
    """Whether `asset` is the model's, or a typical one that stands in for the host."""
    real: float
    state: int
    stage: Stage
    """The attacks that the incident points to, and the measures at its foothold."""
    losses: Floats
    """If it is real: the loss after each of the stage's moves, against the worst such attack."""

    @property
    def foothold(self) -> str:
        return self.plan.game.states[self.state] if self.known else UNPLACED

    @property
    def waiting(self) -> float:
        return self.real * float(self.losses[0])


def belief(score: float, threshold: float) -> float:
    """The chance that an incident is real. A score is a surprise: a point is e times the odds."""
    odds = REAL_AT_THRESHOLD / (1 - REAL_AT_THRESHOLD) * math.exp(min(score - threshold, 50))
    return min(odds / (1 + odds), SUREST)


def advise(plan: Plan, incident: Incident, threshold: float) -> list[Advice]:
    """At most five actions, by rising expected loss: waiting, and those that beat it.

    `threshold` is the score above which incidents are raised. Rows of a table get no advice.
    """
    if incident.host is None:
        return []
    scene = _place(plan, incident, incident.host, belief(incident.score, threshold))
    weighed = [*_block_peers(scene), *_measures(scene)]
    weighed += [] if incident.inbound else _contain(scene)
    options = [advice for advice in weighed if _allowed(scene, advice)]
    options.sort(key=lambda advice: (round(advice.expected_loss, 9), -advice.probability))
    better = [advice for advice in options if advice.expected_loss < scene.waiting - NEVER]
    wait = _wait(scene, options[0] if options else None)
    # When waiting wins, the runners-up are there for an analyst who finds that it is real.
    if not better:
        return [wait, *(a for a in options if a.expected_loss - a.cost < scene.waiting)][:MOST]
    return [*better[: MOST - 1], wait]


def _place(plan: Plan, incident: Incident, host: str, real: float) -> _Scene:
    network, game = plan.network, plan.game
    found = network.asset_at(host)
    asset = found or _typical(plan)
    own = game.states.index(asset.name)
    if incident.inbound:
        stage = _aimed(plan, incident, asset if found else _stranger(asset, host), own)
        state, held = START, 0.0
    else:
        state, stage = own, _onward(plan, incident, game.stage(own), found is not None)
        # The game counts what a foothold leads to. What it holds itself is at stake as well.
        held = asset.value * network.unknown_impact
    stages = [*game.stages[:state], stage, *game.stages[state + 1 :]]
    matrix = replace(game, stages=stages).losses(state, plan.value)
    losses = held + matrix.max(axis=0)
    return _Scene(plan, incident, host, asset, found is not None, real, state, stage, losses)


def _typical(plan: Plan) -> Asset:
    """The asset of middling value, goals apart."""
    assets = [asset for asset in plan.network.assets if not asset.goal] or plan.network.assets
    return sorted(assets, key=lambda asset: asset.value)[(len(assets) - 1) // 2]


def _stranger(like: Asset, host: str) -> Asset:
    return Asset.model_construct(name=host, addresses=[host], value=like.value)


def _aimed(plan: Plan, incident: Incident, asset: Asset, target: int) -> Stage:
    """The attacks on the incident's services, even if the model has no such service or path."""
    offered = {service.port: service for service in asset.services}
    services = [
        offered.get(port) or Service.model_construct(name=port, port=port)
        for port in incident.services or offered or [""]
    ]
    network = plan.network
    edges = [edge for s in services for edge in graph.attacks(network, asset, s, target)]
    return graph.stage(
        START, edges, _measures_of(network, asset.model_copy(update={"services": services}))
    )


def _measures_of(network: Network, asset: Asset) -> list[Countermeasure]:
    listed = [measure for measure in network.countermeasures if measure.asset == asset.name]
    return network.model_copy(update={"assets": [asset], "countermeasures": listed}).measures()


def _onward(plan: Plan, incident: Incident, stage: Stage, known: bool) -> Stage:
    """The edges to the incident's peers and services; failing those, all from the foothold."""
    touched = {asset.name for asset in map(plan.network.asset_at, incident.peers) if asset}
    toward = [edge for edge in stage.edges if edge.asset in touched]
    edges = [e for e in toward if e.service in incident.services] or toward or stage.edges
    name = plan.game.states[stage.state]
    others = [m for m in stage.measures if m.asset != name and (known or m.asset in touched)]
    return graph.stage(stage.state, edges, others)


def _measures(scene: _Scene) -> Iterator[Advice]:
    network, inbound = scene.plan.network, scene.incident.inbound
    for move, measure in enumerate(scene.stage.measures, 1):
        named = (a.addresses for a in network.assets if a.name == measure.asset)
        yield _advice(
            scene, measure, float(scene.losses[move]) - measure.cost,
            sources=[scene.host] if measure.action == "block" and not inbound else [],
            targets=[scene.host] if inbound else next(named),
            services=[measure.service] if measure.service and measure.action != "isolate" else [],
        )  # fmt: skip


def _contain(scene: _Scene) -> Iterator[Advice]:
    """Take the foothold away: isolate the host, or watch it if it must stay on the network."""
    network, asset = scene.plan.network, _stranger(scene.asset, scene.host)
    asset = asset.model_copy(update={"name": scene.asset.name}) if scene.known else asset
    measures = [m for m in _measures_of(network, asset) if m.action == "isolate"]
    if network.is_protected(asset):
        price = network.costs.watch
        watch = Countermeasure.model_construct(
            name=f"watch {asset.name}", action="watch", asset=asset.name,
            cost=price.cost + price.per_value * asset.value, catch=price.catch,
        )  # fmt: skip
        measures = [watch]
    for measure in measures:
        left = (1 - measure.catch) * float(scene.losses[0])
        if scene.asset.addresses != [scene.host]:  # of a pool, only this host is meant
            measure = measure.model_copy(update={"name": f"{measure.action} {scene.host}"})
        yield _advice(scene, measure, left, targets=[scene.host])


def _block_peers(scene: _Scene) -> Iterator[Advice]:
    """Cutting off outsiders costs a block's fixed price, since no service of ours goes down."""
    incident, network = scene.incident, scene.plan.network
    spared = addresses.networks([*network.protected, *rules.NEVER])
    if not incident.inbound:
        spared += addresses.networks(addresses.PRIVATE)
    peers = pl.Series(incident.peers, dtype=pl.String)
    kept = pl.select(addresses.within(pl.lit(addresses.numbers(peers)), spared)).to_series()
    outside = [peer for peer in peers.filter(~kept) if network.asset_at(peer) is None]
    if not outside:
        return
    covered = len(outside) / max(incident.peer_count, len(incident.peers))
    measure = Countermeasure.model_construct(
        name=f"block {words.listing(outside, 3)}",
        action="block",
        asset=scene.asset.name,
        cost=network.costs.block.cost,
        catch=min(PEER_CATCH, network.costs.block.catch) * covered,
    )
    ends = (outside, [scene.host]) if incident.inbound else ([scene.host], outside)
    # Outsiders stay on the Internet, free to try elsewhere.
    floor = scene.plan.game.discount * scene.plan.value[START] if incident.inbound else 0.0
    left = scene.losses[0] - measure.catch * (scene.losses[0] - floor)
    yield _advice(scene, measure, float(left), sources=ends[0], targets=ends[1])


def _advice(scene: _Scene, measure: Countermeasure, left: float, **scope: Any) -> Advice:
    """The cost is paid in any case; the loss that is `left` only if the incident is real."""
    loss, chance = measure.cost + scene.real * left, _chance(scene, measure.name)
    planned = f"The plan does this {chance:.0%} of the time there." if chance > NEVER else (
        "It answers this incident, and is not among the plan's routine moves."
    )  # fmt: skip
    reason = (
        f"{_setting(scene)} This costs {measure.cost:,.1f} and stops {measure.catch:.0%} of the "
        f"attacks that it covers: expected loss {loss:,.1f}, against {scene.waiting:,.1f} for "
        f"waiting. {planned}"
    )
    return Advice(
        action=measure.action, name=measure.name, state=scene.foothold, reason=reason,
        probability=chance, expected_loss=loss, cost=measure.cost, **scope,
    )  # fmt: skip


def _wait(scene: _Scene, best: Advice | None) -> Advice:
    chance = float(scene.plan.defender[scene.state][0]) if scene.known else 0.0
    reason = f"{_setting(scene)} Waiting costs nothing: expected loss {scene.waiting:,.1f}"
    if best:
        reason += f", against {best.expected_loss:,.1f} for the best action, {best.name}"
    if scene.known:
        reason += f". The plan waits {chance:.0%} of the time there"
    if scene.plan.network.is_protected(_stranger(scene.asset, scene.host)):
        reason += f". {scene.host} is protected, so cutting it off was not weighed"
    return Advice(
        action="wait", name="wait", state=scene.foothold, probability=chance, cost=0.0,
        reason=f"{reason}.", expected_loss=scene.waiting,
    )  # fmt: skip


def _chance(scene: _Scene, name: str) -> float:
    actions = scene.plan.actions(scene.state) if scene.known else []
    return float(sum(action["probability"] for action in actions if action["name"] == name))


def _setting(scene: _Scene) -> str:
    name = scene.asset.name
    if not scene.known:
        place = f"{scene.host} is not in the model, so it is valued like {name}, a typical asset."
    elif scene.incident.inbound:
        place = f"Outsiders are aiming at {name}."
    else:
        place = f"The attacker would hold {name}{', a goal' * scene.asset.goal}."
    return f"{place} By its score the incident is taken as {scene.real:.0%} likely to be real."


def _allowed(scene: _Scene, advice: Advice) -> bool:
    """Cutting off is advised only where it makes a rule that spares every protected address."""
    if advice.action not in rules.ENFORCEABLE:
        return True
    try:
        rules.rules_for(scene.incident.id, advice, scene.plan.network.protected)
    except rules.Refused:
        return False
    # Without targets, as for an asset that has no address, a block would stop too much.
    return bool(advice.targets)
