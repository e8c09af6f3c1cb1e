"""Reductions and running totals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from plait.core.array import Array
from plait.core.primitive import Axes, Linear, Primitive, Sample, not_linear
from plait.ir import ArrayType, Dim
from plait.ir.types import estimate
from plait.kernel import control, memory
from plait.kernel.scalars import constant
from plait.kernel.views import View
from plait.primitives.arithmetic import add, maximum, minimum, multiply
from plait.primitives.conversions import converted
from plait.primitives.logic import equal, where
from plait.primitives.shapes import Reshape, Transpose, broadcast, permute, renumbered

_NARROWEST_RUNNING_ROW = 8


def _pairwise(combine: Any, values: list[Any]) -> Any:
    """A balanced tree is more accurate than a chain, and its halves run side by side."""
    if len(values) <= 2:
        return reduce(combine, values)
    middle = len(values) // 2
    return combine(_pairwise(combine, values[:middle]), _pairwise(combine, values[middle:]))


class Reduce(Primitive):
    """Combine along the ascending axes `over`, with `add`, `multiply`, `maximum` or `minimum`.

    An empty reduction gives the identity. Products get their derivative in `plait.numpy`.
    """

    combine: Any
    over: tuple[int, ...]

    def _kept(self, ndim: int) -> list[int]:
        return [axis for axis in range(ndim) if axis not in self.over]

    def result_type(self, x: ArrayType) -> ArrayType:
        self.combine.result_dtype(x.dtype, x.dtype)
        return ArrayType([n for axis, n in enumerate(x.shape) if axis not in self.over], x.dtype)

    def evaluate(self, x: np.ndarray) -> Any:
        return self.combine.ufunc.reduce(
            x, self.over, x.dtype, initial=self.combine.identity(x.dtype)
        )

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (x,), (dx,) = primals, tangents
        if self.combine in (add, multiply):
            return self(dx) if self.combine == add else NotImplemented
        best = equal(x, broadcast(result, x.type.shape, self._kept(x.ndim)))
        ties = reduce_sum(converted(best, x.dtype), self.over)
        return reduce_sum(where(best, dx, 0), self.over) / maximum(ties, 1)

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        if self.combine != add:
            raise not_linear(self)
        return [broadcast(cotangent, x.type.shape, self._kept(x.type.ndim))]

    def batch(self, lanes: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return self.replace(over=tuple(axis + 1 for axis in self.over))(x)

    def simplify(self, producer: Any, x: Array) -> Any:
        inner, operands = producer(x)
        if all(x.type.shape[axis] == 1 for axis in self.over):
            return Reshape(self.result_type(x.type).shape)(x)
        if isinstance(inner, Transpose):  # Reduce in the order of memory, and transpose less.
            over = tuple(sorted(inner.order[axis] for axis in self.over))
            kept = [axis for axis in inner.order if axis not in over]
            return permute(
                self.replace(over=over)(*operands), [sorted(kept).index(a) for a in kept]
            )
        return None

    def axes(self, x: ArrayType) -> Axes:
        return Axes([range(x.ndim)], [self._kept(x.ndim)], fold=self.combine)

    def lane(self, axes: Axes, label: int, index: Array, x: Array) -> Array:
        over = renumbered(self.over, label)
        return self.replace(over=over)(x) if over else x

    def unroll(self, x: np.ndarray) -> Any:
        rows = x.transpose(*self._kept(x.ndim), *self.over)
        shape = rows.shape[: x.ndim - len(self.over)]
        return memory.tabulate(shape, lambda i: _pairwise(self.combine.emit, list(rows[i].flat)))

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(add, (0,)), "f64[n,3]"),
            Sample(cls(add, (0, 2)), "f32[2,n,n]"),
            Sample(cls(add, (1,)), "c128[n,n]"),
            Sample(cls(maximum, (1,)), "f64[n,70]"),
            Sample(cls(minimum, (0,)), "bool[n]"),
            Sample(cls(multiply, (0,)), "i32[n,2]"),
        ]


_reduction = lru_cache(maxsize=256)(Reduce)


def reduce_with(combine: Any, x: Array, axes: Iterable[int]) -> Array:
    over = tuple(sorted(axes))
    return _reduction(combine, over)(x) if over else x


def reduce_sum(x: Array, axes: Iterable[int]) -> Array:
    return reduce_with(add, x, axes)


class Cumulative(Primitive):
    """Running combination along the axis before the last `inner`. Only sums have a derivative."""

    combine: Any
    reverse: bool = False
    inner: int = 0

    def _accumulate(self, ufunc: Any, x: np.ndarray, *dtype: Any) -> Any:
        order: Any = (
            ...,
            slice(None, None, -1 if self.reverse else 1),
            *[slice(None)] * self.inner,
        )
        return ufunc.accumulate(x[order], -1 - self.inner, *dtype)[order]

    def result_type(self, x: ArrayType) -> ArrayType:
        self.combine.result_dtype(x.dtype, x.dtype)
        return x

    def evaluate(self, x: np.ndarray) -> Any:
        return self._accumulate(self.combine.ufunc, x, x.dtype)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self(*tangents) if self.combine == add else NotImplemented

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        if self.combine != add:
            raise not_linear(self)
        return [self.replace(reverse=not self.reverse)(cotangent)]

    def batch(self, lanes: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return self(x)

    def simplify(self, producer: Any, x: Array) -> Any:
        """Down the columns of an array, whole rows are combined at a time."""
        maker, operands = producer(x)
        if self.inner or not isinstance(maker, Transpose):
            return None
        row = operands[0].type.shape[maker.order[-1] + 1 :]
        is_wide = estimate(row) >= _NARROWEST_RUNNING_ROW
        return maker(self.replace(inner=len(row))(*operands)) if row and is_wide else None

    def axes(self, x: ArrayType) -> Axes:
        labels = [*range(x.ndim - 1 - self.inner), *[None] * (1 + self.inner)]
        return Axes([labels], [labels])

    def unroll(self, x: np.ndarray) -> Any:
        return self._accumulate(np.frompyfunc(self.combine.emit, 2, 1), x)

    def lower(self, context: Any, x: View) -> View:
        result, work = context.new_result(), memory.polling_work(x)

        def along_row(source: View, target: View) -> None:
            def step(i: Any, total: Any) -> Any:
                place = source.shape[0] - 1 - i if self.reverse else i
                target[place] = total = self.combine.emit(total, source[place])
                return [total]

            # Starting a sum from -0 keeps a first element of -0.
            start = -0.0 if self.combine == add else self.combine.identity(x.dtype)
            control.loop(source.shape[0], step, [constant(start, x.dtype)], work)

        def combine_into(target: View, total: View, source: View) -> None:
            target[()] = self.combine.emit(total[()], source[()])

        def by_rows(source: View, target: View) -> None:
            length = source.shape[0]
            first, step = (length - 1, -1) if self.reverse else (0, 1)

            def advance(i: Any) -> None:
                last = first + step * i
                rows = target.at(last + step), target.at(last), source.at(last + step)
                memory.for_each(rows, combine_into, work)

            control.branch(length > 0, lambda: memory.copy(target.at(first), source.at(first)))
            control.loop(length - 1, advance, work=work)

        memory.for_each_core(
            x.ndim - 1 - self.inner, [x, result], by_rows if self.inner else along_row
        )
        return result

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(add), "f64[3,n]"),
            Sample(cls(add, reverse=True), "c128[n,4]"),
            Sample(cls(maximum), "i32[n]"),
            Sample(cls(add, inner=1), "f32[2,n,40]"),
            Sample(cls(add, reverse=True, inner=2), "f64[n,n,3]"),
        ]
