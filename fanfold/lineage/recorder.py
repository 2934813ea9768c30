"""Follows one run for its log, its report and its OpenLineage events."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from fanfold.engine.errors import (
    RowError,
    SinkError,
    Stopped,
    UsageError,
    blame,
    check_count,
    redact,
    summary,
)
from fanfold.engine.flow import source_of
from fanfold.engine.save import Save
from fanfold.lineage import log
from fanfold.lineage.dataflow import VERSION, Reduction
from fanfold.lineage.names import Names

if TYPE_CHECKING:
    from fanfold.engine.ledger import Ledger
    from fanfold.engine.plan import Plan
    from fanfold.engine.stats import Stats
    from fanfold.lineage.query import Record

type Location = str | os.PathLike[str] | None


def run_id() -> str:
    """A UUID of version 7, which sorts by time."""
    digits = f"{time.time_ns() // 1_000_000:012x}7{os.urandom(9).hex()}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-a{digits[16:19]}-{digits[19:]}"


def now() -> str:
    """The time in UTC, in ISO form."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def ending(error: BaseException | None, names: Names) -> Record:
    """The outcome, and what may be told of the error: its message may quote cells."""
    if error is None:
        return {"outcome": "succeeded"}
    aborted = not isinstance(error, Exception) or isinstance(error, Stopped)
    told = "Cancelled" if isinstance(error, Stopped) else type(error).__name__
    if isinstance(error, RowError) and error.step:
        place = f"{names.source(error.source)}, line {error.line}"
        told += f": {place}: {names.step(error.step)} failed ({error.category})"
    return {"outcome": "aborted" if aborted else "failed", "error": redact(told)}


class Recorder:
    """The run's `Watcher`."""

    def __init__(
        self, log: Location, report: Location, samples: int, openlineage: bool | str, plan: Plan
    ) -> None:
        check_count("report_samples", samples, 0)
        self._log, self._page = _path("log", log), _path("report", report)
        if self._page and self._page.suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"The report {report} is a page. End its name with .html.")
        if samples and not report:
            raise UsageError('report_samples needs a report, as in report="run.html".')
        self._id, self._samples = run_id(), samples
        self._plan: list[Record] | None = None
        self._report = self._events = None
        if report:
            from fanfold.lineage.report import Report

            self._report = Report(samples or 0)
        if openlineage:
            from fanfold.lineage.openlineage import Sender

            self._events = Sender()
            self._job = openlineage if isinstance(openlineage, str) else _job(plan)

    def start(self, plan: list[Record], files: set[Path]) -> None:
        self._plan, self._reduction = plan, Reduction(plan)
        self._names = Names(plan)
        own = [path for path in (self._log, self._page) if path]
        if clash := next((p for p in own if p in files or own.count(p) > 1), None):
            self._log = self._page = self._events = None
            raise UsageError(f"The run uses {clash} already. Give its log and report other paths.")
        if self._report:
            self._report.start(plan, self._names)
        if self._events:
            self._events.send("running", self._id, self._job, self._reduction)
        dataflow = {"version": VERSION, **msgspec.to_builtins(self._reduction.dataflow)}
        with blame(SinkError, f"Could not write the log {self._log}"):
            self._append({"event": "start", "time": now(), "plan": plan, "dataflow": dataflow})

    def take(self, ledger: Ledger) -> None:
        if self._report and ledger.rejected:
            self._report.take(ledger)

    def end(self, files: set[Path], stats: Stats, error: BaseException | None) -> None:
        if self._plan is None:
            with _only_warning("log"):
                self.start([], files)  # a part of the plan would give a wrong dataflow
        figures = msgspec.to_builtins(stats := self._names.stats(stats))
        del figures["results"], figures["notes"]
        outcome = ending(error, self._names)
        end = {"event": "end", "run": self._id, "time": now(), **outcome, "stats": figures}
        with _only_warning("log"):
            self._append(end)
        if self._events:
            self._events.send(end["outcome"], self._id, self._job, self._reduction, end)
            self._events.close()
        if self._report and self._page:
            page = self._report.page(self._plan or [], self._reduction.dataflow, stats, end, error)
            with _only_warning("report"):
                self._page.write_text(page, encoding="utf-8", errors="backslashreplace")

    def _append(self, record: Record) -> None:
        if self._log:
            log.append(self._log, {"run": self._id} | record)


def _job(plan: Plan) -> str:
    """A name that is known before any step is bound, so that a run that fails early has it too."""
    sinks = (node.destinations[0].name for node in plan.nodes if isinstance(node, Save))
    return redact(next(sinks, source_of(plan).name))


def _path(option: str, given: Location) -> Path | None:
    if given is not None and not isinstance(given, str | os.PathLike):
        raise UsageError(f"{option} takes a path, not a {type(given).__name__}.")
    path = None if given is None else Path(given).expanduser().absolute()
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise UsageError(f"The {option} {given} must be a file in a folder that exists.")
    return path.resolve() if path and (path.is_file() or not path.exists()) else path


@contextmanager
def _only_warning(what: str) -> Iterator[None]:
    """The run has committed, or has an error of its own to raise."""
    try:
        yield
    except (OSError, SinkError, UsageError) as error:
        import logging

        logging.getLogger("fanfold").warning("Could not write the %s: %s", what, summary(error))
