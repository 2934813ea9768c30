"""What each value step makes of a cell, read from a file and given as an object."""

import datetime as dt
import re
from decimal import Decimal
from pathlib import Path

import msgspec
import polars as pl
import pytest

import fanfold as ff
from tests.support import exactly, outcome, text_csv

GERMAN = {"decimal": ",", "thousands": ".", "currency": "€"}
US = {"thousands": ",", "currency": "$"}
BOTH_WAYS = {"formats": ["%d/%m/%Y", "%m/%d/%Y"]}


def sources(cell):
    yield ff.rows([{"v": cell}])
    if isinstance(cell, str):
        yield ff.rows(pl.DataFrame({"v": [cell]}))


@pytest.mark.parametrize(
    ("verb", "options", "cell", "value"),
    [
        ("as_int", {}, " +007\u00a0", 7),
        ("as_int", {}, "12.0", 12),
        ("as_int", {}, 12.0, 12),
        ("as_int", {}, "9007199254740993.0", 2**53 + 1),
        ("as_int", {}, str(2**70), 2**70),
        ("as_int", {}, "  ", None),
        ("as_int", {}, "0.000", 0),
        ("as_int", {}, "1234.000", 1234),
        ("as_int", {"decimal": "."}, "1.000", 1),
        ("as_int", US, "1.000", 1),
        ("as_int", GERMAN, "1.000", 1000),
        ("as_int", {"nulls": ["n/a", "-999"]}, "-999", None),
        ("as_int", {"nulls": -999}, -999.0, None),
        ("as_int", GERMAN, "-1.200,00 €", -1200),
        ("as_int", {"thousands": " "}, "1\u202f200", 1200),
        ("as_float", {}, "1e-3", 0.001),
        ("as_float", {}, 3, 3.0),
        ("as_float", {}, "-inf", float("-inf")),
        ("as_float", US, "-$1,234.5", -1234.5),
        ("as_float", US, "$-5", -5.0),
        ("as_float", GERMAN, "1.234", 1234.0),
        ("as_decimal", {}, "1.50", Decimal("1.50")),
        ("as_decimal", {}, "1e-05", Decimal("0.00001")),
        ("as_decimal", {}, 0.1, Decimal("0.1")),
        ("as_decimal", {}, "1" * 40 + ".5", Decimal("1" * 40 + ".5")),
        ("as_decimal", GERMAN, "€ 1.234,50", Decimal("1234.50")),
        ("as_bool", {}, " YES ", True),
        ("as_bool", {}, "f", False),
        ("as_bool", {}, 1, True),
        ("as_bool", {"nulls": "?"}, "?", None),
        ("as_date", {}, "2024-02-29", dt.date(2024, 2, 29)),
        ("as_date", {}, "2024-02-29 00:00:00", dt.date(2024, 2, 29)),
        ("as_date", {}, dt.datetime(2024, 2, 29, 9), dt.date(2024, 2, 29)),
        ("as_date", {"nulls": "1900-01-01"}, "1900-01-01", None),
        ("as_date", {"formats": "%d %b %Y"}, "3 MAR 2024", dt.date(2024, 3, 3)),
        ("as_date", {"formats": "%d/%m/%y"}, "1/2/69", dt.date(1969, 2, 1)),
        ("as_date", BOTH_WAYS, "04/13/2024", dt.date(2024, 4, 13)),
        ("as_date", BOTH_WAYS, "04/04/2024", dt.date(2024, 4, 4)),
        ("as_datetime", {}, "2024-02-29T01:02:03.5", dt.datetime(2024, 2, 29, 1, 2, 3, 500_000)),
        ("as_datetime", {}, "2024-02-29 01:02Z", dt.datetime(2024, 2, 29, 1, 2, tzinfo=dt.UTC)),
        ("as_datetime", {}, dt.date(2024, 2, 29), dt.datetime(2024, 2, 29)),
    ],
    ids=str,
)
def test_conversions(verb, options, cell, value):
    for source in sources(cell):
        assert exactly(getattr(source, verb)("v", **options).to_list()) == exactly([{"v": value}])


