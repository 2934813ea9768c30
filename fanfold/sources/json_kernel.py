"""Polars' JSON parser, for the blocks of lines on which it provably gives the plain rows.

Polars fills in absent keys, reorders them, and makes 1.0 of 1, all silently. So one pattern must
fit the whole block: each line has the same keys in the same order, and each key one type or null.
"""

from __future__ import annotations

import json
from types import NoneType
from typing import Any

import msgspec

from fanfold.engine.batch import shared_keys
from fanfold.engine.columns import Column
from fanfold.engine.lazy import pl

SAMPLE_BYTES = 1 << 16
_SAMPLE_LINES = 32
_WIDEST = 500  # keys: a longer pattern is slower than making dicts
_HEX = "[0-9a-fA-F]"
#: A character's code, or a pair of surrogates. Polars can't hold one alone.
_CODE = rf"u(?:[0-9a-cA-CefEF]{_HEX}|[dD][0-7]|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]){_HEX}{{2}}"
_WHOLE = "[1-9][0-9]{0,17}"
#: For each type, its name in Polars and the spellings that both parsers read alike.
_TYPES = {
    str: ("String", rf'"(?:[^"\\\x00-\x1f]|\\(?:["\\/bfnrt]|{_CODE}))*"'),
    int: ("Int64", f"0|-?{_WHOLE}"),
    float: ("Float64", r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+|(?:\.[0-9]+)?[eE][-+]?[0-9]{1,2})"),
    bool: ("Boolean", "true|false"),
}


def table_types(data: bytes) -> dict[str, type] | None:
    """Each key's type, if the first whole lines of some bytes look like a table."""
    lines = data[: max(SAMPLE_BYTES, data.find(b"\n") + 1)].split(b"\n", _SAMPLE_LINES)[:-1]
    try:
        rows: list[dict[str, Any]] = [msgspec.json.decode(line, type=dict) for line in lines]
    except ValueError, msgspec.DecodeError, RecursionError:
        return None
    types = {}
    for name in shared_keys(rows) or ():
        found = {type(row[name]) for row in rows} - {NoneType} or {str}
        if len(found) > 1 or not found <= _TYPES.keys():
            return None
        types[name] = found.pop()
    return types if 0 < len(types) <= _WIDEST else None


def parse(data: bytes) -> dict[str, Column] | None:
    """The columns, if every line is a row of the same table."""
    data = data if data.endswith(b"\n") else data + b"\n"
    if (types := table_types(data)) is None:
        return None
    members = (f"{_key(name)}: ?(?:{_TYPES[kind][1]}|null)" for name, kind in types.items())
    block = rf"\A(?:\{{{', ?'.join(members)}\}}\r?\n)*\z"
    try:  # Polars raises for bytes that are not UTF-8, and for a number past the largest float
        if not pl.Series([data]).cast(pl.String).str.contains(block)[0]:
            return None
        schema = {name: getattr(pl, _TYPES[kind][0]) for name, kind in types.items()}
        frame = pl.read_ndjson(data, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    return dict(zip(types, frame.rechunk().get_columns(), strict=True))


def _key(name: str) -> str:
    """A pattern for a key, as it is or with escapes for what is not ASCII."""
    spellings = {json.dumps(name, ensure_ascii=escaped) for escaped in (False, True)}
    literals = ("".join(f"\\x{{{ord(sign):x}}}" for sign in text) for text in sorted(spellings))
    return f"(?:{'|'.join(literals)})"
