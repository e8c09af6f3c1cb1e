"""The gates of `qelib1.inc` and `stdgates.inc`, with the phases that Qiskit gives them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.quantum._operators import gates, rotations
from plait.quantum._operators.base import Operator
from plait.quantum._operators.modifiers import Adjoint, Controlled, MultiControlledX

INCLUDES = ("qelib1.inc", "stdgates.inc")
DELAY = "delay_"  # Qiskit's opaque gate in version 2, as `parsing` renames it.


class Standard(NamedTuple):
    """`make(angles, wires)` makes the operators of a gate in order, and returns them."""

    angles: int
    wires: int
    make: Callable[[Sequence[Any], Sequence[Any]], list[Operator]]


def _plain(kind: Any, wires: int | None = None) -> Standard:
    return Standard(kind.num_params or 0, wires or kind.num_wires, lambda x, w: [kind(*x, w)])


def _adjoint(kind: Any) -> Standard:
    return Standard(0, 1, lambda _, w: [Adjoint(kind(w))])


def _controlled(kind: Any, controls: int = 1) -> Standard:
    return Standard(
        kind.num_params, controls + 1, lambda x, w: [Controlled(kind(*x, wires=w[-1:]), w[:-1])]
    )


def _controlled_u(angles: Sequence[Any], wires: Sequence[Any]) -> list[Operator]:
    phase = rotations.PhaseShift(angles[3], wires[:1])
    return [phase, *_controlled(rotations.U3).make(angles[:3], wires)]


def _toffoli_up_to_phases(_: Any, wires: Sequence[Any]) -> list[Operator]:
    """Z or Y on the target as the last control is 0 or 1, where the other controls are 1."""
    ones = [1] * (len(wires) - 2)
    return [
        Controlled(gates.PauliZ(wires[-1:]), wires[:-1], [*ones, 0]),
        Controlled(gates.PauliY(wires[-1:]), wires[:-1]),
        *([rotations.ControlledPhaseShift(np.pi / 2, wires[:2])] if len(wires) == 4 else []),
    ]


_PLAIN = {
    "x": gates.PauliX,
    "y": gates.PauliY,
    "z": gates.PauliZ,
    "h": gates.Hadamard,
    "s": gates.S,
    "t": gates.T,
    "sx": gates.SX,
    "cx CX": gates.CNOT,
    "cy": gates.CY,
    "cz": gates.CZ,
    "ch": gates.CH,
    "swap": gates.SWAP,
    "ccx": gates.Toffoli,
    "cswap": gates.CSWAP,
    "rx": rotations.RX,
    "ry": rotations.RY,
    "rz": rotations.RZ,
    "p phase": rotations.PhaseShift,
    "u1": rotations.U1,
    "u2": rotations.U2,
    "u3 u U": rotations.U3,
    "crx": rotations.CRX,
    "cry": rotations.CRY,
    "crz": rotations.CRZ,
    "cp cphase cu1": rotations.ControlledPhaseShift,
    "rxx": rotations.IsingXX,
    "ryy": rotations.IsingYY,
    "rzz": rotations.IsingZZ,
}
KINDS = {name: kind for names, kind in _PLAIN.items() for name in names.split()}
GATES = {name: _plain(kind) for name, kind in KINDS.items()} | {
    "gphase": Standard(1, 0, lambda x, _: [rotations.GlobalPhase(-x[0])]),
    "id": _plain(gates.Identity, 1),
    "u0": Standard(1, 1, lambda _, w: [gates.Identity(w)]),
    DELAY: Standard(1, 1, lambda *_: []),
    "sdg": _adjoint(gates.S),
    "tdg": _adjoint(gates.T),
    "sxdg": _adjoint(gates.SX),
    "csx": _controlled(gates.SX),
    "cu3": _controlled(rotations.U3),
    "cu": Standard(4, 2, _controlled_u),
    "c3x": _plain(MultiControlledX, 4),
    "c4x": _plain(MultiControlledX, 5),
    "c3sqrtx": _controlled(gates.SX, 3),
    "rccx": Standard(0, 3, _toffoli_up_to_phases),
    "rc3x": Standard(0, 4, _toffoli_up_to_phases),
}
