"""The source for Python's own data: iterables, sync or async, and data frames."""

from __future__ import annotations

import dataclasses
import inspect
import os
import sys
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import msgspec

from fanfold.engine.batch import Row
from fanfold.engine.columns import from_series
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, UsageError, brief, check_count
from fanfold.engine.glance import refuse_glance
from fanfold.engine.rejections import Reject, invalid
from fanfold.engine.schema import Schema
from fanfold.engine.source import Parsed, Reading, Source
from fanfold.engine.step import function_name
from fanfold.sources.feed import Direct, Feed, Puller
from fanfold.sources.records import ready, sifted

_MOST_ROWS = 10_000


class RowsSource(Source):
    """See `fanfold.rows`."""

    kind = "rows"

    def __init__(self, data: Any, block_size: int | None = None) -> None:
        check_count("block_size", block_size)
        is_data = _is_data(data) or not callable(data)
        if is_data:
            _check(data)
        self._data, self._is_function, self._block_size = data, not is_data, block_size
        self.name = "rows" if is_data else function_name(data)
        self._spent: object = None

    def __getstate__(self) -> dict[str, Any]:
        # What a function gave an earlier run must not keep it from travelling to a worker.
        return vars(self) | ({"_spent": None} if self._is_function else {})

    def schema(self, context: Context) -> Schema:
        return _schema(self._data)

    def open(self, context: Context) -> Reading:
        # A connection that the function opens may refuse any other thread.
        thread = Puller(context) if context.threaded and context.seat is None else None
        data = self._data
        if self._is_function:
            data = data() if thread is None else thread.call(data)
        if inspect.isawaitable(data):
            data = context.wait(lambda: data)
        _check(data)
        finished = (inspect.isgenerator(data) and data.gi_frame is None) or (
            inspect.isasyncgen(data) and data.ag_frame is None
        )
        if finished or data is self._spent:
            raise SourceError(
                "The iterator given to ff.rows is used up. To run again, give a list, or a "
                "function that returns a new iterator."
            )
        if hasattr(data, "__next__") or hasattr(data, "__anext__"):
            if not self._is_function:
                refuse_glance("an iterator")
            elif inspect.isgenerator(data) and thread is None:
                context.cleanup.callback(_close, data)
            self._spent = data
        pieces = (
            self._frames(data, context) if _is_polars(data) else self._items(data, thread, context)
        )
        return Reading((ready(self.name, *piece) for piece in pieces), _schema(data))

    def _count(self, row_bytes: int, context: Context) -> int:
        fitting = max(context.pace.least_rows, min(_MOST_ROWS, context.pace.size // row_bytes))
        return self._block_size or (1 if context.settings.debug else fitting)

    def _frames(self, data: Any, context: Context) -> Iterator[tuple[Parsed, int]]:
        line = 1
        for frame in data.collect_batches() if hasattr(data, "collect_batches") else [data]:
            row_bytes, start = 16 + frame.estimated_size() // max(1, len(frame)), 0
            while len(part := frame.slice(start, self._count(row_bytes, context))):
                columns = {column.name: from_series(column) for column in part.iter_columns()}
                yield Parsed(columns, range(line, line + len(part))), row_bytes * len(part)
                start, line = start + len(part), line + len(part)

    def _items(
        self, data: Any, thread: Puller | None, context: Context
    ) -> Iterator[tuple[Parsed, int]]:
        if _is_pandas(data):
            data = _pandas_rows(data)
        take: Any
        if isinstance(data, list | tuple):
            take = Direct(data, _as_row, trusted=True).take
        elif isinstance(data, AsyncIterable) or (context.threaded and context.seat is None):
            take = Feed(data, _as_row, thread, context, owned=self._is_function).take
        elif context.pace.least_rows > 1 and self._block_size is None:
            take = Direct(data, _as_row, trusted=False).gather
        else:
            take = Direct(data, _as_row, trusted=self._block_size is not None).take
        line, count = 1, self._block_size or context.pace.least_rows
        while items := take(count):
            weight = _row_bytes(items)
            yield _parsed(items, line), weight * len(items)
            line, count = (
                line + len(items),
                min(self._count(weight, context), self._block_size or 8 * max(count, len(items))),
            )


def _is_data(data: object) -> bool:
    return isinstance(data, Iterable | AsyncIterable) or hasattr(data, "collect_batches")


def _check(data: object) -> None:
    if isinstance(data, str | bytes | os.PathLike):
        raise UsageError("ff.rows takes rows. To read a file, use ff.read(path).")
    if isinstance(data, Mapping):
        raise UsageError("ff.rows takes many rows. For one, use ff.rows([row]).")
    if not _is_data(data):
        raise UsageError(f"ff.rows takes an iterable of dicts, not a {type(data).__name__}.")


def _close(generator: Any) -> None:
    if not generator.gi_running:  # else it waits for input, on another thread
        generator.close()


def _as_row(item: Any) -> Row | Reject:
    if isinstance(item, Reject):
        return item
    if hasattr(item, "keys"):
        return dict(item)
    if hasattr(item, "_asdict"):
        return dict(item._asdict())
    if isinstance(item, msgspec.Struct):
        return msgspec.structs.asdict(item)
    if dataclasses.is_dataclass(item):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return invalid(f"expected a dict, found {brief(item)}", brief(item))


def _parsed(items: list[Any], line: int) -> Parsed:
    if Reject not in set(map(type, items)):
        return Parsed(items, range(line, line + len(items)))
    return sifted(enumerate(items, line))


def _row_bytes(items: list[Any]) -> int:
    """About how much one row holds, from a sample."""
    sample = [item for item in items[:: 1 + len(items) // 16] if isinstance(item, dict)]
    cells = chain.from_iterable(map(dict.values, sample))
    return 64 + sum(map(sys.getsizeof, cells)) // max(1, len(sample))


def _is_polars(data: object) -> bool:
    return type(data).__module__.startswith("polars.") and type(data).__name__.endswith("Frame")


def _is_pandas(data: object) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "columns")


def _pandas_rows(frame: Any) -> Iterator[Row]:
    if not frame.columns.is_unique:
        raise UsageError("The frame has two columns of one name. Rename one.")
    for start in range(0, len(frame), _MOST_ROWS):
        part = frame.iloc[start : start + _MOST_ROWS]
        yield from part.astype(object).where(part.notna(), None).to_dict("records")


def _schema(data: Any) -> Schema:
    if _is_polars(data):
        return Schema(tuple(data.collect_schema()), open=False)
    if _is_pandas(data):
        return Schema(tuple(data.columns), open=False)
    if isinstance(data, list | tuple) and set(map(type, data)) == {dict}:
        return Schema(tuple(dict.fromkeys(chain.from_iterable(data))), open=False)
    return Schema()
