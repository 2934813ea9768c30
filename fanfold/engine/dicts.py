"""Builds a plain dict for each row of some columns."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any


class _Model:
    """Its attributes are the cells of one row."""


def dicts(columns: Mapping[str, Sequence[Any]], length: int) -> Iterator[dict[str, Any]]:
    """New dicts, one at a time, three times as fast as `dict(zip(...))` makes them.

    Python stores an attribute without a look-up, and copies a dict without hashing. So each row
    is stored into one object, whose `__dict__` is copied.

    >>> list(dicts({"id": [1, 2], "a name": "xy"}, 2))
    [{'id': 1, 'a name': 'x'}, {'id': 2, 'a name': 'y'}]
    """
    cells = zip(*columns.values(), strict=True) if columns else [()] * length
    if not all(type(key) is str and not key.startswith("__") for key in columns):
        return (dict(zip(columns, row, strict=True)) for row in cells)
    model, keys = _Model(), tuple(map(sys.intern, columns))
    model.__dict__ = dict.fromkeys(keys)
    return _builder(keys)(model, model.__dict__.copy, cells)


@lru_cache(maxsize=256)
def _builder(keys: tuple[str, ...]) -> Callable[..., Iterator[dict[str, Any]]]:
    """The keys take the place of the attributes' names: no user text is compiled."""
    return FunctionType(_code(len(keys)).replace(co_names=keys), {})


@lru_cache(maxsize=64)
def _code(width: int) -> CodeType:
    targets = ", ".join(f"model.a{n}" for n in range(width))
    scope: dict[str, FunctionType] = {}
    exec(f"def rows(model, copy, cells):\n for [{targets}] in cells: yield copy()", scope)
    return scope["rows"].__code__
