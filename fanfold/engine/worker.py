"""A worker: it builds its own pipeline, once, and puts blocks through it.

Every executor runs this same code, and differs only in how messages travel.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from functools import partial
from threading import Event
from typing import Any

from fanfold.engine.chain import Chain, bind
from fanfold.engine.context import WORKER_INDEX, Context
from fanfold.engine.errors import Error, Stopped, WorkerError, as_cause, user_traceback
from fanfold.engine.ledger import Parcel
from fanfold.engine.messages import (
    Bind,
    Bound,
    Build,
    Committed,
    Common,
    Failed,
    Finished,
    Folder,
    Reply,
    Start,
)
from fanfold.engine.plan import steps_of
from fanfold.engine.stats import WorkerStats


def serve(
    receive: Callable[[], Any], send: Callable[[Reply], None], context: Context, halted: Event
) -> None:
    """Be a worker until the run ends. `receive` and `send` raise Stopped when it has.

    `halted` is set when a later `limit` has all its rows.
    """
    with context.cleanup:
        try:
            try:
                _Worker(receive, send, context, halted).run()
            finally:
                context.stop.set()  # the parent's order to stop must not interrupt an `abort`
        except Stopped:
            pass
        except BaseException as error:
            send(Failed(error if isinstance(error, Error) else _unexpected(error, context)))
        finally:
            for outlet in list(context.outlets):
                outlet.abort()


def _unexpected(error: BaseException, context: Context) -> WorkerError:
    who = f"Worker {context.seat.index}" if context.seat else "A worker"
    wrapped = WorkerError(f"{who} stopped.\n\n{user_traceback(error)}")
    wrapped.__cause__ = as_cause(error)
    return wrapped


class _Worker:
    def __init__(
        self,
        receive: Callable[[], Any],
        send: Callable[[Reply], None],
        context: Context,
        halted: Event,
    ) -> None:
        self._receive, self._send, self._context = receive, send, context
        self._halted = halted

    def run(self) -> None:
        chain = self._set_up()
        self._send("open")
        stats = self._stats
        began = time.perf_counter()
        while (item := self._receive()) != "end":
            if isinstance(item, Common):
                self._context.common.update(item.values)
            elif item == "prelude":
                self._emit(self._context.prelude)
                self._send(Common(dict(self._context.common)))
            elif not self._halted.is_set():
                is_parcel = isinstance(item, Parcel)
                stats.rows += len(item.batch) if is_parcel else 0
                self._emit(partial(chain.push, item), source="" if is_parcel else item.step)
                self._send("done")
            del item
        if not self._halted.is_set():
            self._emit(chain.finish)
        chain.halt()  # finishes the steps that a halt passed over
        stats.waiting = time.perf_counter() - began - stats.busy
        self._send(Finished(stats))
        for files in (False, True):  # renames come last in the whole run, as they seldom fail
            self._receive()  # "commit"
            self._commit(files=files)

    def _set_up(self) -> Chain:
        context = self._context
        build: Build = self._receive()
        context.settings, context.seat, context.place = build.settings, build.seat, "workers"
        context.on_folder = lambda parent: self._send(Folder(parent))
        context.in_worker = True
        WORKER_INDEX.set(build.seat.index)
        self._stats = WorkerStats(build.seat.index)
        steps = steps_of(build.factory, context, "spread")

        order: Bind = self._receive()
        context.entries = dict(order.entries)
        context.common.update(order.common)
        steps, schema = bind([*steps, *order.tail], order.schema, context)
        # Every worker has the same handlers, and the collector needs one set.
        handlers = context.handlers if build.seat.index == 0 else []
        per_row = any(step.per_row for step in steps)
        self._send(
            Bound(
                schema,
                dict(context.entries),
                handlers,
                context.outputs,
                per_row,
                context.pace.least_rows,
                [step.use() for step in (*order.head, *steps)],
                dict(context.common),
                set(context.inputs),
            )
        )

        start: Start = self._receive()
        context.wanted = start.wanted
        chain = Chain([*order.head, *steps, *filter(None, [start.encode])], context)
        chain.open()
        return chain

    def _emit(self, make: Callable[[], Iterable[Parcel]], *, source: str = "") -> None:
        """Send on what is made, counting the rows that the step `source` read here."""
        started = time.perf_counter()
        for parcel in make():
            read = (tally for tally in parcel.ledger.tallies if tally.step == source)
            self._stats.rows += sum(len(tally.entered) for tally in read)
            self._stats.busy += time.perf_counter() - started
            self._send(parcel)
            started = time.perf_counter()
            if self._halted.is_set():
                break
        self._stats.busy += time.perf_counter() - started

    def _commit(self, *, files: bool) -> None:
        reply = Committed([])
        try:
            for outlet in self._context.outlets:
                if files == (outlet.replaces is not None):
                    outlet.commit(reply.published)
        except Error as error:
            reply.error = error
        index = str(self._stats.index)
        reply.published = [name.replace("{worker}", index) for name in reply.published]
        self._send(reply)
