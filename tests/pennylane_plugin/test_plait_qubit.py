"""The device `plait.qubit`, against PennyLane's `default.qubit`."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.interop
from plait.engine import tuning
from plait.engine.compiler import pipeline
from tests.quantum.oracles.catalogue import GATES, OBSERVABLES

qml = pytest.importorskip("pennylane")
ANGLES = np.array([0.7, -1.9, 2.3])


def on_both(circuit, transform=lambda node: node, wires=None, **options):
    """`transform` of the QNode on `plait.qubit`, and on the reference with its own defaults."""
    return (
        transform(qml.QNode(circuit, qml.device("plait.qubit", wires=wires), **options)),
        transform(qml.QNode(circuit, qml.device("default.qubit", wires=wires))),
    )


def assert_same(ours, theirs, atol=1e-10):
    assert isinstance(ours, tuple) == isinstance(theirs, tuple)
    if isinstance(ours, tuple):
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b, atol)
    else:
        assert np.shape(ours) == np.shape(theirs)
        assert_allclose(ours, theirs, atol=atol)


def test_every_gate_observable_and_measurement():
    labels = ["a", 3, 0, "b", 1]

    def circuit():
        for k, make in enumerate(GATES.values()):
            make(qml, ANGLES, (labels * 2)[k % 5 :][:4])
        means = [qml.expval(make(qml, ANGLES, labels[:4])) for make in OBSERVABLES.values()]
        entropies = qml.vn_entropy([0, "a"], 2), qml.purity(1)
        return *means, *entropies, qml.probs([0, "a"]), qml.density_matrix([1, 3]), qml.state()

    ours, theirs = on_both(circuit, wires=[*labels, "idle"])
    assert_same(ours(), theirs())


def test_what_plait_lacks_is_decomposed_or_measured_by_pennylane():
    sparse = qml.SparseHamiltonian((qml.X(0) @ qml.Y(1)).sparse_matrix(), [0, 1])

    def circuit():
        qml.MottonenStatePreparation(np.array([0.6, 0, 0.48j, 0.64]), [0, 1])
        qml.QubitCarry(range(4)), qml.SpecialUnitary(ANGLES, 2)
        return qml.expval(sparse), qml.probs(op=qml.X(2)), qml.mutual_info([0], [1])

    ours, theirs = on_both(circuit)
    assert_same(ours(), theirs())


def layered(weights, scale):
    qml.AmplitudeEmbedding(weights[0, 0, :2], 0, normalize=True)
    qml.StronglyEntanglingLayers(weights, range(2))
    qml.CRX(scale**2, [0, 1])
    return qml.expval(qml.dot([scale, 0.4], [qml.Z(0) @ qml.X(1), qml.Y(0)]))


@pytest.mark.parametrize("options", [{}, {"diff_method": "adjoint", "device_vjp": True}])
def test_gradients_take_no_shifted_circuits(options):
    ours, theirs = on_both(layered, **options)
    weights = qml.numpy.array(np.random.default_rng(0).uniform(0.1, 1, (2, 2, 3)))
    arguments = weights, qml.numpy.array(0.3)
    with qml.Tracker(ours.device) as tracker:
        assert_same(qml.grad(ours)(*arguments), qml.grad(theirs)(*arguments))
    assert tracker.totals["simulations"] == 1


def by_differences(function, x):
    steps = 1e-5 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([function(x + h) - function(x - h) for h in steps], x.shape) / 2e-5


NAMED = [make for name, make in GATES.items() if name in vars(qml)]
NAMED += [make for name, make in GATES.items() if "ctrl" in name or "adjoint" in name]
NAMED += [GATES["PauliRot on two"], GATES["PauliRot of identities"], GATES["open controls"]]


@pytest.mark.parametrize("is_batched", [False, True])
def test_new_circuits_of_named_gates_and_their_gradients_compile_nothing(is_batched, monkeypatch):
    labels, rng = ["a", 3, 0, "b", 1], np.random.default_rng(1)
    features = rng.uniform(size=(3, 4) if is_batched else 4)
    weights = [rng.normal(size=size) for size in ((), 4, 32)]

    def circuit(x, makers):
        qml.AmplitudeEmbedding(features * x[0] + 1j, [0, "a"], normalize=True)
        qml.QAOAEmbedding(features[..., :2], x[None], [3, "b"])
        for k, make in enumerate(makers):
            make(qml, x, (labels * 2)[k % 5 :][:4])
        energy = qml.X(0) @ qml.Y("a") * x[1] + qml.Z(3) - 0.3 * qml.I(1)
        return qml.expval(energy), qml.probs(["b", 0]), qml.state()

    def cost(node, makers):
        def total(x):
            parts = zip(weights, node(x, makers), strict=True)
            return sum(qml.math.sum(qml.math.real((1 + 2j) * w * part)) for w, part in parts)

        return total

    ours, theirs = on_both(circuit, wires=labels)
    monkeypatch.setattr(pipeline, "simplify", None)
    monkeypatch.setattr(plait.quantum, "QNode", None)
    untabled = ("U2", "PSWAP", "QubitUnitary", "DiagonalQubitUnitary", "ControlledQubitUnitary")
    skipped = [make for name, make in GATES.items() if name in untabled or "StatePrep" in name]
    for makers in ([make for make in NAMED[k::3] if make not in skipped] for k in range(3)):
        assert_same(ours(ANGLES, makers), theirs(ANGLES, makers))
        found = qml.grad(cost(ours, makers))(qml.numpy.array(ANGLES))
        assert_same(found, by_differences(cost(theirs, makers), ANGLES), atol=1e-6)


def test_a_circuit_is_compiled_once_it_recurs_and_gives_the_same(monkeypatch):
    def circuit(x):
        qml.U2(x, 0.123, "only here")
        return qml.var(qml.X("only here"))

    compilations, simplify = [], pipeline.simplify
    monkeypatch.setattr(pipeline, "simplify", lambda p: compilations.append(p) or simplify(p))
    ours, _ = on_both(circuit)
    for run in range(tuning.RUNS_BEFORE_COMPILING_A_TAPE + 3):
        assert len(compilations) == (run > tuning.RUNS_BEFORE_COMPILING_A_TAPE)
        assert_same(ours(0.1 * run), np.sin(0.1 * run) ** 2)


def test_a_large_batch_runs_one_example_at_a_time_and_keeps_no_state(monkeypatch):
    def circuit(x):
        qml.AngleEmbedding(x, range(2)), qml.CNOT([0, 1])
        return qml.expval(qml.Z(1))

    monkeypatch.setattr(tuning, "LARGEST_BATCH_OF_STATES", 0)
    monkeypatch.setattr(tuning, "LARGEST_KEPT_FINAL_STATE", 0)
    x = qml.numpy.array([[0.1, 0.2], [0.7, -1.0], [2.0, 3.0]])
    assert_same(*(qml.jacobian(node)(x) for node in on_both(circuit)))


def test_a_template_under_a_condition():
    def circuit(x):
        qml.RY(x[0], 0), qml.cond(qml.measure(0), qml.AngleEmbedding)(x[1:], [1, 2])
        return qml.expval(qml.Z(1) @ qml.Z(2))

    assert_same(*(node(ANGLES) for node in on_both(circuit)))


def test_a_template_takes_a_list_of_trained_scalars():
    def circuit(x):
        qml.AngleEmbedding([x, 2 * x], range(2)), qml.CNOT([0, 1])
        return qml.expval(qml.Z(1))

    assert_same(*(qml.grad(node)(qml.numpy.array(0.4)) for node in on_both(circuit)))


def test_gradients_by_a_matrix_and_by_the_time_of_an_exact_evolution():
    def circuit(time, matrix):
        qml.H(0), qml.evolve(qml.X(0) + 0.5 * qml.Z(0) @ qml.Y(1) + 0.3 * qml.I(1), time)
        return qml.expval(qml.Hermitian(matrix, 1) @ qml.Z(0) + qml.Z(1))

    ours, theirs = on_both(circuit)
    matrix, change = np.array([[1.0, 0.2], [0.2, -0.5]]), np.array([[0.3, 1.0], [1.0, 0.1]])
    by_time, by_matrix = qml.grad(ours)(qml.numpy.array(0.7), qml.numpy.array(matrix))
    assert_same(by_time, (theirs(0.70001, matrix) - theirs(0.69999, matrix)) / 2e-5, atol=1e-8)
    assert_same(np.vdot(by_matrix, change), theirs(0.7, matrix + change) - theirs(0.7, matrix))


def several(x):
    qml.RX(x[0], 0), qml.CRY(x[1], [0, 1])
    return qml.var(qml.Z(1)), qml.probs([1, 0])


@pytest.fixture
def jax():
    module = pytest.importorskip("jax")
    node = qml.QNode(several, qml.device("default.qubit"), diff_method="parameter-shift")
    try:
        node(module.numpy.zeros(2))
    except ImportError:
        pytest.skip("this PennyLane does not work with this JAX, even on its own device")
    return module


@pytest.mark.parametrize("device_vjp", [False, True])
def test_jacobians_under_jax(jax, device_vjp):
    with jax.enable_x64(True):
        ours, theirs = on_both(several, jax.jacrev, diff_method="adjoint", device_vjp=device_vjp)
        x = jax.numpy.array(ANGLES[:2])
        assert_same(ours(x), theirs(x))


def test_sampled_gradients_under_jax(jax):
    node = qml.QNode(several, qml.device("plait.qubit", seed=0), shots=10_000)
    slope = jax.grad(lambda x: node([x, 0.0])[1][0])(1.0)
    assert slope == pytest.approx(-np.sin(1.0) / 2, abs=0.025)


def waved(x):
    qml.RX(x, 0), qml.RY(2 * x, 0)
    return qml.expval(qml.Z(0))


def curvature(x):
    """That of `cos(x) cos(2 x)`."""
    return -(np.cos(x) + 9 * np.cos(3 * x)) / 2


@pytest.mark.parametrize("method", ["best", "adjoint", "parameter-shift"])
def test_second_derivatives_need_no_max_diff(method):
    ours, _ = on_both(waved, diff_method=method)
    assert_same(qml.grad(qml.grad(ours))(qml.numpy.array(0.4)), curvature(0.4))


def test_a_second_derivative_from_shots():
    node = qml.QNode(waved, qml.device("plait.qubit", seed=0), shots=100_000)
    assert_same(qml.grad(qml.grad(node))(qml.numpy.array(0.4)), curvature(0.4), atol=0.05)


def test_derivatives_under_pytorch():
    torch = pytest.importorskip("torch")
    x = torch.tensor(0.4, dtype=torch.float64, requires_grad=True)
    assert_same(torch.autograd.functional.hessian(on_both(waved)[0], x).numpy(), curvature(0.4))

    def circuit(amplitudes, weights):
        qml.StatePrep(amplitudes, 1), qml.BasicEntanglerLayers(weights, [0, 1])
        return qml.state()

    values = [[0.6, 0.8j], [[0.3, 1.1]]]
    arguments = [torch.tensor(np.array(x), requires_grad=True) for x in values]
    assert torch.autograd.gradcheck(on_both(circuit)[0], arguments)
    assert torch.autograd.gradgradcheck(on_both(circuit)[0], arguments)


@pytest.mark.parametrize("method", ["best", "parameter-shift"])
def test_under_jax_jit_it_is_part_of_one_native_program(jax, method):
    slopes = jax.vmap(jax.grad(on_both(waved, diff_method=method)[0]))
    descend = jax.jit(lambda x: jax.lax.fori_loop(0, 3, lambda _, x: x - 0.1 * slopes(x), x))
    with jax.enable_x64(True), plait.interop.enable() as log:
        assert "callback" not in str(jax.make_jaxpr(descend)(ANGLES))
        found = descend(ANGLES)
    assert len(log.compiled) == 1 and not log.left_to_xla
    x = ANGLES
    for _ in range(3):
        x = x + 0.1 * (np.sin(x) + 3 * np.sin(3 * x)) / 2
    assert_same(found, x)


def test_shots_under_jax_are_fresh_unless_the_seed_is_a_key(jax):
    def means(seed, x):
        return qml.QNode(waved, qml.device("plait.qubit", seed=seed), shots=10**6)(x)

    fresh, x = jax.jit(jax.vmap(lambda x: means(0, x))), np.full(3, 0.4)
    assert len({*fresh(x).tolist(), *fresh(x).tolist()}) == 6
    keyed, keys = jax.jit(means), jax.random.split(jax.random.key(0))
    assert keyed(keys[0], 0.4) == keyed(keys[0], 0.4) != keyed(keys[1], 0.4)


def test_mid_circuit_measurements_and_their_gradient():
    def circuit(x):
        qml.RY(x[0], 0), qml.RX(x[1], 1), qml.CNOT([1, 2]), qml.H(2)
        first, second = qml.measure(0, reset=True), qml.measure(1)
        qml.cond(first + second == 1, qml.RY, qml.RX)(x[2], 0)
        qml.CRY(0.4, [0, 2]), qml.measure(2, postselect=1)
        return qml.expval(qml.Z(0)), qml.expval(2 * first - second), qml.probs(op=[first, second])

    ours, theirs = on_both(circuit)
    assert_same(ours(ANGLES), theirs(ANGLES))
    x = qml.numpy.array(ANGLES)
    assert_same(*(qml.grad(lambda x, f=f: f(x)[0])(x) for f in (ours, theirs)))


def test_shots_have_pennylanes_shapes_and_follow_the_seed():
    def circuit():
        qml.RY(1.0, "a"), qml.CNOT(["a", 0])
        return qml.sample(), qml.sample(qml.Z(0)), qml.expval(qml.Z("a")), qml.counts()

    def node(name):
        return qml.QNode(circuit, qml.device(name, wires=[0, "b", "a"], seed=5), shots=[10, 4000])

    ours = node("plait.qubit")
    results = ours()
    for found, expected in zip(results, node("default.qubit")(), strict=True):
        assert [(x.shape, x.dtype) for x in found[:3]] == [(x.shape, x.dtype) for x in expected[:3]]
    bits, _, mean, counts = results[1]
    assert counts.keys() == {"000", "101"}
    assert counts["101"] == bits[:, 2].sum()
    assert mean == pytest.approx(np.cos(1.0), abs=5 / np.sqrt(4000))
    assert np.array_equal(node("plait.qubit")()[1][0], bits)
    assert not np.array_equal(ours()[1][0], bits)


AMPLITUDES = np.array([0.1, 0.5j, -0.7, 0.5])
WALKED = qml.dot([0.3, 0.5, 0.2, 0.4], [qml.X(2), qml.Z(2) @ qml.Z(3), qml.Y(3), qml.Z(2)])
PREPARING = {
    "qubitization": lambda: [qml.Qubitization(WALKED, [0, 1]) for _ in range(3)],
    "amplification": lambda: qml.AmplitudeAmplification(
        qml.StatePrep(AMPLITUDES, [0, 1]), qml.FlipSign(0, [0, 1]), 2
    ),
    "on an outcome": lambda: qml.cond(qml.measure(2), qml.StatePrep)(AMPLITUDES, [0, 1]),
}


@pytest.mark.parametrize("name", PREPARING)
def test_a_state_preparation_on_used_wires_is_pennylanes_unitary(name):
    def circuit():
        qml.StatePrep(AMPLITUDES, [1, 0]), qml.H(2), PREPARING[name]()
        return qml.probs([0, 1, 2])

    ours, theirs = on_both(circuit)
    assert_same(ours(), theirs(), atol=1e-7)


@pytest.mark.parametrize(("phase", "device_vjp"), [(1, False), (0.6 + 0.8j, False), (1j, True)])
def test_gradients_by_amplitudes_with_zeros_and_by_an_identity_matrix(phase, device_vjp):
    def circuit(x, matrix):
        qml.AmplitudeEmbedding(x * phase ** np.arange(4), [0, 1], normalize=True), qml.H(2)
        qml.QubitUnitary(matrix * phase, 1)
        return qml.expval(qml.X(1) + qml.Y(1) @ qml.X(2))

    ours, theirs = on_both(circuit, qml.grad, device_vjp=device_vjp)
    arguments = qml.numpy.array([0.4, 0.0, 0.0, -0.3]), qml.numpy.eye(2)
    assert_same(ours(*arguments), theirs(*arguments))


def test_a_forward_derivative_by_amplitudes_under_jax_jit(jax):
    def circuit(x):
        qml.AmplitudeEmbedding(x, ["b", "a"], normalize=True)
        return qml.expval(qml.X("a"))

    with jax.enable_x64(True):
        ours, theirs = on_both(circuit, lambda node: jax.jit(jax.jacfwd(node)))
        x = jax.numpy.array([0.4, 0.0, 0.0, -0.3])
        assert_same(ours(x), theirs(x))


def test_measurements_that_plait_lacks_after_a_mid_circuit_measurement():
    def circuit():
        qml.RY(0.7, 0), qml.H(2), qml.measure(2, postselect=1)
        outcome = qml.measure(0, reset=True)
        qml.cond(outcome, qml.RX)(0.5, 1)
        sparse = qml.SparseHamiltonian(qml.Z(1).sparse_matrix(), [1])
        return qml.probs(op=qml.Y(1)), qml.expval(sparse), qml.expval(2 * outcome)

    ours, theirs = on_both(circuit, wires=6)
    assert_same(ours(), theirs())


@pytest.mark.parametrize(("shots", "method"), [(4000, "best"), ([4000, 3000], "parameter-shift")])
def test_a_sampled_gradient_under_cond_is_no_finite_difference(shots, method):
    @qml.qnode(qml.device("plait.qubit", seed=0), shots=shots, diff_method=method)
    def circuit(x):
        qml.RY(x[0], 0), qml.cond(qml.measure(0), qml.RX)(x[1], 1)
        return qml.expval(qml.Z(1))

    slope = qml.grad(lambda x: qml.numpy.mean(qml.numpy.array(circuit(x))))
    expected = np.sin(2) / 2 * (np.cos(1) - 1), -(np.sin(1) ** 3)
    assert_allclose(slope(qml.numpy.array([2.0, 1.0])), expected, atol=0.05)


def test_circuits_that_differ_only_in_the_type_of_an_outcome_share_no_code():
    def samples(factor):
        def circuit():
            return qml.sample(factor * qml.measure(0))

        return qml.QNode(circuit, qml.device("plait.qubit"), shots=2)()

    assert [samples(factor).dtype.kind for factor in (2, 2.0)] == ["i", "f"]


def test_an_observable_that_is_not_hermitian_gives_the_real_part():
    hop = qml.jordan_wigner(qml.FermiC(0) * qml.FermiA(1))
    ours, _ = on_both(lambda: (qml.H(0), qml.RY(0.4, 1), qml.expval(hop))[2])
    assert_same(ours(), np.sin(0.4) / 4)


def test_bad_circuits_get_clear_errors():
    noisy = qml.QNode(lambda: qml.BitFlip(0.1, 0) and qml.probs(), qml.device("plait.qubit"))
    with pytest.raises(qml.exceptions.DeviceError, match=r"BitFlip.* not supported"):
        noisy()
    with pytest.raises(plait.quantum.StateTooLargeError):
        qml.QNode(qml.state, qml.device("plait.qubit", wires=60))()


def test_pennylane_is_optional():
    script = (
        "import sys, plait.quantum\n"
        "assert not {'pennylane', 'openqasm3', 'matplotlib'} & sys.modules.keys()\n"
        "sys.modules['pennylane'] = None\n"
        "import plait.pennylane_plugin"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'plait[pennylane]'" in run.stderr
