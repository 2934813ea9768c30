"""A batch: the rows of one block, each with its origin."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from fanfold.engine import columns as cols
from fanfold.engine.columns import ABSENT, Column, Repeat, Selection
from fanfold.engine.decimals import Decimals
from fanfold.engine.deferred import Late
from fanfold.engine.dicts import dicts
from fanfold.engine.lazy import pl
from fanfold.engine.schema import fit

if TYPE_CHECKING:
    import polars

Row = dict[str, Any]  # no `type` statement: as `ff.Row`, users may call it

#: The `order` of rows that a step makes after its input has ended.
LAST = 1 << 62


@dataclass(frozen=True, slots=True)
class Origin:
    """Where each row of a batch came from."""

    order: Column  #: whole numbers that never fall along a flow
    line: Column
    source: Column
    original: Batch | None = None  #: the rows as read, kept only if a handler wants them

    @classmethod
    def made(cls, name: str, length: int) -> Origin:
        """For rows that no source gave, such as a sink's result."""
        return cls(Repeat(LAST, length), range(1, length + 1), Repeat(name, length))


class Batch:
    """Rows as `columns` if all have the same keys in the same order, or else as dicts.

    A batch never changes. `get` and `put` work on both forms, so a step is written once.
    """

    __slots__ = ("_columns", "_ragged", "_rows", "encoded", "origin")

    def __init__(self, data: dict[str, Column] | list[Row], origin: Origin) -> None:
        self._columns = data if isinstance(data, dict) else None
        self._rows = data if isinstance(data, list) else None
        self._ragged = False
        self.origin = origin
        #: The bytes that a worker has made of these rows, by the index of their sink.
        self.encoded: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.origin.order)

    @classmethod
    def made(cls, rows: list[Row], name: str) -> Batch:
        """A batch of rows that the step `name` made from no one row."""
        return cls(rows, Origin.made(name, len(rows)))

    @property
    def data(self) -> dict[str, Column] | list[Row]:
        """The rows in the form that they have now. Don't change them."""
        return self._columns if self._columns is not None else self._rows or []

    @property
    def columns(self) -> dict[str, Column] | None:
        """The columns, or None if the rows differ in their keys."""
        if self._columns is None and not self._ragged:
            rows = self._rows or []
            names = shared_keys(rows)
            if names is None:
                self._ragged = True
            else:
                self._columns = {name: list(map(itemgetter(name), rows)) for name in names}
        return self._columns

    @property
    def names(self) -> tuple[str, ...]:
        """Every key of any row, in first-seen order."""
        data = self.data
        return tuple(data if isinstance(data, dict) else dict.fromkeys(chain.from_iterable(data)))

    @property
    def on_polars(self) -> bool:
        """Whether any column is a series, so that kernels pay."""
        columns = (self._columns or {}).values()
        return any(
            cols.is_series(column) or isinstance(column, Decimals | Late) for column in columns
        )

    def rows(self) -> list[Row]:
        """The rows as new dicts, which the caller may keep and change."""
        if self._rows is not None:
            return list(map(dict.copy, self._rows))
        lists = {name: cols.values(column) for name, column in (self._columns or {}).items()}
        return list(dicts(lists, len(self)))

    def frame(self) -> polars.DataFrame:
        """The rows as a frame for a user. An absent key becomes null."""
        return pl.DataFrame({str(name): cols.to_series(self.filled(name)) for name in self.names})

    def get(self, name: str, *, exact: bool = False) -> Column:
        """The column that `name` fits, or with `exact` is, with ABSENT for rows that lack it."""
        if (columns := self.columns) is not None:
            key = name if exact or name in columns else fit(name, tuple(columns))
            column = columns.get(key, Repeat(ABSENT, len(self)))
            return column.made() if isinstance(column, Late) else column
        if exact:
            return [row.get(name, ABSENT) for row in self._rows or []]
        return [
            row[name] if name in row else row.get(fit(name, tuple(row)), ABSENT)
            for row in self._rows or []
        ]

    def filled(self, name: str) -> Column:
        """The column with exactly this name, with None for the rows that lack it."""
        if (columns := self.columns) is not None:
            return columns.get(name, Repeat(None, len(self)))
        return [row.get(name) for row in self._rows or []]

    def put(self, changes: Mapping[str, Column], *, exact: bool = False) -> Batch:
        """Set the columns that the names fit, or with `exact` the columns so named.

        A row whose new value is ABSENT stays as it is.
        """
        changes = {n: c for n, c in changes.items() if not _all_absent(c)}
        columns = self.columns
        if columns is not None and not any(map(_any_absent, changes.values())):
            names = () if exact else tuple(columns)
            return Batch(columns | {fit(n, names): c for n, c in changes.items()}, self.origin)
        rows = self.rows()
        for name, column in changes.items():
            for row, value in zip(rows, cols.values(column), strict=True):
                if value is not ABSENT:
                    row[name if exact or name in row else fit(name, tuple(row))] = value
        return Batch(rows, self.origin)

    def rekey(self, plan: Callable[[tuple[str, ...]], Mapping[str, str]]) -> Batch:
        """Rename, drop or reorder keys. `plan(keys)` maps each new key to the old one."""
        if (columns := self.columns) is not None:
            return Batch({n: columns[o] for n, o in plan(tuple(columns)).items()}, self.origin)
        plan = lru_cache(maxsize=256)(plan)
        rows = [{n: row[o] for n, o in plan(tuple(row)).items()} for row in self._rows or []]
        return Batch(rows, self.origin)

    def keep(self, mask: Column) -> Batch:
        """The rows whose flag is True."""
        selection = Selection(mask, mask=True)
        return self if selection.length == len(self) else self.each(selection.of)

    def without(self, indexes: Collection[int]) -> Batch:
        """All rows but those at these indexes, given as a set."""
        if not indexes:
            return self
        if self.on_polars:
            return self.keep(
                cols.to_series(Repeat(True, len(self))).scatter(sorted(indexes), False)
            )
        return self.keep([index not in indexes for index in range(len(self))])

    def take(self, indexes: Column) -> Batch:
        """The rows at these indexes, which may repeat."""
        return self.each(Selection(indexes, mask=False).of)

    def slice(self, start: int, stop: int) -> Batch:
        """The rows from `start` up to `stop`."""
        return self if start == 0 and stop >= len(self) else self.each(lambda c: c[start:stop])

    def bare(self) -> Batch:
        """Only the number and the order of the rows."""
        nothing = Repeat(None, len(self))
        return Batch({}, Origin(self.origin.order, nothing, nothing))

    def renumbered(self, start: int) -> Batch:
        """The same rows, with `order` counting from `start`: for a step that reorders."""
        return Batch(self.data, replace(self.origin, order=range(start, start + len(self))))

    def in_order(self) -> Batch:
        """The rows sorted by their origin's `order`. Equal ones stay as they stand."""
        order = cols.values(self.origin.order)
        return self.take(sorted(range(len(self)), key=order.__getitem__))

    def each(self, change: Callable[[Column], Column]) -> Batch:
        """Apply one change, which treats all alike, to every column and to the origin."""
        old, data = self.origin, self.data
        original = None if old.original is None else old.original.each(change)
        origin = Origin(change(old.order), change(old.line), change(old.source), original)
        if isinstance(data, dict):
            return Batch({name: change(column) for name, column in data.items()}, origin)
        return Batch(list(change(data)), origin)

    @staticmethod
    def concat(batches: Sequence[Batch]) -> Batch:
        """Batches end to end. Every row keeps its own keys and types."""
        batches = [batch for batch in batches if len(batch)]
        if len(batches) < 2:
            return batches[0] if batches else EMPTY
        origins = [batch.origin for batch in batches]
        kept = any(origin.original is not None for origin in origins)
        origin = Origin(
            cols.concat([origin.order for origin in origins]),
            cols.concat([origin.line for origin in origins]),
            cols.concat([origin.source for origin in origins]),
            Batch.concat([batch.as_read() for batch in batches]) if kept else None,
        )
        tables = [batch.data for batch in batches if isinstance(batch.data, dict)]
        if len(tables) == len(batches) and (names := shared_keys(tables)) is not None:
            return Batch({n: cols.concat([table[n] for table in tables]) for n in names}, origin)
        return Batch([row for batch in batches for row in batch.rows()], origin)

    def as_read(self) -> Batch:
        """The rows as their source gave them, if they were kept."""
        original = self if self.origin.original is None else self.origin.original
        return Batch(original.data, replace(self.origin, original=None))


EMPTY = Batch({}, Origin((), (), ()))


def shared_keys(rows: Sequence[Mapping[str, Any]]) -> tuple[str, ...] | None:
    """The keys that all rows have in one order, or None if they differ."""
    keys = list(rows[0]) if rows else []
    # Keys are unique within a row, so equal lengths and one flat comparison settle it.
    same = set(map(len, rows)) <= {len(keys)} and [*chain.from_iterable(rows)] == keys * len(rows)
    return tuple(keys) if same else None


def _all_absent(column: Column) -> bool:
    return isinstance(column, Repeat) and column.value is ABSENT


def _any_absent(column: Column) -> bool:
    return isinstance(column, list) and type(ABSENT) in set(map(type, column))
