"""File rows from folders, and fixed-width lines."""

import datetime as dt
import io
import os
import re
from pathlib import Path

import pytest

import fanfold as ff
from tests.support import outcome

NAMES = ["in/2023/12/c.csv", "in/2024/01/d.txt", "in/B_20240301.CSV", "in/a_20240229.csv"]


@pytest.fixture
def tree():
    for number, name in enumerate([*NAMES, "in/.DS_Store", "in/~$a.csv", "in/.git/e.csv"]):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"n\n{number}\n")
        os.utime(name, (0, dt.datetime(2020, 1, 1 + number).timestamp()))
    Path("in/2023/up").symlink_to("..")


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({}, [0, 1, 2, 3]),
        ({"pattern": "*.csv"}, [0, 2, 3]),
        ({"pattern": re.compile("^[a-c]")}, [0, 3]),
        ({"pattern": "2024/**/*.txt"}, [1]),
        ({"directory_pattern": "2024"}, [1]),
        ({"depth": 1}, [2, 3]),
        ({"modified_after": "2020-01-02", "modified_before": dt.date(2020, 1, 4)}, [1, 2]),
        ({"depth": 1, "date_from_name": "%Y%m%d", "modified_after": "2024-03-01"}, [2]),
        (
            {
                "directory_pattern": "20*",
                "date_from_directory": "%Y/%m",
                "modified_before": "2024-01-01",
            },
            [0],
        ),
    ],
)
def test_which_files(tree, options, chosen):
    assert [str(row["file"]) for row in ff.files("in", **options)] == [NAMES[n] for n in chosen]


def test_a_file_row(tree):
    row = {"file": Path(NAMES[0]), "filename": "c.csv", "size": 4}
    assert ff.files("in/2023/12", NAMES[0]).to_list() == [
        row | {"modified": dt.datetime(2020, 1, 1)}
    ]


def test_a_name_with_no_date_fails(tree):
    rows, bad, _ = outcome(ff.files("in", date_from_name="%Y%m%d"))
    assert (len(rows), [row["rejection_raw"] for row in bad]) == (2, NAMES[:2])


def test_rejections_name_the_file(tree):
    Path(NAMES[2]).write_text("n\nx\n")
    rows, [bad], _ = outcome(ff.files("in").exchange(ff.read).as_int("n"))
    assert rows == [{"n": 0}, {"n": 1}, {"n": 3}]
    assert (bad["rejection_source"], bad["rejection_line"]) == (NAMES[2], 2)


def test_a_missing_folder():
    with pytest.raises(ff.SourceError, match="no folder gone"):
        ff.files("gone").go()


@pytest.mark.parametrize("block_size", [None, 1, 1000])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_fixed_width(block_size, end):
    data = "title\n007Zoë😀 1.50\n\n  8 Bo\x0c\n".replace("\n", end).encode() + b"\xe9"
    columns = {"id": (1, 3), "name": (4, 5), "price": (9, 4)}
    read = ff.fixed_width(io.BytesIO(data), columns, skip=1, block_size=block_size)
    rows, [bad], _ = outcome(read)
    assert [[*row.values()] for row in rows] == [["007", "Zoë😀", "1.50"], ["8", "Bo\x0c", ""]]
    assert bad["rejection_line"] == 5 and "encoding=" in bad["rejection_reason"]


def test_fixed_width_counts_from_one_and_can_keep_padding():
    assert ff.fixed_width(io.BytesIO(b" a b"), {"a": (1, 3)}, strip=False).head() == [{"a": " a "}]
    with pytest.raises(ff.UsageError, match="first character at 1"):
        ff.fixed_width("a.txt", {"a": (0, 3)})


@pytest.mark.parametrize("block_size", [None, 1])
def test_fixed_width_cells_are_not_shifted_by_page_breaks_or_tabs(block_size):
    data = b"007Ann   1.5\r\n\f008B\to   2.5\r\n009Cy\t3.5\r\n010Di\t\r\n\x1a"
    columns = {"id": (1, 3), "name": (4, 5), "price": (9, 4)}
    rows, [bad], _ = outcome(ff.fixed_width(io.BytesIO(data), columns, block_size=block_size))
    assert [(r["id"], r["price"]) for r in rows] == [("007", "1.5"), ("008", "2.5"), ("010", "")]
    assert bad["rejection_line"] == 3 and "tab" in bad["rejection_reason"]
