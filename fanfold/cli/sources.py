"""The flags of `fanfold run` that say how to read its sources."""

from __future__ import annotations

import argparse
from typing import Any

import fanfold as ff
from fanfold.cli.steps import names, pair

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
    "block_size": {"type": int, "metavar": "BYTES", "help": "chosen as the run goes by default"},
}
#: The flag for each of the readers' options.
OPTIONS = {name: f"--{name.replace('_', '-')}" for name in ("format", *_FLAGS)}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the flags."""
    add = parser.add_argument_group("the source's options").add_argument
    add("--format", metavar="EXT", help="such as jsonl, where no extension tells")
    add("--no-header", action="store_true", help="the first line is a row; needs --field-names")
    for name, settings in _FLAGS.items():
        add(OPTIONS[name], **settings)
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
    except (SyntaxError, ValueError, TypeError):
        return text


def read(arguments: argparse.Namespace) -> ff.Pipeline:
    """The pipeline that reads the sources."""
    options = {name: value for name in OPTIONS if (value := getattr(arguments, name)) is not None}
    options |= {"header": False} if arguments.no_header else {}
    for text in arguments.option:
        name, value = pair(text, "--option skip=2")
        options[name.replace("-", "_")] = _literal(value)
    return ff.read(arguments.sources, **options)
