"""Helpers for the tests of `fanfold ingest`."""

import textwrap
from pathlib import Path

import sqlalchemy as sa

import fanfold as ff

SCORES = """
    [templates.scores]
    type = "csv"
    schema = "schema.csv"
    process = ["load.sql", "last.sql"]
    delete = ["delete.sql"]
    tables.latest = { key = "id" }
"""


def write(files):
    """Write each text to its path."""
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text), encoding="utf-8")


def scores(**more):
    """A template with a schema, a table and scripts, and two files for it."""
    write(
        {
            "ingest.toml": SCORES,
            "schema.csv": "name,type,required\nid,int,yes\npoints,float,\nzip,text\n",
            "load.sql": """
                CREATE TABLE IF NOT EXISTS score (data_set INT, n INT, id INT, points FLOAT);
                INSERT INTO score SELECT {data_set_id}, _row, id, points FROM {table_name};
            """,
            "last.sql": "SELECT 1;",
            "delete.sql": "DELETE FROM score WHERE data_set = {data_set_id};",
            "in/a.csv": "id,points,zip\n1,1.5,00420\n2,,\n",
            "in/b.csv": " ZIP ; Points;ID\n7;3;1\n",
        }
        | {name.replace("_", "."): text for name, text in more.items()}
    )


def query(database, text):
    """A query's rows, as tuples."""
    return [tuple(row.values()) for row in ff.sql(database, text)]


def execute(database, *statements):
    """Run statements, and commit."""
    with sa.create_engine(database, poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            connection.execute(sa.text(statement))


def contents(database):
    """Every table, with its columns and rows."""
    found = {}
    with sa.create_engine(database, poolclass=sa.NullPool).connect() as connection:
        for name in sa.inspect(connection).get_table_names():
            result = connection.execute(sa.text(f'SELECT * FROM "{name}"'))
            found[name] = list(result.keys()), sorted(result, key=repr)
    return found
