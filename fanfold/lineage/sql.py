"""The expressions of a raw plan, said in DuckDB's SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fanfold.engine.step import INSIDE

_RESERVED = frozenset(
    """all analyse analyze and anti any array as asc asof asymmetric at authorization binary both
    by case cast check collate collation column columns concurrently constraint create cross
    default deferrable desc describe distinct do else end except false fetch for foreign freeze
    from full generated glob group having ilike in initially inner intersect into is isnull
    join lambda lateral leading left like limit map natural not notnull null offset on only or
    order outer overlaps pivot pivot_longer pivot_wider placing positional primary qualify
    references returning right select semi show similar some struct summarize symmetric table
    tablesample then to trailing true try_cast tuple union unique unpack unpivot using variadic
    verbose when where window with""".split()  # noqa: SIM905
)
TYPES = {"str": "VARCHAR", "int": "BIGINT", "float": "DOUBLE", "bool": "BOOLEAN"}
TYPES |= {"Decimal": "DECIMAL(38, 10)", "date": "DATE", "datetime": "TIMESTAMP"}
_SPACES = r"[\pZ\t-\r\x1c-\x1f\x85]+"  # Python's: DuckDB's `trim` leaves tabs and line ends
STRIP = f"regexp_replace({{0}}, '^{_SPACES}|{_SPACES}$', '', 'g')"

#: By operation and number of arguments: the SQL, and its type. "=" is the first argument's.
_FORMS = {
    **{(op, 2): (f"{{0}} {op} {{1}}", "bool") for op in ("<", "<=", ">", ">=")},
    **{(op, 1): (f"{op}({{0}})", "str") for op in ("lower", "upper")},
    **{(op, 1): (f"{op}({{0}})", "int") for op in ("year", "month", "day")},
    **{(op, 1): (f"CAST({op}({{0}}) AS BIGINT)", "int") for op in ("ceil", "floor")},
    **{(op, 1): (f"{op}({{0}})", "=") for op in ("abs", "sum", "min", "max", "first", "last")},
    ("strip", 1): (STRIP, "str"),
    ("lstrip", 1): (f"regexp_replace({{0}}, '^{_SPACES}', '')", "str"),
    ("rstrip", 1): (f"regexp_replace({{0}}, '{_SPACES}$', '')", "str"),
    **{(f"{side}strip", 2): (f"{side}trim({{0}}, {{1}})", "str") for side in ("", "l", "r")},
    **{(f"as_{kind}", 1): (f"CAST({{0}} AS {sql})", kind) for kind, sql in TYPES.items()},
    ("in", 2): ("{0} IN {1}", "bool"),
    ("is", 2): ("{0} IS {1}", "bool"),
    ("filled", 1): ("{0} IS NOT NULL", "bool"),
    ("fill", 2): ("coalesce({0}, {1})", "="),
    ("neg", 1): ("0 - {0}", "="),
    ("-", 2): ("{0} - {1}", "="),
    ("+", 2): ("{0} + {1}", "="),
    ("*", 2): ("{0} * {1}", "="),
    ("/", 2): ("{0} / {1}", "float"),
    ("//", 2): ("floor({0} / {1})", "="),
    ("%", 2): ("({0} % {1} + {1}) % {1}", "="),  # Python's takes the divisor's sign
    ("**", 2): ("pow({0}, {1})", "float"),
    ("round", 1): ("CAST(round_even({0}, 0) AS BIGINT)", "int"),
    ("round", 2): ("round({0}, {1})", "="),
    ("sqrt", 1): ("sqrt({0})", "float"),
    ("isnan", 1): ("isnan({0})", "bool"),
    ("int", 1): ("CAST(trunc({0}) AS BIGINT)", "int"),
    ("float", 1): ("CAST({0} AS DOUBLE)", "float"),
    ("str", 1): ("CAST({0} AS VARCHAR)", "str"),
    ("len", 1): ("length({0})", "int"),
    ("replace", 3): ("replace({0}, {1}, {2})", "str"),
    ("startswith", 2): ("starts_with({0}, {1})", "bool"),
    ("endswith", 2): ("ends_with({0}, {1})", "bool"),
    ("search", 2): ("regexp_matches({0}, {1})", "bool"),
    ("sub", 3): ("regexp_replace({0}, {1}, {2}, 'g')", "str"),
    ("strptime", 2): ("strptime({0}, {1})", "datetime"),
    ("nullif", 2): ("nullif({0}, {1})", "="),
    ("count", 0): ("count(*)", "int"),
    ("count", 1): ("count({0})", "int"),
    ("mean", 1): ("avg({0})", "float"),
}
_ARITHMETIC = ("+", "-", "*", "/", "//", "%")
_OF_NONE = {"str": "'None'", "sum": "0", "in": "FALSE", "search": "FALSE"}


class Unsayable(Exception):
    """SQL has no sure way to say it."""


class Term(NamedTuple):
    """Some SQL, with the name of its Python type if that is known."""

    sql: str
    type: str = ""
    loose: bool = False  #: whether it needs brackets beside an operator
    null: bool = False  #: whether it may be NULL although no cell of the input is empty

    @property
    def tight(self) -> str:
        return f"({self.sql})" if self.loose else self.sql


_NULL = Term("NULL", null=True)


def quote(name: str) -> str:
    """A name as an identifier.

    >>> print(quote("qty"), quote("order"), quote('6" pipe'))
    qty "order" "6"" pipe"
    """
    plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _RESERVED
    return name if plain else '"' + name.replace('"', '""') + '"'


def label(step: dict[str, Any]) -> str:
    """A step's name, without those of the steps that it runs for."""
    return str(step["name"]).split(INSIDE, step.get("depth", 0))[-1]


