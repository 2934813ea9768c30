"""The Sink contract for users, and the one beneath it for formats that take whole batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import About, Schema


class Sink:
    """Subclass this, and define one method that writes:

    - `write(row)`, which may return `ff.reject(...)`;
    - `write_rows(rows)`, with a list of dicts, or `write_batch(frame)`, with a Polars frame.
      These may return `{index: ff.reject(...)}`.

    Any method may be async. An exception from any of them ends the run.
    """

    #: The most rows that `write_rows` or `write_batch` gets. Nothing waits to fill a batch.
    batch_size: int | None = None

    def open(self) -> Awaitable[None] | None:
        """Runs once in each run, before any row."""
        return None

    def finish(self) -> Row | Awaitable[Row | None] | None:
        """Runs after the last row. Flush here, and return the result row, if any."""
        return None

    def commit(self) -> Awaitable[None] | None:
        """Runs when every sink of the run has finished. Publish here."""
        return None

    def abort(self) -> Awaitable[None] | None:
        """Runs if the run fails after `open` was called and before `commit` returned."""
        return None


class Writer(ABC):
    """A destination, opened for one run. The hooks run when those of `Sink` do."""

    rejects = False  #: whether `write` may reject rows; such writers get the rows first
    per_row = False  #: whether `write` calls user code for each row
    replaces: Path | None = None  #: the file that `commit` replaces, with links resolved
    together: Sequence[str] = ()  #: if one commit publishes several sinks, all their names

    def open(self) -> None:  # noqa: B027
        """Take what is needed. `abort` follows if this raises."""

    @abstractmethod
    def write(self, batch: Batch, encoded: Any) -> Mapping[int, Reject] | None:
        """Write rows. `encoded` is the encoder's result for them, or None if it has not run."""

    def finish(self) -> list[Row]:
        """Flush, and give the result rows."""
        return []

    def commit(self) -> None:  # noqa: B027
        """Publish."""

    def abort(self) -> None:  # noqa: B027
        """Leave everything as it was."""


class Destination(ABC):
    """The options of a sink. It can be used in many runs."""

    name: str  #: what it writes, with no secret in it
    per_row = False  #: whether it calls user code for each row
    copies: str | None = None  #: the separator of the `Stretch`es that it can copy

    @abstractmethod
    def writer(self, schema: Schema, context: Context) -> Writer:
        """Check the options, and make the writer. This must open nothing."""

    def encoder(self) -> Callable[[Batch], Any] | None:
        """A pure function that pickles, with which workers can do the writer's heavy work."""
        return None

    def describe(self) -> list[About]:
        """What it writes, each as in `Source.describe`, with any `steps` that it takes first."""
        return [{"dataset": self.name, "local": self.name == "open file"}]


class Outlet(Protocol):
    """What the run commits or aborts at its end: a sink, or the workers that hold some."""

    replaces: Path | None

    def commit(self, published: list[str]) -> None:
        """Publish, and add the names of what was published."""

    def abort(self) -> None:
        """Undo whatever was not committed. This never raises."""
