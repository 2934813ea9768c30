"""The GraphQL types and names of datasets."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

import graphql as gql
import msgspec

from fanfold.jobs.assets import Column
from fanfold.jobs.graphql import Served
from fanfold.jobs.graphql_rows import COMPARISONS, MOST_ROWS, UNORDERED, Table

_ROWS = 100


def _scalar(name: str, kind: Any, description: str) -> gql.GraphQLScalarType:
    """A value that travels as msgspec spells it in JSON."""
    parse = partial(msgspec.convert, type=kind, strict=False)
    return gql.GraphQLScalarType(name, _plain, parse, description=description)


def _plain(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=str)


_INSTANT = _scalar("DateTime", datetime, "A date and a time, as in 2024-03-01T09:30:00.")
_SCALARS: dict[str, gql.GraphQLScalarType] = {
    "text": gql.GraphQLString,
    "bool": gql.GraphQLBoolean,
    "float": gql.GraphQLFloat,
    "int": _scalar("BigInt", int, "A whole number of 64 bits, where Int has only 32."),
    "decimal": _scalar("Decimal", Decimal, "An exact number, as text."),
    "date": _scalar("Date", date, "A date, as in 2024-03-01."),
    "datetime": _INSTANT,
    "instant": _INSTANT,
    "time": _scalar("Time", time, "A time of day, as in 09:30:00."),
    "duration": _scalar("Duration", timedelta, "A length of time, as in PT90S."),
    "bytes": _scalar("Bytes", bytes, "Bytes, in Base64."),
    "uuid": _scalar("UUID", UUID, "A UUID, as text."),
    "json": _scalar("JSON", Any, "Any JSON value."),
}
_DIRECTION = gql.GraphQLEnumType("Direction", {"ASC": False, "DESC": True})


def _test_type(scalar: gql.GraphQLScalarType) -> gql.GraphQLInputObjectType:
    tests: dict[str, Any] = {}
    if scalar.name != "JSON":
        tests = dict.fromkeys(COMPARISONS, scalar)
        tests["in"] = gql.GraphQLList(gql.GraphQLNonNull(scalar))
    if scalar is gql.GraphQLString:
        tests["contains"] = scalar
    tests["is_null"] = gql.GraphQLBoolean
    fields = {name: gql.GraphQLInputField(kind) for name, kind in tests.items()}
    return gql.GraphQLInputObjectType(f"{scalar.name}Filter", fields)


_TESTS = {scalar: _test_type(scalar) for scalar in _SCALARS.values()}
_RESERVED = ["Query", "Mutation", "Subscription", "Int", "ID", _DIRECTION.name]
_RESERVED += [each.name for pair in _TESTS.items() for each in pair]


def _field_name(name: str) -> str:
    """
    >>> [_field_name(name) for name in ("Größe (m²)", "2nd", "__id", "%")]
    ['Groe_m2', '_2nd', '_id', '_']
    """
    if re.fullmatch(r"(?!__)[A-Za-z_]\w*", name, re.ASCII):
        return name
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    joined = "_".join(re.findall(r"[A-Za-z0-9]+", plain))
    return joined if joined[:1].isalpha() and name[0] != "_" else f"_{joined}"


def _type_name(name: str) -> str:
    joined = "".join(part[:1].upper() + part[1:] for part in _field_name(name).split("_"))
    return joined if joined[:1].isalpha() else f"Dataset{joined}"


def _names(
    originals: Iterable[str],
    spell: Callable[[str], str],
    reserved: Iterable[str] = (),
    endings: tuple[str, ...] = ("",),
) -> dict[str, str]:
    """A GraphQL name for each, free with all `endings`. One that needs no change goes first."""
    names, taken = {}, set(reserved)
    for original in sorted(originals, key=lambda name: spell(name) != name):
        name = stem = spell(original)
        number = 1
        while any(name + ending in taken for ending in endings):
            number += 1
            name = f"{stem.rstrip('_')}_{number}"
        names[original] = name
        taken.update(name + ending for ending in endings)
    return names


def _description(column: Column, name: str) -> str | None:
    own = "" if name == column.name else f"The column {column.name!r}."
    return "\n".join(filter(None, (column.description, own))) or None


def _query_field(served: Served, type_name: str, start: Path) -> gql.GraphQLField:
    dataset = served.dataset
    names = _names((column.name for column in dataset.columns), _field_name)
    columns = {names[column.name]: column for column in dataset.columns}
    fields, tests, orders = {}, {}, {}
    for name, column in columns.items():
        scalar = _SCALARS[column.type or "text"]
        kind = gql.GraphQLNonNull(scalar) if column.nullable is False else scalar
        fields[name] = gql.GraphQLField(kind, description=_description(column, name))
        tests[name] = gql.GraphQLInputField(_TESTS[scalar])
        if column.type not in UNORDERED:
            orders[name] = gql.GraphQLInputField(_DIRECTION)
    arguments = {
        "where": gql.GraphQLArgument(gql.GraphQLInputObjectType(f"{type_name}Filter", tests)),
        "limit": gql.GraphQLArgument(
            gql.GraphQLNonNull(gql.GraphQLInt), _ROWS, f"At most {MOST_ROWS}."
        ),
        "offset": gql.GraphQLArgument(gql.GraphQLNonNull(gql.GraphQLInt), 0),
    }
    if orders:
        order = gql.GraphQLInputObjectType(f"{type_name}Order", orders, "Name one column in each.")
        arguments["order_by"] = gql.GraphQLArgument(gql.GraphQLList(gql.GraphQLNonNull(order)))
    description = dataset.description or None
    row = gql.GraphQLObjectType(type_name, fields, description=description)
    rows = gql.GraphQLNonNull(gql.GraphQLList(gql.GraphQLNonNull(row)))
    table = Table(served.name, dataset, start / served.folder, columns)
    return gql.GraphQLField(rows, arguments, table.resolve, description=description)


def schema_of(datasets: list[Served], start: Path) -> gql.GraphQLSchema:
    """A type and a query field for each dataset."""
    assets = sorted(served.name for served in datasets)
    fields = _names(assets, _field_name)
    types = _names(assets, _type_name, _RESERVED, ("", "Filter", "Order"))
    query = {fields[each.name]: _query_field(each, types[each.name], start) for each in datasets}
    return gql.GraphQLSchema(gql.GraphQLObjectType("Query", query))
