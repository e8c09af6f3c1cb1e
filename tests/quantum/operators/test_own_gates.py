"""Nothing that a user's gate reads is remembered from one run to the next."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml

SETTINGS = {}


class ByGenerator(qml.Operation):
    num_wires, num_params = 1, 1

    def generator(self):
        return -0.5 * SETTINGS["speed"] * qml.X(self.wires[0])


class Fixed(qml.Operation):
    @staticmethod
    def compute_matrix():
        return qml.RX.compute_matrix(SETTINGS["speed"])


def height(gates, **options):
    def circuit(*args):
        gates(*args)
        return qml.expval(qml.Z(0))

    return qml.QNode(circuit, qml.device("default.qubit", 1), **options)


@pytest.mark.parametrize("method", ["adjoint", "parameter-shift"])
def test_a_gate_is_read_anew_in_each_run(method):
    circuit = height(lambda x: (ByGenerator(x, 0), Fixed(0)), diff_method=method)
    for speed in (0.0, 1.0, 2.0):
        SETTINGS["speed"] = speed
        expected = np.cos(1.3 * speed), -speed * np.sin(1.3 * speed)
        assert_allclose(plait.value_and_grad(circuit)(0.3), expected, atol=1e-8)


def test_settings_count_that_are_made_after_an_operator_was_looked_at():
    class Repeated(qml.Operation):
        def __init__(self, angle, count):
            super().__init__(angle, wires=0)
            assert self.batch_size is None
            self.hyperparameters["count"] = count

        @staticmethod
        def compute_matrix(angle, count=1):
            return qml.RX.compute_matrix(angle * count)

    assert_allclose(height(lambda: Repeated(0.3, 4))(), np.cos(1.2))


def test_an_observable_whose_data_is_replaced_is_measured_anew():
    observable = 2.0 * qml.Z(0)
    circuit = qml.QNode(lambda: qml.expval(observable), qml.device("default.qubit"))
    assert circuit() == 2
    observable.data = (plait.numpy.asarray(3.0),)
    assert circuit() == 3


@pytest.mark.parametrize("speed", [1e-15, 1e12])
def test_a_generator_may_be_in_any_units(speed):
    SETTINGS["speed"] = speed
    circuit = height(lambda x: ByGenerator(x / speed, 0), diff_method="parameter-shift")
    assert_allclose(plait.value_and_grad(circuit)(0.3), [np.cos(0.3), -np.sin(0.3)])
