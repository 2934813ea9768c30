"""Copies of cells that would otherwise be shared by rows that go separate ways."""

from __future__ import annotations

import copy
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.columns import Column


def _copied(value: Any) -> Any:
    """Python's own sign that a value may change is that it has no hash."""
    try:
        hash(value)
    except TypeError:
        try:
            return copy.deepcopy(value)
        except TypeError, copy.Error:  # it holds an open file, a lock or the like
            return copy.copy(value)
    return value


def may_change(column: Column) -> bool:
    """Whether a column may hold a list, a dict or another value that a function could change."""
    if cols.is_series(column):
        return False
    return any(k.__hash__ is None or issubclass(k, tuple) for k in set(map(type, column)))


def copied_column(column: Column) -> Column:
    """The column, with its own copy of each value that may change."""
    return list(map(_copied, column)) if may_change(column) else column


def copied(batch: Batch) -> Batch:
    """The same rows, which share no list or dict with these."""
    if (columns := batch.columns) is not None:
        return Batch({name: copied_column(c) for name, c in columns.items()}, batch.origin)
    rows = [{key: _copied(value) for key, value in row.items()} for row in batch.rows()]
    return Batch(rows, batch.origin)
