"""Matrix products from which some elements of the factors are left out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.core.array import Array
from plait.engine.core.primitive import Axes, Linear, Sample, not_linear
from plait.engine.cpu.looped import vectors
from plait.engine.ir import BOOL, ArrayType, Dim
from plait.engine.kernel import control, memory
from plait.engine.kernel.functions import call_routine, view_from, words_of
from plait.engine.kernel.scalars import constant, convert, lesser, multiply_add, quotient, select
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import add_cotangents, maximum, minimum, multiply
from plait.engine.primitives.contractions.products import Dot, multiply_matrices, numpy_product
from plait.engine.primitives.elementwise import literal_value
from plait.engine.primitives.logic import where
from plait.engine.primitives.reductions import reduce_with
from plait.engine.primitives.shapes import Broadcast, all_mapped, broadcast, full

_MENDED_AT_ONCE = 128


def _term(x: Array, x_kept: Array, y: Array, y_kept: Array) -> Array:
    return where(minimum(x_kept, y_kept), multiply(x, y), 0)


class MaskedDot(Dot):
    """A `Dot` of `x, x_kept, y, y_kept`, without the terms in which a factor is not kept.

    Such a factor must be zero. So the plain product is right, unless it has a NaN.
    """

    def factors_and_masks(self, operands: Sequence[Any]) -> Sequence[Any]:
        return *operands[::2], *operands[1::2]

    def result_type(self, x: ArrayType, x_kept: ArrayType, y: ArrayType, y_kept: ArrayType) -> Any:
        return super().result_type(x, y)

    def evaluate(self, *operands: np.ndarray) -> Any:
        return self._on_matrices(_in_numpy, operands[:2], operands[2:])

    def unroll(self, *operands: np.ndarray) -> Any:
        return self._on_matrices(_unrolled, operands[:2], operands[2:])

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (x, x_kept, y, y_kept), (dx, _, dy, _) = primals, tangents
        return add_cotangents(
            None if dx is None else self(where(x_kept, dx, 0), x_kept, y, y_kept),
            None if dy is None else self(x, x_kept, where(y_kept, dy, 0), y_kept),
        )

    def transpose(self, cotangent: Array, x: Any, x_kept: Array, y: Any, y_kept: Array) -> Any:
        if isinstance(x, Linear) and isinstance(y, Linear):
            raise not_linear(self)
        _, rows, summed, columns = map(len, self._runs(x.type.shape, y.type.shape))
        b, incoming = self.batch_rank, (cotangent, full(cotangent.type.with_dtype(BOOL), True))
        # The second mask of each `where` tells an outer derivative which sums have no term.
        if isinstance(x, Linear):
            other = [self._swapped(v, summed) for v in (y, y_kept)]
            product = self.replace(summed_rank=columns)(*incoming, *other)
            used = reduce_with(maximum, y_kept, range(b + summed, y_kept.ndim))
            used = broadcast(used, x.type.shape, [*range(b), *range(b + rows, x_kept.ndim)])
            return where(minimum(x_kept, used), product, 0), None, None, None
        other = [self._swapped(v, rows) for v in (x, x_kept)]
        product = self.replace(summed_rank=rows)(*other, *incoming)
        used = reduce_with(maximum, x_kept, range(b, b + rows))
        used = broadcast(used, y.type.shape, range(b + summed))
        return None, None, where(minimum(y_kept, used), product, 0), None

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Array:
        sides = [
            all_mapped(batch_size, mapped[part], operands[part])
            if any(mapped[part])
            else operands[part]
            for part in (slice(2), slice(2, 4))
        ]
        return self._batch([any(mapped[:2]), any(mapped[2:])], *sides)

    def is_costly(self, *operands: ArrayType) -> bool:
        return super().is_costly(*operands[::2])

    def simplify(self, producer: Any, x: Array, x_kept: Array, y: Array, y_kept: Array) -> Any:
        def keeps_all(mask: Array) -> bool:
            maker, operands = producer(mask)
            if isinstance(maker, Broadcast):
                return bool(literal_value(operands[0]))
            return mask.contents is not None and mask.type.is_small and bool(mask.contents.all())

        if keeps_all(x_kept) and keeps_all(y_kept):
            return Dot(*self.parameters)(x, y)
        if self.repeatable and not self._suits_blocking(x.type, y.type):
            return self._sum_of_terms(_term, [x, x_kept], [y, y_kept])
        return _term(x, x_kept, y, y_kept) if x.ndim == y.ndim == self.batch_rank else None

    def axes(self, *operands: ArrayType) -> Axes:
        plain = super().axes(*operands[::2])
        return plain._replace(operands=[labels for labels in plain.operands for _ in range(2)])

    def lowers_in_lanes(self, *operands: ArrayType) -> bool:
        return not self.repeatable and super().lowers_in_lanes(*operands[::2])

    def lower(self, context: Any, *operands: View) -> View:
        return self._lower(
            context, _in_lanes if control.in_lanes() else _blocked, operands[:2], operands[2:]
        )

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def product(primitive: MaskedDot) -> Any:
            return lambda x, a, y, b: primitive(where(a, x, 0), a, where(b, y, 0), b)

        return [
            Sample(product(cls(0, 1)), "f64[n,n] bool[n,n] f64[n,12] bool[n,12]"),
            Sample(product(cls(1, 1)), "c64[2,3,n] bool[2,3,n] c64[2,n] bool[2,n]"),
        ]


def _in_numpy(x: np.ndarray, x_kept: np.ndarray, y: np.ndarray, y_kept: np.ndarray) -> np.ndarray:
    result = numpy_product(x, y)
    if not np.isnan(result).any():
        return result
    batch = tuple(range(x.ndim - 2))
    is_plain = np.isfinite(x).all((*batch, -2)) & np.isfinite(y).all((*batch, -1))
    result = numpy_product(x[..., is_plain], y[..., is_plain, :])
    for k in np.flatnonzero(~is_plain):
        kept = x_kept[..., :, k, None] & y_kept[..., k, None, :]
        result = result + np.where(kept, x[..., :, k, None] * y[..., k, None, :], 0)
    return result


def _unrolled(x: np.ndarray, x_kept: np.ndarray, y: np.ndarray, y_kept: np.ndarray) -> np.ndarray:
    def entry(index: tuple[int, ...]) -> Any:
        total = constant(-0.0, x.flat[0].dtype)
        for k in range(x.shape[-1]):
            left, right = (*index[:-1], k), (*index[:-2], k, index[-1])
            term = multiply_add(x[left], y[right], total)
            total = select(x_kept[left] & y_kept[right], term, total)
        return total

    return memory.tabulate((*x.shape[:-1], y.shape[-1]), entry)


def _in_lanes(x: View, x_kept: View, y: View, y_kept: View, result: View) -> None:
    vectors.multiply(x, y, result, kept=(x_kept, y_kept))


def _blocked(x: View, x_kept: View, y: View, y_kept: View, result: View) -> None:
    """The plain product, and then its rows with a NaN again."""
    multiply_matrices(x, y, result)
    call_routine(_mend_rows, x.dtype, *words_of(x, x_kept, y, y_kept, result))


def _mend_rows(dtype: np.dtype, *words: Any) -> None:
    rest, dtypes = iter(words), (dtype, BOOL, dtype, BOOL, dtype)
    x, x_kept, y, y_kept, result = (view_from(rest, each, 2) for each in dtypes)
    (rows, columns), depth, lanes = result.shape, x.shape[1], memory.lanes_for(x.dtype)
    wide = np.result_type(x.dtype, np.float64)
    room = memory.empty([_MENDED_AT_ONCE], wide)

    def has_nan(row: View) -> Any:
        def step(j: Any, _: Any, found: Any) -> list[Any]:
            return [found | row[j].is_nan()]

        whole, start = columns & -lanes, [constant(False, BOOL)]
        (found,) = control.vector_loop(0, whole, lanes, step, start, whole_steps=True)
        rest = control.loop(
            columns - whole, lambda j, f: step(whole + j, None, f), [control.any_lane(found)]
        )
        return rest[0]

    def mend(i: Any, number: Any, whole: View) -> None:
        span = number * _MENDED_AT_ONCE, lesser(_MENDED_AT_ONCE, columns - number * _MENDED_AT_ONCE)
        row, totals = whole.along(0, *span), room.along(0, 0, span[1])

        def add_row(k: Any) -> None:
            def add_term(total: View, value: View, is_kept: View) -> None:
                term = convert(x[i, k] * value[()], wide)
                total[()] = select(is_kept[()], total[()] + term, total[()])

            terms = [totals, y.at(k).along(0, *span), y_kept.at(k).along(0, *span)]
            control.branch(x_kept[i, k], lambda: memory.for_each(terms, add_term))

        memory.for_each([totals], lambda total: total.__setitem__((), 0))
        control.loop(depth, add_row, work=1)
        memory.for_each([row, totals], lambda to, v: to.__setitem__((), convert(v[()], x.dtype)))

    def visit(i: Any) -> None:
        row = result.at(i).restride([columns], [1])  # The rows of a product are contiguous.
        parts = quotient(columns + (_MENDED_AT_ONCE - 1), _MENDED_AT_ONCE)
        control.branch(
            has_nan(row), lambda: control.loop(parts, lambda k: mend(i, k, row)), rare=True
        )

    control.loop(rows, visit, work=1)
