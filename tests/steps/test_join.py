"""`join` and `intersect`."""

import datetime as dt
import io
import sys
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import fanfold as ff
from fanfold.steps import lookup
from tests.support import exactly, outcome, text_csv

KEYS = {
    "text": ["a", "b", "A", " a", "", None],
    "whole": [0, 1, 2, -1, None],
    "real": [0.0, -0.0, 1.0, 2.5, float("nan"), None],
    "numbers": [1, 1.0, True, Decimal("2.50"), 2.5, 2**70, "", None],
    "days": [dt.date(2024, 1, 1), dt.date(2024, 1, 2), None],
    "nested": [[1], [1, 2], {"a": 1}, None],
}


def source(rows, columnar, size):
    """As dicts, or as Polars columns where those hold the values."""
    if (
        columnar
        and len(set(map(tuple, rows))) == 1
        and all(len({type(r[k]) for r in rows} - {type(None)}) < 2 for k in rows[0])
    ):
        plain = (str, int, float, dt.date, type(None))
        if all(type(v) in plain and v != 2**70 for row in rows for v in row.values()):
            return ff.rows(pl.DataFrame(rows), block_size=size)
    return ff.rows(rows, block_size=size)


@given(data=st.data(), how=st.sampled_from(["inner", "left", "anti"]))
def test_a_join_equals_two_loops(data, how):
    kinds = data.draw(st.lists(st.sampled_from(list(KEYS)), min_size=1, max_size=2))
    keys = {f"k{n}": st.sampled_from(KEYS[kind]) for n, kind in enumerate(kinds)}
    sides = [data.draw(st.lists(st.fixed_dictionaries(keys), min_size=1)) for _ in range(2)]
    left, right = ([row | {"v": n} for n, row in enumerate(side)] for side in sides)
    want = []
    for row in left:
        found = [r for r in right if all(row[k] == r[k] and r[k] not in ("", None) for k in keys)]
        if how == "anti":
            want += [] if found else [row]
        else:
            want += [row | {"v_right": r["v"]} for r in found or [{"v": None}] * (how == "left")]
    one, other = (
        source(side, data.draw(st.booleans()), data.draw(st.sampled_from([None, 2])))
        for side in (left, right)
    )
    for side, opposite in ((left, right), (right, left)):
        for k in keys:  # floats against only Decimals, and the reverse, are refused
            held = [{type(row[k]) for row in rows} - {str, type(None)} for rows in (side, opposite)]
            assume(not (float in held[0] and Decimal in held[1] and 1 in map(len, held)))
    assert exactly(one.join(other, list(keys), how).to_list()) == exactly(want)


def test_keys_whose_hashes_are_equal_or_close_are_told_apart(monkeypatch):
    monkeypatch.setattr(lookup, "hashes_of", lambda keys: (keys[0] % 30).cast(pl.UInt64))
    left = ff.rows(pl.DataFrame({"id": range(90)}))
    for ids in ([0, 1], [0, 30, 40], list(range(25))):
        rows = left.intersect(ff.rows(pl.DataFrame({"id": ids})), "id").to_list()
        assert [row["id"] for row in rows] == ids


def test_no_cell_is_lost_to_a_name_that_is_taken():
    left, right = text_csv("ID,a,a_right\n1,l,lr\n"), text_csv("Ref,a,b\n1,r,rb\n")
    rows = left.join(right, {"id": "ref"}).to_list()
    assert rows == [{"ID": "1", "a": "l", "a_right": "lr", "a_right_right": "r", "b": "rb"}]
    assert left.join(right, {"id": "ref"}, suffix="2").select("a2").to_list() == [{"a2": "r"}]


def test_an_empty_right_side_still_gives_its_columns():
    joined = text_csv("id,a\n1,x\n").join(text_csv("id,name\n"), "id", "left")
    assert joined.to_list() == [{"id": "1", "a": "x", "name": None}]


def test_each_row_gets_its_own_copy_of_a_list():
    def tag(row):
        row["own"].append(0)
        row["tags"].append(0)
        return row

    right = [{"id": 1, "tags": []}, {"id": 1, "tags": [7]}]
    rows = ff.rows([{"id": 1, "own": []} for _ in "ab"]).join(ff.rows(right), "id").add_step(tag)
    assert [(row["own"], row["tags"]) for row in rows] == [([0], [0]), ([0], [7, 0])] * 2


