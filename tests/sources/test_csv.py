"""What a CSV file's lines become."""

import codecs

import pytest

import fanfold as ff
from tests.support import outcome, text_csv

TABLE = [{"id": "1", "name": "Ann"}, {"id": "2", "name": "Bo"}]
LIMIT = 1 << 17


@pytest.mark.parametrize("block_size", [None, 1])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        "id,name\n1,Ann\n2,Bo",
        "id;name\n1;Ann\n2;Bo\n",
        "id\tname\n1\tAnn\n2\tBo\n",
        "id|name\n1|Ann\n2|Bo\n",
        "id, name\n1, Ann\n2, Bo\n",
        'id, name\n1,"Ann"\n2, Bo\n',
        '"id"; "name"\n"1"; "Ann"\n"2"; "Bo"\n',
        "sep=:\nid:name\n1:Ann\n2:Bo\n",
        "\ufeffsep=;\nid;name\n1;Ann\n2;Bo\n",
        "Staff\nid,name\n1,Ann\n2,Bo\n",
        "Staff,\n,\nid,name\n1,Ann\n2,Bo\n",
        "Staff, by number\nMarch\n\nid;name\n1;Ann\n2;Bo\n",
        "Staff, by number\nid;name\n1;Ann\n2;Bo\n",
        "\n\nid,name\n\n1,Ann\n  \n2,Bo\n\n",
        " id ,name \n1,Ann\n2,Bo\n",
        "id,name,\n1,Ann,\n2,Bo,\n",
        "id,name\n1,Ann,\n2,Bo,\n",
        "id,name,,\n1,Ann,,\n2,Bo,,\n,,,\n",
    ],
)
def test_one_table_as_people_save_it(text, end, block_size):
    assert text_csv(text.replace("\n", end), block_size=block_size).to_list() == TABLE


def test_titles_are_named_in_the_stats():
    assert "skipped the title 'Staff'" in str(text_csv("Staff\nid,name\n1,Ann\n2,Bo\n").go())


def test_lines_count_from_the_top_of_the_file():
    _, [bad], _ = outcome(text_csv('sep=,\nStaff\n\nid,name\n1,"A\nnn"\n2,Bo\n3\n4,Di\n'))
    assert (bad["rejection_line"], bad["rejection_raw"]) == (8, "3")


def test_a_decimal_comma_is_no_separator():
    rows = text_csv("a;b\n1,5;2,5\n3,5;4,5\n").to_list()
    assert rows == [{"a": "1,5", "b": "2,5"}, {"a": "3,5", "b": "4,5"}]


