"""Seeded runs, each with a random fault at a random moment: python -m soak.faults [RUNS [SEED]]

No run may hang, or leave a process, a temporary file, or a file that is partly new.
"""

import gzip
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from fanfold.engine.staging import sweep

ROOT = Path(__file__).absolute().parent.parent
ROWS, OLD, HANG = 20_000, b"old", 30
SIGNALS = {"Ctrl-C": signal.SIGINT, "SIGTERM": signal.SIGTERM, "killed parent": signal.SIGKILL}
PLANTED = ["full disk", "open", "write", "finish", "commit"]
FAULTS = [*SIGNALS, "killed worker", *PLANTED]


def choose(rng):
    fault = rng.choice(FAULTS)
    return {
        "fault": fault,
        "executor": "process" if fault == "killed worker" else rng.choice(["process", "thread"]),
        "workers": rng.randint(1, 3),
        "by": rng.choice([None, None, "key"]),
        "in_worker": rng.random() < 0.4,
        "row": rng.randrange(ROWS // 100) * 100 + 1,
        "bytes": rng.randrange(1, 100_000),
    }


def processes_in(folder):
    """The living processes of one job, which alone work in its folder."""
    found = psutil.process_iter(["cwd", "status"])
    return [p for p in found if p.info["cwd"] == str(folder) and p.info["status"] != "zombie"]


def start(folder, options):
    return subprocess.Popen(
        [sys.executable, ROOT / "soak/victim.py", json.dumps(options)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def strike(job, fault, rng):
    if fault in SIGNALS:
        job.send_signal(SIGNALS[fault])
        return
    with suppress(psutil.NoSuchProcess):
        workers = psutil.Process(job.pid).children()
        if workers:
            rng.choice(workers).kill()


def check_output(out, names, options, *, failed):
    """Each file is wholly old or wholly new. Gives the names of the new ones."""
    assert sorted(os.listdir(out)) == sorted(names), f"left behind: {os.listdir(out)}"
    new = {name: data for name in names if (data := (out / name).read_bytes()) != OLD}
    assert failed or len(new) == len(names), "a run that succeeded did not publish"
    kept = ROWS - ROWS // 100
    rows = options["workers"] if options["in_worker"] else kept
    lines = {"a.csv": rows + 1, "b.jsonl.gz": rows, "rejected.csv": ROWS // 100 + 1}
    parts = []
    for name, data in new.items():
        count = (gzip.decompress(data) if name.endswith(".gz") else data).count(b"\n")
        if name in lines:
            assert count == lines[name], f"{name} is not whole"
        else:
            parts.append(count)
    assert len(parts) < options["workers"] or sum(parts) == kept, "the parts are not whole"
    return set(new)


def one_run(folder, options, rng, moment):
    """Gives the seconds from the fault, or else the start, to the end; None if it came too late."""
    out, fault = folder / "out", options["fault"]
    out.mkdir()
    (folder / "in.csv").write_text(
        "n,key\n" + "".join(f"{n if n % 100 else 'x'},{n % 17}\n" for n in range(ROWS))
    )
    parts = range(options["workers"] if options["in_worker"] else 0)
    names = ["a.csv", "b.jsonl.gz", "rejected.csv", *(f"part-{n}.jsonl" for n in parts)]
    for name in names:
        (out / name).write_bytes(OLD)
    with start(folder, options) as job:
        try:
            assert job.stdout.readline() == b"ready\n"
            struck = time.time()
            if fault not in (None, *PLANTED):
                time.sleep(moment)
                struck = time.time()
                strike(job, fault, rng)
            printed, errors = job.communicate(timeout=HANG)  # workers hold the pipes too
        finally:
            job.kill()
    struck = float(printed.split()[1]) if printed else struck
    seconds = time.time() - struck
    try:
        assert not processes_in(folder), "a process is left"
        if fault == "killed parent":
            sweep(out)  # as the next run does
        new = check_output(out, names, options, failed=job.returncode != 0)
        if fault in PLANTED:
            assert b"SinkError" in errors, "the fault was not reported"
            assert new <= ({"rejected.csv"} if fault == "commit" else set()), f"published {new}"
        assert b"Fatal Python error" not in errors and b"Exception in thread" not in errors
    except AssertionError as error:
        error.add_note(errors.decode())
        raise
    return seconds if job.returncode or fault is None else None


def main(runs=500, first_seed=0):
    def attempt(options, rng, moment):
        with tempfile.TemporaryDirectory() as folder:
            return one_run(Path(folder).resolve(), options, rng, moment)

    plain = choose(random.Random(0)) | {"fault": None, "executor": "process", "workers": 2}
    whole = attempt(plain, None, 0)
    times, broken = defaultdict(list), 0
    for seed in range(first_seed, first_seed + runs):
        rng = random.Random(seed)
        options = choose(rng)
        try:
            if (seconds := attempt(options, rng, rng.uniform(0, whole))) is not None:
                times[options["fault"]].append(seconds)
        except (AssertionError, subprocess.TimeoutExpired) as error:
            broken += 1
            print(f"seed {seed}: {options}\n{error}", *getattr(error, "__notes__", []), sep="\n")
    print(f"{runs} runs, {broken} broken. Seconds to the end (for a full disk, from the start):")
    for fault, found in sorted(times.items()):
        median = sorted(found)[len(found) // 2]
        print(f"  {fault:14} {len(found):4} runs, median {median:.2f}, most {max(found):.2f}")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
