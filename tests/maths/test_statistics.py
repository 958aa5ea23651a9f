import numpy as np
import pytest
from scipy import stats

from firstsight.maths.statistics import paired


def test_normal_differences_get_a_t_test():
    first, second = [0.91, 0.93, 0.92, 0.95, 0.94], [0.88, 0.89, 0.87, 0.89, 0.87]
    found = paired(first, second)
    # The mean difference is 0.05 and its standard error 0.01 / sqrt(2).
    assert found.p == pytest.approx(2 * stats.t.sf(5 * np.sqrt(2), 4))
    assert (found.test, found.verdict) == ("t-test", "better")
    assert paired(second, first).verdict == "worse"


@pytest.mark.parametrize(("pairs", "verdict"), [(5, "too few pairs"), (8, "better")])
def test_skewed_differences_get_wilcoxon_which_needs_eight_pairs(pairs, verdict):
    found = paired([*range(1, pairs), 1000], [0] * pairs)
    assert (found.test, found.verdict) == ("Wilcoxon", verdict)
    assert found.p == pytest.approx(2 / 2**pairs)


def test_one_pair_and_equal_figures_prove_nothing():
    assert paired([1], [0]).verdict == "too few pairs"
    assert paired([1] * 9, [1] * 9).verdict == "no clear difference"
