"""The run log: a JSON line when a run starts, and one when it ends."""

from __future__ import annotations

import json
from pathlib import Path

from fanfold.engine.errors import SourceError, UsageError, blame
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
    last = None
    with blame(SourceError, f"Could not read {path}"), open(path, "rb") as file:
        for line in file:
            try:
                record = json.loads(line) if b'"fanfold"' in line else None
            except ValueError:
                continue
            ours = isinstance(record, dict) and record.get("fanfold") == "run"
            if ours and record.get("plan") and record["run"].startswith(run):  # type: ignore[index, union-attr]
                last = record
    if last is None:
        raise UsageError(f"{path} holds no plan of a run {run}".strip() + ". Write one with --log.")
    if last["version"] != VERSION:
        raise UsageError(
            f"{path} has format version {last['version']}, and this Fanfold reads {VERSION}. "
            "Upgrade it."
        )
    return Reduction(last["plan"]).dataflow
