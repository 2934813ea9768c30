"""The file formats and the outside systems, used with each other."""

import io
import os
import sys
import zipfile
from pathlib import Path
from urllib.parse import unquote

import pytest

import fanfold as ff
from fanfold.cli import main
from fanfold.sinks import Sql

ROWS = [{"c": value} for value in ("../up", "a/b", "50%", "a?b#c", "{worker}", "é f")]
SHOP = "sqlite:///shop.db"


def test_a_value_names_the_same_file_everywhere(sshd, web, tmp_path):
    here = ff.rows(ROWS).save("here/{c}.csv").to_list()
    names = [row["filename"] for row in here]
    sent = ff.rows(ROWS).save(f"sftp://127.0.0.1:{sshd.port}{tmp_path}/there/{{c}}.csv")
    assert [row["filename"] for row in sent] == names
    assert sorted(os.listdir(tmp_path / "there")) == sorted(names)

    class Everything(dict):
        def get(self, *_):
            return 201, {}, b""

    web.routes = Everything()
    ff.rows(ROWS).save(web.url.replace("//", "//ann:p{w}@") + "/in/{c}.csv").go()
    assert [unquote(request.path) for request in web.requests] == [f"/in/{n}" for n in names]


def test_formats_in_an_archive_at_a_url(web):
    ff.rows(ROWS).save("a.xlsx", "a.parquet").go()
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.xlsx")
        archive.write("a.parquet")
    web.routes["/a.zip"] = (200, {}, Path("a.zip").read_bytes())
    assert ff.read(f"{web.url}/a.zip?sig=1").to_list() == ROWS + ROWS


def test_a_url_in_place_of_a_path_shows_no_secret(web, capsys):
    url = web.url.replace("//", "//ann:hush@") + "/a?sig=hush"
    for use in (ff.files, lambda url: ff.json(io.BytesIO(), schema=url)):
        with pytest.raises(ff.UsageError, match="takes a path") as caught:
            use(url)
        assert "hush" not in str(caught.value)
    ff.rows(ROWS).save("a.csv").go()
    for flag in ("--stats", "--log", "--report", "--temp-dir", "--encrypt-for"):
        assert main(["run", "a.csv", "-o", "b.csv", flag, url]) == 2
        assert "hush" not in capsys.readouterr().err


def test_a_preview_changes_nothing(web):
    web.routes["/"] = (200, {}, b"")
    assert "No rows are shown" in ff.http(web.url, method="post")._repr_html_()
    assert not web.requests and "All 1 rows" in ff.http(web.url)._repr_html_()
    ff.rows(ROWS).save(Sql(SHOP, "t")).go()
    assert "No rows are shown" in ff.sql(SHOP, "DELETE FROM t RETURNING c")._repr_html_()
    assert "50%" in ff.sql(SHOP, "select c as last_update from t")._repr_html_()


def test_a_failed_commit_names_every_table_that_was_published():
    class Failing(ff.Sink):
        def write(self, row):
            pass

        def commit(self):
            raise OSError("no")

    saved = ff.rows(ROWS).save(Failing(), Sql(SHOP, "good")).on_rejection(Sql(SHOP, "bad"))
    with pytest.raises(ff.SinkError, match="Already published") as caught:
        saved.go()
    assert str(caught.value).count("good in") == str(caught.value).count("bad in") == 1
    assert ff.read(f"{SHOP}?table=good").to_list() == ROWS


def test_a_query_on_the_command_line(capsys):
    ff.rows(ROWS).save(Sql(SHOP, "t")).go()
    assert main(["run", "-q", SHOP, "--query", "select count(*) as n from t"]) == 0
    assert capsys.readouterr().out == "n\n6\n"


@pytest.mark.parametrize("arguments", [[f"{SHOP}?table=t"], ["a.csv", "-o", f"{SHOP}?table=t"]])
def test_a_table_s_url_names_the_missing_extra(arguments, monkeypatch, capsys):
    Path("a.csv").write_text("a\n1\n")
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    assert main(["run", *arguments]) == 2 and "fanfold[sql]" in capsys.readouterr().err
