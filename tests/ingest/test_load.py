"""Loading, skipping and deleting data sets."""

import datetime as dt
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest
import sqlalchemy as sa

import fanfold as ff
from fanfold import ingest
from fanfold.cli import main
from tests.ingest.support import SCORES, contents, execute, query, scores, write
from tests.support import environment, wait_for

SQLITE = "sqlite:///fanfold.db"


def test_load_skip_delete_and_load_again(database):
    scores()
    first = ingest.load("scores", "in", db=database)
    assert [(o.data_set.id, o.data_set.rows, o.skipped) for o in first] == [
        (1, 2, False),
        (2, 1, False),
    ]
    assert query(database, "SELECT * FROM fanfold_staging_1") == [
        (1, 1.5, "00420", 1, 1),
        (2, None, None, 2, 1),
    ]
    assert query(database, "SELECT * FROM latest ORDER BY id") == [(1, 3, "7"), (2, None, None)]
    before = contents(database)
    Path("copy.csv").write_bytes(Path("in/a.csv").read_bytes())
    assert [o.skipped for o in ingest.load("scores", "in/*.csv", "copy.csv", db=database)] == [
        True
    ] * 3
    assert contents(database) == before

    assert ingest.delete(1, db=database).state == "deleted"
    assert query(database, "SELECT * FROM score") == [(2, 1, 1, 3)]
    assert "fanfold_staging_1" not in contents(database)
    for number, message in ((1, "already deleted"), (9, "no data set 9")):
        with pytest.raises(ff.Error, match=message):
            ingest.delete(number, db=database)
    assert ingest.load("scores", "copy.csv", db=database)[0].data_set.id == 3
    assert ingest.load("scores", "copy.csv", db=database, again=True)[0].data_set.id == 4


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"last.sql": "DROP TABLE score;\nSELECT nope"}, r"last.sql, line 2, statement 2 .*nope"),
        ({"last.sql": "COMMIT; SELECT nope"}, "statement 2"),
        ({"new.csv": "id,points\n5,1\n6,x\n"}, "new.csv, line 3.*'x' is not a number"),
        ({"new.csv": "id,points\n5,1\n,2\n"}, "line 3.*id is empty"),
        ({"new.csv": "idd,points\n5,1\n"}, "no column 'id'. Did you mean 'idd'"),
        ({"new.csv": ""}, "is empty"),
        ({"new.json": '[{"id": 1}]'}, "reads csv files"),
    ],
)
def test_a_failure_leaves_no_trace(database, files, message):
    scores()
    ingest.load("scores", "in/a.csv", db=database)
    before = contents(database)
    write({"schema.csv": "name,type,required\nid,int,y\npoints,float,\nmore,int,\n"})
    write(files if "last.sql" not in files else {"new.csv": "id,points\n1,9\n", **files})
    with pytest.raises(ff.Error, match=message):
        ingest.load("scores", "new.*", db=database)
    assert contents(database) == before


def test_a_failed_first_load_leaves_not_even_the_bookkeeping(database):
    scores(last_sql="SELECT nope")
    with pytest.raises(ff.SinkError):
        ingest.load("scores", "in", db=database)
    assert contents(database) == {}


def test_kill_leaves_no_trace(database):
    scores()
    ingest.load("scores", "in/a.csv", db=database)
    before = contents(database)
    write({"new.csv": "id,zip\n" + "".join(f"{n},{'z' * 900}\n" for n in range(3000)) + ",\n"})
    # The rejects are published after the last script, and a pipe with no reader blocks there.
    code = (
        "import os; from fanfold import ingest; os.mkfifo('pipe');"
        f"ingest.load('scores', 'new.csv', db={database!r}, rejects='pipe')"
    )
    with subprocess.Popen([sys.executable, "-c", code], env=environment()) as process:
        try:
            if database.startswith("sqlite"):  # rows have outgrown the cache, and are in the file
                wait_for(lambda: Path("test.db").stat().st_size > 2_000_000)
            else:
                written = "SELECT 1 FROM pg_locks WHERE relation = 'score'::regclass"
                wait_for(lambda: query(database, written))
            assert process.poll() is None
        finally:
            process.kill()
    assert contents(database) == before
    assert ingest.load("scores", "in/b.csv", db=database)[0].data_set.id == 2


