"""A sink from another package: after `pip install .`, `fanfold run in.csv -o out.md` uses it."""

import os
import re
from pathlib import Path

import fanfold as ff


class Markdown(ff.Sink):
    """A table with the first row's columns. The old file stays until the whole run succeeds."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def open(self) -> None:
        self.names: list[str] = []
        self.count = 0
        self.draft = self.path.with_name(f".{self.path.name}.{os.getpid()}")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.file = self.draft.open("w", encoding="utf-8")

    def write(self, row: ff.Row) -> ff.Reject | None:
        if not self.count:
            self.names = list(row)
            self.file.write(_line(self.names) + "|---" * len(row) + "|\n")
        if extra := row.keys() - self.names:
            return ff.reject(f"the table has no column {min(extra)!r}", "INVALID_FORMAT")
        self.file.write(_line([row.get(name) for name in self.names]))
        self.count += 1
        return None

    def finish(self) -> ff.Row:
        self.file.close()
        return {"filename": self.path.name, "rows": self.count}

    def commit(self) -> None:
        self.draft.replace(self.path)

    def abort(self) -> None:
        self.draft.unlink(missing_ok=True)
        self.file.close()


def _line(values: list[object]) -> str:
    texts = ("" if value is None else str(value) for value in values)
    cells = (re.sub(r"([\\|<&*_`\[])", r"\\\1", text) for text in texts)
    return "| " + " | ".join("<br>".join(cell.splitlines()) for cell in cells) + " |\n"
