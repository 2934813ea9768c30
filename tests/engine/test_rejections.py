"""Where rejected rows go, when they end a run, and what the errors and the stats say."""

import json
import math
import os
import re
import traceback
from pathlib import Path

import pytest

import fanfold as ff
from tests.support import numbers, outcome, text_csv

ORDERS = "id,qty\n1,4\n2,n/a\n3,0\n4,1,extra\n5,-1\n1,4\n6,9\n7,2\n"


def worker(p):
    def share(row):
        return ff.reject("a return") if row["qty"] < 0 else 8 // row["qty"]

    return p.add_field("share", share).filter(lambda row: row["qty"] < 9).named("small")


@pytest.fixture(params=[None, 1], ids=["one block", "many blocks"])
def orders(request):
    Path("in.csv").write_text(ORDERS)
    source = ff.csv("in.csv", block_size=request.param).as_int("qty")
    return source.spread(worker, workers=2, executor="thread").unique("id")


def failing(every, count=100, block_size=None):
    rows = ff.rows([{"n": n} for n in range(1, count + 1)], block_size=block_size)
    return rows.add_field("x", lambda row: 1 / (row["n"] % every))


def test_each_rejection_has_its_place_and_cause_in_source_order(orders):
    rows, rejections, _ = outcome(orders)
    assert [row["id"] for row in rows] == ["1", "7"]
    fields = ("line", "category", "step")
    assert [(r["qty"], *(r[f"rejection_{f}"] for f in fields)) for r in rejections] == [
        ("n/a", 3, "INVALID_FORMAT", "as_int(qty)"),
        (0, 4, "SCRIPT_ERROR", "add_field(share)"),
        (None, 5, "INVALID_FORMAT", "csv"),
        (-1, 6, "REJECTION", "add_field(share)"),
        (4, 7, "DUPLICATE", "unique(id)"),
        (9, 8, "IGNORE_ROW", "small"),
    ]
    assert {r["rejection_source"] for r in rejections} == {"in.csv"}
    assert "'n/a'" in rejections[0]["rejection_reason"]
    assert "8 // row" in rejections[1]["rejection_exception"]
    assert rejections[2]["rejection_raw"] == "4,1,extra"
    assert rejections[3]["rejection_reason"] == "a return"


def test_only_and_original(orders):
    p = orders.on_rejection("failed.csv", only=ff.FAILED)
    p.on_rejection("twice.jsonl", only="duplicate", original=True).go()
    assert [row["rejection_line"] for row in ff.csv("failed.csv")] == ["3", "4", "5"]
    (twice,) = ff.jsonl("twice.jsonl")
    assert {k: v for k, v in twice.items() if "rejection" not in k} == {"id": "1", "qty": "4"}
    with pytest.raises(ff.RowError, match="line 4"):
        orders.on_rejection("some.csv", only=ff.Category.INVALID_FORMAT).go()
    with pytest.raises(ff.UsageError, match="not a category"):
        orders.on_rejection("some.csv", only="wrong")


def test_a_handler_inside_spread_covers_the_whole_run():
    p = failing(10).spread(lambda p: p.on_rejection("bad.jsonl"), workers=2)
    assert p.go().failed == len(ff.jsonl("bad.jsonl").to_list()) == 10


def test_stats(orders):
    stats = orders.save("out.csv").on_rejection("bad.csv").go()
    assert (stats.read, stats.loaded, stats.dropped, stats.failed) == (8, 2, 3, 3)
    assert stats.rejected == sum(stats.rejections.values()) == 6
    assert [step.rows_in for step in stats.steps] == [8, 7, 6, 4, 3, 2]
    assert all(s.rows_in == s.rows_out + sum(s.rejections.values()) for s in stats.steps)
    assert all(step.seconds >= 0 for step in stats.steps) and stats.seconds > 0
    assert len(stats.workers) == 2
    data = json.loads(stats.to_json())
    assert data["results"] == [{"file": "out.csv", "filename": "out.csv", "rows": 2}]
    assert data["rejections"]["INVALID_FORMAT"] == 2
    table = str(stats)
    assert repr(stats) == table  # as a REPL shows it
    assert table.startswith("in.csv: 8 read, 2 loaded, 3 dropped, 3 failed")
    assert all(part in table for part in ("SCRIPT_ERROR 1", "unique(id)", "bottleneck: "))


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_a_failed_row_with_nowhere_to_go(executor):
    Path("in.jsonl").write_text('{"qty": 1}\n\n{"qty": 0}\n{"qty": 2}\n')
    seen = []
    with pytest.raises(ff.RowError) as caught:
        ff.jsonl("in.jsonl").spread(worker, workers=1, executor=executor).save(seen.append).go()
    error = caught.value
    for part in ("in.jsonl, line 3", "add_field(share)", "'qty': 0", "in share", "8 // row"):
        assert part in str(error)
    assert "on_rejection" in str(error) and "max_errors" in str(error)
    assert "fanfold/engine" not in str(error)
    assert (error.line, error.row, error.category) == (3, {"qty": 0}, "SCRIPT_ERROR")
    assert (error.stats.read, error.stats.failed, len(seen)) == (2, 1, 1)


