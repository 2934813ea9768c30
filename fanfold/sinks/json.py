"""The JSON and JSON Lines sinks."""

from __future__ import annotations

from collections.abc import Callable

from fanfold.engine.batch import Batch, Row
from fanfold.engine.bulk import Bulk
from fanfold.engine.context import Context
from fanfold.engine.encoding import to_json
from fanfold.engine.schema import Schema
from fanfold.engine.sink import Writer
from fanfold.sinks.output import FileSink, FileWriter, each_row_blamed
from fanfold.sinks.text import json_encoder

_ROWS = 500  # dicts made at a time, so that they stay in the processor's cache


def _encode(rows: list[Row]) -> bytes:
    try:
        return json_encoder().encode_lines(rows)
    except UnicodeEncodeError:
        return b"".join(to_json(row, json_encoder()) + b"\n" for row in rows)


def _lines(batch: Batch) -> bytes:
    if isinstance(data := batch.data, list):
        return _encode(data)
    return b"".join(_encode(batch.slice(n, n + _ROWS).rows()) for n in range(0, len(batch), _ROWS))


def _encode_lines(batch: Batch) -> Bulk:
    return Bulk(each_row_blamed(batch, _lines))


def _encode_items(batch: Batch) -> Bulk:
    return Bulk(_encode_lines(batch).data[:-1].replace(b"\n", b",\n"))


class Jsonl(FileSink):
    """Writes one JSON object a line. Dates and decimals become strings, and NaN becomes null."""

    def encoder(self) -> Callable[[Batch], Bulk]:
        return _encode_lines

    def writer(self, schema: Schema, context: Context) -> Writer:
        return _LinesWriter(self, context)


class Json(FileSink):
    """Writes one JSON array, with an object a line. Values are spelled as in `Jsonl`."""

    def encoder(self) -> Callable[[Batch], Bulk]:
        return _encode_items

    def writer(self, schema: Schema, context: Context) -> Writer:
        return _ArrayWriter(self, context)


class _LinesWriter(FileWriter):
    def put(self, batch: Batch, encoded: Bulk | None) -> None:
        self.put_bytes((encoded or _encode_lines(batch)).data)


class _ArrayWriter(FileWriter):
    def put(self, batch: Batch, encoded: Bulk | None) -> None:
        self.file.write(b",\n" if self.rows else b"[\n")
        self.put_bytes((encoded or _encode_items(batch)).data)

    def end(self) -> None:
        self.file.write(b"\n]\n" if self.rows else b"[]\n")
