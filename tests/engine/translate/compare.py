"""Holds a step's result against a plain loop's, and counts the rows that Python ran."""

from contextlib import contextmanager
from itertools import pairwise
from unittest import mock

import polars as pl

import fanfold as ff
from fanfold.engine.rowloop import RowLoop
from tests.support import exactly, outcome

ADD = {
    "field": lambda p, function: p.add_field("new", function),
    "test": lambda p, function: p.filter(function),
    "row": lambda p, function: p.add_step(function),
}


def plain(kind, function, rows):
    """Of rows by line: those that pass, and each other's line, self, category and error."""
    passed, rejected = {}, []
    for line, given in rows.items():
        row = dict(given)
        try:
            result = function(row)
        except Exception as error:
            rejected.append((line, given, "SCRIPT_ERROR", type(error).__name__))
            continue
        if isinstance(result, ff.Reject):
            rejected.append((line, given, result.category.value, None))
        elif kind == "field":
            passed[line] = row | {"new": result}
        elif kind == "row" and not isinstance(result, dict | None):
            rejected.append((line, given, "SCRIPT_ERROR", None))
        elif result is not None if kind == "row" else result:
            passed[line] = result if kind == "row" else row
        else:
            rejected.append((line, given, "IGNORE_ROW", None))
    return passed, rejected


@contextmanager
def looped():
    """Lists the sizes of the batches that go through real functions, on any thread."""
    sizes, apply = [], RowLoop.apply

    def counted(self, batch, ledger):
        sizes.append(len(batch))
        return apply(self, batch, ledger)

    with mock.patch.object(RowLoop, "apply", counted):
        yield sizes


def compare(kind, function, columns, note=""):
    """Assert the same values, types, keys and rejections. Gives the share that Python ran."""
    return compare_chain([(kind, function)], columns, note)


def compare_chain(steps, columns, note=""):
    """The same, for several neighbouring steps."""
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    pipeline = ff.rows(pl.DataFrame(columns), block_size=len(rows))
    passed, want_rejected, counts = dict(enumerate(rows, 1)), [], [len(rows)]
    for kind, function in steps:
        pipeline = ADD[kind](pipeline, function)
        passed, rejected = plain(kind, function, passed)
        want_rejected = sorted(want_rejected + rejected)
        counts.append(len(passed))
    want = list(passed.values())
    with looped() as sizes:
        got, rejected, stats = outcome(pipeline)
    found = [
        (
            row["rejection_line"],
            {name: value for name, value in row.items() if not name.startswith("rejection_")},
            row["rejection_category"],
            row["rejection_reason"].partition(":")[0] if row["rejection_exception"] else None,
        )
        for row in rejected
    ]
    for one, other in zip([*found, *got], [*want_rejected, *want], strict=False):
        assert exactly(one) == exactly(other), f"got {one}, expected {other}\n{note}"
    assert (len(got), len(found)) == (len(want), len(want_rejected)), note
    tallies = [(step.rows_in, step.rows_out) for step in stats.steps[1 : len(counts)]]
    assert tallies == list(pairwise(counts)), note
    return min(1, sum(sizes) / len(rows))
