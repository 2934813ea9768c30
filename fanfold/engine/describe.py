"""Makes plain data of what a step says of itself: JSON, with no secret and no captured value.

A description is a dict with an `op`: docs/lineage.md lists them. An expression is a list, as in
`["*", ["col", "qty"], ["lit", 2]]`. A step gives each value of the user's as
`["value", value, column]`, and its `function` as the object; neither is left in the result.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fanfold.engine.errors import brief_cell, redact
from fanfold.engine.step import function_name

if TYPE_CHECKING:
    from fanfold.engine.context import Context

_MOST_VALUES = 20  # in a collection that is spelled out
_HUGE = 1e308  # infinity and NaN are not below it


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
    for dataset in (*datasets(found), *[found] * ("parts" in found)):
        dataset["dataset"] = redact(dataset["dataset"])
    return found


def datasets(step: dict[str, Any]) -> list[dict[str, Any]]:
    """What a step writes or reads. A source of several datasets lists them as its `parts`."""
    return step.get("sinks") or step.get("parts") or [step] * ("dataset" in step)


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
    if kind in ("str", "bool", "NoneType") or (kind in ("int", "float") and abs(value) < _HUGE):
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
        path = Path(redact(code.co_filename))  # first, as a path would lose a URL's `//`
        near = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path.name
        found["at"] = redact(f"{path if not path.is_absolute() else near}:{code.co_firstlineno}")
    return found
