"""The operators that both libraries make from their parameters and wires alone."""

from __future__ import annotations

import pennylane

from plait import quantum

_GATES = """
    PauliX PauliY PauliZ Identity Hadamard S T SX CNOT CY CZ CH SWAP ISWAP SISWAP ECR Toffoli CCZ
    CSWAP RX RY RZ PhaseShift U1 U2 U3 Rot CRX CRY CRZ CRot ControlledPhaseShift CPhaseShift00
    CPhaseShift01 CPhaseShift10 IsingXX IsingYY IsingZZ IsingXY MultiRZ PSWAP GlobalPhase
    SingleExcitation SingleExcitationPlus SingleExcitationMinus DoubleExcitation
    DoubleExcitationPlus DoubleExcitationMinus OrbitalRotation FermionicSWAP
"""
_CHANNELS = """
    BitFlip PhaseFlip DepolarizingChannel AmplitudeDamping PhaseDamping GeneralizedAmplitudeDamping
    ResetError ThermalRelaxationError
"""


def _pairs(names: str) -> dict[type, type]:
    return {getattr(pennylane, name): getattr(quantum, name) for name in names.split()}


ANGLE_GATES, CHANNELS = _pairs(_GATES), _pairs(_CHANNELS)
ARRAY_GATES = _pairs("QubitUnitary DiagonalQubitUnitary")
_ALL = ANGLE_GATES | ARRAY_GATES | CHANNELS | _pairs("Projector")
IN_PENNYLANE = {ours: theirs for theirs, ours in _ALL.items()}
