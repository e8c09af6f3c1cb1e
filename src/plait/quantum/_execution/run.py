"""One call of a QNode: from its traced circuit to its results."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import plait.numpy as pnp
from plait import random
from plait.api.vmap import vmap
from plait.engine.base.errors import ArgumentError, ConcretizationError, Failure, UnsupportedError
from plait.engine.base.state import state, using
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.engine.core.interpreter import run
from plait.engine.core.primitive import Primitive
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import EAGER
from plait.engine.ir import ArrayType
from plait.engine.ir.prune import prune
from plait.engine.primitives.checks import require
from plait.quantum._circuits.census import (
    branches_on_outcomes,
    most_measurements,
    without_unread_outcomes,
)
from plait.quantum._circuits.endings import leaves_of, with_readouts
from plait.quantum._circuits.listing import Dependent, listed
from plait.quantum._circuits.measurements import (
    ExpectationMP,
    MeasurementProcess,
    SampleMP,
    ShadowMP,
    StateMP,
    flatten_results,
    is_measurement,
)
from plait.quantum._circuits.walk import Walker
from plait.quantum._execution.devices import Device, Experiment, MixedDevice
from plait.quantum._execution.outcomes import over_exact_paths, over_sampled_paths
from plait.quantum._execution.paths import Path, Tree
from plait.quantum._execution.shifts import estimate
from plait.quantum._execution.statistics import Moments, Statistic, statistics_of
from plait.quantum._execution.tracking import counter
from plait.quantum._operators.base import common_batch_size
from plait.quantum._operators.channels import Channel
from plait.quantum._operators.gates import Identity, Pauli, PauliZ
from plait.quantum._operators.hermitian import require_hermitian
from plait.quantum._operators.recording import (
    Circuit,
    FoldingRecording,
    applications,
    outlines_of,
    stop_recording,
    trace_circuit,
    with_traceable_arrays,
)
from plait.quantum._operators.wires import OmittedWire, Register, WireError, Wires

if TYPE_CHECKING:
    from plait.quantum._execution.qnode import QNode

_WIDEST_BORROWED_MIXTURE = 10
_MOST_COUNTED_BITS = 62  # Counts are kept by the integers that the bits spell.
_NOTHING_SURVIVES = Failure(
    ArgumentError,
    'the postselected outcomes have probability 0, so "fill-shots" can draw no shot.',
    "Postselect outcomes that can occur.",
)


def _inferred_wires(parts: Sequence[Any]) -> Wires:
    """The wires that are mentioned: sorted if they are 0 to n - 1, and else as they first occur."""
    wires = Wires.all_wires(part.wires for part in parts)
    if not wires.is_static:
        raise WireError("traced wires need a device that has wires.", "Pass wires= to device.")
    return Wires(range(len(wires))) if set(wires) == set(range(len(wires))) else wires


def _wires_in_state(measurement: Any, wires: Wires) -> Wires:
    """Those of its wires that a measurement needs in the state, even if no gate acts on them."""
    own = measurement.wires if measurement.wires or measurement.mv is not None else wires
    if measurement.obs is None:
        is_short = isinstance(measurement, SampleMP) or len(own) <= _MOST_COUNTED_BITS
        reads_z = measurement.needs_shots and not isinstance(measurement, ShadowMP)
        return Wires() if reads_z and is_short and own.is_static else own
    leaves = list(leaves_of(measurement.obs))
    are_paulis = all(isinstance(leaf, Pauli | Identity) for leaf in leaves)
    if isinstance(measurement, ExpectationMP) and are_paulis and own.is_static:
        return Wires.all_wires(x.wires for x in leaves if not isinstance(x, PauliZ | Identity))
    return own


def used_wires(wires: Wires, operators: Sequence[Any], measurements: Sequence[Any]) -> Wires:
    """Those of `wires` that the state must have: at least one, and all if one is traced."""
    named = Wires.all_wires(part.wires for part in [*operators, *measurements])
    if not (named.is_static and set(wires).issuperset(named)):
        return wires  # An error about an unknown wire then names all wires of the device.
    used = {wire for x in operators if not isinstance(x, Identity) for wire in x.wires}
    used.update(wire for m in measurements for wire in _wires_in_state(m, wires))
    return Wires([wire for wire in wires if wire in used] or wires[:1])


def _possible_values(circuit: Circuit, measurements: Sequence[Any]) -> dict[int, tuple[Any, ...]]:
    """What each number can be, whose `counts` are to have `all_outcomes`."""
    wanted = [
        k
        for k, m in enumerate(measurements)
        if getattr(m, "all_outcomes", False) and isinstance(m.mv, Array) and m.mv.dtype != bool
    ]
    if not wanted:
        return {}
    try:
        with using(FoldingRecording(state.trace)):  # It is discarded, so no effect happens twice.
            numbers = [m.mv for m in listed(circuit).measurements]
            return {
                k: tuple(x.item() for x in numbers[k].possible_values())
                for k in wanted
                if isinstance(numbers[k], Dependent)
            }
    except (ConcretizationError, UnsupportedError) as error:
        raise UnsupportedError(
            "counts cannot list all outcomes of this number: they are too many, or depend on a "
            "traced value or on how long a loop runs.",
            "Leave out all_outcomes.",
        ) from error


def without_dead_code(function: Callable[[], Any]) -> Any:
    """`function()`, without the scalars that were computed gate by gate and then as a vector."""
    with using(FoldingRecording(state.trace)) as recording, stop_recording():
        results, outline = pytrees.flatten(function())
        program, captured = recording.finish(list(map(as_array, results)))
    return outline.unflatten(run(prune(program)[0], captured))


class Execution:
    """One call of a QNode: its circuit, and the wires and settings that it runs with."""

    def __init__(self, node: QNode, args: Any, kwargs: Any) -> None:
        self.node, self.device = node, node.device
        self.is_traced = state.trace is not EAGER
        args, kwargs = with_traceable_arrays((args, kwargs))
        self.circuit: Circuit = trace_circuit(
            lambda: self._measurements(node.func(*args, **kwargs))
        )
        operators = [x for own in map(outlines_of, applications(self.circuit.program)) for x in own]
        measurements = self.circuit.result(
            [Array(None, x.type) for x in self.circuit.program.outputs]
        )
        wires = self.device.wires
        self.register = Register(
            _inferred_wires(operators + measurements) if wires is None else wires
        )
        self.used = used_wires(self.register.wires, operators, measurements)
        parts = operators + [m.obs for m in measurements if m.obs is not None]
        self.batch_size = common_batch_size([part.batch_size for part in parts])
        self.is_lossy = any(getattr(x, "postselect", None) is not None for x in operators)
        self.refills = node.postselect_mode == "fill-shots"
        self._check(measurements)
        self.possible_values = _possible_values(self.circuit, measurements)
        wants_amplitudes = any(isinstance(m, StateMP) for m in measurements)
        self.rules = None if wants_amplitudes else node.shift_rules()
        self.is_noisy = any(isinstance(operator, Channel) for operator in operators)

    @property
    def has_outcomes(self) -> bool:
        return any(map(branches_on_outcomes, self.circuit.program.equations))

    def _average_unread_outcomes(self) -> None:
        """A density matrix needs no run for each of them, and costs as much as `2**wires` runs."""
        program, wires = without_unread_outcomes(self.circuit.program), len(self.register)
        saved = most_measurements(self.circuit.program) - most_measurements(program)
        is_plain = type(self.device) is Device and not self.node.shots
        if is_plain and not self.is_noisy and wires < saved and wires <= _WIDEST_BORROWED_MIXTURE:
            self.device = self.device.with_density_matrix()
        if isinstance(self.device, MixedDevice):
            self.circuit = self.circuit._replace(program=program)

    def _measurements(self, result: Any) -> list[MeasurementProcess]:
        self.is_stacked = isinstance(result, np.ndarray) and result.ndim > 0
        result = result.tolist() if self.is_stacked else result
        measurements, self.outline = flatten_results(result)
        if not measurements or not all(map(is_measurement, measurements)):
            raise ArgumentError(
                f"a quantum function must return measurements, not {result!r}.",
                "Return expval, probs, sample and their kin, alone or in tuples and dictionaries.",
            )
        return measurements

    def _check(self, measurements: Sequence[Any]) -> None:
        for measurement in measurements:
            if measurement.needs_shots and not self.node.shots:
                raise ArgumentError(
                    f"{measurement.name} needs shots.", "Pass shots= to the device or the QNode."
                )
            if measurement.needs_state and self.node.shots:
                raise ArgumentError(
                    f"{measurement.name} cannot be estimated from shots.", "Run it with shots=None."
                )
            if isinstance(measurement, StateMP) and self.has_outcomes and not self.device.is_mixed:
                raise ArgumentError(
                    "after a mid-circuit measurement the state is a mixture, without amplitudes.",
                    "Return density_matrix, or postselect the measurement.",
                )

    def _walked(self, example: Any, path: Path | None = None) -> tuple[Walker, list[Any]]:
        walker = Walker(self.register, self.device.is_mixed, example, path)
        measurements = walker.walk(self.circuit)
        for k, values in self.possible_values.items():
            measurements[k] = measurements[k].replace(possible_values=values)
        if example is not None:
            measurements = [
                m.replace(obs=m.obs.example(example)) if m.obs is not None else m
                for m in measurements
            ]
        for measurement in measurements:
            if measurement.obs is not None and not measurement.takes_hermitian_part:
                require_hermitian(measurement.obs)
        return walker, measurements

    def _statistics(self, measurements: Sequence[Any]) -> list[Statistic]:
        return statistics_of(measurements, self.register, self.device.real_dtype)

    def experiment(self, example: Any = None) -> Experiment:
        """The circuit as one tape, which it is if it has no outcomes."""
        walker, measurements = self._walked(example)
        parts = self.register, walker.preparations, walker.tape(), measurements
        return Experiment(*parts, self.is_lossy, self.refills)

    def _on_one_tape(self, experiment: Experiment, shots: int | None, key: Any) -> list[Any]:
        count = counter(self.node.device, shots)
        if self.rules is None or not self.is_traced:
            count()
            moments = self.device.run(experiment, shots, key)
        else:
            moments = estimate(self.device, experiment, shots, key, self.rules, count)
        statistics = self._statistics(experiment.measurements)
        return [
            self._finished(s, own | {"total": s.weighed(own["total"])} if "total" in own else own)
            for s, own in zip(statistics, moments, strict=True)
        ]

    def _finished(self, statistic: Statistic, moments: Moments) -> Any:
        if self.is_lossy and self.refills:
            if "kept" in moments:
                require(moments.pop("kept").all(), _NOTHING_SURVIVES)
            if "tally" in moments:
                require(moments["tally"].any(), _NOTHING_SURVIVES)
        return statistic.finish(moments)

    def _on_all_paths(self, tree: Tree, example: Any, shots: int | None, key: Any) -> list[Any]:
        def follow(path: Path) -> tuple[Path, list[Statistic]]:
            walker, measurements = self._walked(example, path)
            return walker.settle(), self._statistics(measurements)

        counter(self.node.device, shots)()
        if shots and not (self.is_lossy and self.refills):
            results = over_sampled_paths(tree, follow, shots, key)
        else:
            results = over_exact_paths(tree, follow, shots, random.key(0) if key is None else key)
        return list(map(self._finished, *results))

    def _of_example(self, example: Any, key: Any) -> list[list[Any]]:
        """The results for each entry of the shot vector."""
        counts = (most_measurements(self.circuit.program, kind) for kind in (False, True))
        options = self.node.device.is_mixed, self.is_traced
        tree = Tree(self.device, len(self.register), next(counts), next(counts), *options)
        # Shots that are dropped are all gone long before their state underflows.
        needs_rescaling = tree.may_underflow and (self.refills or not self.node.shots)
        if tree.measurements or needs_rescaling:
            once = partial(self._on_all_paths, tree, example)
        else:
            once = partial(self._on_one_tape, self.experiment(example))
        shots = self.node.shots
        if not shots.has_partitioned_shots:
            return [once(shots.total_shots, key)]
        results, runs = [], shots.shot_vector
        for (count, copies), own in zip(runs, random.split(key, len(runs)), strict=True):
            if copies == 1 or (self.is_lossy and not self.refills):
                results += [once(count, k) for k in random.split(own, copies)]
            else:
                rows = vmap(partial(once, count))(random.split(own, copies))
                results += [pytrees.map_leaves(lambda x, k=k: x[k], rows) for k in range(copies)]
        return results

    def _results(self, key: Any) -> list[list[Any]]:
        if self.batch_size is None:
            return self._of_example(None, key)
        count = size_array(self.batch_size)
        return vmap(self._of_example)(
            pnp.arange(count), key if key is None else random.split(key, count)
        )

    def _results_on(self, register: Register, key: Any) -> list[list[Any]]:
        self.device.require_room(len(register))
        own = copy.copy(self)
        own.register = register
        if own.has_outcomes and self.device.is_differentiable:
            own.circuit = with_readouts(self.circuit)
        if own.has_outcomes:
            own._average_unread_outcomes()
        return without_dead_code(partial(own._results, key))

    def _results_without_idle_wires(self, key: Any) -> list[list[Any]]:
        if len(self.used) < len(self.register):
            with suppress(OmittedWire):
                return self._results_on(Register(self.used, self.register.wires), key)
        return self._results_on(self.register, key)

    def result(self) -> Any:
        key = self.device.next_key() if self.node.shots else None
        entries = self._results_without_idle_wires(key)
        results: Any = tuple(self.outline.unflatten(entry) for entry in entries)
        if self.is_stacked:
            results = tuple(pnp.array(entry) for entry in results)
        if self.node.diff_method is None:
            results = pytrees.map_leaves(_Opaque(), results)
        return results if self.node.shots.has_partitioned_shots else results[0]


class _Opaque(Primitive):
    """The identity, without a derivative."""

    @property
    def name(self) -> str:
        return "a QNode with diff_method=None"

    def result_type(self, x: ArrayType) -> ArrayType:
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x

    def batch(self, batch_size: Any, mapped: Sequence[bool], x: Array) -> Array:
        return self(x)

    def simplify(self, producer: Any, x: Array) -> Array:
        return x
