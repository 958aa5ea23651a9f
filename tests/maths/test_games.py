import numpy as np
import pytest
from pytest import approx

from firstsight.maths.games import stackelberg, zero_sum


@pytest.mark.parametrize(
    ("payoff", "rows", "columns", "value"),
    [
        ([[0, -1, 1], [1, 0, -1], [-1, 1, 0]], [1 / 3] * 3, [1 / 3] * 3, 0),
        ([[-2, 3], [3, -4]], [7 / 12, 5 / 12], [7 / 12, 5 / 12], 1 / 12),
        ([[4, 2, 5], [1, 0, 9]], [1, 0], [0, 1, 0], 2),
        ([[-7]], [1], [1], -7),
    ],
    ids=["rock-paper-scissors", "odd-or-even", "saddle", "no-choice"],
)
def test_known_zero_sum_games(payoff, rows, columns, value):
    solved = zero_sum(payoff)
    assert (list(solved.rows), list(solved.columns)) == (approx(rows), approx(columns))
    assert solved.value == approx(value)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_nobody_gains_by_deviating_and_commitment_adds_nothing(scale):
    random = np.random.default_rng(0)
    for _ in range(10):
        payoff = random.integers(-5, 6, random.integers(1, 7, 2))
        rows, columns, value = zero_sum(payoff * scale)
        assert (rows @ payoff).min() == approx(value / scale, abs=1e-7)
        assert (payoff @ columns).max() == approx(value / scale, abs=1e-7)
        led = stackelberg(payoff * scale, -payoff * scale)
        assert led.value / scale == approx(value / scale, abs=1e-7)


def test_a_leader_gains_by_committing_to_a_mix():
    # The first row dominates and earns 2. An even mix draws the follower to the second column.
    solved = stackelberg([[2, 4], [1, 3]], [[1, 0], [0, 1]])
    assert [*solved.rows, *solved.columns, solved.value] == approx([0.5, 0.5, 0, 1, 3.5])


def test_a_follower_never_plays_a_dominated_answer():
    assert stackelberg([[1, 9], [2, 9]], [[1, 0], [1, 0]]).value == approx(2)


@pytest.mark.parametrize("payoff", [[], [[]], [1, 2], [[np.nan]]])
def test_payoffs_must_be_a_finite_matrix(payoff):
    with pytest.raises(ValueError, match="matrix"):
        zero_sum(payoff)
