"""A missing extra gives a command that installs it, however Fanfold itself was installed."""

import re
import shlex
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement

import fanfold as ff
from fanfold.engine.errors import need
from tests.support import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
SOURCE = "".join(path.read_text() for path in (ROOT / "fanfold").rglob("*.py"))
NEEDED = sorted(set(re.findall(r'need\("[\w.]+", "(\w+)"\)', SOURCE)))


def packages(extra):
    for wanted in map(Requirement, EXTRAS[extra]):
        if wanted.name == "fanfold":
            yield from (name for other in wanted.extras for name in packages(other))
        else:
            yield wanted.name


def test_each_extra_is_asked_for_somewhere():
    assert set(NEEDED) == {name for name in EXTRAS if EXTRAS[name]} - {"all", "dev"}


@pytest.mark.parametrize("extra", NEEDED)
def test_the_command_names_the_extra_s_packages(extra):
    with pytest.raises(ff.UsageError) as caught:
        need("not_installed", extra)
    words = shlex.split(str(caught.value).partition("Run: pip install ")[2])
    assert {Requirement(word).name for word in words} == set(packages(extra))


def test_a_clone_that_was_never_installed(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(metadata.PackageNotFoundError):
        metadata.requires("fanfold")
    with pytest.raises(ff.UsageError, match=r'folder, run: pip install "\.\[sql\]"'):
        need("not_installed", "sql")
