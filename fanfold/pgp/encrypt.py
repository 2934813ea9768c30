"""The step that encrypts the files of file rows."""

from __future__ import annotations

import dataclasses
import io
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.errors import SinkError, UsageError, blame
from fanfold.engine.folders import Folder
from fanfold.engine.ledger import Ledger
from fanfold.engine.plan import Plan
from fanfold.engine.save import OpenSink, Save
from fanfold.engine.schema import Schema
from fanfold.engine.staging import StagedPath
from fanfold.pgp.files import FileStep, file_of, name_of, open_file
from fanfold.pgp.gnupg import Key, Keyring
from fanfold.pgp.janitor import janitor
from fanfold.remote.urls import Outbox, inside, is_url, shown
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


class _Ciphertext(FileSink):
    """A file that is staged and published as a sink's is, and that gpg fills."""

    def writer(self, schema: Schema, context: Context) -> FileWriter:
        # Each file has its own name, so the path needs no {worker} inside spread.
        return _CiphertextWriter(self, dataclasses.replace(context, seat=None))


class _CiphertextWriter(FileWriter):
    def put(self, batch: Batch, encoded: Any) -> None:
        """It takes no rows."""


class Encrypt(FileStep):
    """See `Pipeline.encrypt_pgp`."""

    label = "encrypt_pgp"
    writes = True

    def __init__(self, recipients: Key | Sequence[Key], armor: bool, to: Any) -> None:
        keys = [recipients] if isinstance(recipients, str | bytes | os.PathLike) else recipients
        if not keys:
            raise UsageError("encrypt_pgp needs the public key of at least one recipient.")
        self._keys, self._armor, self._to = tuple(keys), armor, to and os.fspath(to)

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
        context, file = self._context, file_of(row, self.name)
        suffix = ".asc" if self._armor else ".pgp"
        if self._to:
            path = inside(self._to, name_of(row, file) + suffix)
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
        with blame(SinkError, f"Could not encrypt {shown(str(file))}"), open_file(file) as source:
            self._keyring.encrypt(
                source, writer.file, self._recipients, context.check, armor=self._armor
            )
            (made,) = writer.finish()
        changes = {"file": made["file"], "filename": made["filename"]}
        if isinstance(file, StagedPath):
            withdraw(file)
            ledger.results = [r | changes if r.get("file") == file else r for r in ledger.results]
        return row | changes | ({"size": writer.staged.stat().st_size} if "size" in row else {})
