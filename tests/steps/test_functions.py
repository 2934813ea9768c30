"""add_step, add_field, filter, after and named."""

import datetime as dt
import re
from functools import partial
from types import MappingProxyType

import pytest

import fanfold as ff
from tests.support import exactly, outcome, text_csv

ROWS = [{"n": 1, "s": "a"}, {"n": 2, "s": "bb"}, {"n": 3, "s": ""}]


@pytest.mark.parametrize("options", [{}, {"concurrency": 2}])
@pytest.mark.parametrize(
    ("result", "rows", "category"),
    [
        ({"new": 1}, [{"new": 1}], None),
        ({}, [{}], None),
        (MappingProxyType({"new": 1}), [{"new": 1}], None),
        (None, [], "IGNORE_ROW"),
        (ff.reject("why"), [], "REJECTION"),
        (ff.reject("why", "missing_data"), [], "MISSING_DATA"),
        *((bad, [], "SCRIPT_ERROR") for bad in (True, False, "text", [{"new": 1}])),
    ],
)
def test_what_add_step_may_return(result, rows, category, options):
    found = ff.testing.run_step(lambda row: result, ROWS[:1], **options)
    assert found.rows == rows
    assert [row["rejection_category"] for row in found.rejections] == [category] * (not rows)


def test_a_rejection_holds_the_row_as_it_entered_the_step():
    def spoil(row):
        row["n"] = "spoilt"
        return row["absent"]

    _, failed, _ = outcome(ff.rows(ROWS[:1]).add_field("m", lambda row: 5).add_step(spoil))
    assert (failed[0]["n"], failed[0]["m"], ROWS[0]["n"]) == (1, 5, 1)


def test_functions_that_cannot_work_are_refused():
    def forgetful(row):
        row["n"] = 1

    async def forgetful_later(row):
        row["n"] = 1

    def generator(row):
        yield row

    async def stream(row):
        yield row

    source = ff.rows(ROWS)
    for function in (forgetful, forgetful_later):
        with pytest.raises(ff.UsageError, match="return row"):
            source.add_step(function)
    for function in (generator, stream):
        with pytest.raises(ff.UsageError, match="inject"):
            source.add_step(function)
        with pytest.raises(ff.UsageError, match="yields"):
            source.filter(function)
        with pytest.raises(ff.UsageError, match="yields"):
            source.add_field("x", function)
    with pytest.raises(ff.UsageError, match="set_field"):
        source.add_field("x", 5)
    with pytest.raises(ff.UsageError, match="name first"):
        source.add_field(["x", "y"], len)


def test_add_field_keeps_each_values_type_and_fits_the_name():
    values = iter([1, 2.0, None])
    rows = text_csv("Amount\na\nb\nc\n").add_field("amount", lambda row: next(values)).to_list()
    assert exactly(rows) == exactly([{"Amount": 1}, {"Amount": 2.0}, {"Amount": None}])


def test_async_partials_and_callable_objects():
    async def add(more, row):
        return row["n"] + more

    class Odd:
        async def __call__(self, row):
            return row["n"] % 2

    pipeline = ff.rows(ROWS).filter(Odd()).add_field("m", partial(add, 10))
    assert [row["m"] for row in pipeline] == [11, 13]


@pytest.mark.parametrize("block_size", [1, 10])
@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    ("tests", "kept"),
    [
        ({"n": 2}, [2]),
        ({"n": 2.0}, [2]),
        ({"N": [1, 3]}, [1, 3]),
        ({"n": {1, None}}, [1]),
        ({"n": range(2, 10**12)}, [2, 3]),
        ({"n": []}, []),
        ({"n": 2**70}, []),
        ({"s": "b"}, []),
        ({"s": ""}, [3]),
        ({"s": re.compile("b$")}, [2]),
        ({"s": bool}, [1, 2]),
        ({"s": ("a", "bb"), "n": lambda n: n > 1}, [2]),
        ({"s": ("a", "bb"), "n": [2, 3]}, [2]),
    ],
)
def test_filter_by_column(tests, kept, as_frame, block_size):
    source = ff.rows(ff.rows(ROWS).to_polars() if as_frame else ROWS, block_size=block_size)
    for pipeline in (source.filter(tests), source.filter(**tests)):
        rows, _, stats = outcome(pipeline)
        assert [row["n"] for row in rows] == kept
        assert stats.rejections.get("IGNORE_ROW", 0) == 3 - len(kept)


