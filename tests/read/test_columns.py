import numpy as np
import polars as pl

from firstsight.read.columns import choose_features

ROWS = 300
RNG = np.random.default_rng(0)
KINDS = RNG.choice(["benign", "scan", "flood"], ROWS)
ATTACK = KINDS != "benign"


def choose(label, **columns):
    return choose_features(pl.DataFrame({"answer": label, **columns}), "answer")


def test_what_is_never_a_feature():
    columns = {
        "ID": RNG.random(ROWS),
        "n": RNG.permutation(ROWS) + 5.0,
        "digest": [f"{n:x}f" for n in RNG.integers(2**60, size=ROWS)],
        "peer": ["10.0.0.1", "fe80::1"] * (ROWS // 2),
        "when": ["2024-03-25 14:05:09"] * ROWS,
        "Stime": 1.7e9 + RNG.integers(9, size=ROWS),
        "blank": pl.Series([None] * ROWS, dtype=pl.Float64),
        "difficulty": RNG.integers(21, size=ROWS) * 1.0,
        "code": np.unique(KINDS, return_inverse=True)[1] * 1.0,
        "flagged": ATTACK * 1.0,
    }
    features, left_out = choose(KINDS, **columns)
    assert features == []
    assert set(left_out) == {"answer", *columns}
    assert "second label" in left_out["flagged"]


def test_a_finer_label_is_found_by_content():
    assert "second label" in choose(ATTACK.astype(str), finer=KINDS)[1]["finer"]


def test_honest_features_stay():
    columns = {
        "constant": np.zeros(ROWS),
        "sequence_base": RNG.integers(2**32, size=ROWS) * 1.0,
        "separates": ATTACK * 10 + RNG.random(ROWS),
        "ttl": np.where(ATTACK, RNG.choice([254.0, 255.0], ROWS), 64.0),
        "nearly": np.where(RNG.random(ROWS) < 0.98, ATTACK, ~ATTACK) * 1.0,
        "idle_time": RNG.random(ROWS) * 1e6,
        "y": RNG.random(ROWS),
        "version": ["1.2.10", "2.1.11"] * (ROWS // 2),
    }
    assert choose(ATTACK.astype(str), **columns)[0] == list(columns)


def test_a_flag_that_marks_one_attack_stays():
    assert choose(KINDS, syn=(KINDS == "scan") * 1.0)[0] == ["syn"]


def test_labels_are_known_by_name_without_being_told():
    table = pl.DataFrame({"Normal": [1.0], "attack_cat": ["x"], "Label": ["y"], "size": [3.0]})
    assert choose_features(table, None)[0] == ["size"]
