"""The primitives that apply a table of gates to a batch of states, and their derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from plait.api.vmap import vmap
from plait.engine.base.config import config
from plait.engine.base.lists import compact, separate
from plait.engine.base.state import using
from plait.engine.control.call import call_of
from plait.engine.core.array import Array
from plait.engine.core.expanded import Expanded
from plait.engine.core.primitive import Linear, Primitive, apply, not_linear
from plait.engine.core.traces import EAGER
from plait.engine.ir import ArrayType, Dim
from plait.engine.kernel import memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import call_routine
from plait.engine.kernel.instructions import POINTER
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import add_cotangents
from plait.engine.primitives.shapes import all_mapped, or_zeros, reshape
from plait.engine.transforms.forward import jvp
from plait.quantum._simulator import rows as reference
from plait.quantum._simulator import stepwise
from plait.quantum._simulator.doubling import Doubling
from plait.quantum._simulator.engine import Engine, configure
from plait.quantum._simulator.rows import Layout

# In updates of an amplitude on NumPy: a call into it, and a compilation of a call to a routine.
_OVERHEAD_OF_A_PASS, _WORTH_COMPILING = 1000, 1 << 22


class OnStates(Primitive):
    """After the first `shared` operands, each operand and result has a row for each state."""

    shared: ClassVar[int] = 0

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Any:
        if any(mapped[: self.shared]):
            return NotImplemented
        count = operands[-1].type.shape[mapped[-1]]
        own = all_mapped(batch_size, mapped[self.shared :], operands[self.shared :])
        merged = [reshape(x, (batch_size * count, x.type.shape[2])) for x in own]
        results = apply(self, [*operands[: self.shared], *merged])
        split = [reshape(x, (batch_size, count, x.type.shape[1])) for x in results]
        return split if self.multiple_results else split[0]

    def on(self, *operands: Array) -> Array:
        """The result for operands without rows."""
        rows = [reshape(x, (1, *x.type.shape)) for x in operands[self.shared :]]
        result = self(*operands[: self.shared], *rows)
        return reshape(result, result.type.shape[1:])

    def evaluate(self, *operands: np.ndarray) -> Any:
        """On NumPy or, for much work, natively also outside `jit`."""
        passes, amplitudes = self.work(*operands)
        if config.disable_jit or passes * (amplitudes + _OVERHEAD_OF_A_PASS) < _WORTH_COMPILING:
            return self.on_numpy(*operands)
        with using(EAGER):
            arrays = list(map(Array, operands))
            results = call_of(lambda *xs: apply(self, xs), [x.type for x in arrays])(*arrays)
        return [x.contents for x in results] if self.multiple_results else results[0].contents

    def work(self, *operands: np.ndarray) -> tuple[int, int]:
        """How many passes it makes, over how many amplitudes."""
        raise NotImplementedError

    def on_numpy(self, *operands: np.ndarray) -> Any:
        raise NotImplementedError


def _generate(variant: Any, *words: Any) -> None:
    common, method, *arguments = variant
    integers, pointers = separate([x.dtype == POINTER for x in words], words)
    getattr(Engine(common, pointers, integers), method)(*arguments)


def _dense_result(context: Any) -> View:
    return context.new_result(0, accept=lambda view: view.is_dense)


def _or_zeros(slopes: Sequence[Any], like: Sequence[Any]) -> list[Array]:
    return [or_zeros(slope, x.type) for slope, x in zip(slopes, like, strict=True)]


def _require_known(primitive: Primitive, operands: Sequence[Any]) -> None:
    if any(isinstance(x, Linear) for x in operands):
        raise not_linear(primitive)


class _OnTable(OnStates):
    """The operands start with the rows, their entries, and the first amplitudes of the state."""

    layout: Layout
    shared: ClassVar[int] = 1

    def result_type(self, rows: ArrayType, entries: ArrayType, *_: ArrayType) -> Any:
        return entries.with_shape((entries.shape[0], 2**self.layout.qubits))

    def work(self, rows: np.ndarray, entries: np.ndarray, *_: np.ndarray) -> tuple[int, int]:
        return len(rows), len(entries) << self.layout.qubits

    def expand(self, rows: Array, *operands: Array) -> Any:
        step_by_step = getattr(stepwise, self._method()[0])
        return vmap(partial(step_by_step, self.layout, rows))(*operands)

    def _method(self) -> tuple[Any, ...]:
        """The name and arguments of the `Engine`'s method."""
        raise NotImplementedError

    def _run(self, context: Any, *further: View) -> None:
        rows, entries, initial = (memory.dense(context.operand(k)) for k in range(3))
        variant, settings = configure(self.layout, *context.operand_types[:2])
        manner = "across the batch" if variant.across_batch else "in blocks"
        current.module.note("kernel", f"{self.name} of {self.layout.qubits} qubits, {manner}")
        sizes = [rows.shape[0], *entries.shape, initial.shape[1]]
        pointers = [x.pointer for x in (rows, entries, initial, *further)]
        call_routine(_generate, (variant, *self._method()), *pointers, *sizes, *settings)


