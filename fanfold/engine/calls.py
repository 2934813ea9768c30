"""A step that calls a Python function on each row."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from fanfold.engine.access import Access, access_of
from fanfold.engine.batch import Row
from fanfold.engine.context import Context
from fanfold.engine.demand import Use
from fanfold.engine.errors import brief
from fanfold.engine.rejections import Category, Reject
from fanfold.engine.schema import About, Schema
from fanfold.engine.step import Step, is_async
from fanfold.engine.translate import Untranslatable

if TYPE_CHECKING:
    from fanfold.engine.translate.tree import Formula

#: What the function returns: the row to pass on, whether to keep the row, or a column's value.
Kind = Literal["row", "test", "field"]

RETURNED_NONE = Reject("the function returned None", Category.IGNORE_ROW)
FILTERED = Reject("did not pass the filter", Category.IGNORE_ROW)


class RowCall(Step):
    """The function and what is proved of it. Neighbouring calls run in one `RowLoop`."""

    per_row = True
    hindrance = "it was not placed"  #: why it is not translated; `placing` speaks first
    helped: Access | None = None  #: what is proved only by following the row into helpers

    def __init__(
        self, kind: Kind, function: Callable[[Row], Any], label: str, target: str = ""
    ) -> None:
        self.kind, self.function, self.label, self.target = kind, function, label, target

    def prove(self) -> Access | None:
        """What the function can do to its row, or None if that isn't known."""
        return self._confined(access_of(self.function))

    def _confined(self, access: Access | None) -> Access | None:
        escapes = access is not None and access.returns_row and self.kind != "row"
        return None if escapes else access

    def _is_plain(self) -> bool:
        """Whether the step does nothing but call `function(row)`."""
        return type(self).caller is RowCall.caller

    def formula(self) -> Formula:
        """What the function computes. Raises Untranslatable if that isn't known."""
        from fanfold.engine.translate.reader import read

        if not self._is_plain():
            raise Untranslatable("its step calls it in a way of its own")
        return read(self.function, self.kind, self.target)

    @property
    def translated(self) -> bool:
        """Whether the bound call runs on columns."""
        return not self.hindrance

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.access = access = None if context.settings.debug else self.prove()
        plain = self._is_plain() and not context.settings.debug
        if access is None and plain:
            self.helped = self._confined(access_of(self.function, follow=True))
        if self.kind == "field":
            self.target = schema.target(self.target)
        try:
            self.formula()
        except Untranslatable as reason:
            self.hindrance = str(reason)
        self.per_row = not self.translated
        if access is None or (self.kind == "row" and access.returns_other):
            schema = schema.opened()
        added = [self.target] if self.kind == "field" else []
        return schema.plus(*(access.writes if access else ()), *added)

    def how(self) -> str:
        if self.translated:
            return "on columns"
        if (access := self.helped or self.access) is None or access.reads_all:
            return f"row by row, with every column: {self.hindrance}"
        keys = access.reads | access.writes
        return f"row by row, with only {', '.join(keys) or 'its result'}: {self.hindrance}"

    def use(self) -> Use | None:
        if (access := self.helped or self.access) is None:
            return None
        return Use(None if access.reads_all else [*access.reads], [*access.writes, self.target])

    def describe(self, schema: Schema) -> About:
        from fanfold.engine.describe_call import row_call

        return row_call(self)

    def caller(self, context: Context) -> Callable[[Row], Any]:
        """The function as one that can be called without `await`."""
        function = self.function
        if is_async(function):
            return lambda row: context.wait(lambda: function(row))
        return function


def as_row(result: object) -> Row | Reject:
    """What a function of kind "row" means by a result that isn't the row it was given."""
    if result is None:
        return RETURNED_NONE
    if isinstance(result, Reject):
        return result
    if hasattr(result, "keys"):
        row: Row = dict(result)  # type: ignore[call-overload]
        return row  # a copy: the function may use its dict again
    reason = f"the function returned {brief(result)}; return the row, None or ff.reject(...)"
    return Reject(reason, Category.SCRIPT_ERROR)
