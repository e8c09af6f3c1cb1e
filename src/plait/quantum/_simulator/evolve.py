"""The primitives that apply a table of gates to a batch of states, and their derivatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from plait.api import derivatives
from plait.api.vmap import vmap
from plait.core.array import Array
from plait.core.primitive import Linear, Primitive, apply, not_linear
from plait.core.state import state
from plait.ir import ArrayType, Dim
from plait.ir.types import estimate
from plait.primitives.shapes import all_mapped, or_zeros, reshape
from plait.quantum._simulator import rows as on_numpy
from plait.quantum._simulator import stepwise
from plait.quantum._simulator.engine import Engine
from plait.quantum._simulator.rows import Layout
from plait.transforms.call import call_of
from plait.transforms.forward import jvp

# Updating this many amplitudes on NumPy takes about as long as compiling the simulator.
_WORTH_COMPILING = 1 << 22


class OnStates(Primitive):
    """After the first `shared` operands, each operand and result has a row for each state."""

    shared: ClassVar[int] = 0

    def batch(self, lanes: Dim, mapped: Sequence[bool], *operands: Array) -> Any:
        if any(mapped[: self.shared]):
            return NotImplemented
        count = operands[-1].type.shape[mapped[-1]]
        own = all_mapped(lanes, mapped[self.shared :], operands[self.shared :])
        merged = [reshape(x, (lanes * count, x.type.shape[2])) for x in own]
        results = apply(self, [*operands[: self.shared], *merged])
        split = [reshape(x, (lanes, count, x.type.shape[1])) for x in results]
        return split if self.multiple_results else split[0]

    def on_one_state(self, work: int, *operands: Array) -> Array:
        """The result for operands without rows. Much `work` runs natively, also outside `jit`."""
        rows = [reshape(x, (1, *x.type.shape)) for x in operands[self.shared :]]
        operands = (*operands[: self.shared], *rows)
        if state.trace.is_staged or work < _WORTH_COMPILING:
            result = self(*operands)
        else:
            (result,) = call_of(lambda *xs: [self(*xs)], [x.type for x in operands])(*operands)
        return reshape(result, result.type.shape[1:])


class _OnTable(OnStates):
    """The operands start with the rows, their entries, and the first amplitudes of the state."""

    layout: Layout
    shared: ClassVar[int] = 1

    def result_type(self, rows: ArrayType, entries: ArrayType, *_: ArrayType) -> Any:
        return entries.with_shape((entries.shape[0], 2**self.layout.qubits))

    def _jvp_of(
        self, function: Callable[..., Any], primals: Sequence[Array], tangents: Sequence[Any]
    ) -> Any:
        each = vmap(partial(function, self.layout, primals[0]))
        return jvp(each, primals[1:], tangents[1:])


class Evolve(_OnTable):
    """The state after the rows, in order. Amplitudes that the initial state lacks are zero."""

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return on_numpy.evolve(self.layout, *operands)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        slopes = [or_zeros(t, x.type) for t, x in zip(tangents[1:], primals[1:], strict=True)]
        return EvolveTangent(self.layout)(*primals, result, *slopes)

    def lower(self, context: Any, *operands: Any) -> Any:
        return Engine(self.layout, context).evolve()


def _stepwise_tangent(layout: Layout, rows: Array, *operands: Array) -> list[Array]:
    entries, initial, _, *slopes = operands
    return [derivatives.jvp(partial(stepwise.evolve, layout, rows), [entries, initial], slopes)[1]]


class EvolveTangent(_OnTable):
    """The tangent of `Evolve`. Further operands: its result, and the two operands' tangents."""

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return on_numpy.tangent(self.layout, *operands)

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self._jvp_of(_stepwise_tangent, primals, tangents)

    def transpose(self, cotangent: Array, *operands: Any) -> Sequence[Array | None]:
        if any(isinstance(x, Linear) for x in operands[:4]):
            raise not_linear(self)
        return [None] * 4 + list(Sweep(self.layout)(*operands[:4], cotangent))

    def lower(self, context: Any, *operands: Any) -> Any:
        return Engine(self.layout, context).tangent()


class Sweep(_OnTable):
    """The transpose of `EvolveTangent`: the adjoint method of Jones and Gacon (2020).

    It undoes unitary gates instead of storing states. Otherwise it stores a state for each stage.
    Further operands: the final state and its cotangent.
    """

    multiple_results: ClassVar[bool] = True

    def result_type(self, rows: ArrayType, entries: ArrayType, initial: ArrayType, *_: Any) -> Any:
        return entries, initial

    def evaluate(self, *operands: np.ndarray) -> Any:
        return on_numpy.sweep(self.layout, *operands)

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self._jvp_of(stepwise.sweep, primals, tangents)

    def transpose(self, cotangents: Sequence[Any], *operands: Any) -> Sequence[Array | None]:
        if any(isinstance(x, Linear) for x in operands[:4]):
            raise not_linear(self)
        slopes = [or_zeros(c, x.type) for c, x in zip(cotangents, operands[1:3], strict=True)]
        return [None] * 4 + [EvolveTangent(self.layout)(*operands[:4], *slopes)]

    def lower(self, context: Any, *operands: Any) -> Any:
        return Engine(self.layout, context).sweep()


def evolve(layout: Layout, rows: Array, entries: Array, initial: Array) -> Array:
    work = estimate(rows.type.shape[:1]) << layout.qubits
    return Evolve(layout).on_one_state(work, rows, entries, initial)
