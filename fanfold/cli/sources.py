"""The flags of `fanfold run` that say how to read its sources."""

from __future__ import annotations

import argparse
import os
from typing import Any

import fanfold as ff
from fanfold.cli.steps import names, pair


def columns(text: str) -> dict[str, tuple[int, int]]:
    """The places of fixed-width cells.

    >>> columns("id=1:3,name=4:20")
    {'id': (1, 3), 'name': (4, 20)}
    """
    found = {}
    for part in names(text):
        name, _, place = part.rpartition("=")
        start, _, width = place.partition(":")
        if not (name and start.isdecimal() and width.isdecimal()) or name in found:
            raise argparse.ArgumentTypeError("give each column once, as in id=1:3,name=4:20")
        found[name] = int(start), int(width)
    return found


def sheet(text: str) -> str | int:
    """A sheet's name, or its number after #: a sheet may well be called 2024."""
    return int(text[1:]) if text[:1] == "#" and text[1:].isdecimal() else text


def command(text: str) -> list[str]:
    """A program and its arguments, split as a shell would. No shell runs it."""
    import shlex

    return shlex.split(text)


def secret(variable: str) -> str:
    """An environment variable's value. Other users can see a command's arguments."""
    if variable not in os.environ:
        raise argparse.ArgumentTypeError("it takes the name of an environment variable that is set")
    return os.environ[variable]


_FLAGS: dict[str, dict[str, Any]] = {
    "separator": {
        "type": lambda text: "\t" if text in ("\\t", "tab") else text,
        "metavar": "SIGN",
        "help": "between cells; found from the file by default",
    },
    "quote": {"metavar": "SIGN", "help": "around cells; '' for none"},
    "escape": {"metavar": "SIGN", "help": "makes the next character plain"},
    "skip": {"type": int, "metavar": "N", "help": "lines above the header"},
    "field_names": {"type": names, "metavar": "A,B", "help": "the fields to read"},
    "ragged": {"choices": ("reject", "pad", "truncate"), "help": "for rows of the wrong length"},
    "encoding": {"metavar": "NAME", "help": "such as cp1252 or utf-16; UTF-8 by default"},
    "encoding_errors": {"metavar": "NAME", "help": "such as replace"},
    "through": {"type": command, "metavar": "COMMAND", "help": "pipe the bytes through a program"},
    "sheet": {
        "type": sheet,
        "metavar": "NAME",
        "help": "of a workbook; '#2' is the second, '*' all",
    },
    "password": {"type": secret, "metavar": "VARIABLE", "help": "holds a workbook's password"},
    "path": {"metavar": "PATH", "help": "to the records in a JSON document"},
    "include_root": {"action": "store_const", "const": True, "help": "put the document in _root"},
    "schema": {"metavar": "FILE", "help": "a JSON Schema that each record must meet"},
    "columns": {"type": columns, "metavar": "A=START:WIDTH,...", "help": "read fixed-width lines"},
    "block_size": {"type": int, "metavar": "BYTES", "help": "chosen as the run goes by default"},
}
#: The flag for each of the readers' options.
OPTIONS = {name: f"--{name.replace('_', '-')}" for name in ("format", *_FLAGS)}
OPTIONS["password"] = "--password-env"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the flags."""
    add = parser.add_argument_group("the source's options").add_argument
    add("--format", metavar="EXT", help="such as jsonl, where no extension tells")
    add("--no-header", action="store_true", help="the first line is a row; needs --field-names")
    for name, settings in _FLAGS.items():
        add(OPTIONS[name], dest=name, **settings)
    add(
        "--option",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other option of the format's reader, as a Python literal or as text",
    )


def _literal(text: str) -> Any:
    import ast

    try:
        return ast.literal_eval(text)
    except SyntaxError, ValueError, TypeError:
        return text


def given(arguments: argparse.Namespace) -> dict[str, Any]:
    """The reader's options that the flags set."""
    options = {name: value for name in OPTIONS if (value := getattr(arguments, name)) is not None}
    options |= {"header": False} if arguments.no_header else {}
    for text in arguments.option:
        name, value = pair(text, "--option skip=2")
        options[name.replace("-", "_")] = _literal(value)
    return options


def read(arguments: argparse.Namespace) -> ff.Pipeline:
    """The pipeline that reads the sources."""
    options = given(arguments)
    if "columns" not in options:
        return ff.read(arguments.sources, **options)
    from inspect import signature

    from fanfold.reading import fixed_width

    for name in options.keys() - signature(fixed_width).parameters.keys():
        raise ff.UsageError(f"--columns reads fixed-width lines, which have no option {name!r}.")
    return fixed_width(arguments.sources, **options)
