"""A raw plan, reduced to flows of `INPUTS -> TX -> OUTPUTS` and to each column's origins."""

from __future__ import annotations

import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec

from fanfold.engine.describe import datasets
from fanfold.engine.handlers import COLUMNS
from fanfold.lineage.mermaid import node_label
from fanfold.lineage.query import UNKNOWN, Column, Origins, Query, Record
from fanfold.lineage.sql import Term, quote

VERSION = 1  #: of the dataflow's JSON, and of the log
_SIMPLE = ("set", "trim", "select", "remove", "rename", "sort", "limit", "unique", "group")


class Flow(msgspec.Struct):
    """One query. An output that is another flow's input is named after its last step."""

    inputs: list[str]
    tx: str
    outputs: list[str]


class Dataflow(msgspec.Struct):
    """Where a pipeline's data comes from and goes. Print it for text."""

    flows: list[Flow] = []
    #: By output and column: `{"from": [{"input": ..., "column": ...}], "unknown": bool}`.
    columns: dict[str, dict[str, dict[str, Any]]] = {}

    def to_json(self) -> str:
        """As JSON, with the format's version."""
        return json.dumps({"version": VERSION, **msgspec.to_builtins(self)})

    def to_sql(self) -> str:
        """A view for each output, in an order that can be run."""
        views = ((quote(name), flow.tx) for flow in self.flows for name in flow.outputs)
        made = (
            tx if tx.startswith("--") else f"CREATE VIEW {name} AS\n{tx};" for name, tx in views
        )
        return "\n\n".join(dict.fromkeys(made))

    def to_mermaid(self) -> str:
        """As a Mermaid flowchart."""
        names = dict.fromkeys(name for flow in self.flows for name in flow.inputs + flow.outputs)
        ids = {name: f"d{number}" for number, name in enumerate(names)}
        lines = [f"{ids[name]}[({node_label(name)})]" for name in names]
        for number, flow in enumerate(self.flows):
            lines.append(f"tx{number}[{node_label(flow.tx)}]")
            lines += [f"{ids[name]} --> tx{number}" for name in flow.inputs]
            lines += [f"tx{number} --> {ids[name]}" for name in flow.outputs]
        return "\n  ".join(["flowchart LR", *lines])

    def __str__(self) -> str:
        parts = [
            f"{', '.join(flow.inputs)} ->\n{textwrap.indent(flow.tx, '    ')}\n"
            f"-> {', '.join(flow.outputs)}"
            for flow in self.flows
        ]
        for output, columns in self.columns.items():
            width = max(map(len, columns), default=0)
            lines = (f"  {name:{width}} <- {spelled(origin)}" for name, origin in columns.items())
            parts.append("\n".join([f"columns of {output}", *lines]))
        return "\n\n".join(parts)


def spelled(origin: dict[str, Any]) -> str:
    """One column's lineage in words."""
    inputs = groupby(origin["from"], lambda one: one["input"])
    known = [f"{name}: {', '.join(one['column'] for one in own)}" for name, own in inputs]
    return "; ".join(known + ["unknown"] * origin["unknown"]) or "no input column"


def nest(plan: list[Record], depth: int = 0) -> Iterator[tuple[Record, list[list[Record]]]]:
    """Each step at one depth, with the plans that run for it."""
    starts = [n for n, step in enumerate(plan) if step.get("depth", 0) <= depth]
    for start, stop in zip(starts, [*starts[1:], len(plan)], strict=False):
        yield plan[start], split(plan[start + 1 : stop], depth + 1)


def split(steps: list[Record], depth: int = 0) -> list[list[Record]]:
    """Steps as plans, of which a new one starts at each source and each handler."""
    plans: list[list[Record]] = []
    for step in steps:
        if not plans or (step.get("depth", 0) == depth and step["op"] in ("read", "rejections")):
            plans.append([])
        plans[-1].append(step)
    return plans


