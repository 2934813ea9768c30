"""Sinks that users write."""

import asyncio
import threading

import pytest

import fanfold as ff
from tests.support import numbers

ODD = ff.reject("odd")


def sink(method, is_async, batch_size=None):
    """A sink that keeps the even numbers, and notes each call."""

    def write(self, given):
        self.calls.append(method)
        if method == "write":
            return ODD if given["n"] % 2 else self.kept.append(given["n"])
        found = given["n"].to_list() if method == "write_batch" else [row["n"] for row in given]
        assert 0 < len(found) <= (batch_size or len(found))
        self.kept += [n for n in found if n % 2 == 0]
        return {index: ODD for index, n in enumerate(found) if n % 2}

    def open_(self):
        self.calls, self.kept = ["open"], []

    def wrap(hook):
        async def later(*arguments):
            await asyncio.sleep(0)
            return hook(*arguments)

        return later if is_async else hook

    hooks = {
        "open": open_,
        method: write,
        "finish": lambda self: self.calls.append("finish") or {"kept": len(self.kept)},
        "commit": lambda self: self.calls.append("commit"),
        "abort": lambda self: self.calls.append("abort"),
    }
    members = {name: wrap(hook) for name, hook in hooks.items()}
    return type("Evens", (ff.Sink,), members | {"batch_size": batch_size})()


@pytest.mark.parametrize("batch_size", [None, 3])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("method", ["write", "write_rows", "write_batch"])
def test_each_way_to_write(method, is_async, batch_size):
    evens, rejected = sink(method, is_async, batch_size), []
    p = ff.rows([{"n": n} for n in range(20)]).save("out.jsonl", evens)
    stats = p.on_rejection(lambda p: p.save(rejected.append)).go()
    assert evens.kept == [row["n"] for row in ff.jsonl("out.jsonl")] == list(range(0, 20, 2))
    assert [row["n"] for row in rejected] == list(range(1, 20, 2))
    assert [call for call in evens.calls if call != method] == ["open", "finish", "commit"]
    assert (stats.loaded, stats.dropped, stats.results[1]) == (10, 10, {"kept": 10})


@pytest.mark.parametrize("executor, is_async", [("thread", False), ("process", True)])
def test_a_sink_in_each_worker_hands_its_result_to_the_collector(executor, is_async):
    p = numbers(100).spread(lambda p: p.save(sink("write", is_async)), workers=2, executor=executor)
    results = []
    stats = p.save(results.append).go()
    assert results == stats.results and len(results) == 2
    assert sum(row["kept"] for row in results) == stats.loaded == 50


def test_the_hooks_of_a_sink_before_spread_share_a_thread():
    used = []

    class Particular(ff.Sink):  # as a SQLite connection is
        def write(self, row=None):
            used.append(threading.current_thread())

        open = finish = commit = write

    copied = numbers(2).branch(lambda p: p.save(Particular()))
    copied.spread(lambda p: p, executor="thread").go()
    assert used == used[:1] * 5


def test_functions_as_sinks_get_rows_of_their_own():
    seen = []

    async def later(row):
        seen.append(row.pop("n"))

    numbers(1).save(dict.clear, later, lambda row: later(row), seen.append).go()
    assert seen == [0, 0, {"n": 0}]


@pytest.mark.parametrize(
    "answer, dropped", [(ODD, 2), ([None, ODD], 1), ([7, 8], 0), ([ODD], None), ({2: ODD}, None)]
)
def test_no_rejection_that_a_sink_returns_is_overlooked(answer, dropped):
    class Answers(ff.Sink):
        def write_rows(self, rows):
            return answer

    p = ff.rows([{"n": 1}, {"n": 2}], block_size=2).save(Answers())
    if dropped is None:
        with pytest.raises(ff.UsageError, match="got 2 rows"):
            p.go()
    else:
        assert p.go().dropped == dropped


def test_what_is_no_sink():
    def yields(row):
        yield row

    for wrong, message in [(ff.Sink, "instance"), (ff.Sink(), "write_rows"), (yields, "yield")]:
        with pytest.raises(ff.UsageError, match=message):
            numbers(1).save(wrong)
    with pytest.raises(ff.UsageError, match=r"save\(a, b\)"):
        numbers(1).save(print).save(print)
