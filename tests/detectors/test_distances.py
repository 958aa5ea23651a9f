"""`neighbours` and `mixture` against plain arithmetic."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from firstsight import detectors
from firstsight.detectors.mixture import _estimated
from firstsight.detectors.neighbours import _search
from firstsight.features.rows import Column, Lesson, Rows


@pytest.mark.parametrize("width", [7, 4000])
def test_the_search_agrees_with_numpy_however_wide_the_rows(width):
    cells, known = np.random.default_rng(0).integers(256, size=(2, 40, width), dtype=np.uint8)
    apart = np.abs(cells[:, None].astype(int) - known)
    expected = (apart.clip(max=16) + apart // 8).sum(2).min(1)
    np.testing.assert_array_equal(_search(cells, known.T.copy())[0], expected)


def test_one_cluster_gives_the_mahalanobis_distance():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 4)) @ random.normal(size=(4, 4))
    view = _estimated(x, np.zeros(500, int), np.arange(4), 0)
    inverse = np.linalg.inv(np.cov(x.T, bias=True))
    expected = cdist(x, [x.mean(0)], "mahalanobis", VI=inverse)[:, 0] ** 2
    np.testing.assert_allclose(view.fits(x)[1], expected)


def test_the_mixture_sees_every_column_of_a_wide_table():
    width = 400
    values = np.random.default_rng(0).normal(10, 1, (200, width)).astype(np.float32)
    rows = Rows(tuple(Column(name=str(at)) for at in range(width)), values)
    mixture = detectors.create("mixture", {"clusters": 1})
    mixture.fit(Lesson(rows, np.zeros(200, np.int32), rows[:0]), 0)
    each_raised = Rows(rows.columns, values[0] + 100 * np.eye(width, dtype=np.float32))
    assert (mixture.score(each_raised) > mixture.score(rows[:1])).all()
