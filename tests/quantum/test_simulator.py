"""The simulator's native code against its NumPy rules, and the structure of compiled circuits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml
from plait.engine.core.array import as_array
from plait.quantum._execution.run import Execution
from plait.quantum._simulator import stepwise
from plait.quantum._simulator.evolve import Evolve, EvolveTangent, Sweep
from plait.quantum._simulator.pauli import ConjugateSum, Overlaps
from tests.quantum.oracles.random_circuits import ANGLES, random_circuit

NARROW = ["Toffoli", "IsingZZ", "CRY", "DoubleExcitation", "CSWAP", "ctrl of a phase", "U3"] * 3
WORDS = ["PauliRot", "MultiRZ", "ctrl of an adjoint", "PauliRot of identities", "Toffoli"] * 3
WIDE = ["QubitUnitary on three", "DiagonalQubitUnitary", "ControlledQubitUnitary", "CSWAP"]


def random_complex(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def table(wires, names, batch):
    """A layout, rows, and entries for each of a batch of angles."""
    node = qml.QNode(random_circuit(wires, wires, names, filler=3), qml.device("default.qubit"))
    tables = [
        Execution(node, [angles], {}).experiment().tape.table(wires, False, np.dtype(complex))
        for angles in np.random.default_rng(0).normal(size=(batch, ANGLES))
    ]
    return *tables[0][:2], np.stack([entries for _, _, entries in tables])


def assert_same(function, *operands):
    with plait.disable_jit():
        expected = function(*map(as_array, operands))
    for results in (plait.jit(function)(*operands), function(*map(as_array, operands))):
        for found, wanted in zip(results, expected, strict=True):
            assert_allclose(found, wanted, atol=1e-11 * np.abs(np.asarray(wanted)).max())


# One small state, a batch that leaves lanes over, one block, and several blocks on threads.
@pytest.mark.parametrize(
    ("wires", "batch", "names", "is_unitary"),
    [
        (4, 1, NARROW, True),
        (6, 11, NARROW, True),
        (6, 3, NARROW, False),
        (8, 2, NARROW, True),
        (15, 1, NARROW, True),
        (14, 1, NARROW, False),
        (9, 1, WIDE, True),
        (5, 3, WORDS, True),
        (15, 1, WORDS, True),
        (12, 1, WORDS, False),
    ],
)
def test_gates_natively(wires, batch, names, is_unitary):
    layout, rows, entries = table(wires, names, batch)
    layout, rng = layout._replace(is_unitary=is_unitary), np.random.default_rng(1)

    def everything(rows, entries, initial, slopes, other):
        final = Evolve(layout)(rows, entries, initial)
        tangent = EvolveTangent(layout)(rows, entries, initial, final, slopes, other)
        return final, tangent, *Sweep(layout)(rows, entries, initial, final, other)

    initial, other = random_complex(rng, 2, batch, 2**wires)
    assert_same(everything, rows, entries, initial, random_complex(rng, *entries.shape), other)


@pytest.mark.parametrize("is_unitary", [True, False])
def test_blocks_that_are_still_zero_are_skipped_safely(is_unitary):
    layout, rows, entries = table(15, NARROW[:3], 1)
    layout, rng = layout._replace(is_unitary=is_unitary), np.random.default_rng(2)

    def everything(rows, entries, initial, slopes, cotangent):
        final = Evolve(layout)(rows, entries, initial)
        tangent = EvolveTangent(layout)(rows, entries, initial, final, slopes, initial)
        return final, tangent, *Sweep(layout)(rows, entries, initial, final, cotangent)

    shapes = (1, 1), entries.shape, (1, 2**15)
    assert_same(everything, rows, entries, *(random_complex(rng, *shape) for shape in shapes))


def test_stepwise_form_gives_the_same_state():
    layout, rows, entries = table(4, NARROW[:7] + WORDS[:4], 1)
    start = as_array(np.ones((1, 1), complex))
    expected = Evolve(layout)(rows, as_array(entries), start)[0]
    assert_allclose(
        stepwise.evolve(layout, rows, as_array(entries[0]), start[0]), expected, atol=1e-12
    )


@pytest.mark.parametrize(("wires", "batch"), [(1, 2), (5, 3), (15, 1)])
def test_pauli_sums_natively(wires, batch):
    rng = np.random.default_rng(wires)
    flips = rng.integers(2**wires, size=4).repeat(3).tolist()
    words = tuple(zip(flips, rng.integers(2**wires, size=12).tolist(), strict=True))

    def everything(a, b, coefficients):
        return Overlaps(words)(a), Overlaps(words)(a, b), ConjugateSum(words)(coefficients, a)

    assert_same(everything, *random_complex(rng, 2, batch, 2**wires), rng.normal(size=(batch, 12)))


def ansatz(wires, rolled=False):
    @qml.qnode(qml.device("default.qubit", wires))
    def circuit(angles):
        def layer(depth):
            for wire in range(wires):
                qml.RY(2 * angles[depth, wire], wire), qml.CNOT([wire, (wire + 1) % wires])

        qml.for_loop(len(angles))(layer)() if rolled else list(map(layer, range(len(angles))))
        return qml.expval(qml.Z(0) + qml.X(1))

    return circuit


@pytest.mark.parametrize("rolled", [False, True])
def test_the_program_does_not_grow_with_the_circuit(rolled):
    def length(layers):
        program = plait.make_program(plait.grad(ansatz(5, rolled)))(np.ones((layers, 5)))
        return len(list(program.walk()))

    assert length(120) == length(60) < 100


@pytest.mark.parametrize("rolled", [False, True])
def test_a_gradient_holds_two_states_and_calls_no_python(rolled):
    report = str(plait.explain(plait.grad(ansatz(22, rolled)))(np.ones((3, 22))))
    assert report.count(f"buffer: complex128[1,{2**22}]") == 2
    assert f"copy: complex128[1,{2**22}]" not in report and "callbacks: 0" in report


def test_small_circuits_run_across_the_batch_with_native_keys():
    sampled = qml.set_shots(ansatz(4), 100)
    report = str(plait.explain(plait.vmap(plait.grad(sampled)))(np.ones((32, 2, 4))))
    assert "evolve of 4 qubits, across the batch" in report and "callbacks: 0" in report
