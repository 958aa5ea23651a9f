import numpy as np

from firstsight.maths import splits

FAMILY = np.repeat([0, 1, 2], [600, 300, 100])


def whole(split):
    return sorted([*split.train, *split.validation, *split.test]) == list(range(1000))


def test_a_stratified_split_keeps_each_familys_share():
    split = splits.stratified(FAMILY, 1)
    assert whole(split)
    assert np.bincount(FAMILY[split.train]).tolist() == [420, 210, 70]
    assert np.bincount(FAMILY[split.test]).tolist() == [90, 45, 15]
    assert (split.test == splits.stratified(FAMILY, 1).test).all()
    assert (split.test != splits.stratified(FAMILY, 2).test).any()


def test_each_repeat_of_folds_tests_every_row_once():
    folds = splits.folds(FAMILY, 5, 2, 0)
    assert all(map(whole, folds))
    assert all(np.bincount(FAMILY[fold.test]).tolist() == [120, 60, 20] for fold in folds)
    assert sorted(np.concatenate([fold.test for fold in folds[5:]])) == list(range(1000))
    assert (folds[0].test != folds[5].test).any()


def test_a_split_by_time_parts_no_moment():
    times = np.random.default_rng(0).integers(40, size=1000)
    split = splits.by_time(times)
    assert whole(split)
    assert times[split.train].max() < times[split.validation].min()
    assert times[split.validation].max() < times[split.test].min()


def test_unseen_attacks_are_never_learnt():
    base = splits.stratified(FAMILY, 0)
    split = splits.without(base, FAMILY, 2)
    assert set(FAMILY[split.learnt]) == {0, 1}
    assert np.bincount(FAMILY[split.test]).tolist() == [90, 0, 100]
    assert len(splits.without(base, FAMILY, 2, move=False).test) == 105
    assert not FAMILY[splits.benign_only(base, FAMILY).learnt].any()
