"""The entries of gates as functions of their angles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.core.array import Array
from plait.core.dtypes import COMPLEX, FLOAT
from plait.core.primitive import Primitive
from plait.ir import ArrayType, Dim
from plait.kernel import control, maths, memory
from plait.kernel.access import load, store
from plait.kernel.memory import View
from plait.kernel.scalars import Scalar, constant, lane_numbers, lesser, quotient
from plait.quantum._simulator.planes import Planes
from plait.quantum._simulator.routines import Routine


def _generate(_: None, pointers: Sequence[Scalar], integers: Sequence[Scalar]) -> None:
    (angles, speeds, *arrays), (count, harmonics, size) = pointers, integers
    tables, result = (Planes(pointer, FLOAT, 1) for pointer in arrays)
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
            row = result.after((first + lane) * size)

            def entry(k: Scalar) -> Any:
                nothing = [constant(0, COMPLEX)]
                (so_far,) = control.branch(harmonic > 0, lambda: [row.get(k)], lambda: nothing)
                return so_far + even.get(k) * cosine + odd.get(k) * sine

            row.fill(size, entry)

        control.loop(lesser(lanes, count - first), add_lane)

    def step(k: Scalar) -> None:
        control.loop(harmonics, lambda harmonic: add_harmonic(k * lanes, harmonic))

    control.loop(quotient(count + (lanes - 1), lanes), step, work=100 * lanes)


_ROUTINE = Routine(_generate, None, 4, 3)


class Sinusoids(Primitive):
    """For each float64 `x`, the sum over `k` of `A[k] cos(speeds[k] x) + B[k] sin(speeds[k] x)`.

    `tables` holds the complex vectors `A[k]` and `B[k]` in turn. They give the result a last axis.
    As plain plait code this would compile a sine and a cosine for each gate of a small circuit.
    """

    speeds: tuple[float, ...]
    tables: tuple[tuple[complex, ...], ...]

    def result_type(self, angles: ArrayType) -> ArrayType:
        return ArrayType((*angles.shape, len(self.tables[0])), COMPLEX)

    def _computed(self, library: Any, angles: Any) -> Any:
        phases, tables = angles[..., None] * np.array(self.speeds), np.array(self.tables, COMPLEX)
        return library.cos(phases) @ tables[::2] + library.sin(phases) @ tables[1::2]

    def evaluate(self, angles: np.ndarray) -> np.ndarray:
        return self._computed(np, angles)

    def decomposed(self, angles: Array) -> Array:
        return self._computed(pnp, angles)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Array:
        tables = []
        for speed, even, odd in zip(self.speeds, self.tables[::2], self.tables[1::2], strict=True):
            tables += [tuple(speed * x for x in odd), tuple(-speed * x for x in even)]
        return self.replace(tables=tuple(tables))(*primals) * tangents[0][..., None]

    def batch(self, lanes: Dim, mapped: Sequence[bool], angles: Array) -> Array:
        return self(angles)

    def simplify(self, producer: Any, angles: Array) -> None:
        _ROUTINE.link()

    def lower(self, context: Any, angles: View) -> View:
        angles, result = memory.dense(angles), context.new_result(accept=lambda x: x.is_dense)
        tables = (
            memory.table(np.array(self.speeds, FLOAT)),
            memory.table(np.array(self.tables, COMPLEX)),
        )
        _ROUTINE([angles, *tables, result], [angles.size, len(self.speeds), len(self.tables[0])])
        return result
