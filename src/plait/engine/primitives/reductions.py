"""Reductions and running totals."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.core.array import Array
from plait.engine.core.primitive import Axes, Linear, Primitive, Sample, not_linear
from plait.engine.ir import ArrayType, Dim
from plait.engine.ir.kinds import is_complex
from plait.engine.ir.sizes import is_nonnegative, product
from plait.engine.ir.types import estimate, is_small
from plait.engine.kernel import control, memory
from plait.engine.kernel.scalars import constant, convert
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import (
    CompensatedAdd,
    add,
    maximum,
    minimum,
    multiply,
    rounds,
)
from plait.engine.primitives.conversions import converted, imaginary_part, make_complex, real_part
from plait.engine.primitives.logic import equal, where
from plait.engine.primitives.precision import LONGEST_NARROW_SUM, sum_dtype
from plait.engine.primitives.shapes import (
    Broadcast,
    Reshape,
    Transpose,
    broadcast,
    full,
    permute,
    renumbered,
    reshape,
)
from plait.engine.primitives.slices import Concatenate, slice_axis


def _pairwise(combine: Any, values: list[Any]) -> Any:
    """A balanced tree is more accurate than a chain, and its halves run side by side."""
    if len(values) <= 2:
        return reduce(combine, values)
    middle = len(values) // 2
    return combine(_pairwise(combine, values[:middle]), _pairwise(combine, values[middle:]))


class Reduce(Primitive):
    """Combine along the ascending axes `over`, with `add`, `multiply`, `maximum` or `minimum`.

    An empty reduction gives the identity. Products get their derivative in `plait.numpy`.
    Few terms are always combined in one order. Many are taken in the order that is fastest, and
    the result depends on that order unless the reduction is `repeatable`.
    """

    combine: Any
    over: tuple[int, ...]
    repeatable: bool = False

    def _kept(self, ndim: int) -> list[int]:
        return [axis for axis in range(ndim) if axis not in self.over]

    def result_type(self, x: ArrayType) -> ArrayType:
        self.combine.result_dtype(x.dtype, x.dtype)
        return ArrayType([n for axis, n in enumerate(x.shape) if axis not in self.over], x.dtype)

    def evaluate(self, x: np.ndarray) -> Any:
        dtype = x.dtype
        if x.size > LONGEST_NARROW_SUM and rounds(self.combine, dtype):
            dtype = sum_dtype(dtype, math.prod(x.shape[axis] for axis in self.over))
        return self.combine.ufunc.reduce(x, self.over, dtype, initial=self.combine.identity(dtype))

    def is_exact(self, x: ArrayType) -> bool:
        return not rounds(self.combine, x.dtype)

    def _has_fixed_order(self, x: ArrayType) -> bool:
        return rounds(self.combine, x.dtype) and is_small([x.shape[axis] for axis in self.over])

    def has_free_order(self, x: ArrayType) -> bool:
        is_plain = self.combine in (add, multiply) and not self.repeatable
        return is_plain and x.is_inexact and not self._has_fixed_order(x)

    def as_repeatable(self) -> Reduce:
        return self.replace(repeatable=True)

    def _repeatably(self, x: Array) -> Array:
        """A product is taken in order. A sum is taken with so many bits that order hardly tells."""
        if self.combine == multiply:
            type, count = self.result_type(x.type), product(x.type.shape[a] for a in self.over)
            rows = reshape(permute(x, [*self._kept(x.ndim), *self.over]), (*type.shape, count))
            ones = full(type.with_shape((*type.shape, 1)), 1)
            running = Cumulative(multiply)(Concatenate(type.ndim)(ones, rows))
            return reshape(slice_axis(running, type.ndim, count, 1), type.shape)
        if is_complex(x.dtype):
            return make_complex(self(real_part(x)), self(imaginary_part(x)))
        if x.dtype != np.float64:
            return converted(reduce_sum(converted(x, np.float64), self.over), x.dtype)
        pair = Reduce(CompensatedAdd(), self.over)(make_complex(x, -0.0))
        total, error = real_part(pair), imaginary_part(pair)
        return where(equal(error, error), total + error, total)  # An infinite sum's error is NaN.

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

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return self.replace(over=tuple(axis + 1 for axis in self.over))(x)

    def simplify(self, producer: Any, x: Array) -> Any:
        inner, operands = producer(x)
        if all(x.type.shape[axis] == 1 for axis in self.over):
            return Reshape(self.result_type(x.type).shape)(x)
        if self.repeatable:
            return self._repeatably(x)
        if isinstance(inner, Broadcast) and self.combine in (maximum, minimum):
            return self._before_broadcast(inner, *operands)
        # Reduce in the order of memory, and transpose less.
        if isinstance(inner, Transpose) and not (self._has_fixed_order(x.type) and self.over[1:]):
            over = tuple(sorted(inner.order[axis] for axis in self.over))
            kept = [axis for axis in inner.order if axis not in over]
            return permute(
                self.replace(over=over)(*operands), [sorted(kept).index(a) for a in kept]
            )
        return None

    def _before_broadcast(self, repeat: Broadcast, x: Array) -> Array | None:
        """The extreme of copies of a value is that value."""
        if not all(is_nonnegative(repeat.shape[a] - 1) for a in self.over if a not in repeat.kept):
            return None
        kept = self._kept(len(repeat.shape))
        extreme = reduce_with(
            self.combine, x, [k for k, a in enumerate(repeat.kept) if a not in kept]
        )
        places = [kept.index(axis) for axis in repeat.kept if axis in kept]
        return broadcast(extreme, [repeat.shape[axis] for axis in kept], places)

    def axes(self, x: ArrayType) -> Axes:
        whole = self.over if self._has_fixed_order(x) else ()
        labels = [None if axis in whole else axis for axis in range(x.ndim)]
        return Axes([labels], [self._kept(x.ndim)], fold=self.combine)

    def row(self, axes: Axes, label: int, index: Array, x: Array) -> Array:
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
            Sample(cls(add, (0, 1), repeatable=True), "c128[n,20]"),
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

    def _total_dtype(self, x: Any) -> np.dtype:
        length = x.shape[-1 - self.inner]
        return sum_dtype(x.dtype, length) if rounds(self.combine, x.dtype) else x.dtype

    def evaluate(self, x: np.ndarray) -> Any:
        return self._accumulate(self.combine.ufunc, x, self._total_dtype(x))

    def is_exact(self, x: ArrayType) -> bool:
        return self.combine.is_exact(x)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self(*tangents) if self.combine == add else NotImplemented

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        if self.combine != add:
            raise not_linear(self)
        return [self.replace(reverse=not self.reverse)(cotangent)]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return self(x)

    def simplify(self, producer: Any, x: Array) -> Any:
        """Down the columns of an array, whole rows are combined at a time."""
        maker, operands = producer(x)
        if self.inner or not isinstance(maker, Transpose):
            return None
        row = operands[0].type.shape[maker.order[-1] + 1 :]
        is_wide = estimate(row) >= tuning.NARROWEST_RUNNING_ROW
        return maker(self.replace(inner=len(row))(*operands)) if row and is_wide else None

    def axes(self, x: ArrayType) -> Axes:
        labels = [*range(x.ndim - 1 - self.inner), *[None] * (1 + self.inner)]
        return Axes([labels], [labels])

    def unroll(self, x: np.ndarray) -> Any:
        return self._accumulate(np.frompyfunc(self.combine.emit, 2, 1), x)

    def lower(self, context: Any, x: View) -> View:
        result, work = context.new_result(), memory.polling_work(x)
        wide = self._total_dtype(context.operand_types[0])
        # Starting a sum from -0 keeps a first element of -0.
        start = constant(-0.0 if self.combine == add else self.combine.identity(wide), wide)

        def along_row(source: View, target: View) -> None:
            def step(i: Any, total: Any) -> Any:
                place = source.shape[0] - 1 - i if self.reverse else i
                total = self.combine.emit(total, convert(source[place], wide))
                target[place] = convert(total, x.dtype)
                return [total]

            control.loop(source.shape[0], step, [start], work)

        def combine_into(target: View, total: View, source: View) -> None:
            total[()] = value = self.combine.emit(total[()], convert(source[()], wide))
            target[()] = convert(value, x.dtype)

        def by_rows(source: View, target: View) -> None:
            def step(i: Any) -> None:
                place = source.shape[0] - 1 - i if self.reverse else i
                memory.for_each([target.at(place), totals, source.at(place)], combine_into, work)

            memory.for_each([totals], lambda total: total.__setitem__((), start))
            control.loop(source.shape[0], step, work=work)

        if self.inner:
            totals = memory.empty(x.shape[-self.inner :], wide)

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
