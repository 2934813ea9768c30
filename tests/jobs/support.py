"""Folders of assets for tests. Each test runs in an empty folder, which is the root."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from fanfold import jobs
from fanfold.cli import main
from tests.support import environment, wait_for

#: A task that starts a child, tells its id, and runs until the file `go` is in the root.
HOLD = "sleep 100 & echo $! > id; mv id child; until [ -e ../go ]; do sleep 0.02; done"


def asset(name, *scripts, toml="", **keys):
    """An asset with a task for each shell script."""
    Path(name).mkdir(parents=True, exist_ok=True)
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    lines += [f"[[tasks]]\ncommand = {json.dumps(['sh', '-c', script])}" for script in scripts]
    Path(name, "asset.toml").write_text("\n".join([*lines, toml]), encoding="utf-8")


def cli(capsys, *arguments):
    """Run `fanfold jobs` in this process, and give its status, output and errors."""
    capsys.readouterr()
    before = signal.getsignal(signal.SIGTERM)
    try:
        return main(["jobs", *arguments]), *capsys.readouterr()
    finally:
        signal.signal(signal.SIGTERM, before)


def spawn(*arguments):
    """Start `fanfold jobs`."""
    return subprocess.Popen(
        [sys.executable, "-m", "fanfold", "jobs", *arguments],
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def job(name, root="."):
    return next(each for each in jobs.status(root) if each.name == name)


def states(root="."):
    return {each.name: each.state for each in jobs.status(root)}


def tick_to_the_end(root=".", load=2):
    def ended():
        jobs.tick(root, load=load)
        return not any(each.open for each in jobs.status(root))

    wait_for(ended, 90)
    jobs.tick(root)  # `status` records nothing


def child_of(name):
    """The background process of a `HOLD` task, once it runs."""
    wait_for(Path(name, "child").exists)
    return int(Path(name, "child").read_text())


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
