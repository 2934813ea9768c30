"""The CSV reader equals Python's on well-formed files, and itself on all others."""

import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import outcome, text_csv

MANY = settings(max_examples=settings().max_examples * 3)
cells = st.lists(
    st.sampled_from([*'ab ,;"\n\r\\é\0', "\r\n", "x^", "\ufeff", "word" * 30]), max_size=4
).map("".join)
block_sizes = st.sampled_from([None, 1, 5, 17, 40, 150, 10_000])


@st.composite
def tables(draw):
    width = draw(st.integers(1, 4))
    row = st.lists(cells, min_size=width, max_size=width)
    rows = draw(st.lists(row.filter(lambda cells: "".join(cells).strip(" ,;\r\n")), max_size=10))
    return [[f"c{n}" for n in range(width)], *rows]


@MANY
@given(
    tables(),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(",;"),
    st.sampled_from([None, None, "\\"]),
    st.booleans(),
    block_sizes,
)
def test_well_formed_files(table, end, quoting, separator, escape, last_end, block_size):
    dialect = {"delimiter": separator, "escapechar": escape, "doublequote": True}
    lines = []
    for row in table:
        file = io.StringIO()
        csv.writer(file, quoting=quoting, **dialect).writerow(row)
        lines.append(file.getvalue().removesuffix("\r\n"))
    text = end.join(lines) + end * last_end
    reader = csv.reader(io.StringIO(text, newline=""), **dialect)
    want, starts = [], []
    for row in reader:
        want.append(dict(zip(table[0], row, strict=True)))
        starts.append(reader.line_num + 1)

    source = text_csv(text, separator=separator, escape=escape, skip=0, block_size=block_size)
    assert source.to_list() == want[1:]
    _, rejected, _ = outcome(source.filter(lambda row: False))
    assert [row["rejection_line"] for row in rejected] == starts[:-1]


PIECES = [
    b"a",
    b"bc" * 30,
    b",",
    b",",
    b'"',
    b'""',
    b"\n",
    b"\n",
    b"\r",
    b" ",
    b"\xff",
    b'"x,y"',
    b"1,2\n",
]


@MANY
@given(st.lists(st.sampled_from(PIECES), max_size=25), block_sizes.filter(bool), st.integers(1, 3))
def test_any_bytes_read_alike_at_every_block_size(pieces, block_size, width):
    data = b",".join([b"h1", b"h2", b"h3"][:width]) + b"\n" + b"".join(pieces)
    options = {"separator": ",", "skip": 0}
    plain = outcome(text_csv(data, block_size=10**6, **options), debug=True)
    fast = outcome(text_csv(data, block_size=block_size, **options))
    assert fast[:2] == plain[:2]
