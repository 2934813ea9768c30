"""Workers, queues and threads, and the ways to run a pipeline."""

import asyncio
import itertools
import os
import pty
import subprocess
import sys
import termios
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import fanfold as ff
from tests.support import environment, numbers, outcome, script, text_csv, wait_for


def threads(pipeline, factory=lambda p: p, workers=2, **options):
    return pipeline.spread(factory, workers=workers, executor="thread", **options)


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("fanfold")]


class Endless:
    """A source of wide rows that counts how many were taken."""

    taken = 0

    def __iter__(self):
        for n in itertools.count():
            self.taken += 1
            yield {"n": n, "text": "x" * 100_000}

    def settled(self):
        """The count, once the reading has stopped."""
        seen = None
        while seen != self.taken < 5000:
            seen = self.taken
            time.sleep(0.15)
        return self.taken


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_a_slow_collector_stops_the_reading_and_leaving_stops_the_workers(executor):
    source, before = Endless(), psutil.Process().children()
    for _ in ff.rows(source).spread(lambda p: p, workers=2, executor=executor):
        assert source.settled() < 500  # 50 MB
        break
    assert set(psutil.Process().children()) <= set(before)
    wait_for(lambda: not our_threads())


def test_a_slow_block_bounds_the_reorder_buffer():
    source = Endless()

    def ahead(row):
        return source.settled() if row["n"] == 0 else 0

    rows = threads(ff.rows(source, block_size=1), lambda p: p.add_field("a", ahead), queue_size=7)
    assert 7 <= rows.limit(1).to_list()[0]["a"] <= 10


@pytest.mark.parametrize("spread", [False, True])
@pytest.mark.parametrize("kind", ["csv", "iterable", "async", "jsonl"])
def test_a_slow_sources_rows_flow_on(kind, spread):
    got = []

    def each():  # it goes on only when the sink has the row before
        for n in range(3):
            yield {"n": n}
            wait_for(lambda: len(got) > n)  # noqa: B023

    async def each_async():
        rows = each()
        while row := await asyncio.to_thread(next, rows, None):
            yield row

    def write():
        with open("pipe", "w", buffering=1) as pipe:
            pipe.write("n,m\n" if kind == "csv" else "")
            for row in each():
                pipe.write(f"{row['n']},1\n" if kind == "csv" else f'{{"n": {row["n"]}}}\n')

    if kind in ("csv", "jsonl"):
        os.mkfifo("pipe")
        threading.Thread(target=write, daemon=True).start()
        source = getattr(ff, kind)("pipe")
    else:
        source = ff.rows(each if kind == "iterable" else each_async)
    (threads(source) if spread else source).save(got.append).go()
    assert len(got) == 3


@pytest.mark.parametrize("kind", ["list", "csv"])
def test_all_workers_are_busy_on_200_slow_rows(kind):
    def slow(row):
        time.sleep(0.01)
        return ff.worker_index()

    source = ff.rows([{"n": n} for n in range(200)])
    if kind == "csv":
        source = text_csv("n,m\n" + "1,2\n" * 200)
    rows = []
    stats = threads(source, lambda p: p.add_field("by", slow), workers=4).save(rows.append).go()
    shares = Counter(row["by"] for row in rows)
    assert len(shares) == 4 and min(shares.values()) >= 20
    assert {worker.index: worker.rows for worker in stats.workers} == shares
    assert all(worker.busy >= worker.rows * 0.01 for worker in stats.workers)


