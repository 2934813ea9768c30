"""What a log and a report add to a run. The aim is under 2%."""

import os
import resource
import subprocess
import sys
import tempfile
import time

from benchmarks.data import ROWS, orders_file

JOB = """
import math, sys
import fanfold as ff
from fanfold.bench.jobs import STATUSES, enrich
job, source, folder, watched = sys.argv[1:]
rows = ff.csv(source).as_int("qty").as_float("price").filter(status=STATUSES)
rows = rows.spread(lambda p: p.add_step(enrich)) if job == "enrich" else rows
more = {"log": f"{folder}/run.jsonl", "report": f"{folder}/run.html"} if watched else {}
rows.save(f"{folder}/out.csv").go(max_errors=math.inf, **more)
"""


def _seconds(*arguments):
    """On the clock, and of CPU."""
    started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", JOB, *arguments], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, sum(after[:2]) - sum(before[:2])


def main(folder, rounds=10):
    rows = int(os.environ.get("ROWS", ROWS))
    source = str(orders_file(folder, rows))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for job in ("clean", "enrich"):
            turns = [["", "1"][:: 1 if n % 2 else -1] for n in range(rounds)]
            pairs = [{w: _seconds(job, source, scratch, w) for w in turn} for turn in turns]
            for index, kind in enumerate(("clock", "CPU")):
                off, on = (min(pair[side][index] for pair in pairs) for side in ("", "1"))
                print(
                    f"{job}, {rows:,} rows, {kind}: {off:.3f} s, "
                    f"{on:.3f} s with a log and a report ({on / off - 1:+.1%})"
                )
