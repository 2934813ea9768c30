"""One run of a plan, from the first check to the last commit."""

from __future__ import annotations

import os
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fanfold.engine.batch import Batch
from fanfold.engine.collector import Collector
from fanfold.engine.context import Context, Settings
from fanfold.engine.errors import Error, RowError, Stopped, UsageError
from fanfold.engine.flow import Flow, source_of
from fanfold.engine.ledger import Ledger
from fanfold.engine.loop import Loop
from fanfold.engine.plan import Plan
from fanfold.engine.save import Save
from fanfold.engine.schema import About
from fanfold.engine.sink import Outlet
from fanfold.engine.staging import StagedPath
from fanfold.engine.stats import Stats
from fanfold.engine.tolerance import Tolerance


class Watcher(Protocol):
    """Follows a run. `files` are those that the run reads or writes."""

    def start(self, plan: list[About], files: set[Path]) -> None:
        """Take the raw plan, once every step is bound and before any sink opens."""

    def take(self, ledger: Ledger) -> None:
        """Take one block's account."""

    def end(self, files: set[Path], stats: Stats, error: BaseException | None) -> None:
        """Take the outcome, even of a run that never started."""


@dataclass(frozen=True)
class Options:
    """The arguments of `Pipeline.go`."""

    progress: bool | None = None
    max_errors: float | None = None
    max_error_rate: float | None = None
    debug: bool = False
    temp_dir: str | os.PathLike[str] | None = None
    preview: bool = False
    watcher: Watcher | None = None


class Run:
    """Iterate `batches()` to run the plan. Closing it early aborts every sink."""

    def __init__(self, plan: Plan, options: Options, loop: Loop | None = None) -> None:
        temp_dir = None if options.temp_dir is None else Path(options.temp_dir).absolute()
        if temp_dir is not None and not temp_dir.is_dir():
            raise UsageError(f"temp_dir {temp_dir} is not a folder. Make it first.")
        self._plan, self._options = plan, options
        self._tolerance = Tolerance(options.max_errors, options.max_error_rate)
        settings = Settings(
            options.debug, options.preview, temp_dir, live=True, watched=bool(options.watcher)
        )
        self._context = Context(settings, loop or Loop())
        self._collector: Collector | None = None
        self.columns: tuple[str, ...] = ()  #: those known before any row is read
        self.stats = Stats(source=source_of(plan).name)

    def cancel(self) -> None:
        """End the run from another thread."""
        self._context.stop.set()

    def to_the_end(self) -> Stats:
        """Run, and keep no rows."""
        for _ in self.batches():
            pass
        return self.stats

    def batches(self) -> Generator[Batch]:
        """The rows that reach the end. Those that follow a sink come after its commit."""
        context, started = self._context, time.perf_counter()
        context.cleanup.callback(context.loop.close)
        try:
            try:
                held = yield from self._run()
            except Stopped:
                if context.failures:
                    raise context.failures[0] from context.failures[0].__cause__
                raise
            finally:
                context.stop.set()
                with context.cleanup:
                    # Last first: the sink that made a folder can then remove it.
                    for outlet in reversed(list(self._outlets())):
                        outlet.abort()
                if self._collector is not None:
                    self._collector.sum_up()
                self.stats.seconds = time.perf_counter() - started
        except BaseException as error:
            if isinstance(error, Error):
                error.stats = self.stats
            self._ended(error)
            raise
        self._ended(None)
        self.stats.results = [_published(row) for row in self.stats.results]
        yield from (Batch([*map(_published, batch.rows())], batch.origin) for batch in held)

    def _files(self) -> set[Path]:
        saves = (node for node in self._plan.nodes if isinstance(node, Save))
        named = [self.stats.source, *(one.name for save in saves for one in save.destinations)]
        # A run that fails early has not opened them yet.
        return self._context.inputs | self._context.outputs | {Path(n).resolve() for n in named}

    def _ended(self, error: BaseException | None) -> None:
        if watcher := self._options.watcher:
            watcher.end(self._files(), self.stats, error)

    def _run(self) -> Generator[Batch, None, list[Batch]]:
        context = self._context
        if context.settings.inline:
            context.pace.start_small()
        flow = Flow(self._plan, context)
        self.columns = flow.schema.names
        self._collector = collector = Collector(flow, self._tolerance, self.stats, context)
        if watcher := self._options.watcher:
            from fanfold.engine.describe import raw_plan

            collector.watch = watcher.take
            plan = raw_plan(context, collector.handlers.context)
            watcher.start(plan, self._files())
        held: list[Batch] = []
        try:
            for batch in collector.batches(self._options.progress):
                if collector.main_sink:
                    held.append(batch)
                else:
                    yield batch
                del batch
        except RowError as error:
            if self.stats.failed:
                self._keep_rejections(collector, error)
            raise
        self._commit()
        return held

    def _keep_rejections(self, collector: Collector, cause: RowError) -> None:
        self._context.stop.set()
        for outlet in self._context.outlets[::-1]:
            outlet.abort()
        try:
            collector.handlers.commit_after_failure()
        except Error as error:
            cause.args = (f"{cause}\nThe rejections could not be saved: {error}",)

    def _outlets(self) -> Iterator[Outlet]:
        yield from list(self._context.outlets)  # a nested flow may still be closing its own
        if self._collector is not None:
            yield from self._collector.handlers.context.outlets

    def _commit(self) -> None:
        self._context.check()
        published: list[str] = []
        # Rejections go first: if only one side is published, no row is then lost unseen.
        # A file that the run has read goes last, when nothing else can fail.
        # Otherwise files follow other sinks, as a rename is the commit least likely to fail.
        main, inputs = set(self._context.outlets), self._context.inputs
        outlets = sorted(
            self._outlets(), key=lambda o: (o.replaces in inputs, o in main, bool(o.replaces))
        )
        try:
            for outlet in outlets:
                outlet.commit(published)
        except BaseException as error:
            failure = (self._context.failures or [error])[0]
            note = f"Already published: {', '.join(published)}. The other sinks are unchanged."
            if published and isinstance(failure, Error):
                failure.args = (f"{failure}\n{note}",)
            elif published:
                failure.add_note(note)
            raise


def _published(row: dict[str, object]) -> dict[str, object]:
    """A result row whose staged file has become its path."""
    return {
        key: str(value) if isinstance(value, StagedPath) else value for key, value in row.items()
    }
