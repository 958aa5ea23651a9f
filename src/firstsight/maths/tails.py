"""How surprising a high value is, judged from a sample of ordinary ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TRUSTED = 12
"""A tail is read off the sample while this many values lie beyond it, and extrapolated after."""
OVERSHOOT, RISK = 1.5, 0.05


@dataclass(frozen=True)
class Tail:
    """Turns a value into its surprise: -ln of the share of ordinary values that are as high.

    Past the sample's end the tail goes on as an exponential one, so that values which no ordinary
    row reached are still ranked among themselves instead of tying at the smallest p-value.
    """

    knots: Floats
    """Two rows: increasing values, and the surprise of each. The last step sets the slope."""

    @classmethod
    def fit(cls, sample: Floats, least_scale: float = 0.0) -> Self:
        """`least_scale` is a prior: one nat of surprise takes at least this much beyond the end."""
        ordered = np.sort(sample[np.isfinite(sample)]).astype(np.float64)
        if not len(ordered):
            ordered = np.zeros(1)
        n = len(ordered)
        beyond = np.geomspace(n, min(TRUSTED, (n + 1) // 2), 128).round().astype(int)
        values = np.unique(ordered[n - beyond])
        at_least = n - np.searchsorted(ordered, values, "left")
        above = ordered[ordered > values[-1]] - values[-1]
        typical = np.median(above) / np.log(2) if len(above) else 0.0
        scale = max(typical, least_scale, 0.05 * ordered.std(), 1e-9)
        surprise = np.log(n / at_least)
        next_one = np.log(n / max(min(len(above), at_least[-1]), 1)) + 1
        return cls(np.array([[*values, values[-1] + scale], [*surprise, next_one]]))

    def surprise(self, values: Floats) -> Floats:
        x, y = self.knots
        past = np.maximum(values - x[-1], 0) / (x[-1] - x[-2])
        # Below the sample too the order is kept, so that no ranking is lost to ties.
        below = np.tanh(np.minimum(values - x[0], 0) / (x[-1] - x[0])) / 10
        result: Floats = np.interp(values, x, y) + past + below
        return result


def threshold(scores: Floats, rate: float) -> float:
    """The lowest of `scores` that a new ordinary row exceeds with a chance of at most `rate`.

    With too few rows for the rate, this is the highest score.
    """
    beyond = max(int(rate * (len(scores) + 1) - 1), 0)
    return float(np.sort(scores)[::-1][min(beyond, len(scores) - 1)])


def cautious_threshold(scores: Floats, rate: float) -> float:
    """As `threshold`, but higher where the sample is so small that luck could overshoot the rate.

    The chance that the true rate is over `OVERSHOOT` times `rate` is at most `RISK`, as far as the
    sample reaches.
    """
    from scipy.special import bdtr

    counts = np.arange(int(rate * len(scores)) + 1)
    safe = int((bdtr(counts, len(scores), min(OVERSHOOT * rate, 1)) <= RISK).sum())
    return max(threshold(scores, rate), float(np.sort(scores)[-max(safe, 1)]))


def most_accurate(scores: Floats, attack: NDArray[np.bool_]) -> float:
    """The threshold that gets most rows right, midway between the scores on either side of it."""
    values, place = np.unique(scores, return_inverse=True)
    gain = np.cumsum(np.bincount(place, np.where(attack, -1, 1)))
    best = int(gain.argmax())
    return float(values[best : best + 2].mean())


def blurred_threshold(scores: Floats, allowed: float, sizes: Floats, blur: float) -> float:
    """The score above which lumps of these `sizes` are expected to add up to `allowed`.

    Flows come in conversations, and one conversation can outweigh all that is allowed. Next time
    its like will score a little higher or lower, so each score is blurred (logistically, by
    `blur`) before the lumps above the threshold are summed.
    """
    low, high = scores.min() - 20 * blur, scores.max() + 40 * blur
    for _ in range(50):
        middle = (low + high) / 2
        expected = (sizes * (1 + np.tanh((scores - middle) / (2 * blur))) / 2).sum()
        low, high = (middle, high) if expected > allowed else (low, middle)
    return float(high)
