"""The entries of gates as functions of their angles.

As plain plait code, these would be compiled anew for each gate of a small circuit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

import plait.numpy as pnp
from plait.engine.base.dtypes import COMPLEX, FLOAT
from plait.engine.core.array import Array
from plait.engine.core.primitive import Linear, Primitive, not_linear
from plait.engine.ir import ArrayType, Dim
from plait.engine.kernel import control, maths, memory
from plait.engine.kernel.access import load, store
from plait.engine.kernel.functions import call_routine
from plait.engine.kernel.scalars import Scalar, constant, lane_numbers, lesser, quotient, select
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import add_cotangents
from plait.engine.primitives.shapes import all_mapped
from plait.quantum._simulator.planes import Planes


def _generate(_: None, *words: Scalar) -> None:
    """Compute `entries` from `weights` or, if `is_dot`, `weights` from `entries`."""
    (angles, speeds, weights, *arrays), (count, harmonics, size, is_dot) = words[:5], words[5:]
    tables, entries = (Planes(pointer, FLOAT, 1) for pointer in arrays)
    lanes = memory.lanes_for(FLOAT)
    waves = memory.empty([2 * lanes], FLOAT).pointer

    def add_harmonic(first: Scalar, harmonic: Scalar) -> None:
        own = load(angles, lesser(first + lane_numbers(lanes), count - 1), FLOAT)
        phases = own * load(speeds, harmonic, FLOAT)
        store(waves, lane_numbers(lanes), maths.cos(phases))
        store(waves, lanes + lane_numbers(lanes), maths.sin(phases))
        even, odd = tables.after(2 * harmonic * size), tables.after((2 * harmonic + 1) * size)

        def add_lane(lane: Scalar) -> None:
            cosine, sine = load(waves, lane, FLOAT), load(waves, lanes + lane, FLOAT)
            row, weight = entries.after((first + lane) * size), load(weights, first + lane, FLOAT)

            def wave(k: Scalar) -> Any:
                return even.get(k) * cosine + odd.get(k) * sine

            def scale() -> None:
                row.fill(size, lambda k: select(harmonic > 0, row.get(k), 0) + wave(k) * weight)

            def dot() -> None:
                start = [select(harmonic > 0, weight, constant(0, FLOAT))]
                (total,) = control.loop(size, lambda k, x: [x + (wave(k) * row.get(k)).real], start)
                store(weights, first + lane, total)

            control.branch(is_dot > 0, dot, scale)

        control.loop(lesser(lanes, count - first), add_lane)

    def step(k: Scalar) -> None:
        control.loop(harmonics, lambda harmonic: add_harmonic(k * lanes, harmonic))

    control.loop(quotient(count + (lanes - 1), lanes), step, work=100 * lanes)


class _Waves(Primitive):
    """For each float64 `x`, the sum over `k` of `A[k] cos(speeds[k] x) + B[k] sin(speeds[k] x)`,
    combined with a second operand. `tables` holds the complex vectors `A[k]` and `B[k]` in turn."""

    speeds: tuple[float, ...]
    tables: tuple[tuple[complex, ...], ...]
    is_dot: ClassVar[bool]

    def _computed(self, library: Any, angles: Any, other: Any) -> Any:
        phases, tables = angles[..., None] * np.array(self.speeds), np.array(self.tables, COMPLEX)
        waves = library.cos(phases) @ tables[::2] + library.sin(phases) @ tables[1::2]
        return (waves * other).real.sum(-1) if self.is_dot else waves * other[..., None]

    def evaluate(self, angles: np.ndarray, other: np.ndarray) -> np.ndarray:
        return self._computed(np, angles, other)

    def expand(self, angles: Array, other: Array) -> Array:
        return self._computed(pnp, angles, other)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Array:
        (angles, other), (turns, change) = primals, tangents
        direct = None if change is None else self(angles, change)
        if turns is None:
            return direct  # type: ignore[return-value]
        tables = []
        for speed, even, odd in zip(self.speeds, self.tables[::2], self.tables[1::2], strict=True):
            tables += [tuple(speed * x for x in odd), tuple(-speed * x for x in even)]
        slopes = self.replace(tables=tuple(tables))
        return add_cotangents(
            direct, slopes(angles, other) * turns if self.is_dot else slopes(angles, other * turns)
        )

    def transpose(self, cotangent: Array, angles: Any, other: Any) -> Sequence[Array | None]:
        if isinstance(angles, Linear):
            raise not_linear(self)
        return [
            None,
            (Sinusoids if self.is_dot else SinusoidDots)(*self.parameters)(angles, cotangent),
        ]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Array:
        return self(*all_mapped(batch_size, mapped, operands))

    def lower(self, context: Any, *operands: View) -> View:
        angles, other = map(memory.dense, operands)
        result = context.new_result(accept=lambda view: view.is_dense)
        weights, entries = (result, other) if self.is_dot else (other, result)
        speeds, tables = np.array(self.speeds, FLOAT), np.array(self.tables, COMPLEX)
        arrays = [angles, memory.table(speeds), weights, memory.table(tables), entries]
        integers = angles.size, len(speeds), tables.shape[1], int(self.is_dot)
        call_routine(_generate, None, *(x.pointer for x in arrays), *integers)
        return result


class Sinusoids(_Waves):
    """The waves of the first operand, along a new last axis, times the real second operand."""

    is_dot: ClassVar[bool] = False

    def result_type(self, angles: ArrayType, weights: ArrayType) -> ArrayType:
        return ArrayType((*angles.shape, len(self.tables[0])), COMPLEX)


class SinusoidDots(_Waves):
    """The transpose of `Sinusoids`: the real part of the waves' products with the given rows."""

    is_dot: ClassVar[bool] = True

    def result_type(self, angles: ArrayType, rows: ArrayType) -> ArrayType:
        return angles
