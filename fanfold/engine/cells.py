"""The shared runner: a function defines each answer, and a kernel gives those it is sure of."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fanfold.engine import columns as cols
from fanfold.engine.columns import ABSENT, Column
from fanfold.engine.lazy import pl
from fanfold.engine.rejections import Reject

if TYPE_CHECKING:
    import polars

#: A kernel's answers, and a mask (with no nulls) of those that may be wrong: None if none may.
type Guess = tuple[polars.Series, polars.Series | None]


def run_guess(
    guess: Guess | None, plain: Callable[[polars.Series | None], list[Any]]
) -> tuple[Column, dict[int, Reject]]:
    """Every row's answer, and the verdicts on those that have none (their answer is None).

    `plain(indexes)` gives the true answer, or a Reject, for those rows; `plain(None)` for all.
    """
    if guess is None:
        answers = plain(None)
        return answers, _take_verdicts(answers, range(len(answers)))
    series, unsure = guess
    if unsure is None or not unsure.any():
        return series, {}
    chosen = unsure.arg_true()
    answers, indexes = plain(chosen), chosen.to_list()
    verdicts = _take_verdicts(answers, indexes)
    return cols.patch(series, indexes, answers), verdicts


def map_cells(
    column: Column,
    function: Callable[[Any], Any],
    kernel: Callable[[polars.Series], Guess | None] | None = None,
    *,
    absent: Any = ABSENT,
) -> tuple[Column, dict[int, Reject]]:
    """Apply a pure function of one cell, which may return a Reject. An absent cell gives `absent`.

    The kernel may return None to leave the whole column to the function, which is asked only once
    for a value that a series repeats.
    """
    if not cols.is_series(column):
        answers = [absent if cell is ABSENT else function(cell) for cell in column]
        return answers, _take_verdicts(answers, range(len(answers)))
    guess = kernel(column) if kernel else None
    if guess is None:
        return _map_series(column, function)
    series, unsure = guess
    if unsure is None or not unsure.any():
        return series, {}
    chosen = unsure.arg_true()
    found, failed = _map_series(column.gather(chosen), function)
    verdicts = dict(zip(chosen.gather([*failed]).to_list(), failed.values(), strict=True))
    if cols.is_series(found) and (found.dtype == series.dtype or found.null_count() == len(found)):
        return series.clone().scatter(chosen, found.cast(series.dtype)), verdicts
    return cols.patch(series, chosen.to_list(), cols.values(found)), verdicts


def _map_series(
    series: polars.Series, function: Callable[[Any], Any]
) -> tuple[Column, dict[int, Reject]]:
    # To `unique`, 0.0 and -0.0 are one value.
    distinct = series if series.dtype.is_float() else series.unique()
    if 2 * len(distinct) > len(series):
        distinct = series
    answers = list(map(function, distinct.to_list()))
    verdicts = _take_verdicts(answers, range(len(answers)))
    if distinct is series:
        return cols.packed(answers), verdicts
    codes = series.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    if verdicts:
        failed = codes.is_in([*verdicts]).arg_true()
        reasons = map(verdicts.__getitem__, codes.gather(failed).to_list())
        verdicts = dict(zip(failed.to_list(), reasons, strict=True))
    return cols.Selection(codes, mask=False).of(cols.packed(answers)), verdicts


def _take_verdicts(answers: list[Any], indexes: range | list[int]) -> dict[int, Reject]:
    verdicts = {}
    if Reject in set(map(type, answers)):
        for position, answer in enumerate(answers):
            if type(answer) is Reject:
                verdicts[indexes[position]], answers[position] = answer, None
    return verdicts
