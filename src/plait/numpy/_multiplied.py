"""Products along an axis, with derivatives that never divide and so hold at zeros too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array
from plait.engine.core.primitive import Sample
from plait.engine.ir.sizes import product
from plait.engine.primitives.arithmetic import multiply
from plait.engine.primitives.reductions import Cumulative, Reduce, reduce_sum
from plait.engine.primitives.shapes import full, move_axis, permute, reshape, zeros
from plait.engine.primitives.slices import Concatenate, slice_axis


def _others(x: Array, reverse: bool) -> Array:
    """The product of the elements before each one along the last axis, or of those after it."""
    last, (*rest, n) = x.ndim - 1, x.type.shape
    parts = [full(x.type.with_shape((*rest, 1)), 1), RunningProduct(multiply, reverse)(x)]
    return slice_axis(Concatenate(last)(*parts[:: -1 if reverse else 1]), last, int(reverse), n)


class Product(Reduce):
    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        shape = primals[0].type.shape
        lines = (*result.type.shape, product(shape[axis] for axis in self.over))
        order = [*self._kept(len(shape)), *self.over]
        x, dx = (reshape(permute(value, order), lines) for value in (*primals, *tangents))
        return reduce_sum(dx * (_others(x, False) * _others(x, True)), [result.ndim])

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(multiply, (0,)), "f64[n,3]", 0.8, 1.2)]


class RunningProduct(Cumulative):
    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        def step(_: Array, earlier: list[Array], row: list[Array]) -> Any:
            total = earlier[0] * row[0] + row[1]
            return [total], [total], ()

        (x,), last = primals, result.ndim - 1
        rows = [move_axis(v, last, 0) for v in (x, tangents[0] * _others(x, self.reverse))]
        start = [zeros(rows[0].type.row())]
        (totals,) = loop(step, x.type.shape[last], start, rows, self.reverse).stacked
        return move_axis(totals, 0, last)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(multiply, reverse), "f64[2,n]", 0.8, 1.2) for reverse in (False, True)]
