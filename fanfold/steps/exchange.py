"""`exchange`."""

from __future__ import annotations

import inspect
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import EMPTY, Batch, Row
from fanfold.engine.bundle import can_wait, joined
from fanfold.engine.calls import RETURNED_NONE
from fanfold.engine.columns import Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import ColumnError, SourceError, brief
from fanfold.engine.ledger import Ledger, Parcel, Tally
from fanfold.engine.nesting import Inflow, Turns
from fanfold.engine.numbering import follow, renumber
from fanfold.engine.plan import Plan
from fanfold.engine.rejections import FAILED, Category, Reject, raised
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block
from fanfold.engine.step import Step, check_function, function_name

_PATIENCE = 0.1  # seconds that the rows of small files wait for more, to go on as one batch
_FEW = 2000  # rows, from which a batch is worth going on alone
_WARM = 1 << 20  # bytes


class Exchange(Step):
    """Reads, in each row's place, the pipeline that a function makes of it."""

    per_row = True
    counts_itself = True

    def __init__(self, function: Callable[[Row], Any]) -> None:
        check_function("exchange", function)
        self.function, self.label = function, f"exchange({function_name(function)})"

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._seat = context.seat if context.in_worker else None
        self._by = bool(self._seat and self._seat.by)  # then rows are merged by the order they got
        return Schema()

    def how(self) -> str:
        return "a pipeline for each row"

    def open(self, context: Context) -> None:
        self._context, self._turns = context, Turns(self.name, context)
        self._added = 0  # numbers that the new rows have taken: later rows move up by so many
        self._bytes = 0

    def apply(self, batch: Batch, ledger: Ledger) -> Iterator[Parcel]:
        ledger.tallies.append(Tally(self.name, batch.origin.order))
        held = _Held(self.name, ledger, local=self._seat is not None and not self._by)
        orders = cols.values(batch.origin.order)
        try:
            for index, row in enumerate(batch.rows()):
                self._context.check()
                held.reach(orders[index], self._added)
                started = time.perf_counter()
                inflow = self._start(row)
                if isinstance(inflow, Reject):
                    ledger.reject(self.name, batch, {index: inflow})
                    if inflow.category in FAILED:
                        yield held.release()  # it may end the run, and then no more is read
                    continue
                yield from self._read(inflow, orders[index], held)
                ledger.row_seconds += (time.perf_counter() - started) * (self._seat is not None)
        except Exception:
            yield held.release()  # the rows before the error go first: a limit may need no more
            raise
        yield held.release(all=True)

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
            return self._turns.start(plan, self.name, bare=not self._by)
        except SourceError as error:
            if context.settings.debug:
                raise
            return Reject(str(error), Category.RUNTIME_ERROR)
        except ColumnError as error:
            error.args = (f"{plan.source.name}: {error}",)
            raise

    def _read(self, inflow: Inflow, order: int, held: _Held) -> Iterator[Parcel]:
        self._bytes += inflow.size or 0
        inflow.context.warm |= self._bytes > _WARM
        # Only a file is sure to give its rows soon. A sink must not run ahead of a limit.
        gathers = inflow.size is not None and not inflow.writes and not self._context.settings.debug
        read = self._turns.parcels if inflow.blocks is None else self._turns.blocks
        with closing(read(inflow)) as pieces:
            if not gathers and held.holds:
                yield held.release()
            for piece in pieces:
                held.add(self._numbered(piece, order))
                if not gathers or held.due(inflow.context.pace.size):
                    yield held.release(pack=self._bytes > _WARM)

    def _numbered(self, piece: Block | Parcel, order: int) -> Block | Parcel:
        """New rows, numbered to follow those that the row with this `order` has given so far."""
        if isinstance(piece, Block):
            piece.first_order = order + self._added + 1
            piece.consumed = 0  # the progress bar measures the main source
            self._added += piece.span
        elif self._by:
            piece = renumber(piece, lambda old: Repeat(order, len(old)))
        else:
            piece, last = follow(piece, order + self._added)
            self._added = last - order
        return piece

    def finish(self) -> tuple[Batch, ...]:
        self._turns.check_whole()
        return ()


class _Held:
    """New rows that wait to go on together, and the account of the rows that they replace."""

    def __init__(self, step: str, account: Ledger, *, local: bool) -> None:
        self._step, self._account, self._local = step, account, local
        self._orders: list[int] = []  # of the rows that were reached since the last release
        self._moves: list[int] = []  # by how much each moves up, and the rejected ones before it
        self._clear()

    def _clear(self) -> None:
        self._parcels: list[Parcel] = []
        self._blocks: list[Block] = []  # which come after the parcels, and are parsed together
        self._rows = self._weight = 0

    @property
    def holds(self) -> bool:
        """Whether any new rows are waiting."""
        return bool(self._parcels or self._blocks)

    def reach(self, order: int, move: int) -> None:
        """Note that the turn of the row with this `order` has come."""
        self._orders.append(order)
        self._moves.append(move)

    def add(self, piece: Block | Parcel) -> None:
        """Hold rows that are numbered already."""
        if not self.holds:
            self._since = time.monotonic()
        if isinstance(piece, Block) and can_wait(piece):
            self._blocks.append(piece)
            self._weight += piece.weight
            return
        self._parse()
        parcel = piece if isinstance(piece, Parcel) else piece.read(Ledger(self._account.wanted))
        self._parcels.append(parcel)
        self._rows += len(parcel.batch)
        self._weight += parcel.ledger.weight

    def _parse(self) -> None:
        blocks, self._blocks = self._blocks, []
        wanted = self._account.wanted
        self._parcels += [block.read(Ledger(wanted)) for block in joined(blocks, numbered=True)]

    def due(self, room: int) -> bool:
        """Whether there is enough to go on, for blocks of `room` bytes."""
        waited = time.monotonic() - self._since
        return self._rows >= _FEW or self._weight >= room or waited > _PATIENCE

    def release(self, *, all: bool = False, pack: bool = False) -> Parcel:
        """One parcel of what is held, with the account up to the last row reached, or `all`."""
        self._parse()
        orders, moves = self._orders, self._moves
        ledger = self._account if all else self._account.split(orders[-1])

        def moved(old: cols.Column) -> list[int]:
            return [n + moves[bisect_left(orders, n, hi=len(orders) - 1)] for n in cols.values(old)]

        renumber(Parcel(EMPTY, ledger), moved)
        for parcel in self._parcels:
            parcel.ledger.weight *= not self._local  # the parent paces the blocks that it deals
            ledger.absorb(parcel.ledger)
        batch = Batch.concat([parcel.batch for parcel in self._parcels])
        if pack and len(batch) >= _FEW // 8 and isinstance(batch.data, dict):
            batch = Batch({name: cols.packed(c) for name, c in batch.data.items()}, batch.origin)
        ledger.tallies.append(Tally(self._step, (), batch.origin.order))
        ledger.local = ledger.local or self._local
        del orders[:-1], moves[:-1]
        self._clear()
        return Parcel(batch, ledger)
