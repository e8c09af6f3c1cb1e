"""Runs and differentiates PennyLane's tapes. Tapes that differ only in parameters share code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, cycle
from typing import Any

import numpy as np
from pennylane.devices import qubit
from pennylane.exceptions import DeviceError
from pennylane.measurements import SampleMP, StateMP

import plait
import plait.numpy as pnp
from plait import quantum, random
from plait.engine.ir.kinds import is_complex, is_floating, kind_of
from plait.pennylane_plugin._recipes import Cook, Describer, Recipe

_CIRCUITS_KEPT = 512


@dataclass(frozen=True)
class _Plan:
    """All of a tape but the values of its parameters, of which the real scalars are angles."""

    wires: int
    operations: tuple[Recipe, ...]
    measurements: tuple[Recipe, ...]
    state_orders: tuple[tuple[int, ...] | None, ...]
    is_angle: tuple[bool, ...]
    shots: tuple[int, ...]
    postselect_mode: str
    c_dtype: np.dtype


class _Circuit:
    """The compiled functions of a plan. They take the angles as one vector."""

    def __init__(self, plan: _Plan) -> None:
        self.plan, flags = plan, np.array(plan.is_angle, bool)
        self.places = (np.where(flags, flags.cumsum(), (~flags).cumsum()) - 1).tolist()
        self.results = plait.jit(self._results)
        self.jacobians = plait.jit(self._jacobians)
        self.pulled_back = plait.jit(self._pulled_back)

    def _results(self, angles: Any, arrays: Sequence[Any], seed: Any) -> Any:
        """Those of all measurements, for one entry of the shot vector after another."""
        plan = self.plan

        def circuit() -> tuple[Any, ...]:
            cook = Cook(lambda k: (angles if plan.is_angle[k] else arrays)[self.places[k]])
            for recipe in plan.operations:
                cook.apply(recipe)
            # PennyLane refuses no observable, and programs ask for the real part of such terms.
            measurements = map(cook.value, plan.measurements)
            return tuple(m.replace(takes_hermitian_part=True) for m in measurements)

        settings = {"shots": plan.shots or None, "seed": random.key(seed), "c_dtype": plan.c_dtype}
        device = quantum.device("default.qubit", plan.wires, **settings)
        results = quantum.QNode(circuit, device, postselect_mode=plan.postselect_mode)()
        if plan.shots:
            return sum(results, ()) if len(plan.shots) > 1 else results
        return tuple(
            x if order is None else x.reshape([2] * plan.wires).transpose(order).ravel()
            for x, order in zip(results, plan.state_orders, strict=True)
        )

    def _jacobians(self, trained: Any, angles: Any, arrays: Sequence[Any], seed: Any) -> Any:
        def results(values: Any) -> Any:
            return self._results(angles.at[trained].set(values), arrays, seed)

        types = plait.eval_shape(results, angles[trained])
        is_real = all(is_floating(x.dtype) for x in types)
        is_wide = is_real and sum(x.size for x in types) <= len(trained)
        return (plait.jacrev if is_wide else plait.jacfwd)(results)(angles[trained])

    def _pulled_back(
        self, angles: Any, trained: Any, arrays: Any, seed: Any, cotangents: Any
    ) -> Any:
        """For the angles, and the arrays that `trained` has by their place."""

        def results_of(angles: Any, trained: Any) -> Any:
            return self._results(angles, [trained.get(k, x) for k, x in enumerate(arrays)], seed)

        results, back = plait.vjp(results_of, angles, trained)
        pairs = list(zip(cotangents, results, strict=True))
        # Under JAX's vmap, cotangents have further axes in front.
        examples = np.broadcast_shapes(*(c.shape[: c.ndim - x.ndim] for c, x in pairs))
        for _ in examples:
            back = plait.vmap(back)
        return back(
            tuple(pnp.broadcast_to(c, examples + x.shape).astype(x.dtype) for c, x in pairs)
        )


_circuit = lru_cache(_CIRCUITS_KEPT)(_Circuit)


def _is_angle(value: np.ndarray) -> bool:
    return value.ndim == 0 and not is_complex(value.dtype)


def _unwrapped(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)


def _widened(result: Any) -> np.ndarray:
    """PennyLane declares double precision to JAX, whatever the device computes in."""
    return np.array(result, {"f": float, "c": complex}.get(kind_of(result.dtype)))


def _for_pennylane(result: Any, measurement: Any) -> Any:
    if isinstance(result, dict):
        return dict(result.items())
    dtype = measurement._dtype if isinstance(measurement, SampleMP) else None
    return np.asarray(_widened(result), dtype)[()]


class Simulation:
    """One tape. If plait lacks one of its measurements, PennyLane takes them from plait's state."""

    def __init__(
        self, tape: Any, c_dtype: np.dtype, postselect_mode: str, rng: np.random.Generator
    ) -> None:
        self.rng, self.seed = rng, rng.integers(2**63)
        self.tape = tape = tape.map_to_standard_wires()
        describer = Describer()
        operations: Any = tuple(map(describer.operation, tape.operations))
        if None in operations:
            raise DeviceError(f"plait.qubit does not support {tape[operations.index(None)]}.")
        measurements: Any = tuple(map(describer.measurement, tape.measurements))
        orders = tuple(
            m.wires.labels or None if type(m) is StateMP else None for m in tape.measurements
        )
        values, shots = tape.get_parameters(trainable_only=False), tuple(tape.shots)
        self.is_native = None not in measurements
        if not self.is_native:
            measurements, orders, shots = (Recipe(quantum.state),), (None,), ()
            values = [x for op in tape.operations for x in op.data]
        values = list(map(np.asarray, values))
        flags = tuple(map(_is_angle, values))
        parts = len(tape.wires), operations, measurements, orders, flags, shots
        self.circuit = _circuit(_Plan(*parts, postselect_mode, c_dtype))
        self.angles = np.array([x for x in values if _is_angle(x)], float)
        self.arrays = [x for x in values if not _is_angle(x)]

    def _nested(self, flat: Sequence[Any]) -> Any:
        """Results in PennyLane's tuples: for each entry of the shot vector and each measurement."""
        count = len(self.tape.measurements)
        return _unwrapped([_unwrapped(flat[k : k + count]) for k in range(0, len(flat), count)])

    def results(self) -> Any:
        tape = self.tape
        if not tape.measurements:
            return ()
        results = self.circuit.results(self.angles, self.arrays, self.seed)
        if self.is_native:
            return self._nested(list(map(_for_pennylane, results, cycle(tape.measurements))))
        state = np.array(results[0]).reshape([2] * len(tape.wires))
        if not tape.shots:
            return self._nested([qubit.measure(m, state) for m in tape.measurements])
        drawn = qubit.measure_with_samples(tape.measurements, state, tape.shots, rng=self.rng)
        return self._nested(list(chain(*drawn)) if tape.shots.has_partitioned_shots else drawn)

    def _trained(self) -> list[tuple[bool, int]]:
        """For each trainable parameter, whether it is an angle, and its place among its like."""
        if not self.is_native or self.tape.batch_size is not None:
            raise DeviceError(
                "plait.qubit has no adjoint derivatives of broadcast tapes or of "
                'measurements that plait lacks. Use diff_method="parameter-shift".'
            )
        flags, places = self.circuit.plan.is_angle, self.circuit.places
        return [(flags[k], places[k]) for k in self.tape.trainable_params]

    def jacobian(self) -> Any:
        trained = self._trained()
        if not all(is_angle for is_angle, _ in trained):
            raise DeviceError("plait.qubit needs device_vjp=True to differentiate by an array.")
        places = np.array([place for _, place in trained], int)
        jacobians = self.circuit.jacobians(places, self.angles, self.arrays, self.seed)
        columns = (np.moveaxis(_widened(jacobian), -1, 0) for jacobian in jacobians)
        return self._nested([_unwrapped(list(map(np.asarray, own))) for own in columns])

    def vjp(self, cotangent: Any) -> tuple[Any, ...]:
        trained, several = self._trained(), len(self.tape.measurements) > 1
        entries = cotangent if self.tape.shots.has_partitioned_shots else [cotangent]
        cotangents = [np.asarray(x) for entry in entries for x in (entry if several else [entry])]
        varied = {place: self.arrays[place] * 1.0 for is_angle, place in trained if not is_angle}
        angles, arrays = self.circuit.pulled_back(
            self.angles, varied, self.arrays, self.seed, cotangents
        )
        angles = np.array(angles)
        return tuple(angles[..., k] if is_angle else np.array(arrays[k]) for is_angle, k in trained)
