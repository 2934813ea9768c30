"""Reads a function's bytecode into a formula, by running it on symbols.

At a branch both ways are run, up to where they meet, and what differs becomes a `Choice`.
An instruction that is not known here leaves the function alone.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any

from fanfold.engine.bytecode import Op, instructions, outer_value
from fanfold.engine.translate import Untranslatable, displays, symbols
from fanfold.engine.translate.paths import Path, meetings_of
from fanfold.engine.translate.symbols import (
    ROW,
    Entries,
    Method,
    Outside,
    Symbol,
    apply,
    node,
    operand,
)
from fanfold.engine.translate.tree import (
    MEANINGS,
    REJECT,
    Apply,
    Cell,
    Choice,
    Const,
    Formula,
    Has,
    Node,
    outcomes,
)

MOST_INSTRUCTIONS = 1000  # over all paths and helpers
_VARIADIC = 0x04 | 0x08
_NONE, _TRUE, _FALSE = Const(None), Const(True), Const(False)
_UNARY = {"UNARY_NOT": "not", "UNARY_NEGATIVE": "neg", "TO_BOOL": "bool", "FORMAT_SIMPLE": "str"}
_BUILDS = {"BUILD_STRING": "concat", "BUILD_TUPLE": "tuple", "BUILD_LIST": "list"}


def read(function: Callable[..., Any], kind: str, target: str = "") -> Formula:
    """The formula of a `RowCall`'s function, with its captured variables as they are now.

    >>> read(lambda row: row["qty"] * 2, "field", "twice").writes["twice"].op
    '*'
    """
    reader, path = _Reader(), Path()
    try:
        result = node(reader.call(function, [ROW], path, drops=kind == "row"))
        if kind == "row":
            keep = _passes(result, {})
        elif path.writes:
            raise Untranslatable("it changes the row")
        elif kind == "test":
            keep = operand(result)
        else:
            keep, path.writes = _TRUE, {target: symbols.cell_value(result)}
    except RecursionError:
        raise Untranslatable("it is too long") from None
    return Formula(path.writes, keep, Apply("all", tuple(path.effects)), tuple(reader.captured))


def read_tests(tests: Iterable[tuple[str, Callable[[Any], Any]]]) -> Formula:
    """The formula of a filter whose functions each take one column's value. All must hold."""
    reader, path = _Reader(), Path()
    keep: Node = _TRUE
    try:
        for name, test in reversed(list(tests)):
            keep = Choice(operand(reader.call(test, [Cell(name)], path)), keep, _FALSE)
    except RecursionError:
        raise Untranslatable("it is too long") from None
    return Formula({}, keep, Apply("all", tuple(path.effects)), tuple(reader.captured))


def _passes(result: Node, known: dict[Node, Node]) -> Node:
    if isinstance(result, Choice):
        if result not in known:
            arms = (_passes(arm, known) for arm in (result.then, result.otherwise))
            known[result] = Choice(result.test, *arms)
        return known[result]
    if result is ROW or result is REJECT:
        return _TRUE if result is ROW else REJECT
    if isinstance(result, Const) and result.value is None:
        return _FALSE
    raise Untranslatable("it returns something other than its row")


class _Reader:
    def __init__(self) -> None:
        self.captured: dict[str, None] = {}
        self.budget = MOST_INSTRUCTIONS

    def capture(self, value: Any, name: str) -> Symbol:
        self.captured[name] = None
        return symbols.symbol(value, name)

    def call(self, function: Any, args: list[Symbol], path: Path, drops: bool = False) -> Symbol:
        """Run a plain function. `drops` says that only a row that it returns lives on."""
        if type(function) is MethodType:
            function, args = function.__func__, [self.capture(function.__self__, "self"), *args]
        if type(function) is not FunctionType:
            raise Untranslatable("it is not a plain function")
        code, defaults = function.__code__, function.__defaults__ or ()
        names = code.co_varnames[: code.co_argcount]
        missing = len(names) - len(args)
        if code.co_flags & _VARIADIC or code.co_kwonlyargcount or not 0 <= missing <= len(defaults):
            raise Untranslatable(f"the arguments of {code.co_name} are not plain")
        if any(op.name == "RETURN_GENERATOR" for op in instructions(code)):
            raise Untranslatable("it is async, or it yields")
        if any(op.name == "FOR_ITER" or op.name == "GET_ITER" for op in instructions(code)):
            raise Untranslatable("it has a loop")
        if any(op.handler is not None for op in instructions(code)):
            raise Untranslatable("it has a try or a with")
        for arg in args:
            path.evaluate(arg)
        used = defaults[len(defaults) - missing :]
        args = args + [*map(self.capture, used, names[len(args) :], strict=False)]
        inner = Path([], dict(zip(names, args, strict=True)), path.writes, path.effects)
        _Frame(self, function, drops).run(inner, 0, len(instructions(code)))
        path.writes = inner.writes
        return inner.stack.pop()


