"""The CSV source."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from fanfold.engine.bundle import Lines
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError, check_choice, check_count
from fanfold.engine.outposts import outposts
from fanfold.engine.schema import Schema
from fanfold.engine.source import Block, Parsed, Reading, Source
from fanfold.sources.csv_block import CsvBlock, Rules
from fanfold.sources.csv_layout import Hints, Layout, read_layout
from fanfold.sources.csv_records import boundary
from fanfold.sources.cut import Cut
from fanfold.sources.header import check_field_names, own_fields, positions, union
from fanfold.sources.inputs import Input, Inputs, in_bundles, is_large, polars_from, total_size
from fanfold.sources.records import ready
from fanfold.sources.stream import TextStream, check_encoding

if TYPE_CHECKING:
    from fanfold.sources.ranges import Ranges

_KEPT_OPEN = 8  # of the inputs that are costly to open twice, such as a program's output


class CsvSource(Source):
    """See `fanfold.csv`."""

    kind = "csv"

    def __init__(self, inputs: Inputs, hints: Hints, ragged: str, block_size: int | None) -> None:
        self._inputs, self._hints = inputs, hints
        self._ragged, self._block_size = ragged, block_size
        self.name = self._inputs.name
        self.parts = inputs.parts
        check_choice("ragged", ragged, ("reject", "pad", "truncate"))
        check_count("block_size", block_size)
        check_count("skip", hints.skip, 0)
        check_encoding(hints.encoding, hints.errors)
        _check_signs(hints)
        check_field_names(hints.field_names, header=hints.header)

    def _stream(self, input_: Input, context: Context) -> TextStream:
        return TextStream(input_, self._hints.encoding, self._hints.errors, context)

    def schema(self, context: Context) -> Schema:
        rereadable = all(input_.path for input_ in self._inputs.find(context))
        return self.open(context).schema if rereadable else Schema()

    def open(self, context: Context) -> Reading:
        inputs = self._inputs.find(context)
        opened: list[tuple[Input, Layout, TextStream | None]] = []
        far: dict[int, Ranges] = {}  # of the inputs that workers read for themselves
        for input_ in inputs:
            shared = None
            if outposts(context):
                from fanfold.sources.ranges import ranges_of, shared_file

                shared = shared_file(input_, self._hints.encoding, context)
            with ExitStack() as stack:
                start = shared.as_input() if shared else input_
                stream = stack.enter_context(self._stream(start, context))
                layout = read_layout(stream, self._hints)
                cut = partial(boundary, layout.dialect)
                if shared and (found := ranges_of(shared, stream, cut, context)):
                    far[len(opened)] = found
                    opened.append((input_, layout, None))
                    continue
                stays = not input_.again or len(inputs) <= (1 if input_.path else _KEPT_OPEN)
                opened.append((input_, layout, stream if stays else None))
                if stays:
                    context.cleanup.push(stack.pop_all())
        names = self._hints.field_names or union([layout.names for _, layout, _ in opened])
        large = self._block_size is not None or is_large(inputs)
        blocks = self._blocks(opened, far, names, large, context)
        blocks = blocks if far else in_bundles(blocks, inputs, self._block_size, context)
        return Reading(blocks, Schema(names, open=not names), total_size(inputs), parallel=large)

    def _blocks(
        self,
        opened: Sequence[tuple[Input, Layout, TextStream | None]],
        far: dict[int, Ranges],
        names: tuple[str, ...],
        large: bool,
        context: Context,
    ) -> Generator[Block]:
        size = self._block_size
        if far:
            from fanfold.sources.ranges import Surveys

            surveys = Surveys(list(far.values()), size, context)
        for number, (input_, layout, kept) in enumerate(opened):
            with ExitStack() as stack:
                if number in far:
                    cuts = surveys.cuts(far[number])
                else:
                    stream = stack.enter_context(kept or self._stream(input_, context))
                    layout = layout if kept else read_layout(stream, self._hints)
                    cuts = map(Cut.of, stream.pieces(size, partial(boundary, layout.dialect)))
                rules, notes = _rules(layout, names, self._hints, self._ragged), layout.notes
                least = polars_from(large, size, context, len(layout.names))
                alone = number in far or layout.dialect.escape  # which may escape its end
                make = CsvBlock if alone else partial(_Joinable, polars_from=least)
                for cut in cuts:
                    yield make(
                        source=input_.name,
                        span=cut.lines,
                        weight=cut.size,
                        consumed=cut.consumed,
                        notes=notes,
                        data=cut.data,
                        line=cut.line,
                        rules=rules,
                        use_polars=cut.size >= least,
                    )
                    notes = ()
                if notes:
                    yield ready(input_.name, Parsed([], ()), 0, notes=notes)


@dataclass(kw_only=True)
class _Joinable(CsvBlock, Lines):
    """A block whose bytes have been read."""


@lru_cache(maxsize=16)
def _rules(layout: Layout, names: tuple[str, ...], hints: Hints, ragged: str) -> Rules:
    fields = (
        positions(hints.field_names, layout.names)
        if hints.field_names
        else own_fields(layout.names, names)
    )
    layout = replace(layout, notes=())  # which name the file
    return Rules(layout, fields, ragged, not hints.header, hints.encoding, hints.errors)


def _check_signs(hints: Hints) -> None:
    separator = (
        hints.separator[0] if hints.separator and hints.separator[1:] == " " else hints.separator
    )
    signs = {"separator": separator, "quote": hints.quote, "escape": hints.escape}
    for option, sign in signs.items():
        fine = isinstance(sign, str) and len(sign) == 1 and sign not in "\r\n"
        if sign is not None and not (fine and (option == "separator" or sign.isascii())):
            kind = "one character" if option == "separator" else "one ASCII character"
            raise UsageError(f"{option} must be {kind} other than a line end, not {sign!r}.")
    given = [sign for sign in signs.values() if sign is not None]
    if len(set(given)) < len(given):
        raise UsageError(
            "separator, quote and escape must differ. A doubled quote needs no escape=."
        )
