"""What is known of the columns before any row is read, and how a name finds its column."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from fanfold.engine.errors import ColumnError

#: What a step, a source or a sink says of itself: see `engine.describe`.
type About = dict[str, Any]


def fold(name: str) -> str:
    """A name without what can't be seen or doesn't count: case, spacing, how accents are coded."""
    return " ".join(normalize("NFC", str(name).casefold()).split())


@lru_cache(maxsize=1024)
def fit(name: str, names: tuple[str, ...]) -> str:
    """The one of `names` that `name` stands for; `name` itself if there is not just one.

    >>> fit("amount", ("id", "Amount"))
    'Amount'
    """
    if name in names:
        return name
    matches = _folded(names).get(fold(name), ())
    return matches[0] if len(matches) == 1 else name


@lru_cache(maxsize=16)
def _folded(names: tuple[str, ...]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(fold(name), []).append(name)
    return found


def spelled(own: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    """One table's names, each spelled as in the earlier tables where that is unambiguous."""
    if own == names or not names:
        return list(own)
    fitted = [fit(name, names) for name in own]
    return [new if fitted.count(new) == 1 else old for old, new in zip(own, fitted, strict=True)]


def suggest(name: object, names: Iterable[str]) -> str:
    """A sentence that names the nearest of `names`, or lists them."""
    import difflib

    folded = {fold(other): other for other in names}
    if near := difflib.get_close_matches(fold(str(name)), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    shown = ", ".join(map(repr, list(folded.values())[:20]))
    return f"There are: {shown}{', ...' if len(folded) > 20 else ''}." if folded else ""


@dataclass(frozen=True)
class Schema:
    """The columns that rows may have. If it is `open`, they may have others too."""

    names: tuple[str, ...] = ()
    open: bool = True

    def find(self, name: str, step: str) -> str:
        """The column that a step reads as `name`. Refuses one that no row can have."""
        if self.open:
            return name  # each row decides: see `Batch.get`
        found = fit(name, self.names)
        if found not in self.names:
            raise ColumnError(f"{step}: there is no column {name!r}. {suggest(name, self.names)}")
        return found

    def target(self, name: str) -> str:
        """The column that a step writes as `name`: one that exists, or a new one."""
        return fit(name, self.names)

    def plus(self, *names: str) -> Schema:
        """This schema with more columns."""
        return Schema(tuple(dict.fromkeys((*self.names, *names))), self.open)

    def opened(self) -> Schema:
        """This schema after a step that may add any column."""
        return Schema(self.names, open=True)
