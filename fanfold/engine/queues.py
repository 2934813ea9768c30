"""The bounded queues on both sides of the workers.

A block counts against the bounds from the moment it is dealt until the collector has taken all
that came of it. So the same bounds hold the reorder buffer.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from fanfold.engine.context import POLL, Context
from fanfold.engine.errors import Stopped
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.messages import Order, Reply
from fanfold.engine.partition import merged
from fanfold.engine.source import Block

_AHEAD = 2  # blocks that one worker holds: more would leave others idle at the end
_BYTES_EACH = 16 << 20  # in flight, for each worker


@dataclass(eq=False)
class _Ticket:
    workers: tuple[int, ...]
    weight: int
    ledger: Ledger | None = None  #: set if the workers got shares of one parcel


class Queues:
    """The producer deals, the workers' links deliver, and the collector takes."""

    def __init__(
        self, count: int, size: int | None, send: Callable[[int, Order], None], context: Context
    ) -> None:
        self.count, self._send, self._context = count, send, context
        self._size = size or 2 * count + 1
        self._changed = threading.Condition()
        self._replies: list[deque[Reply]] = [deque() for _ in range(count)]
        self._holding = [0] * count
        self._tickets: deque[_Ticket] = deque()
        self._weight = self._turn = 0
        self._ended = self._closed = False
        self._error: BaseException | None = None

    def _wait(self, ready: Callable[[], object], *, open_only: bool = True) -> None:
        while True:
            self._context.check()
            if open_only and self._closed:
                raise Stopped
            if ready():
                return
            self._changed.wait(POLL)

    def wait_for_room(self) -> None:
        """Block the producer until another block may be dealt."""
        with self._changed:
            self._wait(
                lambda: (
                    len(self._tickets) < self._size
                    and self._weight < _BYTES_EACH * self.count
                    and min(self._holding) < _AHEAD
                )
            )

    def deal(self, item: Block | Parcel, weight: int) -> None:
        """Give a block to the worker that holds the fewest."""
        with self._changed:
            self._turn += 1
            turns = [(self._turn + n - 1) % self.count for n in range(self.count)]
            worker = min(turns, key=self._holding.__getitem__)
            self._issue(_Ticket((worker,), weight), {worker: item})

    def deal_shares(self, ledger: Ledger, shares: dict[int, Parcel]) -> None:
        """Give each of these workers its share of one parcel."""
        with self._changed:
            self._issue(_Ticket(tuple(shares), ledger.weight, ledger), shares)

    def _issue(self, ticket: _Ticket, items: dict[int, Any]) -> None:
        if self._closed:
            raise Stopped
        for worker, item in items.items():
            self._send(worker, item)
            self._holding[worker] += 1
        self._tickets.append(ticket)
        self._weight += ticket.weight
        self._changed.notify_all()

    def end(self, error: BaseException | None = None) -> None:
        """No more blocks will come. The collector raises `error` after those that did."""
        with self._changed:
            self._ended, self._error = True, error
            self._changed.notify_all()

    def close(self) -> None:
        """Stop dealing, and discard all rows from now on."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def wake(self) -> None:
        """Have every waiting thread check whether the run has ended."""
        with self._changed:
            self._changed.notify_all()

    def deliver(self, worker: int, reply: Reply) -> None:
        """Take a worker's reply. A worker that makes many parcels of one block waits here."""
        with self._changed:
            replies = self._replies[worker]
            while len(replies) > 2 * self._size + 2 and not self._closed:
                self._changed.wait(POLL)
            self._holding[worker] -= reply == "done"
            replies.append(reply)
            self._changed.notify_all()
            if self._closed and isinstance(reply, Parcel):
                replies.pop()

    def take(self, worker: int, *, open_only: bool = False) -> Any:
        """A worker's next reply."""
        with self._changed:
            self._wait(lambda: self._replies[worker], open_only=open_only)
            self._changed.notify_all()
            return self._replies[worker].popleft()

    def results(self, *, ordered: bool) -> Iterator[Parcel]:
        """What comes of each block: in the order dealt, or else as it is ready."""
        while ticket := self._next_ticket(ordered):
            parcels = (parcel for worker in ticket.workers for parcel in self._until_done(worker))
            if ticket.ledger is None:
                yield from parcels
            else:
                yield merged(list(parcels), ticket.ledger)
            with self._changed:
                self._tickets.remove(ticket)
                self._weight -= ticket.weight
                self._changed.notify_all()
        if self._error is not None:
            raise self._error

    def _next_ticket(self, ordered: bool) -> _Ticket | None:
        def due() -> _Ticket | None:
            for ticket in self._tickets:
                if ordered or ticket.ledger is not None or self._replies[ticket.workers[0]]:
                    return ticket
            return None

        with self._changed:
            self._wait(lambda: due() or (self._ended and not self._tickets))
            return due()

    def _until_done(self, worker: int) -> Iterator[Parcel]:
        return iter(lambda: self.take(worker, open_only=True), "done")
