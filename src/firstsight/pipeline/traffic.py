"""Flows on their way through a model: tallied in one pass, and kept for a second."""

from collections.abc import Iterable, Iterator

import polars as pl

from firstsight import addresses, progress, words
from firstsight.errors import FirstsightError, InputError
from firstsight.features.baseline import Baseline
from firstsight.features.context import in_context, rows_of
from firstsight.features.fields import Fields
from firstsight.features.keys import key_of, keyed
from firstsight.features.spool import Spool
from firstsight.features.tally import HOST_DAY, Tally
from firstsight.model import Model


def numbered(chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Flows with `row`: their place in the input, from 0."""
    seen = 0
    for chunk in chunks:
        yield chunk.with_columns(row=pl.int_range(seen, seen + len(chunk)))
        seen += len(chunk)


class Traffic:
    def __init__(self, chunks: Iterable[pl.DataFrame], model: Model, keep: Iterable[str]) -> None:
        """Read `numbered` flows. Those in `flows` have `key`, `host_day` and the columns `keep`."""
        facts = model.facts.network
        assert facts and isinstance(model.memory, Baseline)
        self._model, self._baseline = model, model.memory
        self.tally, self.flows = Tally(), Spool()
        self.home, self._keep = addresses.networks(facts.home), tuple(keep)
        self._facts, self._fields = facts, Fields()
        for chunk in chunks:
            self.add(chunk)
        self.check()

    def add(self, chunk: pl.DataFrame) -> None:
        flows = keyed(chunk, self.home, self._model.directory)
        self._fields.add(flows)
        self.tally.add(flows)
        self.flows.append(self._kept(flows, chunk))

    def check(self) -> None:
        """Refuse flows that lack what the model learnt from."""
        for file, lacking in self._fields.lacking().items():
            if needed := " or ".join(sorted(lacking.intersection(self._facts.fields))):
                cause = f"has no {needed}, which the model learnt from; learn from this sensor"
                raise InputError(file, cause)
        if self._facts.named and self._fields.nameless():
            raise FirstsightError(
                "the model knows servers by name, and this input has no names; put its dns and ssl "
                "logs beside it, or learn a model with --no-names"
            )

    def unscored(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Further flows in the shape of `flows`, which the model is not asked about."""
        return self._kept(keyed(chunk, self.home, self._model.directory), chunk)

    def _kept(self, flows: pl.DataFrame, as_read: pl.DataFrame) -> pl.DataFrame:
        flows = flows.with_columns(as_read.get_columns())
        return flows.select(*self._keep, "key", host_day=key_of(*HOST_DAY))

    def scored(self) -> Iterator[pl.DataFrame]:
        """The conversations in their context, with their `score`."""
        progress.report(f"scoring {words.count(self.tally.flows, 'flow')}")
        for part in in_context(self.tally, self._baseline):
            yield part.with_columns(score=self._model.ensemble.score(rows_of(part)))
