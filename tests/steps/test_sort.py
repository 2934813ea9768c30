"""`sort`, in memory and through files."""

import asyncio
import datetime as dt
import os
import random
import signal
import stat
import subprocess
import sys
import threading
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import fanfold as ff
from fanfold.engine import spill
from fanfold.steps import sort
from tests.reference import groups as reference
from tests.support import exactly, outcome, text_csv

POOLS = {
    "text": ["", "a", "B", "é", "\U0001f600", "\uffff", "a\0", "longer than twelve bytes", None],
    "int": [0, -1, 5, 2**63 - 1, None],
    "float": [0.0, -0.0, 1.5, float("nan"), float("inf"), -float("inf"), None],
    "number": [1, 1.0, True, 2**53 + 1, float(2**53), 2**70, Decimal("1.00"), Decimal("NaN"), ""],
    "date": [dt.date(1, 1, 1), dt.date(2024, 2, 29), None, ""],
    "bool": [True, False, None],
    "tuple": [(1, "a"), (1,), (0, "z"), None],
}


def spilled(folder, pid="self"):
    """The modes of the files that a process has open in a folder, even those with no name."""
    modes = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # closed meanwhile
            mode = link.stat().st_mode
            modes += [stat.S_IMODE(mode)] * os.readlink(link).startswith(f"{folder}/")
    return modes


needs_proc = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(spill, "MEMORY", 4000)
    monkeypatch.setattr(sort, "FAN_IN", 4)


@pytest.mark.parametrize("seed", range(60))
def test_equals_the_reference_in_any_memory(seed, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setattr(spill, "MEMORY", draw.choice([1, 3000, 20_000, 1 << 30]))
    monkeypatch.setattr(sort, "FAN_IN", draw.choice([2, 5, 48]))
    monkeypatch.setattr(sort, "_PAGES", draw.choice([4, 64]))
    monkeypatch.setattr(sort, "_MANY", draw.choice([0, 30, 1 << 30]))
    names = draw.sample(list(POOLS), draw.randint(1, 3))
    flags = [draw.random() < 0.5 for _ in names]
    absent = draw.choice([0, 0, 0.02])
    rows = [
        {"id": n} | {k: draw.choice(POOLS[k]) for k in names if draw.random() >= absent}
        for n in range(draw.randrange(120))
    ]
    want = reference.sort(*zip(map(reference.cell, names), flags, strict=True))(
        list(enumerate(rows)), None
    )
    source = ff.rows(rows, block_size=draw.choice([3, 17, None]))
    assert exactly(source.sort(*names, descending=flags).to_list()) == exactly([r for _, r in want])


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("pool", ["text", "float", "bool"])
def test_many_ties_keep_their_order_on_columns(pool, descending, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY", 200_000)
    monkeypatch.setattr(sort, "_MANY", 0)
    monkeypatch.setattr(sort, "_PAGES", 8)
    draw = random.Random(1)
    rows = [{"id": n, "k": draw.choice(POOLS[pool])} for n in range(9000)]
    want = reference.sort((reference.cell("k"), descending))(list(enumerate(rows)), None)
    got = ff.rows(rows, block_size=1000).sort("k", descending=descending).to_list()
    assert [row["id"] for row in got] == [line for line, _ in want]


def test_types_absent_keys_and_origins_survive_the_spill(little_memory):
    class Local(int):
        pass

    zoned = dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2)))
    cells = [1, 1.0, True, Decimal("1.50"), zoned, (1, [2]), {"a": {1}}, b"x", "\ud800", Local(3)]
    rows = [{"n": -n, **({"v": cells[n % 11]} if n % 11 < 10 else {})} for n in range(60)]
    got = ff.rows(rows, block_size=2).sort("n").to_list()
    assert exactly(got) == exactly(rows[::-1])
    assert [type(row.get("v")) for row in got] == [type(row.get("v")) for row in rows[::-1]]

    text = "n\n" + "".join(f"{n}\n" for n in range(60))
    rejected = []
    ordered = text_csv(text, block_size=10).as_int("n").sort("n", descending=True)
    ordered.filter(n=-1).on_rejection(lambda p: p.save(rejected.append), original=True).go()
    found = [(row["n"], row["rejection_line"]) for row in rejected]
    assert found == [(str(n), n + 2) for n in reversed(range(60))]


@needs_proc
def test_spills_are_private_and_go_with_the_run(little_memory, tmp_path):
    (folder := tmp_path / "spill").mkdir()
    modes = []

    def look(row):
        modes.extend(spilled(folder))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rows = ff.rows([{"n": -n} for n in range(200)], block_size=5)
        rows.sort("n").save(look).go(temp_dir=folder)
    assert set(modes) == {0o600}
    assert not spilled(folder) and not os.listdir(folder)


SCRIPT = """
import time, fanfold as ff
from fanfold.engine import spill
spill.MEMORY = 4000
def rows():
    yield from ({"n": -n} for n in range(500))
    print("spilled", flush=True)
    time.sleep(60)
ff.rows(rows, block_size=20).sort("n").save("out.csv").go(temp_dir="spill")
"""


