"""Ways to look at rows: `print_row`, and a table for notebooks."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.ledger import Ledger
from fanfold.engine.schema import About, Schema, fit
from fanfold.engine.step import Step, check_names
from fanfold.steps.base import label

SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS = 10, 100, 200


class PrintRow(Step):
    """Prints each row as a dict, in which control characters are escaped."""

    def __init__(self, names: Iterable[object]) -> None:
        self.names = check_names("print_row", names, required=False)
        self.label = label("print_row", self.names)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.names = tuple(schema.find(name, self.name) for name in self.names)
        return schema

    def how(self) -> str:
        return "row by row"

    def describe(self, schema: Schema) -> About:
        return {"op": "pass"}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        shown = batch.rekey(self._chosen) if self.names else batch
        sys.stdout.write("".join(f"{row!r}\n" for row in shown.rows()))
        return batch

    def _chosen(self, keys: tuple[str, ...]) -> dict[str, str]:
        return {key: key for name in self.names if (key := fit(name, keys)) in keys}


def html_table(title: str, rows: list[Row], note: str = "") -> str:
    """Rows as a table. All text is escaped, and notebooks are told not to read `$` as maths."""
    from html import escape

    def cell(tag: str, value: object) -> str:
        text = str(value)
        text = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
        inner = "<i>None</i>" if value is None else escape(text)
        return f'<{tag} style="white-space: pre-wrap">{inner}</{tag}>'

    names = list(dict.fromkeys(key for row in rows for key in row))
    if len(names) > _SHOWN_COLUMNS:
        note += f" Only {_SHOWN_COLUMNS} of {len(names):,} columns are shown."
        del names[_SHOWN_COLUMNS:]
    head = "".join(cell("th", name) for name in names)
    body = "".join(f"<tr>{''.join(cell('td', row.get(n, '')) for n in names)}</tr>" for row in rows)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" if rows else ""
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><code>{escape(title)}</code>{table}'
        f'<p style="white-space: pre-wrap">{escape(note.strip())}</p></div>'
    )