class _Frame:
    """One call of one function."""

    def __init__(self, reader: _Reader, function: FunctionType, drops: bool) -> None:
        self._reader, self._function, self._drops = reader, function, drops
        self._ops, self._meetings = instructions(function.__code__), meetings_of(function.__code__)

    def run(self, path: Path, at: int, until: int) -> None:
        """Take a path up to an instruction. At the end, its stack holds only the result."""
        while at < until:
            self._reader.budget -= 1
            if self._reader.budget < 0:
                raise Untranslatable("it is too long")
            op = self._ops[at]
            if op.name == "RETURN_VALUE" or op[:2] == ("RAISE_VARARGS", 1):
                result = path.stack.pop()
                if op.name != "RETURN_VALUE":
                    result = REJECT if result is REJECT else symbols.call(result, [])
                    path.evaluate(REJECT)
                elif self._drops and isinstance(result, Entries) and result.on_row:
                    path.writes, result = dict(result.items), ROW
                for item in path.stack:
                    path.evaluate(item)
                path.stack, path.variables = [result], {}
            elif op.jump is None:
                self._execute(op, path)
            elif op.name != "JUMP":
                self._branch(path, at, op.jump)
            at = self._meetings[at]

    def _branch(self, path: Path, at: int, jump: int) -> None:
        name, meeting = self._ops[at].name, self._meetings[at]
        if not name.startswith(("POP_JUMP_IF_", "JUMP_IF_")):
            raise Untranslatable(f"it uses the instruction {name}")
        test = operand(path.stack.pop())
        stays, jumps = path.fork(), path.fork()
        if name.endswith("_OR_POP"):
            jumps.stack.append(test)
        self.run(stays, at + 1, meeting)
        self.run(jumps, jump, meeting)
        if meeting == len(self._ops):
            for lost, other in ((stays, jumps), (jumps, stays)):
                results = outcomes(node(lost.stack[0]))
                if REJECT in lost.effects or (self._drops and ROW not in results):
                    lost.writes = dict(other.writes)
                    break
        if name.endswith("NONE"):
            test = apply("is", test, _NONE)
        negated = "FALSE" in name or "NOT_NONE" in name
        path.join(test, *((stays, jumps) if negated else (jumps, stays)))

    def _execute(self, op: Op, path: Path) -> None:
        stack, arg = path.stack, op.arg
        match op.name:
            case "COPY_FREE_VARS":
                pass
            case "STORE_FAST":
                path.variables[arg] = stack.pop()
                path.evaluate(path.variables[arg])
            case "POP_TOP":
                path.evaluate(stack.pop())
            case "SWAP":
                stack[-1], stack[-arg] = stack[-arg], stack[-1]
            case "STORE_SUBSCR":
                value, whole, index = path.pop(3)
                if whole is not ROW:
                    raise Untranslatable("it changes something other than its row")
                path.writes[symbols.key(index)] = symbols.cell_value(value)
                path.evaluate(value)
            case "UNPACK_SEQUENCE":
                whole = stack.pop()
                fits = apply("==", apply("len", whole), Const(arg))
                path.evaluate(Choice(fits, _NONE, REJECT))
                if isinstance(whole, Const) and type(whole.value) not in (tuple, list):
                    raise Untranslatable("it unpacks what has no order")
                stack += [apply("item", whole, Const(n)) for n in reversed(range(arg))]
            case _:
                stack.append(self._value(op, path))

    def _value(self, op: Op, path: Path) -> Symbol:
        """Run an instruction that leaves one value."""
        stack, arg = path.stack, op.arg
        match op.name:
            case "LOAD_CONST":
                return symbols.symbol(arg)
            case "LOAD_FAST":
                if arg not in path.variables:
                    raise Untranslatable(f"{arg} may have no value")
                return path.variables[arg]
            case "LOAD_GLOBAL" | "LOAD_DEREF":
                value = outer_value(self._function, op)
                built_in = op.name == "LOAD_GLOBAL" and value is vars(builtins).get(arg)
                built_in = built_in and arg not in self._function.__globals__
                return (symbols.symbol if built_in else self._reader.capture)(value, arg)
            case "LOAD_ATTR":
                return symbols.attribute(stack.pop(), arg)
            case "COPY":
                return stack[-arg]  # type: ignore[no-any-return]
            case "BINARY_SUBSCR":
                whole, index = path.pop(2)
                if whole is ROW:
                    return path.writes.get(symbols.key(index)) or Cell(symbols.key(index))
                return symbols.subscript(whole, index)
            case "BINARY_SLICE":
                return symbols.sliced(*path.pop(3))
            case "BUILD_SLICE" if arg == 2:
                return apply("slice", *path.pop(2))
            case "BUILD_SLICE":
                raise Untranslatable("it has a slice with a step")
            case "BINARY_OP" if arg == "|" and stack[-2] is ROW:
                return displays.merged(path, *path.pop(2))
            case "BINARY_OP" | "COMPARE_OP":
                return _binary(op, *path.pop(2))
            case "IS_OP" | "CONTAINS_OP":
                found = (_is if op.name == "IS_OP" else _in)(path, *path.pop(2))
                return apply("not", found) if arg else found
            case "CALL" | "CALL_KW":
                keywords = op.name == "CALL_KW" and bool(stack.pop())
                return self._call(path, *path.pop(arg + 1), keywords=keywords)
            case "CONVERT_VALUE" if arg is str:
                return apply("str", stack.pop())
            case "FORMAT_WITH_SPEC":
                return symbols.formatted(*path.pop(2))
            case name if name in displays.INSTRUCTIONS:
                return displays.built(op, path)
            case name if name in _UNARY:
                return apply(_UNARY[name], stack.pop())
            case name if name in _BUILDS:
                return apply(_BUILDS[name], *path.pop(arg))
            case "STORE_GLOBAL" | "STORE_DEREF":
                raise Untranslatable(f"it changes {arg}")
        raise Untranslatable(f"it uses the instruction {op.name}")

    def _call(self, path: Path, function: Symbol, *args: Symbol, keywords: bool) -> Symbol:
        if symbols.is_refusal(function):
            return symbols.call(function, list(args))
        if keywords:
            raise Untranslatable("it passes a keyword argument")
        if isinstance(function, Method) and function.owner is ROW:
            if function.name != "get" or len(args) not in (1, 2):
                raise Untranslatable(f"it calls the row's {function.name}")
            name, default = symbols.key(args[0]), operand((*args, _NONE)[1])
            path.evaluate(default)
            return path.writes.get(name) or Cell(name, default)
        if isinstance(function, Outside) and type(function.value) in (FunctionType, MethodType):
            try:
                return self._reader.call(function.value, list(args), path)
            except Untranslatable:
                raise Untranslatable(f"it calls {function.name}") from None
        return symbols.call(function, list(args))


