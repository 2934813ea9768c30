"""What a row function says of itself in a raw plan: see `describe`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any

from fanfold.engine.bytecode import Op, instructions, outer_value
from fanfold.engine.errors import brief_cell
from fanfold.engine.translate import Untranslatable, symbols, tree

if TYPE_CHECKING:
    from fanfold.engine.calls import RowCall

_MOST_NODES = 300  # in one function's expressions
_CHANGERS = ("append", "extend", "insert", "update", "setdefault", "add")
_TAKES = dict.fromkeys(("LOAD_CONST", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF"), 0)
_TAKES |= dict.fromkeys(("LOAD_ATTR", "FORMAT_SIMPLE", "CONVERT_VALUE"), 1)
_TAKES |= dict.fromkeys(("BINARY_SUBSCR", "BINARY_OP", "FORMAT_WITH_SPEC"), 2)


def row_call(call: RowCall) -> dict[str, Any]:
    """What a function computes if that is known, or else what it is proved to read and write."""
    about: dict[str, Any] = {"op": "set", "function": call.function}
    try:
        formula = call.formula()
    except Untranslatable:
        return about | _proved(call)
    budget = iter(range(_MOST_NODES))

    def expression(node: tree.Node, *written: str) -> list[Any]:
        names = (*written, *tree.columns_of(node))
        secret = next((name for name in names if brief_cell(name, "") == "***"), "value")
        try:
            return _tree(node, budget, secret)
        except StopIteration, RecursionError:  # shared parts can double at every level
            return ["call", *(["col", name] for name in tree.columns_of(node))]

    keep = ["lit", True] if isinstance(formula.keep, tree.Const) and formula.keep.value else None
    about["keep"] = keep or expression(formula.keep)
    return about | {"values": {n: expression(node, n) for n, node in formula.writes.items()}}


def _tree(node: tree.Node, budget: Iterator[int], owner: str) -> list[Any]:
    """`owner` is the column that its constants count as belonging to."""
    next(budget)
    below = [_tree(child, budget, owner) for child in tree.children(node)]
    if isinstance(node, tree.Const):
        kind = type(node.value).__name__
        if node.value is None or kind == "bool":
            owner = "value"
        return ["param", node.name, kind] if node.name else ["value", node.value, owner]
    if isinstance(node, tree.Has):
        return ["has", ["col", node.name]]
    if isinstance(node, tree.Cell):
        return ["col", node.name, *below]
    return ["if" if isinstance(node, tree.Choice) else node.op, *below]


def _proved(call: RowCall) -> dict[str, Any]:
    access = call.prove() or call.helped
    other = access is not None and call.kind == "row" and access.returns_other
    if access is None or (other and (access.helpers or not _only_rejects(call.function))):
        return {"op": "call", "columns": (call.target,) * (call.kind == "field")}
    result = ["call", *(["col", name] for name in access.reads), *[["unknown"]] * access.reads_all]
    # A key that is not always set may keep its value, and `+=` is not listed among the reads.
    always = access.added or ()
    values = {name: result + [["col", name]] * (name not in always) for name in access.writes}
    if call.kind == "field":
        values[call.target] = result
    drops = call.kind == "test" or (
        call.kind == "row" and (other or bool(access.helpers) or not values or _gives_none(call))
    )
    functions = [call.function, *(helper.function for helper in access.helpers)]
    changes = tuple(access.reads) if any(map(_changes_in_place, functions)) else None
    return {"values": values, "keep": result if drops else None, "changes": changes}


def _changes_in_place(function: Any) -> bool:
    """Whether it has a way to change a list or a dict, which may be one of the row's cells."""
    ops = instructions(function.__code__) if hasattr(function, "__code__") else ()
    rows = function.__code__.co_varnames[: function.__code__.co_argcount] if ops else ()
    return any(
        (op.name == "LOAD_ATTR" and op.arg in _CHANGERS)
        or (op.name == "STORE_SUBSCR" and ops[n - 2].name != "SWAP" and ops[n - 2].arg not in rows)
        for n, op in enumerate(ops)
    )


def _gives_none(call: RowCall) -> bool:
    ops = instructions(call.function.__code__)
    return any(op.name == "RETURN_VALUE" and ops[n - 1].arg is None for n, op in enumerate(ops))


def _only_rejects(function: Any) -> bool:
    """Whether all that it returns, besides its row and None, is `ff.reject(...)`."""
    ops = instructions(code := function.__code__)
    plainly = [("LOAD_CONST", None), ("LOAD_FAST", code.co_varnames[inspect.ismethod(function)])]
    return all(
        not op.target and (ops[n - 1][:2] in plainly or _calls_reject(function, ops, n - 1))
        for n, op in enumerate(ops)
        if op.name == "RETURN_VALUE"
    )


def _calls_reject(function: Any, ops: tuple[Op, ...], call: int) -> bool:
    end, wanted = call, (_takes(ops[call]) or 1) - 1 if ops[call].name.startswith("CALL") else 0
    while wanted and not ops[end].target and (takes := _takes(ops[end - 1])) is not None:
        end, wanted = end - 1, wanted + takes - 1
    start = end - 1
    while ops[start].name == "LOAD_ATTR":
        start -= 1
    if wanted or end == call or ops[start].name not in ("LOAD_GLOBAL", "LOAD_DEREF"):
        return False
    found: symbols.Symbol = symbols.Outside(outer_value(function, ops[start]), "")
    try:
        return symbols.is_refusal(
            reduce(symbols.attribute, [op.arg for op in ops[start + 1 : end]], found)
        )
    except Untranslatable:
        return False


def _takes(op: Op) -> int | None:
    """How many values an instruction takes, if it is known to leave one."""
    extra = {"CALL": 1, "CALL_KW": 2, "BUILD_STRING": 0}.get(op.name)
    return _TAKES.get(op.name) if extra is None else op.arg + extra
