"""`data/release_0_1.pickle` was written by release 0.1.0."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import plait
import plait.numpy as pnp
import plait.quantum as qml


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((Path(__file__).parent / "data" / "release_0_1.pickle").read_bytes())


def test_arrays_keys_and_training_states_open(stored):
    assert stored["array"].tolist() == [0, 1, 2]
    assert stored["array"].dtype == np.float32
    assert stored["weak"].weak_type
    assert plait.random.uniform(stored["key"]) == plait.random.uniform(plait.random.key(3))
    params = stored["tree"].unflatten([pnp.ones(3)])
    updates, _ = plait.optimizers.adam(0.1).update(params, stored["state"], params)
    np.testing.assert_allclose(updates["w"], -0.1, rtol=1e-6)
    assert stored["struct"].shape == (2,)


def test_functions_and_errors_open(stored):
    assert stored["partial"](2.0) == 3
    assert stored["jitted"](0.0) == 0
    assert isinstance(stored["error"], IndexError)
    assert stored["error"].source.file == "fit.py"


def test_the_parts_of_circuits_open(stored):
    assert stored["counts"] == {"1": 5}
    assert stored["tensor"].requires_grad
    z, xy = np.kron(np.diag([1, -1]), np.eye(2)), np.kron([[0, 1], [1, 0]], [[0, -1j], [1j, 0]])
    np.testing.assert_allclose(qml.matrix(stored["hamiltonian"]), 0.5 * z + 2 * xy)

    @qml.qnode(stored["device"])
    def circuit(angle):
        qml.RX(angle, 0)
        for gate in stored["gates"][:4]:
            qml.apply(gate)
        return qml.expval(qml.Z(0))

    assert circuit(0.2) == pytest.approx(np.cos(0.5))
    step = stored["optimizer"].step(circuit, qml.numpy.array(0.2, requires_grad=True))
    assert step == pytest.approx(0.3)
