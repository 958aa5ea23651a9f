"""The game's rules and the learning loop, compiled: a batch of 16 is all overhead in PyTorch.

Nothing here checks bounds. `Learner` makes the arrays and vouches for their shapes.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from firstsight.maths.compiling import compiled

Array = NDArray[Any]

RIGHT, WRONG = 10.0, -1.0
ADAM_DECAY = 0.999
UPDATES, STEPS, STORED = range(3)
"""Places in `Brain.counts`."""


class Net(NamedTuple):
    """Two ReLU layers and a linear one, as views of one flat array."""

    flat: Array
    w1: Array
    b1: Array
    w2: Array
    b2: Array
    w3: Array
    b3: Array


class Layers(NamedTuple):
    """A batch on its way through a `Net`, forwards or back."""

    x: Array
    h1: Array
    h2: Array
    q: Array


class Rates(NamedTuple):
    adam: bool
    learning_rate: float
    momentum: float
    l2: float
    clip: float
    smoothing: float
    discount: float
    unit: float


class Replay(NamedTuple):
    state: Array
    action: Array
    reward: Array
    following: Array
    ended: Array


class Brain(NamedTuple):
    online: Net
    target: Net
    gradient: Net
    velocity: Array
    squares: Array
    counts: Array
    now: Layers
    later: Layers
    errors: Layers
    single: Layers
    picks: Array


@register_jitable
def judge(right: bool, steps: int, cap: int) -> tuple[float, bool, bool]:
    """An answer's reward, whether it ends the episode, and whether the cap cuts it short."""
    return (RIGHT if right else WRONG), not right, right and steps >= cap


@register_jitable
def _copy(source: Array, into: Array) -> None:
    for at in range(len(source)):
        into[at] = source[at]


@register_jitable
def _flushed(value: np.float32, least: float) -> np.float32:
    """A dead unit's numbers decay until they are subnormal, and arithmetic on those is slow."""
    return value if abs(value) > np.float32(least) else np.float32(0)


@register_jitable
def _layer(x: Array, weight: Array, bias: Array, out: Array, floor: float) -> None:
    np.dot(x, weight, out)
    for row in range(len(out)):
        for at in range(len(bias)):
            value = out[row, at] + bias[at]
            out[row, at] = value if value > np.float32(floor) else np.float32(floor)


@compiled
def _forward(net: Net, batch: Layers) -> None:
    _layer(batch.x, net.w1, net.b1, batch.h1, 0.0)
    _layer(batch.h1, net.w2, net.b2, batch.h2, 0.0)
    _layer(batch.h2, net.w3, net.b3, batch.q, -np.inf)


@register_jitable
def _slopes(x: Array, error: Array, weight: Array, bias: Array) -> None:
    np.dot(x.T, error, weight)
    bias[:] = 0
    for row in range(len(error)):
        for at in range(len(bias)):
            bias[at] += error[row, at]


@register_jitable
def _back(error: Array, weight: Array, active: Array, out: Array) -> None:
    np.dot(error, weight.T, out)
    for row in range(len(out)):
        for at in range(out.shape[1]):
            out[row, at] *= np.float32(active[row, at] > 0)


@compiled
def _descend(brain: Brain, rates: Rates) -> None:
    """One step of the optimiser, given the loss's slope at the outputs in `errors.q`."""
    net, slope, now, errors = brain.online, brain.gradient, brain.now, brain.errors
    _back(errors.q, net.w3, now.h2, errors.h2)
    _back(errors.h2, net.w2, now.h1, errors.h1)
    _slopes(now.h2, errors.q, slope.w3, slope.b3)
    _slopes(now.h1, errors.h2, slope.w2, slope.b2)
    _slopes(now.x, errors.h1, slope.w1, slope.b1)
    brain.counts[UPDATES] += 1
    weights, slopes, velocity, squares = net.flat, slope.flat, brain.velocity, brain.squares
    shrink = np.float32(min(1.0, rates.clip / (np.sqrt(np.dot(slopes, slopes)) + 1e-6)))
    l2, momentum = np.float32(rates.l2), np.float32(rates.momentum)
    if rates.adam:
        done, fresh = float(brain.counts[UPDATES]), np.float32(1 - rates.momentum)
        rate = np.float32(rates.learning_rate / (1 - rates.momentum**done))
        unbias = np.float32(1 / (1 - ADAM_DECAY**done))
        for at in range(len(weights)):
            g = slopes[at] * shrink + l2 * weights[at]
            velocity[at] = _flushed(momentum * velocity[at] + fresh * g, 1e-18)
            square = squares[at] + np.float32(1 - ADAM_DECAY) * (g * g - squares[at])
            squares[at] = _flushed(square, 1e-30)
            weights[at] -= rate * velocity[at] / (np.sqrt(squares[at] * unbias) + np.float32(1e-8))
    else:
        rate = np.float32(rates.learning_rate)
        for at in range(len(weights)):
            g = slopes[at] * shrink + l2 * weights[at]
            velocity[at] = _flushed(momentum * velocity[at] + g, 1e-18)
            weights[at] -= rate * velocity[at]
    target, smoothing = brain.target.flat, np.float32(rates.smoothing)
    for at in range(len(weights)):
        target[at] += smoothing * (weights[at] - target[at])


