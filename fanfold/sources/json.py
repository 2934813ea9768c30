"""The JSON and JSON Lines sources."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from fanfold.engine.batch import Row
from fanfold.engine.bulk import Bulk
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, brief, check_count
from fanfold.engine.rejections import Reject, invalid
from fanfold.engine.schema import Schema, fit
from fanfold.engine.source import Block, Parsed, Problem, Reading, ReadyBlock, Source
from fanfold.sources.header import check_field_names
from fanfold.sources.inputs import Input, Inputs, Location, total_size
from fanfold.sources.stream import LONGEST, TextStream, check_encoding

_SPACE = re.compile(r"[ \t\r\n]*")
_UNDECODED = re.compile("[\udc80-\udcff]")
_LARGEST = 512 << 10  # JSON becomes Python objects of ten times its size
_ENCODING = 'the bytes are not text in this encoding; name the right one, as in encoding="cp1252"'


class _JsonFamily(Source):
    def __init__(
        self,
        location: Location,
        field_names: Sequence[str] | None,
        encoding: str,
        block_size: int | None,
    ) -> None:
        self._inputs, self._encoding, self._block_size = Inputs(location), encoding, block_size
        self._fields = check_field_names(field_names, header=True)
        self.name = self._inputs.name
        check_count("block_size", block_size)
        check_encoding(encoding)

    def schema(self, context: Context) -> Schema:
        return Schema(self._fields or (), open=not self._fields)

    def open(self, context: Context) -> Reading:
        inputs = self._inputs.find(context)
        context.pace.largest = min(context.pace.largest, _LARGEST)
        return Reading(self._all_blocks(inputs, context), self.schema(context), total_size(inputs))

    def _all_blocks(self, inputs: list[Input], context: Context) -> Generator[Block, None, None]:
        for input_ in inputs:
            with TextStream(input_, self._encoding, "strict", context) as stream:
                yield from self._blocks(stream, context)

    def _blocks(self, stream: TextStream, context: Context) -> Iterator[Block]:
        raise NotImplementedError


def _rows(records: Iterable[tuple[int, Any]], fields: tuple[str, ...] | None) -> Parsed:
    """Rows from numbered values, each of which should be an object."""
    rows: list[Row] = []
    lines, problems = [], []
    for line, value in records:
        if type(value) is dict:
            if fields:
                value = {
                    f: value[f] if f in value else value.get(fit(f, tuple(value))) for f in fields
                }
            rows.append(value)
            lines.append(line)
        elif isinstance(value, Reject):
            problems.append(Problem(len(rows), line, value))
        else:
            verdict = invalid(f"expected a JSON object, found {brief(value)}", json.dumps(value))
            problems.append(Problem(len(rows), line, verdict))
    return Parsed(rows, lines, problems, fields or ())


@dataclass(kw_only=True)
class _LinesBlock(Block):
    data: Bulk
    line: int
    fields: tuple[str, ...] | None

    def parse(self) -> Parsed:
        numbered = enumerate(self.data.data.splitlines(), self.line)
        return _rows(((n, _decode(line)) for n, line in numbered if line.strip()), self.fields)


def _decode(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass  # Python's parser also reads the NaN that Python writes, and explains errors better
    try:
        return json.loads(line.decode())
    except UnicodeDecodeError:
        reason = _ENCODING
    except json.JSONDecodeError as error:
        reason = _ENCODING if b"\0" in line else f"not JSON: {error.msg} at column {error.colno}"
    except (ValueError, RecursionError) as error:
        reason = f"not JSON that can be read: {error}"
    return invalid(reason, line.decode("utf-8", "backslashreplace"))


class JsonLinesSource(_JsonFamily):
    """See `fanfold.jsonl`."""

    kind = "jsonl"

    def _blocks(self, stream: TextStream, context: Context) -> Iterator[Block]:
        for piece in stream.pieces(self._block_size):
            yield _LinesBlock(
                source=stream.name,
                span=piece.lines,
                weight=len(piece.data),
                consumed=piece.consumed,
                data=Bulk(piece.data),
                line=piece.line,
                fields=self._fields,
            )


class JsonSource(_JsonFamily):
    """See `fanfold.json`."""

    kind = "json"

    def _blocks(self, stream: TextStream, context: Context) -> Iterator[Block]:
        document = _Document(stream)
        records: list[tuple[int, Any]] = []
        weight = 0

        def block() -> Block:
            parsed = _rows(records, self._fields)
            return ReadyBlock(
                source=stream.name,
                span=len(records),
                weight=weight,
                consumed=stream.consumed(),
                parsed=parsed,
            )

        try:
            for line, value, size in document.records():
                records.append((line, value))
                weight += size
                if weight >= (self._block_size or context.pace.size) or stream.stalled:
                    yield block()
                    records, weight = [], 0
        except SourceError:
            yield block()
            raise
        yield block()


class _Document:
    """Reads the items of a top-level array one at a time. Any other top-level value is an item."""

    def __init__(self, stream: TextStream) -> None:
        self._stream, self._text, self._at = stream, "", 0
        self._line, self._counted = 1, 0
        self._decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
        self._parse = json.JSONDecoder().raw_decode
        self._damaged = False

    def records(self) -> Iterator[tuple[int, Any, int]]:
        while sign := self._peek():
            if sign != "[":
                yield self._value()
                continue
            self._at += 1
            sign = self._peek()
            while sign != "]":
                yield self._value()
                if (sign := self._peek()) == ",":
                    self._at += 1
                elif sign != "]":
                    raise self._error("expected , or ]" if sign else "the file is cut short")
            self._at += 1

    def _more(self) -> bool:
        stream = self._stream
        if stream.ended:
            return False
        self._line_here()
        stream.fill(max(1 << 16, len(self._text) - self._at))
        self._text = self._text[self._at :] + self._decode(
            stream.data[stream.start :], stream.ended
        )
        stream.start, self._at, self._counted = len(stream.data), 0, 0
        self._damaged = not self._text.isascii() and bool(_UNDECODED.search(self._text))
        return True

    def _line_here(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> tuple[int, Any, int]:
        self._peek()
        while True:
            try:
                value, end = self._parse(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if cut and len(self._text) - self._at > LONGEST:
                    raise self._error("one record is longer than 64 MiB") from None
                if not (cut and self._more()):
                    self._at = error.pos
                    raise self._error(error.msg) from None
            except (ValueError, RecursionError) as error:
                raise self._error(str(error)) from None
            else:  # a number near the end of the text may go on
                if isinstance(value, dict) or end < len(self._text) - 2 or not self._more():
                    break
        line, size = self._line_here(), end - self._at
        if self._damaged and _UNDECODED.search(self._text, self._at, end):
            raw = self._text[self._at : end].encode("utf-8", "surrogateescape")
            value = invalid(_ENCODING, raw.decode("utf-8", "backslashreplace"))
        self._at = end
        return line, value, size

    def _error(self, problem: str) -> SourceError:
        near = self._text[self._at : self._at + 30]
        remedy = _ENCODING if "\0" in near else "fix the file, as nothing after this can be read"
        return SourceError(
            f"{self._stream.name}, line {self._line_here()}: not JSON: {problem}, "
            f"at {near!r}; {remedy}."
        )
