"""examples/ingest/run.sh does what it says, on both databases."""

import datetime as dt
import json
import shlex
from decimal import Decimal

from fanfold.cli import main
from tests.ingest.support import query
from tests.support import ROOT

HERE = ROOT / "examples/ingest"


def test_example(database, capsys):
    shared = ["ingest", "--config", str(HERE / "ingest.toml"), "--db", database]
    lines = (HERE / "run.sh").read_text().splitlines()
    for command in [shlex.split(line)[1:] for line in lines if line.startswith("ingest ")]:
        assert main([*shared, *(word.replace("$here", str(HERE)) for word in command)]) == 0
    capsys.readouterr()

    assert main(["ingest", "list", "--json", "--db", database]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert list(listed[0]) == ["id", "template", "file", "rows", "rejected", "loaded_at", "state"]
    assert [(d["id"], d["template"], d["rows"], d["state"]) for d in listed] == [
        (1, "scores", 3, "deleted"),
        (2, "scores", 2, "loaded"),
        (3, "clubs", 2, "loaded"),
        (4, "fees", 2, "loaded"),
        (5, "people", 3, "loaded"),
    ]
    assert query(database, "SELECT * FROM score ORDER BY 2") == [
        (2, 1, dt.date(2024, 3, 9), "2024-03", 14, False),
        (2, 2, dt.date(2024, 3, 10), "2024-03", Decimal("11.25"), True),
    ]
    assert query(database, "SELECT * FROM club ORDER BY 1")[0] == ("007", "North Harbour", 1921)
    assert query(database, "SELECT * FROM fee ORDER BY 1")[0] == ("007", 120.5, dt.date(2024, 4, 1))
    assert query(database, "SELECT city FROM person ORDER BY id") == [
        ("Leeds",),
        ("Málaga",),
        (None,),
    ]
    assert query(database, "SELECT * FROM membership ORDER BY 1") == [
        (1, "2024", "active", "North Harbour"),
        (2, "2024", "active", "Old Mill"),
        (3, "2024", "active", None),
    ]
    assert main([*shared, "templates"]) == 0
    assert "fixed-width" in capsys.readouterr().out
