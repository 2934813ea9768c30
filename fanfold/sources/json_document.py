"""Walks a JSON document of any size, and gives its records one at a time."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from fanfold.engine.errors import SourceError
from fanfold.engine.rejections import invalid
from fanfold.sources.json_records import DEEP, ENCODING, missing
from fanfold.sources.stream import LONGEST, TextStream

ITEMS = msgspec.json.Decoder(list[msgspec.Raw]).decode
_SPACE = re.compile(r"[ \t\r\n]*")
_START = re.compile(r'\{\s*"[^"]*"')
_UNDECODED = re.compile("[\udc80-\udcff]")
_TOKEN = b"NaInfity true false null 0123456789.+-Ee\\"  # cut inside a word, JSON is only malformed
_LONG = 1 << 18  # characters of a value, from which its end is sought before it is built


class Run(NamedTuple):
    """Some of an array's items, as an array of their own."""

    data: bytes
    items: int


def _is_cut(text: str) -> bool:
    """Whether the text surely ends inside its first value. No object is built to find out."""
    data = text.encode("utf-8", "replace").rstrip(_TOKEN)
    # Python's parser also reads these, and half a surrogate pair.
    for lax, strict in ((b"NaN", b"111"), (b"Infinity", b"11111111"), (b"\\u", b"\\n")):
        data = data.replace(lax, strict) if lax[:1] in data else data
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        return "truncated" in str(error)
    return False


class Document:
    """Reads the items of a top-level array one at a time. Any other top-level value is an item."""

    def __init__(self, stream: TextStream) -> None:
        self._stream, self._text, self._at = stream, "", 0
        self._line, self._counted = 1, 0
        self._decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
        self._parse = json.JSONDecoder().raw_decode
        self._damaged = False
        self.root: Any = None
        self.run_size = 0  #: the most text to give as a `Run`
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

    def _run(self) -> tuple[int, Run, int] | None:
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
            count = len(ITEMS(data))
        except ValueError, msgspec.DecodeError, RecursionError:
            return None
        line = self._line_here()
        self._at += len(items) - 1
        self._tried = 0
        return line, Run(data, count), len(items)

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
                if not (cut and self._rest_of_value()):
                    self._at = error.pos
                    raise self._error(error.msg) from None
            except RecursionError:
                raise self._error(DEEP) from None
            except ValueError as error:
                raise self._error(str(error)) from None
            else:  # a number near the end of the text may go on
                if isinstance(value, dict) or end < len(self._text) - 2 or not self._more():
                    break
        line, size = self._line_here(), end - self._at
        if self._damaged and _UNDECODED.search(self._text, self._at, end):
            raw = self._text[self._at : end].encode("utf-8", "surrogateescape")
            value = invalid(ENCODING, raw.decode("utf-8", "backslashreplace"))
        self._at = end
        return line, value, size

    def _rest_of_value(self) -> bool:
        """Read on in a value that is cut: some more or, if it is long, all that is surely its."""
        grown = False
        while True:
            if len(self._text) - self._at > LONGEST:
                raise SourceError(
                    f"{self._stream.name}, line {self._line_here()}: one record is longer "
                    "than 64 MiB. If the rows are inside it, say where with path=."
                ) from None
            if not self._more():
                return grown
            grown = True
            if len(self._text) < _LONG or not _is_cut(self._text):
                return True

    def _error(self, problem: str) -> SourceError:
        near = self._text[self._at : self._at + 30]
        remedy = ENCODING if "\0" in near else "fix the file, as nothing after this can be read"
        return SourceError(
            f"{self._stream.name}, line {self._line_here()}: not JSON: {problem}, "
            f"at {near!r}; {remedy}."
        )
