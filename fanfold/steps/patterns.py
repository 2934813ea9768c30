"""`re.sub` on a series, for the patterns on which Polars' engine provably agrees with Python's."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import reduce
from operator import or_
from re import _parser  # type: ignore[attr-defined]
from typing import TYPE_CHECKING, Any, NamedTuple

from fanfold.engine.cells import Guess
from fanfold.engine.lazy import pl

if TYPE_CHECKING:
    import polars

type Doubt = Callable[[polars.Series], polars.Series]

_CLASSES = {"DIGIT": "0-9", "WORD": "0-9A-Za-z_", "SPACE": r"\s\x1c-\x1f"}
_TEMPLATE = re.compile(r"\\([1-9])(?![0-9])|\\g<([0-9]{1,2})>|([^\\\ud800-\udfff])|.", re.DOTALL)
_LARGEST = 500  # characters that a pattern unrolls to: Polars refuses one that compiles too large


class _Differs(Exception):
    """The two engines may not agree on this."""


def _ends_a_line(series: polars.Series) -> polars.Series:
    """Python's $ also matches before a last line end."""
    return series.str.ends_with("\n")


def _beyond_ascii(series: polars.Series) -> polars.Series:
    """The engines know different letters and digits."""
    return series.str.len_bytes() != series.str.len_chars()


def literal(text: str) -> str:
    """A pattern for Polars that matches just this text."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


class Substitution(NamedTuple):
    """A kernel, in Polars' syntax."""

    pattern: str
    repl: str
    literal: bool = False
    doubts: frozenset[Doubt] = frozenset()  #: each finds cells that it must leave to Python

    def __call__(self, series: polars.Series) -> Guess | None:
        try:
            result = series.str.replace_all(self.pattern, self.repl, literal=self.literal)
        except pl.exceptions.ComputeError:  # nested too deeply for it
            return None
        return result, self._doubts(series)

    def search(self, series: polars.Series) -> Guess | None:
        """The kernel for `pattern.search`: engines that replace the same text find it alike."""
        try:
            found = series.str.contains(self.pattern, literal=self.literal).fill_null(False)
        except pl.exceptions.ComputeError:
            return None
        return found, self._doubts(series)

    def _doubts(self, series: polars.Series) -> polars.Series | None:
        masks = [doubt(series).fill_null(False) for doubt in self.doubts]
        return reduce(or_, masks) if masks else None


def substitution(pattern: re.Pattern[str], repl: str) -> Substitution | None:
    r"""The kernel for `pattern.sub(repl, cell)`, if there is one.

    >>> substitution(re.compile("(a)b+"), r"\1$")[:2]
    ('(\\x{61})(?:\\x{62}){1,}', '${1}$$')
    >>> substitution(re.compile("a*"), "-")  # the engines differ on empty matches
    """
    tree = _parser.parse(pattern.pattern, pattern.flags)
    pieces = [match.groups() for match in _TEMPLATE.finditer(repl)]
    if pattern.flags != re.UNICODE or not tree.getwidth()[0] or not all(map(any, pieces)):
        return None
    writer = _Writer(captures=any(piece[2] is None for piece in pieces))
    try:
        written = writer.sequence(tree, 1)
    except _Differs:
        return None
    if all(str(kind) == "LITERAL" for kind, _ in tree) and not {"\\", "$"} & set(repl):
        return Substitution("".join(chr(code) for _, code in tree), repl, literal=True)
    template = "".join(
        text.replace("$", "$$") if text else f"${{{int(short or long)}}}"
        for short, long, text in pieces
    )
    return Substitution(written, template, doubts=frozenset(writer.doubts))


class _Writer:
    """Writes Python's parse of a pattern in Polars' syntax."""

    def __init__(self, *, captures: bool) -> None:
        self.doubts: set[Doubt] = set()
        self._captures = captures
        self._size = 0

    def sequence(self, items: Any, times: int) -> str:
        """`times` is how often the repeats around these items unroll them."""
        return "".join(self._item(str(kind), value, times) for kind, value in items)

    def _item(self, kind: str, value: Any, times: int) -> str:
        self._size += times
        if self._size > _LARGEST:
            raise _Differs
        match kind, str(value) if kind == "AT" else None:
            case "LITERAL", _:
                return self._member(kind, value)
            case "NOT_LITERAL", _:
                return f"[^{self._member('LITERAL', value)}]"
            case "ANY", _:
                return r"[^\n]"
            case "IN", _:
                return f"[{''.join(self._member(str(k), v) for k, v in value)}]"
            case "BRANCH", _:
                return f"(?:{'|'.join(self.sequence(branch, times) for branch in value[1])})"
            # The engines differ on what a repeated group has captured.
            case "SUBPATTERN", _ if not any(value[1:3]) and (times == 1 or not self._captures):
                captures = self._captures and value[0] is not None
                return f"({'' if captures else '?:'}{self.sequence(value[3], times)})"
            case "MAX_REPEAT" | "MIN_REPEAT", _ if value[1] and value[2].getwidth()[0]:
                least, most, body = value
                endless = most == _parser.MAXREPEAT
                inner = self.sequence(body, times * (least + 2 if endless else most))
                lazy = "?" * (kind == "MIN_REPEAT")
                return f"(?:{inner}){{{least},{'' if endless else most}}}{lazy}"
            case "AT", "AT_BEGINNING" | "AT_BEGINNING_STRING":
                return "^"
            case "AT", "AT_END" | "AT_END_STRING":
                self.doubts.add(_ends_a_line)
                return "$"
        raise _Differs

    def _member(self, kind: str, value: Any) -> str:
        if kind == "NEGATE":
            return "^"
        if kind == "CATEGORY":
            name = str(value).rpartition("_")[2]
            if name != "SPACE":
                self.doubts.add(_beyond_ascii)
            return f"[{'^' * ('_NOT_' in str(value))}{_CLASSES[name]}]"
        codes = value if kind == "RANGE" else [value]
        if any(0xD800 <= code <= 0xDFFF for code in codes):
            raise _Differs
        return "-".join(literal(chr(code)) for code in codes)
