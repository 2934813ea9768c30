"""The steps that encrypt and decrypt the files of file rows."""

from __future__ import annotations

import dataclasses
import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.errors import SinkError, SourceError, UsageError, blame
from fanfold.engine.folders import Folder
from fanfold.engine.ledger import Ledger
from fanfold.engine.plan import Plan
from fanfold.engine.save import OpenSink, Save
from fanfold.engine.schema import Schema
from fanfold.engine.staging import StagedPath
from fanfold.engine.step import Step
from fanfold.pgp.gnupg import Key, Keyring
from fanfold.pgp.janitor import janitor
from fanfold.remote.base import as_file
from fanfold.remote.urls import Outbox, filename, inside, is_url, remote, shown
from fanfold.sinks.output import FileSink, FileWriter, is_stream, withdraw


def check_staged(plan: Plan) -> None:
    """Refuse to encrypt what is written in place: its plain text would be out by then."""
    saves = [node for node in plan.nodes if isinstance(node, Save)]
    for sink in saves[-1].destinations if saves else ():
        if isinstance(sink, FileSink) and (
            not isinstance(sink.target, str) or is_stream(os.path.expanduser(sink.target))
        ):
            raise UsageError(
                f"encrypt_pgp encrypts files, and {sink.name} would get the plain text. "
                "Save to a path."
            )


def _file_of(row: Row, step: str) -> Any:
    """A path, or a handle with `open`."""
    file = row.get("file")
    if is_url(file):
        return remote(file)
    if not isinstance(file, str | os.PathLike) and not hasattr(file, "open"):
        raise UsageError(f"{step} takes file rows. Put it after save(path), ff.files or ff.ssh.")
    return file


def _open(file: Any) -> IO[bytes]:
    opened: IO[bytes] = open(file, "rb") if isinstance(file, str | os.PathLike) else file.open()  # noqa: SIM115
    return opened


def _filename(row: Row, file: object) -> str:
    return os.path.basename(row.get("filename") or filename(str(file)))


class _Ciphertext(FileSink):
    """A file that is staged and published as a sink's is, and that gpg fills."""

    def writer(self, schema: Schema, context: Context) -> FileWriter:
        # Each file has its own name, so the path needs no {worker} inside spread.
        return _CiphertextWriter(self, dataclasses.replace(context, seat=None))


class _CiphertextWriter(FileWriter):
    def put(self, batch: Batch, encoded: Any) -> None:
        """It takes no rows."""


