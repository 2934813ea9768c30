"""Async functions, and concurrency, retries, timeout and rate."""

import asyncio
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from types import SimpleNamespace

import anyio
import pytest

import fanfold as ff
from tests.support import outcome


def numbers(count):
    return [{"n": n} for n in range(count)]


def as_async(function):
    async def later(row):
        await anyio.sleep(0)
        return function(row)

    return later


#: Each way in which a call can run: on this thread, on other threads, and on the loop.
MODES = pytest.mark.parametrize(
    ("wrap", "options"),
    [(lambda f: f, {}), (lambda f: f, {"concurrency": 4}), (as_async, {"concurrency": 4})]
    + [(lambda f: f, {"concurrency": 4, "timeout": 60})],
    ids=["here", "threads", "loop", "timed threads"],
)


@pytest.mark.parametrize("source", [list, iter, lambda rows: ff.rows(rows).to_polars()])
@pytest.mark.parametrize("spread", [False, True])
def test_calls_overlap_from_the_first_row(source, spread):
    together = threading.Barrier(8, timeout=20)

    def steps(p):
        return p.add_field("met", lambda row: together.wait() >= 0, concurrency=8)

    rows = ff.testing.run(steps, source(numbers(8)), spread=spread).rows
    assert rows == [{"n": n, "met": True} for n in range(8)]


def test_order_is_kept_and_concurrency_is_never_passed():
    flying, seen, pauses = set(), [], random.Random(1)

    async def call(row):
        flying.add(row["n"])
        seen.append(len(flying))
        await anyio.sleep(pauses.random() / 200)
        flying.remove(row["n"])
        return row

    assert ff.rows(numbers(400)).add_step(call, concurrency=20).to_list() == numbers(400)
    assert max(seen) == 20


@MODES
def test_a_retry_sees_the_row_as_it_entered(wrap, options):
    tries = Counter()

    def flaky(row):
        row["log"].append("try")
        row["n"] += 10
        tries[row["n"]] += 1
        if tries[row["n"]] == 1 or row["n"] == 11:
            raise OSError("busy")
        return row

    rows = [{"n": 0, "log": []}, {"n": 1, "log": []}]
    passed, (failed,), stats = outcome(ff.rows(rows).add_step(wrap(flaky), retries=1, **options))
    assert passed == [{"n": 10, "log": ["try"]}]
    assert (failed["n"], failed["log"], failed["rejection_line"]) == (1, [], 2)
    assert failed["rejection_reason"] == "OSError: busy (tried 2 times)"
    assert "in flaky" in failed["rejection_exception"]
    assert (tries, stats.failed) == ({10: 2, 11: 2}, 1)


@MODES
def test_a_verdict_is_not_retried(wrap, options):
    calls = []
    refuse = wrap(lambda row: calls.append(row) or ff.reject("no"))
    assert ff.rows(numbers(1)).add_field("x", refuse, retries=3, **options).go().dropped == 1
    assert len(calls) == 1


def test_pauses_grow_and_follow_retry_after():
    times = []

    def call(row):
        times.append(time.monotonic())
        error = OSError()
        error.response = SimpleNamespace(headers={"Retry-After": "1" if len(times) == 1 else "?"})
        raise error

    outcome(ff.rows(numbers(1)).add_step(call, retries=2))
    assert times[1] - times[0] >= 1 and times[2] - times[1] >= 0.2


@pytest.mark.parametrize("is_async", [False, True])
def test_a_call_that_times_out_is_one_failed_row(is_async):
    release = threading.Event()

    def plain(row):
        return row["n"] == 1 and release.wait(60)

    async def waiting(row):
        return row["n"] == 1 and await anyio.sleep_forever()

    call = waiting if is_async else plain
    rows, (failed,), _ = outcome(ff.rows(numbers(3)).add_field("x", call, timeout=0.7))
    release.set()
    assert [row["n"] for row in rows] == [0, 2]
    assert failed["rejection_category"] == "RUNTIME_ERROR"
    assert failed["rejection_reason"] == "timed out after 0.7 s"


@MODES
@pytest.mark.parametrize("workers", [0, 3])
def test_rate_holds_for_the_whole_run(wrap, options, workers):
    times = []
    call = wrap(lambda row: times.append(time.monotonic()))

    def steps(p):
        return p.add_field("x", call, rate=100, **options)

    source, started = ff.rows(numbers(24), block_size=4), time.monotonic()
    (source.spread(steps, workers=workers, executor="thread") if workers else steps(source)).go()
    assert len(times) == 24
    assert all(at - started >= n / 100 - 0.001 for n, at in enumerate(sorted(times)))


