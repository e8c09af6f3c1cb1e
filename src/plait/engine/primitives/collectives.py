"""Where the examples of a named `vmap` meet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from plait.engine.base.errors import UnsupportedError
from plait.engine.core.array import Array
from plait.engine.core.primitive import Primitive, not_linear
from plait.engine.ir import ArrayType, Dim
from plait.engine.primitives.arithmetic import add
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.reductions import reduce_with
from plait.engine.primitives.shapes import all_mapped, move_axis


class _Collective(Primitive):
    """Works on the first operand of all examples of the `vmap` whose example number is the second.

    That `vmap` is the only one for which the second operand is mapped. Its rule removes this.
    """

    joins_examples: ClassVar[bool] = True

    def evaluate(self, *operands: Any) -> Any:
        raise UnsupportedError(
            "psum or one of its kin is in code that the examples run one by one: under a predicate "
            "or after a size that differs between them, or in lax.map.",
            "Return the values from the vmap, and combine them outside it.",
        )

    def simplify(self, producer: Any, *operands: Array) -> Any:
        return self.evaluate()


class AcrossExamples(_Collective):
    """Their values, combined into one."""

    combine: Any

    def result_type(self, x: ArrayType, example: ArrayType) -> ArrayType:
        self.combine.result_dtype(x.dtype, x.dtype)
        return x

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self(tangents[0], primals[1]) if self.combine == add else NotImplemented

    def transpose(self, cotangent: Array, x: Any, example: Array) -> Sequence[Array | None]:
        if self.combine != add:
            raise not_linear(self)
        return self(cotangent, example), None

    def batch_results(
        self, batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]
    ) -> Any:
        if not mapped[1]:
            return [self(*operands)], [True]
        return [reduce_with(self.combine, all_mapped(batch_size, mapped, operands)[0], [0])], [
            False
        ]


class AllExamples(_Collective):
    """Their values, stacked. There are `count` examples."""

    count: Dim

    def result_type(self, x: ArrayType, example: ArrayType) -> ArrayType:
        return x.stacked(self.count)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self(tangents[0], primals[1])

    def transpose(self, cotangent: Array, x: Any, example: Array) -> Sequence[Array | None]:
        return gather(AcrossExamples(add)(cotangent, example), example), None

    def batch_results(
        self, batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]
    ) -> Any:
        if not mapped[1]:
            return [move_axis(self(*operands), 1, 0)], [True]
        return all_mapped(batch_size, mapped, operands)[:1], [False]
