"""The names of a run's steps and sources, as they may be told."""

from __future__ import annotations

import re
from collections import Counter

import msgspec

from fanfold.engine.describe import datasets
from fanfold.engine.errors import redact
from fanfold.engine.stats import Stats, StepStats
from fanfold.engine.step import INSIDE
from fanfold.lineage.query import Record


class Names:
    """`exchange` makes a pipeline of each row, so the names in that pipeline may quote cells."""

    def __init__(self, plan: list[Record]) -> None:
        self._makers = [step["name"] for step in plan if step["op"] == "opaque"]
        self._planned = {one["dataset"] for step in plan for one in datasets(step)}

    def step(self, name: str) -> str:
        """Of a step inside `exchange`, only the verb is left."""
        name = redact(name)
        if INSIDE not in name:
            return name
        makers = "|".join([*map(re.escape, self._makers), r".*?exchange\(\w*\)(?: #\d+)?"])
        made = re.match(rf"(?s)(?:{makers}){INSIDE}\w*", name)
        return made[0] if made else name

    def source(self, name: str) -> str:
        """Of a web address that the plan does not have, only the host is left."""
        site = re.match(r"(?i)https?://[^/]*/", name := redact(str(name)))
        return f"{site[0]}..." if site and self._makers and name not in self._planned else name

    def stats(self, stats: Stats) -> Stats:
        """Without results and notes, which may hold cells. Steps of one name are added up."""
        steps: dict[str, StepStats] = {}
        for step in stats.steps:
            total = steps.setdefault(name := self.step(step.name), StepStats(name, step.place))
            total.rows_in += step.rows_in
            total.rows_out += step.rows_out
            total.seconds += step.seconds
            total.rejections = dict(Counter(total.rejections) + Counter(step.rejections))
        return msgspec.structs.replace(
            stats,
            source=redact(stats.source),
            steps=list(steps.values()),
            bottleneck=stats.bottleneck and self.step(stats.bottleneck),
            results=[],
            notes=[],
        )
