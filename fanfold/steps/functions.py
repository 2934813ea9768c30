"""`add_step`, `add_field`, `inject` and `after`: the steps that call the user's functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from fanfold.engine.access import returns_only_none
from fanfold.engine.batch import Batch, Row
from fanfold.engine.calls import RowCall
from fanfold.engine.context import Context
from fanfold.engine.errors import ScriptError, UsageError, blame
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step, check_function, function_name, is_async
from fanfold.steps.attempts import Limits
from fanfold.steps.expressions import ExpressionField, is_expression
from fanfold.steps.guarded import awaited
from fanfold.steps.inject import Inject
from fanfold.steps.slow import SlowCall

PLAIN = Limits()


def limited(step: RowCall, limits: Limits = PLAIN) -> Step:
    """The step itself, unless its function has to be waited for."""
    if inspect.isgeneratorfunction(step.function) or inspect.isasyncgenfunction(step.function):
        raise UsageError(
            f"The function of {step.label} yields, but it must return one result. "
            "To make several rows of one, use inject."
        )
    return step if limits == PLAIN and not is_async(step.function) else SlowCall(step, limits)


def add_step(function: Callable[[Row], Any], limits: Limits = PLAIN) -> Step:
    """The step for a function that returns the row to pass on."""
    check_function("add_step", function)
    name = function_name(function)
    if returns_only_none(function):
        raise UsageError(
            f"{name} can only return None, which would drop every row. End it with `return row`."
        )
    return limited(RowCall("row", function, f"add_step({name})"), limits)


def add_field(name: str, function: Any, limits: Limits = PLAIN) -> Step:
    """The step for a function that returns a column's value."""
    if not isinstance(name, str):
        raise UsageError(f"add_field takes a column's name first, not a {type(name).__name__}.")
    if is_expression(function):
        if limits != PLAIN:
            raise UsageError("concurrency, retries, timeout and rate need a function to call.")
        return ExpressionField(name, function)
    if not callable(function):
        raise UsageError(
            f"add_field takes a function of the row. For a constant, use set_field({name!r}, ...)."
        )
    return limited(RowCall("field", function, f"add_field({name})", name), limits)


def inject(function: Callable[[Row], Any], limits: Limits = PLAIN) -> Step:
    """The step for a function that returns the rows that take its row's place."""
    check_function("inject", function)
    name = function_name(function)
    if returns_only_none(function):
        raise UsageError(
            f"{name} can only return None, which would drop every row. Return or yield rows."
        )
    step = Inject(function, f"inject({name})")
    return step if limits == PLAIN else SlowCall(step, limits)


class After(Step):
    """Calls a function once, when the rows have ended."""

    def __init__(self, function: Callable[[], Any]) -> None:
        check_function("after", function)
        self.function, self.label = function, f"after({function_name(function)})"

    def how(self) -> str:
        return "once, at the end"

    def describe(self, schema: Schema) -> About:
        return {"op": "pass"}

    def open(self, context: Context) -> None:
        self._context = context

    def finish(self) -> tuple[Batch, ...]:
        if self._context.settings.preview:  # a look at some rows is not the end of the job
            return ()
        with blame(ScriptError, f"{self.name} raised", debug=self._context.settings.debug):
            awaited(self.function(), self._context)
        return ()
