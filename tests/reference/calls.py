"""References for inject, slow calls, batches, expressions and print_row."""

import polars as pl

import fanfold as ff
from tests.reference import Case, Rejected, by_row


def letters(row):
    if row.get("kind") == "c":
        yield ff.reject("no c")
    for letter in row["word"][:2]:
        row["word"] = letter
        yield row
    assert row.get("kind") != "b"


def injected(numbered, reject):
    passed = []
    for line, row in numbered:
        if row.get("kind") == "c":
            reject(line, row, "REJECTION")
        elif type(row.get("word")) is not str or row.get("kind") == "b":
            reject(line, row, "SCRIPT_ERROR")
        elif not row["word"]:
            reject(line, row, "IGNORE_ROW")
        else:
            passed += [(line, row | {"word": letter}) for letter in row["word"][:2]]
    return passed


def doubled(row):
    row["x"] = row["n"] * 2
    return None if row["kind"] == "c" else row


async def doubled_later(row):
    return doubled(row)


def doubled_reference(row):
    if doubled(row) is None:
        raise Rejected("IGNORE_ROW")
    return row


def keep(test):
    def reference(row):
        if not test(row):
            raise Rejected("IGNORE_ROW")
        return row

    return by_row(reference)


async def has_word(row):
    return row["word"]


def with_columns(p):
    """An expression may name only columns that some row can have."""
    return p.add_step(lambda row: {**row})


CASES = [
    Case("inject", lambda p: p.inject(letters), injected),
    Case("inject on threads", lambda p: p.inject(letters, concurrency=3), injected),
    Case("async step", lambda p: p.add_step(doubled_later), by_row(doubled_reference)),
    Case("step with a rate", lambda p: p.add_step(doubled, rate=1e6), by_row(doubled_reference)),
    Case(
        "concurrent field",
        lambda p: p.add_field("x", lambda row: row["n"] * 2, concurrency=2, timeout=60),
        by_row(lambda row: row | {"x": row["n"] * 2}),
    ),
    Case("async filter", lambda p: p.filter(has_word), keep(lambda row: row["word"])),
    Case(
        "map_batches",
        lambda p: p.map_batches(lambda frame: frame, size=1),
        by_row(lambda row: row),
    ),
    Case(
        "expression field",
        lambda p: with_columns(p).add_field("x", pl.col("n")),
        by_row(lambda row: row | {"x": row.get("n")}),
    ),
    Case(
        "expression filter",
        lambda p: with_columns(p).filter(pl.col("n").is_not_null()),
        keep(lambda row: row.get("n") is not None),
    ),
    Case("print_row", lambda p: p.print_row(), by_row(lambda row: row)),
]
