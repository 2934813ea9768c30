"""A file for each value holds the bytes that a sink of its own would have written."""

import csv
import gc
import random
import sys
from pathlib import Path

import pytest

import fanfold as ff


@pytest.fixture
def source():
    """("a", "bb") and ("ab", "b") differ, and so do "" and "_empty_", but not as paths."""
    choose = random.Random(1).choice
    with open("in.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["one", "two", "n", "note"])
        for n in range(600):
            one = choose(["a", "ab", "é", "", "_empty_"] if n > 300 else ["a", "é"])
            writer.writerow([one, choose(["b", "bb"]), n, choose(["", 'a "\n" b', "x,\r\n", "y"])])
    return lambda size: ff.csv("in.csv", block_size=size).as_int("n")


def ragged(row):
    return row | {"late": 1} if row["n"] % 250 == 249 else row


STEPS = {
    "columns": lambda p: p,
    "one column": lambda p: p.select("one"),
    "ragged": lambda p: p.add_step(ragged),
    "workers": lambda p: p.spread(lambda w: w, workers=1),
}


@pytest.mark.parametrize(
    ("steps", "suffix", "block_size"),
    [
        *((steps, "csv", 2000) for steps in STEPS),
        *(("columns", suffix, 2000) for suffix in ("json", "jsonl", "csv.gz")),
        ("columns", "csv", None),
    ],
)
def test_each_file_is_as_if_written_alone(source, steps, suffix, block_size, monkeypatch):
    monkeypatch.setattr("fanfold.sinks.split._OPEN", 2)
    monkeypatch.setattr("fanfold.sinks.split._MEMORY", 8000)
    monkeypatch.setattr("fanfold.sinks.waiting._HEAPS", 2)
    pipeline = STEPS[steps](source(block_size))
    template = f"out/{{one}}{'' if steps == 'one column' else '{two}'}.{suffix}"
    files = {}
    for row in pipeline.to_list():
        files.setdefault(template.format(**row | {"one": row["one"] or "_empty_"}), []).append(row)
    results = pipeline.save(template).go().results
    assert [(r["file"], r["rows"]) for r in results] == [(f, len(r)) for f, r in files.items()]
    for path, rows in files.items():
        ff.rows(rows).save(f"alone.{suffix}").go()
        assert Path(path).read_bytes() == Path(f"alone.{suffix}").read_bytes()


def test_memory_does_not_grow_with_the_rows_that_wait(monkeypatch):
    monkeypatch.setattr("fanfold.sinks.split._OPEN", 2)
    monkeypatch.setattr("fanfold.sinks.split._MEMORY", 1)
    monkeypatch.setattr("fanfold.sinks.waiting._HEAPS", 4)
    sizes = []

    def watch(row):
        if row["n"] in (4000, 19_999):
            gc.collect()
            sizes.append(sys.getallocatedblocks())
        return row

    rows = ff.rows([{"n": n, "k": n % 200} for n in range(20_000)], block_size=200)
    results = rows.add_step(watch).save("out/{k}.csv").go().results
    assert [(r["filename"], r["rows"]) for r in results] == [(f"{k}.csv", 100) for k in range(200)]
    assert sizes[1] - sizes[0] < 16_000  # one for each row


def test_a_value_with_two_dots_is_taken_for_no_other():
    assert len(ff.rows([{"k": "a..25"}, {"k": "a%"}]).save("out/{k}.csv").to_list()) == 2


def test_values_that_are_equal_but_spelt_apart_get_a_file_each():
    rows = [{"k": k} for k in (0.0, -0.0, 1, 1.0, True)]
    names = [row["filename"] for row in ff.rows(rows).save("out/{k}.csv").to_list()]
    assert names == ["0.0.csv", "-0.0.csv", "1.csv", "1.0.csv", "true.csv"]
