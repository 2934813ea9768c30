"""`set_field`, `remove_field`, `rename_fields`, `select` and `with_origin`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fanfold.engine.batch import Batch, Row
from fanfold.engine.calls import RowCall
from fanfold.engine.columns import Repeat, is_plain
from fanfold.engine.context import Context
from fanfold.engine.demand import Use
from fanfold.engine.errors import ScriptError, UsageError, blame, brief
from fanfold.engine.ledger import Ledger
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import About, Schema, fit
from fanfold.engine.step import Step, check_function, check_names
from fanfold.steps.base import label
from fanfold.steps.guarded import awaited

CONTAINERS = list, dict, set  #: a constant of these types is copied for each row


class SetField(Step):
    """Gives every row one value."""

    def __init__(self, name: str, value: Any) -> None:
        check_names("set_field", [name])
        if callable(value):
            raise UsageError(
                f"set_field takes a constant. For a function, use add_field({name!r}, ...)."
            )
        self.target, self.value, self.label = name, value, label("set_field", [name])
        self.portable = is_plain(value)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self.target = schema.target(self.target)
        return schema.plus(self.target)

    def use(self) -> Use:
        return Use((), [self.target])

    def describe(self, schema: Schema) -> About:
        return {"op": "set", "values": {self.target: ["value", self.value, self.target]}}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        return batch.put({self.target: constant(self.value, len(batch))})


def constant(value: Any, length: int) -> Sequence[Any]:
    """A column of one value, in which no two rows share a list, dict or set."""
    column = Repeat(value, length)
    return list(map(copy.deepcopy, column)) if isinstance(value, CONTAINERS) else column


class WithOrigin(Step):
    """Puts each row's source and line into new columns."""

    label = "with_origin"
    portable = True

    def __init__(self, source: str | None, line: str | None) -> None:
        named = {"source": source, "line": line}
        self.targets = {part: name for part, name in named.items() if name is not None}
        if len(check_names(self.label, self.targets.values())) < len(self.targets):
            raise UsageError(f"with_origin: source= and line= are both {line!r}.")

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._refuse_taken(schema.names)
        return schema.plus(*self.targets.values())

    def describe(self, schema: Schema) -> About:
        return {"op": "set", "values": {name: ["call"] for name in self.targets.values()}}

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        self._refuse_taken(batch.names)
        added = {name: getattr(batch.origin, part) for part, name in self.targets.items()}
        return batch.put(added, exact=True)

    def _refuse_taken(self, names: tuple[str, ...]) -> None:
        for part, name in self.targets.items():
            if fit(name, names) in names:
                raise UsageError(
                    f"{self.name} would replace the column {fit(name, names)!r}. "
                    f'Choose another name, as in with_origin({part}="origin_{part}").'
                )


class _Rekey(Step):
    """A step that changes only keys, by one plan for each set of keys."""

    portable = True
    names: tuple[str, ...] = ()

    def plan(self, keys: tuple[str, ...]) -> dict[str, str]:
        """Each new key, with the old one whose value it takes."""
        raise NotImplementedError

    def bind(self, schema: Schema, context: Context) -> Schema:
        for name in self.names:
            schema.find(name, self.name)
        return Schema(tuple(self.plan(schema.names)), schema.open)

    def apply(self, batch: Batch, ledger: Ledger) -> Batch:
        for name in self.names:
            self.column(batch, name, ledger)  # so that a name which no row has is reported
        return batch.rekey(self.plan)


def selection(names: Iterable[str], keys: tuple[str, ...]) -> dict[str, str]:
    """For `Batch.rekey`: the keys that these names fit, in the names' order."""
    return {key: key for name in names if (key := fit(name, keys)) in keys}


class Select(_Rekey):
    """Keeps the named columns, in the order given. One that a row lacks stays absent."""

    def __init__(self, names: Iterable[object]) -> None:
        self.names = check_names("select", names)
        self.label = label("select", self.names)

    def plan(self, keys: tuple[str, ...]) -> dict[str, str]:
        return selection(self.names, keys)

    def bind(self, schema: Schema, context: Context) -> Schema:
        found = super().bind(schema, context)
        return Schema(tuple(map(schema.target, self.names)), open=False) if schema.open else found

    def use(self) -> Use:
        return Use(self.names, drops=True)

    def describe(self, schema: Schema) -> About:
        return {"op": "select", "columns": self.names}


class RemoveField(_Rekey):
    """Removes the named columns."""

    def __init__(self, names: Iterable[object]) -> None:
        self.names = check_names("remove_field", names)
        self.label = label("remove_field", self.names)

    def use(self) -> Use:
        return Use((), self.names)

    def describe(self, schema: Schema) -> About:
        return {"op": "remove", "columns": self.names}

    def plan(self, keys: tuple[str, ...]) -> dict[str, str]:
        gone = {fit(name, keys) for name in self.names}
        return {key: key for key in keys if key not in gone}


class RemoveFieldWhen(RowCall):
    """Removes the named columns from the rows that pass a test."""

    def __init__(self, names: Iterable[object], when: Callable[[Row], Any]) -> None:
        check_function("remove_field(when=)", when)
        self._removal = RemoveField(names)
        super().__init__("row", when, self._removal.label)

    def prove(self) -> None:
        return None

    def bind(self, schema: Schema, context: Context) -> Schema:
        for name in self._removal.names:
            schema.find(name, self.name)
        return super().bind(schema, context)

    def caller(self, context: Context) -> Callable[[Row], Any]:
        when, plan = super().caller(context), self._removal.plan

        def remove(row: Row) -> Row | Reject:
            if isinstance(answer := awaited(when(row), context), Reject):
                return answer
            return {key: row[key] for key in plan(tuple(row))} if answer else row

        return remove


class RenameFields(_Rekey):
    """Renames columns where they stand. Two that would get one name are refused."""

    def __init__(self, renames: Mapping[str, str] | Callable[[str], str]) -> None:
        self.renames = dict(renames) if isinstance(renames, Mapping) else renames
        if isinstance(self.renames, dict):
            self.names = check_names("rename_fields", self.renames, required=False)
            check_names("rename_fields", self.renames.values(), required=False)
        else:
            check_function("rename_fields", renames)
            self.portable = False
        self.label = label("rename_fields", self.names)

    def bind(self, schema: Schema, context: Context) -> Schema:
        self._debug = context.settings.debug
        self._called: dict[str, str] = {}  # the function is asked once for each name
        return super().bind(schema, context)

    def describe(self, schema: Schema) -> About:
        if isinstance(self.renames, dict):
            return {"op": "rename", "names": self.renames}
        if schema.open:
            return {"op": "opaque", "function": self.renames}
        return {"op": "rename", "names": self._called}

    def plan(self, keys: tuple[str, ...]) -> dict[str, str]:
        if isinstance(self.renames, dict):
            renames = {fit(old, keys): new for old, new in self.renames.items()}
        else:
            renames = self._called
            with blame(ScriptError, f"The function of {self.name} raised", debug=self._debug):
                renames |= {key: self.renames(key) for key in keys if key not in renames}
        plan: dict[str, str] = {}
        for key in keys:
            new = renames.get(key, key)
            if key in renames and not isinstance(new, str):
                raise UsageError(
                    f"{self.name}: the new name of {key!r} is {brief(new)}. Return text."
                )
            if plan.setdefault(new, key) != key:
                raise UsageError(
                    f"{self.name}: {plan[new]!r} and {key!r} would both be called {new!r}. "
                    "Choose another name, or remove one first."
                )
        return plan
