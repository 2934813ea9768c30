"""Every test and docstring example runs in an empty folder of its own."""

import io

import pytest

import fanfold as ff


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch, doctest_namespace):
    monkeypatch.chdir(tmp_path)
    doctest_namespace.update(ff=ff, io=io)
