"""The least and the greatest value that the integers of a module's code can have."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from plait.engine.ir import INDEX
from plait.engine.kernel.builder import Function, Module
from plait.engine.kernel.instructions import Instruction


class Range(NamedTuple):
    least: Any  # An integer, or an infinity.
    greatest: Any

    def joined(self, other: Range) -> Range:
        return Range(min(self.least, other.least), max(self.greatest, other.greatest))


_ANY = Range(-math.inf, math.inf)


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return Range(min(corners), max(corners))


def _shifted(a: Range, distance: Range) -> Range:
    if not 0 <= distance.least <= distance.greatest < 63:
        return _ANY
    return _product(a, Range(1 << distance.least, 1 << distance.greatest))


def _quotient(a: Range, b: Range) -> Range:
    if a.least < 0 or b.least < 1 or math.inf in (a.greatest, b.greatest):
        return _ANY
    return Range(a.least // b.greatest, a.greatest // b.least)


_ARITHMETIC: dict[str, Callable[[Range, Range], Range]] = {
    "add": lambda a, b: Range(a.least + b.least, a.greatest + b.greatest),
    "sub": lambda a, b: Range(a.least - b.greatest, a.greatest - b.least),
    "mul": _product,
    "shl": _shifted,
    "udiv": _quotient,
}


class Bounds:
    """Follows integers through arithmetic, and from callers into the functions that they call.

    So it knows the sizes in a routine, which takes them as arguments, if they are static in the
    program. It does not look into memory or through loops.
    """

    def __init__(self, module: Module) -> None:
        self._limits = module.limits
        self._known: dict[Instruction, Range] = {}
        for function in reversed(module.functions):  # Callers come first.
            for value, copy in function.captured.items():
                self._known[copy] = self.of(value)
            for x in function.body.walk():
                self.of(x)  # In their order, which keeps the recursion shallow.
                if x.op == "call" and isinstance(x.detail, Function):
                    self._pass_arguments(function, x, x.detail)

    def _pass_arguments(self, caller: Function, call: Instruction, callee: Function) -> None:
        pairs = [
            *zip(callee.parameters[::-1], call.operands[::-1], strict=False),
            *zip(callee.stored_parameters, caller.stored_arguments.get(call, ()), strict=True),
        ]
        for parameter, value in pairs:
            given = self.of(value)
            self._known[parameter] = self._known.get(parameter, given).joined(given)

    def of(self, x: Any) -> Range:
        if isinstance(x, int):
            return Range(x, x)
        if x.dtype != INDEX or x.lanes > 1:
            return _ANY
        if x not in self._known:
            self._known[x] = found = self._computed(x)
            if x in self._limits:
                self._known[x] = Range(0, min(found.greatest, self.of(self._limits[x]).greatest))
        return self._known[x]

    def _computed(self, x: Instruction) -> Range:
        if x.op == "constant":
            return Range(x.detail, x.detail)
        if x.op in _ARITHMETIC:
            return _ARITHMETIC[x.op](*map(self.of, x.operands))
        if x.op != "select":
            return _ANY
        first, second, condition = x.operands
        a, b = self.of(first), self.of(second)
        compared = list(condition.operands) if condition.op == "lt" else None
        if compared not in ([first, second], [second, first]):
            return a.joined(b)
        extreme = min if compared == [first, second] else max
        return Range(extreme(a.least, b.least), extreme(a.greatest, b.greatest))
