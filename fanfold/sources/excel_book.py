"""A workbook, opened by calamine, with the checks that calamine does not make."""

from __future__ import annotations

import io
import threading
import zipfile
from typing import Any

from fanfold.engine.errors import SourceError, need
from fanfold.engine.schema import fit, suggest
from fanfold.sources.excel_formulas import Unsaved, unsaved
from fanfold.sources.excel_span import check_span
from fanfold.sources.expansion import check_expansion, most_bytes
from fanfold.sources.inputs import undamaged

_KIND = "an Excel workbook"


class Book:
    """`data` is the whole file."""

    def __init__(self, name: str, data: bytes, password: str | None) -> None:
        self._name, self._parts = name, None
        self._formulas: dict[str, Unsaved] = {}
        self._damage: Exception | None = None
        with undamaged(name, _KIND):
            if password is not None and not data.startswith(b"PK"):
                data = _decrypted(name, data, password)
            if data.startswith(b"PK"):
                self._parts = zipfile.ZipFile(io.BytesIO(data))
                size = sum(part.file_size for part in self._parts.infolist())
                check_expansion(name, size, most_bytes(len(data)), "Save its sheet as CSV.")
            # Neither calamine nor zlib holds the interpreter lock, so the two run side by side.
            self._checking = threading.Thread(target=self._check, args=(data,), daemon=True)
            self._checking.start()
            self._book = _opened(name, data, password)

    def _check(self, data: bytes) -> None:
        """Find the formulas that calamine would give as empty. That tests every checksum too."""
        try:
            if self._parts:
                self._formulas = unsaved(zipfile.ZipFile(io.BytesIO(data)))
        except Exception as error:
            self._damage = error

    def sheet(self, title: str) -> tuple[Any, Unsaved]:
        """calamine's sheet, and its formulas that have no result."""
        with undamaged(self._name, _KIND):
            if self._parts:
                check_span(self._name, self._parts, title)
            sheet = self._book.get_sheet_by_name(title, load_merged_cells=False)
            self._checking.join()
            if self._damage:
                raise self._damage
        return sheet, self._formulas.get(title, {})

    def titles(self, sheet: str | int | None) -> list[str]:
        """The sheets that the option `sheet` stands for."""
        return _chosen(self._name, self._book.sheets_metadata, sheet)


def _opened(name: str, data: bytes, password: str | None) -> Any:
    calamine = need("python_calamine", "excel")
    try:
        return calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    except calamine.CalamineError as error:
        wrapped = "EncryptedPackage".encode("utf-16-le") in data
        if not (isinstance(error, calamine.PasswordError) or (wrapped and password is None)):
            raise
        raise SourceError(f"{name} is encrypted. Give its password=.") from None


def _decrypted(name: str, data: bytes, password: str) -> bytes:
    crypto = need("msoffcrypto", "excel")
    file, plain = crypto.OfficeFile(io.BytesIO(data)), io.BytesIO()
    if not file.is_encrypted():
        return data
    try:
        file.load_key(password, **{"verify_password": True} if file.format == "ooxml" else {})
    except crypto.exceptions.InvalidKeyError:
        raise SourceError(f"The password for {name} is wrong.") from None
    file.decrypt(plain)
    return plain.getvalue()


def _chosen(name: str, sheets: list[Any], sheet: str | int | None) -> list[str]:
    kinds = need("python_calamine", "excel")
    tables = [each for each in sheets if each.typ == kinds.SheetTypeEnum.WorkSheet]
    titles = tuple(each.name for each in tables)
    visible = [each.name for each in tables if each.visible == kinds.SheetVisibleEnum.Visible]
    if sheet is None or sheet == "*":
        return (visible or list(titles))[: None if sheet else 1]
    if isinstance(sheet, str) and (title := fit(sheet, titles)) in titles:
        return [title]
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(titles):
        return [titles[int(sheet) - 1]]
    hint = suggest(sheet, titles)
    raise SourceError(
        f"{name} has no sheet {sheet!r}. Its sheets are {', '.join(map(repr, titles))}."
        + (f" {hint}" if hint.startswith("Did") else "")
    )
