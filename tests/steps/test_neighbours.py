"""`reduce`, `flatten_window` and `fill_down_by`."""

import polars as pl
import pytest

import fanfold as ff
from tests.support import exactly, outcome, text_csv

TEXT = "k,n\na,1\na,2\nb,3\nb,4\nb,5\na,6\nc,7\n"


def gather(total, row):
    total.append(row["n"])
    return total


def test_reduce_starts_each_run_from_a_copy():
    pipeline = ff.rows([{"n": 1}, {"n": 2}]).reduce(gather, [])
    assert pipeline.to_list() == pipeline.to_list() == [{"value": [1, 2]}]
    assert text_csv("n\n").reduce(gather, []).to_list() == [{"value": []}]


def test_reduce_gives_a_row_for_each_worker():
    rows = ff.rows([{"n": n} for n in range(40)], block_size=5)
    got = rows.spread(lambda p: p.reduce(gather, []), workers=3, executor="thread").to_list()
    assert len(got) == 3
    assert sorted(n for row in got for n in row["value"]) == list(range(40))


def test_a_failed_row_leaves_the_total_alone():
    async def add(total, row):
        return {"sum": total["sum"] + int(row["n"])}

    rows, (rejection,), stats = outcome(text_csv("n\n1\nx\n2\n").reduce(add, {"sum": 0}))
    assert (rows, rejection["rejection_line"]) == ([{"sum": 3}], 3)
    assert (stats.steps[1].rows_in, stats.steps[1].rows_out, stats.failed) == (3, 1, 1)


def forgetful(total, row=None):
    total.append(row)


@pytest.mark.parametrize(
    "add",
    [
        lambda p: p.reduce(forgetful, []),
        lambda p: p.flatten_window("k", forgetful),
        lambda p: p.fill_down_by(forgetful),
    ],
)
def test_a_function_that_forgot_to_return_is_refused(add):
    with pytest.raises(ff.UsageError, match="forgetful can only return None"):
        add(text_csv(TEXT))


def joined(rows):
    return {"n": "".join(row["n"] for row in rows)}


def generated(rows):
    yield joined(rows)


async def awaited(rows):
    return [joined(rows)]


async def generated_async(rows):
    yield joined(rows)


@pytest.mark.parametrize("block_size", [1, 9, None])
@pytest.mark.parametrize("function", [joined, generated, awaited, generated_async])
def test_a_window_runs_over_blocks(function, block_size):
    got = text_csv(TEXT, block_size=block_size).flatten_window("k", function).to_list()
    assert got == [{"n": "12"}, {"n": "345"}, {"n": "6"}, {"n": "7"}]


def fails_late(rows):
    yield rows[0]
    rows[0]["n"] = "changed"
    raise KeyError("kk")


@pytest.mark.parametrize(
    ("function", "category", "reason"),
    [
        (lambda rows: [], "IGNORE_ROW", "returned no rows"),
        (lambda rows: ff.reject("odd"), "REJECTION", "odd"),
        (lambda rows: len(rows), "SCRIPT_ERROR", "gave 2; return rows"),
        (fails_late, "SCRIPT_ERROR", "Did you mean 'k'"),
    ],
)
def test_each_row_of_a_lost_window_is_rejected_as_it_entered(function, category, reason):
    rows, rejections, _ = outcome(text_csv(TEXT, block_size=9).flatten_window("k", function))
    assert not rows and reason in rejections[0]["rejection_reason"]
    found = [(r["n"], r["rejection_line"], r["rejection_category"]) for r in rejections]
    assert found == [(str(n), n + 1, category) for n in range(1, 8)]


@pytest.mark.parametrize("block_size", [1, 9, None])
def test_a_limit_after_windows_counts_alike_at_any_block_size(block_size):
    source = text_csv(TEXT, block_size=block_size).filter(n=lambda n: n != "5")
    rows, _, stats = outcome(source.flatten_window("k", joined).limit(2))
    assert (rows, stats.read, stats.dropped) == ([{"n": "12"}, {"n": "34"}], 6, 1)


@pytest.mark.parametrize("form", [list, pl.DataFrame])
@pytest.mark.parametrize("block_size", [1, 2, None])
def test_fill_down_fills_only_empty_cells(form, block_size):
    def table(*rows):
        return [dict(zip(("k", "city", "n"), row, strict=True)) for row in rows]

    rows = table((1, "Oslo", 5), (1, "", 0), (1, None, None), (2, "", None), (2, None, 1))
    want = table((1, "Oslo", 5), (1, "Oslo", 0), (1, "Oslo", 0), (2, "", None), (2, None, 1))
    source = ff.rows(form(rows), block_size=block_size)
    got = source.fill_down_by(lambda row, previous: row["k"] == previous["k"]).to_list()
    assert exactly(got) == exactly(want)


@pytest.mark.parametrize("odd", [{"n": 0}, {"n": 0.5}, {"other": None}])
def test_many_windows_on_columns_keep_each_rows_keys_types_and_line(odd):
    def last(rows):
        return odd if rows[0]["k"] == 700 else rows[-1]

    rows = [{"k": n // 2, "n": n} for n in range(2600)]
    made = ff.rows(pl.DataFrame(rows)).flatten_window("k", last).with_origin(line="at").to_list()
    want = [odd if row["k"] == 700 else row for row in rows[1::2]]
    assert [row["at"] for row in made] == [n - (n == 1402) for n in range(2, 2601, 2)]
    assert exactly(
        [dict(list(row.items())[: len(w)]) for row, w in zip(made, want, strict=True)]
    ) == exactly(want)


@pytest.mark.parametrize(
    ("step", "function"),
    [
        (lambda p, f: p.fill_down_by(f), lambda row, previous: row["k"] == previous["k"]),
        (lambda p, f: p.reduce(f, 0), lambda total, row: total + row["k"]),
        (lambda p, f: p.flatten_window("k", f), lambda window: window[-1]),
        (lambda p, f: p.sort(key=f), lambda row: -row["k"]),
        (lambda p, f: p.remove_field("v", when=f), lambda row: row["k"] == 1),
    ],
)
def test_a_lambda_may_return_a_coroutine(step, function):
    async def later(*arguments):
        return function(*arguments)

    rows = ff.rows([{"k": 1, "v": "a"}, {"k": 1, "v": ""}, {"k": 2, "v": ""}])
    assert step(rows, lambda *given: later(*given)).to_list() == step(rows, function).to_list()
