"""Runs a user's sink: a function of a row, or an object with the methods of `Sink`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError, check_count
from fanfold.engine.loop import Loop
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import About, Schema
from fanfold.engine.sink import Destination, Sink, Writer
from fanfold.engine.step import function_name, is_async

WRITES = ("write_batch", "write_rows", "write")
_HOOKS = ("open", "finish", "commit", "abort")
_ROWS = 1000  # dicts made at a time for `write`


class Custom(Destination):
    """A user's sink. The object itself is used, so its attributes can be read after the run."""

    def __init__(self, sink: object) -> None:
        if isinstance(sink, type):
            raise UsageError(f"Give an instance of the sink, as in {sink.__name__}().")
        self.mode = next((name for name in WRITES if hasattr(sink, name)), "")
        self.hooks: dict[str, Callable[..., Any]]
        if self.mode:
            self.name = type(sink).__name__
            self.hooks = {n: getattr(sink, n) for n in (self.mode, *_HOOKS) if hasattr(sink, n)}
        elif callable(sink) and not isinstance(sink, Sink):
            self.name, self.mode, self.hooks = function_name(sink), "write", {"write": sink}
        else:
            raise UsageError(
                f"A {type(sink).__name__} is not a sink. Give a path, a function of a row, or an "
                "ff.Sink that defines write, write_rows or write_batch."
            )
        for hook in self.hooks.values():
            if inspect.isgeneratorfunction(hook) or inspect.isasyncgenfunction(hook):
                raise UsageError(
                    f"The sink {self.name} has `yield` in {function_name(hook)}, so calling it "
                    "would do nothing. Remove the `yield`."
                )
        self.sink, self.per_row = sink, self.mode == "write"

    def describe(self) -> list[About]:
        return [{"dataset": self.name, "local": True}]

    def writer(self, schema: Schema, context: Context) -> Writer:
        return _CustomWriter(self, context)


class _CustomWriter(Writer):
    rejects = True

    def __init__(self, custom: Custom, context: Context) -> None:
        self._custom, self._context, self.per_row = custom, context, custom.per_row
        # If one hook is async, all run on the loop, so that they share a thread.
        self._on_loop = any(map(is_async, custom.hooks.values()))
        if context.place == "producer" and len(custom.hooks) > 1 and not self._on_loop:
            # Its rows come on another thread than the one that opens and commits it.
            self._on_loop, self._context = True, replace(context, loop=Loop())
            context.cleanup.callback(self._context.loop.close)

    def _call(self, hook: str, *arguments: Any) -> Any:
        function = self._custom.hooks.get(hook, lambda: None)
        patience = 1.0 if hook == "abort" else None
        if self._on_loop:
            return self._context.wait(lambda: _settled(function(*arguments)), patience=patience)
        result = function(*arguments)
        if inspect.isawaitable(result):
            return self._context.wait(lambda: result, patience=patience)
        return result

    def open(self) -> None:
        self._call("open")
        self._size: int | None = getattr(self._custom.sink, "batch_size", None)
        check_count(f"{self._custom.name}.batch_size", self._size)

    def _parts(self, batch: Batch, size: int) -> Iterator[tuple[int, Batch]]:
        for start in range(0, len(batch), size):
            self._context.check()
            yield start, batch.slice(start, start + size)

    def write(self, batch: Batch, encoded: Any) -> Mapping[int, Reject]:
        mode = self._custom.mode
        verdicts: dict[int, Reject] = {}
        for start, part in self._parts(batch, _ROWS if self.per_row else self._size or len(batch)):
            if self.per_row:
                results: Any = self._write_each(part.rows())
            else:
                results = self._call(mode, part.frame() if mode == "write_batch" else part.rows())
            verdicts |= {start + i: r for i, r in self._verdicts(results, len(part)).items()}
        return verdicts

    def _verdicts(self, results: Any, count: int) -> dict[int, Reject]:
        """The rejections in what was returned for `count` rows: one for all, a list or a dict."""
        if isinstance(results, Reject):
            return dict.fromkeys(range(count), results)
        if isinstance(results, list | tuple) and Reject in set(map(type, results)):
            fits, results = len(results) == count, dict(enumerate(results))
        elif isinstance(results, dict):
            fits = all(i in range(count) for i, r in results.items() if type(r) is Reject)
        else:
            return {}
        if not fits:
            raise UsageError(
                f"{self._custom.name}.{self._custom.mode} got {count} rows, and its rejections "
                "don't say which. Return {index: ff.reject(...)}, with indexes from 0 in each call."
            )
        return {index: result for index, result in results.items() if type(result) is Reject}

    def _write_each(self, rows: list[Row]) -> list[Any]:
        write = self._custom.hooks["write"]

        async def on_loop() -> list[Any]:
            return [await _settled(write(row)) for row in rows]

        if self._on_loop:
            return self._context.wait(on_loop)
        stopped = self._context.stop.is_set
        results = [write(row) for row in rows if not stopped()]
        self._context.check()
        if any(hasattr(kind, "__await__") for kind in set(map(type, results))):

            async def awaited() -> list[Any]:  # a lambda that returns a coroutine
                return [await _settled(result) for result in results]

            return self._context.wait(awaited)
        return results

    def finish(self) -> list[Row]:
        result = self._call("finish")
        if result is not None and not isinstance(result, Mapping):
            raise UsageError(
                f"{self._custom.name}.finish returned a {type(result).__name__}. "
                "Return a dict, or None."
            )
        return [] if result is None else [dict(result)]

    def commit(self) -> None:
        self._call("commit")

    def abort(self) -> None:
        self._call("abort")


async def _settled(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