def call(step: dict[str, Any], arguments: list[str]) -> str:
    """A step that SQL can't say, as a call of its function, with the file and line."""
    function = step.get("function", {})
    if (name := function.get("name", "lambda")) == "lambda":
        name = label(step).partition("(")[0]
    place = f" /* {function['at'].replace('*', '_')} */" if "at" in function else ""
    return f"{quote(name)}({', '.join(arguments)}){place}"


def reads(node: list[Any]) -> Iterator[str | None]:
    """The columns that an expression reads. None stands for what is not proved."""
    if node[0] in ("col", "unknown"):
        yield node[1] if node[0] == "col" else None
    for child in node[1:]:
        if isinstance(child, list):
            yield from reads(child)


def cell(node: list[Any], column: Callable[[str], Term | None]) -> Term:
    """An expression whose value is stored in a column."""
    term = say(node, column)
    if term.type == "list" and node[0] != "param":
        raise Unsayable
    return _double(term)


def say(node: list[Any], column: Callable[[str], Term | None]) -> Term:
    """An expression. `column` gives a column's term, or None if no row has it."""
    op, *rest = node
    if op == "col":
        found, default = column(rest[0]), say(rest[1], column) if rest[1:] else _NULL
        if found and rest[1:] and not found.type:  # only some rows may have the key
            filled = Term(f"coalesce({found.sql}, {default.sql})", null=default.null)
            return found._replace(null=True) if default == _NULL else filled
        return found or default
    if op == "lit":
        return literal(rest[0])
    if op == "param":
        return Term(":" + re.sub(r"\W+", "_", rest[0]).strip("_"), rest[1])
    if op == "if":
        return _choice(rest, column)
    if op in ("not", "bool", "and"):
        tests = [truth(one, column) for one in rest]
        return Term(f"NOT {tests[0].tight}", "bool", True) if op == "not" else _both("AND", tests)
    if op == "in" and rest[1][0] in ("tuple", "list"):
        return _among(say(rest[0], column), [say(one, column) for one in rest[1][1:]])
    args = [say(one, column) for one in rest]
    if op in ("==", "!="):
        return _equal(*args, denied=op == "!=")
    term = _applied(op, args)
    if op in ("filled", "is", "count"):
        return term
    null = args[-1].null if op == "fill" else op == "nullif" or any(arg.null for arg in args)
    if null and op in _OF_NONE:
        return Term(f"coalesce({term.sql}, {_OF_NONE[op]})", term.type)
    return term._replace(null=null)