def test_a_limit_halts_and_rows_read_ahead_neither_count_nor_fail():
    stats = threads(numbers(), lambda p: p.add_field("x", lambda row: 1 // (row["n"] < 30)))
    stats = stats.limit(30).save("out.jsonl").go()
    assert (stats.read, stats.loaded, stats.rejected) == (30, 30, 0)
    assert [step.rows_in for step in stats.steps] == [30] * 4


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_a_limit_halts_a_worker_in_the_middle_of_a_block(executor):
    def worker(p):
        endless = p.inject(lambda row: ({"i": i} for i in itertools.count()))
        return endless.after(Path("ended").touch)

    rows = numbers().spread(worker, workers=1, executor=executor).limit(2).to_list()
    assert (len(rows), os.listdir()) == (2, ["ended"])


def test_unordered_rows_pass_a_slow_one():
    got = []

    def hold(row):
        if row["n"] == 0:
            wait_for(lambda: got)
        return row

    rows = ff.rows([{"n": n} for n in range(50)], block_size=1)
    threads(rows, lambda p: p.add_step(hold), ordered=False).save(got.append).go()
    assert got[0]["n"] != 0
    assert sorted(row["n"] for row in got) == list(range(50))


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_equal_keys_meet_in_order(executor):
    def worker(p):
        seen = Counter()

        def count(row):
            seen[row["key"]] += 1
            return seen[row["key"]]

        return p.add_field("nth", count).set_field("by", ff.worker_index())

    keys = [1, 1.0, True, "a", None, (1, 2), "b", 20, 30, "c", "d"] * 20
    source = ff.rows([{"key": key} for key in keys], block_size=7)
    rows = source.spread(worker, workers=2, executor=executor, by="key").to_list()
    assert [row["nth"] for row in rows] == [keys[: n + 1].count(k) for n, k in enumerate(keys)]
    assert {row["by"] for row in rows} == {0, 1}


@pytest.mark.parametrize(
    "factory, message",
    [
        (lambda p: p.limit(1), "needs all rows"),
        (lambda p: p.unique("n"), "needs all rows"),
        (lambda p: p.save("one.csv"), "{worker}"),
        (lambda p: p.spread(lambda p: p), "can't stand inside"),
        (lambda p: None, "must return"),
        (lambda p: numbers(1), "another pipeline"),
    ],
)
@pytest.mark.parametrize("debug", [False, True])
def test_refusals_inside_spread(factory, message, debug):
    with pytest.raises(ff.UsageError, match=message):
        threads(numbers(), factory).save("out.csv").go(debug=debug)
    assert not os.listdir()


def test_a_file_in_each_worker_replaces_the_parts_of_a_wider_run():
    for workers in (3, 2):
        stats = threads(numbers(9), lambda p: p.save("{worker}.jsonl"), workers).go()
    assert sorted(os.listdir()) == [row["file"] for row in stats.results] == ["0.jsonl", "1.jsonl"]
    assert stats.loaded == len(ff.jsonl("*.jsonl").to_list()) == 9


@pytest.mark.parametrize("mode", ["plain", "spread", "debug"])
def test_which_thread_runs_what(mode):
    places = {}

    def note(name, result=True):
        places.setdefault(name, set()).add(threading.current_thread())
        return result

    def worker(p):
        calls.append(ff.worker_index())
        return note("factory", p.filter(lambda row: note("worker")))

    calls, here = [], {threading.current_thread()}
    p = ff.rows(note("source", {"n": n}) for n in range(2000)).filter(lambda row: note("before"))
    p = p if mode == "plain" else threads(p, worker)
    p = p.collect(lambda p: note("collect", p.filter(lambda row: note("after"))))
    p.save(lambda row: note("sink")).go(debug=mode == "debug")
    elsewhere = {name for name, used in places.items() if used != here}
    assert elsewhere == ({"source", "before", "factory", "worker"} if mode == "spread" else set())
    assert len(places["source"]) == len(places["before"]) == 1
    assert sorted(calls) == {"plain": [], "spread": [0, 1], "debug": [0]}[mode]
    assert ff.worker_index() == 0


def test_async_code_in_a_worker_knows_its_index():
    class Who(ff.Sink):
        async def write(self, row):
            pass

        async def finish(self):
            return {"index": ff.worker_index()}

    assert threads(numbers(1), lambda p: p.save(Who())).to_list() == [{"index": 0}, {"index": 1}]


def test_debug_goes_row_by_row_and_lets_the_exception_through():
    calls = []

    def worker(p):
        return p.filter(lambda row: calls.append("step") or 1 / (2 - int(row["n"])))

    p = text_csv("n,m\n0,a\n1,a\n2,a\n3,a\n").spread(worker)
    with pytest.raises(ZeroDivisionError):
        p.save(lambda row: calls.append("sink"), "out.csv").go(debug=True)
    assert calls == ["step", "sink", "step", "sink", "step"]
    assert not os.listdir()


def test_head_opens_no_sink_and_ignores_later_failures():
    p = numbers().spread(lambda p: p.add_field("x", lambda row: 1 // (row["n"] < 3)))
    p = p.save("out.csv").on_rejection("bad.csv", only=ff.DROPPED)
    assert p.head(3) == [{"n": n, "x": 1} for n in range(3)]
    assert p.head(0) == [] == os.listdir()


def test_running_from_async_code():
    p, loops = threads(numbers(5)), set()

    async def sink(row):
        loops.add(asyncio.get_running_loop())

    async def main():
        assert p.save(sink).go().loaded == 5
        loops.clear()
        both = await asyncio.gather(p.save(sink).go_async(), p.go_async())
        assert [stats.loaded for stats in both] == [5, 5]
        assert loops == {asyncio.get_running_loop()}
        assert [row["n"] async for row in p] == [0, 1, 2, 3, 4]
        async for _ in threads(numbers()):
            break
        with pytest.raises(ff.RowError):
            await p.add_field("x", lambda row: 1 / 0).go_async()

    asyncio.run(main())
    wait_for(lambda: not our_threads())


def test_cancelling_aborts_every_sink():
    events = []

    class Stuck(ff.Sink):
        async def write(self, row):
            events.append("write")
            await asyncio.sleep(600)

        async def abort(self):
            events.append("abort")

    async def main():
        task = asyncio.create_task(threads(numbers()).save("out.csv", Stuck()).go_async())
        await asyncio.to_thread(wait_for, lambda: events)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    wait_for(lambda: not our_threads())
    assert (events, os.listdir()) == (["write", "abort"], [])


def test_progress_shows_on_a_terminal_and_not_in_a_log():
    Path("in.jsonl").write_text('{"n": 1}\n{"n": 0}\n' * 3)
    code = "import time\nff.jsonl('in.jsonl').filter(lambda r: time.sleep(0.06) or r['n']).go()"
    command = [sys.executable, script(code)]
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    subprocess.run(command, env=environment(), stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, suppress(OSError):
        while more := reader.read(4096):
            shown += more
    last = shown.decode().strip().split("\r")[-1]
    assert all(part in last for part in ("100%", "54.0/54.0", "rows/s", "3 rejected")), last
    assert subprocess.run(command, env=environment(), capture_output=True).stderr == b""


@pytest.mark.parametrize(
    "add",
    [
        lambda p: p.unique("k"),
        lambda p: p.unique("k", keep="last"),
        lambda p: p.group_by("k", n=ff.count()),
        lambda p: p.unique("k", "i", keep="last").group_by("k", n=ff.count()),
    ],
)
@pytest.mark.parametrize("made", [1, 20])
def test_by_keeps_the_order_of_held_rows_and_of_rows_made_of_one(add, made):
    def make(rows):
        return [{"k": (rows[0]["n"] * 7 + i) % 37, "i": i % 3} for i in range(made)]

    source = ff.rows([{"n": n} for n in range(60)], block_size=9).flatten_window("n", make)
    assert outcome(threads(source, add, workers=3, by="k"))[:2] == outcome(add(source))[:2]
