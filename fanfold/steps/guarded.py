"""Calls of the user's function, for the steps that keep state between rows."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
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
            return _awaited(function, arguments, context) if waits else function(*arguments)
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


def _awaited(function: Callable[..., Any], arguments: tuple[Any, ...], context: Context) -> Any:
    return context.wait(lambda: function(*arguments))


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