class Encrypt(Step):
    """See `Pipeline.encrypt_pgp`."""

    label = "encrypt_pgp"
    writes = True

    def __init__(self, recipients: Key | Sequence[Key], armor: bool, to: Any) -> None:
        keys = [recipients] if isinstance(recipients, str | bytes | os.PathLike) else recipients
        if not keys:
            raise UsageError("encrypt_pgp needs the public key of at least one recipient.")
        self._keys, self._armor, self._to = tuple(keys), armor, to and os.fspath(to)

    def bind(self, schema: Schema, context: Context) -> Schema:
        schema.find("file", self.name)
        return schema.plus("filename")

    def how(self) -> str:
        return "file by file"

    def open(self, context: Context) -> None:
        self._context = context
        self._folders: dict[int | None, Folder] = {}
        if context.settings.preview:
            return
        self._keyring = context.cleanup.enter_context(Keyring.new())
        self._recipients = [found for key in self._keys for found in self._keyring.add(key)]
        # Find an expired key now, not after all the rows.
        self._keyring.encrypt(io.BytesIO(), subprocess.DEVNULL, self._recipients, context.check)
        watch, tell = context.cleanup.enter_context(janitor()), context.on_folder
        # Where plain text is staged now, and wherever it will be.
        watch(context.settings.temp_dir or Path(tempfile.gettempdir()))
        for outlet in context.outlets:
            if outlet.replaces:
                watch(outlet.replaces.parent)

        def on_folder(parent: Path) -> None:
            watch(parent)
            tell(parent)

        context.on_folder = on_folder

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        if self._context.settings.preview:
            return batch
        return Batch([self._encrypt(row, ledger) for row in batch.rows()], batch.origin)

    def _folder_for(self, path: Path | None) -> Folder:
        """One for each disk, as every folder holds a descriptor."""
        nearest = path and next(parent for parent in path.parents if parent.exists())
        disk = nearest.stat().st_dev if nearest else None
        if disk not in self._folders:
            self._folders[disk] = self._context.folder(nearest)
        return self._folders[disk]

    def _encrypt(self, row: Row, ledger: Ledger) -> Row:
        context, file = self._context, _file_of(row, self.name)
        suffix = ".asc" if self._armor else ".pgp"
        if self._to:
            path = inside(self._to, _filename(row, file) + suffix)
        elif isinstance(file, str | os.PathLike) and not is_url(str(file)):
            path = str(file) + suffix
        elif (url := Outbox.whole(str(file), context)) and "?" not in url:
            path = url + suffix
        else:
            raise UsageError(f"{self.name} can't write beside {file}. Name a folder or URL in to=.")
        writer = _Ciphertext(path).writer(Schema(), context)
        writer.share(self._folder_for(writer.replaces), os.urandom(8).hex())
        sink = OpenSink(shown(path), writer, context.settings.debug)
        context.outlets.append(sink)
        sink.open()
        with blame(SinkError, f"Could not encrypt {shown(str(file))}"), _open(file) as source:
            self._keyring.encrypt(
                source, writer.file, self._recipients, context.check, armor=self._armor
            )
            (made,) = writer.finish()
        changes = {"file": made["file"], "filename": made["filename"]}
        if isinstance(file, StagedPath):
            withdraw(file)
            ledger.results = [r | changes if r.get("file") == file else r for r in ledger.results]
        return row | changes | ({"size": writer.staged.stat().st_size} if "size" in row else {})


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

    def _chunks(self) -> Generator[bytes, None, None]:
        with ExitStack() as stack:
            keyring = self.keyring
            if not keyring.home.exists():
                keyring = stack.enter_context(Keyring.new())
                keyring.add(self.key, secret=True)
            with blame(SourceError, f"Could not read {self}"):
                source = stack.enter_context(_open(self.file))
                if not (isinstance(self.file, str | os.PathLike) and source.seekable()):
                    stream, source = source, stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(stream, source, 1 << 20)  # it is read twice
                    source.flush()
            yield from keyring.decrypt(source, str(self), self.passphrase)

    def __str__(self) -> str:
        return str(self.file)

    def __repr__(self) -> str:
        return f"<plain text of {self}>"


class Decrypt(Step):
    """See `Pipeline.decrypt_pgp`."""

    label = "decrypt_pgp"

    def __init__(self, key: Key, passphrase: str | None) -> None:
        if passphrase is not None and not (
            isinstance(passphrase, str) and re.fullmatch(r"[^\n]{0,1000}\n?", passphrase)
        ):
            raise UsageError("passphrase must be one line of text, of at most 1,000 characters.")
        self._key, self._passphrase = key, passphrase

    def bind(self, schema: Schema, context: Context) -> Schema:
        schema.find("file", self.name)
        return schema.plus("filename")

    def how(self) -> str:
        return "file by file"

    def open(self, context: Context) -> None:
        self._keyring = context.cleanup.enter_context(Keyring.new())
        self._keyring.add(self._key, secret=True)

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        rows = batch.rows()
        for row in rows:
            file = _file_of(row, self.name)
            row["filename"] = re.sub(r"(?i)\.(pgp|gpg|asc)$", "", _filename(row, file))
            row["file"] = Decrypted(file, self._key, self._passphrase, self._keyring)
        return Batch(rows, batch.origin)
