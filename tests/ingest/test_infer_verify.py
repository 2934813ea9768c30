"""`infer` and `verify`."""

import datetime as dt
from decimal import Decimal

import pytest

import fanfold as ff
from fanfold import ingest
from fanfold.cli import main
from tests.ingest.support import execute, write

CELLS = {
    "zip": (["10115", "00420"], "text"),
    "phone": (["+4930", "+4940"], "text"),
    "card": (["1", "1" * 20], "text"),
    "qty": (["1", "n/a"], "int"),
    "price": (["2", "0.50"], "decimal"),
    "euro": (["1,5", "1.200,50"], "decimal"),
    "unsure": (["1,200", "2,400"], "text"),
    "tiny": (["1", "1.5e20"], "float"),
    "paid": (["yes", "No"], "bool"),
    "day": (["01/02/2024", "13/02/2024"], "date"),
    "either": (["01/01/2024", "02/02/2024"], "date"),
    "at": (["2024-01-02", "2024-01-02 10:30"], "datetime"),
    "_row": (["", ""], "text"),
}


@pytest.mark.parametrize("block_size", [1 << 20, None])
def test_an_inferred_schema_loads_its_file(block_size, capsys):
    rows = [{name: cells[last] for name, (cells, _) in CELLS.items()} for last in [0] * 50 + [1]]
    ff.rows(rows).save("t.csv").go()
    found = ingest.infer("t.csv", block_size=block_size)
    assert [row["type"] for row in found] == [kind for _, kind in CELLS.values()]
    assert [row["name"] for row in found if "ambiguous" in row["note"]] == ["unsure", "either"]

    assert main(["ingest", "infer", "t.csv"]) == 0
    printed = capsys.readouterr()
    assert "either: ambiguous date" in printed.err
    write({"s.csv": printed.out, "ingest.toml": '[templates.t]\ntype="csv"\nschema="s.csv"'})
    assert ingest.load("t", "t.csv")[0].data_set.rows == 51


def test_a_workbooks_times_are_not_cut_to_dates():
    ff.rows([{"at": dt.datetime(2024, 1, 2, 3), "n": 1.5, "zip": "007"}]).save("t.xlsx").go()
    assert [row["type"] for row in ingest.infer("t.xlsx")] == ["datetime", "float", "text"]


def test_verify_reports_rows_and_columns(database, capsys):
    execute(
        database,
        "CREATE TABLE a (id INT, v TEXT, at INT, own INT)",
        'CREATE TABLE b (v TEXT, "ID" INT, at INT)',
        "INSERT INTO a VALUES (1, 'x', 1, 0), (1, 'x', 1, 0), (2, NULL, 1, 0), (3, 'z', 1, 0)",
        "INSERT INTO b VALUES ('z', 3, 2), ('x', 1, 2), ('', 2, 2), ('x', 1, 2)",
    )
    found = ingest.verify("a", "B", db=database, exclude="at")
    assert (found.columns, found.first.extra_columns) == (["v"], ["own"])
    assert found.first.examples == [{"id": 2, "v": None}]
    assert found.second.examples == [{"ID": 2, "v": ""}]
    command = ["ingest", "verify", "a", "b", "--db", database]
    command += ["--exclude", "at", "--exclude", "own", "--exclude", "v"]
    assert main(command) == 0
    execute(database, "INSERT INTO b VALUES ('x', 1, 2)")
    assert main(command) == 1
    assert "Rows only in b: 1" in capsys.readouterr().out
    assert main([*command, "--exclude", "idd"]) == 2
    assert main(["ingest", "verify", "a", "a; DROP TABLE b", "--db", database]) == 2


def test_verify_across_databases(postgresql):
    row = {
        "n": Decimal("1.50"),
        "f": 0.1,
        "b": True,
        "d": dt.date(2024, 1, 2),
        "j": {"z": 1, "a": 2},
    }
    row |= {"at": dt.datetime(2024, 1, 2, 3), "long": Decimal("0.123456789012345")}
    for url in (postgresql, "sqlite:///fanfold.db"):
        ff.rows([row]).save(ff.sinks.Sql(url, "t")).go()
    assert not ingest.verify("t", "t", other_db=postgresql)
    execute(postgresql, "UPDATE t SET long = long + 1e-20")
    assert ingest.verify("t", "t", other_db=postgresql).columns == ["long"]


@pytest.mark.parametrize(
    ("cells", "kind", "decimal"),
    [
        (["1.000", "12"], "text", ""),
        (["1.250", "12.500"], "text", ""),
        (["1.250", "0.125"], "decimal", ""),
        (["1.250", "2,5"], "decimal", ","),
    ],
)
def test_a_point_that_may_mark_thousands_is_not_guessed(cells, kind, decimal):
    write({"t.csv": "id;n\n" + "".join(f"1;{cell}\n" for cell in cells)})
    _, found = ingest.infer("t.csv")
    assert (found["type"], found.get("decimal", "")) == (kind, decimal)
    assert ("ambiguous" in found.get("note", "")) == (kind == "text")
