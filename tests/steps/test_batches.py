"""map_batches, Polars expressions, print_row and the notebook's table."""

import datetime as dt
from decimal import Decimal
from html.parser import HTMLParser

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fanfold as ff
from tests.support import exactly, outcome, text_csv

A, B = pl.col("a"), pl.col("b")
TEN = [{"id": n, "a": n % 3} for n in range(10)]


@pytest.mark.parametrize("source", [list, iter])
def test_size_is_the_most_rows_in_a_batch(source):
    sizes = []
    pipeline = ff.rows(source(TEN)).map_batches(lambda f: sizes.append(len(f)) or f, size=4)
    assert (pipeline.to_list(), max(sizes)) == (TEN, 4)


def test_a_batch_that_raises_fails_each_of_its_rows():
    def picky(frame):
        assert 5 not in frame["id"]
        return frame

    rows, failed, stats = outcome(ff.rows(TEN).map_batches(picky, size=4))
    assert [row["id"] for row in rows] == [0, 1, 2, 3, 8, 9]
    assert [row["rejection_line"] for row in failed] == [5, 6, 7, 8]
    assert stats.failed == 4


async def later(frame):
    return frame.filter(A == 0)


@pytest.mark.parametrize(
    ("function", "count"),
    [(later, 4), (lambda f: f.lazy().filter(A > 5), 0), (lambda f: pl.concat([f, f]), 20)],
)
def test_rows_out_are_counted(function, count):
    step = ff.rows(TEN, block_size=10).map_batches(function).go().steps[-1]
    assert (step.rows_in, step.rows_out) == (10, count)


@pytest.mark.parametrize(
    ("function", "traced"),
    [
        (lambda f: f.with_columns(a=A * 2, b=1), True),
        (lambda f: f.sort("a"), False),
        (lambda f: f.with_columns(c=1).reverse(), False),
        (lambda f: f.filter(pl.col("id") > 2), True),
        (lambda f: f.tail(7).select(pl.col("id").cast(float)), False),
    ],
)
def test_a_line_is_given_only_where_it_is_known(function, traced):
    pipeline = ff.rows(TEN, block_size=10).map_batches(function).filter(lambda r: r["id"] != 7)
    (dropped,) = (r for r in outcome(pipeline)[1] if r.get("id") == 7)
    place = (dropped["rejection_source"], dropped["rejection_line"])
    assert place == (("rows", 8) if traced else ("the batch of map_batches(lambda) from rows", 1))


def test_mixed_cells_pass_through_a_frame_unchanged():
    rows = [{"id": n, "v": v} for n, v in enumerate([1, 2.5, "x", None, 2**70, [1], True])]
    assert exactly(ff.rows(rows, block_size=9).map_batches(lambda f: f).to_list()) == exactly(rows)


@pytest.mark.parametrize("result", [None, [{"a": 1}]])
def test_a_result_that_is_no_frame_is_refused(result):
    with pytest.raises(ff.UsageError, match="must return a Polars frame"):
        ff.rows(TEN).map_batches(lambda frame: result).go()


def test_expressions_filter_and_add():
    source = text_csv("Qty,name\n1,a\n,b\n3,c\n").as_int("qty")
    pipeline = source.filter(pl.col("qty") > 1).add_field("n", pl.col("name").str.len_chars() / 4)
    rows, dropped, _ = outcome(pipeline.add_field("k", pl.lit(7)))
    assert rows == [{"Qty": 3, "name": "c", "n": 0.25, "k": 7}]
    assert [row["rejection_category"] for row in dropped] == ["IGNORE_ROW"] * 2


