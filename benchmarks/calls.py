"""Slow calls; and inject, filter, map_batches and expressions from file to file."""

import csv
import time
from functools import partial

from benchmarks.harness import Contest

PAUSE, LANES = 0.05, 100
STATUSES = ["paid", "shipped"]


def _wait(row):
    time.sleep(PAUSE)
    return row


async def _wait_async(row):
    import asyncio

    await asyncio.sleep(PAUSE)
    return row


def _read(source):
    with open(source, newline="", encoding="utf-8") as file:
        yield from csv.DictReader(file)


def _write(rows, output):
    with open(output, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        first = next(rows)
        writer.writerows([first.keys(), first.values()])
        writer.writerows(map(dict.values, rows))


def _calls(function, source, output):
    import fanfold as ff

    return ff.csv(source).add_step(function, concurrency=LANES).save(output).go().seconds


def _both(function):
    def whole(source, output):
        _calls(function, source, output)

    return {"fanfold": whole, "fanfold, go() alone": partial(_calls, function)}


def _thread_pool(source, output):
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(LANES) as pool:
        _write(pool.map(_wait, _read(source)), output)


def _gather(source, output):
    import asyncio

    async def main():
        lanes = asyncio.Semaphore(LANES)

        async def call(row):
            async with lanes:
                return await _wait_async(row)

        return await asyncio.gather(*map(call, _read(source)))

    _write(iter(asyncio.run(main())), output)


def _legs(row):
    return [row | {"leg": "debit"}, row | {"leg": "credit"}]


def _inject_loop(source, output):
    _write((leg for row in _read(source) for leg in _legs(row)), output)


def _ours(steps, source, output):
    import fanfold as ff

    steps(ff.csv(source)).save(output).go()


def _native(steps, source, output):
    import polars as pl

    steps(pl.scan_csv(source, infer_schema=False)).sink_csv(output)


def _col(name):
    import polars as pl

    return pl.col(name)


def _net():
    return _col("price").cast(float) * (1 - _col("discount").cast(float))


def _with_net(frame):
    return frame.with_columns(net=_net())


def _pattern():
    import re

    return re.compile(r"@Shop1\d")


def _beside_polars(name, ours, theirs):
    entrants = {"fanfold": partial(_ours, ours), "polars": partial(_native, theirs)}
    return Contest(name, entrants, {"polars": 2})


CONTESTS = [
    # The waits alone take 1 s. The aim is under 1.5 s.
    Contest(
        "async calls of 50 ms, 100 at a time",
        _both(_wait_async) | {"asyncio.gather": _gather},
        sizes=(2000,),
    ),
    Contest(
        "plain calls of 50 ms, 100 at a time",
        _both(_wait) | {"thread pool": _thread_pool},
        sizes=(2000,),
    ),
    _beside_polars(
        "filter by values",
        lambda p: p.filter(status=STATUSES),
        lambda f: f.filter(_col("status").is_in(STATUSES)),
    ),
    _beside_polars(
        "filter by pattern",
        lambda p: p.filter(email=_pattern()),
        lambda f: f.filter(_col("email").str.contains(_pattern().pattern)),
    ),
    _beside_polars(
        "filter by expression", lambda p: p.filter(_net() > 100), lambda f: f.filter(_net() > 100)
    ),
    _beside_polars("add_field by expression", lambda p: p.add_field("net", _net()), _with_net),
    _beside_polars("map_batches", lambda p: p.map_batches(_with_net), _with_net),
    Contest(
        "inject",
        {
            "fanfold, spread": partial(_ours, lambda p: p.spread(lambda w: w.inject(_legs))),
            "fanfold": partial(_ours, lambda p: p.inject(_legs)),
            "csv loop": _inject_loop,
        },
    ),
]
