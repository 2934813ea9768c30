"""The compressed formats that sources read and sinks write."""

from __future__ import annotations

import importlib
import re
from typing import IO, Any

_FORMATS = {
    ".gz": ("gzip", rb"\x1f\x8b"),
    ".bz2": ("bz2", rb"BZh[1-9](1AY&SY|\x17rE8P)"),
    ".xz": ("lzma", rb"\xfd7zXZ\x00"),
    ".zst": ("compression.zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}
_MAGIC = re.compile(
    b"|".join(b"(?P<%b>%b)" % (ext[1:].encode(), magic) for ext, (_, magic) in _FORMATS.items())
)
_STARTS = {".gz": b"\x1f\x8b", ".bz2": b"BZh", ".xz": b"\xfd7z", ".zst": b"\x28\xb5\x2f"}


def extensions(name: str) -> tuple[str, str]:
    """A file name's format and compression, in lower case.

    >>> extensions("Orders.CSV.gz")
    ('.csv', '.gz')
    """
    stem, last = _split(name.lower().rstrip("/").rpartition("/")[2])
    return (_split(stem)[1], last) if last in _FORMATS else (last, "")


def _split(filename: str) -> tuple[str, str]:
    """As `pathlib`'s stem and suffix, which take longer than opening the file."""
    stem, _, suffix = filename.rpartition(".")
    return (stem, f".{suffix}") if stem and suffix else (filename, "")


def compression_of(head: bytes) -> str:
    """The compression that a stream's first bytes announce, or ""."""
    found = _MAGIC.match(head)
    return f".{found.lastgroup}" if found else ""


def is_cut(name: str, head: bytes) -> bool:
    """Whether a file with a compressed extension ends within the bytes that would announce it."""
    extension = extensions(name)[1]
    return bool(extension) and _STARTS[extension].startswith(head[:3]) and len(head) < 10


def through(file: IO[bytes], compression: str, mode: str) -> Any:
    """Compress into `file`, or decompress from it. Closing the result leaves `file` open."""
    name = _FORMATS[compression][0]
    # zlib-ng reads three times as fast, but the bytes that it writes depend on each write's size.
    module = importlib.import_module("zlib_ng.gzip_ng" if (name, mode) == ("gzip", "rb") else name)
    if compression == ".gz":  # with no name or time, so that equal rows give equal bytes
        return module.GzipFile("", mode, 6, file, mtime=0)
    return module.open(file, mode)
