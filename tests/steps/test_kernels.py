"""On a series, each step gives what its plain function gives on Python objects."""

import itertools
import random
import re

import polars as pl
import pytest

import fanfold as ff
from fanfold.steps.patterns import substitution
from tests.support import exactly, outcome


def agree(add, cells):
    """Returns the values of the cells that pass."""
    results = []
    for data in (pl.DataFrame({"v": cells}), [{"v": cell} for cell in cells]):
        rows, rejections, _ = outcome(add(ff.rows(data)))
        failed = [(row["rejection_line"], row["rejection_reason"]) for row in rejections]
        results.append([*map(exactly, rows), *failed])
    assert results[0] == results[1]
    return [row["v"] for row in rows if row["v"] is not None]


def scrambled(pieces, count, longest):
    choose = random.Random(1)
    return ["".join(choose.choices(pieces, k=choose.randint(0, longest))) for _ in range(count)]


NUMBER_PIECES = [*"0011--+,,.. e$€", "234", "234", "Rs.", "9" * 17, "nan", "\u00a0", "\n", "٣"]


@pytest.mark.parametrize("verb", ["as_int", "as_float", "as_decimal"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nulls": ["1", "-", "nan"]},
        {"thousands": ",", "currency": "$"},
        {"decimal": ",", "thousands": ".", "currency": "Rs."},
        {"decimal": ",", "thousands": " ", "currency": "€"},
        {"decimal": ","},
    ],
    ids=str,
)
def test_numbers(verb, options):
    sign = options.get("currency", "")
    bodies = ["5", "0", "1,234", "1.234", "1 234,50", "1.234,50", "1,234.50", "0.00"]
    parts = (["", "-"], ["", sign, sign + " "], ["", "-"], bodies, ["", sign, " " + sign])
    cells = [*map("".join, itertools.product(*parts)), None, *scrambled(NUMBER_PIECES, 900, 5)]
    assert len(agree(lambda p: getattr(p, verb)("v", **options), cells)) > 20


@pytest.mark.parametrize("verb", ["as_int", "as_float", "as_decimal", "as_bool"])
@pytest.mark.parametrize("nulls", [(), -999])
def test_columns_that_are_numbers_already(verb, nulls):
    for cells in ([0, 1, 2**53 + 1, -999, None], [0.0, -0.0, 1.0, 2.5, float("nan"), -999.0]):
        assert agree(lambda p: getattr(p, verb)("v", nulls=nulls), cells * 3)


@pytest.mark.parametrize("verb", ["as_date", "as_datetime"])
@pytest.mark.parametrize(
    "formats",
    [
        ["ISO"],
        ["%d/%m/%Y", "%m/%d/%Y"],
        ["ISO", "%Y-%d-%m"],
        ["ISO", "%d/%m/%Y", "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M:%S"],
        ["%Y%m%d", "%d.%m.%Y"],
        ["%Y%m%d", "%d%m%Y"],
    ],
    ids=str,
)
def test_dates(verb, formats):
    choose = random.Random(2).choice
    cells = [None, ""]
    for _ in range(900):
        y = choose(["2024", "2023", "1012", "1900", "9999", "0000", "0999", "24"])
        m, d = (choose(["01", "02", "12", "10", "13", "29", "31", "00", "3"]) for _ in "md")
        day = choose([f"{y}-{m}-{d}", f"{d}/{m}/{y}", f"{d}.{m}.{y}", y + m + d, d + m + y])
        time = choose(["00:00", "23:59", "24:00", "23:59:60", "01:02:03", "01:02:03.5", "1:02"])
        time += choose(["", "", "", "", "Z", "+02:00", ".123456", ".1234567"])
        cells.append(day + choose(["", "", f" {time}", f"T{time}"]))
    add = lambda p: getattr(p, verb)("v", formats=formats, nulls="1900-01-01")  # noqa: E731
    assert len(agree(add, [*cells, "1900-01-01"])) > 5


PATTERN_PIECES = [
    *("a", "a", "b", " ", ".", "é", "[ab]", "[^a]", "[a-c]", "[^\\s,]", "[\\W]", "[\\D]", "\\$"),
    *("\\d", "\\s", "\\w", "\\S", "\\b", "^", "$", "\\Z", "|", "|", "(a|ab)", "(b)", "(a|(b))"),
    *("+", "+", "*", "?", "+?", "{2}", "{,2}", "++", "(?:a|b )", "(?i:a)", "(?=b)", "(a*)", "(|a)"),
]


def test_patterns():
    cells = scrambled([*"aaabb ,1$Aé\n²\u0300\x1c\u00a0\x85٣"], 120, 6)
    series, fast = pl.Series(cells), 0
    for text in dict.fromkeys(scrambled(PATTERN_PIECES, 900, 4)):
        try:
            pattern = re.compile(text)
        except re.error:
            continue
        for repl in ("$1", "", "\\g<0>x", *["<\\1>"] * bool(pattern.groups)):
            if kernel := substitution(pattern, repl):
                fast += 1
                found, unsure = kernel(series)
                doubts = [False] * len(cells) if unsure is None else unsure.to_list()
                for cell, answer, doubt in zip(cells, found.to_list(), doubts, strict=True):
                    assert doubt or answer == pattern.sub(repl, cell), (text, repl, cell)
    assert fast > 300


def test_every_space_is_pythons():
    cells = [f"{chr(code)}a" for code in range(0x3100)]
    for add in (lambda p: p.trim(), lambda p: p.replace_all("v", r"\s", "")):
        found = add(ff.rows(pl.DataFrame({"v": cells}))).to_list()
        assert [row["v"] for row in found] == [cell.strip() for cell in cells]


def test_repeated_cells_keep_their_own_answers_and_reasons():
    cells = ["yes", "No", None, "", "maybe", " t ", "2"] * 20
    assert agree(lambda p: p.as_bool("v"), cells) == [True, False, True] * 20
