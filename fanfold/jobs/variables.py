"""`${NAME}` in an asset's file. It is kept as written, and filled in only where it is used."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from fanfold.engine.errors import UsageError, brief_cell, redact

_MARK = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_SHORTEST_SECRET = 4  # to hide a value such as "1" would only garble a message


def names(texts: Iterable[str]) -> list[str]:
    """The variables that these texts use."""
    return list(dict.fromkeys(name for text in texts for name in _MARK.findall(text) if name))


def check(texts: Iterable[str], file: object) -> None:
    """Refuse a variable that is not set."""
    for name in names(texts):
        if name not in os.environ:
            raise UsageError(
                f"{file}: the variable {name} is not set. Set it in the environment, "
                f"or write $${{{name}}} for the text itself."
            )


def expand(text: str) -> str:
    """A text with its variables' values. `$${` stands for `${`."""
    return _MARK.sub(lambda mark: os.environ[mark[1]] if mark[1] else "${", text)


def conceal(message: str, used: Iterable[str]) -> str:
    """Put `${NAME}` back for the variables in `used`, and for those named as secrets are."""
    others = os.environ.keys() - {"PWD", "OLDPWD"}  # which are folders, not passwords
    secret = {*used, *(name for name in others if brief_cell(name, "") == "***")}
    marks = {
        spelling: f"${{{name}}}"
        for name in secret
        if len(value := os.environ.get(name, "")) >= _SHORTEST_SECRET
        for spelling in (value, repr(value)[1:-1])
    }
    if marks:
        values = "|".join(map(re.escape, sorted(marks, key=len, reverse=True)))
        message = re.sub(values, lambda found: marks[found[0]], message)
    return redact(message)
