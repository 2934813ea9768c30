"""The Ray executor. Its tests, in on_ray.py, run in a network that has only loopback."""

import importlib.util
import subprocess
import sys

import pytest

import fanfold as ff
from tests import loopback
from tests.support import ROOT, environment, numbers, python


@pytest.mark.timeout(400)
def test_on_a_cluster_of_two_nodes(tmp_path):
    if not importlib.util.find_spec("ray"):
        pytest.skip("ray is not installed")
    if reason := loopback.obstacle():
        pytest.skip(reason)
    inner = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    command = loopback.confined(*inner, f"--basetemp={tmp_path}/t", ROOT / "tests/engine/on_ray.py")
    result = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " passed" in result.stdout and " skipped" not in result.stdout


def test_ray_loads_only_when_it_is_asked_for():
    run = "ff.csv(io.BytesIO(b'a,b\\n1,2')).spread(lambda p: p, workers=1, restarts=1).go()"
    result = python("-c", f"import io, sys, fanfold as ff\n{run}\nprint(*sys.modules)")
    assert "fanfold" in result.stdout.split()
    assert not [name for name in result.stdout.split() if name.split(".")[-1] == "ray"]


def test_without_ray_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ff.UsageError, match=r"fanfold\[ray\]"):
        numbers(1).spread(lambda p: p, executor="ray").go()
