import numpy as np
import pytest

from firstsight.defence.bandit import Arm, always_work, project, solve
from firstsight.errors import FirstsightError


def test_a_rising_reward_makes_passing_pay():
    found = solve([Arm([1, 10])], 0.5)
    assert (found.myopic.mover, found.passing) == (1, 2.5)
    assert not found.myopic_is_equilibrium
    assert not found.cooperation
    # Indifference needs W = 2 = (10 s + (1 - s)) / 2.
    assert found.equilibrium == pytest.approx((1, 2))
    assert found.first_move == pytest.approx({"pass": 2 / 3, "arm 1": 1 / 3})


def test_a_rising_reward_can_put_the_second_player_ahead():
    found = solve([Arm([1, 3])], 0.5)
    assert found.equilibrium == (1, 1.5)
    assert not found.first_player_leads


def test_myopic_play_can_fail_the_team():
    found = solve([Arm([1, 10]), Arm([2])], 0.5)
    assert (sum(found.myopic), found.team_best) == (5, 6.5)
    assert not found.myopic_is_best_for_team


def random_arms(rng, order):
    sizes = rng.integers(1, 4, rng.integers(1, 4))
    return [Arm(order(rng.uniform(0, 9, size).tolist()), rng.uniform(0.05, 1)) for size in sizes]


def test_falling_rewards_make_myopic_play_right_and_the_first_player_lead():
    rng = np.random.default_rng(0)
    for _ in range(300):
        found = solve(random_arms(rng, lambda r: sorted(r)[::-1]), rng.uniform(0.05, 0.99))
        assert found.myopic_is_equilibrium
        assert found.myopic_is_best_for_team
        assert found.first_player_leads


def test_any_rewards_have_an_equilibrium_within_the_teams_best():
    rng = np.random.default_rng(1)
    for _ in range(300):
        found = solve(random_arms(rng, list), rng.uniform(0, 0.99))
        assert sum(found.first_move.values()) == pytest.approx(1)
        assert sum(found.equilibrium) <= found.team_best * (1 + 1e-9)


def test_the_cooperation_condition_agrees_with_the_solver():
    rng, answers = np.random.default_rng(2), []
    for _ in range(2000):
        steps, (share, p, discount) = int(rng.integers(1, 8)), rng.uniform(0.01, 0.99, 3)
        answers.append(always_work(steps, share, p, discount))
        assert solve([project(steps, share, p)], discount).cooperation == answers[-1]
    assert 0.2 < np.mean(answers) < 0.8


@pytest.mark.parametrize(
    ("share", "p", "works"),
    [(1, 0.30355, True), (1, 0.30365, False), (0.5, 1, True), (0.5, 0.01, True)],
)
def test_known_projects(share, p, works):
    assert solve([project(3, share, p)], 0.9).cooperation == works


@pytest.mark.parametrize(
    ("arms", "discount"),
    [
        ([], 0.5),
        ([Arm([1])], 1),
        ([Arm([np.nan])], 0.5),
        ([Arm([1], 0)], 0.5),
        ([Arm([1])] * 40, 0),
    ],
)
def test_refusals(arms, discount):
    with pytest.raises(FirstsightError):
        solve(arms, discount)
