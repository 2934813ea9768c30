"""Keeps a request's secrets out of its row, which may end in a file of rejections."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from fanfold.engine.batch import Row
from fanfold.engine.errors import redact
from fanfold.remote.urls import shown

if TYPE_CHECKING:
    import httpx

_PLAIN = ("host", "accept", "content-type", "content-length", "connection", "user-agent")


def excerpt(content: bytes, request: httpx.Request, *given: object) -> str:
    """The start of a body, without what the server may have echoed of the request or `given`."""
    sent = [value for name, value in request.headers.items() if name not in _PLAIN]
    scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
    if scheme == "Basic":
        with suppress(ValueError):  # some APIs take a bare token there
            sent += base64.b64decode(credential + "==").decode(errors="replace").split(":", 1)
    sent += [credential, request.url.query.decode(), *request.url.params.values(), *_texts(given)]
    text = content[:20_000].decode(errors="replace")
    for secret in sorted(sent, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) > 3 else text
    return redact(text)[:2000]


def _texts(value: object) -> list[str]:
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return [text for item in items for text in _texts(item)]
    return [value] if isinstance(value, str) else []


def without_secrets(row: Row) -> Row:
    """The row with no cookie, and no query's values."""
    headers = {
        name: re.sub(r"(?<=[?&])([^=&>\s]*)=[^&>\s]*", r"\1=***", redact(value))
        if name in ("link", "location", "content-location")
        else value
        for name, value in row["headers"].items()
        if name != "set-cookie"
    }
    url = shown(row["url"]) + "".join(redact(row["url"]).partition("?")[1:])
    return row | {"url": url, "headers": headers}
