"""A quantum function as a plain list of operators, for drawing, export and matrices."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait.api.vmap import vmap
from plait.engine.base.errors import UnsupportedError
from plait.engine.control.cond import Cond
from plait.engine.control.loops.loop import Loop
from plait.engine.control.loops.staging import Outcome
from plait.engine.core.array import Array, scalar
from plait.engine.core.primitive import apply
from plait.engine.ir import BOOL, INDEX, Equation, Program
from plait.quantum._circuits.dynamic import MidMeasure
from plait.quantum._circuits.measurements import MeasurementProcess, flatten_results, is_measurement
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.base import Operator, common_batch_size
from plait.quantum._operators.modifiers import Adjoint, Begin, Controlled, End, Modified
from plait.quantum._operators.recording import (
    Apply,
    ApplyRun,
    Circuit,
    adopted,
    holds_gates,
    retract,
    stop_recording,
    trace_circuit,
    walk,
    with_traceable_arrays,
)
from plait.quantum._operators.wires import Wires

_MOST_LISTED_VALUES = 1 << 16


def _require_listable(count: int) -> None:
    if count > _MOST_LISTED_VALUES:
        raise UnsupportedError(
            f"a value depends on more than {_MOST_LISTED_VALUES:,} combinations of outcomes, "
            "which are too many to list."
        )


class Dependent(Array):
    """A value that depends on mid-circuit measurements.

    `sources` numbers those, in the order of the circuit's `MidMeasure`s. It is `combine(*parts)`
    or, without those, the outcome of its one source.
    """

    __slots__ = ("combine", "parts", "sources")

    def __init__(
        self, type: Any, sources: Any, parts: Sequence[Array] = (), combine: Any = None
    ) -> None:
        self.contents, self.type, self.weak_type = None, type, False
        self.sources, self.parts, self.combine = tuple(sorted(set(sources))), parts, combine

    def given(self, outcomes: Mapping[int, Any]) -> Array:
        """The value, for an outcome of each of the `sources`, which may be traced."""
        if self.combine is None:
            outcome = outcomes[self.sources[0]]
            return outcome if isinstance(outcome, Array) else scalar(outcome, BOOL)
        return self.combine(
            *(x.given(outcomes) if isinstance(x, Dependent) else x for x in self.parts)
        )

    def possible_values(self) -> list[Array]:
        """The distinct values. Parts that share no source vary freely, so a long sum is quick."""
        varying = [x for x in self.parts if isinstance(x, Dependent)]
        if sum(len(x.sources) for x in varying) == len(self.sources):
            options = [x.possible_values() if isinstance(x, Dependent) else [x] for x in self.parts]
            _require_listable(math.prod(map(len, options)))
            values = [np.asarray(self.combine(*row)) for row in itertools.product(*options)]
        else:
            values = list(self.table().values())
        return [Array(x) for x in {x.tobytes(): x for x in values}.values()]

    def table(self) -> dict[tuple[int, ...], np.ndarray]:
        """The value for each combination of outcomes of the `sources`."""
        _require_listable(2 ** len(self.sources))
        combinations = itertools.product((0, 1), repeat=len(self.sources))
        return {
            bits: np.asarray(self.given(dict(zip(self.sources, bits, strict=True))))
            for bits in combinations
        }


class Conditional(Modified):
    """`base`, if the mid-circuit measurements numbered `sources` gave one of the `outcomes`."""

    def __init__(self, base: Operator, sources: Sequence[int], outcomes: Any) -> None:
        super().__init__(base)
        self.sources, self.outcomes = tuple(sources), tuple(outcomes)

    def label(self, decimals: int | None = None, base_label: str | None = None) -> str:
        return self.base.label(decimals, base_label)


class Script(NamedTuple):
    """The operators that a quantum function applies, and the measurements that it returns."""

    operations: list[Operator]
    measurements: list[MeasurementProcess]

    @property
    def wires(self) -> Wires:
        items: list[Any] = [*self.operations, *self.measurements]
        return Wires.all_wires(item.wires for item in items)


class _Lister:
    def __init__(self) -> None:
        self.operations: list[Operator] = []
        self.scopes: list[tuple[Begin, int]] = []
        self.measured = 0

    def run(self, program: Program, arguments: Sequence[Array]) -> list[Array]:
        return walk(program, arguments, self._step)

    def _step(self, equation: Equation, primitive: Any, operands: list[Array]) -> Sequence[Array]:
        if isinstance(primitive, Apply):
            return self._add(primitive.operator_on(operands))
        if isinstance(primitive, ApplyRun):
            self.operations += [operator.replace() for operator in primitive.run.operators]
            return ()
        if not holds_gates(equation):
            if not any(isinstance(x, Dependent) for x in operands):
                return apply(primitive, operands)
            return [
                _combined(var.type, operands, lambda *xs, k=k: apply(primitive, xs)[k])
                for k, var in enumerate(equation.results)
            ]
        if isinstance(primitive, Loop):
            return self._loop(primitive, operands)
        if isinstance(primitive, Cond):
            return self._branch(equation, primitive, *operands)
        return self.run(primitive.subprograms[0], operands)

    def _add(self, operator: Operator) -> list[Array]:
        if isinstance(operator, Begin):
            self.scopes.append((operator, len(self.operations)))
        elif isinstance(operator, End):
            begin, start = self.scopes.pop()
            inner = self.operations[start:]
            self.operations[start:] = (
                [Adjoint(op) for op in reversed(inner)]
                if begin.inverts
                else [Controlled(op, begin.wires, begin.values) for op in inner]
            )
        else:
            self.operations.append(operator)
        if not isinstance(operator, MidMeasure):
            return []
        number, self.measured = self.measured, self.measured + 1
        return [Dependent(scalar(False, BOOL).type, [number])]

    def _loop(self, loop: Any, operands: list[Array]) -> Sequence[Array]:
        captured, carries, rows = loop.operand_parts(operands)
        if loop.length is None:
            order: Any = itertools.takewhile(lambda _: _goes_on(carries[0]), itertools.count())
        else:
            order = range(int(pnp.asarray(loop.length)))[:: -1 if loop.reverse else 1]
        steps = []
        for i in order:
            arguments = [*captured, scalar(i, INDEX), *carries, *(x[i] for x in rows)]
            carries, stacked, joined = loop.output_parts(self.run(loop.body, arguments))
            steps.append([*stacked, *joined])
        _, stacked, joined = loop.output_parts([x.type for x in loop.body.outputs])
        results = [
            _gathered([step[k] for step in steps], type, k < len(stacked), loop.reverse)
            for k, type in enumerate([*stacked, *joined])
        ]
        split = len(stacked)
        return loop.results_of(Outcome(len(steps), carries, results[:split], results[split:]))

    def _branch(self, equation: Equation, cond: Any, index: Array, *operands: Array) -> Any:
        if not isinstance(index, Dependent):
            return self.run(cond.branches[int(index)], operands)
        table, results = index.table(), []
        for k, branch in enumerate(cond.branches):
            start = len(self.operations)
            results.append(self.run(branch, operands))
            outcomes = [bits for bits, chosen in table.items() if chosen == k]
            inner = self.operations[start:]
            self.operations[start:] = [Conditional(op, index.sources, outcomes) for op in inner]
        return [
            _combined(var.type, [index, *values], _chosen)
            for var, *values in zip(equation.results, *results, strict=True)
        ]


def _chosen(index: Array, *options: Array) -> Array:
    return options[int(index)] if index.is_known() else pnp.stack(options)[index.astype(int)]


def _combined(type: Any, values: Sequence[Array], combine: Callable[..., Array]) -> Array:
    sources = [k for x in values if isinstance(x, Dependent) for k in x.sources]
    return Dependent(type, sources, values, combine) if sources else combine(*values)


def _gathered(pieces: list[Array], type: Any, is_stacked: bool, reverse: bool) -> Array:
    """An output of a loop, from what its steps gave."""
    row = type if is_stacked else type.row()
    if not pieces:
        return pnp.zeros((0, *row.shape), row.dtype)
    if is_stacked:
        ordered = pieces[::-1] if reverse else pieces
        return _combined(row.stacked(len(pieces)), ordered, lambda *xs: pnp.stack(xs))
    length = sum(piece.type.shape[0] for piece in pieces)
    return _combined(row.stacked(length), pieces, lambda *xs: pnp.concatenate(xs))


def _goes_on(condition: Array) -> bool:
    if isinstance(condition, Dependent):
        raise UnsupportedError(
            "a loop that ends on a mid-circuit measurement has no fixed list of gates.",
            "List its body on its own.",
        )
    return bool(condition)


def recorded(qfunc: Callable[..., Any], *args: Any, **kwargs: Any) -> Script:
    """The operators that `qfunc(*args, **kwargs)` applies, and the measurements that it returns.

    `qfunc` may be a QNode. Loops are written out, and only the branches that are taken appear,
    so their conditions must be known. An operator that depends on a mid-circuit measurement is a
    `Conditional`.

    Example:
        >>> import plait.quantum as qml
        >>> def bell():
        ...     qml.H(0), qml.CNOT([0, 1])
        ...     return qml.expval(qml.Z(1))
        >>> script = qml.recorded(bell)
        >>> [op.name for op in script.operations], script.measurements
        (['Hadamard', 'CNOT'], [expval(Z(1))])
    """
    function = getattr(qfunc, "func", qfunc) if hasattr(qfunc, "device") else qfunc
    args, kwargs = with_traceable_arrays((args, kwargs))

    def measurements() -> list[Any]:
        return list(filter(is_measurement, flatten_results(function(*args, **kwargs))[0]))

    return listed(trace_circuit(measurements))


def listed(circuit: Circuit) -> Script:
    lister = _Lister()
    with stop_recording():
        outputs = lister.run(circuit.program, circuit.captured)
    return Script(lister.operations, circuit.result(outputs))


def matrix(op: Any, wire_order: Any = None) -> Any:
    """The matrix of an operator, or a function that gives the matrix of a quantum function.

    Example:
        >>> import plait.quantum as qml
        >>> qml.matrix(qml.X("b"), wire_order=["a", "b"])[0].tolist()
        [0.0, 1.0, 0.0, 0.0]
    """
    if isinstance(op := adopted(op), Operator):
        retract([op])
        return op.matrix(wire_order)

    def matrix_of(*args: Any, **kwargs: Any) -> Array:
        script = recorded(op, *args, **kwargs)
        own = getattr(getattr(op, "device", None), "wires", None) or script.wires
        wires = own if wire_order is None else Wires(wire_order)
        batch_size = common_batch_size([operator.batch_size for operator in script.operations])
        if batch_size is None:
            return _dense.product_on(wires, script.operations)
        return vmap(lambda k: _dense.product_on(wires, [x.example(k) for x in script.operations]))(
            pnp.arange(batch_size)
        )

    return matrix_of
