"""`fanfold bench`."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks.data import write_orders
from fanfold.cli import main

JOB = """
def worker(p):
    p = p.as_int("qty").add_field("<twice>", lambda row: row["qty"] * 2)
    return p.filter(lambda row: row["qty"] > 2)

def chooser(p):
    return p.select("qty")

def broken(p):
    return p.as_int("quantity")
"""
OWN = ["bench", "job.py:worker", "orders.csv", "--rounds", "1"]


@pytest.fixture(autouse=True)
def files():
    write_orders(Path("orders.csv"), 300)
    Path("job.py").write_text(JOB)


def test_a_factory_runs_with_each_number_of_workers_and_in_a_loop(capsys):
    assert main([*OWN, "--workers", "2", "--json", "--plot", "out.svg"]) == 0
    out, err = capsys.readouterr()
    (result,) = json.loads(out)["results"]
    assert list(result["timings"]) == ["2 workers", "1 worker", "plain loop"]
    assert (result["rows"], result["different"]) == (300, [])
    assert result["timings"]["1 worker"]["megabytes"] > 0
    assert f"use workers={result['workers']}" in err
    assert "bottleneck: " in err
    assert "rows failed" in err
    assert "plain loop" in ElementTree.parse("out.svg").getroot().itertext()


@pytest.mark.parametrize(("seconds", "status"), [(1e-6, 1), (1e6, 0)])
def test_a_regression_exits_1(seconds, status, capsys):
    timings = {"1 worker": {"seconds": seconds, "cpu": 0}}
    old = {"version": 1, "results": [{"name": "job.py:chooser", "rows": 300, "timings": timings}]}
    Path("old.json").write_text(json.dumps(old))
    arguments = ["job.py:chooser", *OWN[2:], "--workers", "1", "--compare", "old.json"]
    assert main(["bench", *arguments]) == status
    out, err = capsys.readouterr()
    assert ("regression: job.py:chooser, 1 worker" in err) == bool(status)
    assert "no plain loop: select(qty)" in out


def test_the_standard_jobs_agree_with_every_peer(capsys):
    assert main(["bench", "--rows", "300", "--rounds", "1", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)["results"]
    assert [result["name"] for result in results] == ["clean", "lambdas", "enrich", "fingerprint"]
    assert all(len(result["timings"]) >= 3 and not result["different"] for result in results)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["job.py:worker"], 2, "Give a factory and a file"),
        (["job.py:worker", "none.csv"], 2, "There is no file none.csv"),
        (["job.py:wroker", "orders.csv"], 2, "worker"),
        (["--compare", "job.py"], 2, "fanfold bench --json"),
        (["--compare", "new.json"], 2, "Upgrade"),
        (["--plot", "orders.csv"], 2, ".svg"),
        (["job.py:broken", "orders.csv", "--workers", "1"], 1, "quantity"),
    ],
)
def test_a_wrong_call_says_why(arguments, status, message, capsys):
    Path("new.json").write_text('{"version": 2, "results": 0}')
    assert main(["bench", *arguments]) == status
    err = capsys.readouterr().err
    assert message in err
    assert "Traceback" not in err
