"""Reads a TOML file into a msgspec Struct, with errors that name the file and the key."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect

from fanfold.engine.errors import UsageError, redact
from fanfold.engine.schema import suggest


class Section(msgspec.Struct, forbid_unknown_fields=True):
    """The base of a TOML table's Struct. A ValueError from `__post_init__` names the file too."""


def read_text(path: str | os.PathLike[str]) -> str:
    """A file that a person wrote, with or without a BOM, and with any line ends."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_toml[S](path: str | os.PathLike[str], kind: type[S]) -> S:
    """The file as a `kind`, whose Structs derive from `Section`."""
    text = read_text(path)
    try:
        return msgspec.toml.decode(text, type=kind)
    except msgspec.ValidationError as error:
        unknown = _unknown_keys(msgspec.toml.decode(text), inspect.type_info(kind), "")
        problem = next(unknown, None) or f"{str(error).replace('`$.', '`').rstrip('.')}."
    except (msgspec.DecodeError, ValueError) as error:  # tomllib lets int()'s own through
        problem = f"this is not valid TOML: {error}."
    except RecursionError:
        problem = "arrays and tables are nested deeper than Python's recursion limit."
    raise UsageError(redact(f"{path}: {problem}"))


def _unknown_keys(value: Any, kind: inspect.Type, place: str) -> Iterator[str]:
    if isinstance(kind, inspect.Metadata):
        yield from _unknown_keys(value, kind.type, place)
    elif isinstance(kind, inspect.UnionType):
        tables = [each for each in kind.types if isinstance(each, inspect.StructType)]
        if len(tables) < 2:  # among several, only msgspec knows which one is meant
            for each in kind.types:
                yield from _unknown_keys(value, each, place)
    elif isinstance(kind, inspect.CollectionType) and isinstance(value, list):
        for number, item in enumerate(value):
            yield from _unknown_keys(item, kind.item_type, f"{place}[{number}]")
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            yield from _unknown_keys(item, kind.value_type, f"{place}.{key}")
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key, item in value.items():
            if key in fields:
                yield from _unknown_keys(item, fields[key], f"{place}.{key}")
            elif key != kind.tag_field:
                where = f" in {place.removeprefix('.')}" if place else ""
                yield f"there is no key {key!r}{where}. {suggest(key, fields)}"
