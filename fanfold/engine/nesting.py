"""A pipeline that runs for a step of another: a branch, a join's right side, and the like.

It has a context of its own, and so its own step names and workers. It shares the run's sinks,
its stop and its handlers. Its ledgers reach the run's collector, with each step named after its
owner, as in `join(id) > as_int(id)`.
"""

from __future__ import annotations

import threading
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from fanfold.engine.batch import EMPTY
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, UsageError, blame
from fanfold.engine.flow import Flow, bind_inline, enrol_source, source_of
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.pace import Pace
from fanfold.engine.plan import Plan, expand
from fanfold.engine.producer import Blocks
from fanfold.engine.schema import About, Schema
from fanfold.engine.sink import Outlet
from fanfold.engine.source import Block, Reading, Source
from fanfold.engine.step import INSIDE

_THREADS_PAY = 16 << 20  # bytes in a file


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


class _Opened(Source):
    """A source whose reading has begun."""

    def __init__(self, source: Source, reading: Reading) -> None:
        self._source, self._reading = source, reading
        self.kind, self.name = source.kind, source.name

    def open(self, context: Context) -> Reading:
        return self._reading

    def describe(self) -> About:
        return self._source.describe()


class Nest:
    """The context of a nested pipeline, and the way from it into the run's account."""

    def __init__(self, owner: str, outer: Context) -> None:
        self._prefix, self._outer = owner + INSIDE, outer
        self.context = context = Context.__new__(Context)  # a tenth of the time of `replace`
        vars(context).update(
            vars(outer), owner=outer.owner + self._prefix, entries={}, preludes=[], foresee=None
        )

    def enrol(self) -> None:
        """List the bound steps among the run's."""
        for name, entry in self.context.entries.items():
            full = self._prefix + name
            self._outer.entries[full] = replace(entry, name=full, aside=True, holds=False)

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
        vars(self.context).update(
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
        self.name = ""  #: of its source
        self._late_sinks = False
        #: Set by `bind(..., bare=True)`, if no flow is needed: take these in place of `parcels`.
        self.blocks: Blocks | None = None

    def bind(self, plan: Plan, *, bare: bool = False) -> Schema:
        """Open the source and bind the steps. Outside a run, only look at the source's columns."""
        context, source = self.context, source_of(plan)
        if not context.settings.live:
            schema = source.schema(context)
            enrol_source(source, schema, context)
            return bind_inline(expand(plan.nodes, context), schema, context)[1]
        self.name = source.name
        if bare and not plan.nodes:
            with blame(SourceError, f"Could not read {self.name}", debug=context.settings.debug):
                reading = source.open(context)
            if reading.size is not None and reading.size < _THREADS_PAY:
                self.size = reading.size
                self.blocks = Blocks(reading, self.name, self._prefix + source.kind, context)
                return reading.schema
            plan = Plan(_Opened(source, reading))
        self._flow = Flow(plan, context)
        self.size = self._flow.reading.size
        context.nested_workers += [p.stats for p in self._flow.pools if not p.spec.hidden]
        return self._flow.schema

    def open(self, outer: Context) -> None:
        """Open the steps and sinks."""
        self.context.wanted = outer.wanted
        if self.blocks is None:
            self._parcels = self._flow.open()

    @property
    def writes(self) -> bool:
        """Whether it has sinks, and so must last until the run commits."""
        return self._late_sinks or any(entry.writes for entry in self.context.entries.values())

    def parcels(self) -> Generator[Parcel]:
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

    def close(self) -> None:
        """Stop its workers, abort what has not been committed, and close its input."""
        self._stop.alone = True
        with self.context.cleanup:
            for outlet in list(self.context.outlets):
                outlet.abort()
                with suppress(ValueError):  # the run's end may close it on another thread too
                    self.context.outlets.remove(outlet)


class Turns:
    """Pipelines that a step opens one after another, while the run is under way."""

    def __init__(self, step: str, context: Context) -> None:
        self._step, self._context = step, context
        self._current: Inflow | None = None
        self._kept = context.cleanup.enter_context(ExitStack())
        context.cleanup.callback(self._close)

    def _close(self) -> None:
        if (current := self._current) is not None:
            current.close()

    def start(self, plan: Plan, owner: str, *, bare: bool = False) -> Inflow:
        """Bind and open the next one. Take its `parcels`, or `blocks`, before another starts."""
        self._current = inflow = Inflow(owner, self._context, goes_on=True)
        inflow.context.handlers = []
        try:
            inflow.bind(plan, bare=bare)
            if inflow.context.handlers:
                raise UsageError(
                    f"{self._step}: {inflow.name} opens when the run is under way, too late for "
                    "its on_rejection. Put that on the outer pipeline: it covers the whole run."
                )
            inflow.open(self._context)
        except BaseException:
            self._current = None
            inflow.close()
            raise
        return inflow

    def blocks(self, inflow: Inflow) -> Generator[Block]:
        """The blocks of a bare source, unparsed."""
        try:
            yield from inflow.blocks or ()
        finally:
            self._current = None
            inflow.close()

    def parcels(self, inflow: Inflow) -> Generator[Parcel]:
        """As `Inflow.parcels`. If it has sinks, they stay open for the run to commit."""
        held: Parcel | None = None
        saved = False
        with closing(inflow.parcels()) as parcels:
            for parcel in parcels:
                saved = saved or bool(parcel.ledger.results)
                if not saved:
                    yield parcel
                elif held is None or len(parcel.batch):
                    # The last result row waits for the end, as a limit may stop at it.
                    yield from filter(None, [held])
                    held = parcel
                else:
                    held.ledger.absorb(parcel.ledger)
        if inflow.writes:
            self._kept.callback(inflow.close)
            held = held or Parcel(EMPTY, self._context.ledger())
            elsewhere = self._context.in_worker  # then the collector has yet to claim the files
            paths = [o.replaces if elsewhere else None for o in inflow.context.outlets]
            held.ledger.late_sinks = paths
        self._current = None
        yield from filter(None, [held])

    def check_whole(self) -> None:
        """Refuse to end a run in which a `limit` has cut short a pipeline that has sinks."""
        if self._current is not None and self._current.writes:
            raise UsageError(
                f"{self._step}: a limit stopped the reading of {self._current.name} before its "
                "sinks had all their rows. Use limit(n, halt=False)."
            )
