"""Runs a pipeline, an SQL script or an ingest. Each has a process of its own."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

import msgspec

import fanfold as ff
from fanfold.configuration import read_text
from fanfold.engine.errors import Error, SinkError, UsageError, summary, user_traceback
from fanfold.jobs.assets import Task, database
from fanfold.jobs.processes import Report
from fanfold.jobs.variables import conceal, expand, names


def _pipeline(task: Task, report: Report) -> None:
    from fanfold.loading import load

    found = load(expand(str(task.pipeline)))
    if callable(found):
        found = found()
    stats = found.go() if isinstance(found, ff.Pipeline) else found
    if not isinstance(stats, ff.Stats):
        raise UsageError(
            f"{task.pipeline} gave a {type(found).__name__}. It must be a pipeline, "
            "or a function that returns a pipeline or the stats of one."
        )
    _count(report, stats)


def _count(report: Report, stats: ff.Stats, published: bool = True) -> None:
    report.rows = (report.rows or 0) + (stats.loaded if published else 0)
    report.failed_rows += stats.failed
    report.stats.append(json.loads(stats.to_json()))


def _ingest(task: Task, report: Report) -> None:
    from fanfold import ingest

    def note(outcome: ingest.Outcome) -> None:
        if outcome.stats is not None:
            _count(report, outcome.stats)
        verb = "skipped, the same as" if outcome.skipped else "loaded as"
        print(conceal(f"{outcome.file}: {verb} data set {outcome.data_set.id}", used))

    report.rows, used = 0, names(task.texts)
    given = {key: getattr(task, key) for key in ("db", "config", "pattern", "rejects")}
    options: dict[str, Any] = {key: expand(value) for key, value in given.items() if value}
    ingest.load(expand(str(task.ingest)), *map(expand, task.paths or ()), report=note, **options)


def _sql(task: Task, report: Report) -> None:
    from fanfold.databases.scripts import run_script

    script, target = read_text(expand(str(task.sql))), database(str(task.db), Path.cwd())
    atomic = task.transaction is not False
    with target.blamed(SinkError, f"Could not use {task.db}"), target.connect() as connection:
        if not atomic:
            connection.execution_options(isolation_level="AUTOCOMMIT")
        rows = run_script(connection, script, str(task.sql), atomic=atomic)
        connection.commit()
    print(f"{task.sql}: {rows:,} rows changed")


_RUNNERS = {"pipeline": _pipeline, "sql": _sql, "ingest": _ingest}


def _concealed(value: Any, used: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _concealed(item, used) for key, item in value.items()}
    if isinstance(value, list):
        return [_concealed(item, used) for item in value]
    if isinstance(value, str):
        return conceal(value, used).encode(errors="replace").decode()
    return value


def main() -> None:
    """Run the task that the supervisor names, and leave a report for it."""
    fields, used, path = json.loads(os.environ.pop("FANFOLD_TASK"))
    task = msgspec.convert(fields, Task)
    report = Report()
    try:
        _RUNNERS[task.kind](task, report)
    except Exception as error:
        ours = isinstance(error, Error)
        print(conceal(str(error) if ours else user_traceback(error), used), file=sys.stderr)
        if isinstance(error, Error) and error.stats is not None:
            _count(report, error.stats, published=False)
        message = conceal(str(error) if ours else summary(error), used)
        report.error = message.partition("\n")[0][:1000]  # the log has the rest
    report = msgspec.convert(_concealed(msgspec.to_builtins(report), used), Report)
    for stats in report.stats if report.error is None else ():
        print(msgspec.convert(stats, ff.Stats))
    Path(path).write_bytes(msgspec.json.encode(report))
    sys.exit(report.error is not None)
