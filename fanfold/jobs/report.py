"""Jobs as text: the plan, the table of a round, and progress."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from fanfold.jobs.rounds import Job
from fanfold.lineage.mermaid import node_label


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes else f"{seconds:.1f} s"


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """Rows as lines whose cells stand in columns."""
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells)


def _rows(job: Job) -> str:
    failed = f" ({job.failed_rows:,} failed)" if job.failed_rows else ""
    return "" if job.rows is None else f"{job.rows:,}{failed}"


def order(jobs: Sequence[Job]) -> str:
    """A line for each job of a plan."""
    rows = [(job.name, job.points, ", ".join(job.depends)) for job in jobs]
    return aligned([("job", "points", "after"), *rows])


def mermaid(jobs: Sequence[Job]) -> str:
    """A plan as a Mermaid flowchart."""
    ids = {job.name: f"job{number}" for number, job in enumerate(jobs)}
    lines = ["flowchart TD"]
    for job in jobs:
        lines.append(f"  {ids[job.name]}[{node_label(job.name)}]")
        lines += (f"  {ids[other]} --> {ids[job.name]}" for other in job.depends if other in ids)
    return "\n".join(lines)


def table(jobs: Sequence[Job]) -> str:
    """A line for each job, and the totals."""
    rows, now = [("job", "state", "started", "time", "rows", "cause")], datetime.now(UTC)
    for job in jobs:
        started = took = ""
        if job.started:
            started = f"{job.started.astimezone():%Y-%m-%d %H:%M:%S}"
            took = _duration(((job.ended or now) - job.started).total_seconds())
        rows.append((job.name, job.state, started, took, _rows(job), job.cause or ""))
    counts = Counter(job.state for job in jobs)
    return "\n".join([aligned(rows), ", ".join(f"{n} {state}" for state, n in counts.items())])


def event(job: Job) -> str:
    """A line that tells a job's new state."""
    took = f" in {_duration(job.seconds)}" if job.seconds is not None else ""
    detail = job.cause or (_rows(job) and f"rows {_rows(job)}")
    return f"{job.name} {job.state}{took}{f': {detail}' if detail else ''}"


class Progress:
    """Tells each change on standard error, above a bar if that is a terminal."""

    def __init__(self) -> None:
        self._states: dict[str, str] = {}
        self._bar: Any = None

    def update(self, jobs: list[Job]) -> None:
        """Show the round as it stands. The round goes on if nobody reads this any more."""
        with suppress(OSError):
            self._show(jobs)

    def _show(self, jobs: list[Job]) -> None:
        if self._bar is None and jobs and sys.stderr.isatty():
            from tqdm import tqdm

            shape = "{n}/{total} jobs |{bar:20}| {elapsed}{postfix}"
            self._bar = tqdm(total=len(jobs), bar_format=shape, dynamic_ncols=True, leave=False)
        write = print if self._bar is None else self._bar.write
        for job in sorted(jobs, key=lambda job: job.open):
            if self._states.get(job.name, "waiting") != job.state:
                self._states[job.name] = job.state
                write(f"{datetime.now():%H:%M:%S} {event(job)}", file=sys.stderr)
        if self._bar is not None:
            self._bar.n = sum(not job.open for job in jobs)
            self._bar.set_postfix_str(", ".join(j.name for j in jobs if j.state == "running"))

    def close(self) -> None:
        """Take the bar away."""
        if self._bar is not None:
            self._bar.close()
