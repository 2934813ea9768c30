"""Functions on long batches, which go through the loop a slice at a time."""

import math
import random

import anyio
import pytest

import fanfold as ff
from tests.engine.test_same_answer import as_csv, expected
from tests.reference.functions import CASES
from tests.support import exactly, outcome


def long_rows(seed):
    """Runs of like rows, so that some slices are uniform and others are not."""
    generator, rows = random.Random(seed), []
    while len(rows) < 2300:
        words, kinds = (generator.sample(pool, generator.randint(1, 2)) for pool in (WORDS, "abc"))
        for _ in range(generator.choice([16, 40, 2100])):
            cells = {"n": str(generator.randint(-1, 9)), "x": "2", "word": generator.choice(words)}
            rows.append({"id": str(len(rows)), **cells, "kind": generator.choice(kinds)})
    return rows[:2300]


WORDS = ["a", "b", "", "c", "d", "Zoë"]


@pytest.mark.parametrize("seed", range(30))
def test_long_batches_equal_the_reference(seed):
    cases = random.Random(seed).sample(CASES, 1 + seed % 3)
    rows = long_rows(seed)
    file, lines = as_csv(rows)
    pipeline = ff.csv(file, block_size=1 << 20).as_int("n")
    for case in cases:
        pipeline = case.add(pipeline)
    got = []
    stats = pipeline.save(got.append).go(max_errors=math.inf)
    want, rejected = expected(cases, [row | {"n": int(row["n"])} for row in rows], lines)
    assert exactly(got) == exactly(want)
    assert stats.rejected == len(rejected)


def test_an_equal_value_of_another_type_is_a_change():
    def widen(row):
        row.update(n=float(row["n"]))
        return row

    file, _ = as_csv([{"n": "1", "word": "a"}] * 40)
    rows = ff.csv(file, block_size=1000).as_int("n").add_step(widen).to_list()
    assert exactly(rows) == exactly([{"n": 1.0, "word": "a"}] * 40)


def test_a_coroutine_from_a_lambda_is_awaited():
    async def echo(value):
        await anyio.sleep(0)
        return value

    pipeline = (
        ff.rows([{"n": 0}, {"n": 1}])
        .filter(lambda row: echo(row["n"]))
        .add_field("m", lambda row: echo(row["n"] + 1))
        .add_step(lambda row: echo(row | {"done": True}))
    )
    assert pipeline.to_list() == [{"n": 1, "m": 2, "done": True}]


@pytest.mark.parametrize("name", ["__class__", "__dict__", "a b", "copy", "é", "a0", "a1"])
def test_any_name_is_a_key(name):
    rows = [{"id": "1", name: "x"}, {"id": "2", name: "y"}]
    pipeline = ff.csv(as_csv(rows)[0], block_size=1000).add_field("n", lambda row: len(row))
    assert exactly(pipeline.to_list()) == exactly([row | {"n": 2} for row in rows])


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize(
    "before",
    [
        lambda p: p,
        lambda p: p.add_step(lambda row: {"amounts": 1}),
        lambda p: p.add_step(lambda row: row.update(amounts=row.pop("amount", 1)) or row),
    ],
)
@pytest.mark.parametrize("first", ["amount", "amounts"])
def test_a_key_error_offers_only_the_rows_own_keys(size, before, first):
    source = before(ff.rows([{first: 1}, {"amounts": 2}, {"amount": 3}], block_size=size))
    _, rejections, _ = outcome(source.add_field("n", lambda row: row["amount"]))
    reasons = {rejection["rejection_reason"] for rejection in rejections}
    assert reasons == {"KeyError: 'amount'. Did you mean 'amounts'?"}
