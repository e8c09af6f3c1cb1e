"""Runs PennyLane's tapes, in whatever library traces their parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain, compress, cycle
from typing import Any

import numpy as np
import pennylane
from pennylane.devices import qubit, qubit_mixed
from pennylane.exceptions import DeviceError
from pennylane.measurements import CountsMP, SampleMP, ShadowExpvalMP, StateMP

from plait import quantum, random
from plait.engine import tuning
from plait.engine.ir.kinds import kind_of
from plait.interop import as_jax
from plait.pennylane_plugin._describing import Describer
from plait.pennylane_plugin._direct import Direct, is_direct
from plait.pennylane_plugin._interfaces import (
    JAX,
    NUMPY,
    Back,
    Flags,
    Function,
    is_traced,
    known,
    library_of,
)
from plait.pennylane_plugin._recipes import Cook, Plan, Recipe, postselect
from plait.quantum._execution.devices import FreshKey

_CIRCUITS_KEPT = 512


def _plait_device(plan: Plan, seed: Any = None) -> Any:
    name = "default.mixed" if plan.is_mixed else "default.qubit"
    settings = {"shots": plan.shots or None, "seed": seed, "c_dtype": plan.c_dtype}
    return quantum.device(name, plan.wires, **settings)


def _widened(result: Any) -> Any:
    """PennyLane declares double precision to JAX, whatever the device computes in."""
    if isinstance(result, dict):
        return result
    return result.astype({"f": float, "c": complex}.get(kind_of(result.dtype), result.dtype))


def _results(plan: Plan, *operands: Any) -> list[Any]:
    """Those of all measurements, for one entry of the shot vector after another.

    With shots, the last operand is the seed.
    """

    def circuit() -> tuple[Any, ...]:
        cook = Cook(operands, plan.batched)
        for recipe in plan.operations:
            cook.apply(recipe)
        # PennyLane refuses no observable, and programs ask for the real part of such terms.
        measurements = map(cook.value, plan.measurements)
        return tuple(m.replace(takes_hermitian_part=True) for m in measurements)

    device = _plait_device(plan, operands[-1] if plan.shots else None)
    results = quantum.QNode(circuit, device, postselect_mode=plan.postselect_mode)()
    return list(map(_widened, chain(*results) if len(plan.shots) > 1 else results))


def _measures(plan: Plan) -> bool:
    return any(recipe.make in (quantum.measure, postselect) for recipe in plan.operations)


class _Circuit(Function):
    """The function of a plan. Where it can, it runs `direct`ly up to its first derivative."""

    def __init__(self, plan: Plan) -> None:
        # The loop over mid-circuit outcomes is compiled in any case.
        runs = 0 if _measures(plan) else tuning.RUNS_BEFORE_COMPILING_A_TAPE
        super().__init__(partial(_results, plan), runs)
        self.direct = None
        if is_direct(plan):
            _plait_device(plan).require_room(len(plan.wires))
            self.direct = Direct(plan)

    def __call__(self, operands: Sequence[np.ndarray]) -> list[Any]:
        if self.direct and self.direct.takes(operands):
            return self.direct.vjp(operands, ())[0]
        return super().__call__(operands)

    def vjp(self, operands: Sequence[np.ndarray], trained: Flags) -> tuple[list[Any], Back]:
        if self.direct and self.direct.takes(operands):
            return self.direct.vjp(operands, trained)
        return super().vjp(operands, trained)


_circuit = lru_cache(_CIRCUITS_KEPT)(_Circuit)


def _drawn_words(rng: np.random.Generator, *examples: Any) -> Any:
    """Under `vmap` of any of the `examples`, each gets words of its own."""
    return random.key_data(FreshKey(rng)())


class Randomness:
    """The seeds of a device: from NumPy's generator, or from a key of JAX's."""

    def __init__(self, seed: Any) -> None:
        is_global = isinstance(seed, str) and seed == "global"
        self._key = seed if pennylane.math.get_interface(seed) == "jax" else None
        seed = np.random.randint(2**31) if is_global else seed if self._key is None else None
        self._rng, self._uses = np.random.default_rng(seed), 0
        self._draw = partial(_drawn_words, self._rng)

    def next_seed(self) -> Any:
        """Two words, which are traced if the key is."""
        if self._key is None:
            return self._rng.integers(2**32, size=2, dtype=np.uint32)
        import jax

        self._uses += 1
        words = jax.random.bits(jax.random.fold_in(self._key, self._uses), (2,), np.uint32)
        return words if is_traced(words) else known(words)

    def seed_in_jax(self, operands: Sequence[Any]) -> Any:
        """Without a key, it is new each time that JAX's compiled code runs."""
        import jax

        if self._key is not None:
            return self.next_seed()
        return as_jax(self._draw)(*jax.lax.stop_gradient(list(filter(is_traced, operands))))


def _standard_wires(touched: Sequence[Any], measurements: Sequence[Any]) -> tuple[Any, ...]:
    """As on PennyLane's devices: sorted if those of gates are the first numbers, else as met."""
    wires = tuple(dict.fromkeys([*touched, *(wire for m in measurements for wire in m.wires)]))
    are_numbers = all(set(own) == set(range(len(own))) for own in (touched, wires))
    return tuple(range(len(wires))) if are_numbers else wires


