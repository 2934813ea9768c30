"""Times whole processes, start-up included, and compares what they wrote."""

from __future__ import annotations

import filecmp
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from fanfold.bench.contest import Contest
from fanfold.bench.data import orders_file
from fanfold.bench.results import Result, Timing
from fanfold.engine.errors import Error
from fanfold.engine.lazy import pl

NOT_INSTALLED = 77  #: the exit status of an entrant whose library is missing
_MARK = "measured "
_ENTER = f"""
import importlib, sys
module, contest, entrant, source, output, *arguments = sys.argv[1:]
home = importlib.import_module(module)
contests = home.contests(*arguments) if arguments else home.CONTESTS
job = next(c for c in contests if c.name == contest)
try:
    facts = job.entrants[entrant](source, output)
except ModuleNotFoundError:
    sys.exit({NOT_INSTALLED})
if type(facts) in (float, dict):
    import json
    print("\\n{_MARK}" + json.dumps(facts if type(facts) is dict else dict(seconds=facts)))
"""


def time_process(command: Sequence[str], *, memory: bool = False) -> Timing | None:
    """Run a command. None if it needs a library that is missing.

    Watching `memory` takes CPU time, so don't use the seconds of such a run.
    """
    peak = 0.0
    with tempfile.TemporaryFile() as log:
        before, started = os.times(), time.perf_counter()
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
            while memory and process.poll() is None:
                peak = max(peak, _megabytes(process.pid))
                time.sleep(0.03)
            process.wait()
        seconds, after = time.perf_counter() - started, os.times()
        log.seek(0)
        lines = log.read().decode(errors="replace").splitlines() or [""]
    if process.returncode == NOT_INSTALLED:
        return None
    if process.returncode:
        raise Error("\n".join(["A measured process failed:", *lines[-30:]]))
    said = [line.removeprefix(_MARK) for line in lines if line.startswith(_MARK)]
    timing = Timing(seconds, sum(after[2:4]) - sum(before[2:4]), peak or None)
    return msgspec.structs.replace(timing, **msgspec.json.decode(said[-1])) if said else timing


def _megabytes(pid: int) -> float:
    """The PSS of a process and its descendants. It is 0 where there is no /proc."""
    total = 0.0
    with suppress(OSError, IndexError):
        total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        total *= 1024 / 1e6
        for task in Path(f"/proc/{pid}/task").iterdir():
            total += sum(_megabytes(int(n)) for n in (task / "children").read_text().split())
    return total


def hold(
    module: str, contest: Contest, rows: int, folder: Path, rounds: int, *given: str
) -> Result:
    """Run the entrants in turn, `rounds` times, on the same file.

    The contest is among the module's `CONTESTS`, or those of its `contests(*given)`.
    """
    source = (contest.data or orders_file)(folder, rows)
    result = Result(contest.name, rows, {}, source.stat().st_size if source.is_file() else 0)
    ours = next(iter(contest.entrants))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        outputs = {n: Path(scratch, f"{i}{contest.suffix}") for i, n in enumerate(contest.entrants)}

        def enter(name: str, *, memory: bool = False) -> Timing | None:
            outputs[name].unlink(missing_ok=True)
            arguments = [module, contest.name, name, str(source), str(outputs[name]), *given]
            return time_process([sys.executable, "-c", _ENTER, *arguments], memory=memory)

        for number in range(rounds):
            for name in contest.entrants:
                best = result.timings.get(name)
                if number and (best is None or best.seconds > 3 * result.timings[ours].seconds + 1):
                    continue  # another round would not change the verdict
                timing = enter(name)
                if timing is None and name == ours:
                    raise Error(f"{contest.name} needs a library that is not installed.")
                if timing and (best is None or timing.seconds < best.seconds):
                    result.timings[name] = timing
        for name in list(contest.entrants)[: contest.memory]:
            if watched := enter(name, memory=True):
                result.timings[name].megabytes = watched.megabytes
        for name in list(result.timings)[1:]:
            if not (contest.same or same_cells)(outputs[ours], outputs[name]):
                result.different.append(name)
            ratio = result.timings[ours].seconds / result.timings[name].seconds
            if rows == max(contest.sizes) and ratio > contest.at_most.get(name, ratio):
                result.missed.append(name)
    return result


def same_cells(ours: Path, theirs: Path) -> bool:
    """Whether two CSV files have the same cells. Quoting, and 1.0 beside 1, may differ."""
    if filecmp.cmp(ours, theirs, shallow=False):
        return True
    left, right = (
        pl.read_csv(path, infer_schema=False, empty_string_is_null=False) for path in (ours, theirs)
    )
    if (left.columns, len(left)) != (right.columns, len(right)):
        return False
    for one, other in zip(left.iter_columns(), right.iter_columns(), strict=True):
        differ = one != other
        a, b = (column.filter(differ).cast(pl.Float64, strict=False) for column in (one, other))
        if not (a == b).fill_null(False).all():
            return False
    return True
