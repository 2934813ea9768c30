"""Holds a step's result against a plain loop's, and counts the rows that Python ran."""

from contextlib import contextmanager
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
    """The rows that pass, and for each other its line, itself, its category and its error."""
    passed, rejected = [], []
    for line, given in enumerate(rows, 1):
        row = dict(given)
        try:
            result = function(row)
        except Exception as error:
            rejected.append((line, given, "SCRIPT_ERROR", type(error).__name__))
            continue
        if isinstance(result, ff.Reject):
            rejected.append((line, given, result.category.value, None))
        elif kind == "field":
            passed.append(row | {"new": result})
        elif result:
            passed.append(result if kind == "row" else row)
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
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    want, want_rejected = plain(kind, function, rows)
    source = ff.rows(pl.DataFrame(columns), block_size=len(rows))
    with looped() as sizes:
        got, rejected, stats = outcome(ADD[kind](source, function))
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
        assert exactly(one) == exactly(other), note
    assert (len(got), len(found)) == (len(want), len(want_rejected)), note
    assert (stats.steps[1].rows_in, stats.steps[1].rows_out) == (len(rows), len(want)), note
    return min(1, sum(sizes) / len(rows))