@pytest.mark.parametrize("size", [None, 1])
@pytest.mark.parametrize(
    ("convert", "text"), [("as_int", "7"), ("as_decimal", "7.5"), ("as_date", "2024-01-02")]
)
def test_text_against_values_names_the_converter_and_the_side(convert, text, size):
    raw = text_csv(f"a,id\nx,\nx,{text}\n", block_size=size)
    typed = getattr(text_csv(f"a,id\nx,\nx,{text}\n", block_size=size), convert)("id")
    with pytest.raises(ff.UsageError, match=rf"^join\(id\): .*{convert}\('id'\)"):
        raw.join(typed, "id").go()
    with pytest.raises(ff.UsageError, match=rf"right side: .*{convert}\('id'\)"):
        typed.intersect(raw, "id").go()


def test_dates_against_datetimes_are_refused():
    days, times = ff.rows([{"at": dt.date(2024, 1, 1)}]), ff.rows([{"at": dt.datetime(2024, 1, 1)}])
    with pytest.raises(ff.UsageError, match="as_date"):
        days.join(times, "at").go()


@pytest.mark.parametrize("size", [None, 5])
def test_validate_names_the_repeated_key_and_both_lines(size):
    Path("right.csv").write_text("id,n\n1,a\n,b\n,c\n2,d\n1,e\n")
    right = ff.csv("right.csv", block_size=size)
    with pytest.raises(ff.UsageError, match="id '1'.*line 2 and right.csv, line 6"):
        text_csv("id,a\n2,x\n").join(right, "id", validate="m:1").save("out.csv").go()
    assert not Path("out.csv").exists()
    assert text_csv("id,a\n2,x\n").join(right.unique("id"), "id", validate="m:1").go().loaded == 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p: p.join(p, "idd"), "Did you mean 'id'"),
        (lambda p: p.join(p, {"id": "idd"}), "right side.*Did you mean 'id'"),
        (lambda p: p.intersect(ff.rows(iter([{"idd": 1}])), "id"), "right side.*mean 'idd'"),
        (lambda p: p.join(p, "id").trim("nope"), "no column 'nope'"),
        (lambda p: p.join(p, []), "needs a key"),
        (lambda p: p.join(p, {"id": 1}), "column names"),
        (lambda p: p.join(p, "id", how="outer"), "inner, left, anti"),
        (lambda p: p.join(p, "id", validate="1:1"), "m:1"),
        (lambda p: p.join(p, "id", suffix=""), "suffix"),
        (lambda p: p.join("other.csv", "id"), "ff.read"),
        (lambda p: p.intersect(p, "id", mark=True), "column name"),
        (lambda p: p.collect(lambda q: q.join(q, "id")), "no source"),
        (lambda p: p.join(ff.csv("absent.csv"), "id"), "no file absent.csv"),
    ],
)
def test_a_wrong_join_is_refused(build, message):
    with pytest.raises(ff.Error, match=message):
        build(ff.rows([{"id": "1"}])).go()


def placed(pipeline, steps, where):
    if where == "collector":
        return steps(pipeline)
    if where == "producer":
        return steps(pipeline).spread(lambda p: p, executor="thread", workers=2)
    return pipeline.spread(steps, executor=where, workers=2)


@pytest.mark.parametrize("where", ["collector", "producer", "thread", "process"])
def test_the_right_side_is_read_once_and_is_part_of_the_run(where):
    def right_rows():
        with open("reads", "a") as log:
            log.write("once")
        yield from ({"id": key, "name": key * 2} for key in ["1", "x", "2", "2"])

    right = ff.rows(right_rows).as_int("id").unique("id").branch(lambda p: p.save("right.csv"))
    right.head(1)  # it can still travel after a run
    Path("reads").unlink()
    left = ff.rows([{"id": str(n % 4 or "y")} for n in range(40)], block_size=3).as_int("id")
    rows, rejections, stats = outcome(placed(left, lambda p: p.join(right, "id"), where))

    assert Path("reads").read_text() == "once"
    assert rows == [{"id": 1, "name": "11"}, {"id": 2, "name": "22"}] * 10
    assert Path("right.csv").read_text() == "id,name\n1,11\n2,22\n"
    assert [
        (r["rejection_source"], r["rejection_line"], r["rejection_step"]) for r in rejections[:4]
    ] == [
        ("right_rows", 2, "join(id) > as_int(id)"),
        ("right_rows", 4, "join(id) > unique(id)"),
        ("rows", 1, "as_int(id)"),
        ("rows", 4, "join(id)"),
    ]
    assert (stats.read, stats.loaded, stats.failed, stats.dropped) == (44, 20, 11, 11)
    assert [(s.name, s.rows_in, s.rows_out) for s in stats.steps[2:5]] == [
        ("join(id)", 30, 20),
        ("join(id) > rows", 4, 4),
        ("join(id) > as_int(id)", 4, 3),
    ]