@pytest.mark.parametrize(
    "pattern",
    ["a.", r"^\d+$", r"\w\s", "a$", "(?i)i", "a*", r"(?<!a)b", r"\.", "é|b{2}", r"[^a]\Z"],
)
def test_a_pattern_means_what_it_does_in_python(pattern):
    cells = ["a", "a\n", "12", "١٢", "²\x1c", "İ", "ab", "bb", "a.", "", "é", None]
    source = ff.rows(ff.rows([{"s": cell} for cell in cells]).to_polars())
    kept = [row["s"] for row in source.filter(s=re.compile(pattern))]
    assert kept == [cell for cell in cells if cell is not None and re.search(pattern, cell)]


def test_filter_tests_an_absent_cell_as_none_and_any_keyword_is_a_column():
    source = ff.rows([{"test": 1, "self": 2}, {"self": 2}])
    assert source.filter(test=None, self=2).to_list() == [{"self": 2}]
    assert source.filter(test=lambda value: value is None).to_list() == [{"self": 2}]


@pytest.mark.parametrize(("wanted", "converter"), [(1, "as_int"), ([dt.date.min], "as_date")])
def test_filter_refuses_to_match_text_against_other_types(wanted, converter):
    with pytest.raises(ff.Error, match=converter):
        text_csv("a\n1\n").filter(a=wanted).go()


def test_filter_misuse():
    source = ff.rows(ROWS)
    for build in (source.filter, partial(source.filter, "n"), partial(source.filter, bool, n=1)):
        with pytest.raises(ff.UsageError, match="filter"):
            build()
    with pytest.raises(ff.ColumnError):
        source.filter(other=1).go()


def test_after_runs_once_when_the_rows_have_ended(tmp_path):
    events = []

    async def ended():
        events.append((tmp_path / "out.csv").exists())

    pipeline = ff.rows(ROWS).add_step(lambda row: events.append("row") or row).after(ended)
    assert len(pipeline.head()) == 3 and events == ["row"] * 3
    pipeline.save("out.csv").go()
    assert events == ["row"] * 6 + [False]


def test_after_runs_in_each_worker_even_with_no_rows():
    seen = []
    ff.rows([]).spread(
        lambda p: p.after(lambda: seen.append(ff.worker_index())), workers=3, executor="thread"
    ).go()
    assert sorted(seen) == [0, 1, 2]


def test_after_and_failure(tmp_path):
    seen = []
    with pytest.raises(ff.RowError):
        ff.rows(ROWS).as_int("s").after(lambda: seen.append(1)).go()
    with pytest.raises(ff.ScriptError, match="ZeroDivisionError"):
        ff.rows(ROWS).after(lambda: 1 / 0).save("out.csv").go()
    assert not seen and not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{}, {"concurrency": 2}])
def test_named_shows_in_stats_and_rejections_and_changes_no_other_pipeline(options):
    plain = ff.rows(ROWS).add_step(lambda row: row if row["s"] else None, **options)
    _, (dropped,), stats = outcome(plain.named("mine").trim().named("mine"))
    assert [step.name for step in stats.steps[1:3]] == ["mine", "mine #2"]
    assert dropped["rejection_step"] == "mine"
    assert plain.go().steps[1].name == "add_step(lambda)"
    with pytest.raises(ff.UsageError, match="must follow a step"):
        ff.rows(ROWS).named("early")
