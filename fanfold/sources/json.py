"""The JSON and JSON Lines sources."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from fanfold.engine.bulk import Bulk
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, check_count
from fanfold.engine.rejections import invalid
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block, Parsed, Reading, Source
from fanfold.sources.inputs import Input, Inputs, total_size
from fanfold.sources.json_records import Rules, missing
from fanfold.sources.records import ready, sifted
from fanfold.sources.stream import LONGEST, TextStream, check_encoding, count_byte

_SPACE = re.compile(r"[ \t\r\n]*")
_FIRST_LINE = re.compile(rb"\S[^\r\n]*")
_OBJECT = msgspec.json.Decoder(dict).decode
_START = re.compile(r'\{\s*"[^"]*"')
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw]).decode
_OBJECTS = msgspec.json.Decoder(list[dict[str, Any]]).decode
_UNDECODED = re.compile("[\udc80-\udcff]")
_LARGEST = 128 << 10  # JSON becomes objects of ten times its size, best kept in the cache
_DEEP = "arrays and objects are nested deeper than Python's recursion limit"
_ENCODING = 'the bytes are not text in this encoding; name the right one, as in encoding="cp1252"'


class _JsonFamily(Source):
    def __init__(self, inputs: Inputs, rules: Rules, encoding: str, block_size: int | None) -> None:
        self._inputs, self._encoding, self._block_size = inputs, encoding, block_size
        self._rules, self.name = rules, inputs.name
        check_count("block_size", block_size)
        check_encoding(encoding)

    def schema(self, context: Context) -> Schema:
        fields, root = self._rules.fields or (), ("_root",) * self._rules.include_root
        return Schema(fields + root, open=not fields)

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


@dataclass(kw_only=True)
class _LinesBlock(Block):
    data: Bulk
    line: int
    rules: Rules

    def parse(self) -> Parsed:
        lines, rules = self.data.data.splitlines(), self.rules
        if rules.plain and not rules.path:
            with suppress(ValueError, msgspec.DecodeError, RecursionError):
                return Parsed(list(map(_OBJECT, lines)), range(self.line, self.line + len(lines)))
        values = ((n, _decode(line)) for n, line in enumerate(lines, self.line) if line.strip())
        rows = ((n, row) for n, v in values for row in rules.rows_in(v, f"{self.source}, line {n}"))
        return sifted(rows, rules.fields or ())


class _Run(NamedTuple):
    """Some of an array's items, as an array of their own."""

    data: bytes
    items: int


class _ItemsBlock(_LinesBlock):
    def parse(self) -> Parsed:
        items: list[Any] = _ITEMS(self.data.data)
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
    except RecursionError:
        reason = _DEEP
    except ValueError as error:
        reason = f"not JSON that can be read: {error}"
    return invalid(reason, line.decode("utf-8", "backslashreplace"))


class JsonLinesSource(_JsonFamily):
    """See `fanfold.jsonl`."""

    kind = "jsonl"

    def _blocks(self, stream: TextStream, context: Context) -> Iterator[Block]:
        rules, first = self._rules, not self._rules.path
        for piece in stream.pieces(self._block_size):
            data, line = piece.data, piece.line
            if first and (found := _FIRST_LINE.search(data)):
                first, place = False, f"{stream.name}, line {line}"
                if headed := rules.headed(_decode(found[0]), place):
                    rules, data = headed, data[: found.start()] + b" " + data[found.end() :]
            yield _LinesBlock(
                source=stream.name,
                span=len(data) if rules.path else piece.lines,
                weight=len(data),
                consumed=piece.consumed,
                data=Bulk(data),
                line=line,
                rules=rules,
            )


class JsonSource(_JsonFamily):
    """See `fanfold.json`."""

    kind = "json"

    def _blocks(self, stream: TextStream, context: Context) -> Iterator[Block]:
        document, rules = _Document(stream), self._rules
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
                if not rules.include_root:
                    document.run_size = self._block_size or context.pace.size
                if type(value) is _Run:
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


class _Document:
    """Reads the items of a top-level array one at a time. Any other top-level value is an item."""

    def __init__(self, stream: TextStream) -> None:
        self._stream, self._text, self._at = stream, "", 0
        self._line, self._counted = 1, 0
        self._decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
        self._parse = json.JSONDecoder().raw_decode
        self._damaged = False
        self.root: Any = None
        self.run_size = 0  #: the most text to give as a `_Run`
        self._tried = 0  # up to here, no run was found

    def records(self, path: tuple[str, ...], keep_root: bool) -> Iterator[tuple[int, Any, int]]:
        """Each record's line, value and size. With `keep_root`, the document is in `root`."""
        while self._peek():
            if keep_root:
                if self.root is not None:
                    raise self._error("include_root= needs a single document")
                _, self.root, size = self._value()
                self._at -= size  # the text is still held
            yield from self._under(path)

    def _under(self, path: tuple[str, ...]) -> Iterator[tuple[int, Any, int]]:
        sign = self._peek()
        if not path:
            for index in self._members("]") if sign == "[" else [0]:
                yield (index and self._run()) or self._value()
            return
        keys: list[str] = []
        found = False
        for index in self._members("]" if sign == "[" else "}") if sign in ("[", "{") else ():
            key = str(index)
            if sign == "{":
                keys.append(key := self._value()[1])
                if not isinstance(key, str) or self._peek() != ":":
                    raise self._error("expected a name and a colon")
                self._at += 1
            if key == path[0]:
                found = True
                yield from self._under(path[1:])
            else:
                self._value()
        if not found:
            raise SourceError(f"{self._stream.name}: {missing(path[0], keys)}")

    def _run(self) -> tuple[int, _Run, int] | None:
        """Many items at once, up to one that starts as this one does.

        The cut is a guess. That the text before it parses as whole items proves it right.
        """
        self._peek()
        text, at = self._text, self._at
        if not self.run_size or at < self._tried or not (start := _START.match(text, at)):
            return None
        self._tried = min(len(text), at + self.run_size)
        items = text[at : max(at, text.rfind(start[0], at, self._tried))].rstrip(" \t\r\n")
        if not items.endswith(","):
            return None
        try:
            data = f"[{items[:-1]}]".encode()
            count = len(_ITEMS(data))
        except (ValueError, msgspec.DecodeError, RecursionError):
            return None
        line = self._line_here()
        self._at += len(items) - 1
        self._tried = 0
        return line, _Run(data, count), len(items)

    def _members(self, close: str) -> Iterator[int]:
        """Stop before each member of an array or object, for the caller to read it."""
        self._at += 1
        sign, index = self._peek(), 0
        while sign != close:
            yield index
            index += 1
            if (sign := self._peek()) == ",":
                self._at += 1
            elif sign != close:
                raise self._error(f"expected , or {close}" if sign else "the file is cut short")
        self._at += 1

    def _more(self) -> bool:
        stream = self._stream
        if stream.ended:
            return False
        self._line_here()
        held = len(self._text) - self._at
        stream.fill(max(1 << 16, self.run_size, min(held, LONGEST + 1 - held)))
        self._tried = 0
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
        if not self._peek():
            raise self._error("the file is cut short")
        while True:
            try:
                value, end = self._parse(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if cut and len(self._text) - self._at > LONGEST:
                    raise SourceError(
                        f"{self._stream.name}, line {self._line_here()}: one record is longer "
                        "than 64 MiB. If the rows are inside it, say where with path=."
                    ) from None
                if not (cut and self._more()):
                    self._at = error.pos
                    raise self._error(error.msg) from None
            except RecursionError:
                raise self._error(_DEEP) from None
            except ValueError as error:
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
