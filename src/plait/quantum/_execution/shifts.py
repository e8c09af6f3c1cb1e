"""Derivatives from runs at shifted angles, each with shots of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait import lax, random
from plait.api.vmap import vmap
from plait.engine.base.lists import compact, cut
from plait.engine.control.custom import Custom
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.engine.core.primitive import NoDerivative
from plait.engine.core.sizes import conform
from plait.engine.core.traces import stage
from plait.engine.ir import ArrayType
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.arithmetic import add_cotangents
from plait.engine.primitives.indexing import gather
from plait.engine.transforms.forward import jvp
from plait.quantum._circuits.kinds import Kind
from plait.quantum._execution.devices import Device, Experiment
from plait.quantum._execution.statistics import LINEAR, Moments
from plait.quantum._operators.arithmetic import Composite
from plait.quantum._operators.recording import stop_recording
from plait.random._keys import PACKED

# Above this many qubits, shifted circuits run one after another and not as one batch.
_LARGEST_BATCHED_STATE = 10
# Folded into a key for the shifted runs. A run splits its key in far fewer than this many.
_SHIFTED = 2**31


class Rule(NamedTuple):
    """`f'(x)` as the sum of `weights[k] * f(x + shifts[k])`."""

    shifts: np.ndarray
    weights: np.ndarray

    @classmethod
    def symmetric(cls, shifts: Any, weights: Any) -> Rule:
        return cls(np.append(shifts, np.negative(shifts)), np.append(weights, np.negative(weights)))


Rules = Callable[[Kind], Sequence[Rule | None]]


@cache
def _exact_rule(frequencies: tuple[float, ...]) -> Rule:
    """The rule of Wierichs et al. (2022) for a sum of sinusoids with these frequencies.

    Evenly spaced shifts of any scale work if they are independent. This takes the least noisy.
    """
    speeds, candidates = np.array(frequencies), []
    if not frequencies:
        return Rule.symmetric([], [])
    for scale in np.geomspace(1, speeds[-1] / np.diff(speeds, prepend=0).min(), 32):
        shifts = (2 * np.arange(len(speeds)) + 1) * np.pi * scale / (2 * speeds[-1])
        system = 2 * np.sin(np.outer(speeds, shifts))
        if np.linalg.cond(system) < 1e10:
            candidates.append((shifts, np.linalg.solve(system, speeds)))
    return Rule.symmetric(*min(candidates, key=lambda pair: np.abs(pair[1]).sum().round(9)))


def parameter_shift(kind: Kind) -> list[Rule | None]:
    return [own if own is None else _exact_rule(own) for own in kind.frequencies()]


def finite_differences(h: float) -> Rules:
    rule = Rule.symmetric(h, 0.5 / h)
    return lambda kind: [None if t.shape or is_complex(t.dtype) else rule for t in kind.types]


class _Estimator:
    """A device's moments as a function of flat arrays, and its derivative.

    Parameters without a rule, such as amplitudes and matrices, get the exact derivative.
    """

    def __init__(
        self, device: Device, experiment: Experiment, shots: int | None, rules: Rules, count: Any
    ) -> None:
        self.device, self.experiment, self.shots, self.count = device, experiment, shots, count
        tape = experiment.tape
        by_kind = [None if k.is_constant else rule for k in tape.kinds for rule in rules(k)]
        self.rules = [None, None, *by_kind]  # One for each array of the tape.
        self.outline: Any
        leaves, self.outline = pytrees.flatten(list(experiment.measurements))
        amplitudes = [part.amplitudes for part in experiment.preparations]
        self.arrays = list(map(as_array, [*tape.arrays, *amplitudes, *leaves]))
        types = [ArrayType((), PACKED), *(x.type for x in self.arrays)]
        # The rule closes over nothing traced, so the run is traced once for all that use it.
        body, self.sizes = stage(self._run, types, embed=True)
        self.primitive = Custom((), body, self._derivative, len(self.sizes))

    def _moments(self, arrays: Sequence[Array], shots: int | None, key: Any) -> list[Moments]:
        given = self.experiment
        own, amplitudes, leaves = cut(arrays, len(self.rules), len(given.preparations))
        pairs = zip(given.tape.arrays, own, strict=True)
        tape = given.tape.with_arrays([x if isinstance(x, np.ndarray) else new for x, new in pairs])
        parts = zip(given.preparations, amplitudes, strict=True)
        experiment = given._replace(
            preparations=[part._replace(amplitudes=values) for part, values in parts],
            tape=tape,
            measurements=self.outline.unflatten(leaves),
        )
        with stop_recording():
            return self.device.run(experiment, shots, key)

    def _run(self, key: Array, *arrays: Array) -> list[Array]:
        self.count()
        moments = self._moments(arrays, self.shots, key)
        self.results: Any
        self.names = [(k, name) for k, own in enumerate(moments) for name in sorted(own)]
        outputs, self.results = pytrees.flatten(moments)
        return outputs

    def _derivative(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (sizes, (key,), arrays), slopes = cut(primals, len(self.sizes), 1), list(tangents[1:])
        run = partial(self.primitive, *sizes)
        results = run(key, *arrays)
        linear = [k for k, (_, name) in enumerate(self.names) if name in LINEAR]
        shifted = [k for k, rule in enumerate(self.rules) if rule and slopes[k] is not None]
        totals: list[Any] = [None] * len(linear)
        if shifted and linear:
            totals = self._through_shifts(run, key, arrays, slopes, shifted, linear)
        others = [None if k in shifted else slope for k, slope in enumerate(slopes)]
        if compact(others) and linear:
            exact = self._exactly(arrays, others, [results[k] for k in linear], linear)
            totals = list(map(add_cotangents, totals, exact))
        found = dict(zip(linear, totals, strict=True))
        for k, result in enumerate(results):
            if k not in found and result.type.is_inexact:
                (found[k],) = NoDerivative("a sample", (result.type,))(*compact(slopes))
        return results, [found.get(k) for k in range(len(results))]

    def _exactly(
        self, arrays: list[Array], slopes: list[Any], results: list[Array], linear: list[int]
    ) -> Sequence[Any]:
        if not self.device.is_differentiable:
            missing = NoDerivative("a parameter that is no angle", tuple(x.type for x in results))
            return missing(*compact(slopes))

        def moments(*values: Array) -> list[Array]:
            exact = self._moments(values, None, None)
            wanted = [exact[self.names[k][0]][self.names[k][1]] for k in linear]
            return [pnp.broadcast_to(x, y.shape) for x, y in zip(wanted, results, strict=True)]

        return jvp(moments, arrays, slopes)[1]

    def _through_shifts(
        self,
        run: Any,
        key: Array,
        arrays: list[Array],
        slopes: list[Any],
        shifted: list[int],
        linear: Any,
    ) -> list[Array]:
        """There is one example for each shift of each angle of each gate."""
        starts = list(accumulate((arrays[k].shape[0] for k in shifted), initial=0))
        columns = []
        for k, start in zip(shifted, starts, strict=False):
            rule: Any = self.rules[k]
            places = start + pnp.arange(arrays[k].shape[0])[:, None]
            columns.append([x.ravel() for x in pnp.broadcast_arrays(places, *rule)])
        places, shifts, weights = map(pnp.concatenate, zip(*columns, strict=True))

        def example(place: Array, shift: Array, own_key: Array) -> list[Array]:
            moved = list(arrays)
            for k, start in zip(shifted, starts, strict=False):
                is_hit = start + pnp.arange(arrays[k].shape[0]) == place
                moved[k] = conform(arrays[k] + pnp.where(is_hit, shift, 0.0), arrays[k].type.shape)
            results = run(own_key, *moved)
            return [results[k] for k in linear]

        runs = places, shifts, random.split(random.fold_in(key, _SHIFTED), places.shape[0])
        qubits = len(self.experiment.register) * (2 if self.device.is_mixed else 1)
        if qubits > _LARGEST_BATCHED_STATE and self.device.is_differentiable:
            values = lax.map(lambda row: example(*row), runs)
        else:
            values = vmap(example)(*runs)
        factors = weights * gather(pnp.concatenate([slopes[k] for k in shifted]), places)
        return [pnp.tensordot(factors.astype(x.dtype), x, 1) for x in values]


def _with_fixed_coefficients(operator: Any) -> Any:
    if not isinstance(operator, Composite):
        return operator
    operands = tuple(map(_with_fixed_coefficients, operator.operands))
    return operator.replace(data=tuple(map(lax.stop_gradient, operator.data)), operands=operands)


def estimate(
    device: Device,
    experiment: Experiment,
    shots: int | None,
    key: Array | None,
    rules: Rules,
    count: Callable[[], None],
) -> list[Moments]:
    """`device.run`, differentiated by `rules`. Each run calls `count`."""
    if not device.is_differentiable:  # It is not asked about the coefficients of an expectation.
        measurements = [
            m.replace(obs=_with_fixed_coefficients(m.obs)) if m.name == "expval" else m
            for m in experiment.measurements
        ]
        experiment = experiment._replace(measurements=measurements)
    estimator = _Estimator(device, experiment, shots, rules, count)
    key = random.key(0) if key is None else key
    outputs = estimator.primitive(*estimator.sizes, key, *estimator.arrays)
    return estimator.results.unflatten(outputs)
