"""One flow as it is being reduced: its SQL so far, and where each of its columns came from."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import Any, NamedTuple

from fanfold.engine.schema import fit
from fanfold.lineage.sql import STRIP, Term, Unsayable, call, cell, literal, quote, reads, truth

type Record = dict[str, Any]  #: a step of the raw plan
type Origins = frozenset[tuple[str, str]]  #: inputs, each with a column
UNKNOWN: Origins = frozenset({("", "")})


class Column(NamedTuple):
    term: Term
    origins: Origins = frozenset()


def _spelling(names: Iterable[str]) -> dict[str, str]:
    """Columns as SQL names them. It ignores letter case, so DuckDB numbers names that clash.

    >>> _spelling(["id", "ID"])
    {'id': 'id', 'ID': 'ID_1'}
    """
    spelled, taken = {}, set()
    for name in names:
        numbered = (f"{name}_{number}" if number else name for number in count())
        spelled[name] = quote(free := next(one for one in numbered if one.lower() not in taken))
        taken.add(free.lower())
    return spelled


def _unrejected(node: list[Any]) -> tuple[list[Any], list[Any]]:
    """An expression that may reject its row, as the test that it does not, and its value then."""
    if node[0] != "if":
        return ["lit", node != ["reject"]], node
    (first, then), (second, otherwise) = map(_unrejected, node[2:])
    value = ["if", node[1], then, otherwise]
    if ["reject"] in (then, otherwise):
        value = otherwise if then == ["reject"] else then
    return first if first == second else ["if", node[1], first, second], value


class Query:
    """Steps share a SELECT until one reads what another has worked out.

    The methods that take a step are named after its `op`.
    """

    def __init__(
        self, name: str, columns: dict[str, Column], others: Origins, gone: Iterable[str] = ()
    ) -> None:
        self.inputs, self.columns = [name], columns
        self.others = others  #: whence any further columns come; empty if there are none
        self.gone = {*gone}  #: the names that are not among the `others`
        self._selects: list[str] = []
        self._order: dict[str, bool] = {}  # whether it descends, by column
        self.start(quote(name))

    def start(self, source: str) -> None:
        """Begin a SELECT of all columns."""
        self._source, self._base = source, _spelling(self.columns)
        self._where: list[Term] = []
        self.columns = {
            name: Column(column.term._replace(sql=self._base[name], loose=False), column.origins)
            for name, column in self.columns.items()
        }

    def copy(self) -> Query:
        """Another reader of an idle query's input."""
        return Query(self.inputs[0], self.columns, self.others, self.gone)

    def get(self, name: str) -> Column | None:
        """A column, unless no row has it. Reading one of the `others` makes it known."""
        if name not in self.columns and self.others and name not in self.gone:
            origins = frozenset((source, source and name) for source, _ in self.others)
            self.columns[name], self._base[name] = Column(Term(quote(name)), origins), quote(name)
        return self.columns.get(name)

    def sql(self) -> str:
        """The whole query."""
        last = [] if self._selects and self._bare and not self._order else [self._select(sort=True)]
        *earlier, main = *self._selects, *last
        named = ",\n     ".join(f"t{n} AS ({select})" for n, select in enumerate(earlier, 1))
        return f"WITH {named}\n{main}" if earlier else main

    @property
    def idle(self) -> bool:
        """Whether it gives its input as it is."""
        return self._bare and not self._selects and not self._order

    @property
    def _bare(self) -> bool:
        return not self._where and self._items() == "*"

    def _items(self) -> str:
        base, spelled = self._base, _spelling(self.columns)
        items = {
            name: sql if (sql := column.term.sql) == spelled[name] else f"{sql} AS {spelled[name]}"
            for name, column in self.columns.items()
        }
        kept = dict.fromkeys(name for name in base if spelled.get(name) == base[name])
        added = [name for name in items if name not in kept]
        gone = ", ".join(base[name] for name in base if name not in kept)
        changed = ", ".join(items[name] for name in kept if items[name] != base[name])
        star = "*" + f" EXCLUDE ({gone})" * bool(gone) + f" REPLACE ({changed})" * bool(changed)
        stars = [star]
        if self.others and {*added} - self.gone:  # they replace any of the others of their names
            names = dict.fromkeys([*base, *added])
            own = ", ".join(literal(name).sql for name in names)
            stars, added = [f"COLUMNS(lambda c: c NOT IN ({own}))"], list(items)
        star = ", ".join([*stars, *(items[name] for name in added)])
        listed = ", ".join(items.values())
        fits = self._whole and list(kept) == list(items)[: len(kept)] and len(star) <= len(listed)
        return star if self.others or (kept and fits) else listed

    _whole = True  # whether `_base` holds every column of the source

    def _select(self, *, sort: bool = False) -> str:
        tests = [t.tight if " OR " in t.sql and self._where[1:] else t.sql for t in self._where]
        where = f" WHERE {' AND '.join(tests)}" if tests else ""
        return f"SELECT {self._items()} FROM {self._source}{where}{self._order_by() * sort}"

    def _order_by(self) -> str:
        spelled = _spelling(self.columns)
        keys = (spelled.get(key, key) + " DESC" * down for key, down in self._order.items())
        return f" ORDER BY {', '.join(keys)}" if self._order else ""

    def _cell(self, name: str) -> str:
        """A column of the source, once the query is settled."""
        return self._base[name] if self.get(name) else "NULL"

    def _push(self, select: str) -> None:
        self._selects.append(select)
        self._whole = True
        self.start(f"t{len(self._selects)}")

    def _settle(self, *, sort: bool = False) -> None:
        """End this SELECT. Its order moves to the next, unless `sort` asks for it here."""
        if not self._bare or (sort and self._order):
            self._push(self._select(sort=sort))
        self._order = {} if sort else self._order

    def _ready(self, read: Iterable[str | None] = (), changed: Iterable[str] = ()) -> None:
        if self._order.keys() & {*changed}:
            self._settle(sort=True)
        elif any(
            n is None or ((c := self.get(n)) and c.term.sql != self._base.get(n)) for n in read
        ):
            self._settle()

    def fit(self, name: str) -> str:
        return name if name in self.columns else fit(name, tuple(self.columns))

    def _reads(self, step: Record, *nodes: list[Any]) -> list[str | None]:
        names = dict.fromkeys(name for node in nodes for name in reads(node))
        return [name if name is None or "function" in step else self.fit(name) for name in names]

    def _column(
        self, step: Record, node: list[Any], *, test: bool = False, empty: bool = False
    ) -> Column:
        """`empty` says that there may be no rows at all."""
        found = {n: n and self.get(n) for n in self._reads(step, node)}
        known = [column for column in found.values() if column]

        def term(name: str) -> Term | None:
            column = found.get(name if name in found else self.fit(name))
            return column.term._replace(null=column.term.null or empty) if column else None

        try:
            said = (truth if test else cell)(node, term)
        except Unsayable:
            said = Term(call(step, ["row"] if None in found else [c.term.sql for c in known]))
        start = UNKNOWN if None in found else frozenset()
        return Column(said, start.union(*(column.origins for column in known)))

    def set(self, step: Record) -> None:
        values, keep = step.get("values", {}), step.get("keep", ["lit", True])
        if "function" not in step and "only" not in step:
            values = {self.fit(name): node for name, node in values.items()}
        self._ready(self._reads(step, keep, *values.values()), values)
        parts = {name: _unrejected(node) for name, node in values.items()}
        for node in (keep, *(passes for passes, _ in parts.values())):
            test = self._column(step, node, test=True).term
            if test.sql != "TRUE" and test not in self._where:
                self._where.append(test)
        made = {name: self._column(step, node) for name, (_, node) in parts.items()}
        if lent := {name: c for name in step.get("changes", ()) if (c := self.get(name))}:
            # The function may put any of these cells into one that is a list or a dict.
            origins = UNKNOWN.union(*(column.origins for column in lent.values()))
            self.columns |= {n: Column(c.term, origins) for n, c in lent.items() if not c.term.type}
        self.columns |= made
        if step.get("only"):
            self.select({"columns": list(made)})

    def trim(self, step: Record) -> None:
        if self.others:
            self._settle(sort=True)
            self._push(f"SELECT {STRIP.format('COLUMNS(*)')} FROM {self._source}")
        else:
            self.set(step | {"values": {name: ["trim", ["col", name]] for name in self.columns}})

    def select(self, step: Record) -> None:
        names = [name for name in map(self.fit, step["columns"]) if self.get(name)]
        self._ready(changed=self.columns.keys() - names)
        self._whole = self._whole and not self.others
        self.columns, self.others = {name: self.columns[name] for name in names}, frozenset()

    def remove(self, step: Record) -> None:
        names = {name for name in map(self.fit, step["columns"]) if self.get(name)}
        self._ready(changed=names)
        self.gone |= names
        self.columns = {name: column for name, column in self.columns.items() if name not in names}

    def rename(self, step: Record) -> None:
        new = {self.fit(old): name for old, name in step["names"].items()}
        new = {old: name for old, name in new.items() if self.get(old)}
        self._ready(changed=[*new, *new.values()])
        self.gone |= {*new, *new.values()}  # a row that has a new name already is refused
        self.columns = {new.get(name, name): column for name, column in self.columns.items()}

    def sort(self, step: Record) -> None:
        if "function" in step:
            self._settle(sort=True)
        order: dict[str, bool] = {}
        for node, down in step["keys"]:
            key = self._column(step, node).term.sql if "function" in step else self.fit(node[1])
            if "function" in step or self.get(key):
                order.setdefault(key, down)
        self._order = order | {key: down for key, down in self._order.items() if key not in order}
        if "function" in step:
            self._settle(sort=True)

    def limit(self, step: Record) -> None:
        self._push(f"{self._select(sort=True)} LIMIT {step['count']}")
        self._order = {}

    def unique(self, step: Record) -> None:
        if not (names := list(map(self.fit, step["columns"]))):
            self._settle()
            return self._push(f"SELECT DISTINCT * FROM {self._source}")
        self._settle(sort=True)
        keys, n = list(map(self._cell, names)), "_n"
        while n in map(str.lower, self.columns):
            n += "n"
        rows = f"(SELECT *, row_number() OVER () AS {n} FROM {self._source})"
        winner = "min" if step["keep"] == "first" else "max"
        test = f"{n} = {winner}({n}) OVER (PARTITION BY {', '.join(keys)})"
        if all((column := self.get(name)) is None or column.term.null for name in names):
            test += " OR " + " AND ".join(f"{key} IS NULL" for key in keys)
        self._push(f"SELECT * EXCLUDE ({n}) FROM {rows} QUALIFY {test} ORDER BY {n}")

    def group(self, step: Record) -> None:
        keys = [self.fit(name) for name in step["columns"]]
        values = {name: ["col", name] for name in keys} | step["values"]
        self._ready(self._reads(step, *values.values()), self._order)
        by = ", ".join(map(self._cell, keys))
        self.columns = {
            name: self._column(step, node, empty=not keys) for name, node in values.items()
        }
        self.others, self._whole = frozenset(), False
        self._push(self._select() + f" GROUP BY {by}" * bool(keys))

    def join(self, step: Record, right: Query) -> None:
        self._settle()
        self.inputs += right.inputs
        pairs = [(self.fit(own), right.fit(theirs)) for own, theirs in step["on"]]
        on = " AND ".join(f"l.{self._cell(own)} = r.{right._cell(theirs)}" for own, theirs in pairs)
        keys = [key for own, theirs in pairs for key in (self.get(own), right.get(theirs)) if key]
        if mark := step.get("mark"):
            self._ready(changed=[mark])
            found = Term(f"EXISTS (SELECT 1 FROM {right._source} r WHERE {on})", "bool")
            self.columns[mark] = Column(found, frozenset().union(*(key.origins for key in keys)))
            self._source += " l"
            return self._push(self._select())
        items, used = ["l.*"], [theirs for _, theirs in pairs]
        if step["kind"] in ("inner", "left"):
            added = {name: column for name, column in right.columns.items() if name not in used}
            renamed = {}
            for name, column in added.items():
                new = name
                while new in self.columns or (new != name and new in added):
                    new += step["suffix"]
                renamed[right._cell(name)] = new
                # Rows whose columns are not all known may have one of this name already.
                doubt = UNKNOWN if self.others else frozenset()
                term = column.term._replace(null=column.term.null or step["kind"] == "left")
                self.columns[new] = Column(term, column.origins | doubt)
            spelled = _spelling(self.columns)
            for old, new in renamed.items():
                items.append(f"r.{old}" + f" AS {spelled[new]}" * (spelled[new] != old))
            if right.others:
                items.append(f"r.* EXCLUDE ({', '.join(right._base.values())})")
                self.others, self.gone = UNKNOWN | self.others, set()
        joined = f"{self._source} l {step['kind'].upper()} JOIN {right._source} r ON {on}"
        self._push(f"SELECT {', '.join(items)} FROM {joined}")

    def concat(self, step: Record, *parts: Query) -> None:
        self._settle(sort=True)
        for part in parts:
            for name in sorted(self.gone ^ part.gone):  # only one side can have given these
                (part if name in self.gone else self).get(name)
            theirs = {self.fit(name): name for name in part.columns}
            for name in [*self.columns, *(name for name in theirs if name not in self.columns)]:
                both = [c for c in (self.get(name), part.get(theirs.get(name, name))) if c]
                kind = both[0].term.type if both[0].term.type == both[-1].term.type else ""
                null = len(both) < 2 or any(column.term.null for column in both)
                origins = both[0].origins | both[-1].origins
                self.columns[name] = Column(Term("", kind, null=null), origins)
            self.gone = self.gone | part.gone
            self.inputs += part.inputs
            self.others |= part.others
        self._push(" UNION ALL BY NAME ".join(f"SELECT * FROM {q._source}" for q in (self, *parts)))

    def opaque(self, step: Record, *parts: Query) -> None:
        self._settle(sort=True)
        self.inputs += [name for part in parts for name in part.inputs]
        self.gone = set()
        names = [*self.columns, *step["columns"]] if step["op"] == "call" else []
        self.columns, self.others = dict.fromkeys(names, Column(Term(""), UNKNOWN)), UNKNOWN
        self._push(f"SELECT * FROM {call(step, [query._source for query in (self, *parts)])}")
