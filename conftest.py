"""Every test and docstring example runs in an empty folder of its own."""

import io

import pytest

import fanfold as ff
from tests import servers


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch, doctest_namespace):
    monkeypatch.chdir(tmp_path)
    doctest_namespace.update(ff=ff, io=io)


@pytest.fixture(autouse=True)
def _keys_for_pgp_examples(request, tmp_path):
    if request.node.name.startswith("fanfold.pipeline.pgp."):
        with servers.gnupg() as gpg:
            gpg("--quick-gen-key", "reports", "future-default", passphrase="")
            (tmp_path / "public.asc").write_bytes(gpg("--armor", "--export"))
            (tmp_path / "secret.asc").write_bytes(gpg("--armor", "--export-secret-keys"))
