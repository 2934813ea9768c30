"""The CSV sink."""

from __future__ import annotations

import codecs
from collections.abc import Sequence

from fanfold.engine.batch import Batch
from fanfold.engine.compression import extensions
from fanfold.engine.context import Context
from fanfold.engine.errors import SinkError, UsageError
from fanfold.engine.schema import About, Schema
from fanfold.engine.sink import Writer
from fanfold.engine.step import check_names
from fanfold.sinks.csv_encoder import Chunk, CsvEncoder
from fanfold.sinks.output import FileSink, FileWriter, Target

_SEGMENT = 1 << 20


class Csv(FileSink):
    """Writes UTF-8 with LF line ends, and quotes only where they are needed.

    The header has every key of any row, in first-seen order, unless `columns` names the ones to
    write. `separator` defaults to a tab for `.tsv` and to a comma otherwise. `bom` helps Excel
    to see UTF-8. `spreadsheet_safe` puts an apostrophe before text that would run as a formula.
    """

    def __init__(
        self,
        target: Target,
        *,
        columns: Sequence[str] | None = None,
        separator: str | None = None,
        bom: bool = False,
        spreadsheet_safe: bool = False,
    ) -> None:
        super().__init__(target)
        if separator is None:
            separator = "\t" if extensions(self.name)[0] in (".tsv", ".tab") else ","
        if len(separator) != 1 or separator in '"\r\n':
            raise UsageError(
                f"separator must be one character, and no quote or line end, not {separator!r}."
            )
        names = None if columns is None else check_names("columns=", [columns])
        self._encoder, self.bom = CsvEncoder(separator, names, spreadsheet_safe), bom
        self.copies = None if spreadsheet_safe or names else separator

    def describe(self) -> list[About]:
        (about,), chosen = super().describe(), self._encoder.columns
        return [about | {"steps": [{"op": "select", "columns": chosen}]} if chosen else about]

    def encoder(self) -> CsvEncoder:
        return self._encoder

    def writer(self, schema: Schema, context: Context) -> Writer:
        for name in self._encoder.columns or ():
            schema.find(name, f"Csv({self.name}, columns=)")
        return _CsvWriter(self, schema, context)


class _CsvWriter(FileWriter):
    """A late key changes the header. The staged file is then rewritten at the end."""

    def __init__(self, sink: Csv, schema: Schema, context: Context) -> None:
        super().__init__(sink, context)
        self._encoder, self._bom, self._last = sink.encoder(), sink.bom, context.last_columns
        self._if_empty = self._encoder.columns or schema.names
        self._names: tuple[str, ...] = ()
        self._header_size = 0
        self._segments: list[tuple[tuple[str, ...], int]] = []

    def _widen(self, names: tuple[str, ...]) -> None:
        known = set(self._names)
        new = [name for name in names if name not in known]
        if new and self.streaming and self.rows:
            raise SinkError(
                f"The column {new[0]!r} first appears after row {self.rows:,}, when the header has "
                f"gone to {self._sink.name}. Name all columns with ff.sinks.Csv(..., columns=), "
                "or save to a file."
            )
        if new:
            ordered = sorted([*self._names, *new], key=self._last.__contains__)
            self._names = self._encoder.columns or tuple(ordered)
        if not self.rows:
            self._write_header()

    def _write_header(self) -> None:
        header = codecs.BOM_UTF8 * self._bom + self._encoder.header(self._names)
        self._header_size = len(header)
        self.file.write(header)

    def put(self, batch: Batch, encoded: Chunk | None) -> None:
        self._widen(encoded.names if encoded else self._encoder.columns or batch.names)
        names, bulk = encoded or self._encoder(batch, self._names)
        data = (
            bulk.data
            if names == self._names
            else self._encoder.realign(bulk.data, names, self._names)
        )
        self.put_bytes(data)
        size = len(data)
        if (
            self._segments
            and self._segments[-1][0] is self._names
            and self._segments[-1][1] < _SEGMENT
        ):
            size += self._segments.pop()[1]
        if not self.streaming:
            self._segments.append((self._names, size))

    def end(self) -> None:
        if not self.rows:
            self._widen(self._if_empty)
        elif self._segments and self._segments[0][0] != self._names:
            with self.rewriting() as read:
                read(self._header_size)
                self._write_header()
                for names, size in self._segments:
                    data = read(size)
                    self.file.write(
                        data
                        if names == self._names
                        else self._encoder.realign(data, names, self._names)
                    )
