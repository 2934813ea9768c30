import base64
import gzip
import json
import time
from email.utils import formatdate
from pathlib import Path

import httpx
import pytest

import fanfold as ff
from tests.servers import free_port, web_server
from tests.support import outcome

JSON = {"Content-Type": "application/json"}
OK = (200, JSON, b'{"ok": true}')
NOW = {"Retry-After": "0"}


def test_a_request_and_its_row(web):
    web.routes["/a"] = (201, JSON | {"Set-Cookie": "session=hush"}, '{"é": 1}'.encode())
    options = {"query": {"key": "hush&"}, "headers": {"X-Id": "7"}, "auth": ("ann", "hush")}
    (row,) = ff.http(f"{web.url}/a?v=2", method="post", json={"n": 1}, **options).to_list()
    (sent,) = web.requests
    assert (sent.command, sent.path) == ("POST", "/a?v=2&key=hush%26")
    assert (json.loads(sent.body), sent.headers["X-Id"]) == ({"n": 1}, "7")
    assert sent.headers["Authorization"] == f"Basic {base64.b64encode(b'ann:hush').decode()}"
    assert (row["status"], row["body"], row["json"]) == (201, '{"é": 1}', {"é": 1})
    assert row["url"].startswith(f"{web.url}/a") and "hush" not in repr(row)


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("text/plain; charset=latin-1", b"\xe9", {"body": "é"}),
        ("image/png", b"\x89PNG", {"body": b"\x89PNG"}),
        ("application/problem+json", b"", {"body": "", "json": None}),
        ("application/atom+xml", b'<a n="1" />', {"xml": '<a n="1" />'}),
    ],
)
def test_the_body_follows_its_content_type(web, kind, body, expected):
    web.routes["/"] = (200, {"Content-Type": kind}, body)
    (row,) = ff.http(web.url).to_list()
    assert {k: str(row[k]) if k == "xml" else row[k] for k in expected} == expected


@pytest.mark.parametrize(
    ("status", "kind", "category"),
    [
        (401, "json", "RUNTIME_ERROR"),
        (200, "json", "INVALID_FORMAT"),
        (200, "xml", "INVALID_FORMAT"),
    ],
)
def test_a_bad_response_is_a_failed_row_with_no_secret(web, status, kind, category):
    web.routes["/"] = lambda request: (
        status,
        {"Content-Type": f"application/{kind}"},
        f"Refused {request.path} {request.headers['Authorization'].split()[1]}".encode(),
    )
    pipeline = ff.http(f"{web.url}/?key=hush-1", bearer="hush-2")
    rejections = []
    with pytest.raises(ff.RowError) as caught:
        pipeline.on_rejection(lambda p: p.save(rejections.append)).go(max_errors=0)
    assert rejections[0]["rejection_category"] == category
    assert rejections[0]["rejection_raw"].startswith("Refused")
    assert "hush" not in f"{caught.value} {caught.value.stats} {rejections} {pipeline}"


def test_a_token_with_a_line_end_is_not_shown(web):
    with pytest.raises(ff.UsageError, match="strip") as caught:
        ff.http(web.url, bearer="hush\n")
    assert "hush" not in str(caught.value)


def test_retries_honour_retry_after(web):
    past = {"Retry-After": formatdate(0, usegmt=True)}
    web.routes["/"] = [(503, past, b""), (429, {"Retry-After": "1"}, b""), OK]
    started = time.monotonic()
    assert ff.http(web.url).to_list()[0]["json"] == {"ok": True}
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize(
    ("method", "reply", "requests"),
    [
        ("GET", (503, NOW, b""), 3),
        ("POST", (503, NOW, b""), 1),
        ("POST", (429, NOW, b""), 3),
        ("GET", (429, {"Retry-After": "86400"}, b""), 1),
    ],
)
def test_what_is_retried(web, method, reply, requests):
    web.routes["/"] = reply
    with pytest.raises(ff.RowError, match=f"HTTP {reply[0]}"):
        ff.http(web.url, method=method, retries=2).go()
    assert len(web.requests) == requests


def test_a_cut_response_is_asked_for_again(web):
    web.routes["/"] = [(200, JSON | {"Content-Length": 99}, b"[1"), OK]
    assert ff.http(web.url).to_list()[0]["json"] == {"ok": True}


def test_no_answer(web):
    web.routes["/"] = lambda request: time.sleep(0.3) or OK
    with pytest.raises(ff.SourceError, match="Timeout"):
        ff.http(web.url, timeout=0.02, retries=0).go()
    with pytest.raises(ff.SourceError, match="refused"):
        ff.http(f"http://127.0.0.1:{free_port()}", retries=0).go()


def test_pages_by_link(web):
    link = {"Link": '</>; rel="first", <two?token=hush>; rel="next"'}
    web.routes |= {"/one": (200, JSON | link, b"[1]"), "/two": (200, JSON, b"[2]")}
    rows = ff.http(f"{web.url}/one", bearer="t").to_list()
    assert [row["json"] for row in rows] == [[1], [2]] and "hush" not in repr(rows)
    assert web.requests[1].path == "/two?token=hush"
    assert web.requests[1].headers["Authorization"] == "Bearer t"
    assert len(ff.http(f"{web.url}/one", next_page=False).to_list()) == 1


