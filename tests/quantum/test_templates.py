"""Templates, QAOA and qchem, against PennyLane and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import dft, expm
from scipy.stats import unitary_group

import plait
import plait.quantum as qml

pennylane = pytest.importorskip("pennylane")
networkx = pytest.importorskip("networkx")
WIRES = ["b", 0, "a", 3, 1]


def numbers(*shape):
    return np.random.default_rng(len(shape)).uniform(-2, 2, shape)


def hamiltonian(q):
    terms = [q.X("b"), q.Z("b") @ q.Y(0), q.Identity(3), q.Y("a") @ q.X(3) @ q.Z(0), q.X("b")]
    return q.dot([0.3, -0.8, 0.5, 0.6, 0.2], terms)


REFERENCE = np.array([1, 1, 0, 0, 0])
UNITARIES = {
    "angles": lambda q: q.AngleEmbedding(numbers(4), WIRES, rotation="Y"),
    "IQP": lambda q: q.IQPEmbedding(numbers(5), WIRES, n_repeats=2),
    "IQP pattern": lambda q: q.IQPEmbedding(numbers(5), WIRES, pattern=[["a", 0], [1, "b"]]),
    "QAOA embedding": lambda q: q.QAOAEmbedding(numbers(3), numbers(2, 10), WIRES, "X"),
    "QAOA embedding on two": lambda q: q.QAOAEmbedding(numbers(2), numbers(2, 3), WIRES[:2]),
    "basic": lambda q: q.BasicEntanglerLayers(numbers(2, 5), WIRES, rotation=q.RY),
    "basic on two": lambda q: q.BasicEntanglerLayers(numbers(2, 2), WIRES[:2]),
    "strong": lambda q: q.StronglyEntanglingLayers(numbers(4, 3, 3), WIRES[:3]),
    "strong on one": lambda q: q.StronglyEntanglingLayers(numbers(2, 1, 3), WIRES[:1]),
    "strong ranges": lambda q: q.StronglyEntanglingLayers(numbers(2, 5, 3), WIRES, [3, 2], q.CZ),
    "two-design": lambda q: q.SimplifiedTwoDesign(numbers(5), numbers(2, 4, 2), WIRES),
    "QFT": lambda q: q.QFT(WIRES),
    "Grover": lambda q: q.GroverOperator(WIRES[:4]),
    "flip bits": lambda q: q.FlipSign([1, 0, 0], WIRES[:3]),
    "flip integer": lambda q: q.FlipSign(5, WIRES[:3]),
    "permute": lambda q: q.Permute([3, "a", 1, "b", 0], WIRES),
    "sequence": lambda q: q.ControlledSequence(q.Rot(1, 2, 3, "a"), [0, 3, 1]),
    "phase estimation": lambda q: q.QuantumPhaseEstimation(
        unitary_group.rvs(4, random_state=0), WIRES[:2], WIRES[2:]
    ),
    "Trotter 1": lambda q: q.TrotterProduct(hamiltonian(q), 0.7, n=2),
    "Trotter 2": lambda q: q.TrotterProduct(hamiltonian(q), 0.7, n=5, order=2),
    "Trotter 4": lambda q: q.TrotterProduct(hamiltonian(q), 0.7, order=4),
    "approximate": lambda q: q.ApproxTimeEvolution(hamiltonian(q), 0.7, 2),
    "commuting": lambda q: q.CommutingEvolution(q.X(0) @ q.Y(1) - q.Y(0) @ q.X(1), 0.4),
    "evolve commuting": lambda q: q.evolve(q.X(0) @ q.X(1) - 2 * q.Y(0) @ q.Y(1) + q.I(3), 0.4),
    "cost layer": lambda q: q.qaoa.cost_layer(0.3, q.Z(0) @ q.Z(1) - 0.5 * q.Z(3) + q.I(1)),
    "mixer layer": lambda q: q.qaoa.mixer_layer(0.3, q.qaoa.x_mixer(WIRES)),
    "single": lambda q: q.FermionicSingleExcitation(0.4, WIRES[:4]),
    "double": lambda q: q.FermionicDoubleExcitation(0.4, WIRES[:2], WIRES[2:]),
}
PREPARATIONS = {
    "amplitudes": lambda q: q.AmplitudeEmbedding(numbers(6), WIRES[1:4], pad_with=0.5),
    "basis": lambda q: q.BasisEmbedding(6, WIRES[:4]),
    "singles and doubles": lambda q: q.AllSinglesDoubles(
        numbers(3), WIRES, REFERENCE, [["b", "a"], [0, 1]], [WIRES[:4]]
    ),
    "UCCSD": lambda q: q.UCCSD(
        numbers(2, 3), WIRES, [WIRES[:3], WIRES[1:]], [[WIRES[:2], WIRES[2:]]], REFERENCE, 2
    ),
    "layer": lambda q: q.layer(q.RX, 3, numbers(3), wires=0),
}


def final_state(q, template, start=None):
    @q.qnode(q.device("default.qubit", wires=WIRES))
    def circuit():
        if start is not None:
            q.StatePrep(start, WIRES)
        template(q)
        return q.state()

    return circuit()


@pytest.mark.parametrize("name", UNITARIES | PREPARATIONS)
def test_template_acts_as_pennylanes(name):
    start = unitary_group.rvs(32, random_state=1)[0] if name in UNITARIES else None
    template = (UNITARIES | PREPARATIONS)[name]
    expected = final_state(pennylane, template, start)
    assert_allclose(final_state(qml, template, start), expected, atol=1e-12)


def test_matrices_have_their_closed_forms():
    assert_allclose(qml.matrix(qml.QFT(range(3))), dft(8, "sqrtn").conj(), atol=1e-14)
    assert_allclose(qml.matrix(qml.GroverOperator(range(3))), 2 / 8 - np.eye(8), atol=1e-14)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_trotter_error_falls_with_its_order(order):
    total = qml.X(0) + 0.7 * qml.Z(0) @ qml.Z(1) + qml.Hermitian(np.array([[1, 2], [2, 0]]), 1)
    exact = expm(0.5j * np.asarray(total.matrix()))
    coarse, fine = (
        np.linalg.norm(qml.TrotterProduct(total, 0.5, n, order).matrix() - exact) for n in (2, 4)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.2)


def evolved(steps, method="best"):
    @qml.qnode(qml.device("default.qubit"), diff_method=method)
    def circuit(x):
        total = qml.dot(x[:2], [qml.X(0), qml.Z(0) @ qml.Y(1)])
        qml.TrotterProduct(total, x[2], n=steps, order=2)
        return qml.expval(qml.Z(0))

    return circuit


def test_trotter_steps_do_not_lengthen_the_program():
    few, many = (plait.make_jaxpr(evolved(n))(np.ones(3)) for n in (1000, 20_000))
    assert len(str(few).splitlines()) == len(str(many).splitlines())


@pytest.mark.parametrize("method", ["adjoint", "parameter-shift"])
def test_time_and_coefficients_of_an_evolution_are_trainable(method):
    def dense(x):
        a, b = np.kron([[0, 1], [1, 0]], np.eye(2)), np.kron(np.diag([1, -1]), [[0, -1j], [1j, 0]])
        half = expm(0.5j * x[0] * x[2] / 6 * a)
        step = half @ expm(1j * x[1] * x[2] / 6 * b) @ half
        return abs(np.linalg.matrix_power(step, 6)[:, 0]) ** 2 @ [1, 1, -1, -1]

    x = np.array([0.4, -0.9, 1.3])
    expected = [(dense(x + h) - dense(x - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert_allclose(plait.jit(plait.grad(evolved(6, method)))(x), expected, atol=1e-8)


def test_templates_broadcast_and_invert():
    def circuit(q, features, weights):
        q.AngleEmbedding(features, range(3))
        q.adjoint(q.StronglyEntanglingLayers)(weights, range(3))
        q.ctrl(q.QFT([0, 1]), 2)
        return q.probs()

    arguments = numbers(4, 3), numbers(2, 3, 3)
    ours, theirs = (
        q.QNode(lambda *x, q=q: circuit(q, *x), q.device("default.qubit", wires=3))(*arguments)
        for q in (qml, pennylane)
    )
    assert_allclose(ours, theirs, atol=1e-12)


def test_commuting_evolution_needs_no_dense_matrix():
    total = qml.sum(*(qml.X(k) @ qml.X(k + 1) for k in range(29)))
    assert [op.name for op in qml.evolve(total, 0.1).decomposition()] == ["PauliRot"] * 29


GRAPH = networkx.Graph([(0, 1), (2, 1), (2, 3), (3, 1)])
PROBLEMS = [("maxcut", ())] + [
    (name, (constrained,))
    for name in ("max_independent_set", "min_vertex_cover", "max_clique")
    for constrained in (True, False)
]
PARTS = [("xy_mixer", ()), ("bit_flip_mixer", (1,))] + [
    ("edge_driver", (reward,)) for reward in (["00"], ["00", "11"], ["01", "10", "11"], [])
]


@pytest.mark.parametrize(("name", "options"), PROBLEMS + PARTS)
def test_qaoa_hamiltonians_match_pennylane(name, options):
    expected = getattr(pennylane.qaoa, name)(GRAPH, *options)
    for graph in (GRAPH, list(GRAPH.edges)):
        found = getattr(qml.qaoa, name)(graph, *options)
        pairs = (
            zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
        )
        for ours, theirs in pairs:
            assert_allclose(ours.matrix(range(4)), theirs.matrix(range(4)), atol=1e-14)


@pytest.mark.parametrize(("electrons", "orbitals"), [(2, 4), (3, 7), (4, 12)])
def test_qchem_matches_pennylane(electrons, orbitals):
    for basis in ("occupation_number", "parity", "bravyi_kitaev"):
        expected = pennylane.qchem.hf_state(electrons, orbitals, basis)
        assert qml.qchem.hf_state(electrons, orbitals, basis).tolist() == expected.tolist()
    for change in (-2, -1, 1, 2, 0):
        expected = pennylane.qchem.excitations(electrons, orbitals, change)
        assert qml.qchem.excitations(electrons, orbitals, change) == expected
    runs = pennylane.qchem.excitations_to_wires(*expected)
    assert qml.qchem.excitations_to_wires(*expected) == runs


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: qml.AngleEmbedding(np.ones(3), [0, 1]), "one feature for each"),
        (lambda: qml.AngleEmbedding(np.ones(2), [0, 1], "W"), "axis of a rotation"),
        (lambda: qml.StronglyEntanglingLayers(np.ones((2, 3, 2)), range(3)), r"\[layers, 3, 3\]"),
        (lambda: qml.StronglyEntanglingLayers(np.ones((1, 2, 3)), [0, 1], [2]), "no multiples"),
        (lambda: qml.TrotterProduct(qml.X(0), 1.0, order=3), "1 or even"),
        (lambda: qml.TrotterProduct(qml.X(0), 1.0, n=0), "positive integer"),
        (lambda: qml.TrotterProduct(1j * qml.X(0), 1.0).matrix(), "Hermitian"),
        (lambda: qml.ApproxTimeEvolution(qml.H(0), 1.0, 1), "no Pauli word"),
        (lambda: qml.CommutingEvolution(qml.X(0) + qml.Z(0), 1.0), "do not commute"),
        (lambda: qml.AllSinglesDoubles([1, 2], [0, 1], [1, 0], [[0, 1]]), r"shape \[1\]"),
        (lambda: qml.qaoa.cost_layer(1.0, qml.X(0)), "diagonal"),
        (lambda: qml.qchem.hf_state(5, 4), "1 to 4 electrons"),
        (lambda: qml.Permute([0, 2], [0, 1]), "no permutation"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(plait.PlaitError, match=message):
        make()
