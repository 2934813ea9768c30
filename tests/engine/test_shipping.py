"""What a script, a REPL or a module gives to worker processes arrives with its meaning."""

import linecache
import logging
import os
import sqlite3
import sys
import threading
import warnings
from pathlib import Path

import msgspec
import pytest

import fanfold as ff
from tests.support import numbers, outcome, python, script

SCRIPT = """\
from __future__ import annotations
import dataclasses, decimal, enum, functools, os, sys, traceback, typing
from datetime import date
import msgspec
import fanfold as ff
import neighbour

print("the script runs")
K, MISSING = 7, object()
decimal.getcontext().prec = 5

class Node(msgspec.Struct):
    n: int
    day: date | None = None
    children: list[Node] = []

    def __post_init__(self):
        self.n = max(self.n, K)

@dataclasses.dataclass
class Dated:
    day: date

class Pair(typing.NamedTuple):
    day: date

class Colour(enum.Enum):
    RED = 1

class Counter:
    n = 0

class Odd(Exception):
    pass

msgspec.convert({"day": "2024-01-01"}, Dated)

@functools.lru_cache
def cached(n):
    return n + K

def refuses():
    try:
        return msgspec.convert({"n": "bad"}, Node)
    except msgspec.ValidationError:
        return "refused"

def look(row):
    Counter.n += 1
    return {
        "struct": msgspec.convert({"n": 1, "children": [{"n": 2, "day": "2024-03-01"}]}, Node),
        "checks": refuses(),
        "dataclass": msgspec.convert({"day": "2024-03-01"}, Dated),
        "tuple": msgspec.convert(["2024-03-01"], Pair),
        "traceback": traceback.format_stack(limit=1),
        "cached": cached(1),
        "eval": eval("K"),
        "markers": (row["own"] is MISSING, row["theirs"] is neighbour.MISSING),
        "markers back": (MISSING, neighbour.MISSING),
        "enum": (row["colour"] is Colour.RED, Colour.RED),
        "class state": Counter.n,
        "instance": type(row["counter"]),
        "decimal": decimal.Decimal(1) / 3,
        "neighbour": neighbour.double(2),
        "argv": sys.argv,
        "values": (2**70, (1, 2), {1}, b"x", "\\ud800"),
    }

row = {"own": MISSING, "theirs": neighbour.MISSING, "colour": Colour.RED, "counter": Counter()}
rows = ff.rows([row] * 3, block_size=1)
there = rows.spread(lambda p: p.add_step(look), workers=1).to_list()
assert Counter.n == 0, "the worker's class overwrote ours"
here = rows.add_step(look).to_list()
print([(key, a[key], b[key]) for a, b in zip(here, there) for key in a if a[key] != b[key]])
"""
NEIGHBOUR = """\
import logging
MISSING = object()
log = logging.getLogger("neighbour")
log.addHandler(logging.StreamHandler())

def double(n):
    log.warning("doubling")
    return n * 2
"""


def test_a_script_without_a_guard_means_the_same_in_a_worker():
    Path("elsewhere").mkdir()
    Path("elsewhere/neighbour.py").write_text(NEIGHBOUR)
    Path("elsewhere/job.py").write_text(SCRIPT)
    result = python("elsewhere/job.py", "argument")
    assert (result.stdout, result.stderr) == ("the script runs\n[]\n", "doubling\n" * 6)


ANNOTATED = """\
import dataclasses, functools, typing
from datetime import date
import msgspec
import fanfold as ff

class Tuple(typing.NamedTuple):
    day: date

class Dict(typing.TypedDict):
    day: date

class Struct(msgspec.Struct):
    day: date

class Plain:
    day: date

@dataclasses.dataclass(slots=True)
class Data(Plain):
    day: date

@dataclasses.dataclass
class Secretive:
    other: Hidden = None

    def same(self) -> Hidden:
        return self

def hidden(n: Hidden = 1, *, depth: list[Hidden] = 2) -> date.Hidden:
    return hidden(n + 1, depth=depth - 1) if depth else n

@functools.wraps(hidden)
def wrapped():
    return hidden()

def look(row: Hidden) -> Hidden:
    seen = [msgspec.convert(row, kind) for kind in (Dict, Struct, Data)]
    seen += [msgspec.convert([row["day"]], Tuple), typing.get_type_hints(Plain)]
    return {"seen": [*seen, Secretive(1).same(), wrapped(), wrapped.__name__]}

rows = ff.rows([{"day": "2024-03-01"}])
there = rows.spread(lambda p: p.add_step(look), workers=1).to_list()
assert there == rows.add_step(look).to_list(), there
"""


@pytest.mark.parametrize("future", [True, False])
def test_annotations_arrive_and_need_not_resolve(future):
    code = "from __future__ import annotations\n" * future + ANNOTATED
    Path("job.py").write_text(code)
    result = python("job.py")
    assert result.returncode == 0, result.stderr


