"""A plain row-at-a-time reference for the steps, which shares no code with them.

Each module here has `CASES`. Rows start with the keys `id`, `n`, `x`, `word` and `kind`, though a
row may lack any but `id`, and any cell may hold anything.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass


class Rejected(Exception):
    """Raised by a reference, with the category."""


@dataclass(frozen=True)
class Case:
    name: str
    add: Callable  # pipeline -> pipeline
    run: Callable  # (list of (line, row), reject(line, row, category)) -> list of (line, row)
    spreads: bool = True  # whether it may stand inside spread

    def __repr__(self):
        return self.name


def by_row(function):
    """A reference for a step that takes each row alone."""

    def run(numbered, reject):
        passed = []
        for line, row in numbered:
            try:
                passed.append((line, function(dict(row))))
            except Rejected as rejected:
                reject(line, row, rejected.args[0])
            except Exception:
                reject(line, row, "SCRIPT_ERROR")
        return passed

    return run


def by_cell(function, *names):
    """A reference for a step that changes the cells of some columns."""

    def change(row):
        return row | {name: function(row[name]) for name in names or row if name in row}

    return by_row(change)


def all_cases():
    modules = [
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    ]
    return [case for module in modules for case in module.CASES]
