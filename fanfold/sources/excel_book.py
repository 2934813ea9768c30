"""A workbook, opened by calamine, with the checks that calamine does not make."""

from __future__ import annotations

import io
import threading
import zipfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import IO, Any

from fanfold.engine.errors import SourceError, need
from fanfold.engine.schema import fit, suggest
from fanfold.sources.excel_dates import MINUS, negatives, with_negatives
from fanfold.sources.excel_formulas import SUSPECT, unsaved, with_unsaved
from fanfold.sources.excel_parts import check_sizes, sheets_with
from fanfold.sources.excel_span import check_span
from fanfold.sources.expansion import check_expansion, most_bytes
from fanfold.sources.inputs import undamaged

_KIND = "an Excel workbook"
#: Gives a sheet's rows from its top, each from its first used column. Call it to start again.
type Rows = Callable[[], Iterator[list[Any]]]


class Book:
    """`data` is the whole file."""

    def __init__(self, name: str, data: bytes, password: str | None) -> None:
        self._name, self._parts = name, None
        self._with_formulas: dict[str, str] = {}
        self._with_minus: dict[str, str] = {}
        self._damage: Exception | None = None
        with undamaged(name, _KIND):
            if password is not None and not data.startswith(b"PK"):
                data = _decrypted(name, data, password)
            if data.startswith(b"PK"):
                self._parts = zipfile.ZipFile(io.BytesIO(data))
                size = sum(part.file_size for part in self._parts.infolist())
                check_expansion(name, size, most_bytes(len(data)), "Save its sheet as CSV.")
                check_sizes(self._parts)
            self._checking = threading.Thread(target=self._check, args=(data,), daemon=True)
            self._book = _opened(name, data, password)

    def _check(self, data: bytes) -> None:
        """Find the sheets in which calamine may misread a cell."""
        try:
            if self._parts:
                parts = zipfile.ZipFile(io.BytesIO(data))
                self._with_formulas, self._with_minus = sheets_with(parts, SUSPECT, MINUS)
        except Exception as error:
            self._damage = error

    def _search[T](self, name: str, find: Callable[[IO[bytes]], T]) -> T:
        assert self._parts
        with undamaged(self._name, _KIND), self._parts.open(name) as part:
            return find(part)

    def sheet(self, title: str) -> Rows:
        """Load a sheet."""
        with undamaged(self._name, _KIND):
            if self._parts:
                check_span(self._name, self._parts, title)
            # Neither calamine nor zlib holds the interpreter lock, so the two run side by side.
            if self._checking.ident is None:
                self._checking.start()
            sheet = self._book.get_sheet_by_name(title, load_merged_cells=False)
            self._checking.join()
            if self._damage:
                raise self._damage
        suspect, minus = self._with_formulas.get(title), self._with_minus.get(title)
        formulas = self._search(suspect, unsaved) if suspect else {}
        places = cache(partial(self._search, minus, negatives)) if minus else None

        def rows() -> Iterator[list[Any]]:
            cells: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
            if places and sheet.start:
                cells = with_negatives(cells, sheet.start[1], places)
            return with_unsaved(cells, sheet, formulas) if formulas else cells

        return rows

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
