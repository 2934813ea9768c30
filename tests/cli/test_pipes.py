"""A closed pipe changes no command's status."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.jobs.support import asset
from tests.support import environment


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("jobs run . --only good", 0),
        ("jobs run .", 1),
        ("jobs run . --only nothing", 2),
        ("ingest verify a b", 1),
    ],
)
def test_the_status_outlives_the_reader(command, status):
    asset("good", "true")
    asset("bad", "false")
    with closing(sqlite3.connect("fanfold.db")) as database:
        database.executescript("create table a as select 1 n; create table b as select 2 n")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        arguments = [sys.executable, "-m", "fanfold", *command.split()]
        done = subprocess.run(arguments, env=environment(), stdout=pipe, stderr=pipe)
    assert done.returncode == status
