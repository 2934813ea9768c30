"""The scheduler: planning 1,000 assets, and the gap between one job's end and the next's start."""

import os
import random
import statistics
import sys
import tempfile
from pathlib import Path

from fanfold.bench.measure import time_process

JOBS = [sys.executable, "-m", "fanfold", "jobs"]
ASSETS, CHAIN = 1000, 40
ASSET = """\
description = "Asset {name}"
depends = {depends}
timeout = 3600

[[tasks]]
command = ["touch", "first"]

[[tasks]]
command = ["touch", "last"]

[dataset]
db = "sqlite:///city.db"
table = "{name}"
columns = [
    {{ name = "id", type = "int", nullable = false, description = "The number" }},
    {{ name = "name", type = "text", length = 80 }},
    {{ name = "changed", type = "date" }},
]
"""


def write(root, name, depends):
    Path(root, name).mkdir()
    Path(root, name, "asset.toml").write_text(ASSET.format(name=name, depends=depends))


def main(folder):
    chance = random.Random(1)
    with tempfile.TemporaryDirectory(dir=folder) as root:
        names = [f"asset{number}" for number in range(ASSETS)]
        for number, name in enumerate(names):
            write(root, name, chance.sample(names[:number], min(number, 3)))
        for action in ("plan", "status"):
            seconds = min(time_process([*JOBS, action, root]).seconds for _ in range(5))
            print(f"{f'{action}, {ASSETS:,} assets':36}{seconds:6.2f} s")
        _gaps(root, f"among {ASSETS:,}")
    with tempfile.TemporaryDirectory(dir=folder) as root:
        _gaps(root, "alone")


def _gaps(root, company):
    """From one job's last command to the next job's first, by the times of their files."""
    chain = [f"link{number}" for number in range(CHAIN)]
    for number, name in enumerate(chain):
        write(root, name, chain[:number][-1:])
    time_process([*JOBS, "run", root, "--only", chain[-1]])
    first, last = ([os.path.getmtime(f"{root}/{n}/{f}") for n in chain] for f in ("first", "last"))
    gaps = [1000 * (start - end) for end, start in zip(last, first[1:], strict=False)]
    label = f"gap in a chain of {CHAIN}, {company}"
    print(f"{label:36}{statistics.median(gaps):6.0f} ms median, {max(gaps):.0f} ms at most")
