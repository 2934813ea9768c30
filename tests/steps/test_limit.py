"""`limit`."""

import itertools

import pytest

import fanfold as ff
from tests.support import outcome, text_csv

TEXT = "n\n" + "".join(f"{n}\n" for n in [1, 2, 3, 4, "bad", 6, 7, 8])


@pytest.mark.parametrize("block_size", [1, 5, None])
@pytest.mark.parametrize("count", [0, 1, 4])
def test_rows_read_ahead_are_neither_counted_nor_failed(count, block_size):
    got = []
    stats = text_csv(TEXT, block_size=block_size).as_int("n").limit(count).save(got.append).go()
    assert got == [{"n": n + 1} for n in range(count)]
    assert (stats.read, stats.loaded, stats.rejected) == (count, count, 0)


def test_ends_an_endless_source_behind_workers():
    endless = ff.rows({"n": n} for n in itertools.count())
    got = endless.spread(lambda p: p, executor="thread", workers=2).limit(3).to_list()
    assert got == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_without_halt_the_rest_is_dropped():
    rows, _, stats = outcome(text_csv(TEXT).limit(3, halt=False))
    assert (len(rows), stats.read, stats.rejections) == (3, 8, {"IGNORE_ROW": 5})


def test_a_limit_above_the_rows_passes_all():
    assert len(text_csv(TEXT).limit(100).to_list()) == 8


def test_steps_after_it_still_finish():
    assert text_csv(TEXT).limit(2).sort("n", descending=True).to_list() == [{"n": "2"}, {"n": "1"}]


@pytest.mark.parametrize(
    "add",
    [lambda p: p.sort("n"), lambda p: p.unique("n", keep="last"), lambda p: p.group_by("n")],
)
def test_rows_that_a_step_has_held_are_accounted_for(add):
    rows, _, stats = outcome(add(text_csv(TEXT)).limit(3))
    assert (len(rows), stats.read, stats.loaded, stats.dropped) == (3, 8, 3, 5)


def test_it_spares_the_steps_between_it_and_a_sort():
    seen = []
    rows = ff.rows([{"n": -n} for n in range(5000)]).sort("n")
    got = rows.add_step(lambda row: seen.append(row) or row).limit(2).to_list()
    assert got == [{"n": -4999}, {"n": -4998}]
    assert len(seen) < 100


@pytest.mark.parametrize("count", [-1, 1.5, "3", True, None])
def test_the_count_is_checked(count):
    with pytest.raises(ff.UsageError, match="whole number"):
        text_csv(TEXT).limit(count)


@pytest.mark.parametrize("count", range(1, 7))
@pytest.mark.parametrize(
    "multiply",
    [
        lambda p: p.inject(lambda row: [row] * 3),
        lambda p: p.join(ff.rows([{"n": str(n // 3)} for n in range(12)]), "n"),
    ],
)
def test_debugging_counts_the_rows_of_one_row_alike(multiply, count):
    def account(**options):
        rows, rejections, stats = outcome(multiply(text_csv(TEXT)).trim().limit(count), **options)
        return rows, rejections, [(step.rows_in, step.rows_out) for step in stats.steps]

    assert account(debug=True) == account()
