"""The step that decrypts the files of file rows."""

from __future__ import annotations

import dataclasses
import os
import re
import shutil
import tempfile
from collections.abc import Generator
from contextlib import ExitStack
from typing import IO, Any

from fanfold.engine.batch import Batch
from fanfold.engine.context import Context
from fanfold.engine.errors import SourceError, UsageError, blame
from fanfold.engine.ledger import Ledger
from fanfold.pgp.files import FileStep, file_of, name_of, open_file
from fanfold.pgp.gnupg import Key, Keyring
from fanfold.remote.base import as_file


@dataclasses.dataclass(frozen=True, repr=False)
class Decrypted:
    """A file's plain text, which `open` streams from gpg and never stores."""

    file: Any
    key: Key
    passphrase: str | None
    keyring: Keyring  #: the run's, which is gone after it

    def open(self) -> IO[bytes]:
        """The plain text. Raises before any of it is given if the file is not intact."""
        return as_file(self._chunks())

    def _chunks(self) -> Generator[bytes]:
        with ExitStack() as stack:
            keyring = self.keyring
            if not keyring.home.exists():
                keyring = stack.enter_context(Keyring.new())
                keyring.add(self.key, secret=True)
            with blame(SourceError, f"Could not read {self}"):
                source = stack.enter_context(open_file(self.file))
                if not (isinstance(self.file, str | os.PathLike) and source.seekable()):
                    stream, source = source, stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(stream, source, 1 << 20)  # it is read twice
                    source.flush()
            yield from keyring.decrypt(source, str(self), self.passphrase)

    def __str__(self) -> str:
        return str(self.file)

    def __repr__(self) -> str:
        return f"<plain text of {self}>"


class Decrypt(FileStep):
    """See `Pipeline.decrypt_pgp`."""

    label = "decrypt_pgp"

    def __init__(self, key: Key, passphrase: str | None) -> None:
        if passphrase is not None and not (
            isinstance(passphrase, str) and re.fullmatch(r"[^\n]{0,1000}\n?", passphrase)
        ):
            raise UsageError("passphrase must be one line of text, of at most 1,000 characters.")
        self._key, self._passphrase = key, passphrase

    def open(self, context: Context) -> None:
        self._keyring = context.cleanup.enter_context(Keyring.new())
        self._keyring.add(self._key, secret=True)

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        rows = batch.rows()
        for row in rows:
            file = file_of(row, self.name)
            row["filename"] = re.sub(r"(?i)\.(pgp|gpg|asc)$", "", name_of(row, file))
            row["file"] = Decrypted(file, self._key, self._passphrase, self._keyring)
        return Batch(rows, batch.origin)