@pytest.mark.parametrize("block_size", [1, 7, None])
def test_max_errors(block_size, caplog):
    p = failing(10, block_size=block_size)
    assert p.go(max_errors=10).failed == 10
    assert [r.getMessage().split(":")[0] for r in caplog.records] == [
        f"rows, line {n}" for n in (10, 20, 30, 40, 50)
    ]
    with pytest.raises(ff.RowError, match="(?s)line 40.*max_errors=3") as caught:
        p.save("out.csv").on_rejection("bad.jsonl").go(max_errors=3)
    assert caught.value.stats.read == 40
    assert [row["n"] for row in ff.jsonl("bad.jsonl")] == [10, 20, 30, 40]
    assert os.listdir() == ["bad.jsonl"]


def test_max_error_rate():
    assert failing(10).go(max_error_rate=0.1).failed == 10
    with pytest.raises(ff.RowError, match="10 of 100 rows failed"):
        failing(10).save("out.csv").go(max_error_rate=0.09)
    assert not os.listdir()
    with pytest.raises(ff.RowError, match="max_error_rate"):
        numbers().add_field("x", lambda row: 1 / (row["n"] % 10)).go(max_error_rate=0.05)


@pytest.mark.parametrize("option", [{"max_errors": -1}, {"max_errors": "3"}, {"max_error_rate": 5}])
def test_a_wrong_limit(option):
    with pytest.raises(ff.UsageError, match=next(iter(option))):
        numbers(1).go(**option)


@pytest.mark.parametrize("block_size", [1, 7, 200])
def test_a_step_that_fails_its_first_50_rows(block_size):
    def first(count):
        rows = ff.rows([{"n": n} for n in range(200)], block_size=block_size)
        return rows.add_field("x", lambda row: 1 / (row["n"] >= count)).on_rejection("bad.jsonl")

    assert first(49).go().failed == 49
    assert first(60).go(max_errors=math.inf).failed == 60
    with pytest.raises(ff.RowError, match="first 50 rows") as caught:
        first(50).go()
    assert caught.value.stats.failed == len(ff.jsonl("bad.jsonl").to_list()) == 50


def test_nothing_is_committed_when_every_row_failed():
    Path("out.csv").write_text("old")
    p = failing(1, count=3).save("out.csv").on_rejection("bad.jsonl")
    with pytest.raises(ff.RowError, match="No row is left"):
        p.go()
    assert Path("out.csv").read_text() == "old"
    assert len(ff.jsonl("bad.jsonl").to_list()) == 3


def test_the_file_is_rewritten_when_empty_but_not_over_a_failed_runs_input():
    failing(2, count=4).on_rejection("bad.csv").go()
    before = Path("bad.csv").read_text()
    with pytest.raises(ff.RowError):
        ff.csv("bad.csv").as_int("rejection_step").on_rejection("bad.csv").go(max_errors=0)
    assert Path("bad.csv").read_text() == before
    assert ff.csv("bad.csv").on_rejection("bad.csv").go().loaded == 2
    assert ff.csv("bad.csv").to_list() == []


def test_a_handler_that_fails_publishes_nothing():
    def handler(p):
        return p.add_field("y", lambda row: 1 / (row["n"] - 20)).save("bad.csv")

    with pytest.raises(ff.RowError, match="inside on_rejection"):
        failing(10, block_size=5).on_rejection(handler).go()
    assert not os.listdir()


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://ann:{}@db/orders",
        "https://host/path?page=2&key={}",
        "https://{}@host/repo",
        "https://ann:" + "x" * 50 + "{}" + "x" * 200 + "@host/",
        "host=db password={} user=ann",
        "{{'api_key': '{}'}}",
        "Authorization: Bearer {}",
    ],
)
def test_secrets_stay_out_of_errors(text):
    secret = "".join(["hunter", "2hunter2"])
    text = text.format(secret)

    def refuse(_):
        raise ConnectionError(text)

    rows = ff.rows([{"address": text, "db_password": secret}])
    places = [rows.add_field("x", refuse), rows.as_int("address"), rows.save(refuse)]
    for p in [*places, rows.collect(refuse), ff.rows(lambda: refuse(0))]:
        with pytest.raises(ff.Error) as caught:
            p.go()
        shown = "".join(traceback.format_exception(caught.value)) + caught.value.stats.to_json()
        assert secret not in shown
    (rejection,) = outcome(places[0])[1]
    assert secret not in rejection["rejection_reason"] + rejection["rejection_exception"]


def test_failures_among_rows_made_of_one_row_are_not_its_first_50():
    made = numbers(1).flatten_window("n", lambda _: [{"n": n} for n in range(1, 201)])
    assert (
        made.add_field("x", lambda row: 1 / (row["n"] % 2)).on_rejection("b.csv").go().failed == 100
    )


@pytest.mark.parametrize("block_size", [40, 4000, None])
@pytest.mark.parametrize("limit", [{"max_errors": math.inf}, {"max_error_rate": 0.99}])
def test_without_a_limit_all_failures_count_and_the_first_are_shown(block_size, limit, caplog):
    text = "n\n" + "".join(f"{'x' * (n % 5 == 1)}{n}\n" for n in range(600))
    source = text_csv(text, block_size=block_size).as_int("n")
    stats = source.add_field("m", lambda row: divmod(1, row["n"] % 2)).go(**limit)
    assert stats.rejections == {"INVALID_FORMAT": 120, "SCRIPT_ERROR": 240}
    assert [int(re.search(r"line (\d+)", text)[1]) for text in caplog.messages] == [2, 3, 4, 6, 8]
    assert all(re.search("ZeroDivisionError|not a whole number", text) for text in caplog.messages)
