import json
import math
from pathlib import Path

import polars as pl
import pytest

import fanfold as ff
from fanfold.cli import main
from fanfold.lineage.log import dataflow_from
from tests.support import python, script

RATE, TOKEN = 1.19, "hunter2"


@pytest.fixture
def orders():
    Path("orders.csv").write_text("id,zip,qty,Price\n1,a,2,1.5\n2,b,x,2\n3,a,5,4\n")
    Path("towns.csv").write_text("zip,town,id\na,Oslo,7\n")
    return ff.csv("orders.csv")


def origins(pipeline, output="result"):
    return {
        name: [one["column"] for one in found["from"]] + ["?"] * found["unknown"]
        for name, found in pipeline.dataflow().columns[output].items()
    }


def lookup(text):
    return sorted(text)[0]


def locate(row):
    if not lookup(row["zip"]):
        return ff.reject(f"no {row['zip']}", ff.Category.MISSING_DATA)
    row["region"] = lookup(row["zip"])
    return row


def replace(row):
    return dict(other=lookup(row["zip"])) if row["id"] else row


def test_the_json(orders):
    pipeline = orders.as_int("qty").add_field("n", lambda row: row["qty"] * RATE).select("n")
    assert json.loads(pipeline.save("out.csv").dataflow().to_json()) == {
        "version": 1,
        "flows": [
            {
                "inputs": ["orders.csv"],
                "tx": 'WITH t1 AS (SELECT * REPLACE (CAST(qty AS BIGINT) AS qty) FROM "orders.csv")'
                "\nSELECT qty * :RATE AS n FROM t1",
                "outputs": ["out.csv"],
            }
        ],
        "columns": {
            "out.csv": {"n": {"from": [{"input": "orders.csv", "column": "qty"}], "unknown": False}}
        },
    }
    assert not Path("out.csv").exists()


def test_a_function_is_named_and_traced_by_its_keys(orders):
    pipeline = orders.add_step(locate).rename_fields({"price": "p"})
    place = f"locate(zip) /* test_dataflow.py:{locate.__code__.co_firstlineno} */ AS region"
    assert place in pipeline.dataflow().flows[0].tx
    same = {name: [name] for name in ("id", "zip", "qty")}
    assert origins(pipeline) == same | {"p": ["Price"], "region": ["zip"]}
    assert origins(orders.add_field("n", pl.col("id") + pl.col("zip")))["n"] == ["id", "zip"]


@pytest.mark.parametrize(
    "step",
    [
        lambda p: p.add_step(replace),
        lambda p: p.add_step(lambda row: row.update(id=row["zip"]) or row),
        lambda p: p.add_field("id", lambda row: "".join(row.values())),
        lambda p: p.add_field("n", lambda row: print(row)),
        lambda p: p.inject(lambda row: [row]),
        lambda p: p.map_batches(lambda frame: frame),
        lambda p: p.fill_down_by(lambda row, previous: True),
    ],
)
def test_what_is_not_proved_is_unknown(orders, step):
    assert origins(step(orders).select("id")) == {"id": ["?"]}


def test_columns_of_a_source_that_lists_none():
    pipeline = ff.jsonl("in.jsonl").add_field("b", lambda row: row["a"].lower()).remove_field("a")
    assert origins(pipeline) == {"b": ["a"], "*": ["*"]}


def test_a_formula_that_doubles_at_every_line_stays_small(orders):
    scope = {}
    exec("def f(row):\n x = row['qty']\n" + " x = x + x\n" * 60 + " return x", scope)
    pipeline = orders.add_field("n", scope["f"])
    assert len(pipeline.dataflow().to_json()) < 1000 and origins(pipeline)["n"] == ["qty"]


def nested(orders, executor="thread"):
    towns = ff.csv("towns.csv").trim()
    return (
        orders.as_int("qty")
        .spread(lambda p: p.add_step(locate).join(towns, "zip"), workers=2, executor=executor)
        .branch(lambda p: p.group_by("town", n=ff.sum("qty")).save("n.csv"), {"qty": 5})
        .concat(ff.rows([{"id": 9}]), ff.rows([{"id": 8}]).limit(1))
        .collect(lambda p: p.unique("id").save("out.csv"))
        .on_rejection("failed.csv", only=ff.FAILED)
    )


