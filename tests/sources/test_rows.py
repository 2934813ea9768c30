"""ff.rows."""

import dataclasses
import itertools
import sqlite3
import threading
from collections import namedtuple

import anyio
import msgspec
import polars as pl
import pytest

import fanfold as ff
from tests.support import exactly, outcome

ROWS = [{"n": n, "s": None if n == 1 else str(n)} for n in range(600)]
WAYS = pytest.mark.parametrize(
    "way",
    [
        lambda p: p,
        lambda p: p.spread(lambda worker: worker, workers=2, executor="thread"),
        lambda p: p.add_step(lambda row: row, concurrency=2),
    ],
    ids=["plain", "spread", "concurrent"],
)


def refilled():
    row = {}
    for each in ROWS:
        row.update(each)
        yield row


async def stream():
    for row in refilled():
        yield row


async def fetched():
    return ROWS


def pandas_frame():
    return pytest.importorskip("pandas").DataFrame(ROWS)


@WAYS
@pytest.mark.parametrize(
    "make",
    [lambda: ROWS, refilled, stream, fetched, lambda: pl.DataFrame(ROWS), pandas_frame]
    + [lambda: pl.LazyFrame(ROWS)],
)
def test_every_kind_of_data_and_a_function_that_returns_it(make, way):
    again = way(ff.rows(make))
    assert exactly(again.to_list()) == exactly(again.to_list()) == exactly(ROWS)
    if make is not fetched:
        assert exactly(way(ff.rows(make())).to_list()) == exactly(ROWS)


def test_records_become_dicts_and_anything_else_is_rejected():
    class Struct(msgspec.Struct):
        n: int

    data = [namedtuple("T", "n")(1), 5, dataclasses.make_dataclass("D", "n")(2), Struct(3), None]
    rows, failed, _ = outcome(ff.rows(data))
    assert rows == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert [(row["rejection_line"], row["rejection_raw"]) for row in failed] == [
        (2, "5"),
        (5, "None"),
    ]


@pytest.mark.parametrize("make", [refilled, stream, lambda: iter(ROWS)])
def test_a_spent_iterator_is_an_error_before_any_sink_opens(make):
    opened, data = [], make()

    class Spy(ff.Sink):
        write = staticmethod(lambda row: None)
        open = staticmethod(lambda: opened.append(1))

    pipeline = ff.rows(data).save(Spy())
    pipeline.go()
    with pytest.raises(ff.SourceError, match="used up"):
        pipeline.go()
    if make in (refilled, stream):  # only a generator can tell another pipeline that it has ended
        with pytest.raises(ff.SourceError, match="used up"):
            ff.rows(data).save(Spy()).go()
    assert opened == [1]


@WAYS
@pytest.mark.parametrize("is_async", [False, True])
def test_an_endless_source_ends_at_a_limit_and_is_closed(way, is_async):
    closed = threading.Event()

    def endless():
        try:
            yield from ({"n": n} for n in itertools.count())
        finally:
            closed.set()

    async def endless_later():
        try:
            for n in itertools.count():
                yield {"n": n}
        finally:
            closed.set()

    pipeline = way(ff.rows(endless_later if is_async else endless)).limit(3)
    assert [row["n"] for row in pipeline] == [0, 1, 2]
    assert closed.wait(20)


@pytest.mark.parametrize("spread", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_row_flows_on_while_the_source_waits(is_async, spread):
    arrived = threading.Semaphore(0)

    def slow():
        for row in ROWS[:3]:
            yield row
            assert arrived.acquire(timeout=20)

    async def slow_later():
        for row in ROWS[:3]:
            yield row
            assert await anyio.to_thread.run_sync(arrived.acquire, True, 20)

    source = ff.rows(slow_later if is_async else slow)
    source = source.spread(lambda p: p, workers=2, executor="thread") if spread else source
    assert source.save(lambda row: arrived.release()).go().loaded == 3


@WAYS
def test_rows_before_a_sources_error_come_first(way):
    def breaks():
        yield from ROWS[:300]
        raise OSError("gone")

    seen = []
    with pytest.raises(ff.SourceError, match="gone"):
        way(ff.rows(breaks)).save(seen.append).go()
    assert seen == ROWS[:300]


@WAYS
def test_a_function_is_called_on_the_thread_that_iterates(way):
    def query():
        database = sqlite3.connect(":memory:")
        database.row_factory = sqlite3.Row
        return database.execute("select 1 as n union select 2")

    assert way(ff.rows(query)).to_list() == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("data", ["orders.csv", {"n": 1}, 5, None])
def test_what_is_not_rows_is_refused(data):
    with pytest.raises(ff.UsageError, match="ff.rows takes"):
        ff.rows(data)
    with pytest.raises(ff.UsageError, match="ff.rows takes"):
        ff.rows(lambda: data).go()