def test_racing_loads_make_one_data_set(database):
    scores()
    start = threading.Barrier(3)

    def load(_):
        start.wait()
        return ingest.load("scores", "in/a.csv", db=database)[0].skipped

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(load, range(3))) == [False, True, True]
    assert len(ingest.data_sets(database)) == 1
    assert query(database, "SELECT count(*) FROM score") == [(2,)]


def test_dry_run(database):
    scores()
    assert [o.data_set.rows for o in ingest.load("scores", "in", db=database, dry_run=True)] == [
        2,
        1,
    ]
    assert ingest.data_sets(database) == []
    assert not Path("test.db").exists()
    ingest.load("scores", "in/a.csv", db=database)
    before = contents(database)
    ingest.load("scores", "in", db=database, dry_run=True)
    deferred = "CREATE TABLE d (id BIGINT REFERENCES latest DEFERRABLE INITIALLY DEFERRED);"
    write({"last.sql": deferred + "INSERT INTO d VALUES (99)"})
    for dry_run in (True, False):
        with pytest.raises(ff.SinkError, match=r"(?i)foreign key"):
            ingest.load("scores", "in", db=database, dry_run=dry_run)
    assert contents(database) == before


def test_a_newer_format_is_refused_untouched(database):
    scores()
    ingest.load("scores", "in/a.csv", db=database)
    execute(database, "UPDATE fanfold_ingest_format SET version = 2")
    before = contents(database)
    for action in (
        lambda: ingest.load("scores", "in", db=database),
        lambda: ingest.data_sets(database),
        lambda: ingest.delete(1, db=database),
    ):
        with pytest.raises(ff.Error, match="format 2"):
            action()
    assert contents(database) == before


def test_delete_is_whole_and_needs_a_script(database):
    scores(delete_sql="DELETE FROM score; SELECT nope")
    ingest.load("scores", "in", db=database)
    before = contents(database)
    with pytest.raises(ff.Error, match=r"delete\.sql"):
        ingest.delete(1, db=database)
    write({"ingest.toml": SCORES.replace('delete = ["delete.sql"]', "")})
    with pytest.raises(ff.Error, match="no delete script"):
        ingest.delete(1, db=database)
    assert contents(database) == before


def test_truncate_is_once_and_whole(database):
    scores(ingest_toml='[templates.t]\ntype="csv"\nschema="schema.csv"\ntables.t.truncate=true')
    for _ in range(2):
        assert not any(o.skipped for o in ingest.load("t", "in", db=database))
        assert query(database, "SELECT id FROM t ORDER BY 1") == [(1,), (1,), (2,)]
    assert [d.state for d in ingest.data_sets(database)] == ["replaced"] * 2 + ["loaded"] * 2
    before = contents(database)
    assert ingest.load("t", "in", db=database, pattern="none*") == []
    write({"in/c.csv": "id,zip\nx,1\n"})
    with pytest.raises(ff.RowError):
        ingest.load("t", "in", db=database)
    assert contents(database) == before


def test_rejects_of_all_files_outlive_a_run_that_skips(capsys):
    scores()
    write({"in/a.csv": "id,points\n1,1\n2,x\n", "in/b.csv": "id,points\n,1\n3,3\n"})
    assert main(["ingest", "load", "scores", "in"]) == 1
    assert "give --rejects PATH" in capsys.readouterr().err
    for _ in range(2):
        assert main(["ingest", "load", "scores", "in", "--rejects", "bad.csv"]) == 0
        assert [(r["points"], r["rejection_source"]) for r in ff.csv("bad.csv")] == [
            ("x", "in/a.csv"),
            ("1", "in/b.csv"),
        ]
    assert "skipped" in capsys.readouterr().out
    assert [(d.rows, d.rejected) for d in ingest.data_sets()] == [(1, 1), (1, 1)]
    assert main(["ingest", "load", "scores", "in", "--again", "--max-errors", "1"]) == 0
    assert main(["ingest", "load", "scores", "in", "--again", "--max-errors", "0"]) == 1
    assert main(["ingest", "load", "scores", "in", "--rejects", "in/a.csv"]) == 2


