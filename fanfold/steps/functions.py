"""`add_step`, `add_field` and `after`: the steps that call the user's functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from fanfold.engine.access import returns_only_none
from fanfold.engine.batch import Batch, Row
from fanfold.engine.calls import RowCall
from fanfold.engine.context import Context
from fanfold.engine.errors import ScriptError, UsageError, blame
from fanfold.engine.step import Step, check_function, check_names, function_name


def add_step(function: Callable[[Row], Any]) -> Step:
    """The step for a function that returns the row to pass on."""
    check_function("add_step", function)
    name = function_name(function)
    if returns_only_none(function):
        raise UsageError(
            f"{name} can only return None, which would drop every row. End it with `return row`."
        )
    if inspect.isgeneratorfunction(function):
        raise UsageError(f"{name} yields, but add_step takes one row back. Use inject({name}).")
    return RowCall("row", function, f"add_step({name})")


def add_field(name: str, function: Callable[[Row], Any]) -> Step:
    """The step for a function that returns a column's value."""
    check_names("add_field", [name])
    if not callable(function):
        raise UsageError(
            f"add_field takes a function of the row. For a constant, use set_field({name!r}, ...)."
        )
    return RowCall("field", function, f"add_field({name})", name)


class After(Step):
    """Calls a function once, when the rows have ended."""

    def __init__(self, function: Callable[[], Any]) -> None:
        check_function("after", function)
        self.function, self.label = function, f"after({function_name(function)})"

    def how(self) -> str:
        return "once, at the end"

    def open(self, context: Context) -> None:
        self._context = context

    def finish(self) -> tuple[Batch, ...]:
        with blame(ScriptError, f"{self.name} raised", debug=self._context.settings.debug):
            result = self.function()
            if inspect.isawaitable(result):
                self._context.wait(lambda: result)
        return ()
