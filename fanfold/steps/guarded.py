"""Calls of the user's function, for the steps that run outside the row loop."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from types import CoroutineType
from typing import Any

from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError, fault
from fanfold.engine.ledger import Ledger
from fanfold.engine.rejections import raised
from fanfold.engine.step import is_async

_STRIDE = 512  # dicts made at a time: so few stay in the processor's cache


def guarded(function: Callable[..., Any], context: Context) -> Callable[..., Any]:
    """The function as one that needs no `await`, and returns a Reject in place of raising."""
    waits = is_async(function)

    def call(*arguments: Any) -> Any:
        try:
            result = function(*arguments)
            return awaited(result, context) if waits or type(result) is CoroutineType else result
        except UsageError:
            raise
        except fault() as error:
            if context.settings.debug:
                raise
            row = (
                arguments[-1][0] if type(arguments[-1]) is list and arguments[-1] else arguments[-1]
            )
            return raised(error, row if isinstance(row, dict) else ())

    return call


def awaited(result: Any, context: Context) -> Any:
    """A function's result. A lambda is no `async def`, and yet it may give a coroutine."""
    return context.wait(lambda: result) if hasattr(result, "__await__") else result


def each_row(batch: Batch) -> Iterator[Row]:
    """The rows as new dicts, made as they are needed."""
    starts = range(0, len(batch), _STRIDE)
    return chain.from_iterable(batch.slice(at, at + _STRIDE).rows() for at in starts)


@contextmanager
def timed(ledger: Ledger) -> Iterator[None]:
    """Count time in the user's code, which sets the size of later blocks."""
    started = time.perf_counter()
    yield
    ledger.row_seconds += time.perf_counter() - started
