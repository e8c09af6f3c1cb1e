"""Bad circuits get an error that names the cause."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
import plait.quantum as qml


def run(gates, measurement=lambda: qml.probs(), name="default.qubit", wires=2, **options):
    return qml.QNode(lambda: (gates(), measurement())[1], qml.device(name, wires), **options)()


def nothing():
    pass


CASES = {
    "not among the wires": lambda: run(lambda: qml.X("a")),
    "wire 2 is not among": lambda: run(nothing, lambda: qml.expval(qml.Z(0) + qml.Identity(2))),
    "wire 5 is not among": lambda: run(lambda: qml.ctrl(qml.Identity(0), 5)),
    "not distinct": lambda: qml.CNOT([1, 1]),
    r"wires \[0, 0\] are not distinct": lambda: qml.probs([0, 0]),
    "acts on 2 wires": lambda: qml.CNOT([0]),
    "needs wires": lambda: qml.RX(0.3),
    "overlap": lambda: qml.ctrl(qml.X(0), 0),
    "one of its control wires": lambda: run(qml.ctrl(lambda: qml.X(0), 0)),
    "as many bits": lambda: qml.MultiControlledX([0, 1, 2], control_values=[1]),
    "must be 4 by 4": lambda: qml.QubitUnitary(np.eye(2), [0, 1]),
    "must be 2 by 2": lambda: qml.Hermitian(np.eye(3), 0),
    "is not unitary": lambda: qml.QubitUnitary(np.ones((2, 2)), 0, unitary_check=True),
    "applies it, but it is not unitary": lambda: run(lambda: qml.X(0) + qml.Z(1)),
    "must be Hermitian": lambda: qml.Hermitian(np.triu(np.ones((2, 2))), 0),
    "is not Hermitian": lambda: run(nothing, lambda: qml.expval(qml.X(0) @ qml.Y(0))),
    "cannot be measured": lambda: run(nothing, lambda: qml.var(qml.S(0)), shots=10),
    "has 4 entries": lambda: qml.StatePrep([1, 0], [0, 1]),
    "norm 1": lambda: qml.StatePrep([1, 1], 0),
    "cannot be normalised": lambda: qml.StatePrep([0, 0], 0, normalize=True),
    "a 0 or 1 for each wire": lambda: qml.BasisState([2, 0], [0, 1]),
    "one coefficient for each": lambda: qml.Hamiltonian([1, 2], [qml.Z(0)]),
    "must be real": lambda: run(lambda: qml.RX(1j, 0)),
    "with 0 axes": lambda: qml.RX(np.ones((2, 2)), 0),
    "different lengths": lambda: run(lambda: (qml.RX(np.ones(2), 0), qml.RX(np.ones(3), 0))),
    "probabilities from 0 to 1": lambda: qml.BitFlip(1.5, 0),
    "preserve the trace": lambda: qml.QubitChannel([np.eye(2), np.eye(2)], 0),
    "default.mixed": lambda: run(lambda: qml.BitFlip(0.1, 0)),
    "cannot be controlled": lambda: run(
        lambda: qml.ctrl(qml.BitFlip(0.1, 0), 1), name="default.mixed"
    ),
    "measurement cannot be controlled": lambda: run(qml.adjoint(lambda: qml.measure(0))),
    "sample needs shots": lambda: run(nothing, qml.sample),
    "counts needs shots": lambda: run(nothing, qml.counts),
    "cannot be estimated from shots": lambda: run(nothing, qml.state, shots=5),
    "a mixture": lambda: run(lambda: qml.measure(0), qml.state),
    "must return measurements": lambda: run(nothing, lambda: 1.0),
    "outside a circuit": lambda: qml.measure(0),
    "must be functions": lambda: qml.cond(True, qml.X(0)),
    "positive integers": lambda: qml.device("default.qubit", shots=0),
    "not 2.5": lambda: qml.device("default.qubit", shots=[10, 2.5]),
    "no device 'qiskit.aer'": lambda: qml.device("qiskit.aer"),
    "diff_method is one of": lambda: run(nothing, diff_method="magic"),
    "needs the exact results": lambda: run(nothing, diff_method="adjoint", shots=5),
    "no option mode": lambda: run(nothing, mode="best"),
    r"2\*\*54 bytes": lambda: run(nothing, wires=50),
    "25 qubits on default.mixed": lambda: run(nothing, name="default.mixed", wires=25),
    "need a device that has wires": lambda: run(qml.for_loop(2)(qml.X), wires=None),
}


@pytest.mark.parametrize("message", CASES)
def test_bad_input(message):
    with pytest.raises(plait.PlaitError, match=message):
        CASES[message]()


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, "a", 0, 1]])
def test_traced_wires_are_checked_at_run_time(labels):
    @plait.jit
    @qml.qnode(qml.device("default.qubit", wires=labels))
    def circuit(wire):
        qml.X(0)
        qml.CNOT([0, wire])
        return qml.probs(2)

    assert circuit(2).tolist() == [0, 1]
    for wire, message in [(3, "wire 3 is not"), (-1, "wire -1 is not"), (0, "same wire twice")]:
        with pytest.raises(qml.WireError, match=message) as caught:
            circuit(wire)
        assert "qml.CNOT([0, wire])" in str(caught.value)


def test_a_traced_observable_that_is_left_in_a_circuit_must_be_unitary():
    scaled = plait.jit(lambda scale: run(lambda: scale * qml.X(1)))
    assert scaled(-1.0).tolist() == [0, 1, 0, 0]
    with pytest.raises(plait.ArgumentError, match="not unitary"):
        scaled(2.0)


def test_a_failed_circuit_stops_recording():
    with pytest.raises(qml.WireError):
        run(lambda: qml.CNOT([0]))
    assert plait.jit(lambda x: qml.RX(x, 0).matrix())(pnp.zeros(())).tolist() == [[1, 0], [0, 1]]


SKEWED = np.array([[0, 1], [0, 0]])


def measuring(observable):
    return lambda x: run(nothing, lambda: qml.expval(observable(x)))


def noisy(channel):
    return lambda x: run(lambda: channel(x), name="default.mixed")


# Each is right for 0, and wrong for 1.
TRACED_CASES = [
    ("probabilities from 0 to 1", noisy(lambda x: qml.AmplitudeDamping(-x, 0))),
    ("add up to more than 1", noisy(lambda x: qml.ResetError(0.5, x, 0))),
    ("t2 <= 2 t1", noisy(lambda x: qml.ThermalRelaxationError(0.1, 1.0, 2 + x, 0.5, 0))),
    ("preserve the trace", noisy(lambda x: qml.QubitChannel([np.eye(2), x * SKEWED], 0))),
    ("trace 1", noisy(lambda x: qml.QubitDensityMatrix(np.eye(2) / (2 + x), 0))),
    ("must be Hermitian", noisy(lambda x: qml.QubitDensityMatrix(np.eye(2) / 2 + x * SKEWED, 0))),
    ("not unitary", noisy(lambda x: qml.QubitUnitary(np.eye(2) + x, 0, unitary_check=True))),
    ("not unitary", noisy(lambda x: qml.DiagonalQubitUnitary(np.ones(2) + x, 0))),
    ("complex coefficient", noisy(lambda x: qml.TrotterProduct(1j * x * qml.X(0) + qml.Z(0), 1))),
    ("must be Hermitian", measuring(lambda x: qml.Hermitian(x * SKEWED, 0))),
    ("bits 0 and 1", measuring(lambda x: qml.Projector(pnp.stack([2 * x]), 0))),
    ("not Hermitian", measuring(lambda x: (1 + 1j * x) * qml.Z(0))),
    ("not Hermitian", measuring(lambda x: qml.Hermitian(x * np.ones((2, 2)), 0) @ qml.Z(0))),
    ("not Hermitian", measuring(lambda x: qml.RX(x, 0))),
]


@pytest.mark.parametrize(("message", "circuit"), TRACED_CASES)
def test_values_are_checked_whether_known_or_traced(message, circuit):
    program = plait.jit(circuit)
    assert np.isfinite(program(0.0)).all()
    for function in (circuit, program):
        with pytest.raises(plait.ArgumentError, match=message):
            function(1.0)
