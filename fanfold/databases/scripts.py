"""Cuts an SQL script into statements, and runs them."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from fanfold.databases.database import Database
from fanfold.engine.errors import SinkError, UsageError, brief

if TYPE_CHECKING:
    from sqlalchemy import Connection

# Neither driver tells where a statement ends, so these find the semicolons that are not quoted.
# An unclosed quote runs to the end of the script, and the database reports it.
_COMMON = r"""(?P<comment>--[^\n]*|/\*)|'[^']*'?|"[^"]*"?|[^\W\d][\w$]*|\S"""
_SQLITE = re.compile(rf"`[^`]*`?|\[[^\]]*\]?|{_COMMON}")
_POSTGRESQL = re.compile(
    r"[eE]'(?:[^'\\]|\\.|'')*+'?|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)|" + _COMMON,
    re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


class Statement(NamedTuple):
    """One statement as it is written, the line where it starts, and its first words in capitals."""

    text: str
    line: int
    words: tuple[str, ...]


def split(script: str, backend: str) -> Iterator[Statement]:
    r"""The statements of a script for "sqlite" or "postgresql".

    >>> [s.text for s in split("select ';'; -- and; then\nselect $$;$$", "postgresql")]
    ["select ';';", 'select $$;$$']
    """
    sqlite = backend == "sqlite"
    words: list[str] = []
    start = depth = blocks = 0
    line, previous = 1, ""
    for token in _tokens(script, sqlite):
        word = token[0].upper()
        if not words:
            if word == ";":
                continue
            line += script.count("\n", start, token.start())
            start = token.start()
        if word == ";" and (
            sqlite3.complete_statement(script[start : token.end()].replace("\0", " "))
            if sqlite  # only SQLite knows where a trigger ends
            else depth <= 0 and not blocks
        ):
            yield Statement(script[start : token.end()], line, tuple(words))
            words, depth, blocks = [], 0, 0
        elif len(words) < 3:
            words.append(word)
        depth += (word == "(") - (word == ")")  # a rule has statements in brackets
        if (previous, word) == ("BEGIN", "ATOMIC") and words[0] == "CREATE":
            blocks = 1
        elif word == "END" and previous in (";", "ATOMIC"):  # any other closes a CASE
            blocks = 0
        previous = word
    if words:
        yield Statement(script[start:].rstrip(), line, tuple(words))


def _tokens(script: str, sqlite: bool) -> Iterator[re.Match[str]]:
    """Words, quoted texts and signs, without the comments."""
    pattern, position = _SQLITE if sqlite else _POSTGRESQL, 0
    while token := pattern.search(script, position):
        position = token.end()
        if not token["comment"]:
            yield token
        elif token[0] == "/*":
            if (end := _comment_end(script, position, nests=not sqlite)) is None:
                if not sqlite:  # which allows it. PostgreSQL must see it, to refuse it
                    yield token
                return
            position = end


def _comment_end(script: str, position: int, nests: bool) -> int | None:
    if not nests:
        return end + 2 if (end := script.find("*/", position)) >= 0 else None
    depth = 1
    for mark in _COMMENT_MARK.finditer(script, position):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return None


def run_script(connection: Connection, script: str, name: str, *, atomic: bool = True) -> int:
    """Run a script from the file `name`, and return the number of rows that it changed.

    The text reaches the driver as it is, so `%` and `:name` mean nothing. With `atomic`, the
    script is part of the connection's transaction, which is begun if need be and which the caller
    commits: the script's own BEGIN and COMMIT are left out. Without it, the connection should be
    in autocommit mode.
    """
    database, rows = Database(connection), 0
    raw = connection.connection.driver_connection
    assert raw is not None
    if atomic and not connection.in_transaction():
        connection.begin()
    for number, statement in enumerate(split(script, database.backend), 1):
        shown = brief(" ".join(statement.text[:1000].split()))
        place = f"{name}, line {statement.line}, statement {number} ({shown})"
        first = statement.words[0]
        if atomic and first in ("BEGIN", "START", "COMMIT", "END"):
            continue
        if atomic and first in ("ROLLBACK", "ABORT") and "TO" not in statement.words:
            raise UsageError(f"{place}: the script is part of a larger transaction. Remove this.")
        if "\0" in statement.text:  # libpq would silently drop all that follows
            raise UsageError(f"{place}: this holds a NUL character. Save the file as UTF-8.")
        with database.blamed(SinkError, place), closing(raw.cursor()) as cursor:
            if atomic and database.backend == "sqlite" and not raw.in_transaction:
                cursor.execute("BEGIN IMMEDIATE")  # the driver would leave DDL outside
            cursor.execute(statement.text)
            while cursor.description and cursor.fetchmany(1000):  # SQLite works as rows are taken
                pass
            if first in ("INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE"):
                rows += max(cursor.rowcount, 0)
    return rows
