"""The step that writes to sinks, and the one that encodes for it in the workers."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from fanfold.engine.batch import EMPTY, Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.demand import Use
from fanfold.engine.detaching import to_hold
from fanfold.engine.errors import SinkError, blame, summary
from fanfold.engine.ledger import Ledger, Parcel, Tally, upto
from fanfold.engine.schema import About, Schema
from fanfold.engine.sink import Destination, Writer
from fanfold.engine.step import Step


class OpenSink:
    """A writer and how far it has got, so that each hook runs once and errors name it."""

    def __init__(self, name: str, writer: Writer, debug: bool) -> None:
        self.name, self.writer, self._debug = name, writer, debug
        self.replaces = writer.replaces
        self._pending = False

    def doing(self, what: str) -> AbstractContextManager[None]:
        """Blame this sink for an exception."""
        return blame(SinkError, f"Could not {what} {self.name}", debug=self._debug)

    def open(self) -> None:
        self._pending = True
        with self.doing("open"):
            self.writer.open()

    def commit(self, published: list[str]) -> None:
        if self._pending:
            with self.doing("commit"):
                self.writer.commit()
            self._pending = False
            together = [name for name in self.writer.together if name not in published]
            published += together if self.writer.together else [self.name]

    def abort(self) -> None:
        if self._pending:
            self._pending = False
            try:
                self.writer.abort()
            except Exception as error:  # the error that ended the run matters more
                import logging

                logging.getLogger("fanfold").warning(
                    "Could not abort %s: %s", self.name, summary(error)
                )


class Save(Step):
    """Writes rows to sinks, and passes on the sinks' result rows when the input ends."""

    counts_itself = True
    writes = True
    #: Set on the collector: gives the `order` of a failed row that is about to end the run.
    foresee: Callable[[Ledger], int | None] | None = None

    def __init__(self, destinations: Sequence[Destination]) -> None:
        self.destinations = tuple(destinations)
        self.label = f"save({', '.join(destination.name for destination in destinations)})"
        self.per_row = any(destination.per_row for destination in destinations)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._preview = context.settings.preview
        debug = context.settings.debug
        self._sinks = [
            OpenSink(d.name, d.writer(schema, context), debug) for d in self.destinations
        ]
        return Schema()

    def how(self) -> str:
        return "row by row" if self.per_row else "by batch"

    def use(self) -> Use | None:
        separators = {destination.copies for destination in self.destinations}
        copies = separators.pop()
        return Use((), copies=copies) if copies and not separators else None

    def describe(self, schema: Schema) -> About:
        return {
            "op": "save",
            "sinks": [one for each in self.destinations for one in each.describe()],
        }

    def open(self, context: Context) -> None:
        self._context = context
        for sink in () if self._preview else self._sinks:
            context.outlets.append(sink)
            sink.open()

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        if self._preview:
            return EMPTY
        if self.foresee and (fatal := self.foresee(ledger)) is not None:
            # No sink sees a row that comes after the one that ends the run.
            count = upto(batch.origin.order, fatal)
            if batch.encoded and not batch.data and count < len(batch):
                orders = batch.origin.order[:count]  # bytes can't be cut, and will be aborted
                ledger.tallies.append(Tally(self.name, orders, orders))
                return EMPTY
            batch = batch.slice(0, count)
        started, entered = time.perf_counter(), batch.origin.order
        if not batch.encoded and self.use() is None:  # such a sink may gather rows
            batch = to_hold(batch)
        for index, sink in sorted(enumerate(self._sinks), key=lambda s: not s[1].writer.rejects):
            if len(batch):
                began = time.perf_counter()
                with sink.doing("write to"):
                    verdicts = sink.writer.write(batch, batch.encoded.get(index))
                batch = ledger.sift(self.name, batch, verdicts or {})
                ledger.row_seconds += time.perf_counter() - began if sink.writer.per_row else 0
        seconds = time.perf_counter() - started
        ledger.tallies.append(Tally(self.name, entered, batch.origin.order, seconds))
        return EMPTY

    def finish(self) -> Iterator[Parcel]:
        rows: list[Row] = []
        for sink in () if self._preview else self._sinks:
            with sink.doing("finish"):
                rows += sink.writer.finish()
        ledger = self._context.ledger()
        ledger.results += map(dict, rows)
        yield Parcel(Batch.made(rows, self.name), ledger)

    def encoding(self) -> Encode | None:
        """The part of this step's work that a worker can do."""
        encoders = [destination.encoder() for destination in self.destinations]
        return Encode(self.name, encoders) if any(encoders) else None


class Encode(Step):
    """Turns rows into the sinks' bytes, and lets the rows go if no sink needs them."""

    portable = True
    counts_itself = True

    def __init__(self, name: str, encoders: Sequence[Callable[[Batch], Any] | None]) -> None:
        self.name, self._encoders = name, encoders

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        started = time.perf_counter()
        with blame(SinkError, f"{self.name} failed"):
            encoded = {n: encode(batch) for n, encode in enumerate(self._encoders) if encode}
        result = batch.bare() if all(self._encoders) else Batch(batch.data, batch.origin)
        result.encoded = encoded
        ledger.tallies.append(Tally(self.name, seconds=time.perf_counter() - started, shared=True))
        return result
