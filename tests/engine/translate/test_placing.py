"""Which functions are translated, where they run, and what `explain` says of the others."""

import decimal
import math
import threading
from pathlib import Path

import polars as pl
import pytest

import fanfold as ff
from fanfold.bench.data import write_orders
from fanfold.engine.translate.reader import MOST_INSTRUCTIONS
from fanfold.engine.translate.symbols import MOST_ITEMS
from tests.engine.translate.compare import compare, looped
from tests.support import exactly, outcome

RATE = 2
MANY = set(range(MOST_ITEMS + 1))
seen = []


def numbers(count=1000, block_size=250):
    return ff.rows(pl.DataFrame({"n": range(count)}), block_size=block_size)


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    """Large enough to be read by Polars, on the engine's threads."""
    return write_orders(tmp_path_factory.mktemp("orders") / "orders.csv", 8000)


def line(pipeline, step):
    (found,) = [text for text in pipeline.explain().splitlines() if text.strip().startswith(step)]
    return " ".join(found.split())


def totals(p):
    return (
        p.as_int("qty")
        .as_float("price", "discount")
        .add_field("total", lambda r: r["qty"] * r["price"] * (1 - r["discount"]))
        .filter(lambda r: r["total"] > 100)
        .add_field("domain", lambda r: r["email"].split("@")[1].lower())
    )


@pytest.mark.parametrize("how", ["alone", "in spread", "around processes"])
def test_no_row_of_a_plain_file_needs_python(orders, how):
    source = ff.csv(orders, block_size=1 << 20)
    pipeline = {
        "alone": totals(source),
        "in spread": source.spread(totals, workers=2, executor="thread"),
        "around processes": totals(source)
        .spread(lambda p: p, workers=1)
        .filter(lambda r: r["qty"]),
    }[how]
    with looped() as sizes:
        rows, rejected, _ = outcome(pipeline)
    assert sum(sizes) < 400  # a short last block may go through the loop
    want = []
    for row in ff.csv(orders).to_list():
        if row["qty"] != "n/a":
            row.update(
                qty=int(row["qty"]), price=float(row["price"]), discount=float(row["discount"])
            )
            row["total"] = row["qty"] * row["price"] * (1 - row["discount"])
            row["domain"] = row["email"].split("@")[1].lower()
            want += [row] if row["total"] > 100 else []
    assert exactly(rows) == exactly(want)
    assert len(rows) + len(rejected) == 8000
    assert line(pipeline, "add_field(domain)").endswith("on columns")


def test_a_function_that_captures_nothing_leaves_the_calling_thread(orders):
    assert line(totals(ff.csv(orders)), "filter") == "filter(lambda) any core on columns"


def test_one_that_captures_does_so_only_if_no_other_code_runs(orders):
    pipeline = ff.csv(orders).add_field("x", lambda r: r["zip"] * RATE)
    assert "any core on columns" in line(pipeline.save("out.csv"), "add_field")
    for watched in (
        pipeline,
        pipeline.save(seen.append),
        pipeline.save("out.csv").on_rejection(lambda p: p.save(seen.append)),
        pipeline.trim().add_field("y", lambda r: hash(r["x"])).save("out.csv"),
    ):
        assert "collector on columns" in line(watched, "add_field(x)")


def test_other_functions_stay_on_the_calling_thread(orders):
    threads = set()
    noted = totals(ff.csv(orders)).filter(lambda r: not threads.add(threading.get_ident()))
    noted.save("out.csv").go(max_errors=math.inf)
    assert threads == {threading.get_ident()}


def test_decimal_cells_are_worked_out_in_the_callers_context(orders):
    thirds = ff.csv(orders).as_decimal("price").add_field("third", lambda r: r["price"] / 3)
    with decimal.localcontext(prec=3):
        rows = thirds.to_list()
        assert [row["third"] for row in rows] == [row["price"] / 3 for row in rows]


def test_a_variable_that_a_neighbour_changes_is_read_for_each_row():
    count = 0

    def tick(row):
        nonlocal count
        count += 1
        return row

    pipeline = numbers().add_field("before", lambda r: r["n"] + count).add_step(tick)
    pipeline = pipeline.add_field("after", lambda r: r["n"] + count)
    assert "add_step(tick) might change count" in line(pipeline, "add_field(before)")
    assert pipeline.to_list() == [
        {"n": n, "before": 2 * n, "after": 2 * n + 1} for n in range(1000)
    ]


