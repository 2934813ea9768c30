"""A database as the user names it: by a URL, or by a SQLAlchemy engine or connection."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fanfold.engine.errors import Error, SourceError, UsageError, need

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, Engine

type Address = str | URL | Engine | Connection


class Database:
    """Opens nothing until `connect`."""

    def __init__(self, address: Address) -> None:
        sa = need("sqlalchemy", "sql")
        #: The caller's own connection, which is never closed here.
        self.held: Connection | None = address if isinstance(address, sa.Connection) else None
        self._engine: Engine | None = getattr(address, "engine", None)
        self.url = self._engine.url if self._engine else parse_url(address)
        self.backend = self.url.get_backend_name()
        shown = self.url.set(drivername=self.backend, query={})
        self.name = shown.render_as_string(hide_password=True)

    @property
    def file(self) -> str | None:
        """The path of an SQLite database that is a plain file."""
        path = self.url.database or ":memory:"
        plain = self.backend == "sqlite" and path != ":memory:" and "uri" not in self.url.query
        return path if plain else None

    @property
    def missing(self) -> bool:
        """Whether it is an SQLite file that does not exist, which connecting would make."""
        return self.file is not None and not os.path.exists(self.file)

    def check_exists(self) -> None:
        """Refuse to read what is missing."""
        if self.missing:
            raise SourceError(f"There is no database at {os.path.abspath(str(self.file))}.")

    @property
    def key(self) -> object:
        """Equal for two ways to name one database as one user."""
        url = self.url
        if self.file:
            return os.path.realpath(self.file)
        if self.backend == "sqlite" or not url.database:
            return self._engine or url
        query = sorted(url.query.items())
        return (self.backend, url.username, url.host, url.port or 5432, url.database, *query)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """A connection. What is not committed on one that was opened here is rolled back."""
        if self.held is not None:
            yield self.held
            return
        with (self._engine or self._new_engine()).connect() as connection:
            yield connection

    def _new_engine(self) -> Engine:
        import sqlalchemy as sa

        url, options = self.url, dict[str, Any]()
        if url.drivername == "postgresql+psycopg":
            need("psycopg", "sql")
            if "connect_timeout" not in url.query and "PGCONNECT_TIMEOUT" not in os.environ:
                options["connect_timeout"] = 30
        elif self.backend == "sqlite":
            options["check_same_thread"] = False  # a source is read on the producer's thread
            if "timeout" not in url.query:
                options["timeout"] = _sqlite_timeout()
        engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=options)
        if self.backend == "sqlite":
            sa.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys=ON"))
        return engine

    @contextmanager
    def blamed(self, kind: type[Error], what: str) -> Iterator[None]:
        """Report the database's own words, without SQLAlchemy's copy of the parameters."""
        try:
            yield
        except Exception as error:
            if not type(error).__module__.startswith(("sqlalchemy", "sqlite3", "psycopg")):
                raise
            raise kind(f"{what}: {str(getattr(error, 'orig', None) or error).strip()}") from None


def _sqlite_timeout() -> float:
    """Seconds to wait for another writer. The default is short, as Ctrl-C can't end this wait."""
    text = os.environ.get("FANFOLD_SQLITE_TIMEOUT") or "5"
    if not text.isdecimal():
        raise UsageError(f"FANFOLD_SQLITE_TIMEOUT is a whole number of seconds, not {text!r}.")
    return min(int(text), 86_400)


def parse_url(address: object) -> URL:
    """A URL for SQLAlchemy. PostgreSQL's driver is psycopg unless the URL names another."""
    sa = need("sqlalchemy", "sql")
    try:
        url: URL | None = sa.make_url(address)
    except sa.exc.ArgumentError, ValueError:
        url = None
    # SQLAlchemy ends a password at its first @, and would show the rest as a host or a database.
    torn = isinstance(address, str) and re.match(r"[^:]*://[^:/]*:[^@]*@[^=]*@", address)
    if url is None or torn or "@" in (url.host or ""):  # the text is not shown, for that reason
        raise UsageError(
            "That is no database URL. Give one such as sqlite:///shop.db or "
            "postgresql://user:password@host/shop (write an @ in a password as %40), "
            "or a SQLAlchemy engine or connection."
        )
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    return url


def quote(*parts: str | None) -> str:
    """A name as an SQL identifier, whatever is in it.

    >>> print(quote("sales", 'a"; drop'))
    "sales"."a""; drop"
    """
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts if part is not None)


def quote_in_query(*parts: str | None) -> str:
    """The same for `sqlalchemy.text`, which would take a colon for the start of a parameter."""
    return quote(*parts).replace(":", "\\:")
