"""Files in S3, or in any other store that fsspec knows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from posixpath import basename
from typing import IO, Any, Self

from fanfold.engine.context import Context
from fanfold.engine.errors import Error, SinkError, SourceError, UsageError, need, summary
from fanfold.remote.base import RemoteFile, pieces, spare_beside, undoing
from fanfold.remote.urls import shown

#: Stores whose uploads stay unseen until they are committed. Others get a file renamed.
_COMMITTING = ("s3", "s3a", "gs", "gcs")
_OBJECT_STORES = (*_COMMITTING, "abfs", "abfss", "az")
_BLOCK = 16 << 20
_About = dict[str, Any]


def _etag(about: _About) -> str:
    """What changes with an object's content. A listing may give it without its quotes."""
    return str(about.get("ETag") or about.get("etag") or "").strip('"')


def _is_file(store: Any, path: str) -> bool:
    """Whether what looks like a glob is a file's name, such as "report [1].csv"."""
    return "*" not in path and bool(store.isfile(path))


class StoreFile(RemoteFile):
    """Credentials come from where the store's own library looks for them."""

    def __init__(self, url: str, path: str | None = None, about: _About | None = None) -> None:
        self._url, self._path, self.name = url, path, shown(url)
        self.size, self._etag = (about["size"], _etag(about)) if about else (None, "")
        self._scheme = url.partition("://")[0].lower()
        if self._scheme.startswith("s3") and self.name != url:
            raise UsageError(
                f"{self.name} takes no login or query. Set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            )

    @classmethod
    def at(cls, url: str) -> Self:
        return cls(url)

    @contextmanager
    def _store(self, kind: type[Error]) -> Iterator[tuple[Any, str]]:
        if self._scheme.startswith("s3"):
            need("s3fs", "s3")
        fsspec = need("fsspec", "s3")
        try:
            store, path = fsspec.url_to_fs(self._scheme + self._url[len(self._scheme) :])
            store.invalidate_cache()  # a listing that was kept would hide what has changed
            yield store, self._path or path
        except Error:
            raise
        except Exception as error:
            if isinstance(error, FileNotFoundError) and kind is SourceError:
                raise SourceError(f"There is no file {self.name}.") from None
            verb = "read" if kind is SourceError else "write"
            refused = " Check the credentials." * isinstance(error, PermissionError)
            told = summary(error).replace(self._url, self.name).rstrip(".")
            raise kind(f"Could not {verb} {self.name}: {told}.{refused}") from None

    def find(self, context: Context, *, literal: bool = False) -> Sequence[RemoteFile]:
        with self._store(SourceError) as (store, path):
            if literal or not any(sign in path for sign in "*?[") or _is_file(store, path):
                about = store.info(path)
                if about["type"] == "directory":
                    example = f"{self.name.rstrip('/')}/*.csv"
                    raise SourceError(f"{self.name} is a folder. Name its files, as in {example}.")
                return [StoreFile(self._url, path, about)]
            files, dotted = [], basename(path).startswith(".")
            for match, about in sorted(store.glob(path, detail=True).items()):
                hidden = basename(match).startswith(".") and not dotted  # as in a shell
                if about["type"] != "directory" and not match.endswith("/") and not hidden:
                    files.append(StoreFile(self._url, match, about))
                    files[-1].name = store.unstrip_protocol(match)
        if not files:
            raise SourceError(f"No file matches {self.name}.")
        return files

    def open(self) -> IO[bytes]:
        with self._store(SourceError) as (store, path):
            file: IO[bytes] = store.open(path, "rb", block_size=_BLOCK)
            return file

    def fetcher(self) -> Callable[[int, int], bytes] | None:
        return self._fetch if self._scheme in _OBJECT_STORES else None

    def _fetch(self, start: int, stop: int) -> bytes:
        try:
            with self._store(SourceError) as (store, path):
                data: bytes = store.cat_file(path, start=start, end=stop)
                about = store.info(path)
        except Error as error:
            raise SourceError(
                f"{error} Workers read it for themselves, so every node needs the store's library, "
                "settings and credentials. With shared_storage=False, only the driver does."
            ) from None
        if about["size"] != self.size or (self._etag and _etag(about) != self._etag):
            raise SourceError(f"{self.name} changed while it was being read. Run again.")
        return data

    def upload(self, local: Path, context: Context) -> None:
        with self._store(SinkError) as (store, path), local.open("rb") as source:
            if self._scheme in _COMMITTING:
                block = max(_BLOCK, local.stat().st_size // 9000)  # S3 takes 10,000 parts
                file = store.open(path, "wb", block_size=block, autocommit=False)
                publish, discard = file.commit, file.discard
            else:
                folder = path.rpartition("/")[0]
                store.makedirs(folder or "/", exist_ok=True)
                file = store.open(spare := spare_beside(path), "wb")
                publish, discard = partial(store.mv, spare, path), partial(store.rm_file, spare)
            with undoing(discard):
                with file:
                    for piece in pieces(source, context.check):
                        file.write(piece)
                publish()

    def remove(self) -> bool:
        with self._store(SinkError) as (store, path):
            if there := bool(store.isfile(path)):
                store.rm_file(path)
            return there