def test_pages_by_a_function(web):
    web.routes["/"] = [(200, JSON, b'{"after": "x"}'), (200, JSON, b"{}")]
    assert ff.http(web.url, query={"n": 5}, next_page=lambda row: row["json"]).go().read == 2
    assert web.requests[1].path == "/?n=5&after=x"


@pytest.mark.parametrize(("target", "message"), [("/", "leads back"), ("/gone", "incomplete")])
def test_paging_that_cannot_end_well_ends_the_run(web, target, message):
    web.routes["/"] = (200, {"Link": f'<{target}>; rel="next"'}, b"")
    with pytest.raises(ff.SourceError, match=message):
        outcome(ff.http(f"{web.url}/"))


@pytest.mark.parametrize("way", ["redirect", "page"])
@pytest.mark.parametrize("given", ["bearer", "auth", "url", "client"])
def test_credentials_stay_with_their_host(web, way, given):
    secrets = {"headers": {"X-Key": "hush"}, "params": {"k": "hush"}, "cookies": {"c": "hush"}}
    with web_server() as other, httpx.Client(auth=("ann", "hush"), **secrets) as client:
        other.routes["/"] = OK
        away = {"Location": other.url, "Link": f'<{other.url}>; rel="next"'}
        web.routes["/"] = (302, {"Location": "/b"}, b"")
        web.routes["/b"] = (302 if way == "redirect" else 200, away, b"")
        url = web.url.replace("//", "//ann:hush@") if given == "url" else web.url
        options = {"bearer": "hush", "auth": ("ann", "hush"), "client": client}
        chosen = {name: value for name, value in options.items() if name == given}
        assert ff.http(url, headers={"X-Own": "hush"}, **chosen).to_list()[-1]["json"]
        assert not client.is_closed
    assert all(request.headers["Authorization"] for request in web.requests)
    (sent,) = other.requests
    assert (sent.path, list(sent.headers)) == ("/", ["Host"])


def test_a_body_is_not_sent_to_another_host(web):
    with web_server() as other, pytest.raises(ff.SourceError, match="another host"):
        web.routes["/"] = (307, {"Location": other.url}, b"")
        ff.http(web.url, method="POST", form={"password": "hush"}).go()
    assert not other.requests


def test_a_response_that_expands_past_the_limit(web):
    web.routes["/"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(100_000)))
    with pytest.raises(ff.SourceError, match="max_bytes"):
        ff.http(web.url, max_bytes=50_000).save("out.jsonl").go()
    assert not Path("out.jsonl").exists()


@pytest.mark.parametrize(
    ("link", "path"),
    [
        ('</two?a=1;b=2>; rel="next"', "/two?a=1;b=2"),
        ('</two>; title="page=2"; rel="next"', "/two"),
        ('</two>; title="a, <b>; c"; rel=next', "/two"),
        ('</two> ; REL = "last Next"', "/two"),
        ('</gone>; title="; rel=next"; rel=prev,\t</two>; rel=next', "/two"),
        ("</two>; crossorigin; rel='next'", "/two"),
        ("/two; rel=next", "/two"),
    ],
)
def test_a_link_header_in_any_spelling(web, link, path):
    web.routes |= {"/one": (200, {"Link": link}, b""), "/two": OK}
    ff.http(f"{web.url}/one").go()
    assert [request.path for request in web.requests] == ["/one", path]


@pytest.mark.parametrize("download", [False, True])
def test_a_body_in_gzip_comes_whole_or_not_at_all(web, download):
    def cells(body, coding="gzip"):
        web.routes["/a.csv"] = (200, {"Content-Type": "text/csv", "Content-Encoding": coding}, body)
        if download:
            return [row["n"] for row in ff.read(f"{web.url}/a.csv")]
        return ff.http(f"{web.url}/a.csv").to_list()[0]["body"].split()[1:]

    members = gzip.compress(b"n\n1\n") + gzip.compress(b"2\n")
    assert cells(members) == cells(gzip.compress(members), "GZIP, x-gzip") == ["1", "2"]
    assert cells(b"") == []
    with pytest.raises(ff.SourceError, match="cut short"):
        cells(gzip.compress(b"n\n1\n2\n")[:-6])


def test_a_client_that_reads_its_responses_itself(web):
    web.routes["/"] = (200, JSON | {"Content-Encoding": "gzip"}, gzip.compress(b"[1]"))
    with httpx.Client(event_hooks={"response": [httpx.Response.read]}) as client:
        assert ff.http(web.url, client=client).to_list()[0]["json"] == [1]


@pytest.mark.parametrize("header", [{}, {"Retry-After": "Fri, 01 Jan 99999 00:00:00 GMT"}])
def test_odd_headers_do_not_hide_the_status(web, header):
    web.routes["/"] = (429, header, b"")
    with pytest.raises(ff.RowError, match="HTTP 429"):
        ff.http(web.url, headers={"Authorization": "Basic token"}, retries=0).go()
