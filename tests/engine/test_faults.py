"""Whatever ends a run, the old output is intact, and no process or temporary file is left."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

import fanfold as ff
from tests.support import environment, numbers, python, script, wait_for

HOOKS = ["open", "write", "finish", "commit"]


@pytest.fixture(autouse=True)
def out():
    Path("out").mkdir()
    Path("out/o.jsonl").write_text("old")
    before = set(psutil.Process().children(recursive=True))
    yield "out/o.jsonl"
    assert set(psutil.Process().children(recursive=True)) <= before
    wait_for(lambda: not [t for t in threading.enumerate() if t.name.startswith("fanfold")])


def assert_untouched():
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"o.jsonl": "old"}


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Failing(ff.Sink):
    """Raises in one hook, and writes to a file the name of each hook that it completes."""

    def __init__(self, hook=None, log="hooks"):
        self.hook, self.log = hook, log

    def note(self, hook):
        if hook == self.hook:
            raise RuntimeError(f"no {hook}")
        with open(self.log, "a") as file:
            print(hook, file=file)

    def open(self):
        self.note("open")

    def write(self, row):
        self.note("write")

    def finish(self):
        self.note("finish")

    def commit(self):
        self.note("commit")

    def abort(self):
        time.sleep(0.05)  # long enough for the parent's order to stop to arrive
        self.note("abort")


STUCK = """
    import asyncio, itertools, os, pathlib, subprocess, time

    class Sink(ff.Sink):
        def write(self, row):
            pathlib.Path("ready").touch()
            time.sleep(600)

        def abort(self):
            print("aborted")

    def worker(p):
        subprocess.Popen(["sleep", "600"])
        return p.save("out/part-{worker}.jsonl", Sink())

    p = ff.rows({"n": n} for n in itertools.count()).spread(worker, workers=1).save("out/o.jsonl")
