"""What was measured: as a table, as JSON, and beside an earlier measurement."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import msgspec

from fanfold.engine.errors import UsageError

VERSION = 1


class Timing(msgspec.Struct):
    """One process, with all that it started."""

    seconds: float
    cpu: float
    megabytes: float | None = None  #: the peak of their summed PSS
    rows: int | None = None  #: read, if the job counted them
    failed: int = 0
    bottleneck: str | None = None


class Result(msgspec.Struct):
    """One contest at one size. Each entrant has its best round, and the first is ours."""

    name: str
    rows: int
    timings: dict[str, Timing]
    bytes: int = 0  #: of the input
    different: list[str] = []  #: the peers whose output is not ours
    missed: list[str] = []  #: the peers beside which we missed the target
    workers: int | None = None  #: the number to use, for a user's factory

    def __str__(self) -> str:
        (first, ours), *_ = self.timings.items()
        lines = [
            f"{self.name}: {self.rows:,} rows, {self.bytes / 1e6:,.1f} MB",
            f"  {'':24}{'seconds':>8}{'CPU':>7}{'rows/s':>12}{'MB/s':>8}{'peak MB':>9}",
        ]
        for name, timing in self.timings.items():
            ratio = ours.seconds / timing.seconds
            verdict = f"takes {ratio:.2f}x this" if ratio > 1 else f"is {1 / ratio:.2f}x faster"
            notes = [f"{first} {verdict}"] * (name != first)
            notes += ["TARGET MISSED"] * (name in self.missed)
            notes += ["DIFFERENT OUTPUT"] * (name in self.different)
            lines.append(
                f"  {name:24}{timing.seconds:8.2f}{timing.cpu:7.2f}"
                f"{self.rows / timing.seconds:12,.0f}{self.bytes / 1e6 / timing.seconds:8.1f}"
                f"{f'{timing.megabytes:.0f}' if timing.megabytes else '':>9}  {', '.join(notes)}"
            )
        return "\n".join(map(str.rstrip, lines))


class _Stored(msgspec.Struct):
    version: int
    results: msgspec.Raw = msgspec.Raw(b"[]")


def to_json(results: Sequence[Result]) -> str:
    """The results, with the format's version."""
    return msgspec.json.encode({"version": VERSION, "results": results}).decode()


def read(path: Path) -> list[Result]:
    """The results that `to_json` wrote to a file."""
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        if stored.version > VERSION:
            raise UsageError(f"{path} has format {stored.version}. Upgrade Fanfold to read it.")
        return msgspec.json.decode(stored.results, type=list[Result])
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(
            f"Could not read {path}: {error}. Make it with `fanfold bench --json > {path}`."
        ) from None


def regressions(old: Sequence[Result], new: Sequence[Result], tolerance: float) -> list[str]:
    """Where Fanfold's time or memory has grown by more than this share."""
    earlier = {(result.name, result.rows): result for result in old}
    pairs = [
        (f"{result.name}, {name}", before.timings[name], timing)
        for result in new
        if (before := earlier.get((result.name, result.rows)))
        for name, timing in list(result.timings.items())[:1]
        if name in before.timings
    ]
    if not pairs:
        had = ", ".join(f"{name} on {rows:,} rows" for name, rows in earlier) or "nothing"
        raise UsageError(
            f"The earlier results measured {had}. Run the same job, rows and workers to compare."
        )
    return [
        f"{name}: {now:.2f} {unit}, up {now / was - 1:.0%} from {was:.2f} {unit}"
        for name, before, timing in pairs
        for unit, was, now in (
            ("s", before.seconds, timing.seconds),
            ("MB", before.megabytes, timing.megabytes),
        )
        if was and now and now > was * (1 + tolerance)
    ]
