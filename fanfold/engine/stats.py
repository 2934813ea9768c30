"""The figures of a run, merged from all workers."""

from __future__ import annotations

from typing import Any

import msgspec

from fanfold.engine.encoding import to_json
from fanfold.engine.errors import printable


class StepStats(msgspec.Struct):
    """One step. `seconds` is summed over workers."""

    name: str
    place: str = "collector"
    rows_in: int = 0
    rows_out: int = 0
    rejections: dict[str, int] = {}
    seconds: float = 0.0


class WorkerStats(msgspec.Struct):
    """One worker: the rows that it took, and its seconds busy and waiting on a queue."""

    index: int
    rows: int = 0
    busy: float = 0.0
    waiting: float = 0.0


class Stats(msgspec.Struct):
    """What a run did. Print it for a table."""

    source: str = ""
    read: int = 0
    loaded: int = 0
    dropped: int = 0
    failed: int = 0
    rejected: int = 0
    seconds: float = 0.0
    rejections: dict[str, int] = {}
    steps: list[StepStats] = []
    workers: list[WorkerStats] = []
    results: list[dict[str, Any]] = []
    notes: list[str] = []  #: skipped titles, and columns that no row had
    bottleneck: str | None = None  #: the step that took the most time on the clock

    def to_json(self) -> str:
        """These figures as JSON, with the format's version."""
        fields = {"version": 1, **msgspec.structs.asdict(self)}
        return to_json(fields, msgspec.json.Encoder(enc_hook=str)).decode()

    def _repr_html_(self) -> str:
        from fanfold.engine.summary import summary

        return summary(self)

    def __repr__(self) -> str:
        rate = f" ({self.read / self.seconds:,.0f} rows/s)" if self.seconds else ""
        lines = [
            f"{self.source}: {self.read:,} read, {self.loaded:,} loaded, {self.dropped:,} dropped, "
            f"{self.failed:,} failed in {self.seconds:.2f} s{rate}"
        ]
        if self.rejections:
            lines.append("rejected: " + ", ".join(f"{c} {n:,}" for c, n in self.rejections.items()))
        table = [("step", "in", "out", "rejected", "seconds")]
        for step in self.steps:
            counts = (step.rows_in, step.rows_out, sum(step.rejections.values()))
            figures = [f"{count:,}" for count in counts]
            table.append((step.name, figures[0], figures[1], figures[2], f"{step.seconds:.2f}"))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for name, *cells in table:
            right = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
            lines.append("  " + "  ".join([name.ljust(widths[0]), *right]))
        if self.workers:
            busy = sum(worker.busy for worker in self.workers)
            share = busy / (busy + sum(worker.waiting for worker in self.workers) or 1)
            lines.append(f"workers: {len(self.workers)}, busy {share:.0%} of the time")
        if self.bottleneck:
            lines.append(f"bottleneck: {self.bottleneck}")
        return printable("\n".join(lines + [f"note: {note}" for note in self.notes]))
