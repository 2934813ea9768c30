"""`group_by` and its aggregates, and which steps may stand inside `spread`."""

import datetime as dt
import decimal
import random
from decimal import Decimal

import polars as pl
import pytest

import fanfold as ff
from fanfold.steps import group_kernel
from tests.reference.groups import added
from tests.support import exactly, outcome, text_csv

KINDS = ("count", "sum", "mean", "min", "max", "first", "last")
POOLS = {
    "float": [0.1, 1e16, -1e16, 0.7, 3.3, None],
    "zero": [0.0, -0.0, None],
    "huge": [1e308, -1e308, float("inf"), 0.0, 1e-320],
    "nan": [float("nan"), 1.0, None, None],
    "int": [2**62, 2**63 - 1, -3, None],
    "mixed": [1, 1.0, True, 2**70, "", None],
}


def every(pipeline, *keys):
    return pipeline.group_by(*keys, n=ff.count(), **{k: getattr(ff, k)("v") for k in KINDS})


def plain(rows, keys):
    groups = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row["v"])
    for key, cells in groups.items():
        filled = [cell for cell in cells if cell not in (None, "")]
        real = [cell for cell in filled if cell == cell]  # noqa: PLR0124
        mean = added(filled) / len(filled) if filled else None
        least, most = min(real, default=None), max(real, default=None)
        results = len(cells), len(filled), added(filled), mean, least, most, cells[0], cells[-1]
        yield dict(zip((*keys, "n", *KINDS), (*key, *results), strict=True))


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("keys", [(), ("a",), ("a", "b"), ("a", "id"), ("f",)])
def test_the_same_answer_in_any_blocks_and_workers(pool, keys, monkeypatch):
    monkeypatch.setattr(group_kernel, "ROWS", 100)
    draw = random.Random(1)
    pools = {"a": ["x", "y", "", None], "b": "pq", "f": [-0.0, 0.0, 1.5], "v": POOLS[pool]}
    rows = [{"id": n // 2} | {k: draw.choice(v) for k, v in pools.items()} for n in range(400)]
    want = exactly(list(plain(rows, keys)))
    for data in [rows] if pool == "mixed" else [rows, pl.DataFrame(rows)]:
        for block_size in (23, None):
            source = ff.rows(data, block_size=block_size)
            assert exactly(every(source, *keys).to_list()) == want
        if keys:
            spread = source.spread(
                lambda p: every(p, *keys), by=keys[0], workers=3, executor="thread"
            )
            assert exactly(spread.to_list()) == want


@pytest.mark.parametrize("late", [1, 2**70, True, -0.0, ""])
@pytest.mark.parametrize("keys", [(), ("a",), ("a", "b")])
def test_totals_go_on_when_the_columns_change_type(keys, late):
    rows = [{"id": n, "a": str(n % 7), "b": "x", "v": n / 10 if n % 7 else None} for n in range(90)]
    source = ff.rows(pl.DataFrame(rows), block_size=20)
    source = source.add_field("v", lambda row: [row["v"], late][row["id"] == 50])
    rows[50]["v"] = late
    assert exactly(every(source, *keys).to_list()) == exactly(list(plain(rows, keys)))


def test_long_sums_of_floats_are_added_in_order():
    draw = random.Random(2)
    rows = [{"a": n % 2, "v": draw.uniform(-1, 1) * 10 ** (n % 9)} for n in range(30_000)]
    assert every(ff.rows(pl.DataFrame(rows)), "a").to_list() == list(plain(rows, ["a"]))


def test_unique_and_group_by_run_in_processes():
    def steps(pipeline):
        return every(pipeline.as_float("v").unique("k", "v", keep="last"), "k")

    text = "k,v\n" + "".join(f"k{n * 7 % 11},{n % 13 / 10}\n" for n in range(300))
    got, rejected, stats = outcome(text_csv(text, block_size=200).spread(steps, by="k", workers=2))
    want, want_rejected, _ = outcome(steps(text_csv(text)))
    assert (got, rejected) == (want, want_rejected)
    (step,) = [step for step in stats.steps if step.name == "group_by(k)"]
    assert (step.place, step.rows_in, step.rows_out) == ("workers", 143, 11)


def test_without_aggregates_a_group_has_its_rows():
    rows = [{"k": 1, "x": 1}, {"y": 2}, {"k": 1.0}, {"k": None}]
    want = [{"k": 1, "rows": rows[::2]}, {"k": None, "rows": rows[1::2]}]
    assert exactly(ff.rows(rows, block_size=3).group_by("k").to_list()) == exactly(want)


def test_no_rows_give_no_groups_but_one_grand_total():
    assert text_csv("k,v\n").group_by("k", n=ff.count()).to_list() == []
    want = dict.fromkeys(("n", *KINDS)) | {"n": 0, "count": 0, "sum": 0}
    assert every(text_csv("k,v\n")).to_list() == [want]


def test_a_group_has_the_place_of_its_first_row_and_the_name_in_the_file():
    groups = text_csv("K\na\na\nb\n").group_by("k", n=ff.count()).filter(n=2)
    rows, (rejection,), _ = outcome(groups)
    assert (rows, rejection["K"], rejection["rejection_line"]) == ([{"K": "a", "n": 2}], "b", 4)


def test_decimals_are_exact_whatever_the_callers_context():
    rows = ff.rows([{"v": Decimal("1e30")}, {"v": Decimal("0.10")}])
    with decimal.localcontext(prec=3):
        (row,) = rows.group_by(total=ff.sum("v")).to_list()
    assert str(row["total"]) == "1" + "0" * 30 + ".10"


def test_min_and_max_take_dates_and_text():
    days = [dt.date(2024, 5, 1), dt.date(2023, 1, 1)]
    rows = ff.rows([{"day": day, "text": str(day)} for day in days])
    (row,) = rows.group_by(a=ff.min("day"), b=ff.max("text")).to_list()
    assert row == {"a": days[1], "b": "2024-05-01"}


@pytest.mark.parametrize("aggregate", [ff.sum, ff.mean, ff.min, ff.max])
@pytest.mark.parametrize("form", [list, pl.DataFrame])
def test_numbers_that_are_still_text_name_the_converter(aggregate, form):
    rows = ff.rows(form([{"v": ""}, {"v": "9"}, {"v": "10"}]))
    with pytest.raises(ff.RowError, match="line 2.*v: '9' is .*as_int"):
        rows.group_by(x=aggregate("v")).go()


def test_a_failed_row_is_in_no_aggregate():
    rows = ff.rows([{"k": "b", "v": "n/a"}, {"k": "a", "v": 1}, {"k": "a", "v": [2]}])
    got, rejections, stats = outcome(rows.group_by("k", n=ff.count(), total=ff.sum("v")))
    assert got == [{"k": "a", "n": 1, "total": 1}]
    assert [row["v"] for row in rejections] == ["n/a", [2]]
    assert stats.rejections == {"INVALID_FORMAT": 2}


@pytest.mark.parametrize(
    ("aggregate", "values", "message"),
    [(ff.sum, [Decimal(1), 0.5], "0.5 .float.*added"), (ff.max, [1, "a"], "1 .*'a'.*compared")],
)
def test_values_that_do_not_go_together_are_named(aggregate, values, message):
    with pytest.raises(ff.UsageError, match=f"v holds .*{message}"):
        ff.rows([{"v": value} for value in values]).group_by(x=aggregate("v")).go()


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda p: p.group_by(), "needs a column"),
        (lambda p: p.group_by("k", total=sum), "takes an aggregate"),
        (lambda p: p.group_by("k", k=ff.count()), "both a key and a result"),
        (lambda p: p.group_by("k", n=ff.sum("qyt")), "Did you mean 'qty'"),
        (lambda p: p.group_by("k", n=ff.sum(None)), "takes a column's name"),
        (lambda p: p.group_by("k", n=ff.count()).select("qty"), "no column 'qty'"),
    ],
)
def test_wrong_calls(add, message):
    with pytest.raises(ff.UsageError, match=message):
        add(text_csv("k,qty\n1,2\n")).go()