def test_a_record_is_in_all_tables_or_in_none(database):
    write(
        {
            "ingest.toml": """
                [templates.t]
                type = "jsonl"
                tables.first.columns = { id = "id" }
                tables.second.columns = { n = "/a/n", extra = "id" }
            """,
            "t.jsonl": "".join(f'{{"id": {n}, "a": {{"n": {n}}}}}\n' for n in (1, -2, 3)),
        }
    )
    execute(database, "CREATE TABLE second (n INT CHECK (n > 0))")
    (outcome,) = ingest.load("t", "t.jsonl", db=database, rejects="bad.jsonl")
    assert (outcome.data_set.rows, outcome.data_set.rejected) == (2, 1)
    assert query(database, "SELECT * FROM first") == [(1,), (3,)]
    assert query(database, "SELECT * FROM second") == [(1, 1), (3, 3)]
    assert query(database, "SELECT _row FROM fanfold_staging_1") == [(1,), (3,)]
    (failed,) = ff.jsonl("bad.jsonl")
    assert (failed["a"], failed["rejection_reason"][:7]) == ({"n": -2}, "second:")


def test_look_ups_see_earlier_records(database):
    write(
        {
            "ingest.toml": """
                [templates.t]
                type = "csv"
                [templates.t.tables.staff.columns]
                id = "id"
                name = "name"
                boss = { lookup = "SELECT id FROM staff WHERE name LIKE :value||'%'", source = "b" }
            """,
            "t.csv": "id,name,b\n1,aa,\n2,ab,aa\n3,c,zz\n4,d,a\n",
        }
    )
    execute(database, "CREATE TABLE staff (id INT, name TEXT, boss INT)")
    ingest.load("t", "t.csv", db=database, rejects="bad.csv")
    assert query(database, "SELECT id, boss FROM staff") == [(1, None), (2, 1)]
    assert [row["rejection_reason"] for row in ff.csv("bad.csv")] == [
        "staff: boss: the look-up finds nothing for 'zz'",
        "staff: boss: the look-up finds several rows for 'a'",
    ]


def test_tables_gain_columns_and_keep_values(database):
    write(
        {
            "ingest.toml": '[templates.t]\ntype="json"\ntables.t={key="id", keep_on_null=true}',
            "0.json": "[]",
            "1.json": '[{"id": 1, "a": "x", "b": 2}]',
            "2.json": '[{"id": 1, "a": "", "b": null, "c": 1.5}, {"id": 2}]',
        }
    )
    ingest.load("t", "*.json", db=database)
    assert query(database, "SELECT * FROM t ORDER BY id") == [(1, "x", 2, 1.5), (2, *[None] * 3)]


def test_names_never_become_sql(database):
    name = 'x"); DROP TABLE t; -- %s :a {table_name}'
    write({"ingest.toml": '[templates.t]\ntype="csv"\ntables.t={}'})
    ff.rows([{name: "1", "b": "'"}]).save(ff.sinks.Csv("a.csv")).go()
    file = Path("a.csv").rename("a'; DROP TABLE t; --[1].csv")
    ingest.load("t", file, db=database)
    assert ff.sql(database, "SELECT * FROM t").to_list() == [{name: "1", "b": "'"}]
    assert ingest.data_sets(database)[0].file == str(file)


