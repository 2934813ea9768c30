"""HTTP requests that retry, and that keep credentials to the host they were given for."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from itertools import count
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from fanfold.engine.context import Context
from fanfold.engine.errors import Error, SinkError, SourceError, UsageError, need, summary
from fanfold.remote.base import RemoteFile, as_file, pieces
from fanfold.remote.replies import body_of, status_of
from fanfold.remote.urls import shown

if TYPE_CHECKING:
    import ssl

    import httpx
else:
    httpx = need("httpx", "http")

TIMEOUT, RETRIES = 30.0, 3
_REDIRECTS = 20
_LONGEST_WAIT = 300  # seconds
_SAFE_TO_REPEAT = ("GET", "HEAD", "OPTIONS", "PUT", "DELETE")
_PASSING = (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError)
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout)


@cache
def _trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()  # takes longer than a request


def parse(url: str, base: httpx.URL | None = None) -> httpx.URL:
    """An HTTP URL, which may be relative to `base`."""
    try:
        parsed = base.join(url) if base else httpx.URL(url)
    except httpx.InvalidURL, ValueError:
        parsed = None
    if parsed is None or parsed.scheme not in ("http", "https") or not parsed.host:
        raise UsageError(f"{shown(url)} is no HTTP URL. Give one such as https://host/path.")
    return parsed


@dataclass(repr=False)
class Caller:
    """Makes requests with one set of credentials, which only `home`'s origin gets."""

    home: httpx.URL
    headers: Mapping[str, str] = field(default_factory=dict)
    auth: Any = None
    timeout: float | None = None
    retries: int = RETRIES
    client: httpx.Client | None = None
    sleep: Callable[[float], object] = time.sleep

    @contextmanager
    def connected(self, kind: type[Error] = SourceError) -> Iterator[None]:
        """Hold a client, and turn httpx's exceptions into `kind`."""
        with ExitStack() as stack:
            self._client = self.client or stack.enter_context(
                httpx.Client(verify=_trust(), timeout=TIMEOUT, headers={"Accept-Encoding": "gzip"})
            )
            try:
                yield
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                name = shown(str(self.home))
                raise kind(f"The request for {name} failed: {summary(error)}") from None

    def call[T](
        self, method: str, url: httpx.URL, body: Mapping[str, Any], take: Callable[[Any], T]
    ) -> T:
        """`take(response)` for the final response, which is open. `body` is httpx's arguments."""
        for attempt in count():
            last, wait = attempt >= self.retries, min(0.25 * 2**attempt, 30)
            try:
                response = self._follow(method, url, body)
                again = (429, 502, 503, 504) if method in _SAFE_TO_REPEAT else (429,)
                if response.status_code in again:
                    wait = _retry_after(response.headers.get("Retry-After", ""), wait)
                if last or response.status_code not in again or wait > _LONGEST_WAIT:
                    return take(response)
                response.close()
            except _PASSING as error:
                if last or not (method in _SAFE_TO_REPEAT or isinstance(error, _UNSENT)):
                    raise
            self.sleep(wait)
        raise AssertionError

    def _follow(self, method: str, url: httpx.URL, body: Mapping[str, Any]) -> httpx.Response:
        for _ in range(_REDIRECTS + 1):
            response = self._send(method, url, body)
            if (after := response.next_request) is None:
                return response
            response.close()
            if after.method != method and method == "PUT":
                return response  # a GET of the new place would pass for an upload
            method, url, body = after.method, after.url, body if after.method == method else {}
        raise httpx.TooManyRedirects(f"more than {_REDIRECTS} redirects")

    def _send(self, method: str, url: httpx.URL, body: Mapping[str, Any]) -> httpx.Response:
        client, home = self._client, self.home
        timeout = client.timeout if self.timeout is None else httpx.Timeout(self.timeout)
        auth: Any = None
        upgraded = (home.scheme, url.scheme, home.port) == ("http", "https", None)
        if (url.host, url.port) == (home.host, home.port) and (
            url.scheme == home.scheme or upgraded
        ):
            params = client.params.merge(url.params) if client.params else None
            request = client.build_request(
                method, url, params=params, headers=self.headers, timeout=timeout, **body
            )
            login = (home.username, home.password) if home.userinfo else None
            auth = self.auth or login or httpx.USE_CLIENT_DEFAULT
        elif body:
            raise httpx.RequestError(
                f"it leads to another host, {shown(str(url))}, which is not sent the body. If you "
                "trust that host, use its URL"
            )
        else:  # any header may be a credential, the client's own too
            request = httpx.Request(method, url, extensions={"timeout": timeout.as_dict()})
        return client.send(request, auth=auth, stream=True, follow_redirects=False)


def _retry_after(header: str, default: float) -> float:
    if re.fullmatch("[0-9]{1,20}", header):
        return int(header)
    date = parsedate_tz(header)
    with suppress(ValueError, OverflowError):
        return max(0.0, mktime_tz(date) - time.time()) if date else default
    return default


def sleeper(context: Context) -> Callable[[float], None]:
    """A `sleep` that the end of the run cuts short."""

    def sleep(seconds: float) -> None:
        context.stop.wait(seconds)
        context.check()

    return sleep


class WebFile(RemoteFile):
    """Read by GET, and written by one PUT."""

    def __init__(self, url: str) -> None:
        parse(url)
        self._url, self.name = url, shown(url)

    @classmethod
    def at(cls, url: str) -> Self:
        return cls(url)

    def find(self, context: Context, *, literal: bool = False) -> Sequence[RemoteFile]:
        return [self]

    def open(self) -> IO[bytes]:
        return as_file(self._download())

    def _download(self) -> Generator[bytes]:
        caller = Caller(parse(self._url), {"Accept-Encoding": "identity"})
        with caller.connected(), closing(caller.call("GET", caller.home, {}, lambda r: r)) as reply:
            if reply.status_code != 200:
                raise SourceError(f"Could not read {self.name}: HTTP {status_of(reply)}.")
            is_page = reply.headers.get("Content-Type", "").startswith("text/html")
            for chunk in body_of(reply):
                if is_page and re.match(rb"(?i)\s*<(!doctype html|html)", chunk):
                    raise SourceError(
                        f"{self.name} is a web page, perhaps a login or a preview. Use the link "
                        "that downloads the file."
                    )
                is_page = False
                yield chunk

    def upload(self, local: Path, context: Context) -> None:
        # With the length given, a server can tell an upload that was cut from a whole one.
        caller = Caller(parse(self._url), {"Content-Length": str(local.stat().st_size)})
        caller.sleep = sleeper(context)
        body = {"content": _Upload(local)}
        with (
            caller.connected(SinkError),
            closing(caller.call("PUT", caller.home, body, lambda r: r)) as reply,
        ):
            if not reply.is_success:
                raise SinkError(f"Could not write {self.name}: HTTP {status_of(reply)}.")


@dataclass
class _Upload:
    """A body that starts again for each retry."""

    path: Path

    def __iter__(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from pieces(file)
