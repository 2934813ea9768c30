"""JSON Lines gives the rows of Python's parser, whichever way a block is parsed."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fanfold as ff
from fanfold.sources import json_kernel
from tests.support import exactly, outcome

ODD = ["null", "1", "1.0", "-0", "-0.0", "1e400", "1E2", "NaN", "01", "1.", "true", '"1"', "[1]"]
ODD += [
    str(2**63),
    str(-(2**63)),
    '"\\ud800"',
    '"\\udc00\\ud800"',
    '"\\x"',
    '"\t"',
    '"\udcff"',
    "{}",
]
texts = st.builds(json.dumps, st.text(max_size=4), ensure_ascii=st.booleans())
KINDS = [
    texts,
    st.integers(-(2**64), 2**64).map(str),
    st.floats().map(json.dumps),
    st.from_regex(r"-?[1-9][0-9]{0,24}\.[0-9]{1,24}(e-?[0-9]{1,2})?", fullmatch=True),
    st.booleans().map(json.dumps),
]
keys = st.sampled_from(["a", "b", "A", "", "*", "^a$", "é", "a.b", '"', "\n", "\\"])


@st.composite
def tables(draw):
    """The lines of a table, perhaps with a flaw."""
    columns = draw(st.dictionaries(keys, st.sampled_from(KINDS), min_size=1, max_size=3))
    escaped, space = draw(st.booleans()), draw(st.sampled_from(["", " "]))
    rows = [
        [
            (json.dumps(key, ensure_ascii=escaped), draw(kind | st.just("null")))
            for key, kind in columns.items()
        ]
        for _ in range(draw(st.integers(1, 3)))
    ]
    last, odd = rows[-1], (rows[-1][0][0], draw(st.sampled_from(ODD)))
    flawed = [last, last, last[::-1], last[1:], [*last, odd], [odd, *last[1:]], [odd, *last[1:]]]
    rows = [*rows * draw(st.sampled_from([1, 40])), draw(st.sampled_from(flawed))]
    lines = ["{" + f",{space}".join(f"{k}:{space}{v}" for k, v in row) + "}" for row in rows]
    end = draw(st.sampled_from(["\n", "\n", "\r\n", "\n\n"]))
    return (end.join(lines) + draw(st.sampled_from(["", end]))).encode("utf-8", "surrogateescape")


@settings(max_examples=settings().max_examples * 2)
@given(tables(), st.sampled_from([None, None, ["B", "a", "absent"]]))
def test_columns_give_the_same_keys_types_values_and_lines(data, names):
    source = ff.jsonl(io.BytesIO(data), field_names=names, block_size=10**6)
    pipeline = source.with_origin(line="line")
    assert exactly(outcome(pipeline)[:2]) == exactly(outcome(pipeline, debug=True)[:2])


@pytest.mark.parametrize("escaped", [False, True])
def test_an_everyday_table_is_read_as_columns(escaped):
    rows = [
        {"né": 'a"\n😀', "n": -1, "x": 2.5, "ok": True},
        {"né": None, "n": 0, "x": 1e-7, "ok": None},
    ]
    data = "".join(json.dumps(row, ensure_ascii=escaped) + "\n" for row in rows).encode()
    columns = json_kernel.parse(data)
    assert exactly({name: list(cells) for name, cells in columns.items()}) == exactly(
        {name: [row[name] for row in rows] for name in rows[0]}
    )
