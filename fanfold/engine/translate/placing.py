"""Decides from a function's neighbours whether it may be translated, and where it may run.

Neighbouring functions take each row in turn. One that is not translated may do anything, such
as change a variable that another reads. So only those at the front of their group are
translated, and they may capture variables only if the whole group is.
"""

from __future__ import annotations

import builtins
import copy
import sys
from collections.abc import Sequence
from itertools import groupby, takewhile
from types import FunctionType
from typing import Any

from fanfold.engine.calls import RowCall
from fanfold.engine.context import Context
from fanfold.engine.save import Save
from fanfold.engine.step import Step
from fanfold.engine.translate import Untranslatable


def placed[T](nodes: Sequence[T], context: Context) -> list[T]:
    """A plan's nodes, with a copy of each call that knows what its neighbours allow."""
    found: list[Any] = [copy.copy(node) if isinstance(node, RowCall) else node for node in nodes]
    capturing: list[RowCall] = []
    for are_calls, group in groupby(found, lambda node: isinstance(node, RowCall)):
        if are_calls and not context.settings.debug:
            capturing += _place(list(group))
    if capturing and _is_quiet([node for node in found if node not in capturing], context):
        for call in capturing:
            call.portable = True
    free = movable = not _has_own_decimals()
    for node in found:
        # After other code, a cell may hold an object that can't travel, or has methods.
        movable = movable and node.portable if isinstance(node, Step) else free
        if isinstance(node, RowCall):
            node.portable = movable
    return found


def pin_leading(nodes: Sequence[object]) -> None:
    """Keep placed calls before the first `spread` where they are: the source gives any object."""
    for node in takewhile(lambda node: isinstance(node, Step), nodes):
        if isinstance(node, RowCall):
            node.portable = False


def _place(calls: list[RowCall]) -> list[RowCall]:
    """Mark one group of neighbours. Gives those that only their captured variables hold back."""
    captured = list(map(_captured, calls))
    opaque = next((c for c, names in zip(calls, captured, strict=True) if names is None), None)
    hindrance = ""
    capturing: list[RowCall] = []
    for call, names in zip(calls, captured, strict=True):
        if names and opaque and not hindrance:
            call.hindrance = f"{opaque.label} might change {names[0]}"
        else:
            call.hindrance = hindrance
        if names is None or call.hindrance:
            hindrance = hindrance or f"it shares a loop with {call.label}"
        elif names or capturing:
            capturing.append(call)
        call.portable = not hindrance and not capturing
        if call.portable and isinstance(function := call.function, FunctionType):
            call.function = _detached(function)
    return capturing


def _captured(call: RowCall) -> tuple[str, ...] | None:
    try:
        return call.formula().captured
    except Untranslatable:
        return None


def _detached(function: FunctionType) -> FunctionType:
    """A function that needs nothing but built-ins, so that a worker need not import its module."""
    return FunctionType(function.__code__, {"__name__": "__main__", "__builtins__": builtins})


def _has_own_decimals() -> bool:
    """Whether this thread works out Decimal cells in a way that others don't."""
    if (decimal := sys.modules.get("decimal")) is None:
        return False
    own = decimal.getcontext()
    usual = {decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow}
    found = (own.prec, own.rounding, own.Emin, own.Emax, own.capitals, own.clamp)
    trapped = {signal for signal, on in own.traps.items() if on}
    return found != (28, decimal.ROUND_HALF_EVEN, -999999, 999999, 1, 0) or trapped != usual


def _is_quiet(nodes: list[Any], context: Context) -> bool:
    """Whether none of the user's code runs among the rows, and all of it is in this process."""
    if not (nodes and isinstance(save := nodes[-1], Save)):
        return False  # whoever takes the rows may do anything
    return (
        all(destination.encoder() for destination in save.destinations)
        and all(getattr(node, "portable", False) for node in nodes[:-1])
        and all(handler.quiet for handler in context.handlers)
    )
