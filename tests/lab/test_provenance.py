import hashlib

import polars as pl

from firstsight.lab.provenance import provenance


def test_a_frame_is_hashed_as_csv_even_with_durations():
    numbers = pl.select(wait=pl.int_range(25_000))
    expected = hashlib.sha256(numbers.write_csv().encode()).hexdigest()
    found = provenance([numbers, numbers.cast(pl.Duration("us"))], seed=0)
    assert list(found.inputs.values()) == [expected, expected]
