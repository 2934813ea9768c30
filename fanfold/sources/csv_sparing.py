"""Parses only the cells of a block that a run needs, and leaves the others for later."""

from __future__ import annotations

import io
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from itertools import accumulate, groupby
from typing import TYPE_CHECKING

from fanfold.engine.columns import Column
from fanfold.engine.deferred import Deferred
from fanfold.engine.demand import Use
from fanfold.engine.lazy import pl
from fanfold.engine.stretch import Spelt, Stretch
from fanfold.sources.csv_kernel import Cells, Text, read
from fanfold.sources.csv_records import Dialect
from fanfold.sources.csv_skeleton import Skeleton

if TYPE_CHECKING:
    import polars

# Costs, in cells that are parsed or written.
_PROVING = 4  # of `Text.skeleton`
_CUTTING = 20  # of finding the records in the bytes
_STRETCH = 2  # of taking one stretch from them, and writing it


def spared(
    text: Text, demand: Use, fields: Mapping[str, int | None]
) -> tuple[list[Column], Column] | None:
    """Every column and each row's line, if the block is well formed and there is work to spare."""

    def positions(names: Collection[str] | None) -> set[int]:
        found = range(text.width) if names is None else map(fields.get, names)
        return {position for position in found if position is not None}

    reads = positions(demand.reads)
    if demand.drops:
        return _projected(text, reads)
    if demand.copies != text.dialect.separator or [*fields.values()] != [*range(text.width)]:
        return None
    return _copied(text, reads, positions(demand.changes))


def _projected(text: Text, reads: set[int]) -> tuple[list[Column], Column] | None:
    found = text.cells(reads) if len(reads) + _PROVING < text.width else None
    if found is None or found.repeats:
        return None
    whole = cache(partial(read, text.data, text.dialect, text.width))
    later = [partial(lambda at: whole().to_series(at), at) for at in range(text.width)]
    columns: list[Column] = [Deferred(make, len(found.lines)) for make in later]
    return [found.columns.get(at, column) for at, column in enumerate(columns)], found.lines


def _copied(text: Text, reads: set[int], changes: set[int]) -> tuple[list[Column], Column] | None:
    """The cells that no step changes are kept as stretches of the block's own text."""
    runs = [
        [*run] for changed, run in groupby(range(text.width), changes.__contains__) if not changed
    ]
    runs = [run for run in runs if len(run) > 1]
    # A stretch's edges are found by the lengths of the cells before them, or by the record's end.
    reach = max((run[0] if run[-1] + 1 == text.width else run[-1] + 1 for run in runs), default=0)
    copied = {at for run in runs for at in run}
    parsed = reads.union(range(reach), set(range(text.width)) - copied)
    skipped = max(0, text.width - len(parsed) - _PROVING)
    if len(copied) + skipped <= _CUTTING + _STRETCH * len(runs) or text.dialect.quote != '"':
        return None
    if (skeleton := text.skeleton) is None or not _as_written(skeleton):
        return None
    found = text.cells(parsed)
    if found is None or found.repeats or not (pieces := _cut(text, skeleton, found, runs, reach)):
        return None
    columns: dict[int, Column] = {**found.columns}
    for run, texts in zip(runs, pieces, strict=True):
        known = {n: found.columns[at] for n, at in enumerate(run) if at in reads}
        split = partial(_split, text.dialect, len(run))
        stretch = Stretch(texts, text.dialect.separator, len(run), known, split)
        columns.update((at, Spelt(stretch, n)) for n, at in enumerate(run))
    return [columns[at] for at in range(text.width)], found.lines


def _as_written(skeleton: Skeleton) -> bool:
    """Whether line ends are alike, only cells that need quotes have them, and few span lines."""
    records = int(skeleton.ends.sum())
    alike = skeleton.returns in (0, records)
    return alike and not skeleton.spare_quotes and 2 * records > len(skeleton.ends)


def _cut(
    text: Text, skeleton: Skeleton, found: Cells, runs: list[list[int]], reach: int
) -> list[polars.Series] | None:
    """The text of each run of cells. None if it isn't UTF-8."""
    data = text.data
    stops = pl.Series([*accumulate(map(len, io.BytesIO(data)))], dtype=pl.Int64)
    offsets = pl.Series([0]).extend(stops.filter(skeleton.ends))
    before = [found.columns[at] for at in range(reach)]
    frame = pl.DataFrame([*before, offsets[:-1].alias("start"), offsets[1:].alias("stop")])
    block, start = pl.lit(pl.Series([data])), pl.col("start")

    def cut(size: Callable[[polars.Expr], polars.Expr]) -> list[polars.Series]:
        """The runs, after whether a quote stands before `reach`."""

        def edge(position: int) -> polars.Expr:
            if position == text.width:
                return pl.col("stop") - int(skeleton.returns > 0)
            sizes = (size(pl.col(str(at))) for at in range(position))
            return pl.sum_horizontal(start, *sizes) + position

        marks = sorted({reach}.union(*((run[0], run[-1] + 1) for run in runs)))
        edges = frame.select(start, *(edge(at).alias(str(at)) for at in marks))
        spans = [(pl.col(str(run[0])), pl.col(str(run[-1] + 1)) - 1) for run in runs]
        head = block.bin.slice(start, pl.col(str(reach)) - start)
        parts = [block.bin.slice(a, b - a) for a, b in spans]
        parts.insert(0, head.bin.contains(b'"') if b'"' in data else start < 0)
        named = (part.alias(str(number)) for number, part in enumerate(parts))
        return edges.select(named).get_columns()

    doubt, *pieces = cut(lambda cell: cell.str.len_bytes())
    if doubt.any():
        _, *pieces = cut(partial(_spelt_size, text.dialect.separator))
    try:  # only now: the first cut may have fallen inside a character
        return [piece.cast(pl.String) for piece in pieces]
    except pl.exceptions.ComputeError:  # even with strict=False
        return None


def _spelt_size(separator: str, cell: polars.Expr) -> polars.Expr:
    quoted = cell.str.contains_any(['"', "\r", "\n", separator])
    return cell.str.len_bytes() + cell.str.count_matches('"', literal=True) + 2 * quoted


def _split(dialect: Dialect, width: int, texts: polars.Series) -> list[Column]:
    """Each record gets a first cell of ours, as Polars takes some first bytes for a signature."""
    data = ('""' + dialect.separator + texts + "\n").str.join().item().encode()
    return [*read(data, dialect, width + 1).get_columns()[1:]]
