"""`branch`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import EMPTY, Batch
from fanfold.engine.chain import Chain, bind
from fanfold.engine.context import Context
from fanfold.engine.ledger import Ledger, Parcel, Tally, upto
from fanfold.engine.nesting import Nest
from fanfold.engine.plan import Collect, Factory, Plan, steps_of
from fanfold.engine.rejections import FAILED
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step
from fanfold.steps.concat import Concat
from fanfold.steps.copies import copied
from fanfold.steps.filters import filter_step
from fanfold.steps.holding import has_holder
from fanfold.steps.neighbours import Reduce

_WHEN = "when"


class Branch(Step):
    """Passes every row on as it is, and puts a copy through other steps, on the same thread."""

    counts_itself = True

    def __init__(self, factory: Factory, name: str, when: Any) -> None:
        self.factory, self.label = factory, f"branch({name})"
        self.gate = [] if when is None else [filter_step(when, {})]
        for step in self.gate:
            step.label = _WHEN
        self.nested = (Plan(None, (*self.gate, Collect(factory))),)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._nest = nest = Nest(self.name, context)
        self._last_stage = context.place == "collector"
        nest.context.aside = True
        steps = [*self.gate, *steps_of(self.factory, nest.context, "branch")]
        self._steps, _ = bind(steps, schema, nest.context)
        self.per_row = any(step.per_row for step in self._steps)
        if has_holder(nest.context) or any(isinstance(s, Concat | Reduce) for s in self._steps):
            # Its rows come when the input ends, so a later limit must not cut it short.
            context.entries[self.name].writes = context.entries[self.name].aside = True
        nest.enrol()
        return schema

    def how(self) -> str:
        return "on copies"

    def describe(self, schema: Schema) -> About:
        return {"op": "branch"}

    def open(self, context: Context) -> None:
        self._foresee = context.foresee if self._last_stage else None
        inner = self._nest.context
        inner.wanted = context.wanted
        self._chain = Chain(self._steps, inner)
        self._chain.open()
        if inner.preludes:
            context.preludes.append(lambda: self._accounts(inner.prelude()))

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        started, given = time.perf_counter(), batch
        if self._foresee and (fatal := self._foresee(ledger)) is not None:
            # No sink sees a row that comes after the one that ends the run.
            given = batch.slice(0, upto(batch.origin.order, fatal))
        copy = Parcel(copied(given), self._nest.context.ledger())
        order = batch.origin.order
        ledger.tallies.append(Tally(self.name, order, order, time.perf_counter() - started))
        for parcel in self._accounts(self._chain.push(copy)):
            ledger.absorb(parcel.ledger)
        return batch

    def finish(self) -> Iterator[Parcel]:
        return self._accounts(self._chain.finish())

    def _accounts(self, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        """The ledgers of the branch's parcels. The rows that reach its end go no further."""
        for parcel in parcels:
            if self.gate:
                _forget_unchosen(parcel.ledger)
            yield Parcel(EMPTY, self._nest.adopt(parcel.ledger))


def _forget_unchosen(ledger: Ledger) -> None:
    """A row that `when` leaves out is not rejected: it never entered the branch."""
    ledger.rejected = [r for r in ledger.rejected if r.step != _WHEN or r.category in FAILED]
    failed = [r.batch.origin.order for r in ledger.rejected if r.step == _WHEN]
    for index, tally in enumerate(ledger.tallies):
        if tally.step == _WHEN:
            entered = tally.left
            if failed:
                entered, failed = sorted(cols.values(cols.concat([entered, *failed]))), []
            ledger.tallies[index] = replace(tally, entered=entered)