def _binary(op: Op, left: Symbol, right: Symbol) -> Node:
    name = op.arg.removesuffix("=") if op.name == "BINARY_OP" else op.arg
    if name not in MEANINGS:
        raise Untranslatable(f"it uses {op.arg}")
    if name != op.arg and not all(map(_is_scalar, outcomes(operand(left)))):
        raise Untranslatable("it changes a container")
    return apply(name, left, symbols.constant(right, "an exponent") if name == "**" else right)


def _is_scalar(found: Node) -> bool:
    if isinstance(found, Const):
        return type(found.value) not in (list, set, dict)
    if isinstance(found, Cell):
        return found.default is None or all(map(_is_scalar, outcomes(found.default)))
    if isinstance(found, Apply) and found.op in ("+", "-", "*", "slice", "item", "get"):
        return all(_is_scalar(one) for arg in found.args for one in outcomes(arg))
    return not (isinstance(found, Apply) and found.op in symbols.SEQUENCES)


def _is(path: Path, left: Symbol, right: Symbol) -> Node:
    if isinstance(right, Const) and (right.value is None or type(right.value) is bool):
        return apply("is", left, right)
    raise Untranslatable("it uses `is` on a value")


def _in(path: Path, item: Symbol, container: Symbol) -> Node:
    if container is not ROW:
        return apply("in", item, container)
    return _TRUE if symbols.key(item) in path.writes else Has(symbols.key(item))
