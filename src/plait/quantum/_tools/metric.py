"""The Fubini-Study metric of a circuit's parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.api.jacobians import jacfwd
from plait.api.signatures import positions, wraps
from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.engine.core.array import Array
from plait.quantum._circuits.states import Preparation, State
from plait.quantum._circuits.tape import Tape
from plait.quantum._execution.devices import Experiment
from plait.quantum._execution.qnode import QNode
from plait.quantum._execution.run import Execution, without_dead_code


def _metric(state_of: Callable[[Array], Array], point: Array) -> Array:
    """The real part of `<d psi|d psi> - <d psi|psi><psi|d psi>`, for a vector `point`."""
    slopes, state = jacfwd(lambda x: (state_of(x),) * 2, has_aux=True)(point)
    overlaps = state.conj() @ slopes
    return (slopes.conj().T @ slopes - pnp.outer(overlaps.conj(), overlaps)).real


def _layers(tape: Tape, wire_count: int) -> np.ndarray:
    """For each trained angle, a number that rises where a gate follows one of its own layer."""
    if not all(isinstance(x, np.ndarray) or x.is_known() for x in tape.arrays[:2]):
        raise UnsupportedError(
            "the layers of a circuit with traced wires or length are not known.", "Use approx=None."
        )
    numbers: list[list[list[int]]] = [[[] for _ in kind.types] for kind in tape.kinds]
    layer, reached = 0, set[int]()
    for code, row in zip(*(np.asarray(x).tolist() for x in tape.arrays[:2]), strict=True):
        kind = tape.kinds[code]
        wires = set(kind.touched(row, wire_count))
        for own in numbers[code][:: -1 if kind.inverted else 1] if kind.is_trained else ():
            if reached & wires:
                layer, reached = layer + 1, set()
            own.append(layer)
            reached |= wires
        if reached & wires:
            reached |= wires
    return np.array([layer for kind in numbers for own in kind for layer in own], int)


class _Family:
    """The states of a QNode, as one of its arguments varies."""

    def __init__(self, node: QNode, args: Sequence[Any], kwargs: Any, position: int) -> None:
        self.node, self.args, self.kwargs, self.position = node, args, kwargs, position
        self.point = pnp.asarray(args[position]) * 1.0

    def _experiment(self, vector: Array) -> Callable[[], Experiment]:
        args = list(self.args)
        args[self.position] = vector.reshape(self.point.shape)
        execution = Execution(self.node, args, self.kwargs)
        is_pure = not (self.node.device.is_mixed or execution.has_outcomes or execution.is_lossy)
        if not is_pure or execution.batch_size is not None:
            raise UnsupportedError(
                "metric_tensor needs one pure state: no noise, measure or broadcasting."
            )
        self.wires = len(execution.register)
        self.node.device.require_room(self.wires)
        return execution.experiment

    def _state(self, preparations: Sequence[Preparation], tape: Tape) -> Array:
        start = State.initial(self.wires, False, self.node.device.c_dtype, preparations)
        return start.after(tape).amplitudes

    def full(self) -> Array:
        def state_of(vector: Array) -> Array:
            experiment = self._experiment(vector)
            return without_dead_code(lambda: self._state(*experiment()[1:3]))

        return _metric(state_of, self.point.ravel())

    def _arrays(self, experiment: Callable[[], Experiment]) -> list[Array]:
        """The tape's arrays, and then the prepared amplitudes."""
        self.preparations, self.tape = experiment()[1:3]
        amplitudes = [part.amplitudes for part in self.preparations]
        return [*map(pnp.asarray, self.tape.arrays), *amplitudes]

    def approximate(self, approx: str) -> Array:
        """The metric of the gates' angles, without some entries, pulled back to the argument."""

        def angles_of(vector: Array) -> tuple[Array, Any]:
            arrays = without_dead_code(partial(self._arrays, self._experiment(vector)))
            flags = [False] * 2 + [k.is_trained for k in self.tape.kinds for _ in k.types]
            trained = list(compress(arrays, flags))
            if any(x.ndim > 1 for x in trained) or any(p.is_trained for p in self.preparations):
                raise UnsupportedError("approx is for circuits of angles.", "Use approx=None.")
            return pnp.concatenate([pnp.zeros(0), *trained]), (arrays, flags)

        jacobian, (arrays, flags) = jacfwd(angles_of, has_aux=True)(self.point.ravel())
        trained = list(compress(arrays, flags))

        def state_of(angles: Array) -> Array:
            pieces = iter(pnp.split(angles, np.cumsum([len(x) for x in trained[:-1]], dtype=int)))
            own = [next(pieces) if flag else x for x, flag in zip(arrays, flags, strict=False)]
            pairs = zip(self.preparations, arrays[len(flags) :], strict=True)
            parts = [part._replace(amplitudes=amplitudes) for part, amplitudes in pairs]
            return self._state(parts, self.tape.with_arrays(own))

        groups = np.arange(len(jacobian))
        if approx != "diag":
            groups = _layers(self.tape.with_arrays(arrays), self.wires)
        metric = _metric(state_of, pnp.concatenate([pnp.zeros(0), *trained]))
        return jacobian.T @ (metric * (groups[:, None] == groups)) @ jacobian


def metric_tensor(
    qnode: QNode, approx: str | None = None, argnums: int | Sequence[int] = 0
) -> Callable[..., Any]:
    """A function that gives the Fubini-Study metric of the state that `qnode` prepares.

    The metric is exact, also if the QNode has shots. It takes one state for each parameter.

    Args:
        qnode: A circuit without noise or mid-circuit measurements.
        approx: `"diag"` keeps only each gate's own entry, and `"block-diag"` those between the
            gates of a layer, as PennyLane does.
        argnums: The argument, whose shape the result has twice; or several, for a tuple.

    Example:
        >>> import plait.quantum as qml
        >>> @qml.qnode(qml.device("default.qubit"))
        ... def circuit(angles):
        ...     qml.RY(angles[0], 0), qml.RZ(angles[1], 0)
        ...     return qml.expval(qml.X(0))
        >>> np.asarray(qml.metric_tensor(circuit)(np.array([np.pi / 6, 1]))).diagonal().round(6)
        array([0.25  , 0.0625])
    """
    if not isinstance(qnode, QNode):
        raise ArgumentError(f"metric_tensor takes a QNode, not {qnode!r}.")
    if approx not in (None, "diag", "block-diag"):
        raise ArgumentError(f'approx is None, "diag" or "block-diag", not {approx!r}.')

    @wraps(qnode.func)
    def metric(*args: Any, **kwargs: Any) -> Any:
        results = []
        for position in positions(argnums, len(args), "argnums"):
            family = _Family(qnode, args, kwargs, position)
            matrix = family.full() if approx is None else family.approximate(approx)
            results.append(matrix.reshape(family.point.shape * 2))
        return tuple(results) if isinstance(argnums, Sequence) else results[0]

    return metric
