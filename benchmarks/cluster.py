"""enrich on a running Ray of this machine, beside Ray Data and the process executor."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from fanfold.bench.contest import Contest
from fanfold.bench.jobs import enrich, fanfold_spread

ROWS = 2_000_000
MODES = {
    "through the driver": (False, False),
    "workers read": (True, False),
    "workers read and write": (True, True),
}


def on_ray(source, output, shared=False, parts=False):
    import fanfold as ff

    def worker(p):
        p = p.add_step(enrich)
        return p.save(f"{output}-{{worker}}.csv") if parts else p

    spread = ff.csv(source).spread(worker, executor="ray", shared_storage=shared)
    return (spread if parts else spread.save(output)).go()


def idle_actors():
    """The least that any program with an actor for each CPU pays. It runs no code of ours."""
    import ray

    class Idle:
        def answer(self):
            pass

    ray.init(logging_level=logging.ERROR, log_to_driver=False)
    actors = [ray.remote(num_cpus=1)(Idle).remote() for _ in range(os.process_cpu_count())]
    ray.get([actor.answer.remote() for actor in actors])
    ray.shutdown()


def ray_data(source, output):
    """It writes a folder of parts, which are joined after the clock has stopped."""
    started = time.perf_counter()
    import pyarrow as pa
    import pyarrow.csv
    import ray

    with open(source) as file:
        types = dict.fromkeys(file.readline().strip().split(","), pa.string())
    ray.init(logging_level=logging.ERROR, log_to_driver=False)
    ray.data.DataContext.get_current().execution_options.preserve_order = True
    ray.data.read_csv(
        source,
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(column_types=types),
    ).map(enrich).write_csv(f"{output}.parts")
    seconds = time.perf_counter() - started
    with open(output, "wb") as whole:
        for number, path in enumerate(sorted(Path(f"{output}.parts").iterdir())):
            with path.open("rb") as part:
                part.readline(-1 if number else 0)  # one header
                shutil.copyfileobj(part, whole)
    shutil.rmtree(f"{output}.parts")
    return seconds


def contests(_):
    entrants = {
        "ray": on_ray,
        "ray, shared storage": partial(on_ray, shared=True),
        "processes": partial(fanfold_spread, enrich, None),
        "ray data": ray_data,
    }
    return [Contest("enrich", entrants, {"processes": 1.3, "ray data": 1 / 4}, (ROWS,))]


def driver_costs(folder):
    """The driver's CPU time beside the workers' busy time, less what 10,000 rows cost."""
    from benchmarks.data import orders_file

    for name, mode in MODES.items():
        spent = []
        for rows in (10_000, 10_000, ROWS):  # the first also pays for imports
            source = orders_file(folder, rows)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                before = time.process_time()
                stats = on_ray(source, f"{scratch}/out.csv", *mode)
                spent.append((time.process_time() - before, sum(w.busy for w in stats.workers)))
        driver, busy = (large - small for small, large in zip(*spent[1:], strict=True))
        each = 1000 * driver / (source.stat().st_size / (3 << 20))
        print(f"  {name:24}{each:6.1f} ms of the driver for 3 MiB, {busy / driver:4.0f} workers")


def measure(folder):
    import ray

    from fanfold.bench.measure import hold, time_process

    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        quiet = {"include_dashboard": False, "logging_level": logging.ERROR}
        started = ray.init(address="local", _temp_dir=scratch, log_to_driver=False, **quiet)
        os.environ["RAY_ADDRESS"] = started.address_info["gcs_address"]
        print(result := hold("benchmarks.cluster", contests("")[0], ROWS, folder, 3, ""))
        idle = [sys.executable, "-c", "from benchmarks.cluster import idle_actors as run; run()"]
        least = min(time_process(idle).seconds for _ in range(3))
        share = least / result.timings["processes"].seconds
        print(f"  Ray with idle actors    {least:6.2f} s, {share:.2f} of the processes' time")
        driver_costs(folder)
        ray.shutdown()
    return bool(result.different)


def main(folder):
    """Ray runs in a network of its own, as in the tests."""
    from tests import loopback

    if reason := loopback.obstacle():
        print(f"skipped: {reason}")
    else:
        command = loopback.confined(sys.executable, "-m", "benchmarks.cluster", folder)
        subprocess.run(command, check=True)


if __name__ == "__main__":
    sys.exit(measure(Path(sys.argv[1])))
