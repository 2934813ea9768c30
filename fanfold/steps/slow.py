"""Row functions that wait: async ones, and any with concurrency, retries, a timeout or a rate."""

from __future__ import annotations

import copy
import inspect
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

from fanfold.engine.batch import Batch, Row
from fanfold.engine.calls import FILTERED, RowCall, as_row
from fanfold.engine.context import POLL, Context
from fanfold.engine.errors import Stopped
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step, is_async
from fanfold.steps.attempts import Attempts, Limits, TimedOut, Turns
from fanfold.steps.inject import NO_ROWS, Inject, copies, copies_async, is_stream, items_of
from fanfold.steps.lanes import Lanes, Outcome
from fanfold.steps.portions import Portions

# Calls drain at the end of each block, so a block holds several for each lane. Workers get fewer,
# so that a small input still reaches them all.
_ROUNDS, _ROUNDS_IN_WORKER = 16, 4
_RATE_SECONDS = 5  # of calls in a block, under a rate
_STRIDE = 2048  # rows that are dicts at one time, unless the lanes need more


class SlowCall(Step):
    """Runs the function of a plain step under `limits`. Rows keep their order."""

    per_row = True
    counts_itself = True

    def __init__(self, plain: RowCall | Inject, limits: Limits) -> None:
        self.plain, self.limits, self.label = plain, limits, plain.label

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.plain = copy.copy(self.plain)
        self.plain.name = self.name
        function, limits = self.plain.function, self.limits
        self._async = is_async(function) or inspect.isasyncgenfunction(function)
        threads = limits.concurrency > 1 or limits.timeout is not None
        self._here = not self._async and (context.settings.debug or not threads)
        if limits.concurrency > 1 and not context.settings.inline:
            rows = limits.concurrency * (_ROUNDS_IN_WORKER if context.seat else _ROUNDS)
            if limits.rate is not None:
                share = limits.rate / (context.seat.count if context.seat else 1)
                rows = min(rows, max(limits.concurrency, math.ceil(share * _RATE_SECONDS)))
            context.pace.least_rows = max(context.pace.least_rows, rows)
        elif context.settings.preview:
            context.pace.least_rows = max(context.pace.least_rows, min(limits.concurrency, 10))
        return self.plain.bind(schema, context)

    def how(self) -> str:
        where = "" if self._here else ", on the event loop" if self._async else ", on threads"
        return f"row by row, {self.limits.concurrency} at a time{where}"

    def describe(self, schema: Schema) -> About:
        return self.plain.describe(schema)

    def open(self, context: Context) -> None:
        self._context, rate = context, self.limits.rate
        self._turns = None if rate is None else Turns(rate, context.seat)

    def apply(self, batch: Batch, ledger: Ledger) -> Iterator[Parcel]:
        out, started, count = Portions(self.name, batch, ledger), time.monotonic(), 0
        stride = max(_STRIDE, self.limits.concurrency * _ROUNDS)
        run = self._run_here if self._here else self._run_on_loop
        for start in range(0, len(batch), stride):
            with closing(run(out.rows(start, start + stride))) as ready:
                for outcomes in ready:
                    for index, outcome in enumerate(outcomes, count):
                        out.add(index, outcome)
                    count += len(outcomes)
                    if count < len(batch):
                        yield out.parcel(count, last=False)
        ledger.row_seconds += time.monotonic() - started
        yield out.parcel(count, last=True)

    def _call(self, row: Row) -> Any:
        """Call the function. A generator's work is done here too, on the same thread."""
        result = self.plain.function(row)
        lazy = isinstance(self.plain, Inject) and isinstance(result, Iterator)
        return copies(result) if lazy else result

    async def _outcome(self, row: Row, result: Any) -> Outcome:
        """What a call's result means, once it has been awaited."""
        plain = self.plain
        if hasattr(result, "__await__"):
            result = await result
        if isinstance(result, Reject):
            return result
        if isinstance(plain, Inject):
            if is_stream(result):
                return await copies_async(aiter(result)) or NO_ROWS
            return copies(items_of(result)) or NO_ROWS
        if plain.kind == "test":
            return [row] if result else FILTERED
        if plain.kind == "field":
            row[plain.target] = result
        elif result is not row:
            made = as_row(result)
            return made if isinstance(made, Reject) else [made]
        return [row]

    def _blocking(self, stop: threading.Event) -> Callable[[Row], Outcome]:
        """A row's tries as a plain function, for any number of threads. `stop` ends its waits."""
        context = self._context

        async def sleep(seconds: float) -> None:
            if stop.wait(seconds):
                raise Stopped

        async def once(row: Row) -> Outcome:
            result = self._call(row)
            if hasattr(result, "__await__") or is_stream(result):
                return context.wait(lambda: self._outcome(row, result))
            return await self._outcome(row, result)

        debug = context.settings.debug
        attempts = Attempts(once, sleep, self.limits, self._turns, debug, _ThreadLock())

        def call(row: Row) -> Outcome:
            try:
                attempts(row).send(None)
            except StopIteration as ended:
                outcome: Outcome = ended.value
            return outcome  # nothing in it suspends

        return call

    def _run_here(self, rows: list[Row]) -> Generator[list[Outcome]]:
        """One call at a time on this thread, which may own the function's connection."""
        call = self._blocking(self._context.stop)
        outcomes, due = [], time.monotonic() + POLL
        for row in rows:
            outcomes.append(call(row))
            if time.monotonic() > due:
                yield outcomes
                outcomes, due = [], time.monotonic() + POLL
        if outcomes:
            yield outcomes

    def _run_on_loop(self, rows: list[Row]) -> Generator[list[Outcome]]:
        """Gives the outcomes that are ready, in order. Closing it cancels the calls."""
        lanes = Lanes(rows, self.limits.concurrency)
        if self._async or self.limits.timeout is not None:
            task = self._context.loop.start(lambda: lanes.as_tasks(self._attempts_on_loop()))
        else:
            task = self._context.loop.start(lambda: lanes.as_threads(self._blocking(lanes.closed)))
        ended = threading.Event()
        task.add_done_callback(lambda _: ended.set())
        given = 0
        try:
            while given < len(rows):
                over = ended.wait(POLL)
                self._context.check()
                if lanes.fatal is not None:
                    raise lanes.fatal
                # With one lane no call overlaps the next step, so that they can share state.
                ready = lanes.take(given) if over or self.limits.concurrency > 1 else []
                if ready:
                    given += len(ready)
                    yield ready
                elif over:
                    if not task.cancelled():
                        task.result()
                    raise Stopped  # the caller's loop has cancelled its tasks
        finally:
            lanes.closed.set()
            task.cancel()

    def _attempts_on_loop(self) -> Attempts:
        import anyio
        import anyio.lowlevel
        import anyio.to_thread

        debug = self._context.settings.debug
        timeout = None if debug else self.limits.timeout  # a breakpoint takes its time
        threads, cancelled = anyio.CapacityLimiter(math.inf), anyio.get_cancelled_exc_class()

        async def once(row: Row) -> Outcome:
            try:
                if self._async:
                    return await self._outcome(row, self._call(row))
                result = await anyio.to_thread.run_sync(
                    self._call, row, abandon_on_cancel=True, limiter=threads
                )
                return await self._outcome(row, result)
            except cancelled as error:
                await anyio.lowlevel.checkpoint_if_cancelled()
                raise RuntimeError("something that the function awaited was cancelled") from error

        async def timed(row: Row) -> Outcome:
            with anyio.move_on_after(timeout):
                return await once(row)
            raise TimedOut

        call = once if timeout is None else timed
        return Attempts(call, anyio.sleep, self.limits, self._turns, debug, anyio.Lock())


class _ThreadLock:
    """For `async with` in a coroutine that has a thread to itself."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        self._lock.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()
