"""Wires, precision, broadcasting and operators as values."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
import plait.quantum as qml
from tests.quantum.oracles.catalogue import unitary


def node(qfunc, wires=None, name="default.qubit", **options):
    return qml.QNode(qfunc, qml.device(name, wires, **options))


@pytest.mark.parametrize(("first", "second", "index"), [(1, 0, 1), ("b", "a", 2), (5, 0, 2)])
def test_inferred_wires_are_sorted_only_if_they_count_from_zero(first, second, index):
    circuit = node(lambda: (qml.PauliX(first), qml.Identity(second), qml.probs())[-1])
    assert np.argmax(circuit()) == index


def test_circuits_without_gates_or_wires():
    assert node(lambda: qml.state(), 2)().tolist() == [1, 0, 0, 0]
    assert plait.jit(node(lambda x: qml.expval(x * qml.Identity())))(2.0) == 2
    assert node(lambda: qml.expval(qml.Hamiltonian([], [])), 1)() == 0


@pytest.mark.parametrize("wires", [3, 9])
def test_single_precision(wires):
    def circuit(angles):
        for wire in range(wires):
            qml.RY(angles[wire], wire), qml.CRZ(angles[0], [wire, (wire + 1) % wires])
        return qml.expval(qml.X(0) @ qml.X(1) + 0.5 * qml.Y(2))

    angles = np.linspace(0.2, 2, wires, dtype=np.float32)
    value, slopes = plait.jit(plait.value_and_grad(node(circuit, c_dtype=np.complex64)))(angles)
    assert value.dtype == slopes.dtype == np.float32
    assert_allclose(slopes, plait.grad(node(circuit))(angles), atol=1e-5)


def test_broadcasting_reaches_loops_modifiers_states_and_matrices():
    def circuit(angles, amplitudes, matrices):
        qml.StatePrep(amplitudes, 1)
        qml.for_loop(2)(lambda i: qml.ctrl(qml.Rot(angles, 0.3 * i, angles, 0), 1))()
        qml.adjoint(qml.QubitUnitary(matrices, 0))
        return qml.probs(0), qml.expval(qml.X(0)), qml.vn_entropy(0, log_base=2)

    arguments = np.array([0.4, 1.3]), unitary(1), np.stack([unitary(1), unitary(1).T])
    rows = [node(circuit)(*lane) for lane in zip(*arguments, strict=True)]
    for found, *expected in zip(plait.jit(node(circuit))(*arguments), *rows, strict=True):
        assert_allclose(found, expected, atol=1e-12)
    assert qml.RX(arguments[0], 0).matrix().shape == (2, 2, 2)


def test_one_compilation_serves_every_batch_size():
    def circuit(angles):
        qml.RX(angles, 0)
        return qml.expval(qml.Z(0))

    run = plait.jit(plait.grad(lambda x: node(circuit)(x).sum()), dynamic_axes={0: ("n",)})
    for angles in (np.linspace(0, 1, 11), np.ones(1), np.zeros(0)):
        assert_allclose(run(angles), -np.sin(angles), atol=1e-12)


def test_preparations_on_fresh_and_used_wires():
    def circuit(bits, amplitudes):
        qml.BasisState(bits, [3, 0])
        qml.StatePrep(amplitudes[:3], [2, 1], pad_with=0)
        qml.adjoint(qml.StatePrep(amplitudes[:3], [2, 1], pad_with=0))
        qml.StatePrep(amplitudes, [1, 2])
        return qml.state()

    amplitudes = unitary(2)[0]
    expected = np.kron(np.kron([1, 0], amplitudes), [0, 1])
    assert_allclose(node(circuit)(2, amplitudes), expected, atol=1e-12)
    assert_allclose(plait.jit(node(circuit))(np.array([1, 0]), amplitudes), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["default.qubit", "default.mixed"])
def test_entropies_of_a_bell_pair(name):
    def circuit():
        qml.H(0), qml.CNOT([0, 2])
        return qml.purity(0), qml.vn_entropy([0, 2]), qml.mutual_info([2, 1], 0, log_base=2)

    assert_allclose(node(circuit, 3, name)(), [0.5, 0, 2], atol=1e-12)


def test_traced_wires_of_an_observable_may_coincide():
    def circuit(i, j):
        qml.RY(1.0, 0)
        return qml.expval(qml.Z(i) @ qml.Z(j))

    table = plait.vmap(plait.vmap(node(circuit, 2), (None, 0)), (0, None))(*[pnp.arange(2)] * 2)
    assert_allclose(table, [[1, np.cos(1)], [np.cos(1), 1]])


def test_operators_are_pytrees_and_are_applied_once():
    traces = []

    @plait.jit
    @plait.grad
    @qml.qnode(qml.device("default.qubit", wires=2))
    def slopes(operators):
        traces.append(None)
        qml.apply(operators[0])
        return qml.expval(operators[1])

    for angle in (0.3, 0.9):
        observable = qml.Hamiltonian([2.0, 1.0], [qml.Z(0), qml.X(1) @ qml.Z(0)])
        gate, hamiltonian = slopes((qml.adjoint(qml.RY(angle, 0)), observable))
        assert_allclose(gate.parameters, [-2 * np.sin(angle)])
        assert_allclose(hamiltonian.coeffs, [np.cos(angle), 0], atol=1e-12)
    assert len(traces) == 1


def test_operators_compare_hash_and_pickle():
    operator = 0.5 * qml.X("a") @ qml.ctrl(qml.RY(0.2, 1), 0)
    assert pickle.loads(pickle.dumps(operator)) == operator != -operator
    assert len({qml.Z(0), qml.PauliZ(wires=[0]), qml.Z(1)}) == 2
    assert operator.map_wires({"a": 2, 0: "c"}).wires == qml.wires.Wires([2, "c", 1])
    assert_allclose((3 * qml.X(0) + 4 * qml.Z(0)).eigvals(), [-5, 5])


def test_a_template_with_a_loop_and_a_gate_with_a_matrix():
    class Shear(qml.operation.Operation):
        num_wires = 1

        @staticmethod
        def compute_matrix(x):
            return pnp.array([[1 - x**2, -2 * x], [2 * x, 1 - x**2]]) / (1 + x**2)

    class Repeated(qml.Operation):
        def __init__(self, x, count, wires):
            super().__init__(x, wires=wires)
            self.hyperparameters["count"] = count

        @staticmethod
        def compute_decomposition(x, wires, count):
            qml.for_loop(count)(lambda _: Shear(x, wires=wires))()

    circuit = node(lambda x, count: (Repeated(x, count, "q"), qml.expval(qml.Z("q")))[1])
    value, slope = plait.jit(plait.value_and_grad(circuit))(0.2, 3)
    angle = 12 * np.arctan(0.2)
    assert_allclose([value, slope], [np.cos(angle), -np.sin(angle) * 12 / 1.04])
    assert len(Repeated(0.2, 3, "q").decomposition()) == 3


@pytest.mark.parametrize("shots", [None, 40_000])
@pytest.mark.parametrize("as_matrix", [False, True])
def test_an_operator_plus_its_adjoint_is_an_observable(shots, as_matrix):
    @qml.qnode(qml.device("default.qubit", seed=1), shots=shots)
    def circuit():
        def lower(wire):
            if as_matrix:
                return qml.QubitUnitary(np.eye(2, k=1), wire)
            return 0.5 * (qml.X(wire) + 1j * qml.Y(wire))

        qml.RY(0.8, 0), qml.RX(0.5, 1)
        hop = 1j * lower(0) @ qml.adjoint(lower(1))
        current = hop + qml.adjoint(hop)  # (XY - YX) / 2
        return qml.expval(current), qml.var(current), qml.expval(qml.adjoint(lower(0)) @ lower(0))

    mean = -np.sin(0.8) * np.sin(0.5) / 2
    expected = mean, (1 - np.cos(0.8) * np.cos(0.5)) / 2 - mean**2, np.sin(0.4) ** 2
    assert_allclose(circuit(), expected, atol=0.015 if shots else 1e-12)


def test_evolution_under_a_complex_coefficient_is_no_rotation():
    circuit = qml.QNode(
        lambda: (qml.evolve(1j * qml.Z(0), 0.5), qml.state())[1], qml.device("default.qubit")
    )
    assert_allclose(circuit(), [np.exp(0.5), 0])


def test_counts_tell_small_eigenvalues_apart():
    circuit = qml.QNode(
        lambda: qml.counts(1e-12 * qml.Z(0), all_outcomes=True), qml.device("default.qubit")
    )
    assert circuit(shots=3) == {-1e-12: 0, 1e-12: 3}


def test_idle_wires_take_no_memory():
    class Borrowing(qml.Operation):
        @staticmethod
        def compute_decomposition(wires):
            qml.X(2), qml.CNOT([2, wires[0]])

    @qml.qnode(qml.device("default.mixed", 127))
    def sparse(angle):
        qml.RX(angle, 90), qml.Barrier(range(127)), qml.cond(qml.measure(90), qml.X)(17)
        return qml.probs([90, 3, 17])

    expected = np.cos(0.2) ** 2 * np.eye(8)[0] + np.sin(0.2) ** 2 * np.eye(8)[0b101]
    assert_allclose(sparse(0.4), expected, atol=1e-15)
    borrows = qml.QNode(lambda: (Borrowing(0), qml.probs(0))[1], qml.device("default.qubit", 3))
    assert_allclose(borrows(), [0, 1])


def test_derivatives_of_the_fidelity_where_eigenvalues_tie_or_vanish():
    def pure(angle):
        return qml.math.dm_from_state_vector(pnp.array([pnp.cos(angle), 0, 0, pnp.sin(angle)]))

    def mixed(rate, angle=0.0):
        return (1 - rate) * pure(angle) + rate * np.eye(4) / 4

    def of_two_mixtures(rate):
        return (pnp.sqrt((1 - 0.75 * rate) * 0.625) + 3 * pnp.sqrt(rate / 32)) ** 2

    cases = [
        (lambda x: (mixed(x), pure(0.4)), lambda x: (1 - x) * np.cos(0.4) ** 2 + x / 4, 0.0),
        (lambda x: (pure(np.pi / 2), mixed(x)), lambda x: x / 4, 0.0),
        (lambda x: (mixed(0.2), pure(x)), lambda x: 0.8 * pnp.cos(x) ** 2 + 0.05, 0.4),
        (lambda x: (mixed(x, 0.3), mixed(0.5, 0.3)), of_two_mixtures, 0.2),
    ]
    for states, expected, point in cases:
        found, wanted = (
            plait.value_and_grad(plait.grad(f))(point)
            for f in (lambda x, states=states: qml.math.fidelity(*states(x)), expected)
        )
        assert_allclose(found, wanted, atol=1e-10)


def test_entropy_rises_steeply_from_an_error_rate_of_zero():
    circuit = node(lambda p: (qml.BitFlip(p, 0), qml.vn_entropy(0))[1], 1, "default.mixed")
    assert plait.grad(circuit)(0.0) > plait.grad(circuit)(1e-12) > 27
