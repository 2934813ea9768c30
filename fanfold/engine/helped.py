"""The loop for functions that pass their row to helpers."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from fanfold.engine.batch import Batch
from fanfold.engine.calls import RowCall
from fanfold.engine.context import Context
from fanfold.engine.errors import UsageError
from fanfold.engine.ledger import Ledger
from fanfold.engine.rowloop import RowLoop


def loop_of(calls: Sequence[RowCall]) -> RowLoop:
    """The loop for these bound calls, with dicts as small as is safe."""
    helped = any(call.helped for call in calls) and all(c.helped or c.access for c in calls)
    return _HelpedLoop(calls) if helped else RowLoop(calls)


class _HelpedLoop(RowLoop):
    """Relies on what is proved of the helpers while their names stay bound to them."""

    def __init__(self, calls: Sequence[RowCall]) -> None:
        trusting = list(map(copy.copy, calls))
        for call in trusting:
            call.access = call.helped or call.access
        super().__init__(trusting)
        self._wary = RowLoop(calls)
        self._helpers = [h for call in calls if call.helped for h in call.helped.helpers]

    def open(self, context: Context) -> None:
        super().open(context)
        self._wary.open(context)

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        if not all(helper.is_bound() for helper in self._helpers):
            return self._wary.apply(batch, ledger)
        result = super().apply(batch, ledger)
        for helper in self._helpers:
            if not helper.is_bound():  # by setattr or another thread, which no bytecode shows
                raise UsageError(
                    f"{self.name}: {helper.name} was replaced while rows were passing, so it may "
                    "have got rows without all their columns. Replace it before the run, or "
                    f"call it as {helper.name}(dict(row))."
                )
        return result
