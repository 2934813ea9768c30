"""`validate` and `graphql`, on live tables."""

import datetime as dt
import json
import runpy
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import graphql
import pytest

import fanfold as ff
from fanfold import jobs
from fanfold.databases.database import Database
from fanfold.databases.scripts import run_script
from tests.jobs.support import asset, cli

VALUES = {
    "text": ("é'%", "é'%"),
    "int": (2**60, 2**60),
    "float": (1.5, 1.5),
    "decimal": (Decimal("1.50"), "1.50"),
    "bool": (True, True),
    "date": (dt.date(2024, 3, 1), "2024-03-01"),
    "datetime": (dt.datetime(2024, 3, 1, 9, 30), "2024-03-01T09:30:00"),
    "instant": (dt.datetime(2024, 3, 1, tzinfo=dt.UTC), "2024-03-01T00:00:00Z"),
    "time": (dt.time(9, 30), "09:30:00"),
    "duration": (dt.timedelta(seconds=90), "PT90S"),
    "bytes": (b"\0a", "AGE="),
    "uuid": (UUID(int=1), str(UUID(int=1))),
    "json": ({"a": [1]}, {"a": [1]}),
}


def dataset(name, db, table, columns, more="", **keys):
    text = f"[dataset]\ndb = '{db}'\ntable = {json.dumps(table)}\n{more}\n"
    for column in columns:
        pairs = (f"{key} = {json.dumps(value)}\n" for key, value in column.items())
        text += "[[dataset.columns]]\n" + "".join(pairs)
    asset(name, toml=text, **keys)


def ask(query, variables=None):
    return graphql.graphql_sync(jobs.graphql_schema("."), query, variable_values=variables)


def test_validate_finds_each_kind_of_difference(database, capsys):
    with Database(database).connect() as connection:
        script = """create table t (ID integer primary key, a varchar(5), b real, c text,
            extra date);
            create view v as select id, a, b from t"""
        run_script(connection, script, "")
        connection.commit()
    columns = [
        {"name": "id", "type": "int", "nullable": False},
        {"name": "a", "type": "text", "length": 9},
        {"name": "b", "type": "decimal"},
        {"name": "c", "nullable": False},
        {"name": "d"},
    ]
    dataset("one", database, "t", columns, "source = {table = 'nothing'}")
    dataset("two", database, "v", [{"name": n} for n in ("id", "a", "b")], "source = {table = 't'}")
    dataset("zero", "sqlite:///no.db", "t", columns)
    status, lines, _ = cli(capsys, "validate", ".", "--json")
    keys = ("asset", "role", "problem", "column", "actual")
    assert status == 1 and [tuple(map(json.loads(n).get, keys)) for n in lines.splitlines()] == [
        ("one", "dataset", "length", "a", 5),
        ("one", "dataset", "type", "b", "float"),
        ("one", "dataset", "nullable", "c", True),
        ("one", "dataset", "missing_column", "d", None),
        ("one", "dataset", "extra_column", "extra", None),
        ("one", "source", "missing_table", None, None),
        ("two", "source", "extra_column", "c", None),
        ("two", "source", "extra_column", "extra", None),
        ("zero", "dataset", "missing_table", None, None),
    ]
    assert not Path("zero/no.db").exists()
    assert "one: dataset t: the column 'a' has length = 5, not 9" in cli(capsys, "validate", ".")[1]


def test_each_type_that_the_sink_writes_is_valid_served_and_filtered(database, monkeypatch):
    monkeypatch.setenv("PGTZ", "UTC")
    rows = [{kind: pair[0] for kind, pair in VALUES.items()}, dict.fromkeys(VALUES)]
    ff.rows(rows).save(ff.sinks.Sql(database, "t")).go()
    dataset("all", database, "t", [{"name": kind, "type": kind} for kind in VALUES])
    assert jobs.validate(".") == []
    served = {kind: pair[1] for kind, pair in VALUES.items()}
    assert ask(f"{{ all {{ {' '.join(VALUES)} }} }}").formatted == {
        "data": {"all": [served, dict.fromkeys(VALUES)]}
    }
    where = {kind: {"eq": value, "in": [value]} for kind, value in served.items() if kind != "json"}
    answer = ask("query ($w: AllFilter) { all(where: $w) { int } }", {"w": where})
    assert answer.formatted == {"data": {"all": [{"int": 2**60}]}}


