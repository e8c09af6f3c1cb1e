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
from plait.kernel import memory
from plait.kernel.code import current
from plait.kernel.memory import View
from plait.primitives.shapes import all_mapped, or_zeros, reshape
from plait.quantum._simulator import rows as on_numpy
from plait.quantum._simulator import stepwise
from plait.quantum._simulator.engine import Engine, Settings, configure
from plait.quantum._simulator.routines import Routine
from plait.quantum._simulator.rows import Layout
from plait.transforms.call import call_of
from plait.transforms.forward import jvp

# Updating this many amplitudes on NumPy takes about as long as compiling the simulator.
_WORTH_COMPILING = 1 << 21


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


def _generate(variant: Any, pointers: Sequence[Any], integers: Sequence[Any]) -> None:
    common, method, *arguments = variant
    getattr(Engine(common, pointers, integers), method)(*arguments)


def _dense_result(context: Any) -> View:
    return context.new_result(0, accept=lambda view: view.is_dense)


class _OnTable(OnStates):
    """The operands start with the rows, their entries, and the first amplitudes of the state."""

    layout: Layout
    shared: ClassVar[int] = 1

    def result_type(self, rows: ArrayType, entries: ArrayType, *_: ArrayType) -> Any:
        return entries.with_shape((entries.shape[0], 2**self.layout.qubits))

    def _routine(self, rows: ArrayType, entries: ArrayType) -> tuple[Routine, Settings]:
        variant, settings = configure(self.layout, rows, entries)
        method, count = self._method()
        return Routine(_generate, (variant, *method), 3 + count, 4 + len(settings)), settings

    def _method(self) -> tuple[tuple[Any, ...], int]:
        """The name and arguments of the `Engine`'s method, and its number of further arrays."""
        raise NotImplementedError

    def simplify(self, producer: Any, rows: Array, entries: Array, *_: Array) -> None:
        self._routine(rows.type, entries.type)[0].link()

    def _run(self, context: Any, *further: View) -> None:
        rows, entries, initial = (memory.dense(context.operand(k)) for k in range(3))
        routine, settings = self._routine(*context.operand_types[:2])
        variant: Any = routine.variant
        manner = "across the batch" if variant[0].across_batch else "in blocks"
        current.module.note("kernel", f"{self.name} of {self.layout.qubits} qubits, {manner}")
        sizes = [rows.shape[0], *entries.shape, initial.shape[1]]
        routine([rows, entries, initial, *further], [*sizes, *settings])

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

    def _method(self) -> tuple[tuple[Any, ...], int]:
        return ("evolve",), 1

    def lower(self, context: Any, *operands: View) -> View:
        self._run(context, result := _dense_result(context))
        return result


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

    def _method(self) -> tuple[tuple[Any, ...], int]:
        return ("tangent",), 3

    def lower(self, context: Any, *operands: View) -> View:
        self._run(context, *map(memory.dense, operands[4:]), result := _dense_result(context))
        return result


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

    def _method(self) -> tuple[tuple[Any, ...], int]:
        return ("sweep", self.layout.is_unitary), 3

    def lower(self, context: Any, *operands: View) -> list[View]:
        final = memory.dense(context.claim(3)) if self.layout.is_unitary else operands[3]
        cotangents, given = memory.dense(context.claim(4)), operands[2].shape[1]
        self._run(context, final, cotangents, result := _dense_result(context))
        if given < cotangents.shape[1]:
            cotangents = memory.duplicate(cotangents.along(1, 0, given))
        return [result, cotangents]


def evolve(layout: Layout, rows: Array, entries: Array, initial: Array) -> Array:
    work = estimate(rows.type.shape[:1]) << layout.qubits
    return Evolve(layout).on_one_state(work, rows, entries, initial)
