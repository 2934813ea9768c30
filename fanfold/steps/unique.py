"""`unique`."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from fanfold.engine import columns as cols
from fanfold.engine import spill
from fanfold.engine.batch import EMPTY, Batch
from fanfold.engine.columns import Column
from fanfold.engine.context import Context
from fanfold.engine.errors import check_choice
from fanfold.engine.lazy import pl
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.rejections import Category, Reject
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step, check_names
from fanfold.steps.base import label
from fanfold.steps.holding import holds_all_rows, release
from fanfold.steps.keys import check_seat, covering_seat, empty_as_none, hashable, one_key, row_keys
from fanfold.steps.unique_kernel import FirstKeys, LastKeys

if TYPE_CHECKING:
    import polars


def unique(names: Iterable[object], keep: str) -> Step:
    """The step that keeps each key's first or last row."""
    check_choice("unique: keep", keep, ("first", "last"))
    return KeepFirst(names) if keep == "first" else KeepLast(names)


class _Unique(Step):
    """With no column named, the key is the whole row."""

    remembers = True
    winner: str

    def __init__(self, names: Iterable[object]) -> None:
        self.names = check_names("unique", names, required=False)
        self.label = label("unique", self.names)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.names = tuple(schema.find(name, self.name) for name in self.names)
        self._seat = covering_seat(self, self.names, context)
        self._shapes: dict[frozenset[str], tuple[str, tuple[str, ...]]] = {}
        return schema

    def describe(self, schema: Schema) -> About:
        keep = "first" if isinstance(self, KeepFirst) else "last"
        return {"op": "unique", "columns": self.names, "keep": keep}

    def _columns(self, batch: Batch, ledger: Ledger) -> list[Column] | None:
        """The cells of each row's key. None if that is the whole row, and rows differ in keys."""
        if self.names:
            return [self.column(batch, name, ledger) for name in self.names]
        if (columns := batch.columns) is None:
            return None
        shape, names = self._shape(columns)
        shapes: Column = cols.Repeat(shape, len(batch))
        return [cols.packed(shapes) if batch.on_polars else shapes, *(columns[n] for n in names)]

    def _keys(self, batch: Batch, columns: list[Column] | None) -> Sequence[Hashable]:
        if columns is not None:
            return row_keys(columns, len(batch))
        rows = ((row, *self._shape(row)) for row in batch.rows())
        return [one_key((shape, *(hashable(row[n]) for n in names))) for row, shape, names in rows]

    def _shape(self, names: Collection[str]) -> tuple[str, tuple[str, ...]]:
        """A mark for rows that have these keys in any order, and one order for all of them."""
        return self._shapes.setdefault(frozenset(names), (str(len(self._shapes)), tuple(names)))

    def _sift(self, batch: Batch, keep: Column, ledger: Ledger) -> Batch:
        """Reject the rows whose flag is False, unless their key is empty."""
        if batch.on_polars:
            keep = cols.to_series(keep)
            keep = keep if keep.all() else keep.scatter(sorted(self._keyless(batch)), True)
        elif not all(keep):
            keyless = self._keyless(batch)
            keep = [flag or index in keyless for index, flag in enumerate(keep)]
        reason = f"{self.winner} row has the same {', '.join(self.names) or 'values'}"
        passed = ledger.drop(self.name, batch, keep, Reject(reason, Category.DUPLICATE))
        check_seat(self, passed, self._seat)
        return passed

    def _keyless(self, batch: Batch) -> set[int]:
        found: list[set[int]] = []
        for name in self.names:
            cells = empty_as_none(batch.get(name))
            if cols.is_series(cells):
                found.append(set(cells.is_null().arg_true().to_list()))
            else:
                found.append({index for index, cell in enumerate(cells) if cell is None})
            if not found[-1]:
                break
        return set.intersection(*found) if found else set()


class KeepFirst(_Unique):
    """Holds every key that it has seen."""

    winner = "an earlier"

    def open(self, context: Context) -> None:
        self._seen: set[Hashable] = set()
        self._kernel: FirstKeys | None = FirstKeys()

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        columns, seen, add = self._columns(batch, ledger), self._seen, self._seen.add
        if kernel := self._kernel:
            if columns and batch.on_polars and (new := kernel.add(columns)) is not None:
                return self._sift(batch, new, ledger)
            self._kernel = None
            for keys in kernel.held():
                seen.update(row_keys(keys, len(keys[0])))
        keep = [key not in seen and not add(key) for key in self._keys(batch, columns)]
        return self._sift(batch, keep, ledger)


class KeepLast(_Unique):
    """Holds every key with the number of its last row. The rows wait in a spool."""

    winner = "a later"

    def bind(self, schema: Schema, context: Context) -> Schema:
        holds_all_rows(context)
        return super().bind(schema, context)

    def open(self, context: Context) -> None:
        self._context = context
        self._last: dict[Hashable, int] = {}
        self._kernel: LastKeys | None = LastKeys()
        self._count = 0
        self._room = spill.MEMORY
        self._held: list[Batch] = []
        self._spilled: spill.Spool[Batch] = spill.Spool(self.name, context, context.cleanup)

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        numbers = range(self._count, self._count + len(batch))
        columns, kernel = self._columns(batch, ledger), self._kernel
        if not (kernel and columns and batch.on_polars and kernel.add(columns, numbers.start)):
            if held := self._from_kernel():
                keys = row_keys(held[0], len(held[1]))
                self._last.update(zip(keys, held[1].to_list(), strict=True))
            self._last.update(zip(self._keys(batch, columns), numbers, strict=True))
        self._count = numbers.stop
        self._room -= max(spill.weigh(batch), ledger.weight)
        (self._held if self._room > 0 else self._spilled).append(batch)
        return EMPTY

    def _from_kernel(self) -> tuple[list[polars.Series], polars.Series] | None:
        kernel, self._kernel = self._kernel, None
        return kernel.held() if kernel else None

    def _flags(self) -> Column:
        """Whether each row is its key's last."""
        if held := self._from_kernel():
            return pl.repeat(False, self._count, eager=True).scatter(held[1], True)
        keep = [False] * self._count
        while self._last:
            keep[self._last.popitem()[1]] = True
        return keep

    def finish(self) -> Iterator[Parcel]:
        keep, start = self._flags(), 0
        for parcel in release(self.name, chain(self._held, self._spilled), self._context):
            flags = keep[start : start + len(parcel.batch)]
            start += len(flags)
            yield Parcel(self._sift(parcel.batch, flags, parcel.ledger), parcel.ledger)