def test_awkward_names(database, capsys):
    names = ["first name", "first_name", "2nd", "__typename", "%", "größe", "日本", "null"]
    names += ['a"; drop --', ":id", "x\\:y", "a?b", "%(x)s"]
    ff.rows([{name: name for name in names}]).save(ff.sinks.Sql(database, 'a "t".:x')).go()
    columns = [{"name": name, "type": "text", "description": 'a """ \\'} for name in names]
    for name in ("query", "Query", "1 a", "string-filter", "x", "x_filter"):
        dataset(name, database, 'a "t".:x', columns, description="Odd ones")
    schema = graphql.build_schema(cli(capsys, "graphql", ".")[1])
    assert graphql.validate_schema(schema) == [] and len(schema.query_type.fields) == 6
    row = graphql.get_named_type(schema.query_type.fields["query"].type)
    assert row.description == "Odd ones" and row.fields["null"].description == 'a """ \\'
    answer = ask(f"{{ query {{ {' '.join(row.fields)} }} }}")
    assert answer.errors is None and list(answer.data["query"][0].values()) == names
    assert answer.data["query"][0]["first_name"] == "first_name"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("limit: 2, offset: 1", [1, 2]),
        ("where: {id: {gt: 0, le: 3, ne: 2}}", [1, 3]),
        ("where: {id: {in: []}}", []),
        ("where: {name: {is_null: true}}", [4]),
        ('where: {name: {contains: "%"}}', [3]),
        ("""where: {name: {eq: "' or 1=1 --"}}""", []),
        ("order_by: [{name: DESC}, {id: DESC}]", [2, 0, 1, 3, 4]),
        ("limit: -1", "limit must be"),
        ("where: {id: {eq: null}}", "is_null"),
        ("order_by: {name: ASC, id: ASC}", "one column"),
    ],
)
def test_the_written_module_filters_and_pages(capsys, monkeypatch, arguments, expected):
    columns = [{"name": "id", "type": "int"}, {"name": "name", "type": "text"}]
    dataset("root/people", "sqlite:///own.db", "t", columns)
    rows = [{"id": n, "name": name} for n, name in enumerate(["b", "a", "b", "5%", None])]
    ff.rows(rows[::-1]).save(ff.sinks.Sql("sqlite:///root/people/own.db", "t")).go()
    assert cli(capsys, "graphql", "root", "--resolvers", "root/api.py")[0] == 0
    module = runpy.run_path("root/api.py")
    monkeypatch.chdir("/")
    answer = module["execute"](f"{{ people({arguments}) {{ id }} }}")
    if isinstance(expected, str):
        assert expected in answer["errors"][0]["message"]
    else:
        assert answer == {"data": {"people": [{"id": n} for n in expected]}}
    assert module["schema"].mutation_type is None


@pytest.mark.parametrize("db", ["postgresql://u:{}@h/d", "postgresql://h:1/d?password={}"])
def test_a_written_password_is_not_copied_into_the_module(db):
    dataset("a", db.format("${PASSWORD}"), "t", [{"name": "id"}])
    assert "${PASSWORD}" in jobs.graphql_resolvers(".")
    for password in ("secret", "se/cr+et=", "se:c?r#et"):
        dataset("a", db.format(password), "t", [{"name": "id"}])
        with pytest.raises(ff.UsageError, match="Take it from a variable"):
            jobs.graphql_resolvers(".")
