"""The methods that bring several pipelines together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

from fanfold.engine.batch import Row
from fanfold.engine.errors import UsageError
from fanfold.engine.flow import source_of
from fanfold.engine.plan import Plan
from fanfold.engine.step import check_function, function_name
from fanfold.pipeline.base import Base
from fanfold.steps.branch import Branch
from fanfold.steps.concat import Concat
from fanfold.steps.exchange import Exchange
from fanfold.steps.join import Intersect, Join


class Combining(Base):
    """Steps that read or feed another pipeline. Its rejections, stats and sinks are the run's."""

    def join(
        self,
        other: Base,
        on: str | Sequence[str] | Mapping[str, str],
        how: Literal["inner", "left", "anti"] = "inner",
        suffix: str = "_right",
        validate: Literal["m:1"] | None = None,
    ) -> Self:
        """Add the columns of the rows of `other` that have the same key: a row for each match.

        `on` is a name, a list, or a dict from names here to names there. An empty key never
        matches. A row with no match is IGNORE_ROW, or with `how="left"` gets None in each column;
        `how="anti"` keeps only such rows. A name that both sides have gets `suffix`.
        `validate="m:1"` refuses a key that `other` repeats. All of `other` is held in memory.

        >>> names = ff.rows([{"id": 1, "name": "Zoë"}])
        >>> ff.rows([{"id": 1}, {"id": 2}]).join(names, on="id", how="left").to_list()
        [{'id': 1, 'name': 'Zoë'}, {'id': 2, 'name': None}]
        """
        return self._then(Join(_plan("join", other), on, how, suffix, validate))

    def intersect(
        self, other: Base, on: str | Sequence[str] | Mapping[str, str], mark: str | None = None
    ) -> Self:
        """Keep the rows whose key `other` has, each once. The others are IGNORE_ROW.

        With `mark`, keep all rows, and set that column to True or False. The keys of `other` are
        held in memory.

        >>> ff.rows([{"id": 1}, {"id": 2}]).intersect(ff.rows([{"id": 2}]), "id").to_list()
        [{'id': 2}]
        """
        return self._then(Intersect(_plan("intersect", other), on, mark))

    def concat(self, *pipelines: Base) -> Self:
        """After these rows, pass those of each other pipeline in turn. Rows keep their own keys.

        >>> ff.rows([{"id": 1}]).concat(ff.rows([{"id": 2}])).to_list()
        [{'id': 1}, {'id': 2}]
        """
        plans = [_plan("concat", pipeline) for pipeline in pipelines]
        return self._then(Concat(plans)) if plans else self

    def exchange(self, fn: Callable[[Row], Any]) -> Self:
        """Put the rows of the pipeline that `fn(row)` returns in each row's place.

        They keep their own file and line. `fn` may also return None or `ff.reject(...)`. A source
        that can't be opened is one failed row.

        >>> files = ff.rows([{"file": io.BytesIO(b"id\\n1\\n2\\n")}])
        >>> files.exchange(ff.csv).to_list()
        [{'id': '1'}, {'id': '2'}]
        """
        return self._then(Exchange(fn))

    def branch(
        self,
        factory: Callable[[Self], Self],
        when: Callable[[Row], Any] | Mapping[str, Any] | None = None,
    ) -> Self:
        """Also put a copy of each row through the steps that `factory(p)` returns.

        `when` chooses the rows, as `filter` does. All rows go on unchanged. The branch's sinks
        commit with the run's.

        >>> large = []
        >>> orders = ff.rows([{"qty": 1}, {"qty": 9}])
        >>> orders.branch(lambda p: p.save(large.append), lambda row: row["qty"] > 5).to_list()
        [{'qty': 1}, {'qty': 9}]
        >>> large
        [{'qty': 9}]
        """
        return self._then(Branch(self._factory("branch", factory), function_name(factory), when))

    def apply(self, factory: Callable[[Self], Self]) -> Self:
        """`factory(self)`: a way to use a chain of steps again without leaving this one.

        >>> def tidy(p):
        ...     return p.trim().as_int("qty")
        >>> ff.rows([{"sku": " a ", "qty": "2"}]).apply(tidy).to_list()
        [{'sku': 'a', 'qty': 2}]
        """
        check_function("apply", factory)
        result = factory(self)
        if not isinstance(result, Base):
            raise UsageError(
                f"apply: {function_name(factory)} returned a {type(result).__name__}. It must "
                "return a pipeline: `return p.trim()`. For a function of a row, use add_step."
            )
        return result


def concat[P: Combining](*pipelines: P) -> P:
    """The rows of each pipeline in turn: `first.concat(*others)`.

    >>> ff.concat(ff.rows([{"id": 1}]), ff.rows([{"id": 2, "new": True}])).to_list()
    [{'id': 1}, {'id': 2, 'new': True}]
    """
    if not pipelines:
        raise UsageError("concat needs at least one pipeline.")
    _plan("concat", pipelines[0])
    return pipelines[0].concat(*pipelines[1:])


def _plan(step: str, other: object) -> Plan:
    if not isinstance(other, Base):
        many = isinstance(other, list | tuple) and any(isinstance(item, Base) for item in other)
        remedy = f"Unpack it: {step}(*pipelines)" if many else "Use ff.read(path) or ff.rows(rows)"
        raise UsageError(f"{step} takes a pipeline, not a {type(other).__name__}. {remedy}.")
    source_of(other.plan)
    return other.plan