class Reduction:
    """Works out a raw plan's `dataflow`, and keeps what else OpenLineage wants to know."""

    def __init__(self, plan: list[Record]) -> None:
        self.dataflow = Dataflow()
        #: By name: the step, its dataset's description, and the columns.
        self.inputs: dict[str, tuple[Record, Record, dict[str, Column]]] = {}
        self.outputs: dict[str, tuple[Record, Record, dict[str, Column]]] = {}
        self._seen: Counter[str] = Counter()
        self.add(plan)

    def add(self, plan: list[Record]) -> None:
        """Add another pipeline's flows."""
        self._own: list[str] = []  # its inputs
        for steps in split(plan):
            self._end(self._reduce(steps, 0, _unknown("")))

    def _reduce(self, steps: list[Record], depth: int, query: Query) -> Query:
        for step, inner in nest(steps, depth):
            op = step["op"]
            if op in _SIMPLE:
                getattr(query, op)(step)
            elif op == "read":
                query = self._read(step)
            elif op == "rejections":
                query = self._rejections(step)
            elif op == "save":
                self._save(step, query)
                query = _unknown(step["name"])
            elif op == "branch":
                query = self._cut(query)
                for plan in inner:
                    self._end(self._reduce(plan, depth + 1, query.copy()))
            elif op not in ("pass", "spread"):
                parts = [self._cut(self._reduce(plan, depth + 1, _unknown(""))) for plan in inner]
                parts += map(self._later, step.get("later", ()))
                getattr(query, op if op in ("join", "concat") else "opaque")(step, *parts)
            if op not in ("pass", "spread"):
                self._last = step["name"]
        return query

    def _name(self, dataset: Record) -> str:
        """Two lists of rows, or two functions, are different even if their names are equal."""
        self._seen[name := dataset["dataset"]] += 1
        return (
            f"{name} #{self._seen[name]}" if dataset.get("local") and self._seen[name] > 1 else name
        )

    def _read(self, step: Record) -> Query:
        term = Term("", "str" if step["kind"] in ("csv", "fixed_width") else "")
        parts = datasets(step)
        names = list(map(self._name, parts))

        def origins(column: str) -> Origins:
            return frozenset((name, column) for name in names)

        columns = {n: Column(term, origins(n)) for n in step["columns"]}
        self.inputs |= {n: (step, part, columns) for n, part in zip(names, parts, strict=True)}
        self._own += names
        query = Query(names[0], columns, origins("*") if step["open"] else frozenset())
        if names[1:]:
            query.inputs = names
            query.start(f"({' UNION ALL BY NAME '.join(f'FROM {quote(n)}' for n in names)})")
        return query

    def _later(self, name: str) -> Query:
        """A pipeline of which only the source's name is known."""
        self.inputs.setdefault(name, ({}, {"local": name == "rows"}, {}))
        self._own.append(name)
        return _unknown(name)

    def _rejections(self, step: Record) -> Query:
        quoting = ("rejection_reason", "rejection_exception", "rejection_raw")  # any cell
        columns = {n: Column(Term(""), UNKNOWN if n in quoting else frozenset()) for n in COLUMNS}
        query = Query("", columns, UNKNOWN)
        query.inputs = list(self._own)
        query.start(f"rejections({', '.join(map(repr, step['only']))})")
        return query

    def _save(self, step: Record, query: Query) -> None:
        names = [self._name(sink) for sink in step["sinks"]]
        if alike := not any("steps" in sink for sink in step["sinks"]):
            self._emit(query, names)
        elif len(names) > 1:
            query = self._cut(query)
        for name, sink in zip(names, step["sinks"], strict=True):
            own = query if alike or len(names) == 1 else query.copy()
            for inner in sink.get("steps", ()):
                getattr(own, inner["op"] if inner["op"] in _SIMPLE else "opaque")(step | inner)
            if not alike:
                self._emit(own, [name])
            self.outputs[name] = step, sink, own.columns
            self._trace(name, own.columns, own.others)

    def _end(self, query: Query) -> None:
        """Rows that reach no sink are the result. Those of a sink alone are not worth a flow."""
        if not (query.idle and query.inputs == [self._last] and self._last not in self.inputs):
            name = self._name({"dataset": "result", "local": True})
            self._emit(query, [name])
            self._trace(name, query.columns, query.others)

    def _cut(self, query: Query) -> Query:
        """A query that reads the output of this one."""
        if query.idle and len(query.inputs) == 1:
            return query
        self._emit(query, [name := self._name({"dataset": self._last, "local": True})])
        return Query(name, query.columns, query.others, query.gone)

    def _emit(self, query: Query, outputs: list[str]) -> None:
        self.dataflow.flows.append(Flow([*dict.fromkeys(query.inputs)], query.sql(), outputs))

    def _trace(self, output: str, columns: dict[str, Column], others: Origins) -> None:
        traced = self.dataflow.columns.setdefault(output, {})
        every = [(name, column.origins) for name, column in columns.items()]
        for name, origins in every + [("*", others)] * bool(others):
            entry = traced.setdefault(name, {"from": [], "unknown": False})
            new = origins - UNKNOWN - {(one["input"], one["column"]) for one in entry["from"]}
            entry["from"] += [{"input": i, "column": c} for i, c in sorted(new)]
            entry["unknown"] |= origins >= UNKNOWN


def _unknown(name: str) -> Query:
    return Query(name, {}, UNKNOWN)
