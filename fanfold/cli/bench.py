"""Measure throughput. Each figure is the best round of a whole process, start-up included.

With no JOB, run the standard jobs on generated data, beside the peers that are installed.
With one, run that factory on your file with 1, 2 ... N workers, and in a plain loop.

examples:
  fanfold bench --rows 200000
  fanfold bench job.py:worker orders.csv --json > old.json
  fanfold bench job.py:worker orders.csv --compare old.json --plot speed.svg
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fanfold.bench.results import Result

_NEAR = 1.05  # fewer workers are advised if they take no more than this times the best


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.description = __doc__
    add = parser.add_argument
    add("job", nargs="?", metavar="JOB", help="a spread factory, as in job.py:worker")
    add("data", nargs="?", metavar="FILE", type=Path, help="the file to run it on")
    add("--workers", type=int, metavar="N", help="the most to try; by default, the CPUs")
    add("--rows", type=int, metavar="N", help="for the standard jobs; 1,000,000 by default")
    add("--rounds", type=int, default=3, metavar="N", help="runs of each entrant (default: 3)")
    add("--json", action="store_true", help="print JSON, and the table on standard error")
    add("--plot", type=Path, metavar="OUT.svg", help="draw the results here")
    add("--compare", type=Path, metavar="OLD.json", help="exit 1 if slower or larger than these")
    add("--tolerance", type=float, default=0.15, metavar="SHARE", help="for it (default: 0.15)")


def execute(arguments: argparse.Namespace) -> int:
    """Measure, and report in each way that was asked for."""
    import tempfile

    from fanfold.bench import plot, results

    _check(arguments)
    old = results.read(arguments.compare) if arguments.compare else None
    found = []
    with tempfile.TemporaryDirectory(prefix="fanfold-bench-") as folder:
        for result, notes in (_own if arguments.job else _standard)(arguments, Path(folder)):
            found.append(result)
            screen = sys.stderr if arguments.json else sys.stdout
            print(result, *notes, "", sep="\n", file=screen, flush=True)
    if arguments.json:
        print(results.to_json(found))
    if arguments.plot:
        arguments.plot.write_text(plot.svg(found), encoding="utf-8")
    worse = [] if old is None else results.regressions(old, found, arguments.tolerance)
    for line in worse:
        print(f"regression: {line}", file=sys.stderr)
    return int(bool(worse))


def _check(arguments: argparse.Namespace) -> None:
    from fanfold.engine.errors import UsageError, check_count

    for name in ("workers", "rows", "rounds"):
        check_count(f"--{name}", getattr(arguments, name))
    if arguments.job and not (arguments.data and arguments.data.is_file()):
        missing = f"There is no file {arguments.data}. " * bool(arguments.data)
        raise UsageError(f"{missing}Give a factory and a file: fanfold bench job.py:worker a.csv")
    if arguments.rows if arguments.job else arguments.workers:
        raise UsageError("--rows is for the standard jobs, and --workers for your own factory.")
    if (path := arguments.plot) and (path.suffix.lower() != ".svg" or not path.parent.is_dir()):
        raise UsageError(f"--plot {path} must name an .svg file in a folder that exists.")


def _standard(arguments: argparse.Namespace, folder: Path) -> Iterator[tuple[Result, list[str]]]:
    from fanfold.bench import jobs
    from fanfold.bench.measure import hold

    for contest in jobs.CONTESTS:
        rows, untargeted = arguments.rows or 1_000_000, contest._replace(at_most={})
        result = hold(jobs.__name__, untargeted, rows, folder, arguments.rounds)
        absent = [name for name in contest.entrants if name not in result.timings]
        yield result, [f"not installed: {name}" for name in absent]


def _own(arguments: argparse.Namespace, folder: Path) -> Iterator[tuple[Result, list[str]]]:
    from fanfold.bench import own
    from fanfold.bench.measure import hold
    from fanfold.engine.pool import usable_cpus

    most, steps = arguments.workers or usable_cpus(), own.plain_functions(arguments.job)
    notes = []
    if isinstance(steps, str):
        notes.append(f"no plain loop: {steps} is not a function of one row")
    elif arguments.data.suffix.lower() != ".csv":
        notes.append("no plain loop: it reads only CSV")
    given = (arguments.job, str(arguments.data), str(most), "" if notes else "loop")
    result = hold(own.__name__, own.contests(*given)[0], 0, folder, arguments.rounds, *given)
    timings = {n: result.timings[own.entrant(n)] for n in own.worker_counts(most)}
    best = min(timing.seconds for timing in timings.values())
    result.workers = min(n for n, timing in timings.items() if timing.seconds <= best * _NEAR)
    chosen = timings[result.workers]
    result.rows = chosen.rows or 0
    notes += [f"{chosen.failed:,} rows failed"] * bool(chosen.failed)
    yield result, [*notes, f"bottleneck: {chosen.bottleneck}", f"use workers={result.workers}"]