def test_nested_flows_are_one_list(orders):
    dataflow = nested(orders).dataflow()
    assert [(flow.inputs, flow.outputs) for flow in dataflow.flows] == [
        (["towns.csv"], ["join(zip) > trim()"]),
        (["orders.csv", "join(zip) > trim()"], ["join(zip)"]),
        (["join(zip)"], ["n.csv"]),
        (["rows #2"], ["concat[2] > limit(1)"]),
        (["join(zip)", "rows", "concat[2] > limit(1)"], ["out.csv"]),
        (["orders.csv", "towns.csv", "rows", "rows #2"], ["failed.csv"]),
    ]
    assert dataflow.columns["n.csv"]["town"]["from"] == [{"input": "towns.csv", "column": "town"}]
    assert dataflow.columns["out.csv"]["id_right"]["from"][0]["input"] == "towns.csv"


@pytest.mark.parametrize(
    ("executor", "debug"), [("thread", False), ("process", False), ("thread", True)]
)
def test_the_dataflow_from_a_log_equals_the_plans(orders, executor, debug):
    Path("run.jsonl").write_bytes(b'started\n{"fanfold": 1}\n["fanfold"]\n\xff"fanfold" cut')
    pipeline = nested(orders, executor)
    stats = pipeline.go(log="run.jsonl", debug=debug)
    assert dataflow_from("run.jsonl") == pipeline.dataflow()
    start, end = map(json.loads, Path("run.jsonl").read_bytes().splitlines()[-2:])
    assert start["dataflow"] == json.loads(pipeline.dataflow().to_json())
    assert (end["run"], end["version"], end["outcome"]) == (start["run"], 1, "succeeded")
    assert end["stats"]["loaded"] == stats.loaded == 4


def test_a_log_calls_no_factory(orders):
    calls = []

    def worker(p):
        calls.append(ff.worker_index())
        return p.set_field("worker", ff.worker_index())

    pipeline = orders.spread(worker, workers=2, executor="thread")
    pipeline.go(log="run.jsonl")
    assert sorted(calls) == [0, 1]


def test_a_step_or_a_version_that_is_not_known(orders):
    orders.limit(2).select("id").go(log="run.jsonl")
    log = Path("run.jsonl").read_text()
    Path("run.jsonl").write_text(log.replace('"op": "limit"', '"op": "shuffle"'))
    dataflow = dataflow_from("run.jsonl")
    assert 'FROM "limit"("orders.csv")' in dataflow.flows[0].tx
    assert dataflow.columns["result"]["id"]["unknown"]
    Path("run.jsonl").write_text(log.replace('"version": 1', '"version": 2'))
    with pytest.raises(ff.UsageError, match="version 2"):
        dataflow_from("run.jsonl")


def stop(row):
    raise KeyboardInterrupt


def test_each_outcome_is_logged(orders):
    for pipeline in (orders.as_int("qty"), ff.csv("no.csv"), orders.filter(stop)):
        with pytest.raises((ff.Error, KeyboardInterrupt)):
            pipeline.go(log="run.jsonl", report="run.html")
    ends = list(map(json.loads, Path("run.jsonl").read_text().splitlines()))[1::2]
    assert [(end["outcome"], end["error"]) for end in ends] == [
        ("failed", "RowError: orders.csv, line 3: as_int(qty) failed (INVALID_FORMAT)"),
        ("failed", "SourceError"),
        ("aborted", "KeyboardInterrupt"),
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"log": "orders.csv"},
        {"log": "out.csv"},
        {"log": "no/run.jsonl"},
        {"report": "orders.csv"},
        {"report": "a.html", "log": "a.html"},
        {"report_samples": 3},
    ],
)
@pytest.mark.parametrize("first", [lambda p: p, lambda p: p.collect(lambda p: None)])
def test_a_log_or_report_never_lands_on_the_runs_files(orders, options, first):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(ff.UsageError):
        first(orders).save("out.csv").go(**options)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_values_that_may_be_secret_are_parameters(orders):
    pipeline = (
        orders.filter(lambda row: row["zip"] != TOKEN)
        .add_field("a", lambda row, key=TOKEN: key + row["id"])
        .set_field("api_key", TOKEN)
        .set_field("link", f"https://ann:{TOKEN}@host/")
        .set_field("odd", math.inf)
    )
    pipeline.go(log="run.jsonl")
    assert TOKEN not in Path("run.jsonl").read_text()
    assert all(f":{name}" in str(pipeline.dataflow()) for name in ("TOKEN", "key", "api_key"))


