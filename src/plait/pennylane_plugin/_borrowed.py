"""PennyLane's operators and measurements as plait's. PennyLane's own code decomposes them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import autoray
import numpy as np
import pennylane
from pennylane.exceptions import DecompositionUndefinedError
from pennylane.operation import Operator as TheirOperator
from pennylane.queuing import QueuingManager

import plait.numpy as pnp
from plait import quantum
from plait.engine.base.errors import UnsupportedError
from plait.engine.base.state import blaming, current_source
from plait.engine.core.array import Array, Constant
from plait.engine.core.interpreter import run
from plait.engine.core.traces import stage
from plait.interop import from_jax
from plait.pennylane_plugin._describing import Describer
from plait.pennylane_plugin._interfaces import is_traced, known
from plait.pennylane_plugin._names import ANGLE_GATES, CHANNELS
from plait.pennylane_plugin._preprocessing import decomposition
from plait.pennylane_plugin._recipes import Cook
from plait.quantum._operators.recording import outside_circuits, stop_recording
from plait.quantum._stacking import stack

_PREPARATIONS = pennylane.StatePrep, pennylane.MottonenStatePreparation


def _register_with_autoray(kind: Any) -> None:
    """PennyLane computes through Autoray. There an array that has a value counts as NumPy's, and
    a traced one gets the functions of `plait.numpy`."""
    autoray.register_backend(kind, "numpy" if kind in (Array, Constant) else pnp.__name__)
    for subclass in kind.__subclasses__():
        _register_with_autoray(subclass)


_register_with_autoray(Array)
for _name, _function in {"coerce": list, "flatten": pnp.ravel, "to_numpy": np.asarray}.items():
    autoray.register_function(pnp.__name__, _name, _function)


class PlaitGate:
    """Stands for a plait operator in PennyLane's queue, and objects to becoming part of a tape."""

    def __init__(self, operator: Any) -> None:
        self.operator, self.source = operator, current_source()

    @property
    def _queue_category(self) -> str:
        with blaming(self.source):
            raise UnsupportedError(
                f"plait's {type(self.operator).__name__} was made where PennyLane collects gates, "
                "as in its QNode, adjoint or ctrl, and PennyLane cannot apply it.",
                "Take the gate from pennylane, or the function around it from plait.quantum. "
                "If it is not meant as a gate, make it outside the circuit.",
            )


def _with_arrays(value: Any, replace: Callable[[Array], Any]) -> Any:
    """A copy of an operator of PennyLane's, with `replace(x)` for each array of plait's in it.

    PennyLane's own `flatten` does not work yet when an operator is queued, in its constructor.
    """
    if isinstance(value, Array):
        return replace(value)
    if type(value) in (list, tuple):
        return type(value)(_with_arrays(x, replace) for x in value)
    if isinstance(value, TheirOperator):
        twin = object.__new__(type(value))
        vars(twin).update(_with_arrays(vars(value), replace))
        return twin
    if isinstance(value, dict):
        entries = copy.copy(value)
        dict.update(entries, {key: _with_arrays(x, replace) for key, x in value.items()})
        return entries
    return value


class _Original:
    """An operator of PennyLane's, and the `traced` arrays of plait's that it was made with."""

    def __init__(self, op: Any) -> None:
        found: dict[int, Array] = {}
        _with_arrays(op, lambda x: found.setdefault(id(x), x))
        self.op, self.traced = op, tuple(x for x in found.values() if x.contents is None)

    def given(self, values: Sequence[Any]) -> Any:
        """With `values` for the traced arrays, and NumPy's arrays for all whose value is known."""
        given = dict(zip(map(id, self.traced), values, strict=True))

        def replace(array: Array) -> Any:
            value = given.get(id(array), array)
            return value if is_traced(value) else known(value)[()]

        return _with_arrays(self.op, replace)


def _recipes(op: Any, describer: Describer) -> Iterator[Any]:
    if isinstance(op, PlaitGate):  # From a function that a template calls.
        yield op.operator
    elif (gates := describer.gates(op)) is not None:
        yield from gates
    else:
        for part in decomposition(op):
            yield from _recipes(part, describer)


def _cooked(recipes: Sequence[Any], operands: Sequence[Any], describer: Describer) -> list[Any]:
    with stop_recording():
        return list(map(Cook(operands, describer.batched).value, recipes))


def _traced_by_plait(function: Callable[..., Any], arrays: Sequence[Array]) -> Sequence[Array]:
    """On arrays without values, so that no gate is left out because an angle happens to be 0."""
    program, captured = stage(lambda *xs: function(stack, *xs), [x.type for x in arrays])
    return run(program, [*captured, *arrays])


def _traced_by_jax(function: Callable[..., Any], arrays: Sequence[Array]) -> Sequence[Array]:
    import jax

    return from_jax(lambda *xs: function(jax.numpy.array, *xs))(*arrays)