def _equal(left: Term, right: Term, *, denied: bool) -> Term:
    """To Python, None is a value like any other."""
    _alike([left, right])
    if _NULL in (left, right):
        other = right if left == _NULL else left
        return Term(f"{other.tight} IS {'NOT ' * denied}NULL", "bool", True)
    sign = "<>" if denied else "="
    if left.null or right.null:
        sign = f"IS {'NOT ' * (not denied)}DISTINCT FROM"
    return Term(f"{left.tight} {sign} {right.tight}", "bool", True)


def _among(item: Term, options: list[Term]) -> Term:
    _alike([item, *options])
    listed = ", ".join(option.sql for option in options if option != _NULL)
    sql = f"{item.tight} IN ({listed})" if listed else "FALSE"
    if listed and item.null:
        sql = f"coalesce({sql}, FALSE)"
    return Term(sql + f" OR {item.tight} IS NULL" * (_NULL in options), "bool", True)


def _alike(terms: list[Term]) -> None:
    """Refuse text beside other values: SQL would convert one of them, and Python does not."""
    kinds = {term.type for term in terms} - {""}
    if "str" in kinds and len(kinds) > 1:
        raise Unsayable


def _double(term: Term) -> Term:
    """DuckDB takes `0.1` for a DECIMAL."""
    written = term.type == "float" and re.fullmatch(r"\(?-?[\d.]+\)?", term.sql)
    return Term(f"{term.sql}::DOUBLE", "float") if written else term


def _applied(op: str, args: list[Term]) -> Term:
    types = [arg.type for arg in args]
    first = types[0] if types else ""
    if op in ("tuple", "list") and args:
        return Term(f"({', '.join(arg.sql for arg in args)})", "list")
    if op == "array":
        return Term(f"[{', '.join(arg.sql for arg in args)}]")
    if op == "concat" or (op == "+" and "str" in types):
        return Term(" || ".join(arg.tight for arg in args), "str", True)
    if op == "map" and len(args) > 1:
        _alike(args)
        pairs = zip(args[1::2], map(_double, args[2::2]), strict=True)
        cases = " ".join(f"WHEN {old.sql} THEN {new.sql}" for old, new in pairs)
        return Term(f"CASE {args[0].tight} {cases} ELSE {args[0].sql} END", _kind(args))
    if op in ("trim", "nullif", "replace", "strptime") and first not in ("str", ""):
        return args[0]  # steps leave other values than text alone
    if op == "trim":
        return Term(STRIP.format(args[0].sql), first)
    if op == "in" and types[1] == "str":
        return Term(f"contains({args[1].sql}, {args[0].sql})", "bool")
    if op == "fill":
        _alike(args)
    if op in ("filled", "fill", "count") and first == "str":
        args[0] = Term(f"nullif({args[0].sql}, '')", "str")
    if op == "int" and not first:  # a cast alone would round
        args[0] = Term(f"CAST({args[0].sql} AS DOUBLE)")
    elif op == "int" and first not in ("float", "Decimal"):
        op = "as_int"
    if (
        (op, len(args)) not in _FORMS
        or (op in _ARITHMETIC and {"str", "list", "date", "datetime", "bool"} & {*types})
        or (op in ("str", "startswith", "endswith", "len") and {"bool", "list"} & {*types})
        or (op in ("neg", "abs") and first == "bool")
        or (op in ("str", "%", "//") and "Decimal" in types)  # its zeros, and its signs
        or (op == "is" and types[1] and first not in ("bool", ""))
        or (op == "replace" and args[1].sql == "''")
    ):
        raise Unsayable
    if types == ["int", "int"] and (exact := _whole(op, *(arg.tight for arg in args))):
        return Term(exact, "int", True)
    form, kind = _FORMS[op, len(args)]
    if op in _ARITHMETIC and "float" in types:
        kind = "float"
        if not any(arg.type == kind and _double(arg) == arg for arg in args):
            args = list(map(_double, args))
    elif op in _ARITHMETIC and kind == "=":
        kind = _same(types)
    infix = re.search(r"\} [^A]|- \{", form)
    sql = form.format(*(arg.tight if infix else arg.sql for arg in args))
    return Term(sql, first if kind == "=" else kind, not form[0].isalpha())