@pytest.mark.parametrize(
    ("verb", "options", "cell", "words"),
    [
        ("as_int", {}, "12.5", "whole number"),
        ("as_int", {}, "1.000", "may mean 1000"),
        ("as_int", {}, "-250.500", "may mean -250500"),
        ("as_int", {"currency": "€"}, "12.000 €", "may mean 12000"),
        ("as_int", {}, "1.000.000", 'thousands="."'),
        ("as_int", {}, 1.2345678901234568e18, "lost its last digits"),
        ("as_int", {}, "1_0", "thousands="),
        ("as_int", {}, "n/a", "nulls="),
        ("as_int", {}, "1.23E+15", "dropped digits"),
        ("as_int", {}, True, "whole number"),
        ("as_int", US, "12,34", "thousands="),
        ("as_float", {}, "1,5", "decimal="),
        ("as_float", {}, "1,500", 'thousands="," or decimal=","'),
        ("as_date", {}, "45351", "spreadsheet"),
        ("as_float", {}, "1e999", "too large"),
        ("as_float", GERMAN, "1.5", "decimal="),
        ("as_float", US, "€5", "currency="),
        ("as_decimal", {}, "NaN", "exact number"),
        ("as_decimal", {}, float("inf"), "exact number"),
        ("as_decimal", {}, "1.23E+15", "dropped digits"),
        ("as_decimal", {}, "1e-999999999", "exact number"),
        ("as_bool", {}, "ja", "replace_values"),
        ("as_bool", {}, 2, "true or false"),
        ("as_date", {}, "03/04/2024", '"%d/%m/%Y" or "%m/%d/%Y"'),
        ("as_date", {}, "13.04.24", '"%d.%m.%y"'),
        ("as_date", {}, "2023-02-29", "none such"),
        ("as_date", {}, "2024-02-29 09:00", "as_datetime"),
        ("as_date", {}, 45351, "a date"),
        ("as_date", BOTH_WAYS, "03/04/2024", "2024-04-03 or 2024-03-04"),
        ("as_date", {"formats": "%d/%m/%Y"}, "01/02/24", "%d/%m/%Y"),
        ("as_date", {"formats": "%Y%m%d"}, "2024111", "%Y%m%d"),
        ("as_datetime", {}, "2024-02-29 23:59:60", "none such"),
    ],
    ids=str,
)
def test_a_cell_that_wont_convert_fails_with_its_value_and_a_remedy(verb, options, cell, words):
    for source in sources(cell):
        rows, (failed,), _ = outcome(getattr(source, verb)("v", **options))
        assert (rows, failed["v"], failed["rejection_category"]) == ([], cell, "INVALID_FORMAT")
        assert failed["rejection_reason"].startswith(f"v: {cell!r}")
        assert words in failed["rejection_reason"]


@pytest.mark.parametrize(
    ("add", "words"),
    [
        (lambda p: p.as_int(), "needs a column"),
        (lambda p: p.as_float("v", thousands="."), 'decimal=","'),
        (lambda p: p.as_float("v", currency="-"), "currency="),
        (lambda p: p.as_date("v", formats="DD/MM/YYYY"), "strptime"),
        (lambda p: p.as_date("v", formats="%d/%M/%Y"), "%m is the month"),
        (lambda p: p.as_date("v", formats="%Y-%Q"), "strptime can't"),
        (lambda p: p.as_date("v", formats=[]), "formats="),
        (lambda p: p.as_datetime("v", formats="%Y-%m-%d %I:%M"), "%p"),
        (lambda p: p.as_datetime("v", formats="%Y-%m-%d %H:%M %Z"), "%z"),
        (lambda p: p.replace_all("v", "(", ""), "re.escape"),
        (lambda p: p.replace_all("v", "a", r"\2"), "group"),
        (lambda p: p.replace_all("v", "a", 0), "text"),
        (lambda p: p.replace_values("v", ["a"]), "dict"),
        (lambda p: p.default_values({"v": list}), "add_field"),
        (lambda p: p.defaults_by({"v": 0}), "default_values"),
    ],
)
def test_wrong_options_are_refused_at_once(add, words):
    with pytest.raises(ff.UsageError, match=re.escape(words)):
        add(ff.rows([]))


def test_a_row_fails_once_as_it_entered_for_its_first_bad_cell():
    rows, (failed,), _ = outcome(text_csv("a,b,c\n1,x,y\n1,2,3\n").as_int("a", "b", "c"))
    assert rows == [{"a": 1, "b": 2, "c": 3}]
    assert (failed["a"], failed["rejection_reason"][:6]) == ("1", "b: 'x'")


def test_decimals_keep_their_places_through_other_steps_and_into_files():
    cells = ["1.5", "2.250", "-0.00", None, "10", "0.000000010", "x"] * 30
    source = ff.rows(pl.DataFrame({"id": range(len(cells)), "v": cells}), block_size=50)
    pipeline = source.as_decimal("v").filter(lambda row: row["id"] % 2).sort("id")
    pipeline.save("out.csv", "out.jsonl").go(max_errors=30)
    kept = [cell for cell in cells[1::2] if cell != "x"]
    assert [row["v"] or None for row in ff.read("out.csv")] == kept
    assert exactly([r["v"] for r in outcome(pipeline)[0]]) == exactly(
        [c and Decimal(c) for c in kept]
    )
    assert "2.250" in Path("out.jsonl").read_text()