def test_captured_values_are_read_anew_for_each_batch():
    factor, extra, rows = 1, [0], []
    pipeline = numbers().add_field("x", lambda r: r["n"] * factor + extra[0])
    changes = iter([(2.5, 0), (decimal.Decimal(3), 1), (4, 2), (0, 0)])
    with looped() as sizes:
        for row in pipeline:
            rows.append(row["x"])
            if len(rows) % 250 == 0:
                factor, extra[0] = next(changes)
    used = [(1, 0), (2.5, 0), (decimal.Decimal(3), 1), (4, 2)]
    assert exactly(rows) == exactly(
        [n * used[n // 250][0] + used[n // 250][1] for n in range(1000)]
    )
    assert sizes == [250]  # only the Decimal needed Python


def test_functions_around_a_translated_one_still_take_each_row_in_turn():
    notes = []
    pipeline = numbers().filter(lambda r: not notes.append(r["n"]))
    pipeline = pipeline.add_field("twice", lambda r: r["n"] * 2).add_field(
        "at", lambda r: len(notes)
    )
    assert [row["at"] for row in pipeline] == list(range(1, 1001))
    assert "it shares a loop with filter(lambda)" in line(pipeline, "add_field(twice)")


def test_a_shadowed_built_in_is_not_taken_for_the_real_one():
    function = eval("lambda r: abs(r['n'])", {"abs": lambda number: -number})
    assert compare("field", function, {"n": list(range(300))}) == 0


def test_debug_calls_the_function_for_each_row():
    with looped() as sizes:
        numbers(300, 300).filter(lambda r: r["n"] > 5).save("out.csv").go(debug=True)
    assert sum(sizes) == 300


def test_a_row_in_doubt_fails_with_the_real_traceback():
    with pytest.raises(ff.RowError, match=r"(?s)line 8.*100 // .*ZeroDivisionError"):
        numbers().add_field("x", lambda r: 100 // (r["n"] - 7)).to_list()


class Settings:
    @property
    def rate(self):
        seen.append("read")
        return 2


SETTINGS = Settings()


def loops(row):
    while row["n"] < 5:
        row["n"] += 1
    return row["n"]


def tries(row):
    try:
        return 1 / row["n"]
    except ZeroDivisionError:
        return None


def grows(row):
    items = seen
    items += [row["n"]]
    return 1


def recurses(row):
    return recurses(row)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda r: hash(r["n"]), "it calls hash"),
        (lambda r: r["n"].bit_length(), "it calls bit_length"),
        (lambda r: r["n"] * SETTINGS.rate, "it uses SETTINGS.rate"),
        (lambda r: r["n"] in MANY, "it uses MANY"),
        (lambda r: len(r), "it uses the row as a whole"),
        (lambda r: [r["n"]], "it puts a list or a tuple in a cell"),
        (lambda r: f"{r['n']:,}", "it uses a format other than 05d or .2f"),
        (lambda r: r["n"] << 1, "it uses <<"),
        (loops, "it has a loop"),
        (tries, "it has a try or a with"),
        (grows, "it changes a container"),
        (recurses, "it is too long"),
        (eval("lambda r: " + " or ".join(["r['n']"] * MOST_INSTRUCTIONS)), "it is too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_explain_says_what_stopped_a_function(function, reason):
    seen.clear()
    said = line(numbers().add_field("x", function), "add_field")
    assert "row by row" in said
    assert said.endswith(f": {reason}")
    assert seen == []


@pytest.mark.parametrize("constant", ["None", "True", "False", "''", "-1", "0", "255", "256", "()"])
def test_constants_that_some_python_loads_in_its_own_way(constant):
    simple = eval(f"lambda r: r['n'] if r['n'] else {constant}")
    assert line(numbers().filter(simple), "filter").endswith("on columns")
    other = eval(f"lambda r: hash(r.get('n', {constant}))")
    assert "with only n" in line(numbers().filter(other), "filter")


def test_the_command_line_gains_too(orders):
    from fanfold.cli import main

    flags = ["--filter", "status == 'paid'", "--add", "shop=email.split('@')[1]"]
    with looped() as sizes:
        assert main(["run", str(orders), "-o", "out.csv", *flags]) == 0
    assert sum(sizes) < 400  # a short last block may go through the loop
    paid = ff.csv(orders).filter(status="paid").to_list()
    assert ff.csv(Path("out.csv")).to_list() == [
        r | {"shop": r["email"].split("@")[1]} for r in paid
    ]


def test_a_function_that_follows_other_code_is_not_sent_to_the_workers():
    locked = numbers(3).add_field("lock", lambda r: threading.Lock()).trim()
    unlocked = locked.add_field("lock", lambda r: r["lock"] is None)
    rows = unlocked.spread(lambda p: p, workers=1).to_list()
    assert rows == [{"n": n, "lock": False} for n in range(3)]


def test_nor_is_one_that_follows_a_source_of_any_objects():
    source = ff.rows([{"lock": threading.Lock()}]).add_field("lock", lambda r: r["lock"] is None)
    assert source.spread(lambda p: p, workers=1).to_list() == [{"lock": False}]


def test_functions_of_one_column_each():
    pipeline = numbers().filter({"n": lambda n: 700 // (n - 5) > 0, "N": lambda n: n % RATE})
    with looped() as sizes:
        rows, rejected, stats = outcome(pipeline)
    assert [row["n"] for row in rows] == list(range(7, 706, 2))
    assert (stats.failed, len(rejected), sizes) == (1, 650, [1])
