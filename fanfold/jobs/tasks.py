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
from fanfold.jobs.variables import conceal, expand


def _pipeline(task: Task) -> Report:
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
    return _counted(stats)


def _counted(stats: ff.Stats) -> Report:
    return Report(stats.loaded, stats.failed, json.loads(stats.to_json()))


def _sql(task: Task) -> Report:
    from fanfold.databases.scripts import run_script

    script, target = read_text(expand(str(task.sql))), database(str(task.db), Path.cwd())
    atomic = task.transaction is not False
    with target.blamed(SinkError, f"Could not use {task.db}"), target.connect() as connection:
        if not atomic:
            connection.execution_options(isolation_level="AUTOCOMMIT")
        rows = run_script(connection, script, str(task.sql), atomic=atomic)
        connection.commit()
    print(f"{task.sql}: {rows:,} rows changed")
    return Report()


_RUNNERS = {"pipeline": _pipeline, "sql": _sql}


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
    try:
        report = _RUNNERS[task.kind](task)
    except Exception as error:
        ours = isinstance(error, Error)
        print(conceal(str(error) if ours else user_traceback(error), used), file=sys.stderr)
        stats = error.stats if isinstance(error, Error) else None
        report = Report() if stats is None else _counted(stats)
        report.rows = report.rows and 0  # a run that fails publishes nothing
        message = conceal(str(error) if ours else summary(error), used)
        report.error = " ".join(message.partition("\n\n")[0].split())[:1000]
    report = msgspec.convert(_concealed(msgspec.to_builtins(report), used), Report)
    if report.stats and report.error is None:
        print(msgspec.convert(report.stats, ff.Stats))
    Path(path).write_bytes(msgspec.json.encode(report))
    sys.exit(report.error is not None)