def test_names_that_a_script_imported_and_has_not_used_yet():
    lazy = "lazy " * (sys.version_info >= (3, 15))
    code = f"""
        {lazy}import os.path
        {lazy}from math import floor
        worker = lambda p: p.add_field("n", lambda row: os.path.basename(f"a/{{floor(row['n'])}}"))
        print(ff.rows([{{"n": 1.5}}]).spread(worker, workers=1).to_list())
    """
    result = python(script(code))
    assert result.stdout == "[{'n': '1'}]\n", result.stderr


def test_a_notebooks_cell_shows_in_a_workers_traceback():
    cell = "\ndef worker(p):\n    return p.add_field('x', lambda row: 1 / row['n'])\n"
    names = {"__name__": "__main__"}
    linecache.cache["<cell 1>"] = (len(cell), None, cell.splitlines(True), "<cell 1>")
    exec(compile(cell, "<cell 1>", "exec"), names)
    with pytest.raises(ff.RowError, match='"<cell 1>", line 3.*\n *return p.add_field'):
        numbers(1).spread(names["worker"], workers=1).go()


def test_a_factory_may_set_up_logging():
    code = """
        import logging

        def worker(p):
            logging.basicConfig(level=logging.INFO)
            logging.info("after")
            return p

        ff.rows([]).spread(worker, workers=1).go()
    """
    assert python(script(code)).stderr == "INFO:root:after\n"


def test_a_repl():
    typed = (
        "import fanfold as ff\nclass Scale:\n    by = 3\n\n"
        "def worker(p):\n    return p.add_field('m', lambda row: row['n'] * Scale.by)\n\n"
        "ff.rows([{'n': 2}]).spread(worker, workers=1).to_list()\n"
    )
    assert python("-i", input=typed).stdout == "[{'n': 2, 'm': 6}]\n"


MODULE = """
    import asyncio
    print("imported")

    def worker(p):
        return p.set_field("m", 1)

    p = ff.rows([{"n": 2}]).spread(worker, workers=1).save(print)
"""


@pytest.mark.parametrize("run", ["p.go()", "asyncio.run(p.go_async())"])
def test_a_module_that_runs_while_it_is_imported(run):
    script(f"{MODULE}    {run}")
    assert python("-c", "import job", timeout=30).stdout == "imported\n{'n': 2, 'm': 1}\n"


class Holder:
    def __init__(self):
        self.lock, self.me = threading.Lock(), self


@pytest.mark.parametrize(
    "make, named",
    [
        (threading.Lock, "'thing' holds a lock"),
        (lambda: sqlite3.connect(":memory:"), "'thing' holds a Connection"),
        (lambda: {"a": [(n for n in "a")]}, "'thing' holds a generator"),
        (lambda: open("log", "w"), "'thing' holds a TextIOWrapper"),  # noqa: SIM115
        (lambda: open("log", "w+"), "'thing' holds a TextIOWrapper"),  # noqa: SIM115
        (Holder, "'thing.lock' holds a lock"),
    ],
)
def test_what_cant_be_sent_is_named_before_any_reading(make, named):
    def helper(row):
        return again(row) or thing

    def again(row):
        return helper(row)

    thing, read = make(), []
    with pytest.raises(ff.WorkerError, match=named):
        ff.rows(lambda: read.append(1)).spread(lambda p: p.add_step(helper), workers=1).go()
    assert not read
    getattr(thing, "close", list)()


def test_a_row_that_cant_travel_is_an_error_but_a_rejected_one_is_kept():
    def worker(p):
        locked = p.add_field("lock", lambda row: threading.Lock())
        return locked.add_field("x", lambda row: 1 / row["n"]).remove_field("lock")

    rows, (rejection,), _ = outcome(numbers(2).spread(worker, workers=1))
    assert rows == [{"n": 1, "x": 1.0}]
    assert (rejection["n"], "lock" in rejection["lock"]) == (0, True)
    with pytest.raises(ff.WorkerError, match="holds a lock"):
        ff.rows([{"a": threading.Lock()}]).spread(lambda p: p, workers=1).go()


def test_a_class_made_in_one_spread_reaches_the_next():
    def first(p):
        class Box:
            size = 5

        return p.add_field("box", lambda row: Box())

    def second(p):
        return p.add_field("box", lambda row: row["box"].size)

    rows = numbers(3).spread(first, workers=1).spread(second, workers=1).to_list()
    assert [row["box"] for row in rows] == [5, 5, 5]


