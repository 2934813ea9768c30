"""The SQL of a dataflow, run in DuckDB, gives the pipeline's own rows."""

import csv
import datetime
import decimal
import os
import random
import re

import duckdb
import pytest

import fanfold as ff
from fanfold.lineage.sql import quote

SEEDS = int(os.environ.get("LINEAGE_SEEDS", 100))
WORDS = ["ant", " Bee ", "o'hara", "cat", "Dog", "eel 7"]
NAMES = ["order", "a b", 'q"t', "total", "End", "x", "y", "z", "n1", "n2", "s1"]
CONVERT = {"digits": "int", "number": "float", "flag": "bool", "day": "date", "money": "decimal"}
FIELDS = {
    "int": [
        ("{a} * 2 - {b}", "int"),
        ("-{a} // 3 + {b} % 4", "int"),
        ("{a} / 4", "float"),
        ("{a} * 0.1", "float"),
        ("max({a}, {b}, 3)", "int"),
        ("'big' if {a} > 5 else 'low' if {b} else 'none'", "str"),
        ("0 < {a} <= 7 or not {b}", "bool"),
        ("({a} or 9) - ({b} - 1)", "int"),
        ("f'{{{a}}}-{{{b}}}'", "str"),
    ],
    "float": [("abs({a}) + {b}", "float"), ("int({a})", "int"), ("round({a})", "int")],
    "str": [
        ("{a}.strip().upper() + '/' + {b}", "str"),
        ("len({a})", "int"),
        ("'a' in {a} and not {b}.startswith('c')", "bool"),
        ("{a} in ('ant', 'cat')", "bool"),
        ("{a}.replace('a', \"'\").lower()", "str"),
    ],
    "date": [("{a}.year + {b}.month", "int")],
    "digits": [("int({a}) + 1", "int")],
    "bool": [("not {a} or {b}", "bool")],
}


