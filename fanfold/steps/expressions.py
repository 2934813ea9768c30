"""Polars expressions in `filter` and `add_field`.

A row's answer must not depend on its neighbours. So rows are evaluated in groups whose cells have
the same types, with None as a type of its own, and an error is narrowed down to its rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice, product
from typing import TYPE_CHECKING, Any

from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch
from fanfold.engine.calls import FILTERED
from fanfold.engine.columns import Column, Repeat
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError, summary
from fanfold.engine.lazy import pl
from fanfold.engine.ledger import Ledger
from fanfold.engine.rejections import Category, Reject
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step
from fanfold.steps.base import label
from fanfold.steps.frames import column_of

if TYPE_CHECKING:
    import polars

#: The indexes of some rows (None for all), and their answers or the one verdict on them.
_Piece = tuple["polars.Series | None", "polars.Series | Reject"]
_TRIALS = 100  # of types for the columns in which rows have None


def is_expression(value: object) -> bool:
    """Tell a Polars expression without importing Polars."""
    return type(value).__module__.startswith("polars.") and isinstance(value, pl.Expr)


class _Expression(Step):
    portable = True

    def __init__(self, expression: polars.Expr, verb: str) -> None:
        self.expression, self._verb = expression, verb
        if any(map(_selects, _nodes(expression))):
            raise UsageError(f'{verb} needs each column of an expression by name: pl.col("qty").')
        if "python_udf" in str(expression):
            raise UsageError(f"Give {verb} the Python function itself, not inside an expression.")
        self.roots = tuple(dict.fromkeys(expression.meta.root_names()))
        # Polars can't always tell without the columns' types, and those come with the rows.
        self._settled = (untyped := self._row_wise(None)) is True
        refused = untyped is False
        for dtype in () if self._settled else _dtypes()[1:]:
            if answer := self._row_wise(dict.fromkeys(self.roots, dtype)):
                return
            refused |= answer is False
        if refused:
            raise self._refusal()

    def _row_wise(self, schema: Any) -> bool | None:
        meta = self.expression.meta
        try:
            one_each = meta.is_length_preserving(schema=schema) or meta.is_scalar(schema=schema)
            return meta.is_row_separable(schema=schema) and one_each
        except pl.exceptions.PolarsError:
            return None

    def _refusal(self) -> UsageError:
        return UsageError(
            f"{self._verb} takes a row-wise expression, which gives one value from each row "
            "alone. This one would change with how the rows are cut into blocks. For totals use "
            "group_by, give dates their format, or use map_batches if any batch will do."
        )

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._names = [schema.find(root, self.name) for root in self.roots]
        self._debug = context.settings.debug
        return schema

    def evaluate(self, batch: Batch, ledger: Ledger) -> tuple[Column, dict[int, Reject]]:
        """Each row's answer, and the verdicts on those that have none (their answer is None)."""
        if not self.roots:
            return Repeat(pl.select(self.expression).to_series().to_list()[0], len(batch)), {}
        given = (self.column(batch, name, ledger) for name in self._names)
        columns = [cols.packed(cols.absent_as_none(column)) for column in given]
        pieces = [
            piece
            for indexes, cells in _groups(columns)
            for piece in self._answers(dict(zip(self.roots, cells, strict=True)), indexes)
        ]
        return _joined(pieces, len(batch))

    def _answers(
        self, cells: dict[str, polars.Series], indexes: polars.Series | None
    ) -> Iterator[_Piece]:
        """Evaluate rows of one type. None is given the first type that the expression takes."""
        frame = pl.DataFrame(cells)
        blank = [name for name, series in cells.items() if series.dtype == pl.Null]
        alike = ((dtype,) * len(blank) for dtype in _dtypes())
        trials = chain(alike, product(_dtypes(), repeat=len(blank))) if blank else [()]
        errors = []
        for dtypes in islice(trials, _TRIALS):
            typed = frame.cast(dict(zip(blank, dtypes, strict=True))) if blank else frame
            if not self._settled and self._row_wise(typed.schema) is False:
                raise self._refusal()
            result = self._try(typed)
            if isinstance(result, pl.Series):
                yield indexes, result
                return
            if isinstance(error := self._try(typed.clear()), pl.Series):  # a value is at fault
                every = pl.int_range(len(frame), eager=True) if indexes is None else indexes
                yield from self._halves(typed, every, result)
                return
            errors.append(error)
        text = [name for name, dtype in frame.schema.items() if dtype == pl.String]
        hint = (
            f" Text stays text until converted: as_int({text[0]!r}), as_float or as_date."
            if text
            else ""
        )
        yield indexes, self._verdict(errors[0], hint)

    def _halves(
        self, frame: polars.DataFrame, indexes: polars.Series, error: BaseException
    ) -> Iterator[_Piece]:
        if len(frame) == 1:
            yield indexes, self._verdict(error)
            return
        middle = len(frame) // 2
        for part in slice(middle), slice(middle, None):
            result = self._try(frame[part])
            if isinstance(result, pl.Series):
                yield indexes[part], result
            else:
                yield from self._halves(frame[part], indexes[part], result)

    def _try(self, frame: polars.DataFrame) -> polars.Series | BaseException:
        try:
            result = frame.select(self.expression).to_series()
            if len(frame) == 1:  # Polars rounds a division differently when there is one row
                twice = pl.DataFrame([series.gather([0, 0]) for series in frame.iter_columns()])
                return twice.select(self.expression).to_series().head(1)
            return result if len(result) == len(frame) else result.new_from_index(0, len(frame))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            return error

    def _verdict(self, error: BaseException, hint: str = "") -> Reject:
        if self._debug:
            raise error
        # The later lines show the expression, whose constants may be secret.
        reason = summary(error).partition("\n")[0]
        return Reject(f"{reason.rstrip('.')}.{hint}" if hint else reason, Category.SCRIPT_ERROR)


