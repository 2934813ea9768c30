"""A table's header: the titles above it, and the names that its cells become."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fanfold.engine.errors import SourceError, UsageError
from fanfold.engine.schema import fit, spelled, suggest
from fanfold.engine.step import check_names

MOST_TITLES = 10
MOST_COLUMNS = 100_000
_NUMBER = re.compile(r"\s*[-+$€£]?\d[\d.,:/ -]*%?\s*")


def looks_like_data(cell: str) -> bool:
    """Whether a cell is a number or a date, which names seldom are."""
    return bool(_NUMBER.fullmatch(cell))


def is_blank(cells: Sequence[str]) -> bool:
    """Whether a row has nothing in it."""
    return not any(map(str.strip, cells))


def only_first_filled(cells: Sequence[str]) -> bool:
    """Whether a row has the shape of a title."""
    return not is_blank(cells[:1]) and is_blank(cells[1:])


def trimmed(cells: Sequence[str]) -> list[str]:
    """A row's cells without the spaces around them, up to the last that is filled."""
    found = [cell.strip() for cell in cells]
    while found and not found[-1]:
        found.pop()
    return found


def are_names(cells: Sequence[str]) -> bool:
    """Whether there are several cells, all filled and different, and none is a number or a date."""
    return len(set(cells) - {""}) == len(cells) > 1 and not any(map(looks_like_data, cells))


def column_names(cells: Sequence[str]) -> tuple[str, ...]:
    """A name for every cell, all different.

    >>> column_names([" qty", "qty_2", "qty", ""])
    ('qty', 'qty_2', 'qty_3', 'column_4')
    """
    wanted = [cell.strip() or f"column_{n}" for n, cell in enumerate(cells, 1)]
    taken, names = set(wanted), []
    # A name that the file gives goes before one that we make.
    made = {name for name, cell in zip(wanted, cells, strict=True) if not cell.strip()}
    suffixes = dict.fromkeys(made.intersection(map(str.strip, cells)), 1)
    own = set(suffixes)
    for name, cell in zip(wanted, cells, strict=True):
        free = name
        if name in own and cell.strip():
            own.remove(name)
            names.append(name)
            continue
        while name in suffixes and free in taken:
            suffixes[name] += 1
            free = f"{name}_{suffixes[name]}"
        suffixes.setdefault(name, 1)
        taken.add(free)
        names.append(free)
    return tuple(names)


def check_field_names(field_names: Sequence[str] | None, *, header: bool) -> tuple[str, ...] | None:
    """The `field_names=` option, checked."""
    if field_names is None:
        if not header:
            raise UsageError('header=False needs field_names=, as in field_names=["id", "qty"].')
        return None
    names = check_names("field_names=", [field_names])
    if not isinstance(field_names, str) and len(names) < len(field_names):
        raise UsageError("field_names= has a name twice. Give each field its own name.")
    return names


def union(headers: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The columns of several tables, matched by name."""
    names: tuple[str, ...] = ()
    for own in dict.fromkeys(headers):
        names = tuple(dict.fromkeys([*names, *spelled(own, names)]))
    return names


def own_fields(own: tuple[str, ...], names: tuple[str, ...]) -> dict[str, int | None]:
    """Where a table's columns stand, in the order of all tables' columns."""
    index: dict[str, int | None] = {name: n for n, name in enumerate(spelled(own, names))}
    return {name: index[name] for name in names if name in index} | index


def positions(fields: Sequence[str], names: tuple[str, ...]) -> dict[str, int | None]:
    """Where each wanted field stands among a table's names; None if it is not there."""
    index = {name: n for n, name in enumerate(names)}
    return {
        field: index[field] if field in index else index.get(fit(field, names)) for field in fields
    }


def check_header(place: str, names: tuple[str, ...], fields: Sequence[str] | None) -> None:
    """Refuse a header that has none of the wanted fields: every row would be empty."""
    if names and fields and all(at is None for at in positions(fields, names).values()):
        raise SourceError(
            f"{place}: the header has none of the names in field_names=. "
            f"{suggest(fields[0], names)} If the file has no header, set header=False."
        )