@pytest.mark.parametrize(
    ("text", "option", "settled", "first"),
    [
        ("a,b;c\n1,2;3\n", "separator=", {"separator": ";"}, {"a,b": "1,2", "c": "3"}),
        ("amount\n1,50\n2,75\n", "skip=0", {"skip": 0, "separator": ";"}, {"amount": "1,50"}),
        ("amount\n1,50\n2,75\n", "skip=1", {"skip": 1}, {"1": "2", "50": "75"}),
        ("Staff,\nid,name\n1,Ann\n", "skip=1", {"skip": 1}, TABLE[0]),
        ("name\nLee, Ann\nRoy, Bo\n", "skip=0", {"separator": ";"}, {"name": "Lee, Ann"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(text, option, settled, first):
    with pytest.raises(ff.SourceError, match=option):
        text_csv(text).to_list()
    assert text_csv(text, **settled).to_list()[0] == first


def test_a_line_of_bare_separators_is_dropped_and_counted():
    rows, _, stats = outcome(text_csv("id,name\n1,Ann\n,\n\n2,Bo\n"))
    assert (rows, stats.read, stats.dropped) == (TABLE, 3, 1)


def test_every_cell_gets_a_name_of_its_own():
    [row] = text_csv("a,,a,a_2,column_2\n1,2,3,4,5\n").to_list()
    assert list(row.values()) == list("12345")
    assert (row["a"], row["a_2"], row["a_3"], row["column_2"]) == ("1", "4", "3", "5")


def test_a_late_cell_under_no_name_is_not_lost():
    _, [bad], _ = outcome(text_csv("a,b,\n" + "1,2,\n" * 500 + "1,2,3\n"))
    assert bad["rejection_raw"] == "1,2,3"


@pytest.mark.parametrize(
    ("ragged", "kept"),
    [
        ("reject", [("1", "2"), ("7", "8")]),
        ("pad", [("1", "2"), ("3", None), ("7", "8")]),
        ("truncate", [("1", "2"), ("3", None), ("4", "5"), ("7", "8")]),
    ],
)
def test_ragged(ragged, kept):
    rows, bad, _ = outcome(text_csv("a,b\n1,2\n3\n4,5,6\n7,8\n", ragged=ragged))
    assert [tuple(row.values()) for row in rows] == kept
    assert [row["rejection_category"] for row in bad] == ["INVALID_FORMAT"] * (4 - len(kept))


def test_quotes():
    rows, bad, _ = outcome(text_csv('a,b\n"Exit" lamp,5" nail\n1,"open\n2,"x"y\n3,"end\n4,z\n'))
    assert [row["a"] for row in rows] == ['"Exit" lamp', "2", "4"]
    assert [row["rejection_line"] for row in bad] == [3, 5]


def test_other_quotes_and_escapes():
    assert text_csv("a,b\n'1,2',3\n", quote="'").to_list() == [{"a": "1,2", "b": "3"}]
    assert text_csv('a,b\n"1,2"\n', quote=None).to_list() == [{"a": '"1', "b": '2"'}]
    assert text_csv('a,b\n"x\\"",1\\,2\n', escape="\\").to_list() == [{"a": 'x"', "b": "1,2"}]


@pytest.fixture
def low_limit(monkeypatch):
    for module in ("stream", "csv_records"):
        monkeypatch.setattr(f"fanfold.sources.{module}.LONGEST", LIMIT)


def test_a_line_past_the_limit_ends_the_run(low_limit):
    data = b"a,b\n1,2\n" + b"x" * 4 * LIMIT + b",3\n"
    with pytest.raises(ff.SourceError, match="line 3.*64 MiB"):
        outcome(text_csv(data, block_size=1000))


def test_a_quoted_cell_past_the_limit_is_unclosed(low_limit):
    filler = (b"x" * (LIMIT // 64) + b",1\n") * 65
    rows, bad, _ = outcome(text_csv(b'a,b\n1,"open\n' + filler + b'2,closed"\n').select("b"))
    assert (len(rows), [row["rejection_line"] for row in bad]) == (66, [2])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-32", "mac-roman"])
def test_encodings(encoding):
    data = "név,b\nZoë,1\n".encode(encoding)
    assert text_csv(data, encoding=encoding).to_list() == [{"név": "Zoë", "b": "1"}]
    with pytest.raises(ff.SourceError, match="encoding="):
        text_csv(data).to_list()


def test_undecodable_bytes_fail_one_row():
    data = codecs.BOM_UTF8 + b"a,b\n1,\xe9\n2,ok\n"
    rows, [bad], _ = outcome(text_csv(data))
    assert rows == [{"a": "2", "b": "ok"}] and "encoding=" in bad["rejection_reason"]
    assert text_csv(data, encoding_errors="replace").to_list()[0]["b"] == "\ufffd"


def test_field_names_select_and_order():
    rows = text_csv("a,B,c\n1,2,3\n", field_names=["c", "b", "z"]).to_list()
    assert [list(row.items()) for row in rows] == [[("c", "3"), ("b", "2"), ("z", None)]]


def test_field_names_name_cells_by_position():
    rows = text_csv("1;Ann;x\n2;Bo;y\n", header=False, field_names=["id", "name"]).to_list()
    assert rows == TABLE


@pytest.mark.parametrize(
    "options",
    [
        {"header": False},
        {"field_names": ["a", "a"]},
        {"separator": "ab"},
        {"separator": '"'},
        {"skip": -1},
        {"ragged": "ignore"},
        {"encoding": "klingon"},
        {"block_size": 0},
    ],
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(ff.UsageError, match=next(iter(options))):
        text_csv("a\n", **options)
