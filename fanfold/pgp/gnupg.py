"""Runs `gpg` on a keyring of our own. The user's keyring, agent and options are never touched."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from fanfold.engine.errors import SinkError, SourceError, UsageError
from fanfold.engine.staging import PrivateFolder
from fanfold.pgp.janitor import janitor
from fanfold.remote.base import pieces
from fanfold.remote.urls import check_local

#: A key's file, or its content.
type Key = str | bytes | os.PathLike[str]

_SHORT = 2 << 20  # bytes of a message whose plain text may wait in memory for the integrity check
_HELD = 16 << 20  # and the most bytes of that text
_NO_SECRET_KEY = 17  # gpg's code for that error
#: gpg's words for a signature that it can't vouch for, and for anything else that is wrong.
_UNCHECKED = {"ERRSIG", "EXPSIG", "EXPKEYSIG", "REVKEYSIG"}
_WRONG = {"BADSIG", "ERROR", "NODATA", "UNEXPECTED", "DECRYPTION_FAILED", "BADMDC", "BADARMOR"}
_OPTIONS = (
    *("--batch", "--no-tty", "--no-options", "--status-fd=2", "--trust-model=always"),
    *("--disable-dirmngr", "--no-auto-check-trustdb", "--no-random-seed-file"),
)


@dataclass(frozen=True)
class Keyring:
    """A private folder of keys."""

    home: Path

    @staticmethod
    @contextmanager
    def new() -> Iterator[Keyring]:
        """An empty keyring. Its agent, if one starts, ends with it."""
        if shutil.which("gpg") is None:
            raise UsageError(
                "PGP needs GnuPG 2.2 or newer, and there is no gpg on the PATH. Install it, as "
                "with: apt install gnupg"
            )
        with janitor() as watch:
            # Not in temp_dir, as the path of the agent's socket must be short.
            folder = PrivateFolder(Path(tempfile.gettempdir()))
            watch(folder.path.parent)
            (folder.path / "gpg-agent.conf").write_text("disable-scdaemon\n")
            try:
                yield Keyring(folder.path)
            finally:
                if (folder.path / "private-keys-v1.d").exists():
                    stop = ["gpgconf", "--homedir", str(folder.path), "--kill", "gpg-agent"]
                    subprocess.run(stop, capture_output=True)
                folder.remove()

    @contextmanager
    def _gpg(self, *arguments: str, **streams: Any) -> Iterator[tuple[Any, Callable[[], str]]]:
        """Gives the process, and a function that waits for its end and gives its messages."""
        command = ["gpg", "--homedir", str(self.home), *_OPTIONS, *arguments]
        english = os.environ | {"LC_ALL": "C"}
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(command, stderr=log, env=english, **streams)
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(AttributeError, OSError):  # so gpg goes on while Python is busy
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)

            def messages() -> str:
                process.wait()
                log.seek(0)
                return log.read().decode(errors="replace")

            with process:
                try:
                    yield process, messages
                finally:
                    process.kill()

    def add(self, key: Key, *, secret: bool = False) -> list[str]:
        """Import the keys in a file. Returns their fingerprints."""
        is_content = isinstance(key, bytes) or (isinstance(key, str) and "-----BEGIN" in key)
        check_local("A PGP key", key, "Or give the key's content.")
        name = "The key that was given" if is_content else str(key)
        with tempfile.TemporaryFile(dir=self.home) as file:
            if isinstance(key, bytes):
                file.write(key)
            elif is_content:
                file.write(str(key).encode())
            elif os.path.exists(path := os.path.expanduser(key)):
                file.write(Path(path).read_bytes())
            else:
                # A long name may be a secret key that has lost its first line.
                name = name if len(name) < 200 else "of that name"
                raise UsageError(f"There is no key file {name}. gpg --export makes one.")
            file.seek(0)
            agent = () if secret else ("--no-autostart",)
            with self._gpg(*agent, "--import", stdin=file) as (_, messages):
                lines = [line.split() for line in messages().splitlines()]
        found = [line for line in lines if line[:2] == ["[GNUPG:]", "IMPORT_OK"] and len(line) > 3]
        found = [line for line in found if int(line[2]) & 16 or not secret]
        if not found:
            kind, option = ("secret", "--export-secret-keys") if secret else ("public", "--export")
            raise UsageError(f"{name} holds no {kind} PGP key. gpg {option} makes such a file.")
        return list(dict.fromkeys(line[3] for line in found))

    def encrypt(
        self,
        source: IO[bytes],
        target: IO[bytes] | int,
        recipients: Sequence[str],
        check: Callable[[], None],
        *,
        armor: bool = False,
    ) -> None:
        """Write the ciphertext to `target`, a real file."""
        arguments = ["--no-autostart", "--compress-level=1", *["--armor"] * armor]
        arguments += [*(f"--recipient={key}" for key in recipients), "--encrypt"]
        with self._gpg(*arguments, stdin=subprocess.PIPE, stdout=target) as (process, messages):
            with (
                suppress(BrokenPipeError),
                open(process.stdin.fileno(), "wb", closefd=False) as pipe,
            ):
                pipe.writelines(pieces(source, check))
            process.stdin.close()
            told = messages()
        if "INV_RECP" in told:
            key = told.partition("INV_RECP")[2].split()[1]
            raise UsageError(
                f"The key {key} can't encrypt: it has expired, is revoked or only signs. Ask its "
                "owner for a current one."
            )
        if process.returncode:
            raise SinkError(f"gpg could not encrypt: {_last_words(told)}")

    def decrypt(self, source: IO[bytes], name: str, passphrase: str | None) -> Generator[bytes]:
        """The plain text of a real file.

        Integrity is known only at a message's end, so a long one is decrypted twice. The first
        time leaves it compressed, which takes a fifth of the time.
        """
        run = partial(self._pass, source, name, passphrase)
        short = os.fstat(source.fileno()).st_size <= _SHORT
        held, size = [], 0
        for piece in run("--decrypt") if short else run("--unwrap", "--decrypt"):
            size += len(piece)
            if short and size <= _HELD:
                held.append(piece)
        yield from held if short and size <= _HELD else run("--decrypt")

    def _pass(
        self, source: IO[bytes], name: str, passphrase: str | None, *command: str
    ) -> Iterator[bytes]:
        os.lseek(source.fileno(), 0, os.SEEK_SET)
        secret, writer = os.pipe()
        with open(secret, "rb"):
            os.write(writer, f"{passphrase or ''}\n".encode())
            os.close(writer)
            arguments = ["--pinentry-mode=loopback", f"--passphrase-fd={secret}", *command]
            streams = {"stdin": source, "stdout": subprocess.PIPE, "pass_fds": [secret]}
            with self._gpg(*arguments, **streams) as (process, messages):
                yield from pieces(process.stdout)
                told = messages()
        if not _is_intact(told, process.returncode):
            raise SourceError(f"Could not decrypt {name}: {_why(told)}")


def _is_intact(told: str, status: int) -> bool:
    words = re.findall(r"(?m)^\[GNUPG:\] (\w+)", told)
    # gpg also "decrypts" text that stands outside the encryption, or has none.
    if "DECRYPTION_OKAY" not in words or "PLAINTEXT" in words[: words.index("BEGIN_DECRYPTION")]:
        return False
    # It fails if it lacks the signer's key, which is the usual case.
    return not status or (status > 0 and bool(_UNCHECKED & {*words}) and not _WRONG & {*words})


def _why(told: str) -> str:
    if bad := re.search(r"(?m)^\[GNUPG:\] BADSIG (\w+)", told):
        return f"its signature by the key {bad[1]} is bad, so it was changed. Ask its sender."
    if "DECRYPTION_KEY" not in told and "ENC_TO" in told:
        if "Bad passphrase" in told or "No passphrase" in told:
            return "the key's passphrase is wrong or missing."
        # GnuPG 2.2 reports only a key that failed, and later ones also that there was none.
        codes = {int(code) & 0xFFFF for code in re.findall(r"pkdecrypt_failed (\d+)", told)}
        if told.count("NO_SECKEY") >= told.count("ENC_TO") and codes <= {_NO_SECRET_KEY}:
            keys = [part.split()[0] for part in told.split("ENC_TO")[1:]]
            return f"it was encrypted for another key ({', '.join(keys)})."
    if "ENC_TO" not in told and "BEGIN_DECRYPTION" not in told:
        return "it is not an encrypted PGP message, or its start is damaged."
    return "it is damaged, cut short or was changed. Fetch it again."


def _last_words(told: str) -> str:
    lines = [line.removeprefix("gpg: ") for line in told.splitlines() if line.startswith("gpg: ")]
    return lines[-1] if lines else "gpg gave no reason"
