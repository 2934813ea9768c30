"""The shared runner: a function defines each answer, and a kernel gives those it is sure of."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from fanfold.engine import columns as cols
from fanfold.engine.columns import ABSENT, Column
from fanfold.engine.rejections import Reject

if TYPE_CHECKING:
    import polars

#: A kernel's answers, and a mask (with no nulls) of those that may be wrong: None if none may.
Guess: TypeAlias = "tuple[polars.Series, polars.Series | None]"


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

    The kernel may return None to leave the whole column to the function.
    """

    def plain(indexes: polars.Series | None) -> list[Any]:
        if not cols.is_series(column):
            return [absent if cell is ABSENT else function(cell) for cell in column]
        cells = (column if indexes is None else column.gather(indexes)).to_list()
        if column.dtype.is_float():  # 0.0 and -0.0 are one key
            return list(map(function, cells))
        answers = {cell: function(cell) for cell in dict.fromkeys(cells)}
        return list(map(answers.__getitem__, cells))

    return run_guess(kernel(column) if kernel and cols.is_series(column) else None, plain)


def _take_verdicts(answers: list[Any], indexes: range | list[int]) -> dict[int, Reject]:
    verdicts = {}
    if Reject in set(map(type, answers)):
        for position, answer in enumerate(answers):
            if type(answer) is Reject:
                verdicts[indexes[position]], answers[position] = answer, None
    return verdicts
