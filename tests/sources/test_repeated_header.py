"""Files that were joined end to end read as their rows, and each later header is counted."""

from pathlib import Path

import pytest

from tests.support import outcome, text_csv

HEADERS = [
    "id,qty",
    '"id","qty"',
    " id ,id",
    ",qty",
    '"i,d",qty',
    'id,"q\nty"',
    "id,qty,",
    "id,2024",
]


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_repeated_header_is_dropped(header, bom, end):
    tail = "," * header.endswith(",") + end
    part = f"{bom}{header}{end}a,{'x' * 200}{tail}id,b{tail}"
    text, lines = part * 3 + bom + header, part.count("\n")
    want = [(1 + n * lines, "IGNORE_ROW", bom + header) for n in (1, 2, 3)]
    for block_size in (None, 1, 300, 10_000):
        rows, rejected, _ = outcome(text_csv(text, block_size=block_size))
        assert rows == text_csv(part).to_list() * 3
        keys = "rejection_line", "rejection_category", "rejection_raw"
        assert [tuple(map(row.get, keys)) for row in rejected] == want


@pytest.mark.parametrize("block_size", [None, 10_000])
def test_also_where_only_the_header_lacks_the_last_separator(block_size):
    rows = text_csv("\ufeffid,qty\n1,2,\n" * 2, block_size=block_size).to_list()
    assert rows == [{"id": "1", "qty": "2"}] * 2


@pytest.mark.parametrize("block_size", [None, 10_000])
def test_what_only_resembles_the_header_is_a_row(block_size):
    def count(text, **options):
        return len(text_csv(text, block_size=block_size, **options).to_list())

    assert count("id\n1\nid\n") == 2
    assert count("id,qty\n1,2\nid,qty\n", header=False, field_names=["id", "qty"], skip=1) == 2
    assert count("id,qty\n1,2\nid,2\n1,qty\nqty,id\nID,QTY\n") == 5
    assert count("id,qty,at\n1,2,3\nid,qty,3\n", field_names=["id", "qty"]) == 2
    assert count('id,"a\nb"\n1,2\nid,"a\nc"\n') == 2
    assert count(b"id,\xff\n1,2\nid,?\n", encoding_errors="surrogateescape") == 2


@pytest.mark.parametrize("step", ["select", "trim"])
@pytest.mark.parametrize("last", ["c39", '"c\n39"'])
def test_also_where_few_cells_are_parsed(step, last):
    header = ",".join([*(f"c{n}" for n in range(39)), last]) + "\n"
    rows = header.replace("c7", "x").replace(last, "y") * 20
    outputs = []
    for text in (header + rows * 3, f"\ufeff{header}{rows}" * 3):
        stats = getattr(text_csv(text, block_size=100_000), step)("c1").save("out.csv").go()
        outputs.append((Path("out.csv").read_bytes(), stats.loaded, stats.dropped))
    assert outputs == [(outputs[0][0], 60, 0), (outputs[0][0], 60, 2)]
