"""Steps that run one after another in one place, with the account of each."""

from __future__ import annotations

import copy
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby

from fanfold.engine.batch import EMPTY, Batch
from fanfold.engine.calls import RowCall
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError
from fanfold.engine.ledger import Ledger, Parcel, Tally
from fanfold.engine.numbering import follow, highest
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block
from fanfold.engine.step import INSIDE, Step
from fanfold.engine.translate.step import joined


def bind(steps: Iterable[Step], schema: Schema, context: Context) -> tuple[list[Step], Schema]:
    """Name and check a copy of each step. Returns the copies, and the columns after them."""
    bound = []
    for step in map(copy.copy, steps):
        step.name = context.enrol(step.label, writes=step.writes)
        if context.seat and context.seat.restarts and (step.remembers or step.writes):
            raise UsageError(
                f"restarts= can't rebuild what {step.name} holds in a worker that dies. "
                "Move that step after the spread, or leave restarts at 0."
            )
        known, before = len(context.entries), schema
        schema = step.bind(schema, context)
        context.entries[step.name].how = step.how()
        if context.settings.described:
            from fanfold.engine.describe import plain

            context.entries[step.name].about = plain(step.describe(before))
            for nested in list(context.entries.values())[known:]:
                nested.about["depth"] = nested.about.get("depth", 0) + 1
        if step.per_row:
            context.pace.start_small()
        bound.append(step)
    return bound, schema


class Chain:
    """Bound steps. Push each block or parcel through, then finish."""

    def __init__(self, steps: Sequence[Step], context: Context) -> None:
        self._context = context
        self.steps: list[Step] = []
        for are_calls, group in groupby(steps, lambda step: isinstance(step, RowCall)):
            found = list(group)
            self.steps += (
                joined([s for s in found if isinstance(s, RowCall)]) if are_calls else found
            )
        self._unfinished = enumerate(self.steps)
        self._discarding = False
        self._holders = 0  # the finished steps that held all their rows
        self._last: int | None = None  # the last `order`, once rows need new numbers

    def open(self) -> None:
        """Open each step, and so each sink."""
        for step in self.steps:
            if not step.portable:
                step.open(self._context)

    @property
    def halted(self) -> bool:
        """Whether further input would be ignored."""
        return self._halted(0)

    def push(self, item: Block | Parcel) -> Iterator[Parcel]:
        """What comes out for one input: at least one parcel, perhaps with no rows."""
        parcel = item.read(self._context.ledger()) if isinstance(item, Block) else item
        if (parcel.ledger.local or self._last is not None) and not parcel.batch.encoded:
            parcel, self._last = follow(parcel, -1 if self._last is None else self._last)
        return self._run(parcel, 0)

    def finish(self) -> Iterator[Parcel]:
        """What the steps still held. Each step finishes once, however often this is called."""
        for number, step in self._unfinished:
            if step.portable:
                continue
            entry = self._context.entries.get(step.name)
            self._holders += bool(entry and entry.holds)
            with closing(
                self._drain(step, iter(step.finish()), number + 1, finishing=True)
            ) as rest:
                for parcel in rest:
                    parcel.ledger.phase = self._holders
                    yield parcel

    def halt(self) -> None:
        """Finish the steps, as a later `limit` has all its rows. Nothing more is made or read."""
        self._discarding = True
        for _ in self.finish():
            pass

    def _halted(self, start: int) -> bool:
        return self._discarding or any(step.halted for step in self.steps[start:])

    def _run(self, parcel: Parcel, start: int) -> Iterator[Parcel]:
        batch, ledger = parcel.batch, parcel.ledger
        if self._context.settings.debug and len(batch) > 1:
            yield from self._row_by_row(parcel, start)
            return
        for number, step in enumerate(self.steps[start:], start):
            if not len(batch):
                break
            if step.renumbers and self._halted(number):
                batch = EMPTY  # all that it would make comes after the limit's last row
                break
            started = time.perf_counter()
            result = step.apply(batch, ledger)
            seconds = time.perf_counter() - started
            if not isinstance(result, Batch):
                account = None if step.counts_itself else ledger
                if account is not None:
                    account.tallies.append(Tally(step.name, batch.origin.order, (), seconds))
                yield from self._drain(step, result, number + 1, account)
                return
            if not step.counts_itself:
                ledger.tallies.append(
                    Tally(step.name, batch.origin.order, result.origin.order, seconds)
                )
            batch = result
        yield Parcel(batch, ledger)

    def _row_by_row(self, parcel: Parcel, start: int) -> Iterator[Parcel]:
        order = parcel.batch.origin.order
        for index in range(len(parcel.batch)):
            # A limit accounts for all the rows that were made of its last one's source row.
            if index and order[index] != order[index - 1] and self._halted(start):
                return
            row = parcel.batch.slice(index, index + 1)
            last = index + 1 == len(parcel.batch)
            ledger = parcel.ledger if last else parcel.ledger.split(row.origin.order[0])
            yield from self._run(Parcel(row, ledger), start)

    def _drain(
        self,
        step: Step,
        made: Iterator[Batch | Parcel],
        start: int,
        account: Ledger | None = None,
        *,
        finishing: bool = False,
    ) -> Generator[Parcel]:
        """Send what a step makes through the steps after it.

        The `account` of the rows that entered goes on piece by piece, with what was made of them.
        So a failed row or a `limit` ends the run at the same row, whatever the block size.
        """
        try:
            while True:
                self._context.check()
                started = time.perf_counter()
                item = next(made, None)
                seconds = time.perf_counter() - started
                if finishing and self._halted(start):
                    break
                if isinstance(item, Parcel):
                    parcel, inside = item, step.name + INSIDE
                    seconds -= sum(t.seconds for t in item.ledger.tallies if inside in t.step)
                else:
                    parcel = Parcel(EMPTY if item is None else item, self._context.ledger())
                left = () if step.counts_itself else parcel.batch.origin.order
                parcel.ledger.tallies.append(Tally(step.name, (), left, max(seconds, 0.0)))
                if account is not None:
                    head = account if item is None else account.split(highest(parcel))
                    head.absorb(parcel.ledger)
                    parcel = Parcel(parcel.batch, head)
                yield from self._run(parcel, start)
                if item is None:
                    return
                if self._halted(start):
                    break
        finally:
            getattr(made, "close", lambda: None)()
        if account is not None:
            account.cut(-1)  # the rest was read ahead; its notes still hold
            yield Parcel(EMPTY, account)