@pytest.mark.parametrize("where", ["collector", "thread"])
@pytest.mark.parametrize("left", [[], [{"id": 1}]])
def test_a_failed_row_on_the_right_ends_the_run_before_any_row_is_written(where, left):
    Path("right.csv").write_text("id,n\n1,a\nx,b\n")
    right, seen = ff.csv("right.csv").as_int("id"), []
    with pytest.raises(ff.RowError, match="right.csv, line 3"):
        placed(ff.rows(left), lambda p: p.join(right, "id"), where).save(seen.append).go()
    assert seen == []


def test_workers_that_name_different_files_each_read_their_own():
    for index in range(2):
        Path(f"{index}.csv").write_text(f"id,file\n1,{index}\n")

    def worker(p):
        index = ff.worker_index()
        return p.set_field("worker", str(index)).join(ff.csv(f"{index}.csv"), "id")

    rows = ff.rows([{"id": "1"}] * 8, block_size=1).spread(worker, workers=2, executor="thread")
    assert {(row["worker"], row["file"]) for row in rows} == {("0", "0"), ("1", "1")}


def test_workers_refuse_a_right_side_on_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"id,n\n1,a\n")))
    with pytest.raises(ff.UsageError, match="Join before spread"):
        placed(ff.rows([{"id": "1"}]), lambda p: p.join(ff.csv("-"), "id"), "thread").go()


def test_a_join_works_in_a_handler():
    advice = ff.rows([{"rejection_category": "INVALID_FORMAT", "advice": "retype"}])
    seen = []
    ff.rows([{"n": "x"}]).as_int("n").on_rejection(
        lambda p: p.join(advice, "rejection_category").save(seen.append)
    ).go()
    assert [row["advice"] for row in seen] == ["retype"]


def test_many_matches_come_in_bounded_batches():
    class Sizes(ff.Sink):
        sizes = []

        def write_batch(self, frame):
            self.sizes.append(len(frame))

    side = ff.rows(pl.DataFrame({"id": [1] * 500, "n": range(500)}))
    side.join(side, "id").save(Sizes()).go()
    assert (sum(Sizes.sizes), max(Sizes.sizes)) == (250_000, 50_000)


@pytest.mark.parametrize("size", [1, 4, 100])
def test_a_limit_after_a_join_counts_the_same_at_any_block_size(size):
    left = ff.rows([{"id": key} for key in "12121x1212"], block_size=size).as_int("id")
    stats = left.join(ff.rows([{"id": 1, "n": 1}, {"id": 1, "n": 2}]), "id").limit(3).go()
    assert (stats.read, stats.loaded, stats.dropped, stats.failed) == (3 + 2, 3, 2, 0)


def test_explain_shows_the_right_side_and_does_not_use_it_up():
    joined = ff.rows([{"id": 1}]).join(ff.rows(iter([{"id": "1"}])).as_int("id"), "id")
    assert "as_int(id)" in joined.explain()
    assert joined.to_list() == [{"id": 1}]


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_workers_share_a_right_side_only_if_they_built_the_same(executor):
    def worker(p):
        index = ff.worker_index()
        sides = ff.rows([{"id": 1, "own": n} for n in range(2)]).filter(lambda r: r["own"] == index)
        return p.set_field("worker", index).join(sides, "id").join(ff.rows([{"id": 1}]), "id")

    source = ff.rows([{"id": 1}] * 8, block_size=1)
    rows, _, stats = outcome(source.spread(worker, workers=2, executor=executor))
    assert {(row["worker"], row["own"]) for row in rows} == {(0, 0), (1, 1)}
    assert stats.read == 8 + 2 * 2 + 1


@pytest.mark.parametrize(
    "pair",
    [
        (19.99, Decimal("19.99")),
        (dt.date(2024, 1, 1), dt.datetime(2024, 1, 1)),
        (dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=dt.UTC)),
    ],
)
@pytest.mark.parametrize(
    "step",
    [
        lambda p, value: p.join(ff.rows([{"v": value}]), "v"),
        lambda p, value: p.filter(v=value),
        lambda p, value: p.replace_values("v", {value: 0}),
    ],
)
def test_values_that_only_look_alike_are_refused(step, pair):
    for cell, value in (pair, pair[::-1]):
        with pytest.raises(ff.UsageError, match="both sides"):
            step(ff.rows([{"v": cell}]), value).go()
        assert step(ff.rows([{"v": cell}]), cell).go().loaded == 1
