"""A writer for formats that must know every column before their first row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from fanfold.engine.batch import Batch
from fanfold.engine.context import Context
from fanfold.engine.schema import Schema
from fanfold.engine.spill import Spool, weigh
from fanfold.sinks.output import FileSink, FileWriter

_MEMORY = 32 << 20


class TableWriter(FileWriter):
    """Rows wait, in memory and then in a nameless file, for `end` to write them."""

    def __init__(self, sink: FileSink, schema: Schema, context: Context) -> None:
        super().__init__(sink, context)
        self._if_empty, self._last = schema.names, context.last_columns
        self._names: dict[str, None] = {}
        self._first: list[Batch] = []
        self._weight = 0
        self._rest = Spool[Batch](sink.name, context, context.cleanup)

    @property
    def names(self) -> tuple[str, ...]:
        """Every key of any row, in first-seen order."""
        return tuple(sorted(self._names or self._if_empty, key=self._last.__contains__))

    def put(self, batch: Batch, encoded: None) -> None:
        self._names |= dict.fromkeys(batch.names)
        self.take(detached(batch))

    def take(self, batch: Batch) -> None:
        """Keep rows for `held`. `names` has their keys by now."""
        self._weight += weigh(batch)
        (self._first if self._weight <= _MEMORY else self._rest).append(batch)

    def held(self) -> Iterator[Batch]:
        """The rows, once."""
        while self._first:
            self._context.check()
            yield self._first.pop(0)
        yield from self._rest


def detached(batch: Batch) -> Batch:
    """A batch without the rows as they were read, which no sink needs."""
    return Batch(batch.data, replace(batch.origin, original=None))


def place(batch: Batch, index: int) -> str:
    """Where a row came from."""
    return f"{batch.origin.source[index]}, line {batch.origin.line[index]}"
