"""Which package may import which, and what a start may load."""

import ast

import pytest

from tests.support import ROOT, python

# A package or module may import itself and those of a lower rank.
RANKS = [
    {"engine"},
    {"databases", "remote"},
    {"steps", "sources", "sinks"},
    {"formats", "lineage", "pgp"},
    {"pipeline"},
    {"reading", "connecting"},
    {"ingest", "jobs"},
    {"cli"},
    {"__main__"},
]
RANK = {name: rank for rank, names in enumerate(RANKS) for name in names}
TOP = RANK["ingest"]  # these use the public names, and one another
MODULES = [path.relative_to(ROOT) for path in sorted((ROOT / "fanfold").rglob("*.py"))]


def imports(node):
    """The dotted names that a module imports when it runs, in functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "Use absolute imports."
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def all_imports():
    for path in MODULES:
        for name in imports(ast.parse((ROOT / path).read_text(encoding="utf-8"))):
            yield path, name


def test_imports_only_go_down():
    wrong = []
    for path, name in all_imports():
        if name.startswith("fanfold.sinks.text."):  # how a value is spelled: it imports nothing
            continue
        own = path.parts[1].removesuffix(".py")
        package, other, *_ = [*name.split("."), ""]
        if package == "fanfold" and own != "__init__" and other not in (own, "__version__"):
            mine, theirs = RANK.get(own, TOP), RANK.get(other, TOP)
            if theirs >= mine and not theirs == mine == TOP:
                wrong.append(f"{path} imports {name}")
    assert not wrong


@pytest.mark.parametrize("code", ["", "ff.rows([{'a': 1}]).add_step(dict).to_list()"])
def test_heavy_libraries_load_only_when_used(code):
    result = python("-c", f"import sys, fanfold as ff\n{code}\nprint(*sys.modules)")
    assert result.returncode == 0, result.stderr
    assert not {"polars", "anyio", "tqdm", "cloudpickle"} & set(result.stdout.split())
