"""Rows as CSV bytes: by `cell_text`, or by Polars where that gives the same bytes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.bulk import Bulk
from fanfold.engine.columns import Column
from fanfold.engine.decimals import Decimals
from fanfold.engine.lazy import pl
from fanfold.engine.stretch import Stretch, gathered
from fanfold.sinks.output import each_row_blamed
from fanfold.sinks.text import cell_text

if TYPE_CHECKING:
    import polars

_MANY_CELLS = 20_000
_SECONDS = "%Y-%m-%dT%H:%M:%S"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)*([eE][-+]?[0-9]+)?")


class Chunk(NamedTuple):
    """Encoded rows, and the columns that they have."""

    names: tuple[str, ...]
    data: Bulk


@dataclass(frozen=True)
class CsvEncoder:
    """A pure function from a batch to a chunk."""

    separator: str
    columns: tuple[str, ...] | None
    spreadsheet_safe: bool

    def __call__(self, batch: Batch, names: tuple[str, ...] | None = None) -> Chunk:
        names = self.columns or names or tuple(batch.columns or batch.names)
        return Chunk(names, Bulk(each_row_blamed(batch, lambda rows: self._encode(rows, names))))

    def header(self, names: Sequence[str]) -> bytes:
        """The first line."""
        return self._plain([self._texts([name]) for name in names], 1) if names else b""

    def _encode(self, batch: Batch, names: tuple[str, ...]) -> bytes:
        if self.columns:
            columns = [cols.absent_as_none(batch.get(name)) for name in names]
        else:
            columns = list(map(batch.filled, names))
        # Text that is in Python lists is joined faster than it would be moved to Polars.
        worth = batch.on_polars or (
            len(batch) * len(names) > _MANY_CELLS
            and 2 * sum(type(column[0]) is not str for column in columns) > len(names)
        )
        # Polars leaves a lone empty cell as a blank line, and quotes only text.
        if worth and len(names) > 1 and self.separator in ",;\t|":
            return self._with_polars(columns)
        return self._plain(list(map(self._texts, columns)), len(batch))

    def _texts(self, column: Column) -> Sequence[str]:
        values = cols.values(column)
        if self.spreadsheet_safe:
            return list(map(_defused, values))
        return values if set(map(type, values)) == {str} else list(map(cell_text, values))

    def _plain(self, columns: list[Sequence[str]], count: int) -> bytes:
        signs = f'"\r\n{self.separator}'
        special = re.compile(f"[{re.escape(signs)}]").search
        quoted = [
            ['"' + t.replace('"', '""') + '"' if special(t) else t for t in texts]
            if any(map("".join(texts).__contains__, signs))
            else texts
            for texts in columns
        ]
        return self._lines(zip(*quoted, strict=True) if columns else [()] * count, len(columns))

    def _lines(self, rows: Iterable[Sequence[str]], width: int) -> bytes:
        lines = map(self.separator.join, rows)
        return "\n".join(
            [*((line or '""' for line in lines) if width == 1 else lines), ""]
        ).encode()

    def _with_polars(self, columns: list[Column]) -> bytes:
        parts = gathered(columns, "" if self.spreadsheet_safe else self.separator)
        copying = any(isinstance(part, Stretch) for part in parts)
        spelt = self._quoted if copying else _without_empty_text
        series = [p.texts if isinstance(p, Stretch) else spelt(self._series(p)) for p in parts]
        pieces = _Pieces()
        cols.side_by_side(series).lazy().sink_csv(
            pieces,  # type: ignore[call-overload]
            include_header=False,
            separator=self.separator,
            quote_style="never" if copying else "necessary",
            datetime_format=_SECONDS,
            optimizations=pl.QueryOptFlags.none(),
        )
        return b"".join(pieces)

    def _quoted(self, series: polars.Series) -> polars.Series:
        """A column with quotes around the cells that need them."""
        signs = f'"\r\n{self.separator}'
        if series.dtype != pl.String or not any(map(series.str.join().item().__contains__, signs)):
            return series
        needy = series.str.contains_any([*signs]).arg_true()
        quoted = '"' + series[needy].str.replace_all('"', '""', literal=True) + '"'
        return series.clone().scatter(needy, quoted)

    def _series(self, column: Column) -> polars.Series:
        if isinstance(column, Decimals):
            return column.texts
        series = cols.exact_series(column)
        if series is not None and series.dtype == pl.Float64:
            size = series.abs()  # Polars spells NaN and small numbers in its own way
            if (size.is_nan() | ((size < 1e-4) & (size > 0))).any():
                series = None
        elif series is not None and series.dtype == pl.Datetime and series.dt.microsecond().max():
            return series.dt.to_string(f"{_SECONDS}%.6f").str.strip_suffix(".000000")
        if series is None or (self.spreadsheet_safe and series.dtype == pl.String):
            return pl.Series(self._texts(column), dtype=pl.String)
        return series

    def realign(self, data: bytes, old: Sequence[str], new: Sequence[str]) -> bytes:
        """Our own bytes for the columns `old`, as they would be for `new`."""
        if not old:
            return self._lines([[""] * len(new)] * len(data), len(new))
        s = re.escape(self.separator)
        cells = re.findall(f'("[^"]*+(?:""[^"]*+)*+"|[^{s}\n]*+)[{s}\n]', data.decode())
        if len(old) == 1:
            cells = ["" if cell == '""' else cell for cell in cells]
        columns = {name: cells[n :: len(old)] for n, name in enumerate(old)}
        blank = [""] * (len(cells) // len(old))
        return self._lines(zip(*(columns.get(name, blank) for name in new), strict=True), len(new))


class _Pieces(list[bytes]):
    """A file that copies nothing."""

    def write(self, data: bytes) -> int:
        self.append(data)
        return len(data)

    def flush(self) -> None:
        pass


def _without_empty_text(series: polars.Series) -> polars.Series:
    """Polars writes "" for empty text, and nothing for null."""
    if series.dtype == pl.String and (empty := series == "").any():
        return series.set(empty, None)
    return series


def _defused(value: Any) -> str:
    """Text that a spreadsheet would run gets a leading apostrophe. Numbers stay numbers."""
    text = cell_text(value)
    risky = _FORMULA.match(text) and not _NUMBER.fullmatch(text) and not isinstance(value, float)
    return f"'{text}" if risky else text
