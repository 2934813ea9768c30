"""`spread(restarts=)`: a worker that dies is replaced, and its unfinished blocks run again.

What comes of a block is held back until the block is done. So the collector sees all of one
attempt and nothing of any other, even if the user's functions never answer the same twice.
"""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from fanfold.engine.batch import EMPTY
from fanfold.engine.context import Context
from fanfold.engine.errors import Error, UsageError, WorkerError
from fanfold.engine.executors import Link, Starter
from fanfold.engine.ledger import Parcel
from fanfold.engine.messages import (
    Bind,
    Bound,
    Build,
    Committed,
    Common,
    Died,
    Failed,
    Finished,
    Order,
    Reply,
    Start,
)
from fanfold.engine.shipping import dumps
from fanfold.engine.source import Block

_HELD = 32  # parcels of one block, of any size
# After those, as `inject` may never end, parcels are held only within both of these:
_MORE_BYTES, _MORE_SECONDS = 8 << 20, 5.0
_SPILLED = (
    "It can't be replaced, as its block had made too many rows to hold back, and some have been "
    "passed on. Make fewer rows of each row, or set a smaller block_size."
)
_LATE_SINK = (
    "restarts= can't rebuild what a sink inside spread has written, and a nested pipeline has "
    "one. Save after the spread, or leave restarts at 0."
)


def _sinks(*parcels: Parcel) -> int:
    """How many signs of a sink their ledgers carry."""
    return sum(len(parcel.ledger.late_sinks) + len(parcel.ledger.results) for parcel in parcels)


class RestartingLink(Link):
    """Stands for each worker in turn that has one seat."""

    def __init__(
        self,
        index: int,
        deliver: Callable[[Reply], None],
        context: Context,
        start: Starter,
        restarts: int,
    ) -> None:
        self._index, self._deliver, self._context = index, deliver, context
        self._start, self._restarts = start, restarts
        self._lock = threading.RLock()
        self._set_up: list[Order] = []  # what a replacement must be told first
        self._unanswered: deque[Order] = deque()
        self._bound: Bound | None = None
        self._held: list[Parcel] = []
        self._room, self._until = 0, 0.0  # for parcels beyond `_HELD`
        self._notes: list[str] = []
        self._earlier = 0  # signs of sinks before the spread, which have yet to come back
        self._rows, self._busy = 0, 0.0  # of all blocks that are done
        self._opened = self._spilled = self._halted = self._finished = False
        self._stopped = self._gone = False
        with self._lock:
            self._link = start(index, self._hear, context)

    def send(self, order: Order) -> None:
        with self._lock:
            gone = self._gone
            if not gone:
                self._earlier += _sinks(order) if isinstance(order, Parcel) else 0
                self._link.send(order)
                once = isinstance(order, Build | Bind | Start | Common)
                (self._set_up if once else self._unanswered).append(order)
        if gone:
            self._deliver(Committed([]))

    def _hear(self, reply: Reply) -> None:
        with self._lock:  # not held while delivering, which may wait for the collector
            replies = self._after_death(reply) if isinstance(reply, Died) else self._pass(reply)
        for passed in replies:
            self._deliver(passed)

    def _pass(self, reply: Reply) -> list[Reply]:
        """What the pool is to hear, now that the worker has said this."""
        if isinstance(reply, Parcel):
            if _sinks(reply) and _sinks(reply, *self._held) > self._earlier:
                return [Failed(UsageError(_LATE_SINK))]
            self._held.append(reply)
            self._spilled = self._spilled or not self._may_hold(reply)
            return self._release() if self._spilled else []
        if isinstance(reply, Bound):
            again, self._bound = self._bound is not None, self._bound or reply
            return [] if again else [reply]
        if reply == "open":
            again, self._opened = self._opened, True
            return [] if again else [reply]
        if isinstance(reply, Common):
            self._share(reply)
        elif isinstance(reply, Finished):
            self._finish(reply)
        elif reply != "done" and not isinstance(reply, Committed):
            return [reply]
        replies, self._spilled = [*self._release(), reply], False
        if self._unanswered and isinstance(order := self._unanswered.popleft(), Parcel):
            self._rows += len(order.batch)
        return replies

    def _may_hold(self, parcel: Parcel) -> bool:
        """`exchange` may make a small parcel of every row, so their number says little."""
        if len(self._held) <= _HELD:
            self._room, self._until = _MORE_BYTES, time.monotonic() + _MORE_SECONDS
            return True
        try:
            self._room -= sum(map(len, dumps(parcel)))
        except WorkerError:  # a thread's rows need not pickle
            return False
        return self._room > 0 and time.monotonic() < self._until

    def _release(self) -> list[Reply]:
        held, self._held = self._held, []
        self._earlier -= _sinks(*held)
        order = self._unanswered[0] if self._unanswered else None
        source = order.step if isinstance(order, Block) else None
        for tally in (tally for parcel in held for tally in parcel.ledger.tallies):
            self._rows += len(tally.entered) if tally.step == source else 0
            self._busy += tally.seconds
        return [*held]

    def _share(self, common: Common) -> None:
        """Have a replacement take what its forerunner read for all, as the other workers do."""
        assert self._bound
        found = self._bound.common
        told = [replace(o, common=found) if isinstance(o, Bind) else o for o in self._set_up]
        self._set_up = [*told, common]

    def _finish(self, finished: Finished) -> None:
        self._finished = True
        self._unanswered.clear()  # a worker that is halted passes over its blocks
        if self._notes:
            stats = finished.stats
            stats.rows, stats.busy = self._rows, max(stats.busy, self._busy)
            self._held.append(Parcel(EMPTY, replace(self._context.ledger(), notes=self._notes)))

    def _after_death(self, death: Died) -> list[Reply]:
        if self._stopped or self._context.stop.is_set():
            return [death]
        if self._finished:  # with no sink, it had nothing to commit
            self._gone = True
            return [Committed([]) for _ in self._unanswered]
        if self._spilled and not self._halted:
            return [Failed(WorkerError(f"{death.error} {_SPILLED}"))]
        if len(self._notes) == self._restarts:
            return [Failed(WorkerError(f"{death.error} It has used up restarts={self._restarts}."))]
        what = str(death.error).partition(". ")[0]
        self._notes.append(f"{what}, and was replaced")
        logging.getLogger("fanfold").warning("%s", self._notes[-1])
        try:
            self._replace()
        except Error as error:
            return [Failed(WorkerError(f"{what}, and can't be replaced. {error}"))]
        return []

    def _replace(self) -> None:
        self._held.clear()
        if self._halted:
            self._unanswered = deque(order for order in self._unanswered if order == "end")
        dead, self._link = self._link, self._start(self._index, self._hear, self._context)
        dead.stop()
        dead.join(0)
        for order in (*self._set_up, *self._unanswered):
            self._link.send(order)

    def halt(self) -> None:
        with self._lock:
            self._halted = True
            self._link.halt()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            self._link.stop()

    def join(self, deadline: float) -> None:
        with self._lock:
            self._stopped = True
        self._link.join(deadline)
