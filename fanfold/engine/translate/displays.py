"""Dicts, sets and long lists that are written out in a function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fanfold.engine.bytecode import Op
from fanfold.engine.translate import Untranslatable
from fanfold.engine.translate.paths import Path
from fanfold.engine.translate.symbols import ROW, Entries, Symbol, cell_value, key, symbol
from fanfold.engine.translate.tree import Apply, Const, Node

INSTRUCTIONS = {"BUILD_SET", "SET_UPDATE", "LIST_EXTEND", "BUILD_MAP", "DICT_UPDATE"}
_FIXED = (tuple, frozenset)


def built(op: Op, path: Path) -> Symbol:
    """Run one of the `INSTRUCTIONS`, and give the value that it leaves."""
    match op.name:
        case "BUILD_SET" if (values := _literals(path.pop(op.arg))) is not None:
            return Const(set(values))
        case "LIST_EXTEND" | "SET_UPDATE" if op.arg == 1:
            empty, items = path.pop(2)  # Python builds a long one by extending an empty one
            if _is_empty(empty) and isinstance(items, Const) and type(items.value) in _FIXED:
                return Const((list if op.name == "LIST_EXTEND" else set)(items.value), items.name)
        case "BUILD_MAP":
            flat = path.pop(2 * op.arg)
            return _dict(path, flat[::2], flat[1::2])
        case "DICT_UPDATE" if op.arg == 1:
            first, second = path.pop(2)
            if _is_empty(first) and second is ROW:
                return Entries(dict(path.writes), on_row=True)
            return merged(path, first, second)
    raise Untranslatable("it builds a list, a set or a dict")


def merged(path: Path, row: Symbol, more: Symbol) -> Entries:
    """`row | more`, for the row or a copy of it."""
    if isinstance(more, Const) and type(more.value) is dict:
        more = Entries({key(Const(k)): Const(v, more.name) for k, v in more.value.items()})
    if row is ROW:
        row = Entries(path.writes, on_row=True)
    if isinstance(row, Entries) and row.on_row and isinstance(more, Entries) and not more.on_row:
        return Entries(row.items | more.items, on_row=True)
    raise Untranslatable("it builds a dict")


def _dict(path: Path, keys: Sequence[Symbol], values: Sequence[Symbol]) -> Node | Entries:
    if (flat := _literals([*keys, *values])) is not None:
        return Const(dict(zip(flat[: len(keys)], flat[len(keys) :], strict=True)))
    for value in values:
        path.evaluate(value)
    return Entries({key(k): cell_value(v) for k, v in zip(keys, values, strict=True)})


def _literals(items: Sequence[Symbol]) -> list[Any] | None:
    values = [item.value for item in items if isinstance(item, Const) and not item.name]
    return values if len(values) == len(items) and isinstance(symbol(values), Const) else None


def _is_empty(item: Symbol) -> bool:
    if isinstance(item, Const):
        return type(item.value) in (set, dict) and not item.value
    return isinstance(item, Apply) and item.op == "list" and not item.args