@pytest.mark.parametrize("copies", [1, 2500])  # the larger is converted on columns
def test_types(database, copies):
    write(
        {
            "ingest.toml": """
                [templates.t]
                type = "tab-delimited"
                schema = "s.csv"
                options = { header = false }
            """,
            "s.csv": """\
                Name;Type;Format;Nulls;Decimal;Note;
                t;Text;;?;;any words;
                u;text;;;;;
                d;decimal;;;,;;
                day;date;%d.%m.%Y|ISO;;;;
                at;datetime;;;;;
            """,
            "t.txt": "?\t \t1,50\t01.02.2024\t2024-02-01T10:00+02:00\n"
            " a\t007\t\t2024-02-03\t2024-02-01 10:00\n" * copies,
        }
    )
    ingest.load("t", "t.txt", db=database)
    assert query(database, "SELECT * FROM fanfold_staging_1 ORDER BY _row LIMIT 2") == [
        (None, None, Decimal("1.5"), dt.date(2024, 2, 1), dt.datetime(2024, 2, 1, 8), 1, 1),
        (" a", "007", None, dt.date(2024, 2, 3), dt.datetime(2024, 2, 1, 10), 2, 1),
    ]


def test_a_column_that_the_file_lacks_is_reported_and_erases_nothing():
    scores(new_csv="id,pionts\n1,2\n")
    notes = " ".join(ingest.load("scores", "in/a.csv", "new.csv")[1].stats.notes)
    assert "no column 'points', 'zip'" in notes
    assert "left out: 'pionts'" in notes
    assert query(SQLITE, "SELECT * FROM latest WHERE id = 1") == [(1, 1.5, "00420")]


@pytest.mark.parametrize("rest", ['schema = "s.csv"', 'tables.t.columns.id = "/id"'])
def test_a_file_with_none_of_the_columns_is_refused(rest):
    write({"ingest.toml": f'[templates.t]\ntype="json"\n{rest}', "s.csv": "name,type\nid,int"})
    write({"t.json": '[{"a": 1}]'})
    with pytest.raises(ff.SourceError, match="has no column '/?id'"):
        ingest.load("t", "t.json")
    assert contents(SQLITE) == {}


def test_a_file_that_changes_as_it_is_read_is_refused():
    scores()
    engine = sa.create_engine(SQLITE, poolclass=sa.NullPool)
    sa.event.listen(engine, "begin", lambda _: write({"in/a.csv": "id,zip\n1,2\n"}))
    with pytest.raises(ff.SourceError, match="changed as it was read"):
        ingest.load("scores", "in/a.csv", db=engine)
    assert contents(SQLITE) == {}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("process", "proces", "no key 'proces'.*Did you mean 'process'"),
        ("key =", "kee =", "Did you mean 'key'"),
        ('"csv"', '"cvs"', "no type 'cvs'"),
        ('"csv"', '"fixed-width"', "needs a start"),
        ('"csv"', '"csv"\noptions = {seperator = ";"}', "Did you mean 'separator'"),
        ('key = "id"', 'key = "idd"', "no column 'idd'"),
        ('key = "id"', "columns.a = {var = 'v'}", "--var v=VALUE"),
        ('key = "id"', "columns.a = {lookup = 'SELECT 1', source = 'id'}", ":value"),
        ("last.sql", "lost.sql", "lost.sql"),
        ("templates.scores", "templates.score", "Did you mean 'score'"),
        ("points,float", "points,real", "schema.csv, line 3: there is no type 'real'"),
        ("required", "requierd", "Did you mean 'required'"),
        ("zip,text", "ID,text", "listed twice"),
        ("yes", "maybe", "yes or no"),
    ],
)
def test_a_wrong_template_is_refused(old, new, message):
    scores()
    for path in map(Path, ("ingest.toml", "schema.csv")):
        path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ff.UsageError, match=message):
        ingest.load("scores", "in")
    assert not Path("fanfold.db").exists()


def test_building_a_pipeline_opens_no_database():
    scores()
    assert (
        "as_int(id)"
        in ingest.pipeline(ingest.read_template("scores"), "in/a.csv", SQLITE).explain()
    )
    assert not Path("fanfold.db").exists()