@needs_proc
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_file_is_left_after_a_signal(ending, tmp_path):
    (folder := tmp_path / "spill").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": str(Path(ff.__file__).parent.parent)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"spilled\n"
            assert spilled(folder, process.pid)
        finally:
            process.send_signal(ending)
    assert process.returncode == -ending
    assert not os.listdir(folder) and not (tmp_path / "out.csv").exists()


def test_a_folder_that_cannot_be_written_is_named(little_memory, tmp_path):
    (folder := tmp_path / "spill").mkdir()

    def rows():
        folder.rmdir()
        yield from ({"n": n} for n in range(200))

    with pytest.raises(ff.Error, match=r"sort\(n\) could not keep its rows in .*spill.*temp_dir"):
        ff.rows(rows).sort("n").go(temp_dir=folder)


def test_a_value_that_cannot_spill_is_named(little_memory):
    with pytest.raises(ff.UsageError, match="can't go to disk.*lock"):
        ff.rows([{"n": n, "v": threading.Lock()} for n in range(200)]).sort("n").go()


@pytest.mark.parametrize("block_size", [1, None])
@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([1, None, "two"], ["1 (int)", "'two' (str)"]),
        ([dt.date(2024, 1, 1), dt.datetime(2024, 1, 2)], ["(date)", "(datetime)"]),
        ([dt.time(1), dt.time(2, tzinfo=dt.UTC)], ["time(1, 0)", "time(2, 0, tz"]),
        ([(1, "a"), (1, 2)], ["(1, 'a')", "(1, 2)"]),
        ([{"a": 1}, {"b": 2}], ["{'a': 1}", "{'b': 2}"]),
    ],
)
def test_values_that_cannot_be_compared_are_named(values, shown, block_size, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY", block_size or 1 << 30)
    rows = ff.rows([{"id": n, "qty": v} for n, v in enumerate(values)], block_size=block_size)
    with pytest.raises(ff.UsageError, match="qty holds .* can't be compared") as caught:
        rows.sort("id", "qty").go()
    assert all(text in str(caught.value) for text in shown)


def test_key_takes_cells_or_rows_and_may_be_async():
    async def length(row):
        await asyncio.sleep(0)
        return len(row["w"])

    words = text_csv("id,W\n1,bbb\n2,\n3,Cc\n4,a\n")
    assert [r["W"] for r in words.sort("w", key=str.casefold)] == ["a", "bbb", "Cc", ""]
    renamed = words.rename_fields({"W": "w"})
    assert [row["w"] for row in renamed.sort(key=length)] == ["", "a", "Cc", "bbb"]


def test_a_row_whose_key_raises_fails_alone():
    rows, rejections, stats = outcome(text_csv("n\n10\nx\n9\n").sort("n", key=int))
    assert rows == [{"n": "9"}, {"n": "10"}]
    assert [(r["rejection_line"], r["rejection_category"]) for r in rejections] == [
        (3, "SCRIPT_ERROR")
    ]
    assert (stats.steps[1].rows_in, stats.steps[1].rows_out) == (3, 2)
    with pytest.raises(ValueError, match="invalid literal"):
        text_csv("n\nx\n").sort("n", key=int).go(debug=True)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda p: p.sort(), "needs a column"),
        (lambda p: p.sort("a", "b", descending=[True]), "a list of 2"),
        (lambda p: p.sort("a", descending="a"), "must be True, False"),
        (lambda p: p.sort("a", key="b"), "takes a function"),
        (lambda p: p.sort("bb"), "Did you mean 'b'"),
    ],
)
def test_wrong_calls(add, message):
    with pytest.raises(ff.UsageError, match=message):
        add(text_csv("a,b\n1,2\n")).go()


def test_few_sorted_rows_still_reach_every_worker():
    rows = ff.rows([{"n": -n} for n in range(200)]).sort("n")
    stats = rows.spread(lambda p: p.add_step(dict), workers=2, executor="thread").go()
    assert all(worker.rows for worker in stats.workers)


@pytest.mark.parametrize("frame", [False, True])
@pytest.mark.parametrize(
    ("cells", "remedy"),
    [
        ("9 10 2", "as_int"),
        ("-1 -2", "as_int"),
        ("9.50 10.5", "as_float"),
        ("$999.00 $1,200.00", "as_decimal"),
        ("999,00€ 1.200,00€", "as_decimal"),
        pytest.param("5 " * 600 + "10", "as_int", id="late"),
        ("02/01/2024 01/02/2025", "as_date"),
        ("09 10", None),
        ("9 10 a", None),
        ("2025-01-02 2024-02-01", None),
    ],
)
def test_text_that_would_be_misplaced_is_refused(cells, remedy, frame):
    rows = [{"n": cell} for cell in cells.split()]
    source = ff.rows(pl.DataFrame(rows) if frame else rows, block_size=200)
    if remedy:
        with pytest.raises(ff.UsageError, match=f"{remedy}.*as_text=True"):
            source.sort("n").go()
        assert remedy in outcome(source.group_by(most=ff.max("n")))[1][0]["rejection_reason"]
    for options in [{"as_text": True}, {"key": str}] if remedy else [{}]:
        assert [row["n"] for row in source.sort("n", **options)] == sorted(cells.split())
