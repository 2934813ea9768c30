"""The flags of `fanfold run` for database queries and PGP."""

from __future__ import annotations

import argparse
import glob
import os
from functools import partial

import fanfold as ff
from fanfold.cli import sources


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the flags."""
    add = parser.add_argument_group("databases and PGP").add_argument
    add("--query", metavar="SQL", help="read this query; the source is a database's URL")
    add("--decrypt-with", metavar="KEY", help="a file with the secret key for the sources")
    add(
        "--passphrase-env",
        dest="passphrase",
        type=sources.secret,
        metavar="VARIABLE",
        help="holds that key's passphrase",
    )
    add(
        "--encrypt-for",
        action="append",
        metavar="KEY",
        help="a file with a public key; only OUT.pgp is written. May be repeated",
    )


def read(arguments: argparse.Namespace) -> ff.Pipeline:
    """The pipeline that reads the sources, which may be a database or encrypted."""
    given = arguments.sources
    if arguments.query is not None:
        if len(given) > 1 or arguments.decrypt_with or sources.given(arguments):
            raise ff.UsageError("--query takes one database's URL, and none of a file's options.")
        return ff.sql(given[0], arguments.query)
    if arguments.decrypt_with is None:
        return sources.read(arguments)
    options = sources.given(arguments)
    options |= {"format": "fixed_width"} if "columns" in options else {}
    files = ff.rows([{"file": path} for source in given for path in _files(source)])
    plain = files.decrypt_pgp(arguments.decrypt_with, arguments.passphrase)
    return plain.exchange(partial(ff.read, **options))


def _files(source: str) -> list[str]:
    from fanfold.remote.urls import is_url

    if is_url(source) or os.path.isfile(source):
        return [source]
    if not (found := sorted(filter(os.path.isfile, glob.glob(source, recursive=True)))):
        raise ff.SourceError(f"No file matches {source}. --decrypt-with reads files and URLs.")
    return found


def encrypted(saved: ff.Pipeline, arguments: argparse.Namespace) -> ff.Pipeline:
    """The pipeline, with its outputs encrypted if the flags ask for that."""
    if not arguments.encrypt_for:
        return saved
    from fanfold.remote.urls import is_table
    from fanfold.sinks.output import is_stream

    paths = filter(None, [*(arguments.output or ["-"]), arguments.rejects])
    if any(is_stream(path) or is_table(path) for path in paths):
        raise ff.UsageError("--encrypt-for encrypts files. Name only files in -o and --rejects.")
    return saved.encrypt_pgp(arguments.encrypt_for)
