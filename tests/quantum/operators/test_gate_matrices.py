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
