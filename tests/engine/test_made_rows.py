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
    "keep last": lambda p: p.unique("key", "n", keep="last"),
    "branch": lambda p: p.branch(lambda b: sifted(b.exchange(file_of))),
    "exchange or fail": lambda p: p.exchange(lambda row: int(row["n"]) % 3 and file_of(row)),
    "concat": lambda p: p.concat(sifted(file_of({"key": "a", "n": 1}))),
}
#: Where rows share the `order` of the row that they were made of, their rejections come by step.
TYING = re.compile("inject|join|branch|exchange.*(group_by|keep last)")
OUTSIDE = ["concat"]


def chained(pipeline, names):
    for name in names:
        pipeline = STEPS[name](pipeline)
    return pipeline


def account(pipeline, names, **options):
    rows, rejections, stats = outcome(pipeline, **options)
    steps = {step.name: (step.rows_in, step.rows_out, step.rejections) for step in stats.steps}
    if TYING.search(" ".join(names)):
        rejections.sort(key=repr)
    return rows, rejections, steps, stats.read


def check(data, executor):
    names = data.draw(st.lists(st.sampled_from(list(STEPS)), max_size=4), label="steps")
    start = data.draw(st.integers(0, len(names)), label="steps before spread")
    inside = list(takewhile(lambda name: name not in OUTSIDE, names[start:]))
    inside = inside[: len(inside) - data.draw(st.integers(0, 1), label="steps left out")]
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
        # The manual's exception: `by=` parts the rows that were made of one row.
        plan = " ".join([*names[:start], "|", *names[start:]])
        assume(not re.search(r"(inject|join).*\|.*exchange", plan))
    assert account(pipeline, names) == account(pipeline, names, debug=True)


@given(data=st.data())
def test_the_account_under_by_equals_that_of_debug(data):
    check(data, "thread")


@settings(max_examples=settings().max_examples // 30)
@given(data=st.data())
def test_the_account_under_by_equals_that_of_debug_in_processes(data):
    check(data, "process")


@pytest.mark.parametrize(
    "names",
    [
        ["branch"],
        ["inject", "inject", "filter"],
        ["join", "join"],
        ["inject", "filter", "exchange"],
        ["join", "exchange or fail"],
        ["exchange", "group_by", "filter"],
        ["inject", "group_by", "filter"],
        ["join", "exchange", "keep last", "filter"],
        ["group_by", "filter", "group_by", "filter"],
    ],
    ids=", ".join,
)
@pytest.mark.parametrize("workers", [0, 2])
def test_a_limit_counts_the_same_wherever_it_stops(names, workers):
    source = ff.rows([{"key": key, "n": n} for n, key in enumerate("acdcadbc")], block_size=100)
    if workers:
        made = source.spread(
            lambda p: chained(p, names), by="key", workers=workers, executor="thread"
        )
    else:
        made = chained(source, names)
    for count in range(1, 7):
        pipeline = made.limit(count).sort("key")
        assert account(pipeline, names) == account(pipeline, names, debug=True)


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
