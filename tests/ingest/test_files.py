"""The files that a load reads, and the file of failed rows that it writes."""

import os
from pathlib import Path

import pytest

import fanfold as ff
from fanfold import ingest
from tests.ingest.support import query, scores, write

SQLITE = "sqlite:///fanfold.db"


def template(kind, more="", folder="."):
    write(
        {
            f"{folder}/ingest.toml": f"[templates.t]\ntype = '{kind}'\nschema = 's.csv'\n"
            f"tables.t = {{}}\n{more}",
            f"{folder}/s.csv": "name,type,required\nid,int,yes\nzip,text\n",
        }
    )


def failed_points():
    return sorted(row["points"] for path in Path().glob("bad*") for row in ff.read(path))


@pytest.mark.parametrize("name", ["bad.csv", "bad.jsonl.gz"])
def test_a_later_command_loses_no_failed_row_and_repeats_none(name, caplog):
    scores()
    expected = []
    for week, points in enumerate(["x", "1", "2", "y", "z"]):
        write({"week.csv": f"id,points\n{week},0\n9,{points}\n"})
        ingest.load("scores", "week.csv", rejects=name)
        expected += [points] * points.isalpha()
        assert failed_points() == expected
    assert len(list(Path().glob("bad*"))) == 3 and "are now in bad-" in caplog.text


def test_a_dry_run_keeps_the_earlier_rows_and_leaves_no_copy_of_its_own():
    scores()
    write({"1.csv": "id,points\n1,1\n2,x\n", "2.csv": "id,points\n1,1\n2,y\n"})
    ingest.load("scores", "1.csv", rejects="bad.csv")
    for dry_run in (True, True, False):
        ingest.load("scores", "2.csv", rejects="bad.csv", dry_run=dry_run)
        assert failed_points() == ["x", "y"]


def test_commands_that_take_turns_keep_each_others_rows():
    scores()
    write({f"{name}.csv": f"id,points\n1,1\n2,{name}\n" for name in "xyz"})

    def other(outcome):
        ingest.load("scores", "y.csv", rejects="bad.csv")

    ingest.load("scores", "x.csv", "z.csv", rejects="bad.csv", report=other)
    assert set(failed_points()) == {"x", "y", "z"}


def test_mended_rows_load_however_their_files_spelt_the_header():
    scores()
    write(
        {"in/a.csv": "id,points,zip\n1,1,a\n2,?,b\n", "in/b.csv": "ZIP;Points;ID\nc;3;3\nd;?;4\n"}
    )
    ingest.load("scores", "in", rejects="bad.csv")
    write({"mended.csv": Path("bad.csv").read_text().replace("?", "0")})
    ingest.load("scores", "mended.csv")
    assert query(SQLITE, "select zip from latest order by id") == list(zip("abcd"))


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("json", '[{"zip": "1"}, {"zip": "2"}]', "has no column 'id'"),
        ("jsonl", '{"zip": "1"}\n', "has no column 'id'"),
        ("jsonl", '\ufeff[\r\n{"id": 1},\r\n{"id": 2}\r\n]', "one JSON array"),
        ("jsonl", '[{"id": 1},\n{"id": 2}\n]', "one JSON array"),
    ],
)
def test_a_wrong_file_is_refused_however_many_rows_may_fail(kind, text, message):
    template(kind)
    write({"a.json": text})
    with pytest.raises(ff.SourceError, match=message):
        ingest.load("t", "a.json", max_errors=float("inf"))
    assert ingest.data_sets() == []


def test_a_json_schema_is_found_beside_the_templates():
    template("json", "options.schema = 'rules.json'", "kinds")
    write({"kinds/rules.json": '{"required": ["zip"]}', "a.json": '[{"id":1,"zip":"0"},{"id":2}]'})
    (outcome,) = ingest.load("t", "a.json", config="kinds/ingest.toml", max_errors=1)
    assert (outcome.data_set.rows, outcome.data_set.rejected) == (1, 1)


def test_a_plug_ins_format(monkeypatch):
    write(
        {
            "site/pairs-1.dist-info/METADATA": "Name: pairs\nVersion: 1\n",
            "site/pairs-1.dist-info/entry_points.txt": "[fanfold.sources]\n"
            "pairs = added_pairs:read\nbroken = added_nothing:read\n",
            "site/added_pairs.py": """
                def read(path, sign):
                    for line in path.read_text().splitlines():
                        yield dict(pair.split(sign) for pair in line.split())
            """,
            "a.pairs": "ID=1 zip=01\nid=x\n",
        }
    )
    monkeypatch.syspath_prepend(os.path.abspath("site"))
    template("pairs", "options.sign = '='")
    ingest.load("t", "a.pairs", rejects="bad.csv")
    assert query(SQLITE, "select * from t") == [(1, "01")]
    assert [row["rejection_source"] for row in ff.csv("bad.csv")] == ["a.pairs"]
    with pytest.raises(ff.SourceError, match="reads pairs files"):
        ingest.load("t", "s.csv")
    template("broken")
    with pytest.raises(ff.UsageError, match="Could not load added_nothing"):
        ingest.templates()
