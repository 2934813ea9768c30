"""`inject`: a function that makes any number of rows of one."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.errors import RowError, UsageError, brief
from fanfold.engine.ledger import Ledger, Parcel
from fanfold.engine.rejections import Category, Reject, raised
from fanfold.engine.schema import Schema
from fanfold.engine.step import Step
from fanfold.steps.guarded import awaited
from fanfold.steps.portions import Portions

#: One row's results are held until its function ends, or until there are this many.
HELD = 10_000
_STRIDE = 256  # dicts made at a time
NO_ROWS = Reject("the function gave no rows", Category.IGNORE_ROW)


def is_stream(result: object) -> bool:
    """Whether a result can be read only with `async for`."""
    return hasattr(result, "__aiter__") and not hasattr(result, "__iter__")


def items_of(result: Any) -> Iterable[Any]:
    """What the function returned, as items. Anything but a collection of rows is one item."""
    if result is None:
        return ()
    single = isinstance(result, Reject | str | bytes) or hasattr(result, "keys")
    return result if isinstance(result, Iterable) and not single else [result]


def copies(items: Iterable[Any]) -> list[Row] | Reject:
    """Each row, copied as it comes: a generator may fill the same dict again."""
    rows = []
    for item in items:
        if type(item) is dict:
            rows.append(item.copy())
        elif isinstance(item, Reject):
            return item
        elif hasattr(item, "keys"):
            rows.append(dict(item))
        else:
            reason = f"the function gave {brief(item)}; inject takes dicts, or ff.reject(...)"
            return Reject(reason, Category.SCRIPT_ERROR)
    return rows


async def copies_async(items: AsyncIterator[Any], most: int | None = None) -> list[Row] | Reject:
    """As `copies`, for up to `most` items."""
    rows: list[Row] = []
    async for item in items:
        if isinstance(one := copies([item]), Reject):
            return one
        rows += one
        if len(rows) == most:
            break
    return rows


class Inject(Step):
    """Memory stays flat however many rows a generator makes."""

    per_row = True
    counts_itself = True

    def __init__(self, function: Callable[[Row], Any], label: str) -> None:
        self.function, self.label = function, label

    def bind(self, schema: Schema, context: Context) -> Schema:
        return Schema()

    def how(self) -> str:
        return "row by row, with every column"

    def open(self, context: Context) -> None:
        self._context = context

    def apply(self, batch: Batch, ledger: Ledger) -> Iterator[Parcel]:
        out, function, started = Portions(self.name, batch, ledger), self.function, time.monotonic()
        for start in range(0, len(batch), _STRIDE):
            self._context.check()
            for index, row in enumerate(out.rows(start, start + _STRIDE), start):
                try:
                    result = function(row)
                    more = None if type(result) is list else self._puller(result)
                    made = (copies(result) if more is None else more()) or NO_ROWS
                except Exception as error:
                    made = self._verdict(error, row)
                out.add(index, made)
                while len(out.parents) >= HELD:
                    ledger.row_seconds += time.monotonic() - started
                    yield out.parcel(index + 1, last=False)
                    started = time.monotonic()
                    if len(made) == HELD and more is not None:
                        try:
                            made = more()
                        except Exception as error:
                            made = self._verdict(error, row)
                        if isinstance(made, Reject):
                            raise self._too_late(batch.slice(index, index + 1), made)
                        out.add(index, made)
        ledger.row_seconds += time.monotonic() - started
        yield out.parcel(len(batch), last=True)

    def _puller(self, result: Any) -> Callable[[], list[Row] | Reject]:
        """A function that gives the next rows of a result."""
        result = awaited(result, self._context)
        if is_stream(result):
            stream = aiter(result)
            return lambda: self._context.wait(lambda: copies_async(stream, HELD))
        items = result if hasattr(result, "__next__") else iter(items_of(result))
        return lambda: copies(islice(items, HELD))

    def _verdict(self, error: Exception, row: Row) -> Reject:
        if self._context.settings.debug or isinstance(error, UsageError):
            raise error
        return raised(error, row)

    def _too_late(self, one: Batch, verdict: Reject) -> RowError:
        """To go on would publish a part of the row's results beside its rejection."""
        source, line = one.origin.source[0], one.origin.line[0]
        error = RowError(
            f"{source}, line {line}: {self.name} rejected the row ({verdict.reason}) after "
            f"{HELD:,} or more of its results had gone on, and they can't be taken back. Return "
            "them as a list to make this one rejected row, or catch the error to keep them."
        )
        error.source, error.line, error.step, error.row = source, line, self.name, one.rows()[0]
        error.category, error.reason = verdict.category, verdict.reason
        return error
