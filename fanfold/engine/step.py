"""The Step contract."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from fanfold.engine.batch import Batch
from fanfold.engine.columns import ABSENT, Column, is_series
from fanfold.engine.context import Context
from fanfold.engine.demand import Use
from fanfold.engine.errors import UsageError
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.schema import About, Schema

if TYPE_CHECKING:
    from fanfold.engine.plan import Plan

INSIDE = " > "  #: between a step's name and that of a step in one of its nested plans


class Step:
    """One stage of a pipeline.

    A plan holds a step's options. Each run binds a shallow copy, so `bind` and `open` may
    set attributes, but must not change the objects that `__init__` stored.
    """

    label = "step"  #: how the step is shown; it holds no value that may be secret
    name = ""  #: the label, made unique in the run before `bind`
    #: Keeps no state, runs no user code that anyone could notice, and pickles: so it may run
    #: on any thread or in any worker, ahead of time. Such a step is never opened or finished.
    portable = False
    per_row = False  #: calls user code for each row, so blocks start small
    writes = False  #: has sinks, so no later `limit` may stop the reading
    remembers = False  #: keeps what it learns of rows, which dies with its worker
    counts_itself = False  #: writes its own tallies
    renumbers = False  #: gives each row that it makes an `order` of its own
    halt = False  #: may set `halted`, and then cuts the account short
    #: Set while running, when the step will take no more rows: reading then stops.
    halted = False
    #: The plans that run for this step. It reads one that has a source, and feeds its rows to one
    #: that has none. `bind` enrols their steps as `name + INSIDE + theirs`: see `nesting`.
    nested: tuple[Plan, ...] = ()

    def bind(self, schema: Schema, context: Context) -> Schema:
        """Check the step against its input's columns, and give its output's. Open nothing."""
        return schema

    def how(self) -> str:
        """How the bound step runs, for `explain`."""
        return "on columns"

    def use(self) -> Use | None:
        """What the bound step does with its input's columns. None if it may do anything."""
        return None

    def describe(self, schema: Schema) -> About:
        """What the bound step does to rows of this schema: see `engine.describe`.

        By default it is opaque, and nothing is known of the columns after it.
        """
        return {"op": "opaque", "function": getattr(self, "function", None)}

    def open(self, context: Context) -> None:
        """Make the step's state, once every step of the run is bound."""

    def apply(self, batch: Batch, ledger: Ledger) -> Batch | Iterator[Batch | Parcel]:
        """Take a batch that is not empty, and give the rows to pass on.

        Each row that goes no further, and is not held for later, must be rejected in the
        ledger. A step that may make very many rows returns an iterator; what it rejects
        meanwhile, or takes from another flow, comes in parcels. If such a step `counts_itself`,
        it also hands on `ledger` itself, whole or in pieces, in those parcels.
        """
        return batch

    def finish(self) -> Iterable[Batch | Parcel]:
        """Give the rows that were held, once the input has ended."""
        return ()

    def refuse_in_spread(self, context: Context, remedy: str = "") -> None:
        """For `bind` of a step that needs all rows."""
        if context.seat is not None:
            raise UsageError(
                f"{self.name} needs all rows, but inside spread each worker sees only some. "
                f"Move it to collect(...){remedy}."
            )

    def column(self, batch: Batch, name: str, ledger: Ledger) -> Column:
        """`batch.get(name)`, noting the rows that lack it: a name that no row has is reported."""
        column = batch.get(name)
        if not is_series(column) and column[0] is ABSENT:
            ledger.absent.append((self.name, name, sum(value is ABSENT for value in column)))
        return column


def function_name(function: Callable[..., Any]) -> str:
    """A short name for a user's function. It shows none of its arguments."""
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")


def is_async(function: object) -> bool:
    """Whether calling this gives a coroutine."""
    import inspect

    return inspect.iscoroutinefunction(function) or (
        callable(function) and inspect.iscoroutinefunction(type(function).__call__)
    )


def check_function(step: str, function: object) -> None:
    """Refuse an argument that can't be called."""
    if not callable(function):
        raise UsageError(f"{step} takes a function, not a {type(function).__name__}.")


def check_names(step: str, names: Iterable[object], *, required: bool = True) -> tuple[str, ...]:
    """Column names, each once. A list among them stands for its items."""
    flat: list[Any] = [
        n for item in names for n in (item if isinstance(item, list | tuple) else [item])
    ]
    for name in flat:
        if not isinstance(name, str):
            raise UsageError(f"{step} takes column names, not a {type(name).__name__}.")
    if required and not flat:
        raise UsageError(f'{step} needs a column, as in {step}("qty").')
    return tuple(dict.fromkeys(flat))