def test_workers_prints_logging_and_settings(capsys, caplog, monkeypatch):
    def worker(p):
        print("factory", ff.worker_index(), "é")
        logging.getLogger("mine").info("%d%%", 5, extra={"order": 7})
        logging.getLogger("mine").debug("hidden")
        print("no line end", end="", file=__import__("sys").stderr)
        with pytest.raises(UserWarning):
            warnings.warn("as in the parent", stacklevel=1)
        threads = [os.environ[name] for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS")]
        return p.set_field("threads", threads)

    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with caplog.at_level(logging.INFO, "mine"), warnings.catch_warnings(action="error"):
        assert numbers(1).spread(worker, workers=1).to_list()[0]["threads"] == ["1", "3"]
    assert capsys.readouterr() == ("factory 0 é\n", "no line end")
    assert [(r.name, r.getMessage(), r.order) for r in caplog.records] == [("mine", "5%", 7)]


@pytest.mark.parametrize("options", [{}, {"frozen": True, "kw_only": True}, {"dict": True}])
def test_a_struct_is_not_initialised_again(options):
    class Price(msgspec.Struct, **options):
        cents: int
        notes: list = []

        def __post_init__(self):
            assert self.cents < 100
            msgspec.structs.force_setattr(self, "cents", self.cents * 100)
            self.notes.append("converted")
            if options.get("dict"):
                self.tax = self.cents // 10

        def __init_subclass__(cls):
            raise TypeError("it is final")

    fee = Price(cents=2)
    source = ff.rows([{"given": Price(cents=1)}])
    work = source.spread(lambda p: p.add_field("made", lambda _: [fee, Price(cents=3)]), workers=1)
    (row,) = work.to_list()
    prices = [row["given"], *row["made"]]
    assert prices == [Price(cents=n) for n in (1, 2, 3)]
    assert not options.get("dict") or [price.tax for price in prices] == [10, 20, 30]


def test_a_struct_makes_again_what_it_cannot_take_along():
    class Guarded(msgspec.Struct, dict=True):
        def __post_init__(self):
            self.lock = threading.Lock()

    held = Guarded()
    work = numbers(1).spread(lambda p: p.set_field("locked", held.lock.locked()), workers=1)
    assert work.to_list()[0]["locked"] is False


DECLARED = """
import dataclasses, functools, typing
from collections.abc import Callable
from datetime import date
import msgspec
if typing.TYPE_CHECKING:
    from nowhere import Hidden

type Count = typing.Annotated[int, msgspec.Meta(ge=0)]
type Maybe[T: (int, date) = int] = T | None
type Tree[T] = T | list[Tree[T]]
type Call[*Ts, **P] = Callable[P, tuple[*Ts]]
type Lost = Hidden

class Base[T](msgspec.Struct):
    n: T

class Struct(Base[Count]):
    day: Maybe[date] = None
    rest: list[Struct] = []

class Loose(msgspec.Struct):
    n: Hidden = None

@dataclasses.dataclass
class Data:
    n: Count
    day: Maybe[date] = None

class Box[T: Box, U: Hidden, *Ts]:
    def get(self, value: T) -> Lost:
        return value

def wrap[**P, R](function: Callable[P, R]) -> Call[R, P]:
    def call(*args: P.args, **kwargs: P.kwargs) -> Tree[R]:
        return function(*args, **kwargs)
    return call

@functools.singledispatch
def size(value):
    return 1

@size.register
def _(value: list):
    return sum(map(size, value))

def look(row):
    names = [str(each) for each in (Lost, Tree[int], Call, Base[int], Struct)]
    text = t"{row['n']!r:>4}"
    return [Box().get(1), wrap(size)([1, [2]]), Loose(1), Base(2), text.values, names]

def work(p, model):
    return p.validate(model).add_field("seen", look)

rows = ff.rows([{"n": "9007199254740993", "day": "2024-03-01"}, {"n": "-1"}, {"n": "x"}])
for model in Struct, Data:
    there, here = [], []
    spread = rows.spread(lambda p: work(p, model), workers=1)
    for p, found in (spread, there), (work(rows, model), here):
        p.save(found.append).on_rejection(lambda p: p.save(found.append)).go()
    assert sorted(map(repr, there)) == sorted(map(repr, here)), there
    assert sum("seen" in row for row in there) == 1
"""


def test_aliases_generics_and_constraints_of_a_script():
    result = python(script(DECLARED))
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(sys.version_info < (3, 15), reason="they came with Python 3.15")
def test_sentinels_frozen_dicts_and_lazy_imports():
    code = """
        lazy import xml.dom.minidom
        lazy import not_installed
        MISSING, FIXED = sentinel("MISSING"), frozendict(a=[1])

        def look(row):
            if row["n"] > 2:
                not_installed.run()
            tag = xml.dom.minidom.parseString("<a/>").firstChild.tagName
            return {"same": row["mark"] is MISSING, "mark": MISSING, "tag": tag, "key": FIXED}

        rows = ff.rows([{"n": n, "mark": MISSING} for n in (1, 2, 3)])
        p = rows.spread(lambda p: p.add_step(look), workers=1).unique("key")
        found = []
        p.save(found.append).go(max_errors=1)
        assert found == [{"same": True, "mark": MISSING, "tag": "a", "key": FIXED}], found
    """
    result = python(script(code))
    assert result.returncode == 0, result.stderr
    assert "No module named 'not_installed'" in result.stderr
