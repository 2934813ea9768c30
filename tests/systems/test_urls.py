import gzip
import os
from pathlib import Path

import httpx
import pytest

import fanfold as ff
from fanfold.cli import main
from fanfold.remote.urls import shown
from tests.servers import PASSWORD, cutting_relay

ROWS = [{"id": "1", "name": "Zoë"}, {"id": "2", "name": "a,b"}]
CSV = 'id,name\n1,Zoë\n2,"a,b"\n'.encode()


def boom(row):
    raise RuntimeError("boom")


def check_store(folder):
    """One test for each store, so that each server starts once."""
    for name in ("a.csv", "b.csv", "c.jsonl.gz", "d.xlsx"):
        (result,) = ff.rows(ROWS).save(f"{folder}/new/{name}").to_list()
        assert (result["file"], result["rows"]) == (shown(f"{folder}/new/{name}"), 2)
        assert ff.read(f"{folder}/new/{name}").to_list() == ROWS
    sources = ff.read(f"{folder}/new/*.csv").with_origin(source="from").to_list()
    assert [row["from"][-9:] for row in sources] == ["new/a.csv"] * 2 + ["new/b.csv"] * 2

    own = f"{folder}/new/a.csv"
    with pytest.raises(ff.SinkError, match="boom"):
        ff.rows([{"id": 9}]).save(own, boom).go()
    assert main(["run", own, "--limit", "1", "-o", own, "-q"]) == 0
    assert ff.read({"file": own}).to_list() == ROWS[:1]

    for workers in (3, 1):
        parts = f"{folder}/part-{{worker}}.jsonl"
        ff.rows(ROWS).spread(
            lambda p, to=parts: p.save(to), workers=workers, executor="thread"
        ).go()
    assert ff.read(f"{folder}/part-*.jsonl").to_list() == ROWS

    for missing in ("nothing.csv", "nothing*.csv"):
        with pytest.raises(ff.SourceError, match="[Nn]o file"):
            ff.read(f"{folder}/{missing}").go()
    with pytest.raises(ff.UsageError, match="Two sinks"):
        ff.rows(ROWS).save(own, own).go()


def test_sftp(sshd, tmp_path):
    check_store(f"sftp://{sshd.user}@127.0.0.1:{sshd.port}{tmp_path}")
    assert sorted(os.listdir()) == ["new", "part-0.jsonl"]


def test_another_fsspec_store(tmp_path):
    check_store(f"file://{tmp_path}")
    assert sorted(os.listdir()) == ["new", "part-0.jsonl"]


def test_s3(s3, monkeypatch):
    import s3fs

    check_store(s3)
    endpoint, big = os.environ["AWS_ENDPOINT_URL"], [{"n": "x" * 1000}] * 300
    ff.rows(big).save(f"{s3}/big.csv").go()
    Path("out.csv").write_text("old")

    httpx.post(f"{endpoint}/moto-api/reset-auth", content="0")  # it now checks credentials
    try:
        with pytest.raises(ff.SourceError, match="Check the credentials") as caught:
            ff.read(f"{s3}/big.csv").save("out.csv").go()
        assert PASSWORD not in str(caught.value)
    finally:
        httpx.post(f"{endpoint}/moto-api/reset-auth", content="inf")

    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    with cutting_relay(httpx.URL(endpoint).port, 100_000) as port, monkeypatch.context() as cut:
        cut.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        s3fs.S3FileSystem.clear_instance_cache()
        with pytest.raises(ff.SourceError, match="big.csv"):
            ff.read(f"{s3}/big.csv").save("out.csv").go()
        with pytest.raises(ff.SinkError, match="big.csv"):
            ff.rows(big * 2).save(f"{s3}/big.csv").go()
    s3fs.S3FileSystem.clear_instance_cache()
    assert Path("out.csv").read_text() == "old"
    assert ff.read(f"{s3}/big.csv").to_list() == big


def test_http_in_and_out(web):
    web.routes["/in.csv.gz"] = (302, {"Location": "/blob"}, b"")
    web.routes["/blob"] = (200, {}, gzip.compress(CSV))
    web.routes["/out.tsv"] = [(503, {"Retry-After": "0"}, b""), (201, {}, b"")]
    url = web.url.replace("//", "//ann:hush@")
    stats = ff.read(f"{url}/in.csv.gz?sig=hush").save(f"{url}/out.tsv?sig=hush").go()
    sent = web.requests[-1]
    assert (sent.command, sent.path) == ("PUT", "/out.tsv?sig=hush")
    assert sent.body == "id\tname\n1\tZoë\n2\ta,b\n".encode()
    assert all(request.headers["Authorization"] for request in web.requests)
    assert "hush" not in f"{stats} {stats.to_json()}"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {}, b"id\n1\n"), "401 Unauthorized"),
        ((200, {"Content-Length": 999_999}, b"id\n" + b"1\n" * 99_000), "complete message body"),
        ((200, {"Content-Type": "text/html"}, b"<!DOCTYPE html>\n<p>Log in"), "web page"),
    ],
    ids=["refused", "cut", "page"],
)
def test_a_bad_download_leaves_the_old_output(web, capsys, reply, message):
    web.routes["/in.csv"] = reply
    Path("out.csv").write_text("old")
    assert main(["run", f"{web.url}/in.csv?hush", "-o", "out.csv"]) == 1
    error = capsys.readouterr().err
    assert message in error and "hush" not in error
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("status", [403, 302])
def test_an_upload_that_is_not_taken_is_an_error(web, status):
    web.routes |= {"/out.csv": (status, {"Location": "/login"}, b""), "/login": (200, {}, b"")}
    with pytest.raises(ff.SinkError, match=f"HTTP {status}"):
        ff.rows(ROWS).save(f"{web.url}/out.csv").go()


@pytest.mark.parametrize("login", ["ann:hush", "hush", "ann:hu/sh?#", "ann:hu@sh", "a@b.c:hush"])
def test_no_login_is_shown(login):
    assert shown(f"sftp://{login}@host:22/a.csv") == "sftp://host:22/a.csv"


def test_tables_on_the_command_line(database, capsys):
    Path("in.csv").write_bytes(CSV)
    for _ in range(2):
        assert main(["run", "in.csv", "-o", f"{database}?table=a:b&mode=upsert&key=id"]) == 0
    assert main(["run", f"{database}?table=a:b", "-o", "out.csv"]) == 0
    assert Path("out.csv").read_bytes() == CSV
    assert main(["run", "in.csv", "-o", database]) != 0
    error = capsys.readouterr().err
    assert "?table=" in error and PASSWORD not in error


def test_a_store_takes_names_and_globs_as_a_disk_does(tmp_path):
    for name in ("a [1].csv", "a 1.csv", ".fanfold-upload-0"):
        Path(name).write_text(f"name\n{name}\n")
    for pattern in ("a [1].csv", "a [12].csv", "*", ".*"):
        there = ff.csv(f"file://{tmp_path}/{pattern}").to_list()
        assert there == ff.csv(pattern).to_list()
