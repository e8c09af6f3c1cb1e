"""Dense matrices and comparisons for circuits whose results are known."""

from functools import reduce

import numpy as np
from scipy.linalg import expm

PAULI = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}


def pauli(word):
    """Dense matrix of a Pauli word; its first letter acts on the most significant bit."""
    return reduce(np.kron, [PAULI[letter] for letter in word])


def rot(word, angle):
    return expm(-0.5j * angle * pauli(word))


def cnot(control, target, n):
    z = pauli("I" * control + "Z" + "I" * (n - control - 1))
    x = pauli("I" * target + "X" + "I" * (n - target - 1))
    return (np.eye(2**n) + z + x - z @ x) / 2


def ket(bits):
    return np.eye(2 ** len(bits))[int(bits, 2)]


def mean(matrix, psi):
    return np.vdot(psi, matrix @ psi).real


def slope(f, x, h=1e-5):
    """Jacobian of a NumPy function by central differences, input axes last."""
    x = np.asarray(x, dtype=float)
    steps = h * np.eye(x.size).reshape(x.size, *x.shape)
    columns = np.stack([(f(x + s) - f(x - s)) / (2 * h) for s in steps], axis=-1)
    return columns.reshape(columns.shape[:-1] + x.shape)


def assert_close(actual, expected, atol=1e-8):
    actual = np.asarray(actual)
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, equal_nan=False)


def assert_sampled(actual, expected, shots, spread=1.0):
    """Within five standard errors, where `spread` bounds the deviation of a single shot."""
    assert_close(actual, expected, atol=5 * spread / np.sqrt(shots))