def test_the_command(orders, capsys):
    script('print("hi")\npipeline = ff.csv("orders.csv").filter(zip="a").save("<b>.csv")')
    flags = ["orders.csv", "--filter", "zip == 'a'", "-o", "<b>.csv", "--log", "run.jsonl"]
    assert main(["run", *flags, "--report", "run.html"]) == 0 and Path("run.html").exists()
    for form, start in {"text": "orders", "json": "{", "sql": "CREATE", "mermaid": "flow"}.items():
        assert main(["explain", "job.py:pipeline", "--format", form]) == 0
        shown = capsys.readouterr().out
        assert main(["explain", "--from-log", "run.jsonl", "--format", form]) == 0
        assert shown == capsys.readouterr().out and shown.startswith(start)
    assert "<b>" not in shown and "d0 --> tx0" in shown
    assert main(["explain", "job.py:ff"]) == main(["explain", "--from-log", "job.py"]) == 2


def test_a_plain_run_imports_none_of_this(orders):
    code = "import sys, fanfold as ff; ff.csv('orders.csv').trim().go(); print(*sys.modules)"
    loaded = python("-c", code).stdout
    assert "fanfold.engine.run" in loaded
    assert not any(part in loaded for part in ("lineage", "engine.describe", "engine.summary"))


def test_a_sink_that_chooses_columns(orders):
    pipeline = orders.trim().save("all.csv", ff.sinks.Csv("{zip}.csv", columns=["qty"]))
    assert origins(pipeline, "{zip}.csv") == {"qty": ["qty"]}
    assert len(origins(pipeline, "all.csv")) == 4


def explained(capsys, *arguments):
    assert main(["explain", *arguments, "--format", "json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("more", [[], ["--file", "orders.csv"]])
def test_a_template(orders, capsys, more):
    Path("schema.csv").write_text("name,type,source\nn,int,qty\nplace,text,zip\n")
    Path("ingest.toml").write_text(
        '[templates.sales]\ntype = "csv"\nschema = "schema.csv"\n'
        '[templates.sales.tables.sold.columns]\ncount = "n"\nyear = { value = 2024 }\n'
    )
    found = explained(capsys, "sales", "--db", f"postgresql://ann:{TOKEN}@127.0.0.1:1/shop", *more)
    assert TOKEN not in str(found)
    assert found["columns"]["sold in postgresql://ann:***@127.0.0.1:1/shop"] == {
        "count": {"from": [{"input": (more or ["FILE"])[-1], "column": "qty"}], "unknown": False},
        "year": {"from": [], "unknown": False},
    }


def test_a_folder_of_assets_that_have_not_run(orders, capsys):
    code = {
        "a": 'pipeline = ff.csv("../../orders.csv").select("id").save("a.csv")',
        "b": 'pipeline = ff.csv("../a/a.csv").as_int("id").save("b.csv")',
        "c": 'def pipeline(): open("ran", "w")',
    }
    for name, depends in {"a": [], "b": ["a"], "c": ["b"]}.items():
        Path("assets", name).mkdir(parents=True)
        tasks = '[[tasks]]\npipeline = "job.py:pipeline"'
        Path("assets", name, "asset.toml").write_text(f"depends = {depends}\n{tasks}")
        script(code[name], f"assets/{name}/job.py")
    assert [(flow["inputs"], flow["outputs"]) for flow in explained(capsys, "assets")["flows"]] == [
        (["orders.csv"], ["assets/a/a.csv"]),
        ([], ["a"]),
        (["assets/a/a.csv"], ["assets/b/b.csv"]),
        (["a"], ["b"]),
        (["b"], ["c"]),
    ]
    assert not Path("assets/c/ran").exists()
