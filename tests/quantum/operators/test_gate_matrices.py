"""Every operator's matrix, against PennyLane's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait.quantum as qml
from tests.quantum.oracles.catalogue import CHANNELS, GATES, OBSERVABLES

pennylane = pytest.importorskip("pennylane")
ORDER = [3, 0, 4, 1, 2]


# On wires that are in use, the two libraries complete a prepared state to different unitaries.
@pytest.mark.parametrize("name", [x for x in GATES | OBSERVABLES if "StatePrep" not in x])
def test_matrix_matches_pennylane(name):
    make = (GATES | OBSERVABLES)[name]
    ours, theirs = (make(q, np.array([0.7, -1.9, 2.3]), [1, 4, 0, 3]) for q in (qml, pennylane))
    expected = pennylane.matrix(theirs, wire_order=ORDER)
    assert_allclose(qml.matrix(ours, wire_order=ORDER), expected, atol=1e-12)


@pytest.mark.parametrize("name", CHANNELS)
def test_channel_matches_pennylane(name):
    ours, theirs = (CHANNELS[name](q, np.array([0.7, -1.9, 2.3]), [1, 0]) for q in (qml, pennylane))

    def superoperator(channel):
        return sum(np.kron(K, np.conj(K)) for K in map(np.asarray, channel.kraus_matrices()))

    # PennyLane adds 1e-14 under its square roots.
    assert_allclose(superoperator(ours), superoperator(theirs), atol=1e-12)
    assert_allclose(ours.superoperator(), superoperator(theirs), atol=1e-12)


@pytest.mark.parametrize("population", [0.0, 0.3, 0.8, 1.0])
@pytest.mark.parametrize("time", [0.1, 0.3, 50.0, 2000.0])
def test_thermal_relaxation_at_the_ends_of_its_ranges(population, time):
    reset, coherence = -np.expm1(-time), np.exp(-time / 2)
    up, down = population * reset, (1 - population) * reset
    expected = np.diag([1 - up, coherence, coherence, 1 - down])
    expected[0, 3], expected[3, 0] = down, up
    channel = qml.ThermalRelaxationError(population, 1.0, 2.0, time, 0)
    assert_allclose(channel.superoperator(), expected, atol=1e-14)
    matrices = map(np.asarray, channel.kraus_matrices())
    assert_allclose(sum(np.kron(K, K.conj()) for K in matrices), expected, atol=1e-14)


def test_kraus_matrices_of_probabilities_that_add_up_to_one():
    assert not np.asarray(qml.ResetError(0.9, 0.1, 0).kraus_matrices()[0]).any()
