"""Small blocks, from any number of files, that are parsed as one.

Each block costs the same to parse, to pass through a step and to write, however few rows it has.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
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

POLARS_PAYS = 16 << 10  #: bytes in a block, once Polars is loaded
_SMALL = 1 << 20  # bytes: a larger block is not worth copying


@dataclass(kw_only=True)
class Lines(Block):
    """A block of `span` lines, whose records each start a line and give one row or problem."""

    data: Bulk
    line: int  #: the first one's number
    rules: Any  #: blocks with equal rules can be joined
    use_polars: bool
    warm: bool = False  #: whether a larger block would use Polars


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
        parsed = self.whole.parse()
        found = {problem.line for problem in parsed.problems}
        lines = parsed.lines
        if isinstance(lines, range) and len(lines) == self.whole.span:
            return parsed
        missing = [start for start in self.starts[:-1] if start not in found]
        if cols.is_series(lines):
            lines = lines.filter(lines.is_in(missing))
        # Otherwise a quote that one file left open may have taken in the next one's lines.
        return parsed if set(missing).issubset(cols.values(lines)) else self._parse_apart()

    def _parse_apart(self) -> Parsed:
        batches: list[Batch] = []
        problems: list[Problem] = []
        rows, data = 0, self.whole.data.data
        for (line, end), (start, stop) in zip(*map(pairwise, (self.starts, self.offsets))):  # noqa: B905
            own = Bulk(data[start:stop])
            use_polars = self.whole.use_polars and stop - start >= POLARS_PAYS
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
    return list(map(add, cols.values(numbers), shifts))


def _bundle(parts: list[Lines], *, numbered: bool) -> Block:
    texts = [data if (data := p.data.data).endswith(b"\n") else data + b"\n" for p in parts]
    starts = [0, *accumulate(part.span for part in parts)]
    first, data = parts[0], b"".join(texts)
    use_polars = first.use_polars or (parts[-1].warm and len(data) >= POLARS_PAYS)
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


def can_wait(block: object) -> bool:
    """Whether a block may gain from being joined with those after it."""
    return isinstance(block, Lines) and block.weight < _SMALL


def joined(blocks: Sequence[Block], *, numbered: bool) -> Iterator[Block]:
    """Blocks that `can_wait`, as few as possible. If they are `numbered`, rows keep their order."""
    for _, group in groupby(blocks, lambda block: (type(block), block.rules)):  # type: ignore[attr-defined]
        parts: list[Any] = list(group)
        yield parts[0] if len(parts) == 1 else _bundle(parts, numbered=numbered)


def bundled(
    blocks: Generator[Block, None, None], room: Callable[[], int]
) -> Generator[Block, None, None]:
    """The blocks of files that are at hand, with small ones joined up to `room()` bytes."""
    held: list[Block] = []
    weight = 0
    try:
        for block in blocks:
            if waits := can_wait(block):
                held.append(block)
                weight += block.weight + 512  # so that files of a few bytes don't pile up
            if not waits or weight >= room():
                ready, held, weight = held, [], 0
                yield from joined(ready, numbered=False)
            if not waits:
                yield block
            del block
    except Exception:
        yield from joined(held, numbered=False)  # they go first: a limit may need no more
        raise
    finally:
        blocks.close()
    yield from joined(held, numbered=False)
