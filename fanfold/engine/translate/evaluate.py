"""Works a formula out for a whole batch, and finds the rows for which Python might differ."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from inspect import Signature, signature
from typing import Any, NamedTuple

import polars as pl

from fanfold.engine import columns as cols
from fanfold.engine.columns import Column
from fanfold.engine.translate import lookups, numbers, text
from fanfold.engine.translate.text import Pieces
from fanfold.engine.translate.tree import MEANINGS, Apply, Cell, Choice, Const, Formula, Has, Node
from fanfold.engine.translate.values import (
    Items,
    Kernel,
    Mask,
    Unsure,
    Value,
    both,
    choose,
    either,
    negate,
    where,
)

_KERNELS: dict[str, Kernel] = numbers.KERNELS | text.KERNELS | lookups.KERNELS
#: These mind None themselves. For any other, a row that holds None is in doubt.
_TAKE_NONE = {"==", "!=", "is", "in", "get", "str", "slice", "tuple", "list"}


class Guessed(NamedTuple):
    """A formula's answers for a batch."""

    writes: dict[str, Column]
    keep: Mask
    doubt: Mask


def guess(formula: Formula, columns: Mapping[str, pl.Series], rows: int) -> Guessed | None:
    """The answers, or None if there are none. `columns` has all that the formula reads."""
    work = _Evaluation(columns, rows)
    try:
        keep, unsure = work.truth(formula.keep)
        written = {name: work.value(node) for name, node in formula.writes.items()}
        writes = {name: _column(value) for name, value in written.items()}
        doubts = (both(keep, value.doubt) for value in written.values())
        return Guessed(writes, keep, either(unsure, work.doubt(formula.effects), *doubts))
    except Unsure, RecursionError:
        return None


def _column(value: Value) -> Column:
    if not (value.varies or cols.is_plain(value.data)):
        raise Unsure
    return value.data if value.varies else cols.Repeat(value.data, value.rows)


def _once[T](method: Callable[[_Evaluation, Node], T]) -> Callable[[_Evaluation, Node], T]:
    """Work out a node that has several parents only once, even if that fails."""

    def remembered(self: _Evaluation, node: Node) -> T:
        if (method, node) not in self.known:
            self.known[method, node] = Unsure
            self.known[method, node] = method(self, node)
        if (answer := self.known[method, node]) is Unsure:
            raise Unsure
        return answer  # type: ignore[no-any-return]

    return remembered


class _Evaluation:
    def __init__(self, columns: Mapping[str, pl.Series], rows: int) -> None:
        self._cells = {name: Value(series, rows) for name, series in columns.items()}
        self._rows = rows
        self.known: dict[tuple[object, Node], Any] = {}

    @_once
    def value(self, node: Node) -> Value:
        """A node's value. Raises Unsure if it is known for no row."""
        match node:
            case Cell(name, default):
                if name not in self._cells and default is None:
                    raise Unsure
                return self._cells.get(name) or self.value(default)  # type: ignore[arg-type]
            case Const(value):
                return Value(value, self._rows)
            case Has(name):
                return Value(name in self._cells, self._rows)
            case Choice():
                return self._choice(node)
            case Apply("bool" | "not", (_,)):
                mask, doubt = self.truth(node)
                return Value(mask, self._rows, doubt)
        return self._apply(node)

    @_once
    def truth(self, node: Node) -> tuple[Mask, Mask]:
        """The rows for which a node is true, and those in doubt. Its types may be mixed."""
        match node:
            case Apply("bool" | "not" as op, (inner,)):
                mask, doubt = self.truth(inner)
                return mask if op == "bool" else negate(mask), doubt
            case Choice(test, then, otherwise):
                mask, doubt = self.truth(test)
                if isinstance(mask, bool):
                    result, unsure = self.truth(then if mask else otherwise)
                    return result, either(doubt, unsure)
                a = (True, False) if then is test else self.truth(then)
                b = (False, False) if otherwise is test else self.truth(otherwise)
                return where(mask, a[0], b[0]), either(doubt, where(mask, a[1], b[1]))
        try:
            value = self.value(node)
            return lookups.truth(value), value.doubt
        except Unsure:
            return False, True

    @_once
    def doubt(self, node: Node) -> Mask:
        """The rows for which working a node out might raise."""
        match node:
            case Apply("all", effects):
                return either(*map(self.doubt, effects))
            case Choice(test, then, otherwise):
                mask, doubt = self.truth(test)
                a = mask is not False and self.doubt(then)
                return either(doubt, where(mask, a, mask is not True and self.doubt(otherwise)))
            case Apply("row"):
                return False
        try:
            return self.value(node).doubt
        except Unsure:
            return True

    def _choice(self, node: Choice) -> Value:
        mask, doubt = self.truth(node.test)
        if isinstance(mask, bool):
            only = self.value(node.then if mask else node.otherwise)
            return Value(only.data, self._rows, either(doubt, only.doubt))
        then, otherwise = self._arm(node.then), self._arm(node.otherwise)
        data, mixed = choose(mask, then, otherwise)
        return Value(
            data, self._rows, either(doubt, mixed, where(mask, then.doubt, otherwise.doubt))
        )

    def _arm(self, node: Node) -> Value:
        try:
            return self.value(node)
        except Unsure:
            return Value(None, self._rows, True)

    def _apply(self, node: Apply) -> Value:
        args = [self.value(arg) for arg in node.args]
        doubts = [arg.doubt for arg in args]
        if not any(arg.varies or arg.kind in (Items, Pieces) for arg in args):
            return Value(_folded(node.op, [arg.data for arg in args]), self._rows, either(*doubts))
        if not _takes(node.op, len(args)):
            raise Unsure
        doubts += [arg.none for arg in args[: _minded(node.op, len(args))]]
        data, doubt = _KERNELS[node.op](*args)
        return Value(data, self._rows, either(doubt, *doubts))


def _minded(op: str, count: int) -> int:
    """How many of an operation's arguments must not be None."""
    return 1 if op == "slice" else 0 if op in _TAKE_NONE else count


@cache
def _takes(op: str, count: int) -> bool:
    try:
        known: Signature = signature(_KERNELS[op])
        known.bind(*range(count))
    except KeyError, TypeError:
        return False
    return True


def _folded(op: str, args: list[Any]) -> Any:
    """An operation on constants. One that may be costly waits for a row that needs it."""
    if op in ("**", "zfill", "round") or (op == "*" and {*map(type, args)} - {int, float}):
        sizes = args[op != "*" :]
        if any(type(size) is int and abs(size) > 100 for size in sizes):
            raise Unsure
    try:
        return MEANINGS[op](*args)
    except Exception:  # the real function raises it, for each row
        raise Unsure from None
