"""The primitives that apply a table of gates to a batch of states, and their derivatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from plait.api.vmap import vmap
from plait.engine import tuning
from plait.engine.base.config import config
from plait.engine.base.lists import compact
from plait.engine.core.array import Array
from plait.engine.core.expanded import Expanded
from plait.engine.core.primitive import Linear, Primitive, apply, not_linear
from plait.engine.ir import ArrayType, Dim
from plait.engine.kernel import memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import Scalar
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import add_cotangents
from plait.engine.primitives.shapes import all_mapped, or_zeros, reshape
from plait.engine.transforms.forward import jvp
from plait.quantum._simulator import rows as reference
from plait.quantum._simulator import stepwise
from plait.quantum._simulator.doubling import Doubling
from plait.quantum._simulator.engine import Engine, configure, spare_qubits
from plait.quantum._simulator.routines import call_in_program, call_now
from plait.quantum._simulator.rows import Layout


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
        """Outside `jit` too, the work is done by routines, which depend on no circuit."""
        return (self.on_numpy if config.disable_jit else self.natively)(*operands)

    def natively(self, *operands: np.ndarray) -> Any:
        raise NotImplementedError

    def on_numpy(self, *operands: np.ndarray) -> Any:
        raise NotImplementedError


def _generate(variant: Any, cells: Scalar) -> None:
    common, method, *arguments = variant
    getattr(Engine(common, cells), method)(*arguments)


def padded(states: np.ndarray, size: int) -> np.ndarray:
    """A copy of `states`, with further qubits in `|0>` up to `size` amplitudes."""
    if states.shape[1] == size:
        return states.copy()
    result = np.zeros((len(states), size), states.dtype)
    result[:, : states.shape[1]] = states
    return result


def dense_result(context: Any) -> View:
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

    def expand(self, rows: Array, *operands: Array) -> Any:
        step_by_step = getattr(stepwise, self._method()[0])
        return vmap(partial(step_by_step, self.layout, rows))(*operands)

    def _method(self) -> tuple[Any, ...]:
        """The name and arguments of the `Engine`'s method."""
        raise NotImplementedError

    @property
    def _stores(self) -> bool:
        return False

    def _run(self, context: Any, *further: View) -> None:
        rows, entries, initial = (memory.dense(context.operand(k)) for k in range(3))
        shapes = (x.shape for x in context.operand_types[:2])
        variant, settings = configure(
            self.layout, next(shapes), next(shapes), entries.dtype, self._stores, in_blocks=False
        )
        manner = "across the batch" if variant.across_batch else "in blocks"
        current.module.note("kernel", f"{self.name} of {self.layout.qubits} qubits, {manner}")
        integers = [rows.shape[0], *entries.shape, initial.shape[1], *settings]
        arrays = [rows, entries, initial, *further]
        call_in_program(_generate, (variant, *self._method()), integers, arrays)

    def _routine(self, *operands: np.ndarray) -> tuple[Callable[..., None], int]:
        """A function of the further arrays that runs it now, and the size of their states.

        A small state gets idle qubits, so that the code for large ones can run it.
        """
        (rows, entries, initial), layout = operands, self.layout
        in_blocks = len(rows) * len(entries) < tuning.GATES_WORTH_A_VARIANT or len(entries) == 1
        if in_blocks and (spare := spare_qubits(layout, entries.dtype)) < 0:
            layout = layout._replace(qubits=layout.qubits - spare)
        variant, settings = configure(
            layout, rows.shape, entries.shape, entries.dtype, self._stores, in_blocks
        )
        integers = [len(rows), *entries.shape, initial.shape[1], *settings]

        def run(*further: np.ndarray) -> None:
            call_now(_generate, (variant, *self._method()), integers, [*operands, *further])

        return run, 2**layout.qubits

    def _final_states(self, *operands: np.ndarray) -> np.ndarray:
        run, size = self._routine(*operands[:3])
        run(*operands[3:], result := np.empty((len(operands[1]), size), operands[1].dtype))
        return np.ascontiguousarray(result[:, : 2**self.layout.qubits])


class Evolve(_OnTable):
    """The state after the rows, in order. Amplitudes that the initial state lacks are zero."""

    def on_numpy(self, *operands: np.ndarray) -> np.ndarray:
        return reference.evolve(self.layout, *operands)

    def natively(self, *operands: np.ndarray) -> np.ndarray:
        return self._final_states(*operands)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        slopes = _or_zeros(tangents[1:], primals[1:])
        return EvolveTangent(self.layout)(*primals, result, *slopes)

    def _method(self) -> tuple[Any, ...]:
        return ("evolve",)

    def lower(self, context: Any, *operands: View) -> View:
        self._run(context, result := dense_result(context))
        return result


class EvolveTangent(_OnTable):
    """The tangent of `Evolve`. Further operands: its result, and the two operands' tangents."""

    def on_numpy(self, *operands: np.ndarray) -> np.ndarray:
        return reference.tangent(self.layout, *operands)

    def natively(self, *operands: np.ndarray) -> np.ndarray:
        return self._final_states(*operands[:3], *operands[4:])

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
        self._run(context, *map(memory.dense, operands[4:]), result := dense_result(context))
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

    def natively(self, *operands: np.ndarray) -> Any:
        _, entries, initial, final, cotangents = operands
        run, size = self._routine(*operands[:3])
        final, cotangents = final if self._stores else padded(final, size), padded(cotangents, size)
        run(final, cotangents, result := np.empty(entries.shape, entries.dtype))
        is_whole = initial.shape[1] == size
        return [result, cotangents if is_whole else cotangents[:, : initial.shape[1]].copy()]

    @property
    def _stores(self) -> bool:
        return not self.layout.is_unitary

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
        self._run(context, final, cotangents, result := dense_result(context))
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
