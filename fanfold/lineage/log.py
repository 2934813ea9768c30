"""The run log: a JSON line when a run starts, and one when it ends."""

from __future__ import annotations

import json
from pathlib import Path

from fanfold.engine.errors import SourceError, UsageError, blame, summary
from fanfold.lineage.dataflow import VERSION, Dataflow, Reduction
from fanfold.lineage.query import Record


def append(path: Path, record: Record) -> None:
    """Add a line in one write, so that runs can share a log."""
    line = json.dumps({"fanfold": "run", "version": VERSION, **record}).encode() + b"\n"
    with path.open("ab", buffering=0) as file:
        if path.is_file() and (size := file.tell()):
            with path.open("rb") as written:
                written.seek(size - 1)
                line = b"\n" * (written.read(1) != b"\n") + line  # after a line that was cut short
        file.write(line)


def dataflow_from(path: str, run: str = "") -> Dataflow:
    """The dataflow of the last run in a log whose id starts with `run`, from its raw plan."""
    last = planned = None
    with blame(SourceError, f"Could not read {path}"), open(path, "rb") as file:
        for line in file:
            try:
                record = json.loads(line) if b'"fanfold"' in line else None
            except ValueError:
                continue
            if isinstance(record, dict) and _starts(record, run):
                last, planned = record, record if record.get("plan") else planned
    if last is None:
        raise UsageError(f"{path} holds no plan of a run {run}".strip() + ". Write one with --log.")
    if (version := last.get("version")) != VERSION:
        raise UsageError(
            f"{path} has format version {version}, and this Fanfold reads {VERSION}. Upgrade it."
        )
    which = f"Run {last['run']} in {path}"
    if last is not planned:
        earlier = f" For the last that has one, give --run {planned['run']}." if planned else ""
        raise UsageError(
            f"{which} ended before its steps were checked, so it has no plan.{earlier}"
        )
    try:
        return Reduction(last["plan"]).dataflow
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise UsageError(f"{which} has a damaged plan ({summary(error)}).") from None


def _starts(record: Record, run: str) -> bool:
    """Whether this is the first line of a run whose id starts with `run`."""
    ours = record.get("fanfold") == "run" and isinstance(record.get("run"), str)
    return ours and record.get("event") != "end" and record["run"].startswith(run)
