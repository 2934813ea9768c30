"""Real servers on loopback, each in a temporary folder and on a free port.

A test whose program is missing is skipped. With FANFOLD_REQUIRE_SERVERS=1, as in CI, it fails.
"""

import getpass
import glob
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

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


def local_environment(home):
    """Variables (None to unset) under which clients use no proxy, agent or setting of the user."""
    ambient = ("AWS_", "FSSPEC_", "SSH_AUTH_SOCK", "GNUPGHOME")
    unset = [n for n in os.environ if n.startswith(ambient) or n.lower().endswith("_proxy")]
    return dict.fromkeys(unset) | {
        "HOME": str(home),
        "NO_PROXY": "*",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_DEFAULT_REGION": "us-east-1",
    }


def ssh_key(path, passphrase=""):
    """Make a key pair. Returns the public key's line."""
    options = ["-q", "-t", "ed25519", "-a", "1", "-C", "", "-N", passphrase, "-f", path]
    subprocess.run([program("ssh-keygen"), *options], check=True)
    return Path(f"{path}.pub").read_text().strip()


@contextmanager
def ssh_server():
    """OpenSSH, serving only SFTP. It lets this user in with `key`, or with `locked_key`."""
    sshd = program("sshd", "/usr/sbin")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # its privilege separation needs this
    with short_folder() as folder:
        host_key = ssh_key(folder / "host")
        keys = [ssh_key(folder / "key"), ssh_key(folder / "locked", PASSWORD)]
        (folder / "authorized").write_text("\n".join(keys))
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/authorized\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nDisableForwarding yes\n"
            "Subsystem sftp internal-sftp\nForceCommand internal-sftp\n"
        )
        with serving(
            lambda port: [sshd, "-D", "-e", "-f", folder / "config", "-p", port], listens, folder
        ) as port:
            (folder / "known").write_text(f"[127.0.0.1]:{port} {host_key}\n")
            yield SimpleNamespace(
                port=port,
                user=getpass.getuser(),
                host_key=host_key,
                key=folder / "key",
                locked_key=folder / "locked",
                known_hosts=folder / "known",
            )


@contextmanager
def s3_server():
    """Moto, with the bucket `shop`. Gives its endpoint."""
    import httpx

    with short_folder() as folder:
        variables = os.environ | local_environment(folder)
        with serving(
            lambda port: [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port],
            listens,
            folder,
            env={name: value for name, value in variables.items() if value is not None},
        ) as port:
            endpoint = f"http://127.0.0.1:{port}"
            httpx.put(f"{endpoint}/shop", trust_env=False, timeout=60).raise_for_status()
            yield endpoint


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        reply = self.server.routes.get(self.path.partition("?")[0], (404, {}, b""))
        if isinstance(reply, list):
            reply = reply.pop(0)
        status, headers, body = reply(self) if callable(reply) else reply
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = respond

    def log_message(self, *arguments):
        pass


@contextmanager
def web_server():
    """Has a `url`, the `requests` that it got, and `routes` for you to fill.

    A path's route is `(status, headers, body)`, a function of the request, or a list of replies.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.routes, server.requests = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def cutting_relay(port, limit):
    """A port that leads to `port`, and cuts a connection after `limit` bytes in one direction."""

    def pump(source, target):
        left = limit
        with suppress(OSError), source:
            while left > 0 and (data := source.recv(min(left, 1 << 16))):
                target.sendall(data)
                left -= len(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def gnupg():
    """Gives `gpg(*arguments, input=)`, on a keyring of its own, whose passphrase is PASSWORD."""
    command = program("gpg")
    with short_folder() as home:
        (home / "gpg-agent.conf").write_text("s2k-count 65536\ndisable-scdaemon\n")

        def gpg(*arguments, input=b"", passphrase=PASSWORD):
            options = ["--homedir", home, "--batch", "--disable-dirmngr", "--trust-model=always"]
            options += ["--pinentry-mode=loopback", "--passphrase", passphrase]
            done = subprocess.run([command, *options, *arguments], input=input, capture_output=True)
            assert done.returncode == 0, done.stderr
            return done.stdout

        try:
            yield gpg
        finally:
            stop_agent(home)


def stop_agent(home):
    """End the agent that gpg started for this keyring."""
    subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)
