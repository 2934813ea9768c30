"""Builds the pipeline that loads one file. Nothing opens until it runs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import fanfold as ff
from fanfold.databases.database import Address
from fanfold.engine.errors import UsageError
from fanfold.engine.schema import fit, fold, suggest
from fanfold.engine.step import Step
from fanfold.ingest.catalog import staging_table
from fanfold.ingest.steps import OWN, Gather, InUtc, Pick
from fanfold.ingest.storing import Records
from fanfold.ingest.targets import SOURCE, Constant, Lookup, Origin, Target, needs_all_rows
from fanfold.ingest.template import Computed, Table, Template


def check_variables(template: Template, variables: Mapping[str, Any]) -> None:
    """Refuse a variable that the template doesn't use, and the lack of one that it does."""
    wanted = template.variables
    for name in variables.keys() - wanted:
        raise UsageError(f"{template.name} uses no variable {name!r}. {suggest(name, wanted)}")
    for name in wanted:
        if name not in variables:
            raise UsageError(f"{template.name} needs a value for {name}: give --var {name}=VALUE.")


def pipeline(
    template: Template,
    file: str | os.PathLike[str],
    database: Address,
    data_set_id: int = 0,
    variables: Mapping[str, Any] | None = None,
    *,
    staged_as: int | None = None,
) -> ff.Pipeline:
    """Reads a file, converts its rows, and saves them to the template's tables and to staging.

    `staged_as` is another data set, whose staging table is to take the rows.
    """
    fields = _Fields(template, variables or {})
    targets = [fields.target(name, table) for name, table in template.tables.items()]
    typed = {column.name: column.type for column in template.columns}
    # Where nothing reads the staged values, no field that the tables ignore may fail a row.
    as_text = bool(targets) and not (typed or template.process or template.delete)
    staging = Target(
        staging_table(staged_as or data_set_id),
        {name: name for name in (*typed, *OWN)},
        typed | dict.fromkeys(OWN, "int"),
        whole=not typed,
        as_text=as_text,
    )
    required = [column.name for column in template.columns if column.required]
    needs_one = not any(target.whole for target in targets)
    steps: list[Step] = [
        Pick(
            os.fspath(file),
            fields.sources,
            required,
            data_set_id,
            headed=fields.extra,
            keep=not typed,
            needs_one=needs_one,
        ),
        *(column.conversion() for column in template.columns),
    ]
    if times := [name for name, kind in typed.items() if kind == "datetime"]:
        steps.append(InUtc(times))
    plan = template.read(file).plan
    for step in steps:
        plan = plan.then(step)
    rows = ff.Pipeline(plan).require(*required) if required else ff.Pipeline(plan)
    if needs_all_rows(targets):
        rows = ff.Pipeline(rows.plan.then(Gather()))
    return rows.save(Records(database, [*targets, staging], hidden=(*fields.extra, *OWN)))


class _Fields:
    """The columns that rows carry: the schema's, and what else the tables take from a record."""

    def __init__(self, template: Template, variables: Mapping[str, Any]) -> None:
        self._variables = variables
        self._types = {c.name: c.type for c in template.columns} | dict.fromkeys(OWN, "int")
        self._by_source = {fold(c.source): c.name for c in template.columns if c.source}
        self.sources = {c.name: c.source or c.name for c in template.columns}
        self.extra: list[str] = []

    def _carried(self, source: str) -> str:
        if (name := fit(source, tuple(self._types))) in self._types:
            return name
        if fold(source) in self._by_source:
            return self._by_source[fold(source)]
        if (name := SOURCE + source) not in self.sources:
            self.sources[name] = source
            self.extra.append(name)
        return name

    def _origin(self, spec: str | Computed) -> Origin:
        if isinstance(spec, str):
            return self._carried(spec)
        if spec.lookup is not None and spec.source is not None:
            return Lookup(spec.lookup, self._carried(spec.source), spec.required)
        return Constant(spec.value if spec.var is None else self._variables.get(spec.var))

    def target(self, name: str, table: Table) -> Target:
        """What is written to one of the template's tables."""
        origins = {column: self._origin(spec) for column, spec in (table.columns or {}).items()}
        types = {
            column: self._types[origin]
            for column, origin in origins.items()
            if isinstance(origin, str) and origin in self._types
        }
        types |= {fit(column, tuple(origins)): kind for column, kind in table.types.items()}
        return Target(name, origins, types, table.keys, table.keep_on_null, whole=not origins)
