"""Sparse matrices, simplification and Pauli decompositions, against dense matrices."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml
from tests.quantum.oracles.catalogue import GATES, OBSERVABLES, hermitian

ANGLES, WIRES, ORDER = np.array([0.7, -1.9, 2.3]), ["a", 3, 0, "b"], [0, "idle", "b", "a", 3]


@pytest.mark.parametrize("catalogue", [GATES, OBSERVABLES], ids=["gates", "observables"])
def test_sparse_and_simplified_forms_have_the_same_matrix(catalogue):
    for name, make in catalogue.items():
        operator = make(qml, ANGLES, WIRES)
        for found in operator.sparse_matrix(ORDER).toarray(), operator.simplify().matrix(ORDER):
            assert_allclose(found, operator.matrix(ORDER), atol=1e-12, err_msg=name)


def test_a_wide_sum_never_becomes_dense():
    hopping = qml.sum(*(P(k) @ P(k + 1) for k in range(15) for P in (qml.X, qml.Y)))
    assert hopping.sparse_matrix(format="coo").nnz == 15 * 2**15


def test_what_simplify_gives():
    cases = {
        "2.0 * X(0)": qml.X(0) + qml.Z(1) + qml.X(0) - qml.Z(1),
        "1j * Z(0)": qml.X(0) @ qml.Y(0),
        "2.0 * Identity(wires=[0])": (qml.X(0) + qml.Z(0)) ** 2,
        "RX(0.25, wires=[0])": qml.RX(0.75, 0) @ qml.adjoint(qml.RX(0.5, 0)),
        "S(wires=[1])": qml.S(1) @ qml.CNOT([0, 1]) @ qml.CNOT([0, 1]),
        "0.0 * Identity(wires=[0])": qml.H(0) - qml.H(0),
    }
    assert [repr(qml.simplify(operator)) for operator in cases.values()] == list(cases)
    assert qml.recorded(lambda: qml.simplify(qml.RX(0.5, 0) ** 2)).operations == [qml.RX(1.0, 0)]


def test_simplify_keeps_a_traced_coefficient_that_is_zero():
    def entry(x):
        return (x * qml.Z(0) + qml.X(0) + x * qml.Z(0)).simplify().matrix()[0, 0].real

    assert plait.grad(entry)(0.0) == 2


def test_pauli_decompose():
    matrix, wires = hermitian(3), ["c", "a", "b"]
    assert_allclose(qml.pauli_decompose(matrix, True, wires).matrix(wires), matrix, atol=1e-12)
    ladder = scipy.sparse.csr_matrix(np.eye(4, k=1))
    assert_allclose(qml.pauli_decompose(ladder, check_hermitian=False).matrix(), ladder.toarray())
    slopes = plait.jacfwd(lambda x: qml.pauli_decompose(x * qml.Y(0).matrix()).coeffs)(0.0)
    assert_allclose(slopes, [0, 0, 1, 0])
    with pytest.raises(plait.ArgumentError, match="not Hermitian"):
        qml.pauli_decompose(ladder)
    with pytest.raises(plait.ShapeError):
        qml.pauli_decompose(np.eye(3))


@pytest.mark.parametrize("name", ["default.qubit", "default.mixed"])
def test_a_sparse_hamiltonian_is_measured_as_the_dense_one(name):
    matrix = hermitian(2) * (abs(hermitian(2)) > 0.4)

    def results(x, observable):
        def circuit():
            qml.RY(x, 0), qml.CRX(1.1, [0, 2]), qml.RX(0.3, 1)
            return qml.expval(observable @ qml.Y(1)), qml.var(observable)

        return plait.numpy.stack(qml.QNode(circuit, qml.device(name, 3))())

    sparse = qml.SparseHamiltonian(scipy.sparse.csr_array(matrix), [2, 0])
    for function in results, plait.jacrev(results):
        assert_allclose(function(0.8, sparse), function(0.8, qml.Hermitian(matrix, [2, 0])))


def test_bad_sparse_hamiltonians():
    for matrix, error in [
        (np.eye(2), plait.DTypeError),
        (scipy.sparse.eye_array(4), plait.ShapeError),
        (scipy.sparse.eye_array(2, k=1), plait.ArgumentError),
    ]:
        with pytest.raises(error):
            qml.SparseHamiltonian(matrix, 0)