def _on_places(measurement: Any, places: dict[Any, int]) -> Any:
    """PennyLane's own `map_wires` leaves the observables of a `shadow_expval` as they are."""
    mapped = measurement.map_wires(places)
    if isinstance(mapped, ShadowExpvalMP):
        is_one = isinstance(mapped.H, pennylane.operation.Operator)
        mapped.H = mapped.H.map_wires(places) if is_one else [h.map_wires(places) for h in mapped.H]
    return mapped


def _unwrapped(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)


def _for_pennylane(result: Any, measurement: Any) -> Any:
    if isinstance(result, dict):
        return dict(result.items())
    dtype = measurement._dtype if isinstance(measurement, SampleMP) else None
    return result if dtype is None else pennylane.math.cast(result, dtype)


class Simulation:
    """One tape. If plait lacks one of its measurements, PennyLane takes them from plait's state."""

    def __init__(self, tape: Any, device: Any, postselect_mode: str, is_staged: bool) -> None:
        self.tape, self.device, self.is_staged = tape, device, is_staged
        self.postselect_mode = postselect_mode
        describer = Describer(device.is_mixed, bool(tape.shots))
        operations: list[Any] = []
        for op in tape.operations:
            if (recipes := describer.operation(op)) is None:
                raise DeviceError(f"{device.name} does not support {op}.")
            operations += recipes
        wires = _standard_wires(list(describer.touched), tape.measurements)
        measurements: Any = tuple(describer.measurement(m, wires) for m in tape.measurements)
        orders = {m.wires.labels or wires for m in tape.measurements if type(m) is StateMP}
        has_all_wires = all(len(order) == len(wires) for order in orders)
        self.is_native = None not in measurements and len(orders) < 2 and has_all_wires
        if not self.is_native:
            measurements = (Recipe(quantum.state, ()),)
        elif orders:
            wires = orders.pop()
        self.operands, batched = describer.operands, tuple(describer.batched)
        sizes = [len(x) for x in self.operands[:2]] + [
            math.prod(x.shape[flag:])
            for x, flag in zip(self.operands[2:], batched[2:], strict=True)
        ]
        shots = tuple(tape.shots) if self.is_native else ()
        parts = wires, tuple(operations), measurements, tuple(sizes), batched, shots
        self.plan = Plan(*parts, postselect_mode, device.c_dtype, device.is_mixed)
        self.batch_sizes = {len(x) for x in compress(self.operands, batched)}

    def _nested(self, flat: Sequence[Any]) -> Any:
        """Results in PennyLane's tuples: for each entry of the shot vector and each measurement."""
        count = len(self.tape.measurements)
        return _unwrapped([_unwrapped(flat[k : k + count]) for k in range(0, len(flat), count)])

    def _runs_as_a_batch(self) -> bool:
        plan, tape = self.plan, self.tape
        state_bytes = plan.c_dtype.itemsize << len(plan.wires) * (1 + plan.is_mixed)
        fits = max(self.batch_sizes) * state_bytes <= tuning.LARGEST_BATCH_OF_STATES
        has_counts = any(isinstance(m, CountsMP) for m in tape.measurements)
        has_ragged_results = tape.shots and (has_counts or _measures(plan) or not self.is_native)
        return len(self.batch_sizes) == 1 and fits and not has_ragged_results

    def _outputs(self) -> Sequence[Any]:
        known_scalars, traced_scalars, *arrays = self.operands
        library = library_of([*traced_scalars[:1], *arrays])
        traced_vector = (library if traced_scalars else NUMPY).vector(traced_scalars)
        operands = [NUMPY.vector(known_scalars), traced_vector, *arrays]
        if self.plan.shots:
            randomness, is_in_jax = self.device.randomness, self.is_staged or library is JAX
            operands.append(
                randomness.seed_in_jax(operands) if is_in_jax else randomness.next_seed()
            )
            library = JAX if is_traced(operands[-1]) else library
        return library.call(_circuit(self.plan), operands)

    def _measured_by_pennylane(self, state: Any) -> Sequence[Any]:
        plan, tape, is_batched = self.plan, self.tape, bool(self.batch_sizes)
        places = {wire: place for place, wire in enumerate(plan.wires)}
        measurements = [_on_places(m, places) for m in tape.measurements]
        shape = [-1] * is_batched + [2] * len(places) * (1 + plan.is_mixed)
        state, theirs = (
            pennylane.math.reshape(state, shape),
            qubit_mixed if plan.is_mixed else qubit,
        )
        if not tape.shots:
            return [theirs.measure(m, state, is_batched) for m in measurements]
        rng = np.random.default_rng(self.device.randomness.next_seed())
        drawn = theirs.measure_with_samples(measurements, state, tape.shots, rng=rng)
        return list(chain(*drawn)) if tape.shots.has_partitioned_shots else drawn

    def results(self) -> Any:
        tape = self.tape
        if not tape.measurements:
            return ()
        if self.batch_sizes and not self._runs_as_a_batch():
            tapes, gather = pennylane.transforms.broadcast_expand(tape)
            settings = self.device, self.postselect_mode, self.is_staged
            return gather([Simulation(own, *settings).results() for own in tapes])
        outputs = self._outputs()
        if not self.is_native:
            return self._nested(self._measured_by_pennylane(outputs[0]))
        return self._nested(list(map(_for_pennylane, outputs, cycle(tape.measurements))))
