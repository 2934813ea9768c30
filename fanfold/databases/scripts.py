"""Cuts an SQL script into statements, and runs them."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from fanfold.databases.database import Database
from fanfold.engine.errors import SinkError, UsageError, brief

if TYPE_CHECKING:
    from sqlalchemy import Connection

# Neither driver tells where a statement ends, so these find the semicolons that are not quoted.
# An unclosed quote runs to the end of the script, and the database reports it.
# To both databases, every character outside ASCII is a letter.
_LETTER = r"A-Za-z_\x80-\U0010ffff"
_COMMON = rf"""'[^']*'?|"[^"]*"?|[{_LETTER}][{_LETTER}0-9$]*|[^ \t-\r]"""
_SQLITE = re.compile(rf"(?P<comment>--[^\n]*|/\*|\ufeff)|`[^`]*`?|\[[^\]]*\]?|{_COMMON}")
_TO_LINE_END = r"--[^\r\n]*+"
_GOES_ON = rf"'[ \t\f]*+(?:{_TO_LINE_END})?[\r\n](?:[ \t-\r]|{_TO_LINE_END})*+'"  # on a later line
_POSTGRESQL = re.compile(
    rf"(?P<comment>{_TO_LINE_END}|/\*)|[eE]'(?:[^'\\]|\\.|''|{_GOES_ON})*+'?"
    rf"|(?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*)?\$).*?(?:(?P=tag)|\Z)|{_COMMON}",
    re.DOTALL,
)
_ROUTINE = re.compile("CREATE (?:OR REPLACE )?(?:FUNCTION|PROCEDURE) ")
_BRACKETING = re.compile(
    r"\w+(?: (?:DEFERRED|IMMEDIATE|EXCLUSIVE|WORK|TRANSACTION|ISOLATION|LEVEL|SERIALIZABLE"
    r"|REPEATABLE|READ|(?:UN)?COMMITTED|WRITE|ONLY|NOT?|DEFERRABLE|AND|CHAIN|,))*"
    r"|\w+(?: \w+)? TRANSACTION \S+"  # SQLite lets it have a name
)
_MOST_WORDS = 20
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
    tokens, start, line = _tokens(script, sqlite), 0, 1
    for first in tokens:
        if first[0] == ";":
            continue
        line, start = line + script.count("\n", start, first.start()), first.start()
        head = [first]  # up to the first semicolon, so it takes nothing of the next statement
        while len(head) < _MOST_WORDS and head[-1][0] != ";" and (token := next(tokens, None)):
            head.append(token)
        words, own = tuple(t[0].upper() for t in head if t[0] != ";"), chain(head, tokens)
        end = _sqlite_end(own, start) if sqlite else _postgresql_end(own, words)
        yield Statement(script[start:end], line, words)


def _sqlite_end(tokens: Iterator[re.Match[str]], start: int) -> int | None:
    """Only SQLite knows a trigger, which goes on past its first semicolon to an END."""
    previous, asked = "", False
    for token in tokens:
        if token[0] == ";" and (not asked or previous.upper() == "END"):
            if sqlite3.complete_statement(token.string[start : token.end()].replace("\0", " ")):
                return token.end()
            asked = True
        previous = token[0]
    return None


def _postgresql_end(tokens: Iterator[re.Match[str]], words: tuple[str, ...]) -> int | None:
    """A rule has statements in brackets, and a routine between BEGIN ATOMIC and END."""
    routine = _ROUTINE.match(" ".join(words))
    previous, depth, in_body = "", 0, False
    for token in tokens:
        word = token[0].upper()
        if word == ";" and depth <= 0 and not in_body:
            return token.end()
        depth += (word == "(") - (word == ")")
        if routine and (previous, word, depth, in_body) == ("BEGIN", "ATOMIC", 0, False):
            in_body, word = True, ";"
        elif (previous, word) == (";", "END"):  # any other END closes a CASE
            in_body = False
        previous = word
    return None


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
            if _BRACKETING.fullmatch(" ".join(statement.words)):
                continue
            raise UsageError(f"{place}: this is more than a {first}. Is a semicolon missing?")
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
