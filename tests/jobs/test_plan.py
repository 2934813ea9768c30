"""Reading a folder of assets, and the state file."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import fanfold as ff
from fanfold import jobs
from tests.jobs.support import asset, cli, states


def test_the_order_in_each_format(capsys):
    asset("deep/down/a", depends=['b "2"', 'b "2"'], points=3)
    asset("b", toml="name = 'b \"2\"'")
    asset("off", active=False, depends=["nothing"])
    asset(".venv/hidden")
    Path("deep/loop").symlink_to(Path.cwd())
    assert cli(capsys, "plan", ".")[:2] == (
        0,
        'job    points  after\nb "2"  1\na      3       b "2"\n',
    )
    planned = json.loads(cli(capsys, "plan", ".", "--format", "json")[1])
    assert [(job["name"], job["round"]) for job in planned] == [('b "2"', 2), ("a", 2)]
    chart = 'flowchart TD\n  job0["b #34;2#34;"]\n  job1["a"]\n  job0 --> job1\n'
    assert cli(capsys, "plan", ".", "--format", "mermaid")[1] == chart


def test_a_linked_asset_and_a_file_from_notepad():
    asset("elsewhere/a")
    Path("root/b").mkdir(parents=True)
    Path("root/a").symlink_to("../elsewhere/a")
    Path("root/b/Asset.toml").write_bytes('depends = ["a"]\r\npoints = 2\r\n'.encode("utf-8-sig"))
    assert [(job.name, job.points) for job in jobs.plan("root")] == [("a", 1), ("b", 2)]


DATASET = "[dataset]\ndb = 'sqlite://'\ntable = 't'\ncolumns = "


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("depends = ['bad']", "cycle: bad -> bad"),
        ("depends = ['god']", "'god', which is unknown. Did you mean 'good'?"),
        ("depends = ['off']", "'off', which is inactive"),
        ("name = 'good'", "the name 'good' is taken"),
        ("name = '../x'", "can't name an asset"),
        ("depend = []", "no key 'depend'. Did you mean 'depends'?"),
        ("points = 0", "`points`"),
        ("timeout = nan", "`timeout`"),
        ("[[tasks]]\ncomand = ['ls']", "Did you mean 'command'?"),
        ("[[tasks]]\ncommand = 'ls -l'", "Expected `array"),
        ("[[tasks]]\ncommand = ['ls']\nsql = 'a.sql'", "just one of"),
        ("[[tasks]]\ncommand = ['ls']\npoints = 2", "no key 'points' in tasks[0]"),
        ("[[tasks]]\npipeline = 'job.py'", "job.py:pipeline"),
        ("[[tasks]]\nsql = 'a.sql'", "sql needs db"),
        ("[[tasks]]\nsql = 'a.sql'\ndb = '${NOT_SET}'", "the variable NOT_SET is not set"),
        (DATASET + "[{name = 'a', type = 'dat'}]", "Did you mean 'date'?"),
        (DATASET + "[{name = 'a'}, {name = 'a'}]", "listed twice"),
    ],
)
@pytest.mark.parametrize("action", ["run", "tick"])
def test_bad_input_names_its_file_and_starts_nothing(capsys, action, toml, message):
    asset("good", "touch ran")
    asset("off", active=False)
    asset("bad", toml=toml)
    status, _, errors = cli(capsys, action, ".")
    assert status == 2 and "bad/asset.toml" in errors and message in errors
    assert not jobs.status(".") and not Path("good/ran").exists()


def test_a_cycle_is_shown_in_the_direction_of_depends():
    for name, other in ("ab", "bc", "ca", "da"):
        asset(name, depends=[other])
    with pytest.raises(ff.UsageError, match="a -> b -> c -> a"):
        jobs.load(".")


@pytest.mark.parametrize("action", ["plan", "tick", "run", "validate", "graphql"])
def test_a_wrong_root_is_left_alone(capsys, action):
    assert cli(capsys, action, "nowhere")[0] == cli(capsys, action, ".")[0] == 2
    assert not list(Path().iterdir())


def test_a_tick_without_the_planners_variables_starts_nothing(monkeypatch):
    asset("a", "true")
    asset("b", "echo ${WHERE}")
    monkeypatch.setenv("WHERE", "here")
    jobs.plan(".")
    monkeypatch.delenv("WHERE")
    with pytest.raises(ff.UsageError, match="b/asset.toml: the variable WHERE"):
        jobs.tick(".")
    assert states() == {"a": "waiting", "b": "waiting"}


@pytest.mark.parametrize("action", ["plan", "tick", "run", "status"])
def test_a_newer_state_file_is_refused_untouched(capsys, action):
    asset("a")
    jobs.plan(".")
    file = Path(".fanfold/jobs.db")
    with closing(sqlite3.connect(file)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (1,)
        connection.executescript("PRAGMA user_version = 2; PRAGMA journal_mode = WAL")
    before = file.read_bytes()
    status, _, errors = cli(capsys, action, ".")
    assert status == 1 and "format version 2" in errors and file.read_bytes() == before
