"""Where SQL and Python differ, the SQL still gives the pipeline's rows, or says nothing."""

from pathlib import Path

import duckdb
import pytest

import fanfold as ff
from tests.lineage.test_sql import comparable

FILES = {
    "a.csv": "id,n,s,_n\n1,7,a,x\n2,-7,b,x\n3,0,7,y\n4,12,d,y\n",
    "r.csv": "id,w,S\n1,5,q\n2,6,p\n",
    "b.csv": "n,m\n9007199254740993,3\n-9007199254740995,7\n94906267,-2\n",
    "j.jsonl": '{"id": 1, "x": 2.7, "t": "a"}\n{"id": 2, "x": -0.6}\n',
}
A, J = ff.csv("a.csv").as_int("n"), ff.jsonl("j.jsonl")
RIGHT = ff.csv("r.csv").as_int("w")
GAPS = [
    A.join(RIGHT.rename_fields({"S": "t"}), "id", "left"),
    A.concat(RIGHT.rename_fields({"S": "t"})).add_field("w", lambda r: r.get("w")),
]


@pytest.fixture(autouse=True)
def files():
    for name, text in FILES.items():
        Path(name).write_text(text)


def same(pipeline, ordered=False):
    sql = pipeline.dataflow().to_sql()
    with duckdb.connect(config={"threads": 1}) as database:
        for name in FILES:
            reader = f"read_csv('{name}', all_varchar=true)" if "csv" in name else f"'{name}'"
            database.sql(f'CREATE TABLE "{name}" AS FROM {reader}')
        database.sql(sql)
        result = database.sql("FROM result")
        theirs = [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]
    ours, theirs = (
        [repr(sorted((k, comparable(v)) for k, v in row.items() if v is not None)) for row in rows]
        for rows in (pipeline.to_list(), theirs)
    )
    assert ours
    assert ours == theirs if ordered else sorted(ours) == sorted(theirs), sql


@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize(
    "step",
    [
        lambda p: p.filter(lambda r: r["w"] != 5),
        lambda p: p.filter(lambda r: not r["w"]),
        lambda p: p.filter(lambda r: r["w"] not in (5, 9)),
        lambda p: p.filter(w=[5, None]),
        lambda p: p.add_field("o", lambda r: r["w"] == 5),
        lambda p: p.add_field("o", lambda r: f"{r['w']}!"),
        lambda p: p.add_field("o", lambda r: (r["w"] or 1) * 2),
        lambda p: p.add_field("o", lambda r: r["w"] is None or r["w"] > 5),
        lambda p: p.unique("w"),
        lambda p: p.group_by("id", total=ff.sum("w"), n=ff.count("w")),
    ],
)
def test_the_empty_cells_that_a_pipeline_makes(gaps, step):
    same(step(gaps))


@pytest.mark.parametrize(
    "pipeline",
    [
        A.add_field("o", lambda r: r["n"] ** 2),
        A.as_float("n").add_field("o", lambda r: r["n"] // 2),
        A.add_field("o", lambda r: 0.1 if r["n"] else 0.25).set_field("p", -0.1),
        A.add_field("o", lambda r: r.get("nothing") != "a"),
        A.add_field("o", lambda r: ff.reject("low") if r["n"] < 1 else r["id"]),
        A.add_field("o", lambda r: r["n"] if r["n"] > 7 else 0 if r["n"] else ff.reject("zero")),
        A.as_decimal("n").add_field("o", lambda r: int(r["n"] * 3 / 2)),
        A.as_int("n", nulls="n/a").as_float("n", thousands=","),
        A.filter(n=99).group_by(total=ff.sum("n")),
        A.filter(s=[]).group_by(n=ff.count()),
        A.unique("_n"),
        J.add_field("o", lambda r: int(r["x"])),
        J.add_field("o", lambda r: r.get("t", "none")),
        J.add_field("o", lambda r: r.get("t") != "a"),
        J.set_field("id", 5),
        J.add_field("t", lambda r: r["x"] * 2).rename_fields({"x": "y"}),
        J.remove_field("t").add_field("o", lambda r: r.get("t", "gone")),
    ],
)
def test_types_rejections_and_columns_that_are_not_listed(pipeline):
    same(pipeline)


@pytest.mark.parametrize(
    "twins",
    [
        A.join(RIGHT, "id"),
        A.add_step(lambda r: {**r, "S": "q" if r["n"] > 0 else "p"}).filter(id=["1", "2"]),
    ],
)
@pytest.mark.parametrize(
    "step",
    [
        lambda p: p.sort("S").select("S", "id"),
        lambda p: p.sort("S").remove_field("s"),
        lambda p: p.filter(S="q").remove_field("S"),
        lambda p: p.add_field("o", lambda r: r["s"] + r["S"]).sort("S").select("o"),
        lambda p: p.group_by("S", first=ff.min("s")).sort("S"),
        lambda p: p.rename_fields({"s": "own"}).sort("S"),
        lambda p: p.intersect(RIGHT.filter(w=5), "S").select("id"),
    ],
)
def test_names_that_differ_only_in_case(twins, step):
    same(step(twins), ordered=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda r: r["n"] == "7",
        lambda r: r["s"] in (7, 8),
        lambda r: r["n"] or "none",
        lambda r: r["n"] is True,
        lambda r: r["s"].replace("", "-"),
        lambda r: str(r["id"]),
        lambda r: r["id"] % -3,
    ],
)
def test_what_sql_would_get_wrong_is_only_named(function):
    pipeline = A.as_decimal("id").add_field("o", function)
    assert "/* test_sql_edges.py:" in pipeline.dataflow().flows[0].tx.replace("tests/lineage/", "")


def test_integers_that_a_float_would_round():
    big = ff.csv("b.csv").as_int("n", "m")
    same(big.add_field("o", lambda r: 1 - r["n"] // r["m"] * 2))
    same(big.filter(m=-2).add_field("o", lambda r: r["n"] ** 2))


@pytest.mark.parametrize("rows", [A, J.select("t"), J.remove_field("id", "x")])
@pytest.mark.parametrize(
    "step",
    [
        lambda p: p.trim(),
        lambda p: p.add_field("o", lambda r: r["w"].strip() + r["w"].lstrip() + r["w"].rstrip()),
    ],
)
def test_every_kind_of_space(rows, step):
    spaces = "".join(filter(str.isspace, map(chr, range(0x3001))))
    same(step(rows.set_field("w", f"{spaces}\u200b a\n\ufeff{spaces}")))


def test_each_file_of_a_list_is_an_input():
    both = ff.csv(["a.csv", ["b.csv"]]).as_int("n").select("n")
    dataflow = both.dataflow()
    assert dataflow.flows[0].inputs == ["a.csv", "b.csv"]
    assert [one["input"] for one in dataflow.columns["result"]["n"]["from"]] == ["a.csv", "b.csv"]
    same(both)
    same(A.intersect(ff.csv(["r.csv", "r.csv"]), "id"))
    same(ff.csv(["a.csv", "b.csv"]).branch(lambda p: p.save("side.csv")).select("n"))
