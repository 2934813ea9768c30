"""The steps that change keys, and how every step finds its columns."""

from pathlib import Path

import pytest

import fanfold as ff
from tests.support import exactly, text_csv

FILE = "id,Amount\na, 1\n"
ON_AMOUNT = {
    "trim": (lambda p, c: p.trim(c), {"id": "a", "Amount": "1"}),
    "as_int": (lambda p, c: p.as_int(c), {"id": "a", "Amount": 1}),
    "as_float": (lambda p, c: p.as_float(c), {"id": "a", "Amount": 1.0}),
    "as_bool": (lambda p, c: p.as_bool(c), {"id": "a", "Amount": True}),
    "replace_all": (lambda p, c: p.replace_all(c, " ", "0"), {"id": "a", "Amount": "01"}),
    "replace_values": (lambda p, c: p.replace_values(c, {" 1": "x"}), {"id": "a", "Amount": "x"}),
    "defaults_by": (lambda p, c: p.defaults_by({"id": c}), {"id": "a", "Amount": " 1"}),
    "select": (lambda p, c: p.select(c), {"Amount": " 1"}),
    "remove_field": (lambda p, c: p.remove_field(c), {"id": "a"}),
    "rename_fields": (lambda p, c: p.rename_fields({c: "sum"}), {"id": "a", "sum": " 1"}),
}
OTHERS = {
    "require": (lambda p, c: p.require(c), {"id": "a", "Amount": " 1"}),
    "default_values": (lambda p, c: p.default_values({c: 0}), {"id": "a", "Amount": " 1"}),
    "remove_field(when=)": (lambda p, c: p.remove_field(c, when=bool), {"id": "a"}),
}
SET = {"set_field": (lambda p, c: p.set_field(c, 2), {"id": "a", "Amount": 2})}


def each(steps):
    return pytest.mark.parametrize(("add", "row"), steps.values(), ids=steps)


@each(ON_AMOUNT | OTHERS | SET)
def test_a_name_fits_the_one_column_in_another_letter_case(add, row):
    for source in (text_csv(FILE, separator=","), ff.rows([{"id": "a", "Amount": " 1"}])):
        assert exactly(add(source, "amount").to_list()) == exactly([row])


@each(ON_AMOUNT | OTHERS)
def test_a_column_that_the_file_lacks_fails_before_any_sink_opens(add, row):
    with pytest.raises(ff.ColumnError, match="no column 'amuont'. Did you mean 'Amount'"):
        add(text_csv(FILE), "amuont").save("out.csv").go()
    assert not Path("out.csv").exists()


@each(ON_AMOUNT)
def test_a_column_that_no_row_had_is_noted(add, row):
    stats = add(ff.rows(iter([{"id": "a"}, {"other": 1}])), "amuont").go()
    assert "no row had the column 'amuont'" in "".join(stats.notes)


def test_an_exact_name_wins_and_two_that_fit_are_not_guessed_between():
    source = "n,N,ab,AB\n1,2,3,4\n"
    assert text_csv(source).as_int("N").select("n", "N").to_list() == [{"n": "1", "N": 2}]
    with pytest.raises(ff.ColumnError):
        text_csv(source).as_int("Ab").to_list()


@pytest.mark.parametrize(
    "add",
    [
        lambda p: p.select("id"),
        lambda p: p.remove_field("amount"),
        lambda p: p.rename_fields({"amount": "sum"}),
    ],
)
def test_a_column_that_has_gone_is_unknown_to_later_steps(add):
    with pytest.raises(ff.ColumnError):
        add(text_csv(FILE)).as_int("amount").to_list()


def test_set_field_gives_each_row_its_own_list_and_refuses_a_function():
    first, second = ff.rows([{}, {}]).set_field("tags", []).to_list()
    assert first == second and first["tags"] is not second["tags"]
    with pytest.raises(ff.UsageError, match="add_field"):
        ff.rows([]).set_field("x", len)


def test_select_orders_and_leaves_an_absent_key_absent():
    rows = ff.rows([{"a": 1, "b": 2, "c": 3}, {"a": 4}]).select("b", "a").to_list()
    assert exactly(rows) == exactly([{"b": 2, "a": 1}, {"a": 4}])


def test_remove_field_when():
    source = ff.rows([{"age": 9, "mail": "x"}, {"age": 40, "mail": "y"}])
    rows = source.remove_field("mail", when=lambda row: row["age"] < 18).to_list()
    assert rows == [{"age": 9}, {"age": 40, "mail": "y"}]


def test_renames_happen_together_and_keep_their_places():
    rows = ff.rows([{"a": 1, "b": 2}]).rename_fields({"a": "b", "b": "a"}).to_list()
    assert exactly(rows) == exactly([{"b": 1, "a": 2}])


@pytest.mark.parametrize("renames", [{"id": "Amount"}, lambda name: "same", lambda name: None])
def test_a_rename_that_would_lose_a_column_is_refused(renames):
    for source in (text_csv(FILE), ff.rows([{"id": "a", "Amount": "1"}])):
        with pytest.raises(ff.UsageError, match="both be called|Return text"):
            source.rename_fields(renames).to_list()


@pytest.mark.parametrize("block_size", [None, 1])
def test_with_origin_gives_each_file_and_physical_line(block_size):
    Path("a.csv").write_text('id,note\n1,"two\nlines"\n\n2,x\n')
    Path("b.csv").write_text("id,note\n3,y\n")
    rows = ff.csv("*.csv", block_size=block_size).with_origin(source="file").to_list()
    assert [(r["file"], r["line"]) for r in rows] == [("a.csv", 2), ("a.csv", 5), ("b.csv", 2)]


def test_with_origin_never_replaces_a_column():
    for source in (text_csv("id,Source\n1,web\n"), ff.rows(iter([{"id": 1}, {"Source": "web"}]))):
        with pytest.raises(ff.UsageError, match="would replace the column 'Source'"):
            source.with_origin().to_list()


def test_remove_field_when_may_reject():
    rows = ff.rows([{"pin": 1}]).remove_field("pin", when=lambda row: ff.reject("no"))
    assert rows.go().rejections == {"REJECTION": 1}


def test_rows_share_no_replacement_that_can_change():
    def tag(row):
        row["tags"].append("seen")
        return row

    rows = ff.rows([{"tags": ""}] * 3).replace_values("tags", {"": []}).add_step(tag)
    assert rows.to_list() == rows.to_list() == [{"tags": ["seen"]}] * 3