def test_many_python_objects_give_what_few_do():
    rows = [{"n": n, "day": " 2024-01-31"} for n in ["1", " 2.0", "", None, str(2**70)]]
    found = ff.rows(rows * 500, block_size=2500).as_int("n").as_date("day").to_list()
    assert exactly(found) == exactly(ff.rows(rows).as_int("n").as_date("day").to_list() * 500)


def test_trim_takes_the_named_columns_or_all_text():
    rows = [{"a": " x\t", "b": " y", "c": 1, "d": None}]
    assert ff.rows(rows).trim().to_list() == [{"a": "x", "b": "y", "c": 1, "d": None}]
    assert ff.rows(rows).trim("a").to_list() == [rows[0] | {"a": "x"}]


def test_replace_values_replaces_once_and_may_change_the_type():
    frame = pl.DataFrame({"v": ["a", "b", "-", "c"]})
    found = ff.rows(frame).replace_values("v", {"a": "b", "b": "a", "-": None}).to_list()
    assert [row["v"] for row in found] == ["b", "a", None, "c"]


def test_text_against_numbers_names_the_converter():
    with pytest.raises(ff.UsageError, match=r"as_int\('qty'\)"):
        text_csv("id,qty\na,1\n").replace_values("qty", {1: "one"}).to_list()
    with pytest.raises(ff.UsageError, match=r"before \.as_int"):
        text_csv("id,qty\na,1\n").as_int("qty").replace_values("qty", {"1": "one"}).to_list()


def test_replace_all_fails_a_cell_that_is_not_text():
    rows, (failed,), _ = outcome(ff.rows([{"v": 4111}, {"v": None}]).replace_all("v", r"\d", "*"))
    assert (rows, failed["rejection_reason"]) == ([{"v": None}], "v: 4111 is not text")


def test_replace_all_calls_a_function_for_every_match_in_order():
    numbers = iter("123")
    source = ff.rows(pl.DataFrame({"v": ["a"] * 4}))
    rows, (failed,), _ = outcome(source.replace_all("v", "a", lambda match: next(numbers)))
    assert [row["v"] for row in rows] == ["1", "2", "3"]
    assert failed["rejection_category"] == "SCRIPT_ERROR"


def test_only_none_empty_text_and_absent_cells_are_empty():
    rows = [{"v": None}, {"v": ""}, {}, {"v": 0}, {"v": False}, {"v": " "}]
    source = ff.rows([row | {"other": 7} for row in rows])
    for filled in (source.default_values({"v": 7}), source.defaults_by({"v": "other"})):
        assert exactly([row["v"] for row in filled]) == exactly([7, 7, 7, 0, False, " "])
    passed, failed, _ = outcome(source.require("other", "v"))
    assert len(passed) == 3
    reasons = [(row["rejection_category"], row["rejection_reason"]) for row in failed]
    assert reasons == [("MISSING_DATA", "v is empty")] * 3


def test_a_default_keeps_its_type_and_is_not_shared():
    source = ff.rows(pl.DataFrame({"x": [1.5, None], "tags": ["", ""]}))
    first, second = source.default_values({"x": 0, "tags": []}).to_list()
    assert exactly([first["x"], second["x"]]) == "[1.5, 0]"
    assert first["tags"] == [] and first["tags"] is not second["tags"]


def test_defaults_by_goes_in_order():
    source = ff.rows(pl.DataFrame({"a": ["", ""], "b": ["", None], "c": ["z", None]}))
    assert source.defaults_by({"b": "c", "a": "b"}).to_list() == [
        {"a": "z", "b": "z", "c": "z"},
        {"a": "", "b": None, "c": None},
    ]


def test_no_way_to_an_integer_reads_a_thousand_as_one(capsys):
    from fanfold.cli import main
    from fanfold.ingest.schema import Column

    Path("n.csv").write_text("id;qty\n1;1.000\n")
    assert main(["run", "n.csv", "--as-int", "qty"]) == 1
    assert "may mean 1000" in capsys.readouterr().err
    with pytest.raises(ff.RowError, match="may mean 1000"):
        ff.csv("n.csv").validate(msgspec.defstruct("Order", [("qty", int)])).go()
    assert "may mean 1000" in Column("qty", "int").conversion().convert("1.000").reason
