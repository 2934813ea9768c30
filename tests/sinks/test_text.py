"""The CSV, JSON and JSON Lines sinks."""

import csv
import datetime as dt
import io
import json
import os
from decimal import Decimal
from pathlib import Path

import pytest

import fanfold as ff


def written(rows, block_size=None, **options):
    ff.rows(iter(rows), block_size=block_size).save(ff.sinks.Csv("out.csv", **options)).go()
    return Path("out.csv").read_bytes().decode()


@pytest.mark.parametrize("count", [1, 11_000])
@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("é 00420 ", "é 00420 "),
        ('a,"b"', '"a,""b"""'),
        ("a\rb", '"a\rb"'),
        ("", ""),
        (None, ""),
        (False, "false"),
        (2**70, str(2**70)),
        (0.1 + 0.2, "0.30000000000000004"),
        (1e-7, "1e-07"),
        (1e22, "1e+22"),
        (float("nan"), "nan"),
        (Decimal("1.50"), "1.50"),
        (dt.date(987, 3, 1), "0987-03-01"),
        (dt.datetime(2024, 3, 1, 2, 3), "2024-03-01T02:03:00"),
        ({"k": [1, None]}, '"{""k"":[1,null]}"'),
    ],
)
def test_spelling(value, cell, count):
    lines = written([{"a": value, "b": 1}] * count, count).split("\n")
    assert (lines[0], set(lines[1:-1]), len(lines)) == ("a,b", {f"{cell},1"}, count + 2)


def test_a_lone_empty_cell_is_still_a_row():
    assert written([{"a": ""}, {"a": None}]) == 'a\n""\n""\n'
    assert ff.csv("out.csv").to_list() == [{"a": ""}] * 2


@pytest.mark.parametrize("path", ["out.csv", "out.tsv.gz", "out.csv.zst"])
@pytest.mark.parametrize("block_size", [1, 7, 1000])
def test_a_late_key_is_written(path, block_size):
    rows = [{"a": 'x,\t"\n'}] * 30 + [{"b": "1", "a": ""}, {"c": "2"}]
    ff.rows(iter(rows), block_size=block_size).save(path).go()
    assert ff.read(path).to_list() == [{"a": "", "b": "", "c": ""} | row for row in rows]
    assert os.listdir() == [path]


def test_a_late_key_on_a_stream_is_an_error():
    with pytest.raises(ff.SinkError, match="'b'.*columns="):
        ff.rows(iter([{"a": 1}, {"b": 2}]), block_size=1).save(io.BytesIO()).go()


def test_options():
    rows = [{"a": 1, "b": "x;y", "c": 3}]
    assert written(rows, columns=["b", "a"], separator=";", bom=True) == '\ufeffb;a\n"x;y";1\n'
    with pytest.raises(ff.ColumnError, match="Did you mean 'name'"):
        ff.rows([{"name": 1}]).save(ff.sinks.Csv("out.csv", columns=["nam"])).go()


@pytest.mark.parametrize("count", [1, 3000])
def test_spreadsheet_safe(count):
    risky, safe = ["=1+1", "+a", "-2+3", "@x", "\t=1", " =1"], ["-1.5", -2, "a=b"]
    row = {f"={n}": value for n, value in enumerate(risky + safe)}
    header, first, *_ = csv.reader(
        io.StringIO(written([row] * count, count, spreadsheet_safe=True))
    )
    assert header == [f"'{name}" for name in row]
    assert first == [f"'{text}" for text in risky] + list(map(str, safe))


@pytest.mark.parametrize(("path", "text"), [("a.csv", "id\n"), ("a.json", "[]\n"), ("a.jsonl", "")])
def test_no_rows(path, text):
    ff.csv(io.BytesIO(b"id\n")).save(path).go()
    assert Path(path).read_text() == text


@pytest.mark.parametrize("block_size", [1, 10])
def test_json_keeps_each_rows_keys_and_types(block_size):
    rows = [{"a": 1, "b": "x\ny"}, {"a": 1.0}, {"c": [{"d": None}], "a": 2**70}]
    ff.rows(rows, block_size=block_size).save("a.json", "a.jsonl").go()
    assert repr(json.loads(Path("a.json").read_text())) == repr(rows)
    assert repr(ff.read("a.jsonl").to_list()) == repr(ff.read("a.json").to_list()) == repr(rows)


NO_TEXT = [object(), "text".lower, (n for n in "ab"), lambda: 0]


@pytest.mark.parametrize("path", ["a.json", "a.jsonl"])
def test_json_escapes_half_a_surrogate_pair(path):
    rows = [{"a": "é"}, {"a": ["cut \ud83d"]}]
    ff.rows(rows).save(path).go()
    assert ff.read(path).to_list() == rows


@pytest.mark.parametrize(
    ("path", "value"),
    [("a.csv", "\ud800")]
    + [(f"a.{kind}", value) for kind in ("csv", "json", "jsonl") for value in NO_TEXT],
)
def test_a_value_with_no_text_names_its_row(path, value):
    with pytest.raises(ff.SinkError, match="line 2"):
        ff.rows([{"a": 1}, {"a": value}, {"a": 3}]).save(path).go()
    assert os.listdir() == []


def test_a_text_stream():
    ff.rows([{"a": "é"}]).save(out := io.StringIO()).go()
    assert out.getvalue() == "a\né\n"


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zst"])
def test_compressed_bytes_do_not_depend_on_the_block_size(extension):
    Path("in.csv").write_text("n,text\n" + "".join(f"{n},a{n**3 % 9973}\n" for n in range(60_000)))
    outputs = set()
    for size in (3000, 70_000, None):
        ff.csv("in.csv", block_size=size).save(f"out.csv.{extension}").go()
        outputs.add(Path(f"out.csv.{extension}").read_bytes())
    assert len(outputs) == 1
