"""`unique`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from fanfold.engine.batch import Batch
from fanfold.engine.context import Context
from fanfold.engine.ledger import Ledger
from fanfold.engine.rejections import Category, Reject
from fanfold.engine.schema import Schema
from fanfold.engine.step import Step, check_names
from fanfold.steps.base import label
from fanfold.steps.keys import check_seat, covering_seat, hashable, key_column


class Unique(Step):
    """Holds every key that it has seen. With no column named, the key is the whole row."""

    def __init__(self, names: Iterable[object]) -> None:
        self.names = check_names("unique", names, required=False)
        self.label = label("unique", self.names)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.names = tuple(schema.find(name, self.name) for name in self.names)
        self._seat = covering_seat(self, self.names, context)
        return schema

    def open(self, context: Context) -> None:
        self._seen: set[Hashable] = set()

    def _keys(self, batch: Batch, ledger: Ledger) -> Sequence[Hashable]:
        if not self.names:
            return list(map(hashable, batch.rows()))
        columns = [key_column(self.column(batch, name, ledger)) for name in self.names]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        keys, seen = self._keys(batch, ledger), self._seen
        add = seen.add
        keep = [key not in seen and not add(key) for key in keys]
        for index in () if all(keep) else range(len(keep)):
            keep[index] = keep[index] or self._is_empty(keys[index])
        reason = f"an earlier row has the same {', '.join(self.names) or 'values'}"
        passed = ledger.drop(self.name, batch, keep, Reject(reason, Category.DUPLICATE))
        check_seat(self, passed, self._seat)
        return passed

    def _is_empty(self, key: Hashable) -> bool:
        parts = key if len(self.names) > 1 and isinstance(key, tuple) else (key,)
        return all(part is None or part == "" for part in parts)
