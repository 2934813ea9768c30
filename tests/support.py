"""Helpers that many tests share."""

import io
import itertools
import math
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import fanfold as ff

ROOT = Path(__file__).parent.parent


def text_csv(text, **options):
    """A pipeline that reads this text as a CSV file."""
    return ff.csv(io.BytesIO(text.encode() if isinstance(text, str) else text), **options)


def outcome(pipeline, **options):
    """Run, and give the rows, the rejections and the stats. Any number of rows may fail."""
    rows, rejections = [], []
    handled = pipeline.save(rows.append).on_rejection(lambda p: p.save(rejections.append))
    stats = handled.go(**{"max_errors": math.inf, **options})
    return rows, rejections, stats


def exactly(value):
    """A form in which 1, 1.0 and True differ, keys have an order, and NaN equals NaN."""
    return repr(value)


def environment():
    """The variables under which another Python imports this copy of the package."""
    return os.environ | {"PYTHONPATH": str(ROOT)}


def python(*arguments, **options):
    """Run another Python to its end, and give the completed process."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, **options)


def script(code, path="job.py"):
    """Write a script that has imported the package as `ff`, and give its path."""
    Path(path).write_text("import fanfold as ff\n" + textwrap.dedent(code))
    return path


def wait_for(condition, seconds=30):
    """Wait until `condition()` is true. The deadline is generous: it is only there for a hang."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def numbers(count=None):
    """A pipeline of the rows {"n": 0}, {"n": 1}... It is endless without a count."""
    return ff.rows(lambda: ({"n": n} for n in itertools.islice(itertools.count(), count)))
