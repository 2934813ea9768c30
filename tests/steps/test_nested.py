"""`branch`, `concat` and `exchange`, and what holds for every pipeline inside another."""

import itertools
import os
import threading
import time
from pathlib import Path

import psutil
import pytest

import fanfold as ff
from tests.support import outcome, python, script, text_csv

ONE = ff.rows([{"id": "1"}])


def endless():
    return ff.rows(lambda: ({"id": str(n)} for n in itertools.count()))


def threads(steps, **options):
    return lambda p: p.spread(steps, executor="thread", workers=2, **options)


def files(count, rows=3):
    """File rows. The second row of every third file won't convert."""
    for n in range(count):
        lines = [f"{n},{'x' if (n % 3, i) == (2, 1) else i}\n" for i in range(rows)]
        Path(f"{n}.csv").write_text("".join(["part,n\n", *lines]))
    return [{"file": f"{n}.csv"} for n in range(count)]


#: Each puts `steps` into a pipeline that runs inside another.
NESTS = {
    "branch": lambda steps: ONE.branch(steps),
    "join": lambda steps: ONE.join(steps(ONE), "id", "left"),
    "concat": lambda steps: ONE.concat(steps(ONE)),
    "late concat": lambda steps: ONE.concat(*[ONE] * 20, steps(ONE)),
    "exchange": lambda steps: ONE.exchange(lambda row: steps(ONE)),
    "exchange in a worker": lambda steps: threads(lambda p: p.exchange(lambda r: steps(ONE)))(ONE),
}
nests = pytest.mark.parametrize("nest", NESTS.values(), ids=NESTS)


@nests
def test_nested_sinks_commit_with_the_run_or_not_at_all(nest):
    class Last(ff.Sink):
        fail = True

        def write(self, row):
            pass

        def finish(self):
            assert Path("side.csv").read_text() == "old"
            if self.fail:
                raise OSError("full")

    Path("side.csv").write_text("old")
    sink = Last()
    pipeline = nest(lambda p: p.branch(lambda b: b.save("side.csv"))).save(sink)
    with pytest.raises(ff.SinkError, match="full"):
        pipeline.go()
    assert (os.listdir(), Path("side.csv").read_text()) == (["side.csv"], "old")
    sink.fail = False
    assert pipeline.go().results == [{"file": "side.csv", "filename": "side.csv", "rows": 1}]
    assert (os.listdir(), Path("side.csv").read_text()) == (["side.csv"], "id\n1\n")


@nests
def test_a_nested_failure_is_the_runs(nest):
    pipeline = nest(lambda p: p.add_field("n", lambda row: 1 / 0)).add_field("n", lambda row: 0)
    with pytest.raises(ff.RowError, match=r"> add_field\(n\) failed.*ZeroDivisionError"):
        pipeline.save("out.csv").go()
    assert os.listdir() == []
    with pytest.raises(ZeroDivisionError):
        pipeline.go(debug=True)
    _, rejections, stats = outcome(pipeline)
    assert [s.name for s in stats.steps if s.rejections] == [rejections[0]["rejection_step"]]
    assert len({step.name for step in stats.steps}) == len(stats.steps)


@nests
def test_head_and_explain_open_no_nested_sink(nest):
    pipeline = nest(lambda p: p.branch(lambda b: b.save("side.csv")))
    assert pipeline.head(1) == [{"id": "1"}]
    assert pipeline.explain()
    assert os.listdir() == []


@nests
def test_two_sinks_cannot_share_a_path(nest):
    with pytest.raises(ff.UsageError, match="Two sinks"):
        nest(lambda p: p.branch(lambda b: b.save("out.csv"))).save("out.csv").go()
    assert os.listdir() == []


@pytest.mark.parametrize("name", ["join", "concat", "exchange"])
def test_nested_workers_end_with_their_pipeline_and_their_death_ends_the_run(name):
    def run(function):
        steps = lambda p: p.spread(lambda w: w.add_field("n", function), workers=1)  # noqa: E731
        return NESTS[name](steps).to_list()

    before = psutil.Process().children()
    assert run(lambda row: len([os]))[-1] == {"id": "1", "n": 1}
    with pytest.raises(ff.WorkerError, match="status 3"):
        run(lambda row: os._exit(3))
    assert psutil.Process().children() == before


