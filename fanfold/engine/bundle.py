"""Small blocks, from any number of files, that are parsed as one.

Each block costs the same to parse, to pass through a step and to write, however few rows it has.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from operator import add
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Origin
from fanfold.engine.bulk import Bulk
from fanfold.engine.columns import Column, Selection
from fanfold.engine.lazy import pl
from fanfold.engine.source import Block, Parsed, Problem

_EACH = 512  # bytes that a block takes beside its own
_SMALL = 1 << 20  # bytes: a larger block is not worth copying


@dataclass(kw_only=True)
class Lines(Block):
    """A block of `span` lines, whose records each start a line and give one row or problem."""

    data: Bulk
    line: int  #: the first one's number
    rules: Any  #: blocks with equal rules can be joined
    use_polars: bool
    polars_from: float  #: the bytes from which a block like this would `use_polars`


@dataclass(kw_only=True)
class _Bundle(Block):
    """Its parts' lines are numbered from 0, end to end, until the rows get their origin."""

    whole: Lines
    starts: list[int]  #: where each part's lines start, and where the last one's end
    offsets: list[int]  #: likewise for the bytes
    sources: list[str]
    line_shifts: list[int]
    order_shifts: list[int]  #: empty if the parts had no numbers of their own

    def parse(self) -> Parsed:
        self.whole.demand = self.demand
        parsed = self.whole.parse()
        if len(lines := parsed.lines) == self.whole.span:
            return parsed
        found = {problem.line for problem in parsed.problems}
        missing = [start for start in self.starts[:-1] if start not in found]
        if cols.is_series(lines):
            places = lines.search_sorted(pl.Series(missing, dtype=lines.dtype)).to_list()
            lines = lines[[place for place in places if place < len(lines)]]
        # Otherwise a quote that one file left open may have taken in the next one's lines.
        return parsed if set(missing).issubset(cols.values(lines)) else self._parse_apart()

    def _parse_apart(self) -> Parsed:
        batches: list[Batch] = []
        problems: list[Problem] = []
        rows, data = 0, self.whole.data.data
        for (line, end), (start, stop) in zip(*map(pairwise, (self.starts, self.offsets))):  # noqa: B905
            own = Bulk(data[start:stop])
            use_polars = stop - start >= self.whole.polars_from
            part = replace(self.whole, data=own, line=line, span=end - line, use_polars=use_polars)
            parsed = part.parse()
            problems += [p._replace(before=p.before + rows) for p in parsed.problems]
            rows += len(lines := parsed.lines)
            batches.append(Batch(parsed.data, Origin(lines, lines, lines)))
        batch = Batch.concat(batches)
        return Parsed(batch.data, batch.origin.line, problems, parsed.names)

    def orders(self, parsed: Parsed) -> Column:
        if not self.order_shifts:
            return super().orders(parsed)
        lines = parsed.lines
        if parsed.problems:
            lines = sorted([*cols.values(lines), *(problem.line for problem in parsed.problems)])
        shifts = [shift + self.first_order for shift in self.order_shifts]
        return _plus(lines, self._owners(lines)(shifts))

    def origin(self, order: Column, lines: Column) -> Origin:
        of_each = self._owners(lines)
        return Origin(order, _plus(lines, of_each(self.line_shifts)), of_each(self.sources))

    def _owners(self, lines: Column) -> Callable[[list[Any]], Column]:
        """A function that, given a value for each part, gives one for each of these lines."""
        ends = self.starts[1:]
        if not self.whole.use_polars or not len(lines):
            return Selection([bisect_right(ends, n) for n in cols.values(lines)], mask=False).of
        parts = Selection(pl.Series(ends).search_sorted(cols.to_series(lines), "right"), mask=False)
        return lambda values: parts.of(cols.packed(values))


def _plus(numbers: Column, shifts: Column) -> Column:
    if cols.is_series(shifts):
        return shifts + cols.to_series(numbers)
    return list(map(add, cols.values(numbers), shifts, strict=True))


def _bundle(parts: list[Lines], *, numbered: bool) -> Block:
    texts = [data if (data := p.data.data).endswith(b"\n") else data + b"\n" for p in parts]
    starts = [0, *accumulate(part.span for part in parts)]
    first, data = parts[0], b"".join(texts)
    use_polars = len(data) >= parts[-1].polars_from
    placed = list(zip(parts, starts, strict=False))
    bundle = _Bundle(
        source=first.source,
        span=starts[-1],
        weight=sum(part.weight for part in parts),
        consumed=sum(part.consumed for part in parts),
        notes=[note for part in parts for note in part.notes],
        whole=replace(first, data=Bulk(data), line=0, span=starts[-1], use_polars=use_polars),
        starts=starts,
        offsets=[0, *accumulate(map(len, texts))],
        sources=[part.source for part in parts],
        line_shifts=[part.line - start for part, start in placed],
        order_shifts=[p.first_order - first.first_order - at for p, at in placed if numbered],
    )
    bundle.step, bundle.first_order = first.step, first.first_order
    return bundle


def _is_small(block: Block) -> bool:
    return isinstance(block, Lines) and block.weight < _SMALL


def joined(blocks: Iterable[Block], *, numbered: bool) -> Iterator[Block]:
    """The blocks, with small neighbours joined. If they are `numbered`, rows keep their order."""

    def kind(block: Any) -> object:
        return (type(block), block.rules) if _is_small(block) else object()

    for _, group in groupby(blocks, kind):
        parts: list[Any] = list(group)
        yield parts[0] if len(parts) == 1 else _bundle(parts, numbered=numbered)


def in_runs[T](
    items: Generator[T], weigh: Callable[[T], float], room: Callable[[], int]
) -> Generator[list[T]]:
    """Items that come without delay, in lists of about `room()` bytes."""
    run: list[T] = []
    weight = 0.0
    with closing(items):
        try:
            for item in items:
                run.append(item)
                if (weight := weight + weigh(item)) >= room():
                    yield run
                    run, weight = [], 0
        except Exception:
            yield from filter(None, [run])  # they go first: a limit may need no more
            raise
    yield from filter(None, [run])


def bundled(blocks: Generator[Block], room: Callable[[], int]) -> Generator[Block]:
    """The blocks of files that are at hand, with small ones joined up to `room()` bytes."""

    def weigh(block: Block) -> float:
        return block.weight + _EACH if _is_small(block) else math.inf

    with closing(in_runs(blocks, weigh, room)) as runs:
        for run in runs:
            yield from joined(run, numbered=False)
            del run