class Evolve(_OnTable):
    """The state after the rows, in order. Amplitudes that the initial state lacks are zero."""

    def on_numpy(self, *operands: np.ndarray) -> np.ndarray:
        return reference.evolve(self.layout, *operands)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        slopes = _or_zeros(tangents[1:], primals[1:])
        return EvolveTangent(self.layout)(*primals, result, *slopes)

    def _method(self) -> tuple[Any, ...]:
        return ("evolve",)

    def lower(self, context: Any, *operands: View) -> View:
        self._run(context, result := _dense_result(context))
        return result


class EvolveTangent(_OnTable):
    """The tangent of `Evolve`. Further operands: its result, and the two operands' tangents."""

    def on_numpy(self, *operands: np.ndarray) -> np.ndarray:
        return reference.tangent(self.layout, *operands)

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        def doubled(rows: Array, entries: Array, initial: Array, _: Array, *slopes: Array) -> Any:
            table = Doubling(self.layout, rows, entries.shape[1])
            operands = table.entries(entries, slopes[0]), table.states(initial, slopes[1])
            return [Evolve(table.layout)(table.rows, *operands)[:, table.size :]]

        return apply(self, primals), jvp(doubled, primals, tangents)[1]

    def transpose(self, cotangent: Array, *operands: Any) -> Sequence[Array | None]:
        _require_known(self, operands[:4])
        return [None] * 4 + list(Sweep(self.layout)(*operands[:4], cotangent))

    def _method(self) -> tuple[Any, ...]:
        return ("tangent",)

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

    def on_numpy(self, *operands: np.ndarray) -> Any:
        return reference.sweep(self.layout, *operands)

    def tangent(self, results: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        """The final state only repeats what the entries and the initial state say."""
        direct = [None, None] if tangents[4] is None else self(*primals[:4], tangents[4])
        if not compact(tangents[1:3]):
            return direct
        slopes = _or_zeros(tangents[1:3], primals[1:3])
        curved = Curvature(self.layout)(*primals[:3], primals[4], *slopes)
        return list(map(add_cotangents, direct, curved))

    def transpose(self, cotangents: Sequence[Any], *operands: Any) -> Sequence[Array | None]:
        _require_known(self, operands[:4])
        slopes = _or_zeros(cotangents, operands[1:3])
        return [None] * 4 + [EvolveTangent(self.layout)(*operands[:4], *slopes)]

    def _method(self) -> tuple[Any, ...]:
        return "sweep", self.layout.is_unitary

    def lower(self, context: Any, *operands: View) -> list[View]:
        final = memory.dense(context.claim(3)) if self.layout.is_unitary else operands[3]
        cotangents, given = memory.dense(context.claim(4)), operands[2].shape[1]
        self._run(context, final, cotangents, result := _dense_result(context))
        if given < cotangents.shape[1]:
            cotangents = memory.duplicate(cotangents.along(1, 0, given))
        return [result, cotangents]


class Curvature(Expanded, OnStates):
    """The tangent of `Sweep` for a fixed cotangent. Being a Hessian, it is its own transpose.

    The operands are the rows, entries, initial states and cotangents, and then the tangents of the
    entries and the initial states.
    """

    layout: Layout
    shared: ClassVar[int] = 1
    multiple_results: ClassVar[bool] = True

    def result_type(self, rows: ArrayType, entries: ArrayType, initial: ArrayType, *_: Any) -> Any:
        return entries, initial

    def expand(self, rows: Array, entries: Array, initial: Array, *rest: Array) -> list[Array]:
        table, (cotangent, entry_slopes, initial_slopes) = (
            Doubling(self.layout, rows, entries.shape[1]),
            rest,
        )
        start, weights = (
            table.states(initial, initial_slopes),
            table.states(cotangent[:, :0], cotangent),
        )
        sweep = Sweep(table.layout)
        totals, first = sweep(
            table.rows, table.entries(entries, entry_slopes), start, start, weights
        )
        return [table.entry_cotangents(totals), first[:, : initial.shape[1]]]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return jvp(self.expand, primals, tangents)

    def transpose(self, cotangents: Sequence[Any], *operands: Any) -> Sequence[Array | None]:
        _require_known(self, operands[:4])
        return [None] * 4 + list(self(*operands[:4], *_or_zeros(cotangents, operands[1:3])))
