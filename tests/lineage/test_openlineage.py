import json
import os
import re
import threading
from pathlib import Path

import pytest
from openlineage.client import event_v2 as ol
from openlineage.client import facet_v2 as facets

import fanfold as ff
from fanfold.lineage import openlineage
from tests.support import python, script

ROUTE = "/api/v1/lineage"
FACETS = {
    "schema": facets.schema_dataset.SchemaDatasetFacet,
    "columnLineage": facets.column_lineage_dataset.ColumnLineageDatasetFacet,
    "outputStatistics": facets.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet,
    "errorMessage": facets.error_message_run.ErrorMessageRunFacet,
    "parent": facets.parent_run.ParentRunFacet,
    "sql": facets.sql_job.SQLJobFacet,
}


@pytest.fixture
def server(web, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OPENLINEAGE")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENLINEAGE_URL", web.url)
    web.routes[ROUTE] = (200, {}, b"")
    Path("orders.csv").write_text("id,qty\n1,2\n2,confidential\n")
    return web


def loaded(kind, fields):
    """One of the client's classes, which refuses a missing or a strange field."""
    given = {k: v for k, v in fields.items() if k not in ("_producer", "_schemaURL", "schemaURL")}
    for key in {"facets", "outputFacets"} & given.keys():
        given[key] = {n: loaded(FACETS[n], f) for n, f in given[key].items() if n != "tags"}
    return kind(**given)


def events(server):
    found = []
    for event in (json.loads(r.body) for r in server.requests if r.path == ROUTE):
        event["run"], event["job"] = loaded(ol.Run, event["run"]), loaded(ol.Job, event["job"])
        event["inputs"] = [loaded(ol.InputDataset, one) for one in event["inputs"]]
        event["outputs"] = [loaded(ol.OutputDataset, one) for one in event["outputs"]]
        found.append(loaded(ol.RunEvent, event | {"eventType": ol.RunState(event["eventType"])}))
    return found


def test_a_run_that_succeeds(server, monkeypatch):
    parent = "0193a3b2-7c1e-7d10-a000-0123456789ab"
    monkeypatch.setenv("OPENLINEAGE_PARENT_ID", f"airflow/nightly/{parent}")
    pipeline = ff.csv("orders.csv").as_int("qty").rename_fields({"qty": "n"}).save("out.csv")
    pipeline.go(openlineage="clean", max_errors=1)
    start, end = events(server)
    assert (start.eventType, end.eventType) == (ol.RunState.START, ol.RunState.COMPLETE)
    assert start.run.runId == end.run.runId and end.job.name == "clean"
    assert end.run.facets["parent"].run["runId"] == parent
    source = {"namespace": "file", "name": os.path.abspath("orders.csv")}
    (read,), (written,) = end.inputs, end.outputs
    assert (read.name, written.name) == (source["name"], os.path.abspath("out.csv"))
    fields = [(field["name"], field["type"]) for field in written.facets["schema"].fields]
    assert fields == [("id", "VARCHAR"), ("n", "BIGINT")]
    (origin,) = written.facets["columnLineage"].fields["n"]["inputFields"]
    assert origin.items() >= (source | {"field": "qty"}).items()
    assert written.outputFacets["outputStatistics"].rowCount == 1


def stop(row):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("state", "step"), [("FAIL", lambda p: p.as_int("qty")), ("ABORT", lambda p: p.filter(stop))]
)
def test_a_run_that_does_not(server, state, step):
    with pytest.raises((ff.RowError, KeyboardInterrupt)):
        step(ff.csv("orders.csv")).save("out.csv").go(openlineage=True)
    _, end = events(server)
    assert end.eventType.value == state and end.run.facets["errorMessage"].message
    assert not end.outputs[0].outputFacets
    assert all(b"confidential" not in request.body for request in server.requests)


@pytest.mark.parametrize("hangs", [False, True])
def test_a_broken_server_neither_fails_nor_holds_a_run(server, monkeypatch, caplog, hangs):
    released = threading.Event()
    monkeypatch.setattr(openlineage, "PATIENCE", 0.2)
    server.routes[ROUTE] = lambda request: (hangs and released.wait(), (400, {}, b""))[1]
    try:
        assert ff.csv("orders.csv").save("out.csv").go(openlineage=True).loaded == 2
        assert "may not have arrived" in caplog.text
    finally:
        released.set()
        for thread in threading.enumerate():
            if thread.name == "fanfold-lineage":
                thread.join()


def test_no_secret_reaches_any_output(server, postgresql):
    secret, db = re.search(r":([^:@]+)@", postgresql)[1], postgresql
    server.routes["/a.csv"] = (200, {}, b"id,qty\n1,2\n2,x\n")
    url = server.url.replace("://", f"://ann:{secret}@") + f"/a.csv?signature={secret}"
    api = ff.http(
        f"{server.url}/a.csv", headers={"X-Key": secret}, bearer=secret, query={"k": secret}
    )
    query = ff.sql(db, "select cast(:key as text) = '' as id", {"key": secret})
    pipeline = (
        ff.csv(url).as_int("qty").branch(lambda p: p.save(ff.sinks.Sql(db, "orders")))
    ).concat(api.select("status"), query)
    outputs = {"log": "run.jsonl", "report": "run.html", "report_samples": 3}
    pipeline.save("out.csv").go(max_errors=1, openlineage=True, **outputs)
    dataflow = pipeline.dataflow()
    texts = [str(dataflow), dataflow.to_json(), dataflow.to_mermaid(), pipeline.explain()]
    texts += [Path("run.jsonl").read_text(), Path("run.html").read_text()]
    texts += [request.body.decode() for request in server.requests if request.path == ROUTE]
    assert len(texts) == 8 and all("a.csv" in text and secret not in text for text in texts)
    table = events(server)[-1].outputs[0]
    assert table.namespace.startswith("postgres://") and table.name.endswith(".public.orders")


def test_a_job_is_the_parent_run(server):
    Path("assets/clean").mkdir(parents=True)
    Path("assets/clean/asset.toml").write_text('[[tasks]]\npipeline = "job.py:pipeline"')
    script('pipeline = ff.csv("../../orders.csv").save("out.csv")', "assets/clean/job.py")
    result = python("-m", "fanfold", "jobs", "run", "assets", "--openlineage")
    assert result.returncode == 0, result.stderr
    jobs, runs = ([e for e in events(server) if e.job.name == n] for n in ("clean", "out.csv"))
    assert [event.eventType.value for event in jobs + runs] == ["START", "COMPLETE"] * 2
    parent = runs[1].run.facets["parent"]
    assert (parent.run["runId"], parent.job["name"]) == (jobs[0].run.runId, "clean")


def test_a_run_that_fails_early_is_of_the_same_job(server):
    def run(path):
        ff.csv(path).branch(lambda p: p.save("copy.csv")).save("out.csv").go(openlineage=True)

    run("orders.csv")
    with pytest.raises(ff.SourceError):
        run("missing.csv")
    assert [event.job.name for event in events(server)] == ["out.csv"] * 4


def test_every_source_of_a_long_concat_is_an_input(server):
    names = [f"{number}.csv" for number in range(20)]
    for name in names:
        Path(name).write_text("id\n1\n")
    ff.concat(*map(ff.csv, names)).save("out.csv").go(openlineage=True)
    assert [Path(one.name).name for one in events(server)[-1].inputs] == names