def _whole(op: str, left: str, right: str) -> str | None:
    """An operation on integers that DuckDB would work out on floats, and so round."""
    if op in ("//", "**") and len(left + right) > 200:  # each level repeats its operands
        raise Unsayable
    if op == "//":
        return f"({left} - {_FORMS['%', 2][0].format(left, right)}) // {right}"
    if op == "**" and right not in ("2", "3", "4"):
        raise Unsayable
    return " * ".join([left] * int(right)) if op == "**" else None


def truth(node: list[Any], column: Callable[[str], Term | None]) -> Term:
    """Whether Python takes an expression's value as true. A row that it rejects doesn't pass."""
    if node[0] in ("lit", "reject"):
        return literal(node[0] == "lit" and bool(node[1]))
    if node[0] == "if":
        test, then, otherwise = (truth(one, column) for one in node[1:])
        denied = Term(f"NOT {test.tight}", "bool", True)
        for arm, other, when, unless in (
            (then, otherwise, test, denied),
            (otherwise, then, denied, test),
        ):
            if arm.sql in ("TRUE", when.sql):
                return _both("OR", [when, other])
            if arm.sql in ("FALSE", unless.sql):
                return _both("AND", [unless, other])
        return Term(f"CASE WHEN {test.sql} THEN {then.sql} ELSE {otherwise.sql} END", "bool")
    term = say(node, column)
    if term == _NULL:
        return literal(False)
    if term.type in ("str", "int", "float", "Decimal"):
        sql = f"{term.tight} <> " + ("''" if term.type == "str" else "0")
        term = Term(sql, "bool", True, term.null)
    if term.type != "bool":
        raise Unsayable
    return Term(f"coalesce({term.sql}, FALSE)", "bool") if term.null else term


def _both(word: str, tests: list[Term]) -> Term:
    idle = "TRUE" if word == "AND" else "FALSE"
    tests = [test for test in tests if test.sql != idle] or [Term(idle, "bool")]
    parts = (test.tight if " OR " in test.sql else test.sql for test in tests)
    return tests[0] if len(tests) == 1 else Term(f" {word} ".join(parts), "bool", True)


def _choice(nodes: list[Any], column: Callable[[str], Term | None]) -> Term:
    arms = [_double(say(arm, column)) for arm in nodes[1:] if arm != ["reject"]]
    if len(arms) < 2:
        return (*arms, _NULL)[0]
    _alike(arms)
    then, otherwise = arms
    chained = otherwise.sql.startswith("CASE WHEN ") and not otherwise.loose
    rest = otherwise.sql.removeprefix("CASE ") if chained else f"ELSE {otherwise.sql} END"
    sql = f"CASE WHEN {truth(nodes[0], column).sql} THEN {then.sql} {rest}"
    return Term(sql, _kind(arms), null=then.null or otherwise.null)


def _kind(terms: list[Term]) -> str:
    return _same([term.type for term in terms if term != _NULL])


def _same(types: list[str]) -> str:
    return types[0] if len(set(types)) == 1 else ""


def literal(value: object) -> Term:
    """A plain value."""
    if value is None:
        return _NULL
    if isinstance(value, str):
        return Term("'" + value.replace("'", "''") + "'", "str")
    sql = str(value).upper()
    return Term(f"({sql})" if sql[0] == "-" else sql, type(value).__name__)
