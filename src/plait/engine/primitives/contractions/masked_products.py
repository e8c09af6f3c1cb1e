"""Matrix products from which some elements of the factors are left out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.core.array import Array
from plait.engine.core.primitive import Axes, Linear, Sample, not_linear
from plait.engine.cpu import masked
from plait.engine.cpu.looped import vectors
from plait.engine.ir import BOOL, ArrayType, Dim
from plait.engine.ir.types import estimate
from plait.engine.kernel import control, memory
from plait.engine.kernel.scalars import (
    constant,
    multiply_add,
    select,
)
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import add_cotangents, maximum, minimum, multiply
from plait.engine.primitives.contractions.kernels import as_matrix
from plait.engine.primitives.contractions.products import Dot, Ranks, numpy_product
from plait.engine.primitives.elementwise import literal_value
from plait.engine.primitives.logic import where
from plait.engine.primitives.reductions import reduce_with
from plait.engine.primitives.shapes import Broadcast, all_mapped, broadcast, full


def _term(x: Array, x_kept: Array, y: Array, y_kept: Array) -> Array:
    return where(minimum(x_kept, y_kept), multiply(x, y), 0)


def _may_be_sparse(mask: View, result: View) -> bool:
    """Whether to count what it keeps. The first products of a Jacobian keep very little."""
    is_static = all(isinstance(number, int) for number in (*mask.shape, *result.shape))
    if not is_static or mask.repeats_elements:
        return False
    return min(mask.size, result.shape[1]) >= tuning.TERMS_PER_PICKED_TERM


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
        return self._lower(context, self._masked_product, operands[:2], operands[2:])

    def _masked_product(self, ranks: Ranks, *views: View) -> None:
        """The plain product, and then its rows with a NaN again; or just the few kept terms."""
        x, x_kept, y, _, result = views

        def matrices() -> list[View]:
            row_ranks = ranks.rows, ranks.rows, ranks.summed, ranks.summed
            return [*map(as_matrix, views, row_ranks), result]

        if control.in_lanes():
            left, left_kept, right, right_kept, _ = matrices()
            return vectors.multiply(left, right, result, kept=(left_kept, right_kept))

        def plain() -> list[Any]:
            """Gives whether it may have a NaN, which finite factors rule out."""
            self._product(ranks, x, y, result)
            lines: list[Any] = [masked.as_line(x), masked.as_line(y)]
            are_fewer = None not in lines and x.size + y.size < estimate(result.shape)
            return [masked.any_is_not_finite(lines if are_fewer else [result])]

        mask, is_sparse = x_kept.merged(ranks.rows, ranks.summed), constant(False, BOOL)
        if mask is not None and _may_be_sparse(mask, result):
            is_sparse = masked.keeps_few(mask)
        (by_terms,) = control.branch(is_sparse, lambda: [constant(True, BOOL)], plain)
        control.branch(by_terms, lambda: masked.sum_kept_terms(matrices(), is_sparse))
        return None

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
