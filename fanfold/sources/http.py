"""The source for an HTTP API: a row for each response."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from itertools import count
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from fanfold.engine.batch import Row
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, UsageError, check_count
from fanfold.engine.glance import refuse_glance
from fanfold.engine.rejections import Category, Reject, invalid
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block, Parsed, Problem, Reading, ReadyBlock, Source
from fanfold.remote.replies import body_of, next_link, status_of
from fanfold.remote.urls import shown
from fanfold.remote.web import Caller, parse, sleeper
from fanfold.sources.http_secrets import excerpt, without_secrets

if TYPE_CHECKING:
    import httpx

type NextPage = Callable[[Row], str | Mapping[str, Any] | None] | bool
_NAMES = ("url", "status", "headers", "body")


class Xml(ElementTree.Element):
    """An element whose text is its XML, so that a sink can write it."""

    def __str__(self) -> str:
        return ElementTree.tostring(self, encoding="unicode")


@dataclasses.dataclass(repr=False)
class HttpSource(Source):
    """See `fanfold.http`."""

    caller: Caller
    method: str
    body: Mapping[str, Any]  #: as httpx's arguments
    next_page: NextPage
    max_bytes: int
    kind = "http"

    def __post_init__(self) -> None:
        check_count("retries", self.caller.retries, 0)
        check_count("max_bytes", self.max_bytes)
        if len(self.body) > 1:
            raise UsageError("Give only one of body=, json= and form=.")
        for name, value in self.caller.headers.items():
            # httpx would refuse it too, and show the value.
            if not isinstance(value, str) or not re.fullmatch(r"([!-~]([ \t]*[!-~])*)?", value):
                raise UsageError(
                    f"The header {name} must be ASCII text, with no line end in it and no space "
                    "around it. A token read from a file may need .strip()."
                )
        self.name = shown(str(self.caller.home))

    def schema(self, context: Context) -> Schema:
        return Schema(_NAMES)

    def open(self, context: Context) -> Reading:
        if self.method.upper() not in ("GET", "HEAD", "OPTIONS"):
            refuse_glance(f"a {self.method} to {self.name}", "may change something there")
        return Reading(self._pages(context), self.schema(context))

    def _pages(self, context: Context) -> Generator[Block]:
        caller = dataclasses.replace(self.caller, sleep=sleeper(context))
        url, seen = caller.home, set()
        with caller.connected():
            for page in count(1):
                seen.add(url)
                response, content = caller.call(self.method, url, self.body, self._take)
                row = self._row(response, content)
                if isinstance(row, Reject):
                    parsed = Parsed([], [], [Problem(0, page, row)], _NAMES)
                else:
                    parsed = Parsed([without_secrets(row)], [page])
                # Asked first, as the steps may change what the row holds.
                after = None if isinstance(row, Reject) else self._after(response, row)
                yield ReadyBlock(source=self.name, span=1, weight=256 + len(content), parsed=parsed)
                if after is None:
                    if page > 1 and isinstance(row, Reject):
                        raise SourceError(
                            f"{self.name}, page {page}: {row.reason}. The pages after it can't be "
                            "found, so the rows would be incomplete."
                        )
                    return
                if after in seen:
                    raise SourceError(f"Page {page} of {self.name} leads back to an earlier page.")
                url = after

    def _take(self, response: httpx.Response) -> tuple[httpx.Response, bytes]:
        content = bytearray()
        with closing(response):
            for chunk in body_of(response):
                content += chunk
                if len(content) > self.max_bytes:
                    raise SourceError(
                        f"A response from {self.name} has over {self.max_bytes:,} bytes. Raise "
                        "max_bytes=, or stream a file with ff.read(url)."
                    )
        return response, bytes(content)

    def _row(self, response: httpx.Response, content: bytes) -> Row | Reject:
        kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        form = re.split("[/+]", kind)[-1]
        if response.status_code >= 400:
            reason = f"HTTP {status_of(response)}"
            return Reject(reason, Category.RUNTIME_ERROR, raw=self._excerpt(response, content))
        row: Row = {
            "url": str(response.url),
            "status": response.status_code,
            "headers": dict(response.headers),
            "body": content,
        }
        try:
            if kind.startswith("text/") or form in ("json", "xml", "x-ndjson") or not content:
                row["body"] = _text(content, response.charset_encoding)
            if form == "json":
                row["json"] = json.loads(row["body"]) if content else None
            elif form == "xml":
                parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(element_factory=Xml))
                document = row["body"] if response.charset_encoding else content
                row["xml"] = ElementTree.fromstring(document, parser) if content else None
        except (ValueError, ElementTree.ParseError, RecursionError) as error:
            return invalid(f"the body is not {kind}: {error}", self._excerpt(response, content))
        return row

    def _excerpt(self, response: httpx.Response, content: bytes) -> str:
        return excerpt(content, response.request, self.caller.home.params, self.body)

    def _after(self, response: httpx.Response, row: Row) -> httpx.URL | None:
        if callable(self.next_page):
            after = self.next_page(row)
        else:
            after = next_link(response.headers.get("Link", "")) if self.next_page else None
        if not after:
            return None
        if isinstance(after, Mapping):
            return self.caller.home.copy_merge_params(after)
        return parse(str(after), response.url)


def _text(content: bytes, charset: str | None) -> str | bytes:
    """The text, or the bytes if they are not in the encoding that was announced."""
    try:
        return content.decode(charset or "utf-8").removeprefix("\ufeff")
    except UnicodeError, LookupError:
        return content
