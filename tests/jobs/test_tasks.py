"""Pipeline, SQL and ingest tasks, and the example."""

import json
import shutil
from pathlib import Path

import fanfold as ff
from fanfold import jobs
from tests.jobs.support import asset, cli, job, tick_to_the_end
from tests.support import ROOT, script


def test_the_example_by_run_on_sqlite_and_by_tick_on_postgresql(database, monkeypatch, capsys):
    monkeypatch.setenv("CITY_DB", database)
    shutil.copytree(ROOT / "examples/assets", "city", ignore=shutil.ignore_patterns(".fanfold"))
    if database.startswith("sqlite"):
        assert cli(capsys, "run", "city")[0] == 0
    else:
        tick_to_the_end("city")
    status = {each["name"]: each for each in json.loads(cli(capsys, "status", "city", "--json")[1])}
    assert [each["state"] for each in status.values()] == ["done"] * 3, status
    permits = status["permits"]
    assert (permits["rows"], permits["failed_rows"], permits["stats"][0]["read"]) == (196, 4, 200)
    assert "196 (4 failed)" in cli(capsys, "status", "city")[1]
    assert "200 read, 196 loaded" in cli(capsys, "logs", "city", "permits")[1]
    totals = ff.sql(database, "select sum(fees) as fees from district_totals").to_list()
    assert totals == [{"fees": sum(100 + n for n in range(1, 201) if n % 50)}]
    assert cli(capsys, "validate", "city")[0] == 0


def test_a_script_is_one_transaction_unless_it_says_otherwise():
    for name, option in (("a", ""), ("b", "transaction = false")):
        asset(name, toml=f"[[tasks]]\nsql = 'x.sql'\ndb = 'sqlite:///own.db'\n{option}")
        Path(name, "x.sql").write_text("create table t (v);\nvacuum;")
    a, b = jobs.run(".")
    assert "x.sql, line 2, statement 2" in a.cause and b.state == "done"
    tables = [ff.sql(f"sqlite:///{n}/own.db", "select name from sqlite_master") for n in "ab"]
    assert [each.to_list() for each in tables] == [[], [{"name": "t"}]]


def test_secrets_reach_no_file_and_no_status(postgresql, monkeypatch, capsys):
    monkeypatch.setenv("PLACE", "open-sesame")
    monkeypatch.setenv("API_TOKEN", "shibboleth")
    asset("a", "false ${PLACE}")
    db = postgresql.rpartition("/")[0] + "/${PLACE}"
    dataset = f"[dataset]\ndb = '{db}'\ntable = 't'\ncolumns = [{{name = 'a'}}]"
    asset("b", toml=f"[[tasks]]\nsql = 'x.sql'\ndb = '{db}'\n{dataset}")
    Path("b/x.sql").write_text("select 1")
    asset("c", toml="[[tasks]]\npipeline = 'job.py:pipeline'")
    code = "import os\npipeline = ff.rows([{'a': os.environ['API_TOKEN']}]).as_int('a')"
    script(code, "c/job.py")
    asset("d", toml="[[tasks]]\npipeline = 'job.py:pipeline'")
    script("1 / 0", "d/job.py")
    actions = (["run"], ["status", "--json"], ["validate"], ["graphql", "--resolvers"])
    told = [str(cli(capsys, action, ".", *rest)) for action, *rest in actions]
    assert '"${PLACE}" does not exist' in job("b").cause and "${API_TOKEN}" in job("c").cause
    assert str(Path("d/job.py").absolute()) in jobs.log_path(".", "d").read_text()
    assert (job("c").rows, job("c").failed_rows) == (0, 1)
    files = [path.read_bytes() for path in Path(".fanfold").rglob("*") if path.is_file()]
    assert not [text for text in map(str, told + files) if "sesame" in text or "shibb" in text]
    assert Path(".fanfold").stat().st_mode & 0o077 == 0


def test_an_ingest_loads_each_file_once(monkeypatch):
    monkeypatch.setenv("DB", "sqlite:///../scores.db")
    keys = "ingest = 'scores'\npaths = ['in*.csv']\ndb = '${DB}'\nrejects = 'failed.csv'"
    asset("a", toml=f"[[tasks]]\n{keys}\nconfig = '../ingest.toml'")
    template = "type = 'csv'\nschema = 'schema.csv'\ntables.score = {}"
    Path("ingest.toml").write_text(f"[templates.scores]\n{template}")
    Path("schema.csv").write_text("name,type\npoints,int\n")
    Path("a/in1.csv").write_text("points\n1\nx\n2\n")
    Path("a/in2.csv").write_text("points\n3\n")
    (first,) = jobs.run(".")
    assert (first.cause, first.rows, first.failed_rows, len(first.stats)) == (None, 3, 1, 2)
    Path("a/in3.csv").write_text("points\n4\n")
    Path("a/in4.csv").write_text("other\n5\n")
    monkeypatch.setenv("DB", f"sqlite:///{Path('scores.db').absolute()}")
    Path("schema.csv").write_text("name,type,required\npoints,int,true\n")
    (second,) = jobs.run(".")
    assert second.rows == 1 and "in4.csv" in second.cause
    stored = ff.sql("sqlite:///scores.db", "select points from score order by 1")
    assert [row["points"] for row in stored] == [1, 2, 3, 4]


def test_a_job_waits_its_turn_at_an_sqlite_file(monkeypatch):
    monkeypatch.delenv("FANFOLD_SQLITE_TIMEOUT", raising=False)
    asset("a", toml="[[tasks]]\nsql = 'x.sql'\ndb = 'sqlite:///x.db'")
    Path("a/x.sql").write_text("create table t as select timeout from pragma_busy_timeout")
    assert jobs.run(".")[0].cause is None
    assert ff.sql("sqlite:///a/x.db", "select * from t").to_list() == [{"timeout": 3_600_000}]
    for url, waits in (("sqlite:///a/x.db", 5000), ("sqlite:///a/x.db?timeout=1", 1000)):
        assert ff.sql(url, "select * from pragma_busy_timeout").to_list() == [{"timeout": waits}]
