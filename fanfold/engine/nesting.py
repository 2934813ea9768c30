"""A pipeline that runs for a step of another: a branch, a join's right side, and the like.

It has a context of its own, and so its own step names and workers. It shares the run's sinks,
its stop and its handlers. Its ledgers reach the run's collector, with each step named after its
owner, as in `join(id) > as_int(id)`.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace

from fanfold.engine.context import Context
from fanfold.engine.flow import Flow, bind_inline, source_of
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.pace import Pace
from fanfold.engine.plan import Plan, expand
from fanfold.engine.pool import Pool
from fanfold.engine.schema import Schema
from fanfold.engine.sink import Outlet
from fanfold.engine.step import INSIDE


class _Stop(threading.Event):
    """The run's stop, which a nested flow can also give to itself alone."""

    def __init__(self, outer: threading.Event) -> None:
        self._outer, self.alone = outer, False

    def is_set(self) -> bool:
        return self.alone or self._outer.is_set()

    def set(self) -> None:
        self._outer.set()

    def wait(self, timeout: float | None = None) -> bool:
        return self.alone or self._outer.wait(timeout) or self.alone


class _Outlets(list[Outlet]):
    """Those of one nested flow. Each is also the run's, which commits or aborts it."""

    def __init__(self, outer: list[Outlet]) -> None:
        self._outer = outer

    def append(self, outlet: Outlet) -> None:
        super().append(outlet)
        self._outer.append(outlet)

    def remove(self, outlet: Outlet) -> None:
        super().remove(outlet)
        self._outer.remove(outlet)


class _Follower(Pace):
    """The pace of a flow whose rows go on: the steps after it have a say in its blocks' size."""

    def __init__(self, outer: Pace) -> None:
        super().__init__()
        self._outer, self.least_rows = outer, outer.least_rows

    @property
    def size(self) -> int:
        self._outer.row_bytes = self.row_bytes
        return min(super().size, self._outer.size)


class Nest:
    """The context of a nested pipeline, and the way from it into the run's account."""

    def __init__(self, owner: str, outer: Context) -> None:
        self._prefix, self._outer = owner + INSIDE, outer
        self.context = replace(
            outer, owner=outer.owner + self._prefix, entries={}, preludes=[], foresee=None
        )

    def enrol(self) -> None:
        """List the bound steps among the run's."""
        for name, entry in self.context.entries.items():
            full = self._prefix + name
            self._outer.entries[full] = replace(entry, name=full, aside=True)

    def adopt(self, ledger: Ledger) -> Ledger:
        """Rewrite a ledger of the nested steps as one of the run."""
        prefix = self._prefix
        ledger.tallies = [replace(t, step=prefix + t.step) for t in ledger.tallies]
        ledger.rejected = [replace(r, step=prefix + r.step) for r in ledger.rejected]
        ledger.absent = [(prefix + step, column, rows) for step, column, rows in ledger.absent]
        ledger.consumed = 0  # the progress bar measures the main source
        return ledger


class Inflow(Nest):
    """A whole pipeline that a step reads. Bind it, open it, and take its `parcels`.

    It runs in one place even inside `spread`, so its steps see all of its rows.
    """

    def __init__(self, owner: str, outer: Context, *, goes_on: bool) -> None:
        """`goes_on` says whether its rows will pass through the steps after its owner."""
        super().__init__(owner, outer)
        self._stop = _Stop(outer.stop)
        # No collector tells a worker's pace anything.
        self._follows = goes_on and not outer.in_worker
        self.context = replace(
            self.context,
            stop=self._stop,
            seat=None,
            aside=False,
            threaded=False,
            last_columns=(),
            pace=_Follower(outer.pace) if self._follows else Pace(),
            outlets=_Outlets(outer.outlets),
            cleanup=ExitStack(),
        )
        self.ended = False  #: whether all its steps have finished
        self.size: int | None = None  #: of its input, in bytes
        self._late_sinks = False

    def bind(self, plan: Plan) -> Schema:
        """Open the source and bind the steps. Outside a run, only look at the source's columns."""
        context = self.context
        if not context.settings.live:
            source = source_of(plan)
            context.enrol(source.kind, "by block")
            return bind_inline(expand(plan.nodes, context), source.schema(context), context)[1]
        self._flow = Flow(plan, context)
        self.size = self._flow.reading.size
        return self._flow.schema

    def open(self, outer: Context) -> None:
        """Open the steps and sinks."""
        self.context.wanted = outer.wanted
        self._parcels = self._flow.open()

    @property
    def writes(self) -> bool:
        """Whether it has sinks, and so must last until the run commits."""
        return self._late_sinks or any(entry.writes for entry in self.context.entries.values())

    def parcels(self) -> Iterator[Parcel]:
        """Read it to the end. Rows keep the `order` that they have in their own flow."""
        context = self.context
        try:
            for stream in (context.prelude(), self._parcels):
                for parcel in stream:
                    ledger = parcel.ledger
                    self._late_sinks = self._late_sinks or bool(ledger.late_sinks)
                    context.pace.observe(ledger.weight, ledger.row_seconds)
                    if not self._follows:
                        ledger.weight, ledger.row_seconds = 0, 0.0
                    self.adopt(ledger)
                    yield parcel
                    del parcel, ledger
            self.ended = True
            for outlet in () if self.writes else context.outlets:
                outlet.commit([])  # only workers, which have nothing to publish: let them go
        finally:
            if not (self.ended and self.writes):
                self.close()

    def late_sinks(self) -> list[Outlet]:
        """Its sinks that are in this process."""
        return [outlet for outlet in self.context.outlets if not isinstance(outlet, Pool)]

    def close(self) -> None:
        """Stop its workers, abort what has not been committed, and close its input."""
        self._stop.alone = True
        with self.context.cleanup:
            for outlet in list(self.context.outlets):
                outlet.abort()
                with suppress(ValueError):  # the run's end may close it on another thread too
                    self.context.outlets.remove(outlet)