class ExpressionField(_Expression):
    """`add_field` with an expression."""

    def __init__(self, target: str, expression: polars.Expr) -> None:
        super().__init__(expression, "add_field")
        self.target, self.label = target, f"add_field({target})"

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.target = schema.target(self.target)
        return super().bind(schema, context).plus(self.target)

    def describe(self, schema: Schema) -> About:
        result = ["call", *(["col", name] for name in self._names)]
        return {"op": "set", "values": {self.target: result}}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        column, verdicts = self.evaluate(batch, ledger)
        return ledger.sift(self.name, batch, verdicts, batch.put({self.target: column}, exact=True))


class ExpressionFilter(_Expression):
    """`filter` with an expression. A row whose answer is null does not pass."""

    def __init__(self, expression: polars.Expr) -> None:
        super().__init__(expression, "filter")
        self.label = label("filter", self.roots)

    def describe(self, schema: Schema) -> About:
        return {"op": "set", "keep": ["call", *(["col", name] for name in self._names)]}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        column, verdicts = self.evaluate(batch, ledger)
        flags = cols.exact_series(column)
        if flags is None or (flags.dtype != pl.Boolean and flags.null_count() < len(flags)):
            raise UsageError(
                f'{self.name} needs an expression that is true or false, as pl.col("qty") > 2 is.'
            )
        keep = flags.fill_null(False) if flags.dtype == pl.Boolean else flags.is_not_null()
        if verdicts:
            keep = keep.filter(~pl.int_range(len(batch), eager=True).is_in(list(verdicts)))
        return ledger.drop(self.name, ledger.sift(self.name, batch, verdicts), keep, FILTERED)


def _dtypes() -> list[Any]:
    plain = [pl.Null, pl.String, pl.Int64, pl.Float64, pl.Boolean, pl.Date, pl.Datetime("us")]
    return [*plain, pl.List(pl.String), pl.List(pl.Int64)]


def _nodes(expression: polars.Expr) -> Iterator[polars.Expr]:
    waiting = [expression]
    while waiting:
        yield (node := waiting.pop())
        waiting += [] if _selects(node) else node.meta.pop()


def _selects(node: polars.Expr) -> bool:
    """Whether it picks columns by type, place or pattern, which may differ between batches."""
    return node.meta.is_column_selection() and not node.meta.is_column()


def _kind(cell: Any) -> object:
    """Equal for cells that one series holds, each as it would alone."""
    kind = type(cell)
    if cell is None or kind in (float, bool) or (kind is str and cell.isascii()):
        return kind
    if kind is int and abs(cell) < 1 << 63:
        return kind
    if kind is Decimal and cell.is_finite() and len(str(cell)) < 20:
        return kind, cell.as_tuple().exponent
    return kind, str(cols.to_series([cell]).dtype)


def _groups(
    columns: Sequence[Column],
) -> Iterator[tuple[polars.Series | None, list[polars.Series]]]:
    """The indexes and cells of each set of rows whose types agree."""
    kinds = [
        column.is_null() if cols.is_series(column) else pl.Series([str(_kind(c)) for c in column])
        for column in columns
        if not cols.is_series(column) or column.has_nulls()
    ]
    if not kinds:
        yield None, list(map(cols.to_series, columns))
        return
    keys = cols.side_by_side(kinds)
    for part in keys.with_row_index().partition_by(keys.columns):
        chosen = cols.Selection(indexes := part["index"], mask=False)
        cells = [cols.to_series(chosen.of(column)) for column in columns]
        yield indexes, [pl.Series([None] * len(s)) if s.has_nulls() else s for s in cells]


def _joined(pieces: list[_Piece], length: int) -> tuple[Column, dict[int, Reject]]:
    verdicts: dict[int, Reject] = {}
    parts: list[Column] = []
    for indexes, answer in pieces:
        if isinstance(answer, Reject):
            failed = range(length) if indexes is None else indexes.to_list()
            verdicts |= dict.fromkeys(failed, answer)
            parts.append(Repeat(None, len(failed)))
        else:
            parts.append(column_of(answer))
    if len(pieces) == 1:
        return parts[0], verdicts
    places = pl.concat([indexes for indexes, _ in pieces if indexes is not None]).arg_sort()
    return cols.Selection(places, mask=False).of(cols.concat(parts)), verdicts
