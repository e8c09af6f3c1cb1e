"""A linear map that is known by its transpose: the derivative of a `custom_vjp` function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.errors import ConcretizationError, DerivativeError
from plait.engine.base.lists import compact, cut, expand, present
from plait.engine.base.state import blaming, state, using
from plait.engine.control.callbacks import PythonCall
from plait.engine.control.loops.loop import Loop
from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array
from plait.engine.core.derivatives import Differentiation
from plait.engine.core.interpreter import run
from plait.engine.core.primitive import Primitive, Sample, not_linear
from plait.engine.core.traces import EAGER, Recording, Trace
from plait.engine.ir import ArrayType, Dim
from plait.engine.ir.kinds import is_complex
from plait.engine.kernel.scalars import real_dtype
from plait.engine.primitives.conversions import converted, make_complex, real_part
from plait.engine.primitives.logic import equal
from plait.engine.primitives.reductions import reduce_sum
from plait.engine.primitives.shapes import all_mapped, iota, or_zeros, reshape, zeros
from plait.engine.transforms.batching import batch
from plait.engine.transforms.forward import jvp
from plait.engine.transforms.reverse import is_linear
from plait.engine.transforms.selections import transpose
from plait.engine.transforms.selections.rules import mixing, with_changes

# (residuals, cotangents of the results) -> a cotangent, or None, for each tangent operand
Backward = Callable[[Sequence[Array], Sequence[Array]], Sequence[Any]]


class Pullback(Primitive):
    """Maps residuals and then tangents to tangents of `types`. Its transpose calls `backward`.

    Only forward mode has to transpose `backward`, so only there must it be linear.
    """

    backward: Backward
    residual_count: int
    types: tuple[ArrayType, ...]
    multiple_results: ClassVar[bool] = True
    takes_halves: ClassVar[bool] = True

    def result_type(self, *operands: ArrayType) -> Sequence[ArrayType]:
        return self.types

    def _forward(self, *operands: Array) -> list[Array]:
        residuals, tangents = cut(operands, self.residual_count)
        try:
            slopes = transpose(lambda *xs: self.backward(residuals, xs), self.types, tangents)
        except DerivativeError as error:
            # A callback, or an iteration that runs until it converges, can hide a linear map.
            if not issubclass(error.culprit, Loop | PythonCall):
                raise
            slopes = [self._by_rows(k, residuals, tangents) for k in range(len(self.types))]
        return list(map(or_zeros, slopes, self.types))

    def _by_rows(self, k: int, residuals: Sequence[Array], tangents: Sequence[Array]) -> Any:
        """Result `k`, from one call of `backward` for each real number in it."""
        type = self.types[k]

        def part(unit: complex) -> Array:
            def step(index: Array, carries: Any, row: Any) -> Any:
                cotangents = list(map(zeros, self.types))
                chosen = converted(equal(iota([type.size]), index), type.dtype)
                cotangents[k] = reshape(chosen * unit, type.shape)
                total = zeros(ArrayType((), real_dtype(type.dtype)))
                for slope, t in zip(self.backward(residuals, cotangents), tangents, strict=True):
                    if slope is not None:
                        term = reduce_sum(real_part(slope * t), tuple(range(t.ndim)))
                        total += converted(term, total.dtype)
                return (), [total], ()

            return reshape(loop(step, type.size).stacked[0], type.shape)

        if is_complex(type.dtype):
            return make_complex(part(1), part(-1j))
        return part(1) if type.is_inexact else None

    def evaluate(self, *operands: np.ndarray) -> Any:
        with using(EAGER):
            return [x.read("A derivative") for x in self._forward(*map(Array, operands))]

    def simplify(self, producer: Any, *operands: Array) -> Any:
        return self._forward(*operands)

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return jvp(self._forward, primals, tangents)

    def transpose(self, cotangents: Sequence[Any], *operands: Any) -> Sequence[Any]:
        residuals = operands[: self.residual_count]
        if any(is_linear(residuals)):
            raise not_linear(self)
        incoming = list(map(or_zeros, cotangents, self.types))
        return [*[None] * len(residuals), *self.backward(residuals, incoming)]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Any:
        count = self.residual_count

        def backward(residuals: Sequence[Array], cotangents: Sequence[Array]) -> Sequence[Any]:
            nonzero: list[bool] = []

            def example(*inputs: Array) -> list[Array]:
                outgoing = self.backward(inputs[:count], inputs[count:])
                nonzero[:] = present(outgoing)
                return compact(outgoing)

            size = cotangents[0].type.shape[0]
            flags = [*mapped[:count], *[True] * len(cotangents)]
            values, flags = batch(example, size, [*residuals, *cotangents], flags)
            return expand(nonzero, all_mapped(size, flags, values))

        # Shared tangents are repeated first, so that `backward` runs per example before the sum.
        tangents = all_mapped(batch_size, mapped[count:], operands[count:])
        types = tuple(type.stacked(batch_size) for type in self.types)
        return Pullback(backward, count, types)(*operands[:count], *tangents)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def scaled(scale: Array, tangent: Array) -> Sequence[Array]:
            return pullback(lambda r, c: [r[0] * c[0]], [scale], [tangent], [tangent.type])

        return [Sample(scaled, "f64[] f64[n]")]


with_changes.register(Pullback, mixing)


class _PrimalsOnly(Trace):
    """Reads values of finished differentiations as their primals, for closures in `backward`."""

    def __init__(self, parent: Trace) -> None:
        self.parent: Trace = parent
        self.is_staged = parent.is_staged

    def owns(self, array: Array) -> bool:
        trace = getattr(array, "owner", None)
        return isinstance(trace, Differentiation) and trace not in self.parent.chain()

    def strip(self, array: Any) -> Any:
        while array is not None and self.owns(array):
            array = array.primal
        return array

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        with using(self.parent):
            return self.parent.apply(primitive, list(map(self.strip, operands)))


def _recorded(
    backward: Backward, residuals: Sequence[Array], types: tuple[ArrayType, ...]
) -> tuple[Pullback, list[Array]]:
    """A pullback whose residuals are all the traced values that `backward` reads."""
    with using(Recording(state.trace, embed=True)) as recording, blaming(None):
        outgoing = backward(residuals, list(map(recording.new_input, types)))
        program, captured = recording.finish(compact(outgoing))
    nonzero = present(outgoing)

    def replayed(saved: Sequence[Array], cotangents: Sequence[Array]) -> Sequence[Any]:
        return expand(nonzero, run(program, [*saved, *cotangents]))

    return Pullback(replayed, len(captured), types), captured


def pullback(
    backward: Backward,
    residuals: Sequence[Array],
    tangents: Sequence[Array],
    types: Sequence[ArrayType],
) -> Sequence[Array]:
    """Tangents of `types`, defined by the transpose `backward`, which may close over anything."""
    is_staged = state.trace.is_staged
    # An enclosing derivative has to see what `backward` closes over, too.
    if is_staged or any(isinstance(trace, Differentiation) for trace in state.trace.chain()):
        try:
            primitive, captured = _recorded(backward, residuals, tuple(types))
            return primitive(*captured, *tangents)
        except ConcretizationError:  # It needs actual cotangents, which eager reverse mode has.
            if is_staged:
                raise

    def immediate(saved: Sequence[Array], cotangents: Sequence[Array]) -> Sequence[Any]:
        with using(_PrimalsOnly(state.trace)) as trace, blaming(None):
            return list(map(trace.strip, backward(saved, cotangents)))

    return Pullback(immediate, len(residuals), tuple(types))(*residuals, *tangents)
