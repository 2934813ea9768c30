"""The functions that start a pipeline from another system."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fanfold.engine.errors import UsageError
from fanfold.engine.plan import Plan
from fanfold.pipeline import Pipeline

if TYPE_CHECKING:
    from fanfold.databases.database import Address
    from fanfold.sources.http import NextPage


def sql(database: Address, query: Any, params: Mapping[str, Any] | None = None) -> Pipeline:
    """Read the rows of a query, a part at a time, from any database that SQLAlchemy knows.

    `database` is a URL, an engine or a connection. `query` is text or a SQLAlchemy `select`.
    `params` are bound to its `:names`, never pasted in. A list stands for the items of `IN`.

    >>> ff.sql("sqlite://", "select :n + 1 as next", {"n": 1}).to_list()
    [{'next': 2}]
    """
    from fanfold.sources.sql import SqlSource

    return Pipeline(Plan(SqlSource(database, query, params)))


def http(
    url: str,
    *,
    method: str = "GET",
    query: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    body: str | bytes | None = None,
    json: Any = None,
    form: Mapping[str, Any] | None = None,
    auth: Any = None,
    bearer: str | None = None,
    client: Any = None,
    timeout: float | None = None,
    retries: int = 3,
    next_page: NextPage = True,
    max_bytes: int = 256 << 20,
) -> Pipeline:
    """Give a row for each response: `url`, `status`, `headers`, `body`, and `json` or `xml`.

    A status of 400 or more is a failed row. `auth` is `(user, password)` or an `httpx.Auth`, and
    `client` your own `httpx.Client`. No other host gets the headers, the body or the credentials.

    Pages follow the `Link` header, unless `next_page` is False or a function of the row that
    returns the next URL, a dict of query values, or None after the last page.
    """
    from fanfold.remote.web import Caller, parse
    from fanfold.sources.http import HttpSource

    if bearer is not None and auth is not None:
        raise UsageError("Give auth= or bearer=, not both.")
    base = str(getattr(client, "base_url", ""))
    home = parse(url.lstrip("/"), parse(base)) if base else parse(url)
    home = home.copy_merge_params(query) if query else home
    headers = {
        **(headers or {}),
        **({} if bearer is None else {"Authorization": f"Bearer {bearer}"}),
    }
    given = {"content": body, "json": json, "data": form}
    content = {name: value for name, value in given.items() if value is not None}
    caller = Caller(home, headers, auth, timeout, retries, client)
    return Pipeline(Plan(HttpSource(caller, method.upper(), content, next_page, max_bytes)))


def ssh(
    host: str,
    paths: str | Sequence[str],
    *,
    port: int = 22,
    user: str | None = None,
    password: str | None = None,
    key: str | os.PathLike[str] | None = None,
    passphrase: str | None = None,
    known_hosts: str | os.PathLike[str] = "~/.ssh/known_hosts",
    host_key: str | None = None,
    timeout: float = 30,
) -> Pipeline:
    """Give a file row for each file on an SFTP server. `.exchange(ff.read)` reads them.

    A path is a file, a folder or a glob. With no `password` and no `key` (a private key's file),
    the agent and the keys in ~/.ssh are tried. The server must be in `known_hosts`, or have the
    fingerprint `host_key`, such as "SHA256:...".
    """
    from fanfold.remote.login import Login
    from fanfold.sources.ssh import SshSource

    key, known = None if key is None else os.fspath(key), os.fspath(known_hosts)
    login = Login(host, port, user, password, key, passphrase, known, host_key, timeout)
    return Pipeline(Plan(SshSource(login, paths)))
