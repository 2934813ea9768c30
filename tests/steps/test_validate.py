"""`validate`."""

import dataclasses
import datetime as dt
from decimal import Decimal
from typing import Annotated, Literal

import msgspec
import pytest

import fanfold as ff
from tests.support import exactly, outcome, text_csv


class Order(msgspec.Struct):
    qty: Annotated[int, msgspec.Meta(gt=0)]
    price: Decimal = msgspec.field(name="unit price")
    day: dt.date | None
    note: str
    status: Literal["new", "paid"] = "new"


HEADER = "id,Qty,unit price,day,note,status\n"


def test_it_converts_fills_and_keeps_the_other_columns():
    rows = text_csv(HEADER + "a,2,1.50,2024-01-31,x,paid\nb,1,2,,,\n").validate(Order).to_list()
    assert exactly([list(row.values()) for row in rows]) == exactly(
        [
            ["a", 2, Decimal("1.50"), dt.date(2024, 1, 31), "x", "paid"],
            ["b", 1, Decimal("2"), None, "", "new"],
        ]
    )
    assert ",".join(rows[0]) + "\n" == HEADER


@pytest.mark.parametrize(
    ("line", "category", "reason"),
    [
        ("a,0,1,,,", "INVALID_FORMAT", "qty: 0: Expected `int` >= 1"),
        ("a,1.23E+15,1,,,", "INVALID_FORMAT", "qty: '1.23E+15'"),
        ("a,1,1,null,,", "INVALID_FORMAT", "day: 'null'"),
        ("a,1,x,,,", "INVALID_FORMAT", "unit price: 'x'"),
        ("a,1,1,03/04/2024,,", "INVALID_FORMAT", "day: '03/04/2024'"),
        ("a,1,1,,,void", "INVALID_FORMAT", "status: 'void'"),
        ("a,,1,,,", "MISSING_DATA", "qty is empty"),
    ],
)
def test_a_failure_names_the_column_and_the_value(line, category, reason):
    rows, (failed,), _ = outcome(text_csv(f"{HEADER}{line}\nb,1,2,,,\n").validate(Order))
    assert [row["id"] for row in rows] == ["b"]
    assert (failed["rejection_category"], failed["Qty"]) == (category, line.split(",")[1])
    assert failed["rejection_reason"].startswith(reason)


def test_text_is_read_as_the_conversions_read_it():
    model = dataclasses.make_dataclass("Model", [("n", int), ("ok", bool), ("at", dt.datetime)])
    rows = text_csv("n,ok,at\n 09007199254740993.0,Yes,2024-01-31\n").validate(model).to_list()
    assert rows == [{"n": 2**53 + 1, "ok": True, "at": dt.datetime(2024, 1, 31)}]


def test_a_required_field_that_the_file_lacks_fails_at_once():
    with pytest.raises(ff.ColumnError, match="'unit price'"):
        text_csv("id,qty\na,1\n").validate(Order).to_list()


def test_post_init_checks_and_changes_rows_in_a_worker():
    @dataclasses.dataclass
    class Share:
        n: int

        def __post_init__(self):
            if self.n < 0:
                raise ValueError("below zero")
            self.n = 10 // self.n

    source = ff.rows([{"n": "5"}, {"n": "-1"}, {"n": "0"}])
    rows, failed, _ = outcome(source.spread(lambda p: p.validate(Share), workers=1))
    assert rows == [{"n": 2}]
    assert [row["rejection_category"] for row in failed] == ["INVALID_FORMAT", "SCRIPT_ERROR"]
    assert failed[0]["rejection_reason"] == "below zero"


def test_a_struct_may_forbid_other_columns_and_leave_a_field_unset():
    class Strict(msgspec.Struct, forbid_unknown_fields=True):
        n: int | msgspec.UnsetType = msgspec.UNSET

    rows, (failed,), _ = outcome(ff.rows([{"N": "1"}, {}, {"n": 1, "more": 2}]).validate(Strict))
    assert rows == [{"N": 1}, {}]
    assert "more" in failed["rejection_reason"]


@pytest.mark.parametrize("model", [dict, len, Order(1, Decimal(1), None, "")])
def test_anything_else_is_refused(model):
    with pytest.raises(ff.UsageError, match="Struct or a dataclass"):
        ff.rows([]).validate(model)