@pytest.mark.parametrize("after", [lambda p: p, threads(lambda p: p)], ids=["here", "then spread"])
@pytest.mark.parametrize(
    "build",
    [
        lambda: ONE.concat(endless()),
        lambda: endless().concat(endless()),
        lambda: ONE.concat(threads(lambda p: p)(endless())),
        lambda: ONE.exchange(lambda row: endless()),
        lambda: ONE.exchange(lambda row: threads(lambda p: p)(endless())),
        lambda: threads(lambda p: p.exchange(lambda row: endless()))(ONE),
        lambda: ONE.exchange(lambda row: endless().limit(9)),
        lambda: endless().join(endless().limit(9), "id"),
    ],
)
def test_a_limit_stops_an_endless_nested_pipeline(build, after):
    before = set(threading.enumerate())
    stats = after(build()).limit(5).go()
    assert (stats.loaded, stats.rejected) == (5, 0)
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    "steps",
    ['join(slow, "id")', 'spread(lambda p: p.join(slow, "id"))', "exchange(lambda r: slow)"],
)
def test_ctrl_c_ends_a_nested_pipeline(steps):
    job = f"""
    import os, signal, time
    parent = os.getpid()
    def rows():
        yield {{"id": 1}}
        os.kill(parent, signal.SIGINT)
        time.sleep(600)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    slow = ff.rows(rows).branch(lambda p: p.save("side.csv"))
    ff.rows([{{"id": 1}}]).{steps}.save("out.csv").go()
    """
    assert "KeyboardInterrupt" in python(script(job), timeout=60).stderr
    assert os.listdir() == ["job.py"]


def test_a_branch_changes_only_its_copies():
    def spoil(row):
        row["tags"].append("spoilt")
        row["id"] = None
        return row

    seen = []
    rows = ff.rows([{"id": 1, "tags": []}]).branch(lambda p: p.add_step(spoil).save(seen.append))
    assert rows.to_list() == [{"id": 1, "tags": []}]
    assert seen == [{"id": None, "tags": ["spoilt"]}]


@pytest.mark.parametrize("when", [lambda row: row["kind"] == "a", {"kind": "a"}])
def test_rows_that_when_leaves_out_are_not_rejected(when):
    source = text_csv("id,kind\n1,a\n2,b\n3,a\n")
    rows, rejections, stats = outcome(source.branch(lambda p: p.save("a.csv"), when))
    assert (len(rows), rejections, stats.loaded, stats.rejected) == (3, [], 3, 0)
    assert Path("a.csv").read_text() == "id,kind\n1,a\n3,a\n"


def test_a_row_on_which_when_raises_fails_for_the_branch_alone():
    source = ff.rows([{"n": 1}, {"n": 0}, {"n": -1}])
    rows, rejections, _ = outcome(source.branch(lambda p: p, lambda row: 1 / row["n"] > 0))
    assert len(rows) == 3
    assert [(r["n"], r["rejection_category"]) for r in rejections] == [(0, "SCRIPT_ERROR")]


def test_a_limit_cuts_neither_a_branch_nor_the_rows_beside_it():
    first, every = [], []
    source = ff.rows([{"n": n} for n in range(9)], block_size=2)
    source = source.branch(lambda p: p.limit(2).save(first.append))
    rows = source.branch(lambda p: p.sort("n").save(every.append)).limit(3).to_list()
    assert (len(first), len(every), len(rows)) == (2, 9, 3)


def test_a_branchs_sink_sees_no_row_after_the_one_that_ends_the_run():
    seen = []
    source = ff.rows([{"n": n} for n in "12x4"], block_size=9).as_int("n")
    with pytest.raises(ff.RowError):
        source.branch(lambda p: p.save(seen.append)).go()
    assert seen == [{"n": 1}, {"n": 2}]


def test_a_branchs_old_output_stays_if_every_row_failed():
    Path("side.csv").write_text("old")
    source = ff.rows([{"n": "x"}]).as_int("n").on_rejection("bad.csv")
    with pytest.raises(ff.RowError, match="No row is left"):
        source.branch(lambda p: p.save("side.csv")).go()
    assert Path("side.csv").read_text() == "old"


def test_a_branch_in_workers_has_a_file_each_and_shares_a_right_side():
    def side(p):
        return p.join(ff.rows([{"id": "1", "name": "a"}]), "id").save("part{worker}.csv")

    stats = threads(lambda p: p.branch(side))(ff.rows([{"id": "1"}] * 8, block_size=1)).go()
    assert (stats.read, stats.loaded) == (9, 8)
    assert ff.csv("part*.csv").to_list() == [{"id": "1", "name": "a"}] * 8


