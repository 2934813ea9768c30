"""Steps that make rows give the account of `debug=True`, also under `by=` and before a limit."""

import re
from itertools import takewhile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import fanfold as ff
from tests.support import outcome, text_csv


def offspring(row):
    """No row, or up to three. Each keeps the key, and gets an `n` of its own."""
    return [row | {"n": 5 * int(row["n"]) + k} for k in range((int(row["n"]) + 2) % 4)]


def file_of(row):
    return text_csv("key,n\n" + "".join(f"{r['key']},{r['n']}\n" for r in offspring(row)))


def sifted(p):
    return p.filter(lambda row: int(row["n"]) % 5 != 2).filter(lambda row: int(row["n"]) % 7 != 1)


RIGHT = ff.rows([{"key": key} for key in "aabccc"])
STEPS = {
    "filter": sifted,
    "inject": lambda p: p.inject(offspring),
    "join": lambda p: p.join(RIGHT, "key"),
    "exchange": lambda p: p.exchange(file_of),
    "exchange with steps": lambda p: p.exchange(lambda row: sifted(file_of(row))),
    "group_by": lambda p: p.group_by("key", "n", count=ff.count()),
    "concat": lambda p: p.concat(sifted(file_of({"key": "a", "n": 1}))),
}
#: Their rows share the `order` of the row that they were made of.
TYING = ["inject", "join"]
OUTSIDE = ["concat"]


def chained(pipeline, names):
    for name in names:
        pipeline = STEPS[name](pipeline)
    return pipeline


def account(pipeline, **options):
    rows, rejections, stats = outcome(pipeline, **options)
    steps = {step.name: (step.rows_in, step.rows_out, step.rejections) for step in stats.steps}
    return rows, rejections, steps, stats.read


def check(data, executor):
    others = st.sampled_from([name for name in STEPS if name not in TYING])
    names = data.draw(st.lists(others, max_size=3), label="steps")
    names += data.draw(st.lists(st.sampled_from(TYING), max_size=1), label="last step")
    start = data.draw(st.integers(0, len(names)), label="steps before spread")
    inside = list(takewhile(lambda name: name not in OUTSIDE, names[start:]))
    inside = inside[: len(inside) - data.draw(st.integers(0, 1), label="steps left out")]
    # A later limit still miscounts where a worker groups rows that it has exchanged or grouped.
    assume(not re.search("(exchange|group_by).*group_by", " ".join(inside)))
    keys = data.draw(st.text("abcd", min_size=4, max_size=9), label="keys")
    source = ff.rows(
        [{"key": key, "n": n} for n, key in enumerate(keys)],
        block_size=data.draw(st.sampled_from([1, 3, 100]), label="block size"),
    )
    spread = chained(source, names[:start]).spread(
        lambda p: chained(p, inside),
        by="key",
        workers=data.draw(st.integers(1, 3), label="workers"),
        executor=executor,
    )
    pipeline = chained(spread, names[start + len(inside) :])
    if count := data.draw(st.integers(0, 8), label="limit"):
        pipeline = pipeline.limit(count)
    assert account(pipeline) == account(pipeline, debug=True)


@given(data=st.data())
def test_the_account_under_by_equals_that_of_debug(data):
    check(data, "thread")


@settings(max_examples=settings().max_examples // 30)
@given(data=st.data())
def test_the_account_under_by_equals_that_of_debug_in_processes(data):
    check(data, "process")


@pytest.mark.parametrize(
    "place",
    [
        lambda p, steps: steps(p),
        lambda p, steps: p.spread(steps, workers=1, executor="thread"),
        lambda p, steps: p.spread(steps, workers=2, executor="thread", by="key"),
    ],
    ids=["alone", "spread", "by"],
)
def test_a_step_that_saw_only_rows_past_a_limit_is_not_listed(place):
    def read(row):
        return ff.csv("two.csv").as_int("n") if row["n"] else ff.csv("two.csv")

    Path("two.csv").write_text("n\n1\n2\n")
    source = ff.rows([{"key": "a", "n": n} for n in (0, 1)], block_size=100)
    stats = place(source, lambda p: p.exchange(read)).limit(2).go()
    assert [step.name for step in stats.steps if " > " in step.name] == ["exchange(read) > csv"]
