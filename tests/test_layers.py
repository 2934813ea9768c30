"""Which package may import which, and what a start may load."""

import ast

import pytest

from tests.support import ROOT, python

# A package or module may import itself and those of a lower rank. Each must be listed.
TOOLS = {"ingest", "jobs", "bench", "testing"}  # they use the public names, and one another
RANKS = [
    {"engine"},
    {"databases", "remote", "configuration", "loading"},
    {"steps", "sources", "sinks"},
    {"formats", "lineage", "pgp"},
    {"pipeline"},
    {"reading", "connecting"},
    {"__init__"},
    TOOLS,
    {"cli"},
    {"__main__"},
]
RANK = {name: rank for rank, names in enumerate(RANKS) for name in names}
PACKAGE = ROOT / "fanfold"


def imports(code):
    """The dotted names that a module imports: in functions, and for its annotations too."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Use absolute imports."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def allowed(own, name):
    package, other, *_ = [*name.split("."), ""]
    if package != "fanfold" or other in (own, "__version__"):
        return True
    if own == "databases" and name.startswith("fanfold.sinks.text."):  # how a value is spelled
        return True
    other = other if other in RANK else "__init__"  # a public name
    exported = own == "__init__" and other in TOOLS
    return RANK[other] < RANK[own] or {own, other} <= TOOLS or exported


def test_imports_only_go_down():
    modules = {
        path: path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for path in PACKAGE.rglob("*.py")
    }
    assert set(modules.values()) == set(RANK)
    wrong = [
        f"{path} imports {name}"
        for path, own in modules.items()
        for name in imports(path.read_text(encoding="utf-8"))
        if not allowed(own, name)
    ]
    assert not wrong


@pytest.mark.parametrize(
    ("own", "code"),
    [
        ("engine", "def f():\n    from fanfold.sinks.text import cell_text"),
        ("engine", "if TYPE_CHECKING:\n    from fanfold.steps import sort"),
        ("steps", "import fanfold as ff"),
        ("steps", "from fanfold import sources"),
        ("pipeline", "from fanfold import csv"),
        ("loading", "import fanfold.jobs"),
        ("jobs", "from fanfold.cli import main"),
    ],
)
def test_a_wrong_import_is_noticed(own, code):
    assert not all(allowed(own, name) for name in imports(code))


@pytest.mark.parametrize("code", ["", "ff.rows([{'a': 1}]).add_step(dict).to_list()"])
def test_heavy_libraries_load_only_when_used(code):
    result = python("-c", f"import sys, fanfold as ff\n{code}\nprint(*sys.modules)")
    assert result.returncode == 0, result.stderr
    assert not {"polars", "anyio", "tqdm", "cloudpickle"} & set(result.stdout.split())
