"""The producer: a thread that reads blocks, and deals them to the workers while there is room."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

from fanfold.engine.batch import Batch
from fanfold.engine.context import Context
from fanfold.engine.demand import Use
from fanfold.engine.errors import SourceError, Stopped, blame
from fanfold.engine.ledger import Parcel
from fanfold.engine.partition import Untied, workers_of
from fanfold.engine.source import Block, Reading

if TYPE_CHECKING:
    from fanfold.engine.queues import Queues


class Stream(Protocol):
    """A part of a flow, which pulls from the part before it."""

    #: True while the thread that reads this stream runs none of its steps.
    idle: bool

    def __iter__(self) -> Iterator[Block | Parcel]: ...

    def halt(self) -> None:
        """End early, as a `limit` has all its rows: finish the steps, and keep nothing."""


class Blocks:
    """A source's blocks, with their records numbered."""

    idle = True
    demand: Use | None = None
    shares = 0  #: the blocks to make of what is left, so that the workers end together

    def __init__(self, reading: Reading, name: str, step: str, context: Context) -> None:
        self._reading, self._name, self._step, self._context = reading, name, step, context
        context.cleanup.callback(self._close)

    def __iter__(self) -> Iterator[Block]:
        order, left, pace = 0, self._reading.size or 0, self._context.pace
        while True:
            self._context.check()
            with blame(
                SourceError, f"Could not read {self._name}", debug=self._context.settings.debug
            ):
                block = next(self._reading.blocks, None)
            if block is None:
                pace.taper(None)
                return
            if self.shares:
                left -= block.consumed
                pace.taper(left // self.shares)
            block.step, block.first_order, block.demand = self._step, order, self.demand
            order += block.span
            yield block
            del block

    def halt(self) -> None:
        """Nothing to finish."""

    def _close(self) -> None:
        if not getattr(self._reading.blocks, "gi_running", False):  # else it waits for input
            self._reading.blocks.close()


class Producer:
    """Pulls from upstream on its own thread, so that reading overlaps the work."""

    def __init__(
        self, upstream: Stream, queues: Queues, by: tuple[str, ...], context: Context
    ) -> None:
        self._upstream, self._queues, self._by, self._context = upstream, queues, by, context
        # A daemon, as it may be waiting for input that never comes.
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._run,),
            name="fanfold-producer",
            daemon=True,
        )
        self._thread.start()

    def _run(self) -> None:
        try:
            # Waiting first lets the next block's size follow the newest pace.
            self._queues.wait_for_room()
            untied = Untied()
            for item in self._upstream:
                if isinstance(item, Block):
                    self._queues.deal(item, item.weight)
                elif self._by:
                    item = untied(item)
                    self._queues.deal_shares(item.ledger, self._shares(item.batch))
                else:
                    self._queues.deal(item, item.ledger.weight)
                del item
                self._queues.wait_for_room()
            self._queues.end()
        except Stopped:
            pass
        except BaseException as error:
            self._queues.end(error)  # raised in its turn: a limit may halt the run before it

    def _shares(self, batch: Batch) -> dict[int, Parcel]:
        """Each worker's rows, so that equal keys meet."""
        indexes: dict[int, list[int]] = {}
        for index, slot in enumerate(workers_of(batch, self._by, self._queues.count)):
            indexes.setdefault(slot, []).append(index)
        return {s: Parcel(batch.take(indexes[s]), self._context.ledger()) for s in sorted(indexes)}

    def join(self, *, patient: bool) -> None:
        """Wait for the thread's end, unless it waits for input. Call after closing the queues."""
        self._thread.join(0.05)
        for _ in iter(int, 1) if patient else range(10):
            if not self._thread.is_alive() or self._upstream.idle:
                return
            self._thread.join(0.05)