class Borrowed(quantum.Operation):
    """An operator of PennyLane's. Its `data` are the traced arrays anywhere inside."""

    id = None
    has_decomposition = True

    def __init__(self, original: _Original) -> None:
        self.original, self.data, self.index = original, original.traced, None

    @property
    def name(self) -> str:
        return self.original.op.name

    @property
    def wires(self) -> quantum.Wires:
        return quantum.Wires(self.original.op.wires.labels)

    @property
    def batch_size(self) -> Any:
        return self.original.op.batch_size if self.index is None else None

    def example(self, index: Array) -> Any:
        return self if self.batch_size is None else self.replace(index=index)

    def map_wires(self, wire_map: Mapping[Any, Any]) -> Any:
        with QueuingManager.stop_recording(), stop_recording():
            op = self.original.given(self.data).map_wires(dict(wire_map))
            return Borrowed(_Original(op)).replace(index=self.index)

    def _of_example(self, gate: Any) -> Any:
        return gate if self.index is None else gate.example(self.index)

    def preparation(self) -> Any:
        op = self.original.op
        if not isinstance(op, _PREPARATIONS) or getattr(op, "is_sparse", False):
            return None
        amplitudes = self.original.given(self.data).data[0]
        return self._of_example(quantum.StatePrep(amplitudes, self.wires, validate_norm=False))

    def _gates(self, trace: Any) -> list[Any]:
        """PennyLane decomposes it under `trace`, and the gates' parameters come out of that."""
        describer = Describer(is_mixed=True)
        recipes: list[Any] = []
        flags = list(map(is_traced, self.data))

        def traced_operands(join: Any, *traced: Any) -> list[Any]:
            rest = iter(traced)
            values = [next(rest) if flag else x for x, flag in zip(self.data, flags, strict=True)]
            with QueuingManager.stop_recording(), outside_circuits():
                recipes.extend(_recipes(self.original.given(values), describer))
            _, scalars, *arrays = describer.operands
            return [join(scalars, float), *filter(is_traced, arrays)]

        if not any(flags):
            traced_operands(np.array)
            return _cooked(recipes, describer.operands, describer)
        scalars, *rest = trace(traced_operands, list(filter(is_traced, self.data)))
        found, (numbers, _, *arrays) = iter(rest), describer.operands
        arrays = [x if isinstance(x, np.ndarray) else next(found) for x in arrays]
        return _cooked(recipes, [numbers, scalars, *arrays], describer)

    def _all_gates(self) -> list[Any]:
        try:
            return self._gates(_traced_by_plait)
        except DecompositionUndefinedError as error:
            raise UnsupportedError(
                f"PennyLane's {self.name} has a part with neither a decomposition nor a matrix."
            ) from error
        except Exception as error:  # PennyLane fails in many ways on arrays that it does not know.
            if not any(map(is_traced, self.data)):
                raise
            if find_spec("jax") is None:
                raise UnsupportedError(
                    f"PennyLane cannot decompose its {self.name} with plait's traced parameters.",
                    "Install JAX, whose tracing PennyLane knows, or pass known parameters.",
                ) from error
        return self._gates(_traced_by_jax)

    def expand(self) -> None:
        for gate in self._all_gates():
            with stop_recording():
                own = self._of_example(gate)
            quantum.apply(own)

    def label(self, decimals: int | None = None, base_label: str | None = None) -> str:
        return self.original.op.label(base_label=base_label)

    def __repr__(self) -> str:
        return f"{self.name}(wires={list(self.wires)})"


def counterpart_while_made(op: Any) -> Any:
    """For an operator that has its parameters and wires, though its constructor has not ended."""
    make = ANGLE_GATES.get(type(op)) or CHANNELS.get(type(op))
    return make(*op.data, wires=op.wires.labels) if make else Borrowed(_Original(op))


class _Adopter(Describer):
    """What has no recipe is borrowed as it is."""

    def observable(self, op: Any) -> Any:
        if isinstance(op, pennylane.SparseHamiltonian):
            return quantum.SparseHamiltonian(op.data[0], op.wires.labels)
        return super().observable(op) or self.gate(op) or Borrowed(_Original(op))


def counterpart(value: Any) -> Any:
    """For an operator or a measurement."""
    describer = _Adopter(is_mixed=False)
    is_operator = isinstance(value, TheirOperator)
    recipe = describer.observable(value) if is_operator else describer.measurement(value)
    if recipe is None:
        raise UnsupportedError(
            f"a plait circuit cannot return PennyLane's {value!r}.",
            'Use a measurement of plait.quantum, or a PennyLane QNode on "plait.qubit".',
        )
    return _cooked([recipe], describer.operands, describer)[0]