@pytest.mark.parametrize(
    ("steps", "by"),
    [
        (lambda p: p.sort("k"), "k"),
        (lambda p: p.limit(1), "k"),
        (lambda p: p.flatten_window("k", list), "k"),
        (lambda p: p.fill_down_by(lambda row, previous: True), "k"),
        (lambda p: p.unique("k"), None),
        (lambda p: p.unique("k", keep="last"), "v"),
        (lambda p: p.group_by("k"), ["k", "v"]),
        (lambda p: p.group_by(n=ff.count()), "k"),
    ],
)
def test_spread_refuses_steps_that_need_all_rows_before_any_reading(steps, by):
    read = []
    source = ff.rows(read.append(n) or {"k": n, "v": n} for n in range(3))
    with pytest.raises(ff.UsageError, match="needs all rows.*collect"):
        source.spread(steps, by=by, executor="thread").go()
    assert not read


@pytest.mark.parametrize(
    "add",
    [lambda p: p.unique("k"), lambda p: p.unique("k", keep="last"), lambda p: p.group_by("k")],
)
def test_a_key_that_a_worker_has_changed_is_refused(add):
    source = ff.rows([{"k": n} for n in range(50)])
    spread = source.spread(lambda p: add(p.set_field("k", 1)), by="k", workers=2, executor="thread")
    with pytest.raises(ff.UsageError, match="has changed k"):
        spread.go()
