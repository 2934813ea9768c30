"""Files that could be read as something else than they hold are refused, or remarked on."""

import csv
import io
from pathlib import Path

import openpyxl
import pytest

import fanfold as ff
from tests.support import outcome, text_csv

TABLE = "day,amount,text\n2024-01-01,5,rent\n2024-01-02,7,food\n"


@pytest.fixture(params=["csv", "xlsx"])
def saved(request):
    def save(text):
        path = f"a.{request.param}"
        if request.param == "csv":
            Path(path).write_text(text)
        else:
            book = openpyxl.Workbook()
            for row in csv.reader(io.StringIO(text)):
                book.active.append([cell or None for cell in row])
            book.save(path)
        return path

    return save


@pytest.mark.parametrize(
    "above",
    [
        "Account:,12345,\nPeriod:,March,\n,,\n",
        "Account,Main\nPeriod,March\n\n",
        "Sales,,2024-03-01\n,,\n",
        "Account:,Main,EUR\n\n",
        "Account:,Main\n",
        "Period,March,\n",
        "Statement\nAccount,Main,\nOwner,Ann,\n,,\n",
    ],
)
def test_lines_above_the_header_never_become_it(saved, above):
    path, skip = saved(above + TABLE), above.count("\n")
    with pytest.raises(ff.SourceError, match=f"set skip={skip}\\b"):
        ff.read(path).go()
    assert ff.read(path, skip=skip).to_list() == text_csv(TABLE).to_list()


@pytest.mark.parametrize("above", [",Sales,\n,,\n", ",Sales,\n"])
def test_a_centred_title_never_becomes_the_header(above):
    with pytest.raises(ff.SourceError, match="set skip="):
        text_csv(above + TABLE).go()


@pytest.mark.parametrize(
    ("text", "separator", "skip"),
    [
        ("Sales, by region\ncity;name\nOslo;Roy, Bo\n", ";", 1),
        ("From;2024-01-01\n\nnote;city;total, EUR\nlate, but whole;Oslo;7.25\n", ";", 2),
        ("Sales\nAccount:;12345\nday;path;id\n2023-12-01;a;1\n", ";", 2),
        ('Sales\nAccount:, 12345\npath, name, id\na, "Lee, Ann", 1\n', ", ", 2),
        ("Sales, by region\ntotal, EUR|city\n7.25|Rome\n", "|", 1),
        ("note\n\nyes; twice\n", ",", 0),
        ("Sales,\nname,city,\nAnn,Oslo,\n", ",", 1),
        ("Sales,,\nFrom,2024-01-01,\nname,city,note\nAnn,Oslo,x\n", ",", 2),
        ("Period: 1,2,3\nnet;total, EUR\n1,50;13,000.00\n", ";", 1),
        ("tags\nred;blue\n", ",", 0),
        ("path\nhome|toys\n", ",", 0),
    ],
)
def test_a_separator_in_a_title_or_in_cells_is_never_taken_silently(text, separator, skip):
    with pytest.raises(ff.SourceError, match="skip=|separator="):
        text_csv(text).go()
    assert text_csv(text, separator=separator, skip=skip).go().read == 1


def test_a_padded_title_shows_the_separator():
    [row] = text_csv("Sales, by region\t\n\t\nnote\ttotal, EUR\nfine\t7,25\n")
    assert row == {"note": "fine", "total, EUR": "7,25"}


def test_a_damaged_row_neither_adds_a_column_nor_hides_the_header():
    rows = "1,Ann,\nx,x,x,x,x\n" + "2,Bo,\n" * 4
    assert outcome(text_csv("id,name,\n" + rows))[0][0] == {"id": "1", "name": "Ann"}
    with pytest.raises(ff.SourceError, match="set skip=1"):
        text_csv("Account:,Main\nid,name,note\n" + rows).go()


def test_the_upper_of_two_header_rows_is_not_taken_alone(saved):
    with pytest.raises(ff.SourceError, match="set skip=1"):
        ff.read(saved("Who,,What,\nid,name,item,qty\n1,Ann,nut,3\n2,Bo,bolt,4\n")).go()


@pytest.mark.parametrize(
    "text", ["1,Ann\n2,Bo\n", "Ann,3.5\nBo,-4.25\n", "2024-01-01,rent\n2024-01-02,food\n"]
)
def test_a_first_row_is_not_lost_as_the_header(saved, text):
    path = saved(text)
    with pytest.raises(ff.SourceError, match="header=False"):
        ff.read(path).go()
    assert ff.read(path, header=False, field_names=["a", "b"]).go().read == 2
    assert ff.read(path, skip=0).go().read == 1


@pytest.mark.parametrize(
    "header",
    ["land,2024,2023", "land,2024-01,2024-02", "land,2024-01-31,2024-02-29", ",0,1", "size,38,40"],
)
def test_numbers_may_label_columns(saved, header):
    assert ff.read(saved(f"{header}\nDE,1,2\nFR,3,4\n")).go().read == 2


@pytest.mark.parametrize(
    "text",
    [",a,b\nx,y,z\nw,1,2\nv,3,4\n", ",a,b\n\nx,y,t\n\nw,z,s\n\nv,u,r\n", "a,b\nx,y\n\nw,z\nv,u\n"],
)
def test_gaps_and_blank_names_alone_raise_no_doubt(saved, text):
    assert ff.read(saved(text)).go().read == 3


def test_field_names_that_all_miss_give_no_empty_rows(saved):
    with pytest.raises(ff.SourceError, match="none of the names.*header=False"):
        ff.read(saved("Ann,Oslo\nBo,Rome\n"), field_names=["name", "city"]).go()


@pytest.mark.parametrize("extension", ["json", "jsonl", "xlsx", "parquet", "html"])
def test_another_format_is_not_read_as_csv(extension):
    path = Path(f"a.{extension}")
    if extension == "html":
        path.write_text("<!DOCTYPE html>\n<p>Please log in</p>\n")
    else:
        text_csv(TABLE).save(path).go()
    with pytest.raises(ff.SourceError, match="not CSV.*format="):
        text_csv(path.read_bytes()).go()


def test_sheets_that_are_not_read_are_named():
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("April")):
        sheet.append(["id"])
        sheet.append([1])
    book.save("a.xlsx")
    assert "April" in ff.read("a.xlsx").go().notes[0]
    assert not ff.read("a.xlsx", sheet=1).go().notes


@pytest.mark.parametrize(
    "heading", ["Cafe\u0301 price", "café\u00a0price", '"Café\nprice"', "café  price"]
)
def test_a_name_finds_a_heading_that_looks_the_same(heading):
    [row] = text_csv(f"id,{heading}\n1,2\n").as_int("café price")
    assert list(row.values()) == ["1", 2]


def test_a_pattern_finds_a_name_with_its_accent_apart():
    Path("Ma\u0308rz.csv").write_text(TABLE)
    assert len(ff.files(".", pattern="märz*").to_list()) == 1


def test_one_heading_beside_an_index_is_not_skipped_as_a_title():
    book = openpyxl.Workbook()
    for row in ([None, "city"], ["Ann", "Oslo"], ["Bo", "Rome"]):
        book.active.append(row)
    book.save("a.xlsx")
    with pytest.raises(ff.SourceError, match="header, set skip=0"):
        ff.read("a.xlsx").go()
    assert ff.read("a.xlsx", skip=0).go().read == 2
