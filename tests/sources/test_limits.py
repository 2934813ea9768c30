"""Input past a limit of docs/limits.md is refused, under a cap on memory and processor time."""

import gzip
import struct
import zipfile
import zlib
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest
import xlsxwriter
from openpyxl.styles import Font
from python_calamine import CalamineWorkbook

import fanfold as ff
from fanfold.sources.json_document import _is_cut
from tests.support import python

MIB = 1 << 20
CAPPED = """
import resource, sys
from fanfold.cli import main
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
sys.exit(main(sys.argv[1:]))
"""


def refusal(*arguments):
    done = python("-c", CAPPED, *arguments)
    assert done.returncode in (1, 2) and "Traceback" not in done.stderr, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.csv.gz", b""),
        ("a.csv.gz", b"a,b\n1,"),
        ("a.jsonl.gz", b'{"a":"'),
        ("a.json.gz", b'[{"a":"'),
    ],
)
def test_a_line_of_two_gigabytes(name, start):
    Path(name).write_bytes(gzip.compress(start) + gzip.compress(b"x" * MIB) * 2048)
    assert "longer than 64 MiB" in refusal("run", name)


@pytest.mark.parametrize("item", [b"{},", b'[NaN,-Infinity,"\\ud800",{},{},{},{},{},{}],'])
def test_a_json_record_of_countless_small_values(item):
    items = gzip.compress(item * (MIB // len(item)))
    Path("a.json.gz").write_bytes(gzip.compress(b'{"rows":[') + items * 100)
    assert "longer than 64 MiB" in refusal("run", "a.json.gz")


def test_too_many_columns():
    Path("a.csv").write_text("a," * 1_000_000 + "a\n1\n")
    assert "limit of 100,000" in refusal("run", "a.csv")


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("a.json", '{"a":%s}', ["run"]),
        ("a.jsonl", '{"a":%s}', ["run"]),
        ("a.toml", "a=%s", ["ingest", "templates", "--config"]),
    ],
)
def test_deep_nesting(name, text, command):
    Path(name).write_text(text % ("[" * 200_000 + "]" * 200_000))
    assert "nested deeper" in refusal(*command, name)


def test_expansion():
    with (
        zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.csv", "w") as member,
    ):
        member.writelines([bytes(MIB)] * 257)
    assert "past the limit" in refusal("run", "a.zip")
    assert "past the limit" in refusal("run", Path("a.zip").rename("a.xlsx"))