def test_the_stats_list_a_nested_pipelines_workers():
    spread = threads(lambda p: p)(ONE)
    assert len(ff.concat(spread, spread).go().workers) == 4


def test_two_sources_of_one_run_each_read_all_of_an_open_file():
    source = text_csv("id,text\n" + "".join(f"{n},{'x' * 99}\n" for n in range(2000)))
    assert source.intersect(source, "id").go().loaded == 2000
    assert source.concat(source).go().loaded == 4000


def test_concat_matches_columns_by_name():
    ff.concat(text_csv("id,Amount\n1,2\n"), text_csv("AMOUNT,id,new\n4,3,x\n")).save("o.csv").go()
    assert Path("o.csv").read_text() == "id,Amount,new\n1,2,\n3,4,x\n"


@pytest.mark.parametrize(
    "build",
    [
        lambda rows: ff.concat(*map(ff.read, rows)),
        lambda rows: ff.rows(rows).exchange(ff.read),
        lambda rows: ff.rows(rows).exchange(
            lambda r: ff.read(r).branch(lambda p: p.save(f"out/{r['file']}"))
        ),
    ],
    ids=["concat", "exchange", "a sink each"],
)
def test_many_files_are_not_all_open_at_once(build):
    most = []
    before = psutil.Process().num_fds()
    pipeline = build(files(120, rows=1))
    pipeline.save(lambda row: most.append(psutil.Process().num_fds())).go()
    assert len(most) == 120
    assert max(most) < before + 30


@pytest.mark.parametrize("number", [0, 20])
def test_concat_finds_a_missing_file_first_and_keeps_each_handler(number):
    seen = []
    with pytest.raises(ff.SourceError, match="absent.csv"):
        ONE.concat(*[ONE] * number, ff.csv("absent.csv")).save(seen.append).go()
    assert seen == []
    last = ff.rows([{"id": "x"}]).as_int("id").on_rejection("bad.csv")
    assert ONE.concat(*[ONE] * number, last).go().failed == len(ff.csv("bad.csv").to_list()) == 1


def read_numbers(p):
    return p.exchange(ff.read).as_int("n")


@pytest.mark.parametrize(
    "steps",
    [
        read_numbers,
        lambda p: p.exchange(lambda row: ff.read(row).as_int("n")),
        lambda p: p.exchange(lambda row: ff.read(row, block_size=9)).as_int("n"),
        lambda p: p.exchange(lambda row: ff.rows([row])).apply(read_numbers),
        threads(read_numbers),
        threads(read_numbers, by="file"),
        lambda p: p.spread(read_numbers, workers=2),
    ],
)
def test_exchanged_rows_keep_their_file_and_line_in_order(steps):
    rows = files(9)
    rows[3:3] = [{"file": "absent.csv"}, {"file": "notes.docx"}]
    got, rejections, stats = outcome(steps(ff.rows(rows, block_size=2)))
    assert got == [
        {"part": str(part), "n": n}
        for part in range(9)
        for n in range(3)
        if (part % 3, n) != (2, 1)
    ]
    assert [(r["rejection_source"], r["rejection_category"]) for r in rejections] == [
        ("2.csv", "INVALID_FORMAT"),
        ("rows", "RUNTIME_ERROR"),
        ("rows", "SCRIPT_ERROR"),
        ("5.csv", "INVALID_FORMAT"),
        ("8.csv", "INVALID_FORMAT"),
    ]
    assert {r["rejection_line"] for r in rejections if "n" in r} == {3}
    assert sum(step.rows_in for step in stats.steps if step.name.endswith("> csv")) == 27


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("steps", [read_numbers, threads(read_numbers)])
def test_exchange_reads_nothing_that_counts_past_a_limit_or_a_failure(steps, size):
    rows = [*files(9), {"file": "absent.csv"}]
    stats = steps(ff.rows(rows, block_size=size)).limit(7).go()
    assert (stats.read, stats.loaded, stats.rejected) == (3 + 7, 7, 0)
    seen = []
    with pytest.raises(ff.RowError, match="2.csv, line 3"):
        steps(ff.rows(rows, block_size=size)).save(seen.append).go()
    assert len(seen) == 7


