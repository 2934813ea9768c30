import itertools
from pathlib import Path

import pytest

import fanfold as ff
from tests.support import exactly, outcome, text_csv

OPTIONS = pytest.mark.parametrize("options", [{}, {"rate": 1e6}, {"concurrency": 2}])


def yields(row):
    for copy in range(row["n"]):
        row["copy"] = copy
        yield row


def returns(row):
    return [row | {"copy": copy} for copy in range(row["n"])]


async def yields_later(row):
    for made in yields(row):
        yield made


async def returns_later(row):
    return returns(row)


@OPTIONS
@pytest.mark.parametrize(
    "function",
    [yields, returns, yields_later, returns_later, lambda row: returns_later(row)]
    + [lambda row: yields_later(row), lambda row: ff.rows(returns(row))],
)
def test_every_kind_of_function(function, options):
    source = ff.rows([{"n": 2}, {"n": 0}, {"n": 1}])
    rows, (dropped,), stats = outcome(source.inject(function, **options))
    assert rows == [{"n": 2, "copy": 0}, {"n": 2, "copy": 1}, {"n": 1, "copy": 0}]
    assert (dropped["rejection_category"], dropped["rejection_line"]) == ("IGNORE_ROW", 2)
    assert (stats.steps[1].rows_in, stats.steps[1].rows_out) == (3, 3)


@OPTIONS
@pytest.mark.parametrize(
    ("result", "count", "category"),
    [
        ({"a": 1}, 1, None),
        (None, 0, "IGNORE_ROW"),
        (ff.reject("no"), 0, "REJECTION"),
        ([{"a": 1}, ff.reject("no")], 0, "REJECTION"),
        *((bad, 0, "SCRIPT_ERROR") for bad in ("text", "", 5, [{"a": 1}, 5], [None])),
    ],
)
def test_results(result, count, category, options):
    rows, rejections, _ = outcome(ff.rows([{}]).inject(lambda row: result, **options))
    assert len(rows) == count
    assert [row["rejection_category"] for row in rejections] == [category] * (1 - count)


def breaking(made):
    def breaks(row):
        yield from [row] * (made if row["n"] else 7)
        assert not row["n"]

    return ff.rows([{"n": 0}, {"n": 1}, {"n": 0}], block_size=3).inject(breaks)


@pytest.mark.parametrize("made", [3, 9_999])
def test_a_failure_takes_back_the_rows_that_are_held(made):
    rows, (failed,), stats = outcome(breaking(made))
    assert (len(rows), failed["rejection_line"]) == (14, 2)
    assert (stats.read, stats.steps[1].rows_in, stats.steps[1].rows_out) == (3, 3, 14)


@pytest.mark.parametrize("made", [10_000, 20_005])
def test_a_failure_that_is_too_late_for_that_publishes_nothing(made):
    with pytest.raises(ff.RowError, match="line 2.*AssertionError.*") as caught:
        breaking(made).save("out.csv").on_rejection("bad.csv").go()
    assert caught.value.row == {"n": 1}
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("is_async", [False, True])
def test_an_endless_generator_streams(is_async):
    def endless(row):
        return ({"n": n} for n in itertools.count())

    async def endless_later(row):
        for made in endless(row):
            yield made

    pipeline = ff.rows([{}]).inject(endless_later if is_async else endless).limit(10_002)
    assert pipeline.to_list()[-1] == {"n": 10_001}


def test_made_rows_keep_their_parents_line_and_original():
    pipeline = ff.rows([{"v": "1 2"}, {"v": "3 x"}])
    pipeline = pipeline.inject(lambda row: [{"v": v} for v in row["v"].split()]).as_int("v")
    seen = []
    pipeline.on_rejection(lambda p: p.save(seen.append), original=True).go()
    assert [(row["v"], row["rejection_line"]) for row in seen] == [("3 x", 2)]


def test_a_function_that_forgot_to_return_is_refused():
    def forgetful(row):
        row["x"] = 1

    with pytest.raises(ff.UsageError, match="Return or yield"):
        ff.rows([]).inject(forgetful)


@OPTIONS
@pytest.mark.parametrize("ragged", [False, True])
def test_rows_from_columns_come_out_as_the_function_made_them(ragged, options):
    def made(row):
        changed = row | {"n": float(row["n"])} if row["n"] % 300 == 2 else row
        extra = {"more": None} if ragged and row["n"] > 400 else {}
        return [changed | extra, row][: row["n"] % 3]

    rows = [{"n": n, "s": str(n)} for n in range(700)]
    source = ff.rows(ff.rows(rows).to_polars(), block_size=600)
    expected = [each for row in rows for each in made(row)]
    assert exactly(source.inject(made, **options).to_list()) == exactly(expected)


@OPTIONS
@pytest.mark.parametrize("width", [1, 2])
def test_cells_that_come_as_columns_and_are_left_alone(options, width):
    text = "word,n\n" + "".join(f"w{n},{n % width + 1}\n" for n in range(300))
    source = text_csv(text, block_size=1000).as_int("n")
    want = [made for row in source.to_list() for made in returns(row)]
    frame = source.map_batches(lambda frame: frame)
    assert frame.inject(returns, **options).to_list() == want
    assert frame.add_step(dict, **options).to_list() == source.to_list()
