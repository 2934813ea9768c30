"""Workbooks, read and written. openpyxl and xlwt stand for other programs."""

import datetime as dt
import io
import itertools
import os
import zipfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
import xlwt
from msoffcrypto.format.ooxml import OOXMLFile

import fanfold as ff
from fanfold.sinks import excel
from fanfold.sources import expansion
from tests.support import exactly, outcome

TABLE = [{"id": 1, "name": "Ann"}, {"id": 2, "name": "Bo"}]
ROWS = [["id", "name"], [1, "Ann"], [2, "Bo"]]


def book(rows=ROWS, **more):
    made = openpyxl.Workbook()
    for title, each in {None: rows, **more}.items():
        sheet = made.create_sheet(title) if title else made.active
        for row in each:
            sheet.append(row)
    made.save("a.xlsx")
    return "a.xlsx"


def test_cells_keep_their_types():
    cells = [7, 1.5, "007", True, None, dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 2, 3), 1e20]
    [row] = ff.read(book([list("abcdefgh"), cells]))
    assert exactly(list(row.values())) == exactly(cells)


@pytest.mark.parametrize(
    "rows",
    [
        [["Staff"], *ROWS],
        [[], ["Staff"], ["March"], [], *ROWS],
        [[None, *row] for row in [[], *ROWS]],
        [["Staff"], [], *[[None, *row] for row in ROWS]],
        [[" id ", "name"], ROWS[1], [], [" "], ROWS[2]],
    ],
)
def test_one_table_as_people_lay_it_out(rows):
    assert ff.excel(book(rows)).to_list() == TABLE


def test_a_doubtful_title_names_skip():
    with pytest.raises(ff.SourceError, match="skip=1.*skip=0"):
        ff.excel(book([["id"], [1, "late"]])).go()
    assert ff.excel("a.xlsx", skip=0).to_list() == [{"id": 1, "column_2": "late"}]


def test_field_names():
    assert ff.excel(book(), field_names=["NAME", "x"]).head(1) == [{"NAME": "Ann", "x": None}]
    assert ff.excel("a.xlsx", skip=2, header=False, field_names=["n"]).to_list() == [{"n": 2}]


def test_an_error_cell_fails_its_row():
    rows, bad, _ = outcome(ff.excel(book([[], *ROWS[:2], [3, "#N/A"], ["#REF!", "x"], ROWS[2]])))
    assert rows == TABLE and [row["rejection_line"] for row in bad] == [4, 5]
    assert "name holds the error #N/A" in bad[0]["rejection_reason"]


def test_a_formula_without_a_result_fails_its_row():
    rows = [[None, *row] for row in [[], *ROWS[:2], [3, "=B4*2"], ROWS[2]]]
    book(Sums=[*rows, [], ["=1"], [None, None, None, "=2"]], Only=[[], [None, "=1"]])
    assert ff.excel("a.xlsx").to_list() == TABLE
    good, bad, _ = outcome(ff.excel("a.xlsx", "Sums"))
    assert [{"id": row["id"], "name": row["name"]} for row in good] == TABLE
    assert [row["rejection_line"] for row in bad] == [4, 7, 8]
    assert "name holds a formula that was saved without" in bad[0]["rejection_reason"]
    assert len(outcome(ff.excel("a.xlsx", "Only", header=False, field_names=["a"]))[1]) == 1


