"""Sorts 20,000,000 rows: python -m benchmarks.large_sort [FOLDER] [ROWS]

It must stay under 1 GB and leave no file behind, also after Ctrl-C. The input repeats the 2,000,000
orders. Input, spills and output need about 13 GB of disk, and are deleted at the end.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.data import ROWS, orders_file

LIMIT = 1000  # MB
JOB = """
import signal, sys, fanfold as ff
signal.signal(signal.SIGINT, signal.default_int_handler)
source, output, spills = sys.argv[1:]
ff.csv(source).sort("email").save(output).go(temp_dir=spills)
"""


def write_input(folder, path, rows):
    """Gives the number of rows written: `rows`, rounded down to whole copies of the orders."""
    each = min(rows, ROWS)
    with orders_file(folder, each).open("rb") as orders, path.open("wb") as file:
        file.write(header := orders.readline())
        for _ in range(rows // each):
            orders.seek(len(header))
            shutil.copyfileobj(orders, file)
    return rows // each * each


def sort(paths, interrupt_after=None):
    """Gives the exit status, the seconds (from the interrupt, if any) and the use of resources."""
    process = subprocess.Popen(
        [sys.executable, "-c", JOB, *paths], stderr=subprocess.DEVNULL if interrupt_after else None
    )
    if interrupt_after:
        time.sleep(interrupt_after)
        process.send_signal(signal.SIGINT)
    started = time.perf_counter()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, time.perf_counter() - started, usage


def is_sorted(path, rows):
    import polars as pl

    emails = pl.scan_csv(path, infer_schema=False).select("email").collect(engine="streaming")
    return len(emails) == rows and emails["email"].is_sorted()


def main(folder, rows=10 * ROWS):
    with tempfile.TemporaryDirectory(dir=folder) as name:
        paths = source, output, spills = [Path(name, n) for n in ("in.csv", "out.csv", "spills")]
        spills.mkdir()
        rows = write_input(folder, source, rows)

        def left():
            return len(set(Path(name).rglob("*")) - set(paths))

        status, seconds, usage = sort(paths)
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        right = not status and is_sorted(output, rows)
        print(
            f"sort {rows:,} rows: {seconds:.1f} s (cpu {usage.ru_utime + usage.ru_stime:.1f}), "
            f"peak {megabytes:.0f} MB{' MISSED' * (megabytes >= LIMIT)}, "
            f"{'in order' if right else 'WRONG'}, {left()} files left",
            flush=True,
        )
        passed = right and megabytes < LIMIT and not left()
        output.unlink(missing_ok=True)
        status, seconds, _ = sort(paths, interrupt_after=seconds / 4)
        files = left() + output.exists()
        print(f"Ctrl-C: ended in {seconds:.1f} s with status {status}, {files} files left")
        return passed and status == -signal.SIGINT and not files


if __name__ == "__main__":
    data = Path(*sys.argv[1:2] or ["data"])
    data.mkdir(exist_ok=True)
    sys.exit(not main(data, *map(int, sys.argv[2:])))
