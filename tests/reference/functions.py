"""References for the steps that call Python functions."""

import fanfold as ff
from tests.reference import Case, Rejected, by_row


def _verdict(result):
    if isinstance(result, ff.Reject):
        raise Rejected(result.category.value)
    return result


def step(function):
    def run(row):
        if (result := _verdict(function(row))) is None:
            raise Rejected("IGNORE_ROW")
        return result

    return Case(function.__name__, lambda p: p.add_step(function), by_row(run))


def field(name, function):
    def run(row):
        row[name] = _verdict(function(row))
        return row

    return Case(f"field {name}", lambda p: p.add_field(name, function), by_row(run))


def keep(name, function):
    def run(row):
        if not _verdict(function(row)):
            raise Rejected("IGNORE_ROW")
        return row

    return Case(f"keep {name}", lambda p: p.filter(function), by_row(run))


def narrow(row):
    row["size"] = len(row["word"])
    row["x"] = row["x"] * 2
    return row


def sometimes_adds(row):
    if row.get("kind") == "a":
        row["flag"] = True
        row["more"] = 1
    elif row.get("kind") == "b":
        row["more"] = 2.0
        row["flag"] = None
    return row


def changes_then_fails(row):
    row["kind"] = "c"
    row["n"] += 1
    return row


def whole(row):
    row["joined"] = "|".join(map(str, row.values()))
    return row


def sometimes_replaces(row):
    if row["word"] == "":
        return None
    if row["word"] == "b":
        return {"id": row["id"], "n": 1, "x": 2, "word": "new", "kind": "a", "was": "b"}
    return ff.reject("no", "MISSING_DATA") if row["word"] == "a" else row


def opaque(row):
    row.update(seen=len(row))
    if row.get("kind") == "b":
        row.pop("x", None)
    return row


CASES = [
    *map(step, (narrow, sometimes_adds, changes_then_fails, whole, sometimes_replaces, opaque)),
    field("product", lambda row: row["n"] * 3 + 1),
    field("ratio", lambda row: row["x"] / row["n"]),
    field("word", lambda row: row["word"].upper() or ff.reject("empty")),
    field("mixed", lambda row: [1, 2.5, True, None, "t", 2**70, (1,)][int(row["id"]) % 7]),
    field("count", lambda row: sum(1 for key in ("n", "x", "flag") if key in row)),
    keep("positive", lambda row: row["n"] > 0),
    keep("filled", lambda row: row.get("word")),
]
