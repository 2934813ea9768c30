"""The XML parts of an xlsx file, which we search for what calamine does not tell."""

from __future__ import annotations

import copy
import posixpath
import re
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO
from xml.etree import ElementTree

_OVERLAP = 512


def pieces(part: IO[bytes]) -> Iterator[bytes]:
    """A part's bytes. Each piece starts with the end of the one before, so no match is cut."""
    tail = b""
    while piece := part.read(1 << 20):
        yield tail + piece
        tail = piece[-_OVERLAP:]


@contextmanager
def measured(parts: zipfile.ZipFile, name: str) -> Iterator[IO[bytes]]:
    """A part, whose declared size and checksum are then tested. calamine would read on past it."""
    info = copy.copy(parts.getinfo(name))
    info.file_size += 1  # zipfile stops there
    with parts.open(info) as part:
        yield part
        deque(pieces(part), 0)
        if part.tell() != info.file_size - 1:
            raise ValueError(f"{name} does not have the size that it declares")


def check_sizes(parts: zipfile.ZipFile) -> None:
    """Measure all but the sheets, each of which is measured when it is wanted."""
    sheets = {name for _, name in sheet_parts(parts) if name.startswith("xl/worksheets/")}
    for name in set(parts.namelist()) - sheets:
        with measured(parts, name):
            pass


def sheets_with(parts: zipfile.ZipFile, *patterns: re.Pattern[bytes]) -> list[dict[str, str]]:
    """For each pattern, the title and the part of each sheet that has it."""
    found = set()
    for name in parts.namelist():
        with parts.open(name) as part:
            found |= {(p, name) for piece in pieces(part) for p in patterns if p.search(piece)}
    sheets = list(sheet_parts(parts)) if found else []
    return [{title: name for title, name in sheets if (p, name) in found} for p in patterns]


def sheet_parts(parts: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's title, and the name of its part."""
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(parts.namelist()):
        return
    links = ElementTree.fromstring(parts.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in ElementTree.fromstring(parts.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        path = posixpath.normpath(posixpath.join("/xl", targets.get(link, "")))
        yield sheet.get("name", ""), path.lstrip("/")


def column_index(reference: str, default: int) -> int:
    """
    >>> column_index("AB7", 0)
    27
    """
    number = 0
    for letter in filter(str.isalpha, reference.upper()):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1 if number else default
