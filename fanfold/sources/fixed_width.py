"""The source for lines whose cells stand at fixed places."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from dataclasses import dataclass

from fanfold.engine.bulk import Bulk
from fanfold.engine.columns import Column
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError, brief, check_count
from fanfold.engine.lazy import pl
from fanfold.engine.rejections import Reject, invalid
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block, Parsed, Reading, Source
from fanfold.sources.csv_layout import skip_line
from fanfold.sources.inputs import Input, Inputs, is_large, polars_from, total_size
from fanfold.sources.records import sifted
from fanfold.sources.stream import TextStream, check_encoding

_ENCODING = 'the bytes are not text in this encoding; name the right one, as in encoding="cp1252"'
_TABS = 'a tab seems to stand for several spaces; expand tabs, as by through=["expand"]'


def cuts(columns: Mapping[str, tuple[int, int]]) -> dict[str, slice]:
    """The `columns=` option, checked, as a slice of the line for each name."""
    if not isinstance(columns, Mapping) or not columns:
        raise UsageError('columns= maps names to (start, width), as in {"id": (1, 5)}.')
    for name, place in columns.items():
        is_pair = isinstance(place, tuple | list) and len(place) == 2
        if not is_pair or not all(type(number) is int and number > 0 for number in place):
            raise UsageError(
                f"The column {name!r} needs (start, width), with the first character at 1, "
                f"not {brief(place)}."
            )
    return {name: slice(start - 1, start - 1 + width) for name, (start, width) in columns.items()}


class FixedWidthSource(Source):
    """See `fanfold.fixed_width`."""

    kind = "fixed_width"

    def __init__(
        self,
        inputs: Inputs,
        places: dict[str, slice],
        skip: int,
        strip: bool,
        encoding: str,
        block_size: int | None,
    ) -> None:
        check_count("skip", skip, 0)
        check_count("block_size", block_size)
        check_encoding(encoding)
        self._inputs, self._places, self._skip = inputs, places, skip
        self._padding, self._encoding, self._block_size = " " * strip, encoding, block_size
        self.name = inputs.name
        self.parts = inputs.parts

    def schema(self, context: Context) -> Schema:
        return Schema(tuple(self._places), open=False)

    def open(self, context: Context) -> Reading:
        inputs = self._inputs.find(context)
        large = self._block_size is not None or is_large(inputs)
        blocks = self._blocks(inputs, large, context)
        return Reading(blocks, self.schema(context), total_size(inputs), parallel=large)

    def _blocks(self, inputs: list[Input], large: bool, context: Context) -> Generator[Block]:
        least = polars_from(large, self._block_size, context, len(self._places))
        for input_ in inputs:
            with TextStream(input_, self._encoding, "strict", context) as stream:
                for _ in range(self._skip or 0):
                    skip_line(stream)
                for piece in stream.pieces(self._block_size):
                    yield _Lines(
                        source=input_.name,
                        span=piece.lines,
                        weight=len(piece.data),
                        consumed=piece.consumed,
                        data=Bulk(piece.data),
                        line=piece.line,
                        places=self._places,
                        padding=self._padding,
                        use_polars=len(piece.data) >= least,
                    )


@dataclass(kw_only=True)
class _Lines(Block):
    data: Bulk
    line: int
    places: dict[str, slice]
    padding: str
    use_polars: bool

    def parse(self) -> Parsed:
        data = self.data.data
        lines, plain = data.splitlines(), not any(mark in data for mark in b"\t\f\x1a")
        try:
            texts = list(map(bytes.decode, lines))
            if plain and all(lines) and not any(map(bytes.isspace, lines)):
                return Parsed(self._cut(texts), range(self.line, self.line + len(texts)))
        except UnicodeDecodeError:
            pass
        # A report starts each page with a form feed, and DOS ends a file with Ctrl-Z.
        bare = (line.lstrip(b"\f").removesuffix(b"\x1a") for line in lines)
        last = max(self.places.values(), key=lambda cut: cut.stop)
        numbered = (
            (n, _text(line, last)) for n, line in enumerate(bare, self.line) if line.strip()
        )
        parsed = sifted(numbered, tuple(self.places))
        return parsed._replace(data=self._cut(parsed.data))  # type: ignore[arg-type]

    def _cut(self, texts: list[str]) -> dict[str, Column]:
        padding = self.padding
        if not self.use_polars:
            return {n: [t[cut].strip(padding) for t in texts] for n, cut in self.places.items()}
        line = pl.Series(texts, dtype=pl.String).str
        cells = {n: line.slice(cut.start, cut.stop - cut.start) for n, cut in self.places.items()}
        return {n: c.str.strip_chars(padding) if padding else c for n, c in cells.items()}


def _text(line: bytes, last: slice) -> str | Reject:
    try:
        text = line.decode()
    except UnicodeDecodeError:
        return invalid(_ENCODING, line.decode("utf-8", "backslashreplace"))
    if len(text) < last.stop and "\t" in text.rstrip()[: last.start]:
        return invalid(_TABS, text)
    return text
