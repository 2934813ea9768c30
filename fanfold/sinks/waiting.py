"""The rows of files that can't all be open at once, on disk until their turn."""

from __future__ import annotations

from collections.abc import Iterator

from fanfold.engine.context import Context
from fanfold.engine.spill import Spool

_HEAPS = 32


class Waiting[T]:
    """Turns share a few heaps, which are divided at the end: a list for each would fill memory."""

    def __init__(self, step: str, context: Context, stride: int = 1) -> None:
        self._step, self._context, self._stride = step, context, stride
        self._spool = Spool[dict[int, T]](step, context, context.cleanup)
        self._heaps: dict[int, list[int]] = {}  # each one's places in the spool

    def _heap(self, turn: int) -> int:
        return turn // self._stride % _HEAPS

    def add(self, items: dict[int, T]) -> None:
        """Keep an item for each of these turns."""
        heaps: dict[int, dict[int, T]] = {}
        for turn, item in items.items():
            heaps.setdefault(self._heap(turn), {})[turn] = item
        for heap, some in heaps.items():
            self._heaps.setdefault(heap, []).append(self._spool.count())
            self._spool.append(some)

    def each(self, turns: range) -> Iterator[tuple[int, Iterator[T]]]:
        """Every turn, with its items as they were added. Only the first turn keeps its place."""
        for part in filter(None, (turns[n::_HEAPS] for n in range(_HEAPS))):
            kept = map(self._spool.__getitem__, self._heaps.pop(self._heap(part[0]), ()))
            if len(part) == 1:
                yield part[0], (item for some in kept for item in some.values())
                continue
            finer = Waiting[T](self._step, self._context, self._stride * _HEAPS)
            for some in kept:
                finer.add(some)
            yield from finer.each(part)
        self._spool.close()
