import errno

import numba
import pytest

from firstsight.maths.compiling import compiled


def double(number):
    return 2 * number


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def test_what_was_compiled_is_kept():
    assert compiled(double)(2) == (again := compiled(double))(2) == 4
    assert again.stats.cache_hits


@pytest.mark.parametrize("part", ["index", "data"])
def test_a_full_cache_folder_only_costs_time(monkeypatch, part):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(f"numba.core.caching.IndexDataCacheFile._save_{part}", full)
    assert compiled(double)(2) == (again := compiled(double))(2) == 4
    assert not again.stats.cache_hits
