"""What the primitives on stacks of matrices share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine import tuning
from plait.engine.base.dtypes import FLOAT
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.engine.core.primitive import Axes, Linear, Primitive, not_linear
from plait.engine.ir import ArrayType, Dim
from plait.engine.ir.kinds import is_floating
from plait.engine.ir.types import estimate, is_small
from plait.engine.kernel import memory
from plait.engine.kernel.scalars import multiply_add
from plait.engine.kernel.views import View
from plait.engine.primitives.shapes import all_mapped, move_axis

# Up to this order NumPy is quicker across a stack than LAPACK is on each of its matrices.
LARGEST_ACROSS_STACK = 8
PIVOT = np.dtype(np.int32)


def beats_a_call(x: ArrayType) -> bool:
    """Whether inline code is quicker than LAPACK, although `x` may be too large for SIMD lanes."""
    return x.estimated_size <= tuning.LARGEST_INLINE_FACTORIZATION**2 and not x.variables


def minus_products(total: Any, xs: Iterable[Any], ys: Iterable[Any]) -> Any:
    """`total - xs @ ys` among registers, as a chain of fused multiply-adds."""
    for x, y in zip(xs, ys, strict=True):
        total = multiply_add(-x, y, total)
    return total


class OnMatrices(Primitive):
    """Works on each matrix of a stack. All operands and results start with the stack's axes.

    A subclass writes its rules for one matrix: `evaluate_one` in NumPy, `unroll_one` on registers,
    and `lower_one`, which gets views of the operands and then of the results. `loop_one` takes its
    place for real matrices of a middling size, and may run in SIMD lanes.
    """

    core_rank: ClassVar[int] = 2  # Of the first operand.
    evaluate_one: ClassVar[Callable[..., Any]]
    unroll_one: ClassVar[Any] = None
    lower_one: ClassVar[Any] = None
    loop_one: ClassVar[Any] = None

    def stack_rank(self, first: Any) -> int:
        return len(first.shape) - self.core_rank

    def _result_types(self, *operands: ArrayType) -> Sequence[Any]:
        types = self.result_type(*operands)
        return types if self.multiple_results else [types]

    def _each(self, rule: Any, operands: Sequence[np.ndarray], results: list[np.ndarray]) -> Any:
        if any(result.size for result in results):
            for index in np.ndindex(*operands[0].shape[: self.stack_rank(operands[0])]):
                values = rule(*[x[(*index, ...)] for x in operands])
                values = values if self.multiple_results else [values]
                for result, value in zip(results, values, strict=True):
                    result[(*index, ...)] = value
        return results if self.multiple_results else results[0]

    def evaluate(self, *operands: np.ndarray) -> Any:
        if self.stack_rank(operands[0]) == 0 and all(x.size for x in operands):
            return self.evaluate_one(*operands)
        types = self._result_types(*[ArrayType(x.shape, x.dtype) for x in operands])
        results = [np.empty(type.shape, type.dtype) for type in types]
        return self._each(self.evaluate_one, operands, results)

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Any:
        return self(*all_mapped(batch_size, mapped, operands))

    def is_costly(self, first: ArrayType, *_: ArrayType) -> bool:
        return (
            min(estimate([n]) for n in first.shape[-self.core_rank :]) >= tuning.ORDER_WORTH_SAVING
        )

    def axes(self, *operands: ArrayType) -> Axes:
        rank = self.stack_rank(operands[0])

        def labels(types: Sequence[ArrayType]) -> list[list[int | None]]:
            return [[*range(rank), *[None] * (x.ndim - rank)] for x in types]

        return Axes(labels(operands), labels(self._result_types(*operands)))

    def unroll(self, *operands: np.ndarray) -> Any:
        if self.unroll_one is None or 0 in operands[0].shape:
            return NotImplemented
        types = self._result_types(*[ArrayType(x.shape, FLOAT) for x in operands])
        results = [np.empty(type.shape, object) for type in types]
        return self._each(self.unroll_one, operands, results)

    def suits_loops(self, first: ArrayType, *others: ArrayType) -> bool:
        """Whether `loop_one` computes it. One matrix decides, so a stack changes no rounding."""
        if self.loop_one is None or not is_floating(first.dtype):
            return False
        types = (first, *others, *self._result_types(first, *others))
        cores = [x.with_shape(x.shape[self.stack_rank(first) :]) for x in types]
        if any(x.variables or x.estimated_size == 0 for x in cores):
            return False
        matrices = cores[:1] if isinstance(self, OnColumns) else cores
        return all(x.estimated_size <= tuning.LARGEST_LOOPED_MATRIX for x in matrices)

    def _is_inline(self, *operands: ArrayType) -> bool:
        types = (*operands, *self._result_types(*operands))
        has_rule = self.unroll_one is not None and 0 not in operands[0].shape
        return has_rule and all(map(beats_a_call, types))

    def lowers_in_lanes(self, *operands: ArrayType) -> bool:
        return self._is_inline(*operands) or self.suits_loops(*operands)

    def places(self, context: Any) -> list[View]:
        """Memory for the results; by default column-major, as LAPACK writes it."""
        rank, places = self.stack_rank(context.operand_types[0]), []
        for type in context.result_types:
            order = [*range(rank), *reversed(range(rank, type.ndim))]
            shape = context.shape([type.shape[axis] for axis in order])
            places.append(memory.empty(shape, type.dtype).transpose(order))
        return places

    def lower(self, context: Any, *operands: View) -> Any:
        if self.lower_one is None:
            return NotImplemented
        if self._is_inline(*context.operand_types):
            return self.unroll(*map(context.registers, range(len(operands))))
        rule = self.loop_one if self.suits_loops(*context.operand_types) else self.lower_one
        results = self.places(context)
        views = [*map(context.operand, range(len(operands))), *results]
        memory.for_each_core(self.stack_rank(operands[0]), views, rule)
        return results if self.multiple_results else results[0]


class OnColumns(OnMatrices):
    """Maps each column of its last operand linearly, by a map that the other operands define.

    After the stack's axes that operand has one axis of rows, and then any number for the columns.
    """

    def transposed_map(self, cotangent: Array, *coefficients: Array) -> Array:
        raise NotImplementedError

    def result_type(self, *operands: ArrayType) -> ArrayType:
        first, columns, rank = operands[0], operands[-1], self.stack_rank(operands[0])
        if first.shape[: rank + 1] != columns.shape[: rank + 1]:
            raise ShapeError(f"{self.name} cannot apply {first} to {columns}.")
        return columns

    def transpose(self, cotangent: Array, *operands: Any) -> Sequence[Array | None]:
        coefficients = operands[:-1]
        if any(isinstance(x, Linear) for x in coefficients):
            raise not_linear(self)
        return [*[None] * len(coefficients), self.transposed_map(cotangent, *coefficients)]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Array:
        if any(mapped[:-1]):
            return super().batch(batch_size, mapped, *operands)
        last = operands[-1].ndim - 1
        return move_axis(self(*operands[:-1], move_axis(operands[-1], 0, last)), last, 0)

    def is_costly(self, *operands: ArrayType) -> bool:
        return super().is_costly(*operands) and operands[-1].ndim > self.stack_rank(operands[0]) + 1

    def axes(self, *operands: ArrayType) -> Axes:
        """A small system can also be cut along its columns."""
        axes, columns, rank = super().axes(*operands), operands[-1], self.stack_rank(operands[0])
        cores = operands[0].shape[rank:], columns.shape[rank : rank + 1]
        if self.unroll_one is None or not all(map(is_small, cores)):
            return axes
        labels = [None if axis == rank else axis for axis in range(columns.ndim)]
        return Axes([*axes.operands[:-1], labels], [labels])
