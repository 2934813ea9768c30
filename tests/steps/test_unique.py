"""`unique`."""

import random

import polars as pl
import pytest

import fanfold as ff
from fanfold.engine import spill
from fanfold.steps import unique_kernel
from tests.reference import groups as reference
from tests.support import exactly, outcome, text_csv

TEXT = "id,Key\n1,a\n2,b\n3,a\n4,\n5,\n6,A\n7,a\n"
CELLS = ["a", "b", "", "a\x1fb", "\x1f", "b\x1f", None]


@pytest.mark.parametrize(
    ("keep", "ids", "lines", "reason"),
    [("first", "12456", [4, 8], "an earlier row"), ("last", "24567", [2, 4], "a later row")],
)
def test_keeps_one_row_for_each_key_and_all_with_none(keep, ids, lines, reason):
    rows, rejections, stats = outcome(text_csv(TEXT).unique("key", keep=keep))
    assert [row["id"] for row in rows] == list(ids)
    assert [row["rejection_line"] for row in rejections] == lines
    assert rejections[0]["rejection_reason"] == f"{reason} has the same Key"
    step = stats.steps[1]
    assert (step.rows_in, step.rows_out, step.rejections) == (7, 5, {"DUPLICATE": 2})


@pytest.mark.parametrize("seed", range(24))
def test_equals_the_reference_on_columns_in_files_and_in_workers(seed, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setattr(spill, "MEMORY", draw.choice([1, 5000, 1 << 30]))
    names, keep = draw.choice(["a", "ab", "abn"]), draw.choice(["first", "last"])
    rows = [
        {"id": n, "a": draw.choice(CELLS), "b": draw.choice(CELLS), "n": draw.choice([0, 1, None])}
        for n in range(150)
    ]
    turn = slice(None, None, 1 if keep == "last" else -1)
    want = reference.unique_last(*names)(list(enumerate(rows))[turn], lambda *_: None)[turn]
    # Half on Polars and half not: a key must be the same in both forms.
    source = ff.rows(pl.DataFrame(rows), block_size=20)
    source = source.add_step(lambda row: row.copy() if row["id"] > 75 else row)
    if seed % 2:
        source = source.spread(
            lambda p: p.unique(*names, keep=keep), by="a", workers=3, executor="thread"
        )
    got, rejections, _ = outcome(source if seed % 2 else source.unique(*names, keep=keep))
    assert exactly(got) == exactly([row for _, row in want])
    assert len(rejections) == 150 - len(want)


@pytest.mark.parametrize("block_size", [1, 2, None])
def test_whole_rows_are_equal_in_any_key_order(block_size):
    distinct = [{"a": "1", "b": "2"}, {"a": "2", "b": "1"}, {"a": "1", "c": "2"}, {"a": "1"}]
    distinct += [{"a": "1", "b": None}, {"a": [1, {"x": 2}]}, {"a": ""}, {}]
    again = [dict(reversed(row.items())) for row in distinct]
    assert ff.rows(distinct + again, block_size=block_size).unique().to_list() == distinct


def test_values_are_equal_as_in_python_and_all_nans_are():
    values = [1, 1.0, True, "1", 0, False, float("nan"), float("nan"), [1], (1,), [1]]
    got = ff.rows([{"v": value} for value in values]).unique("v").to_list()
    assert exactly([row["v"] for row in got]) == "[1, '1', 0, nan, [1], (1,)]"


def test_each_run_starts_afresh():
    pipeline = ff.rows([{"a": 1}, {"a": 1}]).unique("a")
    assert pipeline.to_list() == pipeline.to_list() == [{"a": 1}]


def test_keep_is_checked():
    with pytest.raises(ff.UsageError, match="first, last"):
        text_csv(TEXT).unique("id", keep="any")


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("names", ["a", "n", "an", "abcd", ""])
@pytest.mark.parametrize("collide", [False, True])
def test_many_blocks_on_columns(keep, names, collide, monkeypatch):
    monkeypatch.setattr(unique_kernel, "ROWS", 100)
    if collide:  # from about the hundredth key on, some that differ share a hash
        hashes = unique_kernel.hashes_of
        monkeypatch.setattr(unique_kernel, "hashes_of", lambda keys: hashes(keys) % 5000)
    draw = random.Random(1)
    rows = [
        {
            "a": draw.choice([None, "", *[f"key {draw.randrange(300)}"] * 9]),
            "n": draw.randrange(n // 3 + 1),
        }
        for n in range(900)
    ]
    rows = [row | {"b": "", "c": "x", "d": str(row["n"] % 3)} for row in rows]
    for row in rows[:600] if names == "abcd" else ():  # which are then joined, up to the first null
        row["a"] = row["a"] or ""
    p = ff.rows(pl.DataFrame(rows), block_size=37).unique(*names, keep=keep)
    p = p.with_origin(source=None, line="line")
    assert (
        outcome(p)[:2]
        == outcome(ff.rows(rows).unique(*names, keep=keep).with_origin(source=None, line="line"))[
            :2
        ]
    )
