"""Takes what row functions wrote back into columns, a slice at a time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from operator import is_, itemgetter
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row, shared_keys
from fanfold.engine.columns import Column

#: Each column of some rows, or None for one that the functions left as it was.
type _Table = dict[str, Column | None]


class Whole(dict[str, Any]):
    """Marks a dict that a function returned in place of its row: it needs no other column."""


def merged(batch: Batch, rows: list[Row]) -> Batch:
    """The batch's rows, each with the keys of the narrow dict that stood for it."""
    if all(type(row) is Whole for row in rows):
        return Batch(list(map(dict, rows)), batch.origin)
    pairs = zip(batch.rows(), rows, strict=True)
    return Batch(
        [dict(row) if type(row) is Whole else old | row for old, row in pairs], batch.origin
    )


class Takeback:
    """Gathers the loop's output: as columns, for as long as the rows are alike."""

    def __init__(self, batch: Batch, writes: set[str] | None) -> None:
        """With `writes`, the dicts are narrow, and only those keys of them may have changed."""
        self._batch, self._writes, self._polars = batch, writes, batch.on_polars
        self._pieces: list[tuple[int, _Table | list[Row]]] = []
        self.written: list[str] | None = None  #: the keys that a narrow dict was seen to give

    def add_rows(
        self, rows: list[Row], replaced: dict[int, Row], given: dict[str, Sequence[Any]] | None
    ) -> None:
        """Take the dicts that passed, which were built from the `given` cells."""
        if self._writes is None:
            rows = _interleaved(rows, replaced)
            table = self._changes(rows, given) if given is not None and rows else None
            self._pieces.append((len(rows), rows if table is None else table))
        elif rows and (names := self._written(rows, given or {})) is not None:
            self.written = names
            columns = [list(map(itemgetter(name), rows)) for name in names]
            self.add_columns(len(rows) + len(replaced), columns, replaced)
        else:
            self._add_narrow(rows, replaced)

    def add_columns(self, count: int, columns: list[list[Any]], replaced: dict[int, Row]) -> None:
        """Take `count` rows: the `written` columns of those that were not replaced."""
        written = dict(zip(self.written or (), columns, strict=True))
        if replaced:
            own = range(count - len(replaced))
            self._add_narrow([{n: c[at] for n, c in written.items()} for at in own], replaced)
        else:
            changes = {name: self._packed(column) for name, column in written.items()}
            self._pieces.append((count, dict.fromkeys(self._batch.names) | changes))

    def _add_narrow(self, rows: list[Row], replaced: dict[int, Row]) -> None:
        rows = _interleaved(rows, {at: Whole(row) for at, row in replaced.items()})
        table = None if len(rows) > len(replaced) or not rows else self._changes(rows, {})
        self._pieces.append((len(rows), rows if table is None else table))

    def _written(self, rows: list[Row], given: dict[str, Sequence[Any]]) -> list[str] | None:
        writes = self._writes or set()
        if len(writes.difference(given)) < 2:  # then a length tells the keys
            alike = len(set(map(len, rows))) == 1
        else:
            alike = shared_keys(rows) is not None
        return [name for name in rows[0] if name in writes] if alike else None

    def _changes(self, rows: list[Row], given: dict[str, Sequence[Any]]) -> _Table | None:
        """Whole rows as columns. One that holds the very objects it was given is as it was."""
        if (names := shared_keys(rows)) is None:
            return None
        cells = list(chain.from_iterable(map(dict.values, rows)))
        table: _Table = {}
        for number, name in enumerate(names):
            column = cells[number :: len(names)]
            same = name in given and all(map(is_, column, given[name], strict=True))
            table[name] = None if same else self._packed(column)
        return table

    def _packed(self, column: Column) -> Column:
        return cols.packed(column) if self._polars else column

    def into(self, passed: Batch) -> Batch:
        """The rows that passed, with the functions' changes."""
        spans, start = [], 0
        for length, data in self._pieces:
            spans += [(slice(start, start + length), data)] if length else []
            start += length
        tables = [(span, data) for span, data in spans if isinstance(data, dict)]
        if len(tables) == len(spans) and shared_keys([table for _, table in tables]) is not None:
            return Batch(_joined(passed, tables), passed.origin) if tables else passed
        rows: list[Row] = []
        for span, data in spans:
            if isinstance(data, list) and self._writes is None:
                rows += data
                continue
            part = passed.slice(span.start, span.stop)
            if isinstance(data, dict):
                rows += Batch(_joined(passed, [(span, data)]), part.origin).rows()
            else:
                rows += merged(part, data).rows()
        return Batch(rows, passed.origin)


def _joined(passed: Batch, tables: list[tuple[slice, _Table]]) -> dict[str, Column]:
    """Neighbouring tables with the same keys, end to end."""
    columns = {}
    for name in tables[0][1]:
        old = passed.filled(name)
        if all(table[name] is None for _, table in tables):
            columns[name] = old[tables[0][0].start : tables[-1][0].stop]
        else:
            parts = [old[span] if (new := table[name]) is None else new for span, table in tables]
            columns[name] = cols.concat(parts)
    return columns


def _interleaved(rows: list[Row], replaced: dict[int, Row]) -> list[Row]:
    if not replaced:
        return rows
    own = iter(rows)
    return [
        replaced[at] if at in replaced else next(own) for at in range(len(rows) + len(replaced))
    ]
