"""Awkward files give their expected result, however they are cut."""

import json
from pathlib import Path

import pytest

import fanfold as ff
from tests.support import outcome

FOLDER = Path(__file__).parent / "cases"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def check(name, block_size, executor):
    case = EXPECTED[name]
    pipeline = ff.read(FOLDER / name, block_size=block_size, **case.get("options", {}))
    if executor:
        pipeline = pipeline.spread(lambda p: p, workers=2, executor=executor)
    if "error_mentions" in case:
        with pytest.raises(ff.SourceError) as caught:
            outcome(pipeline)
        assert all(word in str(caught.value) for word in case["error_mentions"])
    else:
        rows, _, stats = outcome(pipeline)
        assert (rows, stats.failed) == (case["rows"], case["failed"]), block_size


@pytest.mark.parametrize("executor", [None, "thread"])
@pytest.mark.parametrize("name", EXPECTED)
def test_at_many_block_sizes(name, executor):
    size = (FOLDER / name).stat().st_size
    for block_size in [None, *(range(1, size + 2) if size < 100 else (1, 29, 64, 500, size))]:
        check(name, block_size, executor)


@pytest.mark.parametrize("name", EXPECTED)
def test_in_processes(name):
    check(name, 13, "process")
