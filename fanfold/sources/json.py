"""The JSON and JSON Lines sources."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from fanfold.engine.bulk import Bulk
from fanfold.engine.bundle import Lines
from fanfold.engine.columns import Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, check_count
from fanfold.engine.rejections import invalid
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block, Parsed, Reading, Source
from fanfold.sources import json_kernel
from fanfold.sources.header import positions
from fanfold.sources.inputs import Input, Inputs, in_bundles, is_large, polars_from, total_size
from fanfold.sources.json_document import ITEMS, Document, Run
from fanfold.sources.json_records import DEEP, ENCODING, Rules
from fanfold.sources.records import ready, sifted
from fanfold.sources.stream import TextStream, check_encoding, count_byte

_FIRST_LINE = re.compile(rb"\S[^\r\n]*")
_OBJECT = msgspec.json.Decoder(dict).decode
_OBJECTS = msgspec.json.Decoder(list[dict[str, Any]]).decode
_LARGEST = 128 << 10  # JSON becomes objects of ten times its size, best kept in the cache
_LEAST_ROWS = 64  # in a block, as each costs something for each key


def _narrow(context: Context, row_bytes: int) -> None:
    """Keep small the blocks whose records become dicts."""
    context.pace.largest = min(context.pace.largest, max(_LARGEST, _LEAST_ROWS * row_bytes))


class _JsonFamily(Source):
    def __init__(self, inputs: Inputs, rules: Rules, encoding: str, block_size: int | None) -> None:
        self._inputs, self._encoding, self._block_size = inputs, encoding, block_size
        self._rules, self.name = rules, inputs.name
        self.parts = inputs.parts
        check_count("block_size", block_size)
        check_encoding(encoding)

    def schema(self, context: Context) -> Schema:
        fields, root = self._rules.fields or (), ("_root",) * self._rules.include_root
        return Schema(fields + root, open=not fields)

    def _stream(self, input_: Input, context: Context) -> TextStream:
        return TextStream(input_, self._encoding, "strict", context)


@dataclass(kw_only=True)
class _LinesBlock(Lines):
    rules: Rules

    def parse(self) -> Parsed:
        data, rules = self.data.data, self.rules
        if self.use_polars and (columns := json_kernel.parse(data)):
            if rules.fields:
                cells, places = [*columns.values()], positions(rules.fields, tuple(columns))
                blank = Repeat(None, self.span)
                columns = {name: blank if at is None else cells[at] for name, at in places.items()}
            return Parsed(columns, range(self.line, self.line + self.span))
        lines = data.splitlines()
        if rules.plain:
            with suppress(ValueError, msgspec.DecodeError, RecursionError):
                return Parsed(list(map(_OBJECT, lines)), range(self.line, self.line + len(lines)))
        rows = ((n, rules.row(value, value)) for n, value in _values(lines, self.line))
        return sifted(rows, rules.fields or ())


@dataclass(kw_only=True)
class _TextBlock(Block):
    data: Bulk
    line: int
    rules: Rules


class _DocumentsBlock(_TextBlock):
    """Lines that each hold any number of records, at a path."""

    def parse(self) -> Parsed:
        rules, values = self.rules, _values(self.data.data.splitlines(), self.line)
        rows = ((n, row) for n, v in values for row in rules.rows_in(v, f"{self.source}, line {n}"))
        return sifted(rows, rules.fields or ())


class _ItemsBlock(_TextBlock):
    """A `Run`."""

    def parse(self) -> Parsed:
        items: list[Any] = ITEMS(self.data.data)
        lines = self._lines(items)
        if self.rules.plain:
            with suppress(ValueError, msgspec.DecodeError, RecursionError):
                return Parsed(_OBJECTS(self.data.data), lines)
        return self.rules.parsed(zip(lines, map(_decode, map(bytes, items)), strict=True))

    def _lines(self, items: list[Any]) -> Sequence[int]:
        """The line on which each item starts."""
        data, line = self.data.data, self.line
        ends = count_byte(data, b"\n")
        if not ends:
            return [line] * len(items)
        if ends == len(items) - 1 and b",\n".join(items) == data[1:-1]:
            return range(line, line + len(items))
        lines, at, counted = [], 1, 0
        for item in map(bytes, items):
            start = data.index(item[0], at)
            line += data.count(b"\n", counted, start)
            lines.append(line)
            counted, at = start, start + len(item)
        return lines


def _values(lines: list[bytes], first: int) -> Iterator[tuple[int, Any]]:
    return ((n, _decode(line)) for n, line in enumerate(lines, first) if line.strip())


def _decode(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except ValueError, msgspec.DecodeError, RecursionError:
        pass  # Python's parser also reads the NaN that Python writes, and explains errors better
    try:
        return json.loads(line.decode())
    except UnicodeDecodeError:
        reason = ENCODING
    except json.JSONDecodeError as error:
        reason = ENCODING if b"\0" in line else f"not JSON: {error.msg} at column {error.colno}"
    except RecursionError:
        reason = DEEP
    except ValueError as error:
        reason = f"not JSON that can be read: {error}"
    return invalid(reason, line.decode("utf-8", "backslashreplace"))


class JsonLinesSource(_JsonFamily):
    """See `fanfold.jsonl`."""

    kind = "jsonl"

    def open(self, context: Context) -> Reading:
        inputs, size, rules = self._inputs.find(context), self._block_size, self._rules
        large = size is not None or is_large(inputs)
        columnar = not (rules.path or rules.include_root or rules.schema)
        blocks = in_bundles(self._blocks(inputs, large, columnar, context), inputs, size, context)
        schema = self.schema(context)
        return Reading(blocks, schema, total_size(inputs), parallel=large and columnar)

    def _blocks(
        self, inputs: list[Input], large: bool, columnar: bool, context: Context
    ) -> Generator[Block]:
        for number, input_ in enumerate(inputs):
            with self._stream(input_, context) as stream:
                if large and not number:
                    stream.fill(json_kernel.SAMPLE_BYTES, patience=0)
                    if not columnar or json_kernel.table_types(stream.data) is None:
                        _narrow(context, stream.data.find(b"\n") % (len(stream.data) + 1))
                least = polars_from(large, self._block_size, context) if columnar else math.inf
                yield from self._lines(stream, least)

    def _lines(self, stream: TextStream, least: float) -> Iterator[Block]:
        rules, first = self._rules, not self._rules.path
        for piece in stream.pieces(self._block_size):
            data, line = piece.data, piece.line
            if first and (found := _FIRST_LINE.search(data)):
                first, place = False, f"{stream.name}, line {line}"
                if found[0][:1] != b"{" and (headed := rules.headed(_decode(found[0]), place)):
                    rules, data = headed, data[: found.start()] + b" " + data[found.end() :]
            fields: dict[str, Any] = {"source": stream.name, "consumed": piece.consumed}
            fields |= {"weight": len(data), "data": Bulk(data), "line": line, "rules": rules}
            if rules.path:
                yield _DocumentsBlock(span=len(data), **fields)
            else:
                fields |= {"use_polars": len(data) >= least, "polars_from": least}
                yield _LinesBlock(span=piece.lines, **fields)


class JsonSource(_JsonFamily):
    """See `fanfold.json`."""

    kind = "json"

    def open(self, context: Context) -> Reading:
        inputs = self._inputs.find(context)
        return Reading(self._blocks(inputs, context), self.schema(context), total_size(inputs))

    def _blocks(self, inputs: list[Input], context: Context) -> Generator[Block]:
        for input_ in inputs:
            with self._stream(input_, context) as stream:
                yield from self._records(stream, context)

    def _records(self, stream: TextStream, context: Context) -> Iterator[Block]:
        document, rules = Document(stream), self._rules
        records: list[tuple[int, Any]] = []
        weight, first = 0, True

        def block() -> Block:
            if rules.plain and all(type(value) is dict for _, value in records):
                parsed = Parsed([value for _, value in records], [line for line, _ in records])
            else:
                parsed = rules.parsed(records, document.root)
            return ready(stream.name, parsed, weight, consumed=stream.consumed())

        try:
            for line, value, size in document.records(rules.path, rules.include_root):
                if first:
                    _narrow(context, size)
                if not rules.include_root:
                    document.run_size = self._block_size or context.pace.size
                if type(value) is Run:
                    if records:
                        yield block()
                        records, weight = [], 0
                    yield _ItemsBlock(
                        source=stream.name,
                        span=value.items,
                        weight=size,
                        consumed=stream.consumed(),
                        data=Bulk(value.data),
                        line=line,
                        rules=rules,
                    )
                    continue
                if first:
                    first = False
                    if headed := rules.headed(value, f"{stream.name}, line {line}"):
                        rules = headed
                        continue
                records.append((line, value))
                weight += size
                if weight >= (self._block_size or context.pace.size) or stream.stalled:
                    yield block()
                    records, weight = [], 0
        except SourceError:
            yield block()
            raise
        yield block()
