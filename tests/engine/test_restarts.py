"""A worker that dies is replaced, and no row is lost or doubled."""

import itertools
import os
import re
import signal
from pathlib import Path

import pytest

import fanfold as ff
from tests.support import numbers, outcome


def die_once(mark):
    """Kill this process, unless one has died at this mark."""
    try:
        Path(f"died-{mark}").touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def deaths():
    return len(list(Path().glob("died-*")))


def counts(stats):
    steps = [(s.name, s.rows_in, s.rows_out, s.rejections) for s in stats.steps]
    return stats.read, stats.loaded, stats.rejections, steps, sum(w.rows for w in stats.workers)


@pytest.mark.parametrize("by", [None, "n"])
def test_deaths_at_every_stage_change_neither_rows_nor_stats(by):
    def run(die, **options):
        def right():
            for n in range(60):
                if n == 30:
                    die("right side")
                yield {"n": n, "half": n // 2}

        def twice(row):
            yield row
            if row["n"] in (7, 40):
                die(row["n"])
            yield row

        def worker(p):
            die("factory")
            made = p.join(ff.rows(right, block_size=4), on="n").inject(twice)
            checked = made.exchange(lambda row: ff.rows([row])).filter(lambda row: row["n"] % 5)
            return checked.after(lambda: die("after"))

        source = ff.rows([{"n": n} for n in range(70)], block_size=6)
        return outcome(source.spread(worker, workers=2, by=by, **options))

    rows, rejections, stats = run(die_once, restarts=5)
    want, want_rejected, calm = run(lambda mark: None, executor="thread")
    assert (rows, rejections, counts(stats)) == (want, want_rejected, counts(calm))
    assert deaths() == len(stats.notes) == 5
    assert re.search("was killed by SIGKILL.*, and was replaced", stats.notes[0])


def test_a_row_that_always_kills_uses_up_the_restarts():
    def die(row):
        with open("tries", "a") as file:
            file.write("x")
        os._exit(3)

    Path("out.jsonl").write_text("old")
    with pytest.raises(ff.WorkerError, match="status 3.*used up restarts=2"):
        numbers(3).spread(lambda p: p.filter(die), workers=1, restarts=2).save("out.jsonl").go()
    assert (Path("tries").read_text(), Path("out.jsonl").read_text()) == ("xxx", "old")


@pytest.mark.parametrize("limit", ["_MORE_BYTES", "_MORE_SECONDS"])
def test_a_block_whose_rows_have_gone_on_is_not_run_again(monkeypatch, limit):
    monkeypatch.setattr(f"fanfold.engine.restarts.{limit}", 0)
    got = []

    def endless(row):
        for n in itertools.count():
            if Path("seen").exists():
                die_once("late")
            yield {"n": n}

    def sink(row):
        got.append(row["n"])
        if not row["n"]:
            Path("seen").touch()

    with pytest.raises(ff.WorkerError, match="can't be replaced.*too many rows"):
        numbers(1).spread(lambda p: p.inject(endless), workers=1, restarts=1).save(sink).go()
    assert got == list(range(len(got)))


def test_a_block_that_makes_many_small_parcels_runs_again():
    def twice(row):
        if row["n"] == 100:
            die_once("late")
        return ff.rows([row, row])

    source = ff.rows([{"n": n} for n in range(120)], block_size=120)
    rows = source.spread(lambda p: p.exchange(twice), workers=1, restarts=1).to_list()
    assert ([row["n"] for row in rows], deaths()) == (sorted([*range(120)] * 2), 1)


def test_a_death_after_a_limit_or_after_the_last_row_loses_nothing():
    def worker(p):
        return p.add_field("pid", lambda row: os.getpid()).after(lambda: die_once("halted"))

    assert len(numbers().spread(worker, workers=1, restarts=1).limit(5).to_list()) == 5
    assert deaths() == 1

    class Late(ff.Sink):
        def write(self, row):
            self.pid = row["pid"]

        def finish(self):
            os.kill(self.pid, signal.SIGKILL)

    assert numbers(3).spread(worker, workers=1, restarts=1).save(Late()).go().loaded == 3


@pytest.mark.parametrize(
    "factory",
    [
        lambda p: p.reduce(lambda total, row: total + 1, 0),
        lambda p: p.save("{worker}.csv"),
        lambda p: p.save(print),
        lambda p: p.unique("n"),
        lambda p: p.unique("n", keep="last"),
        lambda p: p.group_by("n", rows=ff.count()),
        lambda p: p.branch(lambda p: p.unique("n")),
        lambda p: p.exchange(lambda row: ff.rows([row]).save(f"{row['n']}.csv")),
    ],
)
def test_what_cant_be_rebuilt_is_refused(factory):
    with pytest.raises(ff.UsageError, match="restarts= can't rebuild"):
        numbers(3).spread(factory, workers=1, executor="thread", by="n", restarts=1).go()
    assert not os.listdir()


@pytest.mark.parametrize(
    "options", [{"restarts": -1}, {"resources": {"GPU": -1}}, {"resources": ["GPU"]}]
)
def test_wrong_options(options):
    with pytest.raises(ff.UsageError, match=next(iter(options))):
        numbers(1).spread(lambda p: p, **options)


@pytest.mark.parametrize(
    "write",
    [
        lambda p: p.branch(lambda copies: copies.save("copy.csv")),
        lambda p: p.exchange(lambda row: ff.rows([row]).branch(lambda q: q.save(lambda _: None))),
    ],
)
def test_only_a_sink_inside_the_spread_is_refused(write):
    def fragile(row):
        if row["n"] == 2:
            die_once("once")
        return row

    before = write(numbers(4)).spread(lambda p: p.add_step(fragile), workers=1, restarts=1)
    assert before.to_list() == numbers(4).to_list()
    with pytest.raises(ff.UsageError, match="restarts="):
        write(numbers(4)).spread(write, workers=1, restarts=1).go()
