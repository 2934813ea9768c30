"""The same answer however it runs, and every row accounted for."""

import csv
import io
import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fanfold as ff
from fanfold.sinks.text import cell_text
from tests.reference import all_cases
from tests.support import exactly

CASES = all_cases()
NUMBERS = [
    *("1", "2", "-3", "0", " 4 ", "+5", "007", "12.0", "2.5", "", "n/a", "1e3", "1e-7", "1_0"),
    *("١٢", "nan", "-inf", "1e999", "-0.0", "9223372036854775808", "1e16", ".5", "5.", "\x1c6"),
]
WORDS = ["a", "b", "", " a ", "Zoë", "x,y", 'say "hi"', "two\nlines", "\x1fz", "\u00a0q"]
OBJECTS = [1, 0, -2, 2.5, 3.0, True, None, 2**70, 2**53 + 1]


def rows_of(numbers, required):
    cells = {"n": numbers, "x": numbers, "word": WORDS, "kind": ["a", "b", "c", ""]}
    cells = {name: st.sampled_from(values) for name, values in cells.items()}
    row = st.fixed_dictionaries(cells) if required else st.fixed_dictionaries({}, optional=cells)
    rows = st.lists(st.one_of(row, st.fixed_dictionaries(cells)), min_size=1, max_size=25)
    return rows.map(lambda found: [{"id": str(n), **row} for n, row in enumerate(found)])


def as_csv(rows):
    """The rows as a file, and the line of each."""
    file, lines = io.StringIO(), []
    writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        lines.append(file.getvalue().count("\n") + 1)
        writer.writerow(row)
    return io.BytesIO(file.getvalue().encode()), lines


def expected(cases, rows, lines):
    rejections = []
    numbered = list(zip(lines, rows, strict=True))
    for case in cases:
        numbered = case.run(numbered, lambda *rejection: rejections.append(rejection))
    return [row for _, row in numbered], rejections


def build(source, cases, spread):
    """Spread the longest run of steps that may be, from `spread["after"]` on."""
    options = dict(spread or {"after": len(cases)})
    start = stop = min(options.pop("after"), len(cases))
    while stop < len(cases) and cases[stop].spreads:
        stop += 1

    def add(pipeline, chosen):
        for case in chosen:
            pipeline = case.add(pipeline)
        return pipeline

    pipeline = add(source, cases[:start])
    if spread:
        pipeline = pipeline.spread(lambda p: add(p, cases[start:stop]), **options)
    return add(pipeline, cases[stop:])


def check(data, executors):
    cases = data.draw(st.lists(st.sampled_from(CASES), max_size=5), label="steps")
    if data.draw(st.booleans(), label="from CSV"):
        rows = data.draw(rows_of(NUMBERS, required=True))
        rows = [{name: row[name] for name in rows[0]} for row in rows]
        file, lines = as_csv(rows)
        source = ff.csv(file, block_size=data.draw(st.sampled_from([None, 1, 60, 200, 10_000])))
    else:
        rows = data.draw(rows_of(NUMBERS + OBJECTS, required=False))
        lines = range(1, len(rows) + 1)
        source = ff.rows(iter(rows), block_size=data.draw(st.sampled_from([None, 1, 3, 100])))
    executor = data.draw(st.sampled_from(executors), label="executor")
    spread = executor and {
        "executor": executor,
        "workers": data.draw(st.integers(1, 3)),
        "after": data.draw(st.integers(0, 2)),
        "by": data.draw(st.sampled_from([None, None, "id"])),
    }
    want, want_rejected = expected(cases, rows, lines)

    got, rejected = [], []
    pipeline = build(source, cases, spread).save(got.append, "out.csv")
    pipeline = pipeline.on_rejection(lambda p: p.save(rejected.append))
    stats = pipeline.go(max_errors=math.inf)

    assert exactly(got) == exactly(want)
    found = [
        (
            r["rejection_line"],
            {k: v for k, v in r.items() if "rejection_" not in k},
            r["rejection_category"],
        )
        for r in rejected
    ]
    assert sorted(map(exactly, found)) == sorted(map(exactly, want_rejected))
    if all(case.spreads for case in cases):
        assert [line for line, _, _ in found] == sorted(line for line, _, _ in found)
    assert (stats.loaded, stats.rejected) == (len(want), len(want_rejected))
    for step in stats.steps:
        if not any(verb in step.name for verb in RESHAPING):
            assert step.rows_in == step.rows_out + sum(step.rejections.values()), step
    if want:
        names = list(dict.fromkeys(key for row in want for key in row))
        plain = io.StringIO()
        cells = [[cell_text(row.get(name)) for name in names] for row in want]
        csv.writer(plain, lineterminator="\n").writerows([names, *cells])
        assert Path("out.csv").read_bytes() == plain.getvalue().encode()


RESHAPING = (
    "inject",
    "exchange",
    "join",
    "group_by",
    "reduce",
    "flatten_window",
    "concat",
    "map_batches",
)


@pytest.mark.parametrize("executor", [None, "thread"])
@given(data=st.data())
def test_steps_equal_the_reference(executor, data):
    check(data, [executor])


@settings(max_examples=settings().max_examples // 6)
@given(data=st.data())
def test_steps_equal_the_reference_in_processes(data):
    check(data, ["process"])
