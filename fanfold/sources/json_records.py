"""How JSON values become rows: `path`, arrays with a header, `field_names` and `schema`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from fanfold.engine.errors import SourceError, UsageError, brief, need
from fanfold.engine.rejections import Reject, invalid
from fanfold.engine.schema import fit, suggest
from fanfold.engine.source import Parsed
from fanfold.remote.urls import check_local
from fanfold.sources.header import check_field_names, column_names
from fanfold.sources.records import sifted

DEEP = "arrays and objects are nested deeper than Python's recursion limit"
ENCODING = 'the bytes are not text in this encoding; name the right one, as in encoding="cp1252"'


@dataclass(frozen=True)
class Rules:
    """The options that a worker needs."""

    path: tuple[str, ...]
    include_root: bool
    header: bool
    fields: tuple[str, ...] | None
    schema: str | None  #: as JSON, since a validator does not pickle
    names: tuple[str, ...] | None = None  #: from the header record

    @property
    def plain(self) -> bool:
        """Whether an object is its row."""
        return not (self.include_root or self.fields or self.schema)

    def headed(self, first: Any, place: str) -> Rules | None:
        """The rules for the records after the first, if that is a header."""
        if not self.header or type(first) is not list:
            return None
        if not first or not all(type(name) is str for name in first):
            raise SourceError(
                f"{place}: the first record, {brief(first)}, is an array but no list of names. If "
                "it is a row, set header=False and field_names=. If it holds the rows, read the "
                'file as JSON (format="json").'
            )
        return replace(self, names=column_names(first))

    def row(self, value: Any, root: Any = None) -> Any:
        """A record's row, or its verdict."""
        if isinstance(value, Reject):
            return value
        if self.schema and not (validator := _validator(self.schema)).is_valid(value):
            error = next(validator.iter_errors(value))
            place = ".".join(map(str, error.instance_path)) or "the record"
            return invalid(f"{place} breaks the schema: {error.message[:200]}", json.dumps(value))
        names = self.names if self.header else self.fields
        if type(value) is list and names:
            if len(value) < len(names) or (self.header and len(value) > len(names)):
                reason = f"expected {len(names)} values, found {len(value)}"
                return invalid(reason, json.dumps(value))
            value = dict(zip(names, value, strict=False))
        elif type(value) is not dict:
            return invalid(f"expected a JSON object, found {brief(value)}", json.dumps(value))
        if self.fields:
            keys = tuple(value)
            value = {f: value[f] if f in value else value.get(fit(f, keys)) for f in self.fields}
        return value | {"_root": root} if self.include_root else value

    def parsed(self, records: Iterable[tuple[int, Any]], root: Any = None) -> Parsed:
        """Rows from numbered values."""
        return sifted(((n, self.row(value, root)) for n, value in records), self.fields or ())

    def rows_in(self, document: Any, place: str) -> list[Any]:
        """The rows and verdicts at `path` in a whole document."""
        value = document
        for key in () if isinstance(value, Reject) else self.path:
            if type(value) is list and key.isdecimal() and int(key) < len(value):
                value = value[int(key)]
            elif type(value) is dict and key in value:
                value = value[key]
            else:
                keys = value if type(value) is dict else ()
                return [invalid(missing(key, keys), json.dumps(document))]
        records = value if type(value) is list and self.path else [value]
        rules = self.headed(records[0], place) if records and self.path else None
        return [(rules or self).row(record, document) for record in records[bool(rules) :]]


def missing(key: str, keys: Iterable[str]) -> str:
    """Why a path leads nowhere."""
    return f"path= names {key!r}, which is not there. {suggest(key, keys)}".rstrip()


def options(
    path: str | Sequence[str | int] | None,
    include_root: bool,
    header: bool,
    field_names: Sequence[str] | None,
    schema: Mapping[str, Any] | str | os.PathLike[str] | None,
) -> Rules:
    """The rules for a reader's options."""
    fields = check_field_names(field_names, header=header)
    return Rules(path_keys(path), include_root, header, fields, schema_text(schema))


def path_keys(path: str | Sequence[str | int] | None) -> tuple[str, ...]:
    """The `path=` option as keys."""
    if isinstance(path, str):
        return tuple(filter(None, path.removeprefix("$.").split(".")))
    return tuple(map(str, [path] if isinstance(path, int) else path or ()))


def schema_text(schema: Mapping[str, Any] | str | os.PathLike[str] | None) -> str | None:
    """The `schema=` option, checked."""
    if schema is None:
        return None
    need("jsonschema_rs", "schema")
    check_local("schema=", schema)
    try:
        is_path = isinstance(schema, str | os.PathLike)
        text = Path(str(schema)).read_text("utf-8-sig") if is_path else json.dumps(schema)
        _validator(text)
    except Exception as error:
        raise UsageError(f"schema= is not a JSON Schema that can be used: {error}") from None
    return text


@lru_cache(maxsize=8)
def _validator(text: str) -> Any:
    # Offline, so that a $ref never fetches a URL.
    return need("jsonschema_rs", "schema").validator_for(json.loads(text), offline=True)
