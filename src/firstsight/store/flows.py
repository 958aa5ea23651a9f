"""Recent flows, as Parquet segments by UTC day.

They are the hosts' state: tallies are rebuilt from them, so a new release or a new model can pick up
where the last left off.
"""

import io
from collections.abc import Iterator, Sequence

import polars as pl

from firstsight.features.keys import WINDOW_US
from firstsight.store.database import Database


class Flows:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, flows: pl.DataFrame) -> None:
        """`flows` are in the flow schema, with `row`."""
        day = pl.col("start").dt.epoch("us") // WINDOW_US
        days = flows.with_columns(day=day).partition_by("day", as_dict=True, include_key=False)
        with self._db.transaction():
            for (number,), part in days.items():
                part.write_parquet(packed := io.BytesIO(), compression_level=1)
                self._db.sql.execute(
                    "INSERT INTO segments (day, flows, parquet) VALUES (?, ?, ?)",
                    [number, len(part), packed.getbuffer()],
                )

    def days(self) -> dict[int, int]:
        """How many flows each day has, by days since 1970, in order."""
        return dict(self._db.rows("SELECT day, sum(flows) FROM segments GROUP BY day ORDER BY day"))

    def read(
        self, day: int, where: pl.Expr | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[pl.DataFrame]:
        """One day's segments, as they were added."""
        for (number,) in self._db.rows(
            "SELECT number FROM segments WHERE day = ? ORDER BY 1", [day]
        ):
            for (packed,) in self._db.rows(
                "SELECT parquet FROM segments WHERE number = ?", [number]
            ):
                flows = pl.scan_parquet(packed)
                flows = flows if where is None else flows.filter(where)
                yield flows.select(columns or pl.all()).collect()

    def drop(self, day: int) -> None:
        with self._db.transaction():
            self._db.sql.execute("DELETE FROM segments WHERE day = ?", [day])
