"""Makes plain data of what a step says of itself: JSON, with no secret and no captured value.

A description is a dict with an `op`: docs/lineage.md lists them. An expression is a list, as in
`["*", ["col", "qty"], ["lit", 2]]`. A step gives each value of the user's as
`["value", value, column]`, and its `function` as the object; neither is left in the result.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fanfold.engine.bytecode import Op, instructions, outer_value
from fanfold.engine.errors import brief_cell, redact
from fanfold.engine.step import function_name
from fanfold.engine.translate import Untranslatable, symbols, tree

if TYPE_CHECKING:
    from fanfold.engine.calls import RowCall
    from fanfold.engine.context import Context

_MOST_VALUES = 20  # in a collection that is spelled out
_MOST_NODES = 300  # in one function's expressions
_TAKES = dict.fromkeys(("LOAD_CONST", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF"), 0)
_TAKES |= dict.fromkeys(("LOAD_ATTR", "KW_NAMES", "FORMAT_SIMPLE", "CONVERT_VALUE"), 1)
_TAKES |= dict.fromkeys(("BINARY_SUBSCR", "BINARY_OP", "FORMAT_WITH_SPEC"), 2)


def raw_plan(*contexts: Context) -> list[dict[str, Any]]:
    """The steps that are bound in these contexts. Each is followed by those that run for it."""
    entries = (entry for context in contexts for entry in context.entries.values())
    return [
        {"name": redact(entry.name), "place": entry.place, "how": entry.how, **entry.about}
        for entry in entries
        if "op" in entry.about
    ]


def plain(about: dict[str, Any]) -> dict[str, Any]:
    """A step's description, ready to travel and to be logged."""
    found = {key: _plain(value) for key, value in about.items() if value is not None}
    if function := found.get("function"):
        found["function"] = _located(function)
    for dataset in found.get("sinks", [found] * ("dataset" in found)):
        dataset["dataset"] = redact(dataset["dataset"])
    return found


def _plain(item: Any) -> Any:
    if type(item) is dict:
        return {str(key): _plain(value) for key, value in item.items()}
    if type(item) is list and len(item) == 3 and item[0] == "value":
        return _value(item[1], item[2])
    if type(item) is tuple:  # names, and so no expression
        return list(map(str, item))
    return list(map(_plain, item)) if type(item) is list else item


def _value(value: Any, name: str) -> list[Any]:
    kind = type(value).__name__
    if brief_cell(name, "") == "***" or (type(value) is str and redact(value) != value):
        return ["param", name, kind]
    if kind in ("str", "int", "bool", "NoneType") or (kind == "float" and math.isfinite(value)):
        return ["lit", value]
    if kind in ("date", "datetime", "Decimal"):
        return [f"as_{kind}", ["lit", str(value)]]
    if kind in ("list", "tuple", "set", "frozenset") and len(value) <= _MOST_VALUES:
        items = sorted(value, key=repr) if "set" in kind else value
        return ["list", *(_value(item, name) for item in items)]
    return ["param", name, kind]


def _located(function: Callable[..., Any]) -> dict[str, str]:
    inner = inspect.unwrap(getattr(function, "func", function))
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    found = {"name": function_name(function)}
    if code is not None:
        path = Path(code.co_filename)
        near = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path.name
        found["at"] = redact(f"{path if not path.is_absolute() else near}:{code.co_firstlineno}")
    return found


def row_call(call: RowCall) -> dict[str, Any]:
    """What a function computes if that is known, or else what it is proved to read and write."""
    about: dict[str, Any] = {"op": "set", "function": call.function}
    try:
        formula = call.formula()
    except Untranslatable:
        return about | _proved(call)
    budget = iter(range(_MOST_NODES))

    def expression(node: tree.Node) -> list[Any]:
        try:
            return _tree(node, budget)
        except (StopIteration, RecursionError):  # shared parts can double at every level
            return ["call", *(["col", name] for name in tree.columns_of(node))]

    keep = ["lit", True] if isinstance(formula.keep, tree.Const) and formula.keep.value else None
    about["keep"] = keep or expression(formula.keep)
    return about | {"values": {name: expression(node) for name, node in formula.writes.items()}}


def _tree(node: tree.Node, budget: Iterator[int]) -> list[Any]:
    next(budget)
    below = [_tree(child, budget) for child in tree.children(node)]
    if isinstance(node, tree.Const):
        kind = type(node.value).__name__
        return ["param", node.name, kind] if node.name else _value(node.value, "value")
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
    values = {name: [*result, ["col", name]] for name in access.writes}
    if call.kind == "field":
        values[call.target] = result
    drops = call.kind == "test" or (
        call.kind == "row" and (other or bool(access.helpers) or not values or _gives_none(call))
    )
    return {"values": values, "keep": result if drops else None}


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
    if op.name == "FORMAT_VALUE":
        return 1 + bool(op.arg[1])
    extra = {"CALL": 1, "CALL_KW": 2, "BUILD_STRING": 0}.get(op.name)
    return _TAKES.get(op.name) if extra is None else op.arg + extra
