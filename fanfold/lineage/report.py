"""One run as a page that needs no network and runs no script."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from fanfold.engine.columns import Repeat
from fanfold.engine.errors import ColumnError, brief_cell, summary
from fanfold.engine.summary import STYLE, Markup, table, text, times, totals
from fanfold.lineage.dataflow import Dataflow, nest, spelled, split
from fanfold.lineage.sql import label, reads

if TYPE_CHECKING:
    from fanfold.engine.ledger import Ledger, Rejected
    from fanfold.engine.stats import Stats, StepStats
    from fanfold.lineage.names import Names
    from fanfold.lineage.query import Record

_PLACES = 3  # of each kind of rejection, unless more samples are wanted
_COLUMN = re.compile(r"(?s)(.*?)(?:: | is empty$| did not pass the filter$)")
_HEAD = """<!doctype html><html lang=en><meta charset=utf-8>
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<meta name=viewport content="width=device-width, initial-scale=1">
<style>
:root{color-scheme:light dark;font:15px system-ui,sans-serif;color:#1c2128;background:#fff}
@media(prefers-color-scheme:dark){:root{color:#e3e7ec;background:#14181d}}
body{max-width:74em;margin:0 auto;padding:1em}
h1{font-size:1.4em;margin:.2em 0}
small{display:block;opacity:.75}
pre{white-space:pre-wrap;padding:.7em;border-radius:6px;background:var(--soft);font-size:.85em}
.failure{border-left:4px solid #d6453d}
.halves{display:grid;gap:0 2.5em;grid-template-columns:minmax(0,1fr)}
@media(min-width:56em){.halves{grid-template-columns:minmax(0,2fr) minmax(0,3fr)}}
.step{padding:.25em .7em;border:1px solid var(--line);border-radius:6px}
.step.data{border-color:var(--blue);background:#3d7fd61c}
.step.slowest{border-color:var(--amber);background:#d07a121c}
.tag{float:right;margin:.15em 0 0 .6em;font-size:.85em;opacity:.75}
.edge{padding:.1em .8em;font-size:.85em}
.edge span{float:right}
.inner{margin:.3em 0 .3em 1em;padding-left:.8em;border-left:2px dashed var(--line)}
.at{font-size:.87em}
.flow+.flow{margin-top:1em}
</style>"""


class Report:
    """Counts the rejections by column while the run lasts, and then makes the page."""

    def __init__(self, samples: int) -> None:
        self._samples = samples
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._firsts: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
        self._tested: dict[str, str] = {}
        self._columns: set[str | None] = set()

    def start(self, plan: list[Record], told: Names) -> None:
        """Learn which columns each step looks at. Only those are ever taken from a reason."""
        self._told = told
        for step in plan:
            nodes = [step.get("keep") or ["lit"], *step.get("values", {}).values()]
            names = [name for node in nodes if isinstance(node, list) for name in reads(node)]
            names += [own for own, _ in step.get("on", ())] + step.get("columns", [])
            self._columns.update(names, step.get("values", ()))
            if step["op"] in ("set", "join", "unique") and None not in names:
                self._tested[step["name"]] = ", ".join(dict.fromkeys(map(str, names)))

    def take(self, ledger: Ledger) -> None:
        """Count one block's rejections."""
        for rejected in ledger.rejected:
            step, verdicts = self._told.step(rejected.step), rejected.verdicts
            each = len(verdicts) if isinstance(verdicts, Repeat) else 1
            reasons = [v.reason for v in (verdicts[:1] if each > 1 else verdicts)]
            named = {reason: self._column(step, reason) for reason in set(reasons)}
            columns = list(map(named.__getitem__, reasons))
            for column, count in Counter(columns).items():
                key = step, rejected.category.value, column
                self._counts[key] += count * each
                firsts, index = self._firsts[key], -1
                for _ in range(min(count * each, max(_PLACES, self._samples) - len(firsts))):
                    index = index + 1 if each > 1 else columns.index(column, index + 1)
                    firsts.append(self._place(rejected, index, len(firsts) < self._samples))

    def _column(self, step: str, reason: str) -> str:
        named = _COLUMN.match(reason)
        return named[1] if named and named[1] in self._columns else self._tested.get(step, "")

    def _place(self, rejected: Rejected, index: int, sample: bool) -> str:
        origin, verdict = rejected.batch.origin, rejected.verdicts[index]
        source = origin.source[index] if sample else self._told.source(origin.source[index])
        place = text(f"{source}:{origin.line[index]}")
        if not sample:
            return f"{place} " if self._samples else place
        row = rejected.batch.slice(index, index + 1).rows()[0]
        cells = ", ".join(f"{name}={brief_cell(name, value)}" for name, value in row.items())
        return f"{place} {text(verdict.reason)}<small>{text(verdict.raw or cells)}</small>"

    def page(
        self,
        plan: list[Record],
        dataflow: Dataflow,
        stats: Stats,
        end: Record,
        error: BaseException | None,
    ) -> str:
        """The whole page. `end` is the log's last record."""
        steps = {step.name: step for step in stats.steps}
        ranks = {name: rank for rank, name in enumerate(steps)}
        rejections = []
        for key in sorted(self._counts, key=lambda key: (ranks.get(key[0], 0), key)):
            step, category, column = map(text, key)
            places = ("" if self._samples else ", ").join(self._firsts[key])
            what = f"<b>{step}</b>: {category}{f' in {column}' * bool(column)}"
            rejections.append((Markup(f"{what}<div class=at>{places}</div>"), self._counts[key]))
        traced = "".join(
            f"<h2>Columns of {text(output)}</h2>"
            + table(("Column", "Comes from"), ((n, spelled(o)) for n, o in columns.items()))
            for output, columns in dataflow.columns.items()
        )
        title = f"{text(stats.source)}: {end['outcome']}"
        ended = end["time"][:19].replace("T", " ")
        failure = self._failure(error, end["error"], began=bool(plan)) if error else ""
        head = (
            f"{_HEAD}<title>{title}</title><body class=fanfold><h1>{title}</h1>"
            f"<p><small>Ended {ended} UTC. Run {end['run']}</small></p>{failure}"
        )
        if not plan:
            return f"{head}{STYLE}</html>"
        flow = _diagram(split(plan), 0, steps, stats.bottleneck, "reached it" if error else "saved")
        return (
            f"{head}{totals(stats)}<div class=halves><section><h2>Flow</h2>{flow}</section>"
            f"<section>{times(stats)}<h2>Rejections</h2>"
            f"{table(('Step, column and first lines', 'Rows'), rejections)}</section></div>"
            f"<h2>As SQL</h2><pre>{text(dataflow.to_sql())}</pre>{traced}</html>"
        )

    def _failure(self, error: BaseException, told: str, *, began: bool) -> str:
        whole = self._samples or (isinstance(error, ColumnError) and not began)  # it has only names
        notes = "The run ended before its steps were checked, and read no row."
        if began:
            notes = "The run did not finish. The counts show how far rows came, not what was saved."
        if not whole and isinstance(error, Exception):
            notes += " The error's message may quote cells: report_samples=1 adds it."
        return f"<pre class=failure>{text(summary(error) if whole else told)}</pre><p>{notes}</p>"


def _diagram(
    plans: list[list[Record]], depth: int, steps: dict[str, StepStats], slow: str | None, saved: str
) -> str:
    html = ""
    for plan in plans:
        html += "<div class=flow>"
        handler = plan[0]["op"] == "rejections"
        for step, inner in nest(plan, depth):
            name, stats = step["name"], None if handler else steps.get(step["name"])
            kind = (
                "slowest" if stats and name == slow else "data" * (step["op"] in ("read", "save"))
            )
            tag = "<span class=tag>workers</span>" * (step["place"] == "workers")
            shown = step.get("dataset", label(step))
            html += f'<div class="step {kind}">{tag}{text(shown)}</div>'
            if inner:
                html += f"<div class=inner>{_diagram(inner, depth + 1, steps, slow, saved)}</div>"
            if stats:
                lost = sum(stats.rejections.values())
                arrow = "↑" if depth and step is plan[-1] and plan[0]["op"] == "read" else "↓"
                count = (
                    f"{stats.rows_out:,} {saved}"
                    if step["op"] == "save"
                    else f"{arrow} {stats.rows_out:,}"
                )
                aside = f"<span>{lost:,} rejected →</span>" if lost else ""
                html += f"<div class=edge>{aside}{count}</div>"
            elif step is not plan[-1]:
                html += "<div class=edge>↓</div>"
        html += "</div>"
    return html
