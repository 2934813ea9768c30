"""Checks a sink by running it: to the end, again, and in runs that fail at each stage."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fanfold import formats, reading
from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.errors import Error, UsageError, brief, summary
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import Schema
from fanfold.engine.sink import Destination, Writer


def check_sink(
    sink: object, rows: Iterable[Row], *, read: Callable[[], Iterable[Any]], appends: bool = False
) -> None:
    """Raise AssertionError, saying why, if a sink breaks the contract.

    `read()` gives the records that the sink has published, as a reader would find them, and none
    before the first run. Each run replaces them, or with `appends` adds to them. The sink really
    writes, so point it at a scratch place.

    >>> import os
    >>> def read():
    ...     return ff.read("out.csv") if os.path.exists("out.csv") else []
    >>> check_sink("out.csv", [{"id": 1}, {"id": 2}], read=read)
    """
    __tracebackhide__ = True
    sample = list(rows)
    if len(sample) < 2:
        raise UsageError("check_sink needs two rows or more, to fail a run between them.")
    watched = _Watched(formats.destination(sink), lambda: copy.deepcopy(list(read())))
    before = watched.read()
    results = watched.run(sample, "the first run")
    first = watched.read()
    if len(first) <= len(before) * appends or first == before:
        raise AssertionError("After the first run, read() shows nothing new. Publish in commit.")
    count = len(first) - len(before) * appends

    def again(which: str) -> None:
        expected = len(watched.read()) * appends + count
        if (got := watched.run(sample, which)) != results:
            raise AssertionError(
                f"In {which}, finish gave {brief(got)}, but at first {brief(results)}. "
                "Reset the sink's state in open."
            )
        if (found := len(watched.read())) != expected:
            raise AssertionError(
                f"After {which}, read() shows {found} records, not {expected}. Reset the sink's "
                "state in open. If each run should add to the last, pass appends=True."
            )

    again("the second run")
    for hook in ("open", "write", "finish"):
        # Fewer rows, so that publishing them would show.
        watched.run(sample[:-1], f"a run that failed after {hook}", fail_after=hook)
        again(f"the run after one that failed after {hook}")
    watched.run([], "a run with no rows")


class _Staged(Error):
    """The failure that the check causes."""


class _Watched(Destination, Writer):
    """Stands between the run and the sink's writer, and looks at the output after each hook."""

    def __init__(self, inner: Destination, read: Callable[[], list[Any]]) -> None:
        self._inner, self.read, self.name = inner, read, inner.name

    def run(self, rows: list[Row], which: str, fail_after: str = "") -> list[Row]:
        """One run. Gives the sink's result rows."""
        self._old, self._fail_after = self.read(), fail_after
        self._faults: list[str] = []
        results: list[Row] = []
        pipeline = reading.rows(rows, block_size=max(1, len(rows) // 2)).save(self)
        try:
            results = pipeline.go(progress=False, max_errors=math.inf).results
        except _Staged:
            pass
        except Error as error:
            raise AssertionError(f"In {which}: {error}") from error
        if self._faults:
            raise AssertionError(f"In {which}, {self._faults[0]}")
        return results

    def _after(self, hook: str) -> None:
        if self.read() != self._old:
            self._faults.append(f"{hook} changed what read() shows. Only commit may publish.")
        if hook == self._fail_after:
            raise _Staged

    def writer(self, schema: Schema, context: Context) -> Writer:
        self._writer = self._inner.writer(schema, context)
        return self

    def open(self) -> None:
        self._writer.open()
        self._after("open")

    def write(self, batch: Batch, encoded: Any) -> Mapping[int, Reject] | None:
        verdicts = self._writer.write(batch, encoded)
        self._after("write")
        return verdicts

    def finish(self) -> list[Row]:
        results = self._writer.finish()
        self._after("finish")
        return results

    def commit(self) -> None:
        self._writer.commit()

    def abort(self) -> None:
        try:
            self._writer.abort()
        except Exception as error:
            self._faults.append(f"abort raised {summary(error)}. It must work at any stage.")
        self._after("abort")
