"""Why a row did not pass."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from fanfold.engine.errors import UsageError, summary, user_traceback
from fanfold.engine.schema import suggest


class Category(StrEnum):
    """The kind of a rejection. The first three are dropped on purpose; the others failed."""

    IGNORE_ROW = "IGNORE_ROW"
    DUPLICATE = "DUPLICATE"
    REJECTION = "REJECTION"
    INVALID_FORMAT = "INVALID_FORMAT"
    MISSING_DATA = "MISSING_DATA"
    SCRIPT_ERROR = "SCRIPT_ERROR"
    RUNTIME_ERROR = "RUNTIME_ERROR"


DROPPED = frozenset({Category.IGNORE_ROW, Category.DUPLICATE, Category.REJECTION})
FAILED = frozenset(Category) - DROPPED


class Reject(NamedTuple):
    """The verdict on one row. Make one with `reject`."""

    reason: str
    category: Category = Category.REJECTION
    exception: str | None = None  #: a traceback
    raw: str | None = None  #: the text of a record that could not be read


def reject(reason: str, category: Category | str = Category.REJECTION) -> Reject:
    """Return this from a row function or a sink's `write` to reject the row.

    >>> reject("no such postcode", Category.MISSING_DATA).reason
    'no such postcode'
    """
    return Reject(str(reason), _category(category))


def invalid(reason: str, raw: str | None = None) -> Reject:
    """The verdict on a value or record that can't be read."""
    return Reject(reason, Category.INVALID_FORMAT, raw=raw)


def raised(error: Exception, names: Iterable[str] = ()) -> Reject:
    """The verdict on a row, with these keys, whose function raised."""
    reason = summary(error)
    if isinstance(error, KeyError) and error.args and isinstance(error.args[0], str):
        names = tuple(names)
        hint = "" if error.args[0] in names else suggest(error.args[0], names)
        reason += f". {hint}" if hint.startswith("Did") else ""
    return Reject(reason, Category.SCRIPT_ERROR, user_traceback(error))


def categories(only: Category | str | Iterable[Category | str] | None) -> frozenset[Category]:
    """The categories that an `only=` option names."""
    if only is None:
        return frozenset(Category)
    return frozenset(map(_category, [only] if isinstance(only, str) else only))


def _category(name: Category | str) -> Category:
    try:
        return Category[str(name).upper()]
    except KeyError:
        raise UsageError(f"{name!r} is not a category. Use: {', '.join(Category)}.") from None
