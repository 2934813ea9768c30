"""Each public name loads, is known to type checkers, and is in the docs, as is each command."""

import ast
import inspect
import re

import pytest

import fanfold as ff
from fanfold.cli import COMMANDS
from tests.support import ROOT

MANUAL = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("module", [ff, ff.sinks], ids=lambda module: module.__name__)
def test_lazy_names_are_those_that_a_type_checker_sees(module):
    nodes = ast.walk(ast.parse(inspect.getsource(module)))
    declared = {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname}
    assert declared == set(module.__all__)
    assert all(getattr(module, name) is not None for name in declared)


def test_the_docs_name_everything():
    methods = [name for name in dir(ff.Pipeline) if not name.startswith("_")]
    names = [*ff.__all__, *ff.sinks.__all__, *methods, *(f"fanfold {name}" for name in COMMANDS)]
    assert not [name for name in names if not re.search(rf"(`|\.|^){name}\b", MANUAL, re.MULTILINE)]
