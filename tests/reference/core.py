"""References for the first built-in steps."""

import math
import re

from tests.reference import Case, Rejected, by_cell, by_row


def number(convert, pattern):
    def cell(value):
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        if type(value) is str and re.fullmatch(pattern, value.strip(), re.ASCII | re.IGNORECASE):
            return convert(value.strip())
        if type(value) in (int, float):
            return convert(value)
        raise Rejected("INVALID_FORMAT")

    return cell


def whole(value):
    if isinstance(value, str):
        return int(re.sub(r"(?<![0-9])\.", "0.", value).partition(".")[0])
    if isinstance(value, float) and not value.is_integer():
        raise Rejected("INVALID_FORMAT")
    return int(value)


def real(value):
    if isinstance(value, str) and math.isinf(float(value)) and "inf" not in value.lower():
        raise Rejected("INVALID_FORMAT")
    return float(value)


def kinds(row):
    if row.get("kind") not in ("a", "b"):
        raise Rejected("IGNORE_ROW")
    return row


def unique(numbered, reject):
    seen, passed = [], []
    for line, row in numbered:
        if row.get("word") in seen and row.get("word") not in (None, ""):
            reject(line, row, "DUPLICATE")
        else:
            passed.append((line, row))
        seen.append(row.get("word"))
    return passed


def first_five(numbered, reject):
    for line, row in numbered[5:]:
        reject(line, row, "IGNORE_ROW")
    return numbered[:5]


INT = r"[-+]?(\d+(\.0*)?|\.0+)"
FLOAT = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)"
ORDER = ("kind", "word", "x", "n", "id")

CASES = [
    Case("as_int", lambda p: p.as_int("n"), by_cell(number(whole, INT), "n")),
    Case("as_float", lambda p: p.as_float("x", "n"), by_cell(number(real, FLOAT), "x", "n")),
    Case("trim", lambda p: p.trim(), by_cell(lambda v: v.strip() if isinstance(v, str) else v)),
    Case("filter", lambda p: p.filter(kind=["a", "b"]), by_row(kinds)),
    Case("filter by function", lambda p: p.filter(kind=lambda v: v in ("a", "b")), by_row(kinds)),
    Case(
        "replace_values",
        lambda p: p.replace_values("kind", {"a": "b", "b": "a", "": "c"}),
        by_cell(lambda v: {"a": "b", "b": "a", "": "c"}.get(v, v), "kind"),
    ),
    Case("set_field", lambda p: p.set_field("x", 1), by_row(lambda row: row | {"x": 1})),
    Case(
        "select", lambda p: p.select(*ORDER), by_row(lambda r: {k: r[k] for k in ORDER if k in r})
    ),
    Case(
        "rename_fields",
        lambda p: p.rename_fields({"n": "x", "x": "n"}),
        by_row(lambda row: {{"n": "x", "x": "n"}.get(k, k): v for k, v in row.items()}),
    ),
    Case(
        "remove_field",
        lambda p: p.set_field("more", "").remove_field("more"),
        by_row(lambda row: {k: v for k, v in row.items() if k != "more"}),
    ),
    Case("unique", lambda p: p.unique("word"), unique, spreads=False),
    Case("limit", lambda p: p.limit(5, halt=False), first_five, spreads=False),
]
