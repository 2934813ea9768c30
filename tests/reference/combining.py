"""References for the steps that bring several pipelines together."""

import io

import fanfold as ff
from tests.reference import Case

#: Text alone, so that columns hold it; and every type, so that no cell's type is refused.
BY_ID = [{"id": key, "word": f"w{n}"} for n, key in enumerate(["1", "3", "", "3", "4", "0", "3"])]
BY_N = [
    {"key": key, "word": n}
    for n, key in enumerate(["1", 1, 2.5, "", None, "007", 2**70, float("nan"), 1.0, "n/a", 0])
]


def matches(row, right, left_key, right_key):
    key = row.get(left_key)
    return [] if key in (None, "") else [other for other in right if other[right_key] == key]


def join(right, left_key, right_key, how):
    """The right side's word takes the place of the row's, so that the case can follow itself."""

    def add(p):
        p = p.set_field("word", "own").join(ff.rows(right), {left_key: right_key}, how)
        return p if how == "anti" else p.remove_field("word").rename_fields({"word_right": "word"})

    def run(numbered, reject):
        passed = []
        for line, row in numbered:
            row = row | {"word": "own"}
            found = matches(row, right, left_key, right_key)
            rest = {key: value for key, value in row.items() if key != "word"}
            if (how == "inner" and not found) or (how == "anti" and found):
                reject(line, row, "IGNORE_ROW")
            elif how == "anti":
                passed.append((line, row))
            else:
                passed += [(line, rest | {"word": r["word"]}) for r in found or [{"word": None}]]
        return passed

    return Case(f"{how} join on {left_key}", add, run)


def intersect(numbered, reject):
    for line, row in numbered:
        if not matches(row, BY_ID, "id", "id"):
            reject(line, row, "IGNORE_ROW")
    return [(line, row) for line, row in numbered if matches(row, BY_ID, "id", "id")]


def marked(numbered, reject):
    return [(line, row | {"x": bool(matches(row, BY_N, "n", "key"))}) for line, row in numbered]


MORE = [
    {"id": f"9{n}", "n": "1", "x": 2, "word": "a", "kind": kind} for n, kind in enumerate("acb")
]


def concat(numbered, reject):
    reject(2, MORE[1], "IGNORE_ROW")
    return [*numbered, (1, MORE[0]), (3, MORE[2])]


def branch(numbered, reject):
    for line, row in numbered:
        if row.get("kind") in ("a", "b") and row.get("word") != "a":
            reject(line, row | {"n": "copy"}, "IGNORE_ROW")
    return numbered


def twice(row):
    """A pipeline that has the row twice, on the line that the row had."""
    line = row.pop("at")
    if row.get("kind") == "c":
        return None
    one = ff.jsonl(io.BytesIO(b"\n" * (line - 1) + b'{"a": 1}')).add_step(lambda _: row)
    return one.concat(one)


def exchange(numbered, reject):
    for line, row in numbered:
        if row.get("kind") == "c":
            reject(line, row | {"at": line}, "IGNORE_ROW")
    return [pair for pair in numbered if pair[1].get("kind") != "c" for _ in range(2)]


CASES = [
    join(BY_ID, "id", "id", "inner"),
    join(BY_ID, "id", "id", "anti"),
    join(BY_N, "n", "key", "left"),
    Case("intersect", lambda p: p.intersect(ff.rows(BY_ID), "id"), intersect),
    Case("mark", lambda p: p.intersect(ff.rows(BY_N), {"n": "key"}, mark="x"), marked),
    Case("concat", lambda p: p.concat(ff.rows(MORE).filter(kind=["a", "b"])), concat, False),
    Case(
        "branch",
        lambda p: p.branch(
            lambda b: b.set_field("n", "copy").filter(lambda row: row.get("word") == "a"),
            when=lambda row: row.get("kind") in ("a", "b"),
        ),
        branch,
    ),
    Case(
        "exchange",
        lambda p: p.apply(lambda q: q.with_origin(source=None, line="at")).exchange(twice),
        exchange,
    ),
]
