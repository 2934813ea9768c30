"""Exceptions and texts of unusual kinds end as clear errors, and show no secret."""

import json
import os
import sys
import traceback
from pathlib import Path

import polars as pl
import pytest

import fanfold as ff
from tests.support import numbers, outcome

URL = "postgresql://etl:hunter2@db/shop"


def panic(*_):
    raise pl.exceptions.PanicException("boom")


async def async_panic(_):
    return panic()


@pytest.mark.parametrize(
    "step",
    [
        lambda p: p.add_step(panic),
        lambda p: p.add_step(async_panic),
        lambda p: p.add_step(panic, concurrency=2, retries=0),
        lambda p: p.map_batches(panic),
        lambda p: p.sort(key=panic),
        lambda p: p.spread(lambda w: w.filter(panic), workers=1),
    ],
)
def test_a_panic_fails_its_rows(step):
    rows, rejections, _ = outcome(step(numbers(2)))
    assert not rows
    assert ["boom" in row["rejection_reason"] for row in rejections] == [True, True]


def test_a_panic_in_a_sink_names_it():
    with pytest.raises(ff.SinkError, match="boom"):
        numbers(1).save(panic).go()


def test_an_async_sink_that_exits():
    async def leave(_):
        sys.exit(3)

    with pytest.raises(ff.UsageError, match=r"sys.exit\(3\)"):
        numbers(1).save(leave).go()


def noted():
    error = ValueError("no")
    error.add_note(URL)
    return error


@pytest.mark.parametrize("error", [noted(), ExceptionGroup("all", [OSError(URL)])])
def test_no_secret_shows_in_notes_or_groups(error):
    def fail(_):
        raise error

    with pytest.raises(ff.SinkError, match="db/shop") as caught:
        numbers(1).save(fail).go()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("option", ["log", "report", "temp_dir"])
def test_a_url_in_place_of_a_path_shows_no_secret(option):
    with pytest.raises(ff.UsageError, match="a path on this machine") as caught:
        numbers(1).go(**{option: URL})
    assert "hunter2" not in str(caught.value)


def test_a_file_name_that_is_not_utf_8():
    name = os.fsdecode(b"caf\xe9.csv")
    Path(name).write_text("n,m\nx,1\n2,2\n")
    stats = ff.csv(name).as_int("n").save(name).on_rejection("failed.jsonl").go()
    assert json.loads(stats.to_json())["results"][0]["file"] == name
    assert b"caf" in str(stats).encode()
    assert json.loads(Path("failed.jsonl").read_text())["rejection_source"] == name


def test_a_number_too_long_to_print():
    _, [rejection], _ = outcome(ff.rows([{"n": 10**5000}]).as_bool("n"))
    assert "too many digits" in rejection["rejection_reason"]