def workbook_with(part, edit):
    """Saves a.xlsx, in which a part has the pieces that `edit` gives for its bytes."""
    with xlsxwriter.Workbook("true.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["a", 1])
    with (
        zipfile.ZipFile("true.xlsx") as true,
        zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name in sorted(true.namelist(), key=part.__eq__):
            with archive.open(name, "w") as member:
                member.writelines(edit(true.read(name)) if name == part else [true.read(name)])


def declare(path, size, checksum=None):
    """Gives a zip file's last member a false size."""
    data = bytearray(Path(path).read_bytes())
    entry = data.rindex(b"PK\1\2")
    struct.pack_into("<I", data, entry + 24, size)
    if checksum is not None:
        struct.pack_into("<I", data, entry + 16, checksum)
    Path(path).write_bytes(data)


SHEET = "xl/worksheets/sheet1.xml"


@pytest.mark.parametrize("part", [SHEET, "xl/sharedStrings.xml", "xl/workbook.xml"])
@pytest.mark.parametrize("lie", ["less", "less, with its checksum", "more"])
def test_a_part_with_a_false_size_never_reaches_calamine(part, lie, monkeypatch):
    workbook_with(part, lambda data: [data, b" " * MIB])
    with zipfile.ZipFile("true.xlsx") as true:
        data = true.read(part)
    checksum = zlib.crc32(data) if "checksum" in lie else None
    declare("a.xlsx", 100 * MIB if lie == "more" else len(data), checksum)
    unread = SimpleNamespace(
        sheets_metadata=CalamineWorkbook.from_path("true.xlsx").sheets_metadata,
        get_sheet_by_name=lambda *_, **__: pytest.fail("loaded"),
    )
    monkeypatch.setattr(
        "fanfold.sources.excel_book._opened",
        lambda *_: unread if part == SHEET else pytest.fail("opened"),
    )
    with pytest.raises(ff.SourceError, match=f"a.xlsx is damaged.*{part}"):
        ff.read("a.xlsx").go()


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
@pytest.mark.parametrize("size", [0, 100, 100 * MIB])
def test_a_zip_member_with_a_false_size(method, size):
    with zipfile.ZipFile("a.zip", "w", method) as archive:
        archive.writestr("a.csv", "a\n" * 1000)
    declare("a.zip", size)
    with pytest.raises(ff.SourceError, match=r"a.zip is damaged.*a\.csv"):
        ff.read("a.zip").go()


@pytest.mark.parametrize("declared", [b"A1", b"A1:A2", b"A1:CL2", b"A1:A1048576"])
@pytest.mark.parametrize("cell", [b'<c r="CL1048576">', b'<c t="n" r="CL1048576">\n '])
def test_a_stray_cell_outside_what_the_sheet_declares(declared, cell):
    stray = b'<row r="1048576">%s<v>1</v></c></row></sheetData>' % cell
    workbook_with(SHEET, lambda x: [x.replace(b"A1:A2", declared).replace(b"</sheetData>", stray)])
    assert "column CL and row 1048576" in refusal("run", "a.xlsx")


@pytest.mark.parametrize(
    ("part", "true", "false"),
    [
        (SHEET, b"A1:A2", b"A1"),
        (SHEET, b"A1:A2", b"A1:XFD1048576"),
        ("xl/sharedStrings.xml", b'uniqueCount="1"', b'uniqueCount="4000000000"'),
    ],
)
def test_a_small_sheet_reads_whatever_it_declares(part, true, false):
    workbook_with(part, lambda data: [false.join(data.split(true, 1)[n] for n in (0, 1))])
    assert python("-c", CAPPED, "run", "a.xlsx").stdout == "a\n1\n"


@pytest.mark.parametrize(("start", "piece"), [(b"", b":c "), (b"", b"<c "), (b"<c", b' r="A1"')])
def test_text_that_looks_like_cells_is_searched_once(start, piece):
    end = b"<!-- %s%s/ --></sheetData>" % (start, piece * 100_000)
    workbook_with(SHEET, lambda x: [x.replace(b"A1:A2", b"A1").replace(b"</sheetData>", end)])
    assert python("-c", CAPPED, "run", "a.xlsx").stdout == "a\n1\n"


@pytest.mark.parametrize("column", ["CL", "XFD"])
def test_a_stray_cell_far_from_the_table(column):
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active.append([1, 2])
    stray = book.active[f"{column}1048576"]
    stray.font = Font(bold=True)
    book.save("a.xlsx")
    assert ff.read("a.xlsx").to_list() == [{"a": 1, "b": 2}]
    stray.value = 1
    book.save("a.xlsx")
    assert f"column {column} and row 1048576" in refusal("run", "a.xlsx")


@pytest.mark.parametrize(
    ("verb", "length", "words"),
    [("as_int", 4301, "too many digits"), ("as_decimal", 101, "too many"), ("as_date", 201, "200")],
)
def test_a_long_value(verb, length, words):
    with pytest.raises(ff.RowError, match=words):
        getattr(ff.rows([{"v": "1" * length}]), verb)("v").go()


def test_a_long_json_record_is_never_built_wherever_it_is_cut():
    text = '{"rows":[[NaN,-Infinity,Infinity,"\\ud800\\n",true,false,null,-1.5e+3,{"a":1}]]}'
    assert [end for end in range(1, len(text) + 1) if not _is_cut(text[:end])] == [len(text)]
