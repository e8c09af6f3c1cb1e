"""What all elementwise primitives share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.errors import DTypeError, ShapeError
from plait.engine.core.array import Array, scalar
from plait.engine.core.primitive import Axes, Linear, Primitive, Sample
from plait.engine.ir import BOOL, ArrayType, Dim
from plait.engine.ir.kinds import kind_of
from plait.engine.kernel import memory
from plait.engine.primitives.shapes import Broadcast, broadcast, repeat_over

_SAMPLE_DTYPES = {"b": "bool", "i": "i64 i8", "u": "u32", "f": "f64 f32", "c": "c128"}


class Elementwise(Primitive):
    """A function of scalars, applied to operands that have one shape or are scalars.

    A subclass gives the NumPy function `ufunc`, the dtype `kinds` that it takes, `emit` for
    generated code, and `slope` for its derivatives.
    """

    ufunc: ClassVar[Any]
    arity: ClassVar[int] = 1
    kinds: ClassVar[str] = "fc"
    domain: ClassVar[tuple[float, float]] = (-2.0, 2.0)  # Where samples are drawn.

    def __call__(self, *operands: Any) -> Array:
        """Python numbers among the operands take the dtype of the last array."""
        for operand in operands:
            if not isinstance(operand, Array):
                dtype = next(x.dtype for x in reversed(operands) if isinstance(x, Array))
                operands = tuple(
                    x if isinstance(x, Array) else scalar(x, dtype, weak_type=True)
                    for x in operands
                )
                break
        return Primitive.__call__(self, *operands)

    def result_dtype(self, *dtypes: np.dtype) -> np.dtype:
        dtype = dtypes[0]
        if kind_of(dtype) not in self.kinds or dtypes[-1] != dtype:
            raise DTypeError(
                f"{self.name} does not take {' and '.join(map(str, dtypes))}.",
                "Convert the operands with astype.",
            )
        return dtype

    def result_type(self, *operands: ArrayType) -> ArrayType:
        widest = operands[0]
        for x in operands[1:]:
            if not widest.shape:
                widest = x
            elif x.shape and x.shape != widest.shape:
                raise ShapeError(f"{self.name} needs operands of one shape, not {widest} and {x}.")
        dtype = self.result_dtype(*[x.dtype for x in operands])
        return widest if dtype is widest.dtype else ArrayType(widest.shape, dtype)

    def evaluate(self, *operands: np.ndarray) -> Any:
        return type(self).ufunc(*operands)

    def slope(self, position: int, result: Array, *primals: Any) -> Any:
        """The partial derivative for one operand; `None` if it is zero."""
        return NotImplemented

    def term(self, position: int, tangent: Array, result: Array, *primals: Any) -> Any:
        """The part of the result's tangent that comes from one operand."""
        slope = self.slope(position, result, *primals)
        return slope if slope is None or slope is NotImplemented else tangent * slope

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        terms = [self.term(i, t, result, *primals) for i, t in enumerate(tangents) if t is not None]
        if any(term is NotImplemented for term in terms):
            return NotImplemented
        terms = [term for term in terms if term is not None]
        return broadcast(reduce(lambda a, b: a + b, terms), result.type.shape) if terms else None

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Array:
        pairs = list(zip(operands, mapped, strict=True))
        shape = (batch_size, *max((x.type.shape[m:] for x, m in pairs), key=len))
        return self(
            *(
                broadcast(x, shape, range(x.ndim))
                if m
                else repeat_over(batch_size, x)
                if x.ndim
                else x
                for x, m in pairs
            )
        )

    def simplify(self, producer: Any, *operands: Array) -> Any:
        """Compute before broadcasting, and leave scalars as they are."""
        if not any(x.type.ndim and isinstance(producer(x)[0], Broadcast) for x in operands):
            return None
        shape = max((x.type.shape for x in operands), key=len)
        sources = []
        for x in operands:
            inner, inputs = producer(x)
            repeated = x.ndim and isinstance(inner, Broadcast)
            sources.append((inputs[0], inner.kept) if repeated else (x, tuple(range(x.ndim))))
        varying = sorted({axis for _, kept in sources for axis in kept})
        if len(varying) == len(shape):
            slimmer = [s if not s.ndim else x for x, (s, _) in zip(operands, sources, strict=True)]
            changed = any(a is not b for a, b in zip(slimmer, operands, strict=True))
            return self(*slimmer) if changed else None
        core = [shape[axis] for axis in varying]
        inputs = [
            broadcast(s, core, list(map(varying.index, kept))) if kept else s for s, kept in sources
        ]
        return broadcast(self(*inputs), shape, varying)

    def axes(self, *operands: ArrayType) -> Axes:
        return Axes([range(x.ndim) for x in operands], [range(max(x.ndim for x in operands))])

    def emit(self, *operands: Any) -> Any:
        """Generate code for one element."""
        return NotImplemented

    def unroll(self, *operands: np.ndarray) -> Any:
        return self.each_element(self.emit, operands)

    def each_element(self, emit: Any, operands: Sequence[np.ndarray]) -> Any:
        if type(self).emit is Elementwise.emit:
            return NotImplemented
        shape = max([x.shape for x in operands], key=len)
        return memory.tabulate(shape, lambda i: emit(*[x[i if x.ndim else ()] for x in operands]))

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        if not all(hasattr(cls, name) for name in ("ufunc", *cls.fields)):
            return ()
        dtypes = [dtype for kind in cls.kinds for dtype in _SAMPLE_DTYPES[kind].split()]
        operands = [" ".join([f"{dtype}[n]"] * cls.arity) for dtype in dtypes]
        if cls.arity > 1:
            last = dtypes[-1]
            operands.append(" ".join([f"{last}[]", *[f"{last}[n,3]"] * (cls.arity - 1)]))
        return [Sample(cls(), spec, *cls.domain) for spec in operands]


class Predicate(Elementwise):
    """An elementwise primitive that yields truth values."""

    def result_dtype(self, *dtypes: np.dtype) -> np.dtype:
        super().result_dtype(*dtypes)
        return BOOL


class Piecewise(Elementwise):
    """An elementwise primitive that is constant between its jumps."""

    def slope(self, position: int, result: Array, *primals: Any) -> None:
        return None


def for_operand(cotangent: Array, operand: Any) -> Array | None:
    """An elementwise cotangent, summed if the operand is a scalar; `None` if it is not linear."""
    from plait.engine.primitives.reductions import reduce_sum

    if not isinstance(operand, Linear):
        return None
    return cotangent if operand.type.ndim else reduce_sum(cotangent, range(cotangent.ndim))


def literal_value(x: Array) -> Any:
    """The value of a constant scalar, or `None`."""
    return x.contents[()] if x.contents is not None and not x.ndim else None