CELLS = [3, 0, -7, 2**70, 2.5, 3.0, None, "4", "x", "é", "", True, Decimal("1.5"), Decimal("1.25")]
CELLS += [dt.date(2024, 1, 2), ["x"], []]
EXPRESSIONS = [A / 10, A + B, A.fill_null(0), A.cast(pl.Int64), A.str.to_uppercase(), A > 1]
EXPRESSIONS += [pl.coalesce(A, B), pl.when(A.is_null()).then(B).otherwise(A), A.dt.year(), A * 0.1]
EXPRESSIONS += [A.list.len(), pl.concat_str(A, B), A.is_in([3, 0]), A // 3, A == B]


@pytest.mark.filterwarnings("ignore:`is_in` with a collection")
@settings(max_examples=settings().max_examples // 2)
@given(
    st.sampled_from(EXPRESSIONS),
    st.lists(st.sampled_from(CELLS), min_size=1, max_size=3).flatmap(
        lambda few: st.lists(
            st.fixed_dictionaries({"a": st.sampled_from(few), "b": st.sampled_from(few)}),
            min_size=2,
            max_size=8,
        )
    ),
)
def test_an_answer_does_not_depend_on_the_neighbours(expression, rows):
    def answers(size):
        passed, failed, _ = outcome(ff.rows(rows, block_size=size).add_field("c", expression))
        return exactly([passed, [(r["rejection_line"], r["rejection_reason"]) for r in failed]])

    assert answers(1) == answers(100)


def test_one_bad_value_fails_one_row():
    source = ff.rows([{"a": v} for v in ("1", "x", None, "4", "0")], block_size=9)
    rows, rejections, _ = outcome(source.filter(A.cast(pl.Int64) > 0))
    assert rows == [{"a": "1"}, {"a": "4"}]
    assert [r["rejection_category"][0] for r in rejections] == ["S", "I", "I"]
    assert '"x"' in rejections[0]["rejection_reason"]


def test_text_against_a_number_names_the_converter():
    with pytest.raises(ff.RowError, match=r"as_int\('a'\)"):
        text_csv("a\n1\n").filter(A > 0).go()


@pytest.mark.parametrize(
    "expression",
    [A.sum(), A - A.mean(), A.shift(), A.cum_sum(), A.rank(), pl.len(), A.drop_nulls()]
    + [A.sum().over("id"), A.is_duplicated(), A.str.to_date(), A.is_in(A.implode()), A.reverse()]
    + [pl.int_range(pl.len()), A.fill_null(strategy="forward"), A + pl.Series([1, 2])],
    ids=str,
)
def test_an_expression_over_many_rows_is_refused(expression):
    with pytest.raises(ff.UsageError, match="row-wise"):
        ff.rows(TEN).add_field("c", expression)
    with pytest.raises(ff.UsageError, match="row-wise"):
        ff.rows(TEN).filter(expression.is_null())


def test_an_expression_that_only_types_show_to_be_row_wise():
    rows = [{"a": "x", "b": ["x"]}, {"a": "y", "b": ["x"]}]
    assert ff.rows(rows).filter(B.list.contains(A)).to_list() == rows[:1]
    longest = B.list.eval(pl.element().str.len_chars()).list.max()
    assert [row["c"] for row in ff.rows(rows).add_field("c", longest)] == [1, 1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p: p.add_field("c", pl.sum_horizontal(pl.all())), "by name"),
        (lambda p: p.add_field("c", pl.col("a", "id")), "by name"),
        (lambda p: p.add_field("c", pl.col("^a$") + 1), "by name"),
        (lambda p: p.add_field("c", A.map_batches(print, is_elementwise=True)), "function itself"),
        (lambda p: p.add_field("c", A, retries=1), "need a function"),
        (lambda p: p.filter(A + 1), "true or false"),
        (lambda p: p.filter(a=A > 1), "by itself"),
        (lambda p: p.filter(pl.col("idd") > 1), "Did you mean 'id'"),
    ],
)
def test_misuse(build, message):
    with pytest.raises(ff.UsageError, match=message):
        build(ff.rows(TEN)).go()


def test_print_row_escapes_and_passes_on(capsys):
    rows = [{"A": "\x1b[2J", "b": 1}, {"b": 2}]
    assert ff.rows(rows).print_row("a").print_row().to_list() == rows
    lines = capsys.readouterr().out.splitlines()
    assert sorted(lines) == sorted(map(repr, [{"A": "\x1b[2J"}, {}, *rows]))


def parts(html):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(html)
    return tags, texts


def test_the_notebook_table_shows_text_as_text_and_opens_nothing(tmp_path):
    calls, markup = [], "<script>alert(1)</script> &amp;"
    pipeline = ff.rows([{"<b>": markup}] * 30).after(calls.clear).save("out.csv", calls.append)
    tags, texts = parts(pipeline.on_rejection("bad.csv")._repr_html_())
    assert not {"script", "b"} & set(tags)
    assert (texts.count(markup), texts.count("<b>")) == (10, 1)
    assert not calls and not list(tmp_path.iterdir())


def test_the_notebook_table_uses_nothing_up_and_shows_errors():
    pipeline = ff.rows(iter(TEN))
    assert "only once" in pipeline._repr_html_()
    assert pipeline.to_list() == TEN
    tags, texts = parts(ff.rows([{"a": "<img>"}]).as_int("a")._repr_html_())
    assert "img" not in tags and "INVALID_FORMAT" in texts[-1]


@pytest.mark.parametrize("block_size", [1, 4, 10])
@pytest.mark.parametrize(
    "then",
    [lambda f: f, lambda f: f.select("id"), lambda f: f.with_columns(a=-pl.col("a")).reverse()],
)
def test_rows_that_a_function_removes_are_dropped(then, block_size):
    source = ff.rows([{"a": 1 + n % 2, "id": n} for n in range(10)], block_size=block_size)
    thinned = source.map_batches(lambda frame: then(frame.filter(pl.col("id") % 3 > 0)))
    rows, rejections, _ = outcome(thinned.with_origin(line="at"))
    assert [(r["id"], r["rejection_line"]) for r in rejections] == [
        (n, n + 1) for n in (0, 3, 6, 9)
    ]
    assert sorted(row["at"] for row in rows) == [2, 3, 5, 6, 8, 9]


@pytest.mark.parametrize(
    ("function", "cells"),
    [
        (lambda f: f.unique(maintain_order=True), [1, 2]),
        (lambda f: f.select(n=pl.col("a").unique()), [None, None]),
    ],
)
def test_rows_that_are_merged_are_counted_even_if_they_cannot_be_told(function, cells):
    source = ff.rows([{"a": n} for n in (1, 1, 2, 2)], block_size=4)
    _, rejections, stats = outcome(source.map_batches(function))
    assert [row.get("a") for row in rejections] == cells
    assert (stats.loaded, stats.dropped) == (2, 2)
