"""Real servers on loopback, each in a temporary folder and on a free port.

A test whose program is missing is skipped. With FANFOLD_REQUIRE_SERVERS=1, as in CI, it fails.
"""

import glob
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

PASSWORD = "open-s3same"


def program(name, *folders):
    """A program's path. `folders` are globs for where a package puts it, if not on PATH."""
    more = [found for folder in folders for found in sorted(glob.glob(folder), reverse=True)]
    if found := shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), *more])):
        return found
    missing = pytest.fail if os.environ.get("FANFOLD_REQUIRE_SERVERS") else pytest.skip
    return missing(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


@contextmanager
def short_folder():
    """pytest's own folders are too long for a socket's path, and closed to other users."""
    with tempfile.TemporaryDirectory(prefix="ff-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def serving(command, ready, folder, *, stop=signal.SIGTERM, **options):
    """Run `command(port)` until the block ends. Gives the port, once `ready(port)`."""
    log = folder / "server.log"
    for _ in range(3):  # another process may take the port first
        port = free_port()
        with log.open("wb") as output:
            process = subprocess.Popen(
                [str(word) for word in command(port)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=folder,
                **options,
            )
        try:
            deadline = time.monotonic() + 90
            while process.poll() is None and time.monotonic() < deadline:
                if ready(port):
                    yield port
                    return
                time.sleep(0.05)
        finally:
            process.send_signal(stop)
            process.wait()
    raise RuntimeError(f"The server did not start:\n{log.read_text()[-3000:]}")


@contextmanager
def postgresql_server():
    """Gives the URL of a new cluster's `postgres` database."""
    import psycopg

    programs = Path(program("initdb", "/usr/lib/postgresql/*/bin")).resolve().parent
    with short_folder() as folder:
        (folder / "password").write_text(PASSWORD)
        user = {}
        if os.geteuid() == 0:  # which PostgreSQL refuses to be
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = "-D data -U fanfold -A md5 --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [programs / "initdb", *options.split()],
            cwd=folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **user,
        )

        def url(port):
            return f"postgresql://fanfold:{PASSWORD}@127.0.0.1:{port}/postgres"

        def ready(port):
            with suppress(psycopg.OperationalError), psycopg.connect(url(port), connect_timeout=5):
                return True

        def command(port):
            settings = ["-c", "fsync=off", "-c", "timezone=UTC", "-k", ""]
            return [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, *settings]

        with serving(command, ready, folder, stop=signal.SIGQUIT, **user) as port:
            yield url(port)
