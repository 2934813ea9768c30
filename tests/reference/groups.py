"""References for the steps that look at more than one row."""

from functools import cmp_to_key
from itertools import groupby

import fanfold as ff
from tests.reference import Case


def empty(value):
    return value is None or value == ""


def sort(*keys):
    """Each key is a function of the row, and whether it descends."""

    def compare(left, right):
        for key, descending in keys:
            a, b = (None if empty(v) or v != v else v for v in (key(left[1]), key(right[1])))  # noqa: PLR0124
            if a is None or b is None:
                found = (a is None) - (b is None)
            else:
                found = ((a > b) - (a < b)) * (-1 if descending else 1)
            if found:
                return found
        return 0

    return lambda numbered, reject: sorted(numbered, key=cmp_to_key(compare))


def cell(name, change=lambda value: value):
    return lambda row: None if empty(row.get(name)) else change(row[name])


def same(one, other):
    return all(a == b or (a != a and b != b) for a, b in zip(one, other, strict=True))  # noqa: PLR0124


def unique_last(*names):
    def run(numbered, reject):
        keys = [[row.get(name) for name in names] for _, row in numbered]
        passed = []
        for index, (line, row) in enumerate(numbered):
            key = keys[index]
            if not all(map(empty, key)) and any(same(key, later) for later in keys[index + 1 :]):
                reject(line, row, "DUPLICATE")
            else:
                passed.append((line, row))
        return passed

    return run


def summed(numbered, reject):
    """Gives rows with the usual keys, so that any other case may follow."""
    groups = {}
    for line, row in numbered:
        if all(empty(row.get(n)) or isinstance(row[n], int | float) for n in ("n", "x")):
            groups.setdefault(row.get("kind"), (line, []))[1].append(row)
        else:
            reject(line, row, "INVALID_FORMAT")
    made = []
    for kind, (line, rows) in groups.items():
        n, x = ([row[name] for row in rows if not empty(row.get(name))] for name in ("n", "x"))
        result = {"id": rows[0]["id"], "n": added(n), "x": added(x) / len(x) if x else None}
        made.append((line, {"kind": kind, **result, "word": rows[-1].get("word")}))
    return made


def added(numbers):
    total = 0
    for number in numbers:
        total += number
    return total


def count_rows(total, row):
    if row.get("kind") == "c":
        raise ValueError("c")
    return total | {"n": total["n"] + 1, "id": row["id"]}


START = {"id": "0", "n": 0, "x": "", "word": "a", "kind": "a"}


def reduced(numbered, reject):
    total = START
    for line, row in numbered:
        try:
            total = count_rows(total, row)
        except ValueError:
            reject(line, row, "SCRIPT_ERROR")
    return [(1, total)]


def reverse_or_drop(rows):
    if rows[0].get("kind") == "c":
        raise ValueError("c")
    return rows[::-1] if rows[0].get("kind") else None


def windows(numbered, reject):
    passed = []
    for kind, run in groupby(numbered, lambda item: item[1].get("kind")):
        for line, row in reversed(list(run)):
            if kind and kind != "c":
                passed.append((line, row))
            else:
                reject(line, row, "SCRIPT_ERROR" if kind else "IGNORE_ROW")
    return passed


def filled(numbered, reject):
    passed = []
    for line, row in numbered:
        if passed and "word" not in row:
            reject(line, row, "SCRIPT_ERROR")
            continue
        if passed and row["word"] != "a":
            above = passed[-1][1]
            row = row | {k: v for k, v in above.items() if empty(row.get(k)) and not empty(v)}
        passed.append((line, row))
    return passed


def case(name, add, run):
    return Case(name, add, run, spreads=False)


CASES = [
    case(
        "sort by cells",
        lambda p: p.sort("kind", "word", descending=[True, False], key=str),
        sort((cell("kind", str), True), (cell("word", str), False)),
    ),
    case("sort", lambda p: p.sort("id", descending=True, as_text=True), sort((cell("id"), True))),
    case(
        "sort by rows",
        lambda p: p.sort(key=lambda row: len(str(row.get("n")))),
        sort((lambda row: len(str(row.get("n"))), False)),
    ),
    case("unique last", lambda p: p.unique("n", keep="last"), unique_last("n")),
    case(
        "unique pair", lambda p: p.unique("kind", "word", keep="last"), unique_last("kind", "word")
    ),
    case(
        "group_by",
        lambda p: p.group_by(
            "kind", id=ff.first("id"), n=ff.sum("n"), x=ff.mean("x"), word=ff.last("word")
        ),
        summed,
    ),
    case("reduce", lambda p: p.reduce(count_rows, START), reduced),
    case("flatten_window", lambda p: p.flatten_window("kind", reverse_or_drop), windows),
    case("fill_down_by", lambda p: p.fill_down_by(lambda row, _: row["word"] != "a"), filled),
]