"""


def start_stuck(how="p.go()"):
    job = subprocess.Popen(
        [sys.executable, script(f"{STUCK}\n    {how}")],
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: [signal.signal(n, signal.SIG_DFL) for n in (1, 2)],  # as in a terminal
    )
    wait_for(Path("ready").exists)
    family = psutil.Process(job.pid).children(recursive=True)
    assert len(family) == 2
    return job, family


def end_of(job, family):
    printed, errors = job.communicate(timeout=30)
    wait_for(lambda: not any(map(alive, family)))
    return printed, errors


@pytest.mark.parametrize(
    "name, how",
    [
        ("SIGINT", "p.go()"),
        ("SIGTERM", "p.go()"),
        ("SIGHUP", "list(p)"),
        ("SIGINT", "asyncio.run(p.go_async())"),
        ("SIGTERM", "asyncio.run(p.go_async())"),
    ],
)
def test_a_signal_aborts_every_sink(name, how):
    job, family = start_stuck(how)
    job.send_signal(getattr(signal, name))
    printed, _ = end_of(job, family)
    assert (job.returncode, printed) == (-getattr(signal, name), "aborted\n")
    assert_untouched()


def test_a_programs_own_signal_handler_stays():
    seen = []
    old = signal.signal(signal.SIGTERM, lambda *_: seen.append("mine"))
    try:
        numbers(1).save(lambda row: os.kill(os.getpid(), signal.SIGTERM)).go()
    finally:
        signal.signal(signal.SIGTERM, old)
    numbers(1).go()
    assert seen == ["mine"]
    assert signal.getsignal(signal.SIGTERM) is old


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_killed_worker_is_named(name):
    job, family = start_stuck()
    family[0].send_signal(getattr(signal, name))
    _, errors = end_of(job, family)
    assert f"WorkerError: Worker 0 was killed by {name}" in errors
    assert_untouched()


def test_workers_die_with_their_parent_and_the_next_run_clears_up(out):
    job, family = start_stuck()
    job.kill()
    end_of(job, family)
    assert Path(out).read_text() == "old"
    assert all(path.stat().st_mode & 0o77 == 0 for path in Path("out").glob(".*"))
    assert len(os.listdir("out")) == 3
    numbers(1).save(out).go()
    assert os.listdir("out") == ["o.jsonl"]


def test_a_run_leaves_a_living_runs_staging_alone(out):
    numbers(2).save(out, lambda row: numbers(1).save("out/other.jsonl").go()).go()
    assert Path(out).read_text() == '{"n":0}\n{"n":1}\n'


def test_a_fork_does_not_hide_its_workers_death(out):
    def die(row):
        if not os.fork():
            time.sleep(600)
        os._exit(3)

    with pytest.raises(ff.WorkerError, match="status 3") as caught:
        numbers().spread(lambda p: p.save(die), workers=1).save(out).go()
    assert caught.value.stats.loaded == 0
    assert_untouched()


def test_a_worker_that_swallows_the_order_to_stop_is_killed(out):
    def stubborn(row):
        while row["n"] == 1:
            try:
                Path("ready").touch()
                time.sleep(600)
            except BaseException:
                pass
        return row

    def sink(row):
        wait_for(Path("ready").exists)
        raise ValueError

    rows = ff.rows([{"n": 0}, {"n": 1}], block_size=1)
    with pytest.raises(ff.SinkError):
        rows.spread(lambda p: p.add_step(stubborn), workers=1).save(out, sink).go()
    assert_untouched()


@pytest.mark.parametrize("place", ["collector", "worker"])
def test_a_full_disk(place):
    code = """
        import itertools, resource, sys
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        p = ff.rows({"text": "x" * 1000} for _ in itertools.count())
        if sys.argv[1] == "worker":
            p = p.spread(lambda p: p.save("out/{worker}.jsonl"), workers=1)
        p.save("out/o.jsonl").go()
    """
    result = python(script(code), place, timeout=60)
    assert "SinkError: Could not write to out/" in result.stderr
    assert "File too large" in result.stderr
    assert_untouched()


@pytest.mark.parametrize(
    "rest", ['.save("out/o.jsonl", "-")', '.spread(lambda p: p.save(print), workers=1).save("-")']
)
def test_a_closed_pipe(rest):
    code = f"import itertools\nff.rows({{'n': n}} for n in itertools.count()){rest}.go()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script(code)], env=environment(), **pipes) as job:
        job.stdout.readline()
        job.stdout.close()
        assert job.wait(30) != 0
        assert b"Broken pipe" in job.stderr.read()
    assert_untouched()


def test_ctrl_c_while_input_is_awaited():
    code = "ff.jsonl('-').save('out/o.jsonl', lambda row: print(row, flush=True)).go()"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, script(code)],
        env=environment(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as job:
        job.stdin.write(b'{"a":1}\n')
        job.stdin.flush()
        assert job.stdout.readline() == b"{'a': 1}\n"
        job.send_signal(signal.SIGINT)
        assert job.wait(30) == -signal.SIGINT
    assert_untouched()


def test_a_program_that_ends_with_a_half_read_iterator():
    code = """
        import itertools
        rows = ff.rows({"n": n} for n in itertools.count()).spread(lambda p: p, workers=1)
        half_read = iter(rows)
        print(next(half_read))
    """
    result = python(script(code), timeout=30)
    assert (result.returncode, result.stdout, result.stderr) == (0, "{'n': 0}\n", "")


@pytest.mark.parametrize("kind", ["holds a lock", "two arguments", "ours with a lock", "exit"])
def test_an_exception_that_wont_pickle(out, kind):
    class Two(Exception):
        def __init__(self, a, b):
            super().__init__(a)

    def sink(row):
        if kind == "exit":
            sys.exit("the cause")
        if kind == "two arguments":
            raise Two("the cause", 2)
        error = (ff.Error if kind.startswith("ours") else ValueError)("the cause")
        error.lock = threading.Lock()
        raise error

    with pytest.raises(ff.Error, match="the cause"):
        numbers().spread(lambda p: p.save(sink), workers=1).save(out).go()
    assert_untouched()


@pytest.mark.parametrize("place", ["process", "thread", "collect", "on_rejection"])
def test_a_factory_that_raises(out, place):
    def factory(p):
        Path("no-such-index").read_text()

    if place in ("process", "thread"):
        pipeline = numbers().spread(factory, workers=1, executor=place)
    else:
        pipeline = getattr(numbers(), place)(factory)
    with pytest.raises(ff.ScriptError, match=r"(?s)no-such-index.*line \d+, in factory") as caught:
        pipeline.save(out).go()
    assert caught.value.stats.read == 0
    assert_untouched()


def test_a_worker_that_cant_start(out, monkeypatch):
    monkeypatch.setattr(sys, "executable", "no-such-python")
    descriptors = psutil.Process().num_fds()
    with pytest.raises(ff.WorkerError, match="Could not start worker 0"):
        numbers().spread(lambda p: p).save(out).go()
    assert psutil.Process().num_fds() <= descriptors


@pytest.mark.parametrize("hook", HOOKS)
@pytest.mark.parametrize("place", ["collector", "thread", "process"])
def test_a_sink_that_raises(out, hook, place):
    sink = Failing(hook)
    if place == "collector":
        pipeline = numbers(3).save(out, sink, "out/new/folder.jsonl")
    else:
        worker = lambda p: p.save("out/{worker}.jsonl", sink)  # noqa: E731
        pipeline = numbers(3).spread(worker, workers=1, executor=place).save(out)
    with pytest.raises(ff.SinkError, match=f"Failing: RuntimeError: no {hook}"):
        pipeline.go()
    done = Path("hooks").read_text().split()
    assert (done[-1], done.count("abort"), done.count("commit")) == ("abort", 1, 0)
    assert_untouched()


def test_an_abort_that_raises_hides_nothing_and_stops_nothing(out, caplog):
    with pytest.raises(ff.SinkError, match="no write"):
        numbers(3).save(Failing("abort", "first"), Failing("write"), out).go()
    assert "Could not abort Failing: RuntimeError: no abort" in caplog.text
    assert Path("hooks").read_text().split() == ["open", "abort"]
    assert_untouched()


def test_all_sinks_finish_before_any_commits_and_an_error_names_those_published():
    class Second(Failing):
        pass

    with pytest.raises(ff.SinkError, match="(?s)no commit.*Already published: Failing"):
        numbers(1).save(Failing(), Second("commit")).go()
    assert Path("hooks").read_text().split()[4:] == ["finish", "finish", "commit", "abort"]


def test_workers_files_wait_for_every_other_commit():
    parts = numbers(3).spread(lambda p: p.save("out/{worker}.jsonl"), executor="thread")
    with pytest.raises(ff.SinkError, match="no commit"):
        parts.save(Failing("commit")).go()
    assert_untouched()


def test_a_source_that_raises(out):
    def source():
        yield {"n": 1}
        raise OSError("line dropped")

    for p in (ff.rows(source), ff.rows(source).spread(lambda p: p, executor="thread")):
        with pytest.raises(ff.SourceError, match="line dropped") as caught:
            p.save(out).go()
        assert caught.value.stats.read == 1
        assert_untouched()


def test_output_may_be_the_input_and_keeps_its_mode(out):
    numbers(500).save(out).go()
    os.chmod(out, 0o640)
    Path("link.jsonl").symlink_to(out)
    double = lambda p: p.add_field("n", lambda row: row["n"] * 2)  # noqa: E731
    ff.jsonl(out, block_size=100).spread(double, executor="thread").save("link.jsonl").go()
    assert ff.jsonl(out).to_list() == [{"n": n * 2} for n in range(500)]
    assert os.stat(out).st_mode & 0o777 == 0o640
    assert os.listdir("out") == ["o.jsonl"]
