"""Fixed costs: the command line on a small file, and memory on ten times the rows."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.data import ROWS, orders_file
from fanfold.bench.measure import time_process

ENRICH = "import sys; from fanfold.bench.jobs import *; fanfold_spread(enrich, None, *sys.argv[1:])"


def main(folder):
    fanfold, small = [sys.executable, "-m", "fanfold"], orders_file(folder, 100)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        out, large = f"{scratch}/out.csv", Path(scratch, "large.csv")
        steps = ["--as-float", "price", "--filter", "price > 20", "--add", "who=customer.strip()"]
        commands = {
            "--help": [*fanfold, "--help"],
            "run, 100 rows": [*fanfold, "run", str(small), *steps, "-o", out],
            "run, 100 rows, 2 workers": [*fanfold, "run", str(small), *steps, "--workers", "2"],
        }
        for name, command in commands.items():
            print(f"{name:28}{min(time_process(command).seconds for _ in range(5)):6.2f} s")

        usual = orders_file(folder, ROWS)
        with large.open("wb") as file:
            for copy in range(10):
                with usual.open("rb") as part:
                    part.readline(-1 if copy else 0)  # one header
                    shutil.copyfileobj(part, file)
        for rows, path in ((ROWS, usual), (10 * ROWS, large)):
            timing = time_process([sys.executable, "-c", ENRICH, str(path), out], memory=True)
            print(f"{f'enrich, {rows:,} rows':28}{timing.megabytes:6.0f} MB")
