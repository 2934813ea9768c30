"""`fanfold ingest load` into SQLite, beside `sqlite-utils insert --csv`.

Fanfold converts four columns by a schema, and writes each row twice: to staging and to the table.
The peer runs at its fastest: it writes each row once, and leaves every cell as text.
Peak memory is shown at two sizes, to see that it is flat.
"""

import sys

from benchmarks.harness import Contest

TYPES = {"qty": "int", "price": "decimal", "discount": "float", "ordered": "date"}
TEMPLATE = '[templates.orders]\ntype = "csv"\nschema = "orders.csv"\ntables.orders = {}\n'


def fanfold(source, output):
    import tempfile
    from pathlib import Path

    from fanfold.cli import main

    with open(source, encoding="utf-8") as file, tempfile.TemporaryDirectory() as folder:
        names = file.readline().strip().split(",")
        rows = (f"{n},{TYPES.get(n, 'text')},{'n/a' * (n == 'qty')}\n" for n in names)
        Path(folder, "orders.csv").write_text("name,type,nulls\n" + "".join(rows))
        Path(folder, "ingest.toml").write_text(TEMPLATE)
        places = ["--config", f"{folder}/ingest.toml", "--db", f"sqlite:///{output}"]
        if status := main(["ingest", "load", "orders", source, *places]):
            sys.exit(status)


def sqlite_utils(source, output):
    from sqlite_utils.cli import cli

    flags = ["--csv", "--silent", "--no-detect-types"]
    cli(["insert", output, "orders", source, *flags], standalone_mode=False)


def same(ours, theirs):
    """Cell by cell, as numbers where either side has one. The peer keeps "" and "n/a" as text."""
    import sqlite3
    from contextlib import closing

    with closing(sqlite3.connect(ours)) as db:
        db.execute("ATTACH ? AS peer", [str(theirs)])
        names = [row[1] for row in db.execute("PRAGMA peer.table_info(orders)")]
        equal = " AND ".join(
            f"coalesce(a.{n} = b.{n}, a.{n} IS NULL AND coalesce(b.{n}, '') IN ('', 'n/a'))"
            for n in names
        )
        counts = db.execute(
            "SELECT (SELECT count(*) FROM main.orders), (SELECT count(*) FROM peer.orders),"
            f" count(*) FROM main.orders a JOIN peer.orders b ON a.rowid = b.rowid AND {equal}"
        )
        return len(set(counts.fetchone())) == 1


CONTESTS = [
    Contest(
        "ingest into SQLite",
        {"fanfold": fanfold, "sqlite-utils": sqlite_utils},
        at_most={"sqlite-utils": 0.5},
        sizes=(200_000, 1_000_000),
        suffix=".db",
        same=same,
        memory=1,
    )
]
