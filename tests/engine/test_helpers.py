"""A row is followed into the helpers that it is passed to, so only what they touch is built."""

import sys

import polars as pl
import pytest

import fanfold as ff
from tests.engine.translate.compare import compare

COLUMNS = {"a": list(range(600)), "b": [n % 3 for n in range(600)], "unused": ["x"] * 600}
this = sys.modules[__name__]


def source():
    return ff.rows(pl.DataFrame(COLUMNS), block_size=200)


def how(pipeline):
    return pipeline.explain().splitlines()[-1].partition("row by row, with ")[2].partition(":")[0]


def digits(row):
    return hex(row["a"])


def ratio(scale, row, offset):
    return digits(row) + hex(scale // row["b"] + offset)


def label(row):
    row["label"] = digits(row)
    return row


def sometimes(row):
    if row["b"] == 1:
        return None
    if row["b"] == 2:
        row["two"] = True
    return label(row)


def mark(row):
    row["first"] = hex(1)
    row["second"] = 6 // row["b"]


def replace(row):
    return {"only": digits(row)} if row["b"] else row


def discards(row):
    sometimes(row)
    return row


def rebinds(row):
    row = replace(row)
    row["end"] = 1
    return row


def catches(row):
    try:
        mark(row)
    except ZeroDivisionError:
        row["failed"] = True
    return row


def marks(row):
    mark(row)
    row["third"] = 3
    return row


@pytest.mark.parametrize(
    ("kind", "function", "built"),
    [
        ("field", lambda r: digits(r) + "!", "only a"),
        ("field", lambda r: this.digits(r), "only a"),
        ("test", lambda r: ratio(r["a"] + 1, r, len("ab")), "only a, b"),
        ("row", lambda r: label(r), "only a, label"),
        ("row", lambda r: sometimes(r), "only a, b, label, two"),
        ("row", discards, "only a, b, label, two"),
        ("row", rebinds, "only a, b, end"),
        ("row", catches, "only b, first, second, failed"),
        ("row", marks, "only b, first, second, third"),
        ("field", lambda r: label(r)["unused"], "every column"),
        ("field", lambda r: (lambda row: len(row))(r), "every column"),
        ("field", lambda r: (digits if r["b"] else len)(r), "every column"),
        ("field", lambda r: (len if r["b"] else digits)(r), "every column"),
    ],
)
def test_same_answer_from_fewer_columns(kind, function, built):
    compare(kind, function, COLUMNS)
    add = source().add_step if kind == "row" else lambda f: source().add_field("new", f)
    assert how(add(function)) == built


def test_a_helper_that_is_replaced_between_batches_gets_whole_rows():
    helper, rows = digits, []
    for row in source().add_field("x", lambda r: helper(r)):  # noqa: B023
        rows.append(row["x"])
        helper = len
    assert rows == [*map(hex, range(200)), *[3] * 400]


SWITCHING = """
def helper(row):
    return hex(row["a"])

def function(row):
    if row["a"] == 5:
        switch()
    return helper(row)
"""


def test_a_helper_that_some_function_assigns_to_is_not_followed():
    scope = {}
    exec(SWITCHING + "def switch():\n    global helper\n    helper = len", scope)
    rows = source().add_field("x", scope["function"]).to_list()
    assert [row["x"] for row in rows] == [*map(hex, range(5)), *[3] * 595]


def test_nor_is_one_that_a_closure_assigns_to():
    helper = digits

    def switch(row):
        nonlocal helper
        helper = len if row["a"] % 2 else digits
        return row

    rows = source().add_step(switch).add_field("x", lambda r: helper(r)).to_list()
    assert [row["x"] for row in rows] == [3 if n % 2 else hex(n) for n in range(600)]


def test_a_replacement_that_no_bytecode_shows_ends_the_run():
    scope = {"switch": lambda: scope.update(helper=len)}
    exec(SWITCHING, scope)
    with pytest.raises(ff.UsageError, match="helper was replaced while rows were passing"):
        source().add_field("x", scope["function"]).to_list()
