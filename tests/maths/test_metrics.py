import numpy as np
import pytest
from sklearn import metrics as sk

from firstsight.maths import metrics


def sample(rows, seed, decimals=1):
    random = np.random.default_rng(seed)
    attack = random.random(rows) < 0.3
    return attack, random.normal(1.5 * attack).round(decimals)


def by_library(attack, scores, rate):
    alert = scores > 0.8
    false, true, _ = sk.roc_curve(attack, scores, drop_intermediate=False)
    return {
        "accuracy": sk.accuracy_score(attack, alert),
        "precision": sk.precision_score(attack, alert),
        "recall": sk.recall_score(attack, alert),
        "f1": sk.f1_score(attack, alert),
        "false_alarm_rate": alert[~attack].mean(),
        "roc_auc": sk.roc_auc_score(attack, scores),
        "pr_auc": sk.average_precision_score(attack, scores),
        "recall_at_rate": true[false <= rate].max(),
    }


@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("seed", range(3))
def test_metrics_and_curves_agree_with_scikit_learn(seed, decimals):
    attack, scores = sample(400, seed, decimals)
    expected = by_library(attack, scores, 0.05)
    assert metrics.measure(attack, scores, scores > 0.8, 0.05) == pytest.approx(expected)
    curves = metrics.curves(attack, scores)
    area = np.trapezoid(curves.recall, curves.false_alarm_rate)
    assert area == pytest.approx(expected["roc_auc"])
    assert np.diff(curves.recall) @ curves.precision[1:] == pytest.approx(expected["pr_auc"])


def test_a_constant_score_catches_nothing_at_a_low_rate():
    attack = np.arange(10) < 3
    found = metrics.measure(attack, np.zeros(10), np.zeros(10, bool), 0.1)
    assert (found["roc_auc"], found["pr_auc"], found["recall_at_rate"]) == (0.5, 0.3, 0)
    assert np.isnan(found["precision"])


def test_one_class_leaves_ranking_undefined():
    found = metrics.measure(np.ones(4, bool), np.arange(4.0), np.arange(4) > 0, 0.1)
    assert found["recall"] == 0.75
    assert np.isnan([found[n] for n in ("roc_auc", "pr_auc", "false_alarm_rate")]).all()


def test_the_bootstrap_spreads_like_a_resampling_of_rows():
    attack, scores = sample(500, 0, 9)
    draws = metrics.bootstrap(attack, scores, scores > 0.8, 0.05, seed=1)
    picks = np.random.default_rng(2).integers(500, size=(100, 500))
    slow = [by_library(attack[pick], scores[pick], 0.05) for pick in picks]
    for name, values in draws.items():
        expected = np.array([one[name] for one in slow])
        assert len(values) == 1000
        assert values.mean() == pytest.approx(expected.mean(), abs=0.4 * expected.std())
        assert values.std() == pytest.approx(expected.std(), rel=0.25)
    assert metrics.interval(np.array([*range(1001), np.nan])) == pytest.approx((25, 975))
