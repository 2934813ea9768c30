"""Which worker gets a row under `spread(by=)`.

The choice is the same in every process and run. It ignores letter case, surrounding spaces and
the spelling of a number, so that keys still meet after a worker has tidied them.
"""

from __future__ import annotations

import datetime as dt
import zlib
from collections.abc import Sequence
from numbers import Number
from typing import Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch


def workers_of(batch: Batch, by: Sequence[str], count: int) -> list[int]:
    """The index of each row's worker."""
    slots = [0] * len(batch)
    for name in by if len(batch) else ():
        column = batch.get(name)
        keys = cols.values(column)
        code = (
            {key: _code(key) for key in set(keys)}.__getitem__
            if cols.is_series(column) and not column.dtype.is_float()
            else _code
        )
        slots = [(slot + code(key)) % count for slot, key in zip(slots, keys, strict=True)]
    return slots


def _code(key: Any) -> int:
    """Equal for equal keys. Objects of unknown types all give 0, as `hash` differs by process."""
    if isinstance(key, str):
        key = key.strip().casefold()
        key = key if key[:1].isalpha() else _number_or(key)
        if isinstance(key, str):
            return zlib.crc32(key.encode("utf-8", "surrogatepass"))
    if isinstance(key, Number):
        # A checksum of the digits spreads keys such as 10, 20, 30 evenly.
        return zlib.crc32(str(hash(key)).encode()) if key == key else 0  # noqa: PLR0124
    if isinstance(key, dt.datetime) and key.utcoffset() is not None:
        return _code(key.timestamp())
    if isinstance(key, dt.date) or type(key).__name__ == "UUID":
        return _code(str(key))
    if isinstance(key, bytes):
        return zlib.crc32(key)
    if isinstance(key, tuple | list | dict):
        return sum(map(_code, key.values() if isinstance(key, dict) else key))
    return 0


def _number_or(text: str) -> str | int | float:
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return text