@pytest.mark.parametrize(
    ("cell", "failed"),
    [
        ("<c><f>1</f></c>", 1),
        ('<c><f t="shared" si="0"/><v/></c>', 1),
        ('<c t="str"><f>1</f>\n</c>', 1),
        ('<c t="str"><f>""</f><v></v></c>', 0),
        ("<c><f>1-1</f><v>0</v></c>", 0),
    ],
)
def test_formulas_as_other_programs_save_them(cell, failed):
    with (
        zipfile.ZipFile(book([["id", "x"], [1, 77]])) as old,
        zipfile.ZipFile("b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(b'<c r="B2" t="n"><v>77</v></c>', cell.encode())
            )
    good, bad, _ = outcome(ff.excel("b.xlsx"))
    assert (len(good), len(bad)) == (1 - failed, failed)


def test_a_date_before_1900_fails_its_row():
    rows = [["born", "sum"], [dt.time(0), -1], [dt.date(1850, 1, 2), 2], [dt.time(6), -3.5]]
    good, [bad], _ = outcome(ff.excel(book([[], *[[None, *row] for row in rows]])))
    assert [list(row.values()) for row in good] == [rows[1], rows[3]]
    assert bad["rejection_line"] == 4 and "born holds a date before" in bad["rejection_reason"]


def test_sheets():
    book(Late=[["Name"], ["Cy"]], Empty=[])
    assert ff.excel("a.xlsx", "late").head() == ff.excel("a.xlsx", 2).head() == [{"Name": "Cy"}]
    assert ff.excel("a.xlsx", "*").to_list() == [*TABLE, {"name": "Cy"}]
    with pytest.raises(ff.SourceError, match="'Sheet', 'Late', 'Empty'"):
        ff.excel("a.xlsx", "March").go()


def xls():
    old = xlwt.Workbook()
    sheet = old.add_sheet("one")
    for number, row in enumerate(ROWS):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    old.save("a.xls")
    return "a.xls"


def test_xls():
    assert exactly(ff.read(xls()).to_list()) == exactly(TABLE)


def test_passwords():
    with (
        open(book([*ROWS, *[[n, "x"] for n in range(300)]]), "rb") as f,
        open("b.xlsx", "wb") as out,
    ):
        OOXMLFile(f).encrypt("sesame", out)
    assert ff.excel("b.xlsx", password="sesame").head(2) == TABLE
    for password, words in [(None, "password="), ("barley", "password for b.xlsx is wrong")]:
        with pytest.raises(ff.SourceError, match=words):
            ff.excel("b.xlsx", password=password).go()


@pytest.mark.parametrize("make", [book, xls])
@pytest.mark.parametrize("keep", [0, 2, 900, -600])
def test_a_truncated_workbook_leaves_the_old_output(make, keep):
    path = Path(make())
    path.write_bytes(path.read_bytes()[:keep])
    Path("out.csv").write_text("old")
    with pytest.raises(ff.SourceError, match="cut short"):
        ff.read(path).save("out.csv").go()
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("change", [(b">Ann<", b">Amy<"), (b"<v>2<", b"<v>3<")])
def test_a_changed_byte_is_noticed(change):
    with zipfile.ZipFile(book()) as packed, zipfile.ZipFile(data := io.BytesIO(), "w") as stored:
        for name in packed.namelist():
            stored.writestr(name, packed.read(name))
    assert ff.excel(io.BytesIO(data.getvalue())).to_list() == TABLE
    with pytest.raises(ff.SourceError, match="damaged"):
        ff.excel(io.BytesIO(data.getvalue().replace(*change))).go()


def test_a_workbook_that_expands_too_far(monkeypatch):
    monkeypatch.setattr(expansion, "_ALWAYS", 0)
    monkeypatch.setattr(expansion, "_RATIO", 1)
    with pytest.raises(ff.SourceError, match="past the limit"):
        ff.excel(book()).go()


def test_what_is_written_reads_back():
    same = ["=1+1", "http://a.example", "<r>&</r>", " é\x01\r\n", "007", 0.1 + 0.2, 3, False]
    same += [dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 2, 3), dt.time(4, 5), dt.timedelta(2)]
    changed = {10**16: str(10**16), Decimal("1.50"): 1.5, dt.date(1850, 1, 1): "1850-01-01"}
    changed |= {float("inf"): "inf", (1, 2): "[1,2]"}
    rows = [{"a": value} for value in [*same, *changed]] + [{"late": 1}]
    ff.rows(iter(rows), block_size=2).save("a.xlsx").go()
    *back, last = ff.read("a.xlsx")
    assert exactly([row["a"] for row in back]) == exactly([*same, *changed.values()])
    assert last == {"a": None, "late": 1}
    sheet = openpyxl.load_workbook("a.xlsx").active
    assert sheet["A1"].font.b and sheet.freeze_panes == "A2"
    assert sheet["A2"].data_type == "s" and sheet["A3"].hyperlink is None
    ff.rows(rows).save(ff.sinks.Excel(again := io.BytesIO())).go()
    assert again.getvalue() == Path("a.xlsx").read_bytes()


def test_text_that_looks_like_the_escapes_or_tags_of_a_workbook():
    bits = ["_", "_x0041", "x005F_", "_x000d_", "\x01", "\r", "é", "<r>", "</r>", "&lt;"]
    texts = list(map("".join, itertools.product(bits, repeat=3)))
    texts += ["_x0041_x0042_", "_x0041" * 5000 + "_", "_x0041\ufffe", "\uffff", "_x4E2D_"]
    name = "_x0041_x0042_"
    ff.rows([{name: text, "n": 1} for text in texts]).save("a.xlsx").go()
    assert [row[name] for row in ff.read("a.xlsx")] == texts


@pytest.mark.parametrize("value", ["x" * 32_768, "😀" * 16_384, "\ud800", object()], ids=range(4))
def test_a_value_that_fits_no_cell_names_its_row(value):
    with pytest.raises(ff.SinkError, match="line 2: a can't go in a cell"):
        ff.rows([{"a": 1}, {"a": value}]).save("a.xlsx").go()
    assert os.listdir() == []


def test_the_end_of_a_day_stays_in_that_day():
    ends = [dt.time.max, dt.datetime.max, dt.datetime.combine(dt.date(2024, 3, 1), dt.time.max)]
    ff.rows([{"a": end} for end in ends]).save("a.xlsx").go()
    assert [row["a"] for row in ff.read("a.xlsx")] == [e.replace(microsecond=999_000) for e in ends]


@pytest.mark.parametrize("title", ["", "a/b", "'a", "x" * 32, "a\x01"])
def test_a_title_that_no_sheet_can_have(title):
    with pytest.raises(ff.UsageError, match="sheet="):
        ff.sinks.Excel("a.xlsx", sheet=title)


def test_too_many_rows(monkeypatch):
    monkeypatch.setattr(excel, "MOST_ROWS", 1)
    with pytest.raises(ff.SinkError, match="rows that a sheet holds"):
        ff.rows(TABLE).save("a.xlsx").go()