@compiled
def seed_thread(seed: int) -> None:
    """Compiled code has a generator for each thread, apart from NumPy's."""
    np.random.seed(seed)


@compiled
def supervise(brain: Brain, rates: Rates, x: Array, wanted: Array, order: Array) -> float:
    """An epoch of regression on both actions' values. Returns its mean loss."""
    now, size, loss = brain.now, len(brain.picks), 0.0
    batches = -(-len(order) // size)
    for batch in range(batches):
        for row in range(size):
            brain.picks[row] = order[(batch * size + row) % len(order)]
            _copy(x[brain.picks[row]], now.x[row])
        _forward(brain.online, now)
        for row in range(size):
            for action in range(2):
                miss = now.q[row, action] - wanted[brain.picks[row], action]
                brain.errors.q[row, action] = miss / size
                loss += miss * miss / 2
        _descend(brain, rates)
    return loss / (batches * size)


@compiled
def rehearse(brain: Brain, rates: Rates, replay: Replay, updates: int) -> None:
    """Double Q-learning: the online network picks the next action, and the target one values it."""
    now, later, errors, picks = brain.now, brain.later, brain.errors, brain.picks
    held = min(brain.counts[STORED], len(replay.action))
    for _ in range(updates):
        for row in range(len(picks)):
            picks[row] = int(np.random.random() * held)
            _copy(replay.state[picks[row]], now.x[row])
            _copy(replay.following[picks[row]], later.x[row])
        _forward(brain.online, now)
        _forward(brain.online, Layers(later.x, later.h1, later.h2, errors.q))
        _forward(brain.target, later)
        for row, pick in enumerate(picks):
            wanted = replay.reward[pick] / rates.unit
            if not replay.ended[pick]:
                wanted += rates.discount * later.q[row, int(errors.q[row, 1] > errors.q[row, 0])]
            action = int(replay.action[pick] != 0)
            errors.q[row, action] = (now.q[row, action] - wanted) / len(picks)
            errors.q[row, 1 - action] = 0
        _descend(brain, rates)


@compiled
def remember(
    counts: Array, replay: Replay, state: Array, action: bool, answer: bool, following: Array
) -> None:
    """Store what came of an action, in place of the oldest memory."""
    at = counts[STORED] % len(replay.action)
    counts[STORED] += 1
    _copy(state, replay.state[at])
    _copy(following, replay.following[at])
    replay.action[at] = action
    replay.reward[at], replay.ended[at], _ = judge(action == answer, 0, 1)


@compiled
def play(
    brain: Brain,
    rates: Rates,
    replay: Replay,
    game: tuple[Array, Array, Array, int],
    epsilon: tuple[float, float, float],
    log: Array,
) -> None:
    """Play an episode for each row of `log`, and write its reward and its steps there."""
    (x, answers, order, cap), (start, decay, floor) = game, epsilon
    counts, single = brain.counts, brain.single
    for episode in range(len(log)):
        total, steps, over = 0.0, 0, False
        while not over:
            step = counts[STEPS]
            row, following = order[step % len(order)], order[(step + 1) % len(order)]
            if np.random.random() < max(floor, start * (1 - decay) ** float(step)):
                action = np.random.random() < 0.5
            else:
                _copy(x[row], single.x[0])
                _forward(brain.online, single)
                action = single.q[0, 1] > single.q[0, 0]
            counts[STEPS] += 1
            steps += 1
            reward, ended, cut = judge(action == answers[row], steps, cap)
            total, over = total + reward, ended or cut
            remember(counts, replay, x[row], action, answers[row], x[following])
            if counts[STORED] >= len(brain.picks):
                rehearse(brain, rates, replay, 1)
        log[episode, 0], log[episode, 1] = total, steps
