"""What an HTTP response says, where httpx's own reading of it would lose data."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fanfold.engine.compression import through
from fanfold.engine.errors import need
from fanfold.remote.base import as_file

if TYPE_CHECKING:
    import httpx
else:
    httpx = need("httpx", "http")

_QUOTED = r'"(?:\\.|[^"\\])*+"'
_LINK = re.compile(rf'(?:<([^<>]*+)>|^([^<;]++))((?:{_QUOTED}|[^,"<])*+)')
_PARAMETER = re.compile(rf';\s*+([^\s=;"]++)\s*+=\s*+({_QUOTED}|[^;]*+)')


def status_of(response: httpx.Response) -> str:
    """Such as "404 Not Found"."""
    return f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()


def body_of(response: httpx.Response) -> Iterator[bytes]:
    """The body, decompressed. httpx ends at gzip's first member, and takes a cut one for whole."""
    codings = response.headers.get("Content-Encoding", "").lower().replace(",", " ").split()
    if response.is_stream_consumed or not codings or set(codings) - {"gzip", "x-gzip"}:
        yield from response.iter_bytes()
        return
    file = as_file(chunk for chunk in response.iter_raw())
    for _ in codings:
        file = through(file, ".gz", "rb")
    try:
        while data := file.read(1 << 18):
            yield data
    except httpx.HTTPError:
        raise
    except Exception as error:
        raise httpx.DecodingError(f"its gzip is damaged or cut short ({error})") from error


def next_link(header: str) -> str | None:
    """The next page in a Link header. httpx misses it after a ; in a URL or a = in a title.

    >>> next_link('</a>; rel=prev, </b?x=1;y=2>; title="n=2"; rel="next"')
    '/b?x=1;y=2'
    """
    for target, bare, parameters in _LINK.findall(header.strip()):
        for name, value in _PARAMETER.findall(parameters):
            if name.lower() == "rel" and "next" in value.strip("\"' \t").lower().split():
                return str(target or bare).strip()
    return None