def write(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def database():
    r = random.Random(0)
    rows = [
        {
            "id": n,
            "n1": r.randint(-3, 9),
            "n2": r.randint(0, 3),
            "price": r.randint(-40, 90) / 4,
            "s1": r.choice(WORDS),
            "s 2": r.choice(WORDS),
            "paid": r.choice(["yes", "false", "T", "0"]),
            "on": f"202{r.randint(0, 4)}-0{r.randint(1, 9)}-11",
            "due": f"{r.randint(0, 99)}.{r.randint(10, 99)}",
        }
        for n in range(40)
    ]
    write("left.csv", rows)
    write("right.csv", [{"k": k, "s1": WORDS[k], "w": k * 2} for k in (0, 1, 1, 3, 5)])
    with duckdb.connect(config={"threads": 1}) as connection:
        for name in ("left.csv", "right.csv"):
            connection.sql(f"CREATE TABLE \"{name}\" AS FROM read_csv('{name}', all_varchar=true)")
        yield connection


def grow(r, p, kinds, ordered):
    """One more step, with the columns' kinds and whether SQL defines the rows' order after it."""

    def some(*wanted):
        return r.choice([n for n, kind in kinds.items() if kind in wanted] or [None])

    a = r.choice(list(kinds))
    kind, text, whole = kinds[a], some("str"), some("int")
    fresh = r.choice([name for name in NAMES if name not in kinds] or [f"c{r.random()}"])
    keys = [n for n in r.sample(list(kinds), min(2, len(kinds))) if kinds[n] != "null"]
    match r.randrange(17):
        case 0 | 1 | 2 if kind in CONVERT:
            return getattr(p, f"as_{CONVERT[kind]}")(a), kinds | {a: CONVERT[kind]}, ordered
        case 0 | 1 | 2 | 3 | 4 if kind in FIELDS:
            body, made = r.choice(FIELDS[kind])
            function = eval(
                "lambda r: " + body.format(a="r[A]", b="r[B]"), {"A": a, "B": some(kind)}
            )
            if made == "bool" and r.random() < 0.7:
                return p.filter(function), kinds, ordered
            target = r.choice([a, fresh])
            return p.add_field(target, function), kinds | {target: made}, ordered
        case 5 if text:
            test = r.choice(["cat", ["ant", "o'hara", "Dog"], re.compile("[ae]")])
            return p.filter({text: test}).require(text), kinds, ordered
        case 6 if text:
            p = r.choice([p.trim(), p.trim(text), p.replace_all(text, "(a|e)+", r"<\1>")])
            return p.replace_values(text, {"cat": "lion", "Dog": "cat"}), kinds, ordered
        case 7:
            names = r.sample(list(kinds), r.randint(len(kinds) // 2 + 1, len(kinds)))
            return p.select(*names), {name: kinds[name] for name in names}, ordered
        case 8 if len(kinds) > 1:
            b = r.choice([name for name in kinds if name != a])
            new = r.choice([{a: fresh}, {a: b, b: a}])
            return p.rename_fields(new), {new.get(n, n): k for n, k in kinds.items()}, ordered
        case 9 if len(kinds) > 2:
            return p.remove_field(a), {n: k for n, k in kinds.items() if n != a}, ordered
        case 10:
            p = p.set_field(fresh, r.choice(["", "it's"])).default_values({fresh: "-"})
            return p, kinds | {fresh: "str"}, ordered
        case 11 if "null" not in kinds.values():  # by every column, so that no tie can show
            p = p.sort(
                *r.sample(list(kinds), len(kinds)), descending=r.random() < 0.5, as_text=True
            )
            return (
                p.sort(*keys, descending=[r.random() < 0.5 for _ in keys], as_text=True),
                kinds,
                True,
            )
        case 12 if ordered and keys:
            choices = [p.limit(r.randint(3, 30)), p.unique(*keys), p.unique(*keys, keep="last")]
            return r.choice(choices), kinds, ordered
        case 13 if whole and keys and r.random() < 0.5:
            totals = {"#": ff.count(), "sum": ff.sum(whole), "top": ff.max(whole)}
            if not totals.keys() & keys:
                made = {n: kinds[n] for n in keys} | dict.fromkeys(totals, "int")
                p = p.group_by(*keys, **totals, **{fresh: ff.mean(whole)})
                return p, made | {fresh: "float"}, False
        case 14 if whole and "w" not in kinds and "s1_right" not in kinds:
            right = ff.csv("right.csv").as_int("k")
            how = r.choice(["inner", "left", "anti", "semi", "mark"])
            if how in ("semi", "mark"):
                mark = fresh if how == "mark" else None
                more = {fresh: "bool"} if mark else {}
                return p.intersect(right, {whole: "k"}, mark), kinds | more, False
            added = [] if how == "anti" else ["s1_right" if "s1" in kinds else "s1", "w"]
            more = dict.fromkeys(added, "null" if how == "left" else "str")
            return p.join(right, {whole: "k"}, how), kinds | more, False
        case 15 if r.random() < 0.3:
            return p.concat(p), kinds, False
        case 16 if r.random() < 0.3:
            return p.branch(lambda side: side.select(a)), kinds, ordered
    return p, kinds, ordered


def comparable(value):
    if isinstance(value, float):
        return round(value, 9) + 0.0
    if isinstance(value, decimal.Decimal):
        return value.normalize()
    assert value is None or type(value) in (str, int, bool, datetime.date, datetime.datetime)
    return value


def check(database, pipeline, ordered=True):
    rows = []
    pipeline = pipeline.save(rows.append)
    pipeline.go()
    sql = pipeline.dataflow().to_sql()
    database.sql(sql.replace("CREATE VIEW", "CREATE OR REPLACE VIEW"))
    result = database.sql("FROM append")
    theirs = [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]
    ours, theirs = (
        [repr({name: comparable(value) for name, value in row.items()}) for row in found]
        for found in (rows, theirs)
    )
    assert ours == theirs if ordered else sorted(ours) == sorted(theirs), sql
    return len(rows)


def test_random_pipelines(database):
    with_rows = 0
    for seed in range(SEEDS):
        r = random.Random(seed)
        kinds = {"id": "digits", "n1": "int", "n2": "digits", "price": "number", "s1": "str"}
        kinds |= {"s 2": "str", "paid": "flag", "on": "day", "due": "money"}
        state = ff.csv("left.csv").as_int("n1"), kinds, True
        for _ in range(r.randint(2, 14)):
            state = grow(r, *state)
        with_rows += bool(check(database, state[0], state[2]))
    assert with_rows > SEEDS * 0.7


def tidy(row):
    if row["s1"] == "cat":
        return None
    if int(row["n2"]) == 3:
        return ff.reject("three")
    row["n1"] = int(row["n1"]) * 2
    row["sign"] = "minus" if row["n1"] < 0 else row.get("nothing", "plus")
    return row


def test_a_function_with_branches_and_the_options_of_conversions(database):
    assert check(database, ff.csv("left.csv").add_step(tidy))
    cells = {"a": "$1.200,5", "b": "03/04/2024", "c": "n/a", "d": "", "e": "2024-04-03 09:30:00"}
    pipeline = ff.csv("left.csv").select("id")
    for name, value in cells.items():
        pipeline = pipeline.set_field(name, value)
    pipeline = pipeline.as_float("a", decimal=",", thousands=".", currency="$").as_datetime("e")
    pipeline = pipeline.as_date("b", formats=["%Y.%m.%d", "%d/%m/%Y"]).as_int("c", nulls="n/a")
    assert check(database, pipeline.defaults_by({"d": "id"}).unique(), ordered=False)


def test_every_keyword_can_name_a_column(database):
    words = [
        word for (word,) in database.sql("SELECT keyword_name FROM duckdb_keywords()").fetchall()
    ]
    made = ", ".join(f"1 AS {quote(word)}" for word in words)
    result = database.sql(f"SELECT {', '.join(map(quote, words))} FROM (SELECT {made})")
    assert result.fetchall() == [(1,) * len(words)]
