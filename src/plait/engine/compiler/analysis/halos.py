"""Whether a loop's step computes each row from rows nearby, and how far errors at the ends spread.

An array is *tall* if it has about as many rows as the loop's large carries. With the same number of
rows taken out of every tall array, the step works on a band. The band's rows are right, except near
an end that is not the array's end, where the step applies the boundary conditions all the same.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from plait.engine.base.lists import cut
from plait.engine.control.loops.loop import Loop
from plait.engine.ir import Atom, Equation, Literal
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.shapes import Broadcast, Reshape
from plait.engine.primitives.slices import Concatenate, Slice, UpdateSlice

# The rows by which tall arrays may differ from the shortest carry, and the depth of a boundary.
EDGE = 8


class _NotLocal(Exception):
    pass


class _Spoilt(NamedTuple):
    """The wrong rows at each end. For an array that is not tall, whether it depends on that end."""

    top: int = 0
    bottom: int = 0


def _widest(margins: Iterable[_Spoilt]) -> _Spoilt:
    return _Spoilt(*map(max, zip(_Spoilt(), *margins, strict=True)))


def _require(condition: Any) -> None:
    if not condition:
        raise _NotLocal


def _is_plain(equation: Equation) -> bool:
    operation = equation.operation
    is_special = operation.subprograms or operation.has_effects or operation.calls_python
    return not (is_special or operation.can_fail or operation.size_variables)


class Rows:
    """The tall arrays of a loop, whose shortest large carry has `height` rows."""

    def __init__(self, loop: Loop, height: int) -> None:
        self.body, self.height = loop.body, height
        captured, _, self.carries, _ = cut(loop.body.inputs, loop.captured, 1, loop.carried)
        literals = {x for e in loop.body.equations for x in e.operands if isinstance(x, Literal)}
        # Carries count twice, since a step reads one array and writes another.
        self.in_memory = list(filter(self.is_tall, [*captured, *literals, *self.carries * 2]))

    @classmethod
    def of(cls, loop: Loop) -> Rows | None:
        """`None` unless the loop has only carries, static shapes, and nothing that could fail."""
        body = loop.body
        large: Any = [x.type.shape[0] for x in body.outputs if not x.type.is_small]
        if not large or len(body.outputs) > loop.carried or not all(map(_is_plain, body.equations)):
            return None
        if any(x.type.variables for x in body.inputs) or max(large) > min(large) + EDGE:
            return None
        return cls(loop, min(large))

    def is_tall(self, x: Any) -> bool:
        return bool(x.type.shape) and self._is_about_height(x.type.shape[0])

    def _is_about_height(self, rows: int) -> bool:
        return abs(rows - self.height) <= EDGE

    def halos(self, steps: int) -> list[int]:
        """The most wrong rows at one end after each step. None at all if the step is not local."""
        carries, halos = [_Spoilt()] * len(self.carries), [0]
        try:
            for _ in range(steps):
                spoilt: dict[Atom, _Spoilt] = dict(zip(self.carries, carries, strict=True))
                for equation in self.body.equations:
                    operands = [spoilt.get(x, _Spoilt()) for x in equation.operands]
                    spoilt.update(dict.fromkeys(equation.results, self._after(equation, operands)))
                carries = [spoilt.get(x, _Spoilt()) for x in self.body.outputs]
                for var, margins in zip(self.carries, carries, strict=True):
                    _require(self.is_tall(var) or not any(margins))
                halos.append(max(halos[-1], *_widest(spoilt.values())))
        except _NotLocal:
            return []
        return halos[1:]

    def _after(self, equation: Equation, margins: list[_Spoilt]) -> _Spoilt:
        operation, operands = equation.operation, equation.operands
        if not any(map(self.is_tall, [*operands, *equation.results])):
            return _widest(margins)
        result: Any = equation.results[0]
        if isinstance(operation, Slice | UpdateSlice):
            _require(self.is_tall(operands[0]) and operation.steps[0] == 1)
            window: Any = operation.starts[0], operation.shape[0], operands[0].type.shape[0]
            if isinstance(operation, Slice):
                return self._read(result, margins[0], *window)
            return _widest([margins[0], self._written(operands[1], margins[1], *window)])
        _require(self.is_tall(result))
        if operation == Concatenate(0):
            _require(sum(map(self.is_tall, operands)) == 1)
            spans = operation.spans([x.type.shape for x in operands])
            parts = zip(operands, margins, spans, strict=True)
            total = result.type.shape[0]
            return _widest(self._written(x, m, start, n, total) for x, m, (start, n) in parts)
        if isinstance(operation, Broadcast):
            _require(self.is_tall(operands[0]) == (0 in operation.kept))
        elif isinstance(operation, Reshape):
            _require(operands[0].type.shape[:1] == operation.shape[:1])
        else:
            _require(isinstance(operation, Elementwise | Concatenate))
        _require(all(self.is_tall(x) or not any(m) for x, m in zip(operands, margins, strict=True)))
        return _widest(margins)

    def _read(self, part: Atom, whole: _Spoilt, start: int, count: int, total: int) -> _Spoilt:
        if self.is_tall(part):
            below = total - start - count
            return _Spoilt(max(whole.top - start, 0), max(whole.bottom - below, 0))
        _require(start + count <= EDGE or total - start <= EDGE)
        return _Spoilt(top=1) if start < EDGE else _Spoilt(bottom=1)

    def _written(self, part: Atom, own: _Spoilt, start: int, count: int, total: int) -> _Spoilt:
        if self.is_tall(part):
            return _Spoilt(start + own.top, total - start - count + own.bottom)
        if start + count <= EDGE:
            _require(not own.bottom)
            return _Spoilt(top=start + count)
        _require(total - start <= EDGE and not own.top)
        return _Spoilt(bottom=total - start)

    def shortened(self, equation: Equation, by: int) -> Any:
        """The operation for tall arrays that lack `by` rows."""
        operation: Any = equation.operation

        def less(dims: tuple[int, ...]) -> tuple[int, ...]:
            return (dims[0] - by, *dims[1:])

        if isinstance(operation, Slice | UpdateSlice) and self.is_tall(equation.operands[0]):
            window: Any = operation
            if self._is_about_height(window.shape[0]):
                return window.replace(shape=less(window.shape))
            return window if window.starts[0] < EDGE else window.replace(starts=less(window.starts))
        if isinstance(operation, Broadcast | Reshape) and self.is_tall(equation.results[0]):
            return operation.replace(shape=less(operation.shape))  # type: ignore[arg-type]
        return operation
