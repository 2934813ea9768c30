"""`concat`."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial

from fanfold.engine.batch import EMPTY, Batch
from fanfold.engine.context import Context
from fanfold.engine.flow import source_of
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.nesting import Inflow, Turns
from fanfold.engine.numbering import follow
from fanfold.engine.plan import Handler, Plan
from fanfold.engine.schema import About, Schema, fit, spelled
from fanfold.engine.step import Step

_AT_ONCE = 16  # pipelines that open with the run. Each holds a file, and perhaps workers.


class Concat(Step):
    """Passes its input on, and then the rows of other pipelines, one after another."""

    label = "concat"

    def __init__(self, plans: Sequence[Plan]) -> None:
        self.nested = tuple(plans)

    def _owner(self, number: int) -> str:
        return self.name if len(self.nested) == 1 else f"{self.name}[{number + 1}]"

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.refuse_in_spread(context)
        self._inflows: list[Inflow] = []
        self._later: list[Plan] = []
        for number, plan in enumerate(self.nested):
            inflow = Inflow(self._owner(number), context, goes_on=True)
            if number < _AT_ONCE or not context.settings.live:
                context.cleanup.callback(inflow.close)
                own = inflow.bind(plan)
                inflow.enrol()
                self._inflows.append(inflow)
            else:
                with closing(inflow):
                    source_of(plan).schema(inflow.context)  # refuses a file that is missing
                own = Schema()
                context.handlers += [node for node in plan.nodes if isinstance(node, Handler)]
                steps = tuple(node for node in plan.nodes if not isinstance(node, Handler))
                self._later.append(Plan(plan.source, steps))
                if any(not isinstance(s, Step) or s.writes or s.nested for s in steps):
                    # It may have sinks, which a later limit must not cut short.
                    context.entries[self.name].writes = context.entries[self.name].aside = True
            names = _spelling(schema.names, own.names)
            schema = Schema(schema.names, schema.open or own.open).plus(*names)
        self._names = schema.names
        return schema

    def how(self) -> str:
        return "one after another"

    def describe(self, schema: Schema) -> About:
        later = tuple(source_of(plan).name for plan in self._later)
        return {"op": "concat", "later": later or None}

    def open(self, context: Context) -> None:
        self._last = -1
        self._turns = Turns(self.name, context)
        for inflow in self._inflows:
            inflow.open(context)

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        self._last = batch.origin.order[-1]
        return batch

    def finish(self) -> Iterator[Batch | Parcel]:
        yield EMPTY  # a later `limit` that has its rows stops here, before anything is read
        for inflow in self._inflows:
            yield from self._following(inflow.parcels())
        for number, plan in enumerate(self._later, _AT_ONCE):
            inflow = self._turns.start(plan, self._owner(number))
            yield from self._following(self._turns.parcels(inflow))

    def _following(self, parcels: Generator[Parcel]) -> Iterator[Parcel]:
        with closing(parcels):
            for parcel in parcels:
                parcel, self._last = follow(parcel, self._last)
                if any(fit(name, self._names) != name for name in parcel.batch.names):
                    parcel.batch = parcel.batch.rekey(partial(_spelling, self._names))
                yield parcel


def _spelling(known: tuple[str, ...], names: tuple[str, ...]) -> dict[str, str]:
    """From each name as earlier pipelines spell it, where that is unambiguous, to the name."""
    return dict(zip(spelled(names, known), names, strict=True))