def test_retries_and_rate_alone_stay_on_the_calling_thread():
    database = sqlite3.connect(":memory:")
    pipeline = ff.rows(numbers(2)).add_field(
        "x", lambda row: database.execute("select 7").fetchone()[0], retries=1, rate=1000
    )
    assert [row["x"] for row in pipeline] == [7, 7]


@pytest.mark.parametrize("options", [{}, {"concurrency": 2}, {"retries": 1}])
def test_a_lambda_that_returns_a_coroutine_is_awaited(options):
    fetch = as_async(lambda n: n + 1)
    pipeline = ff.rows(numbers(2)).add_field("x", lambda row: fetch(row["n"]), **options)
    assert [row["x"] for row in pipeline] == [1, 2]


def test_a_column_test_that_returns_a_coroutine_is_awaited():
    odd = as_async(lambda n: n % 2)
    for test in (odd, lambda n: odd(n)):
        assert ff.rows(numbers(3)).filter(n=test).to_list() == [{"n": 1}]


@pytest.mark.parametrize("error", [asyncio.CancelledError, TimeoutError, StopIteration])
@MODES
def test_odd_exceptions_fail_one_row(wrap, options, error):
    if error is asyncio.CancelledError:
        wrap = as_async

    def call(row):
        if row["n"] == 1:
            raise error
        return row

    rows, (failed,), _ = outcome(ff.rows(numbers(3)).add_step(wrap(call), rate=1e6, **options))
    assert (len(rows), failed["rejection_category"]) == (2, "SCRIPT_ERROR")


@MODES
def test_exit_and_debug_reach_the_caller(wrap, options):
    with pytest.raises(SystemExit):
        ff.rows(numbers(3)).add_field("x", wrap(lambda row: sys.exit(3)), rate=1e6, **options).go()
    pipeline = ff.rows(numbers(3)).add_field("x", wrap(lambda row: 1 / 0), rate=1e6, **options)
    with pytest.raises(ZeroDivisionError):
        pipeline.go(debug=True)


def test_a_failed_row_or_a_limit_does_not_wait_for_later_calls():
    async def call(row):
        if row["n"] > 2:
            await anyio.sleep_forever()
        return 1 / (2 - row["n"])

    pipeline = ff.rows(numbers(50)).add_field("x", call, concurrency=10)
    with pytest.raises(ff.RowError, match="line 3"):
        pipeline.go()
    stats = pipeline.limit(2).go()
    assert (stats.read, stats.loaded, stats.failed) == (2, 2, 0)


def test_go_async_uses_the_callers_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def same(row):
            return asyncio.get_running_loop() is loop

        pipeline = ff.rows(numbers(5)).add_field("same", same, concurrency=2).filter(same=True)
        return (await pipeline.go_async()).loaded

    assert asyncio.run(main()) == 5


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_calls_know_their_worker(executor):
    def worker(p):
        async def index(row):
            return ff.worker_index()

        p = p.set_field("a", ff.worker_index()).add_field("b", index, concurrency=2)
        return p.add_field("c", lambda row: ff.worker_index(), concurrency=2)

    source = ff.rows(numbers(20), block_size=2)
    rows = source.spread(worker, workers=2, executor=executor).to_list()
    assert {(row["a"], row["b"], row["c"]) for row in rows} == {(0, 0, 0), (1, 1, 1)}


@pytest.mark.parametrize(
    ("head", "wait", "options"),
    [
        ("def", "time.sleep(600)", "concurrency=5"),
        ("async def", "await asyncio.sleep(600)", "concurrency=5"),
        ("def", "pass", "rate=0.001"),
    ],
)
def test_ctrl_c_ends_calls_that_would_take_minutes(head, wait, options, tmp_path):
    script = (
        "import asyncio, os, signal, time, fanfold as ff\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"{head} call(row):\n    os.write(1, b'.'); {wait}; return row\n"
        f"ff.rows([{{'n': 1}}] * 50).add_step(call, {options}).save('out.csv').go()"
    )
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.read(1) == b"."
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        *({"concurrency": value} for value in (0, 1.5, None, True, 10_001)),
        *({"retries": value} for value in (-1, "3")),
        *({name: v} for name in ("timeout", "rate") for v in (0, -1, "1", float("nan"))),
    ],
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(ff.UsageError, match=next(iter(options))):
        ff.rows([]).add_step(lambda row: row, **options)
