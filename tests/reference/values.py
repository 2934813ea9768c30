"""References for the steps that convert, fill and check cells."""

import dataclasses
import datetime as dt
import math
import re
from decimal import Decimal

from tests.reference import Case, Rejected, by_cell, by_row

INVALID = "INVALID_FORMAT"
DAYS = {"a": "2024-02-29", "b": " 01/03/2024", "c": "2023-02-29"}


def conversion(convert):
    def cell(value):
        value = value.strip() if isinstance(value, str) else value
        return None if value in (None, "") else convert(value)

    return cell


def exact(value):
    if type(value) in (int, float) and math.isfinite(value):
        return Decimal(repr(value))
    if type(value) is str and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e-\d+)?", value, re.ASCII):
        return Decimal(value)
    raise Rejected(INVALID)


def truth(value):
    if value not in ("1", "0", 1, 0):
        raise Rejected(INVALID)
    return value in ("1", 1)


def dated(kind):
    """Through a column of its own, as other steps' references know no dates."""

    def run(row):
        row |= {"day": DAYS.get(row.get("kind"), "")}
        if row["day"] == DAYS["c"]:
            raise Rejected(INVALID)
        return row | {
            "day": {DAYS["a"]: kind(2024, 2, 29), DAYS["b"]: kind(2024, 3, 1)}.get(row["day"])
        }

    def reference(numbered, reject):
        def with_day(line, row, category):
            reject(line, row | {"day": DAYS["c"]}, category)

        return by_row(run)(numbered, with_day)

    return reference


def with_day(pipeline):
    return pipeline.add_field("day", lambda row: DAYS.get(row.get("kind"), ""))


def masked(value):
    if value is not None and not isinstance(value, str):
        raise Rejected(INVALID)
    return value and re.sub(r"(\w)\s+|[,\"]", r"<\1>", value)


def empty(value):
    return value is None or value == ""


def defaults(row):
    return row | {k: v for k, v in {"word": "none", "n": 0}.items() if empty(row.get(k))}


def from_kind(row):
    return row | {"word": row["kind"]} if empty(row.get("word")) and row.get("kind") else row


def required(row):
    if empty(row.get("n")) or empty(row.get("word")):
        raise Rejected("MISSING_DATA")
    return row


@dataclasses.dataclass
class Kinded:
    kind: str

    def __post_init__(self):
        if self.kind == "c":
            raise ValueError("no c")
        self.kind = self.kind or "a"


def kinded(row):
    if row.get("kind") in (None, "c"):
        raise Rejected("MISSING_DATA" if row.get("kind") is None else INVALID)
    return row | {"kind": row["kind"] or "a"}


def lines(numbered, reject):
    return [
        (line, {k: v for k, v in row.items() if k != "at"} | {"at": line}) for line, row in numbered
    ]


def decimals(numbered, reject):
    def copied(row):
        return row | {"sum": row.get("x")}

    return by_cell(conversion(exact), "sum")(by_row(copied)(numbered, reject), reject)


FORMATS = ["ISO", "%d/%m/%Y"]

CASES = [
    Case(
        "as_decimal", lambda p: p.add_field("sum", lambda r: r.get("x")).as_decimal("sum"), decimals
    ),
    Case("as_bool", lambda p: p.as_bool("n"), by_cell(conversion(truth), "n")),
    Case("as_date", lambda p: with_day(p).as_date("day", formats=FORMATS), dated(dt.date)),
    Case(
        "as_datetime", lambda p: with_day(p).as_datetime("day", formats=FORMATS), dated(dt.datetime)
    ),
    Case(
        "replace_all",
        lambda p: p.replace_all("word", r"(\w)\s+|[,\"]", r"<\1>"),
        by_cell(masked, "word"),
    ),
    Case("default_values", lambda p: p.default_values({"word": "none", "n": 0}), by_row(defaults)),
    Case("defaults_by", lambda p: p.defaults_by({"word": "kind"}), by_row(from_kind)),
    Case("require", lambda p: p.require("n", "word"), by_row(required)),
    Case("validate", lambda p: p.validate(Kinded), by_row(kinded)),
    Case(
        "with_origin",
        lambda p: p.set_field("at", 0).remove_field("at").with_origin(source=None, line="at"),
        lines,
    ),
]
