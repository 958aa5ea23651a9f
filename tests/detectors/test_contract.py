"""What every detector must do. A new one joins by being in the registry."""

from functools import cache

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from made import table
from made_resnet import tiny_resnet
from sklearn.metrics import roc_auc_score

from firstsight import detectors
from firstsight.errors import FirstsightError
from firstsight.features.encoding import columns_of, encode
from firstsight.features.rows import Lesson, Rows
from firstsight.synthetic.vectors import attack_vectors

FEW = {"epochs": 10, "length": 3}
QUICK = {
    "autoencoder": {"steps": 300},
    **dict.fromkeys(("lstm", "predictor", "cnn-lstm", "bilstm"), FEW),
    "resnet": {"epochs": 4, "code_steps": 100},
}
"""Settings that keep the suite short."""
COLUMNS = columns_of(table(600))
RUN = 10

pytestmark = pytest.mark.parametrize("name", detectors.REGISTRY)


@pytest.fixture(scope="module", autouse=True)
def _offline_resnet(tmp_path_factory):
    QUICK["resnet"]["weights"] = tiny_resnet(tmp_path_factory.mktemp("resnet"))


def rows_of(frame):
    return encode(frame.with_columns(host=pl.int_range(pl.len()) // RUN), COLUMNS, "host")


def fit(name, seed=0, attacks=100):
    rows = rows_of(pl.concat([table(600), table(attacks, seed=1, odd=True)]))
    family = (np.arange(len(rows)) >= 600).astype(np.int32)
    detector = detectors.create(name, QUICK.get(name))
    detector.fit(Lesson(rows, family, attack_vectors(rows, family, 600, seed)), seed)
    return detector


fitted = cache(fit)
EXAM = rows_of(pl.concat([table(100, seed=2), table(100, seed=3, odd=True)]))


def test_higher_is_more_suspicious(name):
    assert roc_auc_score(np.arange(200) >= 100, fitted(name).score(EXAM)) > 0.95


def test_it_learns_without_labels(name):
    if name == "logistic":
        pytest.skip("synthetic attacks lie on every side of the baseline, so no line parts them")
    assert roc_auc_score(np.arange(200) >= 100, fit(name, attacks=0).score(EXAM)) > 0.8


def test_a_seed_repeats(name):
    np.testing.assert_array_equal(fit(name).score(EXAM), fitted(name).score(EXAM))


def test_it_survives_saving(name):
    arrays = {key: np.asarray(value, order="C") for key, value in fitted(name).arrays().items()}
    loaded = detectors.create(name, fitted(name).settings.model_dump(mode="json"))
    loaded.restore(safetensors.numpy.load(safetensors.numpy.save(arrays)))
    np.testing.assert_array_equal(loaded.score(EXAM), fitted(name).score(EXAM))


def test_batch_size_changes_nothing(name):
    pieces = [fitted(name).score(EXAM[low : low + RUN]) for low in range(0, len(EXAM), RUN)]
    np.testing.assert_allclose(np.concatenate(pieces), fitted(name).score(EXAM), atol=1e-8)
    assert fitted(name).score(EXAM[:1]) == pytest.approx(pieces[0][0])
    assert fitted(name).score(EXAM[:0]).shape == (0,)


def test_missing_unseen_and_infinite_values_get_a_score(name):
    strange = pl.DataFrame(
        {
            "packets": [None, 1e300, -5],
            "size": [float("nan"), float("inf"), float("-inf")],
            "wait": [None, 0, 0],
            "proto": [None, "sctp", ""],
            "port": [None, 0, 70000],
        },
        strict=False,
    )
    scores = fitted(name).score(rows_of(strange))
    assert scores.shape == (3,)
    assert np.isfinite(scores).all()


def test_it_learns_from_gaps_and_constants(name):
    gappy = table(200).with_columns(wait=pl.lit(None, pl.Float64), port=7)
    rows = encode(gappy.with_columns(pl.col("size").shift(20)), COLUMNS)
    family = np.zeros(len(rows), np.int32)
    detector = detectors.create(name, QUICK.get(name))
    detector.fit(Lesson(rows, family, attack_vectors(rows, family, 200, 0)), 0)
    assert np.isfinite(detector.score(Rows(COLUMNS, EXAM.values))).all()


def test_a_mistyped_setting_is_an_error(name):
    with pytest.raises(FirstsightError, match=f"{name}.lerning_rate"):
        detectors.create(name, {"lerning_rate": 1})
