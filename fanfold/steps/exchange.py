"""`exchange`."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row
from fanfold.engine.calls import RETURNED_NONE
from fanfold.engine.columns import Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import ColumnError, SourceError, brief
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.nesting import Inflow, Turns
from fanfold.engine.numbering import follow, remember_dealt, renumber
from fanfold.engine.plan import Plan
from fanfold.engine.rejections import FAILED, Category, Reject, raised
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block
from fanfold.engine.step import Step, check_function, function_name
from fanfold.steps.gathering import Gathering
from fanfold.steps.helper import Helper
from fanfold.steps.holding import precedes_holder

_WARM = 1 << 20  # bytes, from which Polars and a second thread pay


class Exchange(Step):
    """Reads, in each row's place, the pipeline that a function makes of it."""

    per_row = True
    counts_itself = True
    renumbers = True

    def __init__(self, function: Callable[[Row], Any]) -> None:
        check_function("exchange", function)
        self.function, self.label = function, f"exchange({function_name(function)})"

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._seat = context.seat if context.in_worker else None
        self._by = bool(self._seat and self._seat.by)
        return Schema()

    def how(self) -> str:
        return "a pipeline for each row"

    def open(self, context: Context) -> None:
        self._context, self._turns = context, Turns(self.name, context)
        # Groups and accounts are merged, and a branch's is cut, by the order that rows came with.
        if context.aside:
            self._tied = self._by or context.wanted.halts
        else:
            self._tied = self._by and precedes_holder(self.name, context)
        self._previous: int | None = None  # the `order` of the last row that had its turn
        self._added = 0  # numbers that the new rows have taken: later rows move up by so many
        self._bytes = 0
        # It parses while this thread reads on and runs the later steps.
        self._helper = None if context.in_worker else Helper("parser", context)

    def apply(self, batch: Batch, ledger: Ledger) -> Iterator[Parcel]:
        if self._by and not self._tied:
            remember_dealt(Parcel(batch, ledger))
        held = Gathering(self.name, ledger, local=self._seat is not None and not self._by)
        orders = cols.values(batch.origin.order)
        try:
            for index, row in enumerate(batch.rows()):
                self._context.check()
                # Rows that were made of one row have their turns one after another.
                self._added += orders[index] == self._previous and not self._tied
                self._previous = orders[index]
                held.reach(orders[index], self._added)
                started = time.perf_counter()
                inflow = self._start(row)
                if isinstance(inflow, Reject):
                    held.reject(batch.slice(index, index + 1), inflow)
                    # A failure may end the run, and then no more is read.
                    if inflow.category in FAILED or held.late:
                        yield from held.release()
                    continue
                yield from self._read(inflow, orders[index], held)
                ledger.row_seconds += (time.perf_counter() - started) * (self._seat is not None)
        except Exception:
            yield from held.release()  # rows before the error go first: a limit may need no more
            raise
        yield from held.release(all=True)

    def _start(self, row: Row) -> Inflow | Reject:
        context, names = self._context, tuple(row)
        try:
            result = self.function(row)
            if inspect.isawaitable(pending := result):
                result = context.wait(lambda: pending)
        except Exception as error:
            if context.settings.debug:
                raise
            return raised(error, names)
        if result is None or isinstance(result, Reject):
            return result or RETURNED_NONE
        plan = getattr(result, "plan", None)
        if not isinstance(plan, Plan) or plan.source is None:
            reason = f"the function returned {brief(result)}; return a pipeline, or use inject"
            return Reject(reason, Category.SCRIPT_ERROR)
        try:
            return self._turns.start(plan, self.name, bare=not self._tied)
        except SourceError as error:
            if context.settings.debug:
                raise
            return Reject(str(error), Category.RUNTIME_ERROR)
        except ColumnError as error:
            error.args = (f"{plan.source.name}: {error}",)
            raise

    def _read(self, inflow: Inflow, order: int, held: Gathering) -> Iterator[Parcel]:
        self._bytes += inflow.size or 0
        held.pack = self._bytes > _WARM
        inflow.context.warm |= held.pack
        # Only a file is sure to give its rows soon. A sink must not run ahead of a limit.
        gathers = inflow.size is not None and not inflow.writes and not self._context.settings.debug
        read = self._turns.parcels if inflow.blocks is None else self._turns.blocks
        with closing(read(inflow)) as pieces:
            if not gathers and held.holds:
                yield from held.release()
            piece = None
            for piece in pieces:
                held.add(self._numbered(piece, order))
                if not gathers or held.due(inflow.context.pace.size):
                    yield from held.release(helper=self._helper if gathers and held.pack else None)
        if piece is None and held.late:
            yield from held.release()

    def _numbered(self, piece: Block | Parcel, order: int) -> Block | Parcel:
        """New rows, numbered to follow those that the row with this `order` has given so far."""
        if isinstance(piece, Block):
            piece.first_order = order + self._added + 1
            piece.consumed = 0  # the progress bar measures the main source
            self._added += piece.span
        elif self._tied:
            piece = renumber(piece, lambda old: Repeat(order, len(old)))
        else:
            piece, last = follow(piece, order + self._added)
            self._added = last - order
        return piece

    def finish(self) -> tuple[Batch, ...]:
        self._turns.check_whole()
        return ()
