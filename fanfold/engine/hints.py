"""Pickles a script's annotations, `type` aliases and type parameters.

Python works each out on first use, so it may refer to itself, or name what was never imported.
Pickle would send an alias or a parameter by its name, which means nothing in a worker.
"""

from __future__ import annotations

from annotationlib import Format, ForwardRef, call_evaluate_function, get_annotations
from collections.abc import Callable
from functools import partial
from inspect import signature
from keyword import iskeyword
from types import FunctionType
from typing import (
    Any,
    ParamSpec,
    ParamSpecArgs,
    ParamSpecKwargs,
    TypeAliasType,
    TypeVar,
    TypeVarTuple,
)

import msgspec

_STARS: dict[type, str] = {TypeVar: "", TypeVarTuple: "*", ParamSpec: "**"}


def annotations_of(value: type | FunctionType) -> dict[str, Any]:
    """Its own annotations: as text, if they can't be worked out."""
    try:
        return get_annotations(value)
    except Exception:
        return get_annotations(value, format=Format.STRING)


def settled(function: FunctionType) -> FunctionType:
    """A copy whose `__annotations__` cloudpickle can read."""
    code, scope = function.__code__, function.__globals__
    twin = FunctionType(code, scope, None, function.__defaults__, function.__closure__)
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__kwdefaults__", "__dict__"):
        setattr(twin, name, getattr(function, name))
    twin.__annotations__ = annotations_of(function)
    return twin


def is_declared(value: object) -> bool:
    """Whether it is an alias or a parameter. cloudpickle knows those made by `TypeVar("T")`."""
    if isinstance(value, TypeVar):
        return value.__infer_variance__
    return isinstance(value, TypeAliasType) or type(value) in _STARS


def reduce_part(value: object) -> tuple[Any, ...] | None:
    """How to pickle a part of an annotation. None leaves that to cloudpickle."""
    if isinstance(value, ForwardRef):  # it holds its whole scope
        return partial(ForwardRef, module=value.__forward_module__), (value.__forward_arg__,)
    if isinstance(value, ParamSpecArgs | ParamSpecKwargs):
        return type(value), (value.__origin__,)
    if isinstance(value, msgspec.Meta):  # it has no way of its own
        options = signature(msgspec.Meta).parameters
        return partial(msgspec.Meta, **{name: getattr(value, name) for name in options}), ()
    return None


def reduce_declared(value: Any) -> tuple[Any, ...]:
    """Only a statement makes a lazy one. What that reads from `_parts` follows, as its state."""
    parts: list[Any] = []

    def later(part: Any) -> str:
        parts.append(part)
        return f"_parts[{len(parts) - 1}]"

    if not isinstance(value, TypeAliasType):
        text = f"type _holder[{_parameter(value, later)}] = None; _made, = _holder.__type_params__"
        return _declare, (text, "typing"), parts or None, None, None, _fill
    name, meaning = _name(value), later(_worked_out(value.evaluate_value))
    head = name
    if own := value.__type_params__:  # the statement makes new ones, which must replace these
        head += f"[{', '.join(_parameter(each, later) for each in own)}]"
        given = ", ".join("*" * isinstance(each, TypeVarTuple) + _name(each) for each in own)
        meaning = f"_Alias({name!r}, {meaning}, type_params={later(own)})[{given}]"
    text = f"type {head} = {meaning}; _made = {name}"
    return _declare, (text, value.__module__), parts, None, None, _fill


def _parameter(value: Any, later: Callable[[Any], str]) -> str:
    """As it would stand in square brackets."""
    text = _STARS[type(value)] + _name(value)
    if isinstance(value, TypeVar) and value.evaluate_bound:
        text += f": {later(_worked_out(value.evaluate_bound))}"
    elif isinstance(value, TypeVar) and value.evaluate_constraints:
        text += f": ({', '.join(map(later, _worked_out(value.evaluate_constraints)))},)"
    if value.has_default():
        text += f" = {later(_worked_out(value.evaluate_default))}"
    return text


def _name(value: Any) -> str:
    name: str = value.__name__  # one that was made by a call may be any text
    return name if name.isidentifier() and not iskeyword(name) else "_"


def _worked_out(evaluate: Any) -> Any:
    try:
        return evaluate(Format.VALUE)
    except Exception:
        return call_evaluate_function(evaluate, Format.FORWARDREF)


def _declare(text: str, module: str) -> object:
    scope: dict[str, Any] = {"__name__": module, "_Alias": TypeAliasType}
    exec(text, scope)
    return scope["_made"]


def _fill(made: object, parts: list[Any]) -> None:
    for name in "value", "bound", "constraints", "default":
        if isinstance(evaluate := getattr(made, f"evaluate_{name}", None), FunctionType):
            evaluate.__globals__["_parts"] = parts
