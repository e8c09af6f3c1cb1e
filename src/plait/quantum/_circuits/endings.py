"""Measurements of `measure` that nothing follows. They are read from the final state.

Run as mid-circuit measurements, `n` of them would take up to `2**n` runs of the circuit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from plait.api.vmap import vmap
from plait.engine.core import pytrees
from plait.engine.core.array import Array, scalar
from plait.engine.core.interpreter import run
from plait.engine.ir import BOOL, Atom, Equation, Program, Var
from plait.engine.ir.prune import needed_equations
from plait.quantum._circuits.dynamic import MidMeasure
from plait.quantum._circuits.measurements import SampleMP, ShadowMP
from plait.quantum._operators.arithmetic import Composite
from plait.quantum._operators.base import Operator
from plait.quantum._operators.gates import Identity, PauliZ
from plait.quantum._operators.modifiers import Adjoint, Controlled
from plait.quantum._operators.nodes import Node
from plait.quantum._operators.recording import Application, Circuit, holds_gates, outlines_of
from plait.quantum._operators.wires import Wires


class Readout(Node):
    """The numbers that `program` computes from the `data` and the final bits of `wires`."""

    def __init__(self, program: Program, data: Sequence[Array], wires: Wires) -> None:
        self.program, self.data, self.wires = program, tuple(data), wires

    def values(self, bits: Sequence[Array]) -> list[Array]:
        """For a vector of bits for each wire."""
        return vmap(lambda *own: run(self.program, [*self.data, *own]))(*(x != 0 for x in bits))


def leaves_of(observable: Operator) -> Iterator[Operator]:
    if isinstance(observable, Composite):
        for operand in observable.operands:
            yield from leaves_of(operand)
    else:
        yield observable


def _disturbed_wires(measurements: Sequence[Any]) -> set[Any] | None:
    """Where an earlier measurement would change the results. `None` stands for all wires."""
    observables = [m.obs for m in measurements if m.obs is not None]
    if observables and any(isinstance(m, SampleMP) for m in measurements):
        return None  # Single shots in different bases are tied together by the outcomes.
    if any(isinstance(m, ShadowMP) for m in measurements):
        return None
    leaves = [leaf for observable in observables for leaf in leaves_of(observable)]
    groups = [leaf.wires for leaf in leaves if not isinstance(leaf, PauliZ | Identity)]
    of_states = [m.wires for m in measurements if m.needs_state]
    wires = Wires.all_wires([*groups, *of_states])
    return set(wires) if wires.is_static and all(of_states) else None


def _keeps_to_its_wires(operator: Any) -> bool:
    """The decomposition of a template may use others."""
    if type(operator) in (Adjoint, Controlled):
        return operator.wires.is_static and _keeps_to_its_wires(operator.base)
    is_simple = operator.is_plain or isinstance(operator, MidMeasure | Identity)
    return is_simple and operator.wires.is_static


def _is_free(equation: Equation) -> bool:
    """Whether it may be computed for outcomes that do not occur, and for many at once."""
    operation = equation.operation
    has_sizes = any(var.type.variables for var in (*equation.uses, *equation.results))
    return not (operation.has_effects or operation.can_fail or operation.calls_python or has_sizes)


def _final_outcomes(program: Program, touched: set[Any], needed: set[Atom]) -> dict[Var, Any]:
    """The wire of each outcome that is not `needed`, and whose wire is not `touched` later."""
    found = {}
    for equation in reversed(program.equations):
        if holds_gates(equation):
            break
        if isinstance(equation.operation, Application):
            operators = list(outlines_of(equation))
            if not all(map(_keeps_to_its_wires, operators)):
                break
            if equation.results and equation.results[0] not in needed:
                (measurement,) = operators
                is_plain = not measurement.reset and measurement.postselect is None
                if is_plain and measurement.wires[0] not in touched:
                    found[equation.results[0]] = measurement.wires[0]
            touched.update(w for x in operators if not isinstance(x, Identity) for w in x.wires)
        if not (_is_free(equation) and needed.isdisjoint(equation.results)):
            needed.update(equation.uses)
    return found


def with_readouts(circuit: Circuit) -> Circuit:
    """A circuit that returns measurements, without its final `measure`s.

    Each measurement that depends on those has a `readout`, and its `mv` only tells the types.
    """
    program = circuit.program
    stand_ins = [Array(None, x.type) for x in program.outputs]
    atoms: dict[int, Atom] = dict(zip(map(id, stand_ins), program.outputs, strict=True))
    measurements = circuit.result(stand_ins)
    if (disturbed := _disturbed_wires(measurements)) is None:
        return circuit

    def atoms_in(tree: Any) -> list[Atom]:
        return [atoms[id(x)] for x in pytrees.flatten(tree)[0]]

    needed = set(atoms_in([(m.obs, m.wires) for m in measurements]))
    if not (final := _final_outcomes(program, disturbed, needed)):
        return circuit
    equations = [e for e in program.equations if not final.keys() & set(e.results)]
    dependent, tail = set(final), []
    for equation in equations:
        if not dependent.isdisjoint(equation.uses):
            dependent.update(equation.results)
            tail.append(equation)

    def read_out(measurement: Any) -> Any:
        if dependent.isdisjoint(outputs := atoms_in(measurement.mv)):
            return measurement
        steps = needed_equations(tail, outputs)[0]
        used = dict.fromkeys([*(var for step in steps for var in step.uses), *outputs])
        others = [x for x in used if isinstance(x, Var) and x not in dependent]
        bits = [var for var in final if var in used]
        stand_ins.extend(data := [Array(None, var.type) for var in others])
        atoms.update(zip(map(id, data), others, strict=True))
        wires = Wires([final[var] for var in bits])
        return measurement.replace(
            readout=Readout(Program([*others, *bits], steps, outputs), data, wires)
        )

    leaves, outline = pytrees.flatten(list(map(read_out, measurements)))
    program = Program([*program.inputs, *final], equations, [atoms[id(x)] for x in leaves])
    captured = [*circuit.captured, *[scalar(False, BOOL)] * len(final)]
    return Circuit(program, captured, outline, [Array] * len(leaves))