def test_groups_keep_their_first_seen_order_after_workers_exchange():
    source = threads(lambda p: p.exchange(ff.read))(ff.rows(files(8), block_size=1))
    grouped = threads(lambda p: p.group_by("part", n=ff.count()), by="part")(source)
    assert grouped.to_list() == [{"part": str(part), "n": 3} for part in range(8)]


def test_a_limit_never_leaves_an_exchanged_pipelines_file_short():
    source = ff.rows(files(3))
    saved = source.exchange(lambda row: ff.read(row).save(f"out/{row['file']}")).limit(2).to_list()
    assert [row["filename"] for row in saved] == sorted(os.listdir("out")) == ["0.csv", "1.csv"]
    with pytest.raises(ff.UsageError, match="halt=False"):
        source.exchange(lambda row: ff.read(row).branch(lambda p: p.save("s.csv"))).limit(2).go()
    assert not Path("s.csv").exists()


def test_a_slow_exchanged_source_holds_no_row_back():
    seen = []

    def slow():
        assert len(seen) == 3
        yield {"n": 1}
        assert len(seen) == 4

    async def choose(row):
        return ff.read(row) if row else ff.rows(slow)

    assert (
        ff.rows([*files(1), {}], block_size=2).exchange(choose).save(seen.append).go().loaded == 4
    )


@pytest.mark.parametrize("nothing", [ff.reject("no"), ff.csv("empty.csv")])
def test_slow_rows_that_give_nothing_hold_no_exchanged_row_back(nothing):
    Path("empty.csv").write_text("id\n")
    Path("one.csv").write_text("id\n1\n")
    seen = []

    def choose(row):
        if row["n"] == 1:
            time.sleep(0.15)
        assert len(seen) == 1 or row["n"] < 2
        return {0: ff.csv("one.csv"), 1: nothing}.get(row["n"], ff.reject("no"))

    source = ff.rows([{"n": n} for n in range(-3000, 3)])  # blocks have grown by the end
    assert source.exchange(choose).save(seen.append).go().loaded == 1


def test_slow_steps_after_an_exchange_keep_all_workers_busy():
    def worker(p):
        return p.add_field("by", lambda row: time.sleep(0.01) or ff.worker_index())

    rows = threads(worker)(ff.rows(files(1, rows=60)).exchange(ff.read)).to_list()
    assert {row["by"] for row in rows} == {0, 1}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ff.concat(), "at least one"),
        (lambda: ff.concat([ONE, ONE]), "Unpack"),
        (lambda: threads(lambda p: p.concat(ONE))(ONE), "collect"),
        (lambda: ONE.branch(threads(lambda p: p)), "inside branch"),
        (lambda: ONE.branch(lambda p: None), "must return"),
        (lambda: threads(lambda p: p.branch(lambda b: b.sort("id")))(ONE), "needs all rows"),
        (lambda: ONE.apply(lambda p: None), "must return a pipeline"),
        (lambda: ONE.exchange(lambda row: [row]), "use inject"),
        (lambda: ONE.exchange(lambda row: ONE.on_rejection("bad.csv")), "outer pipeline"),
        (lambda: ff.rows(files(1)).exchange(lambda r: ff.read(r).trim("x")), "0.csv: .*no column"),
    ],
)
def test_misuse_is_refused(build, message):
    with pytest.raises(ff.Error, match=message):
        build().go()


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_limit_leaves_the_workers_of_later_pipelines_unused(count):
    blocks = text_csv("n\n" + "1\n" * 40, block_size=16)
    workers = ff.rows([{"n": "2"}] * 9).spread(lambda p: p, workers=1, executor="thread")
    assert ff.rows([{"n": "0"}]).concat(blocks, workers).limit(count).go().loaded == count


@pytest.mark.parametrize(
    ("holder", "count"),
    [
        (lambda p: p.sort("n"), 30),
        (lambda p: p.group_by("n"), 30),
        (lambda p: p.concat(ff.rows([{"n": 0}] * 5)), 35),
    ],
)
def test_a_later_limit_does_not_cut_short_a_branch_that_holds_rows(holder, count):
    seen = []
    source = ff.rows([{"n": n} for n in range(30)])
    branched = source.branch(lambda p: holder(p).add_field("x", seen.append))
    assert (len(branched.limit(2).to_list()), len(seen)) == (2, count)
