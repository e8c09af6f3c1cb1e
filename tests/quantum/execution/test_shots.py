"""Sampled results: their distribution, their shapes, and which of them share shots."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import plait
import plait.numpy as pnp
import plait.quantum as qml
from plait.quantum._execution.binomials import binomials, multinomial
from tests.quantum.oracles.catalogue import OBSERVABLES
from tests.quantum.oracles.closed_forms import assert_sampled
from tests.quantum.oracles.dense_simulator import flat

KEY = plait.random.key(1)
ANGLES = np.array([0.7, -1.9, 2.3])


def sampled(qfunc, shots, wires=None, name="default.qubit"):
    return qml.QNode(qfunc, qml.device(name, wires=wires, seed=KEY), shots=shots)


def entangle(angles):
    for wire in range(4):
        qml.Rot(angles[0] + wire, angles[1], angles[2] * wire, wire)
        qml.CNOT([wire, (wire + 1) % 4])


@pytest.mark.parametrize(("trials", "chance"), [(1, 0.3), (12, 0.9), (1000, 0.004), (10**6, 0.5)])
def test_binomials_follow_their_distribution(trials, chance):
    found = np.asarray(binomials(KEY, trials, np.full(4000, chance)))
    cuts = np.unique(
        stats.binom.ppf(np.linspace(0.05, 0.95, 10), trials, chance).clip(0, trials - 1)
    )
    expected = np.diff([0, *stats.binom.cdf(cuts, trials, chance), 1])
    observed = np.bincount(np.searchsorted(cuts, found), minlength=len(expected))
    assert stats.chisquare(observed, 4000 * expected).pvalue > 1e-4


def test_counts_of_certain_and_impossible_outcomes():
    assert binomials(KEY, 10**9, np.resize([0.0, 1.0], 4000))[:2].tolist() == [0, 10**9]
    assert multinomial(KEY, 50, np.array([0, 0, 2.0, 0])).tolist() == [0, 0, 50, 0]


@pytest.mark.parametrize(("device", "shots"), [("default.qubit", 10**6), ("default.mixed", 100)])
def test_every_observable_is_estimated_without_bias(device, shots):
    def circuit(angles):
        entangle(angles)
        observables = [make(qml, angles, [2, 0, 3, 1]) for make in OBSERVABLES.values()]
        moments = [moment(x) for x in observables for moment in (qml.expval, qml.var)]
        return [*moments, qml.probs([3, 1]), qml.probs(op=qml.Y(2) @ qml.Hadamard(0))]

    exact = flat(sampled(circuit, None, 4, device)(ANGLES), np)
    estimates = flat(sampled(circuit, shots, 4, device)(ANGLES), np)
    assert_allclose(estimates, exact, atol=5 * 4 / np.sqrt(shots))
    assert not np.allclose(estimates, exact, atol=1e-9)


def test_commuting_measurements_share_their_shots():
    def circuit():
        entangle(ANGLES)
        word = qml.X(0) @ qml.Z(1)
        shared = qml.sample(qml.X(0)), qml.sample(wires=[2, 1]), qml.counts(word), qml.var(word)
        return *shared, qml.expval(qml.X(0) @ qml.Z(1) + 2 * qml.Z(2)), qml.probs(1)

    x, bits, tally, variance, energy, chances = plait.jit(sampled(circuit, 500))()
    z = 1 - 2 * np.asarray(bits)
    product = np.asarray(x) * z[:, 1]
    assert tally == {-1.0: np.sum(product < 0), 1.0: np.sum(product > 0)}
    assert_allclose(variance, product.var())
    assert_allclose(energy, np.mean(product + 2 * z[:, 0]))
    assert_allclose(chances[1], np.mean(z[:, 1] < 0))


def test_terms_of_a_hamiltonian_share_their_shots():
    def circuit():
        qml.H(0), qml.CNOT([0, 1]), qml.H(2), qml.CNOT([2, 3])
        return qml.expval(qml.Z(0) - qml.Z(1) + qml.X(0) - qml.X(1) + qml.Y(2) + qml.Y(3))

    assert sampled(circuit, 77)() == pytest.approx(0, abs=1e-12)


def test_an_expectation_draws_counts_and_no_single_shots():
    def circuit(angles):
        entangle(angles)
        return qml.expval(qml.Z(0) + qml.Z(1) + qml.X(0)), qml.probs(3)

    program = plait.make_program(sampled(circuit, 10**9))(ANGLES)
    assert max(x.type.estimated_size for e in program.walk() for x in e.results) < 1000


def test_counts_under_vmap_and_inside_jit():
    def circuit(angle):
        qml.RX(angle, 0)
        return qml.counts(wires=[0, 1])

    node = sampled(circuit, 10, 2)
    assert node(np.pi) == {"10": 10} == pickle.loads(pickle.dumps(node(np.pi)))
    batched = plait.jit(plait.vmap(node))(np.array([0, np.pi]))
    assert {bits: n.tolist() for bits, n in batched.items()} == {"00": [10, 0], "10": [0, 10]}
    assert plait.jit(lambda x: node(x)["10"] - node(x).get("01", 0))(np.pi) == 10
    with pytest.raises(plait.ConcretizationError, match="keys of counts"):
        plait.jit(lambda x: len(node(x)))(0.0)


def test_counts_of_many_wires_list_only_what_occurred():
    def circuit():
        qml.H(0), qml.CNOT([0, 13])
        return qml.counts()

    tally = sampled(circuit, 50, 14)()
    assert sorted(tally) == ["0" * 14, "1" + "0" * 12 + "1"] and sum(tally.values()) == 50


def test_shot_vector_with_copies_and_broadcasting():
    def circuit(angles):
        qml.RX(angles, 0)
        return {"bits": qml.sample(wires=0), "mean": qml.expval(qml.Z(0))}

    results = qml.set_shots(sampled(circuit, None), [(40, 2), 1])(np.full(3, np.pi / 2))
    assert [result["bits"].shape for result in results] == [(3, 40, 1), (3, 40, 1), (3, 1, 1)]
    rows = np.concatenate([result["bits"] for result in results[:2]])
    assert len(np.unique(rows, axis=0)) == 6
    assert_allclose(results[1]["mean"], 1 - 2 * rows[3:].mean((1, 2)), atol=1e-12)


def test_integer_seed_starts_a_stream_that_advances():
    def draws(wrap):
        @qml.qnode(qml.device("default.qubit", wires=1, shots=64, seed=7))
        def circuit():
            qml.H(0)
            return qml.sample()

        run = wrap(circuit)
        return np.array([run(), run()])

    eager, compiled = draws(lambda f: f), draws(plait.jit)
    assert np.array_equal(eager, compiled) and not np.array_equal(*eager)


def test_traced_wires_in_sampled_measurements():
    def circuit(wire):
        qml.H(1), qml.X(2)
        return qml.expval(qml.X(wire)), qml.probs(wire), qml.expval(qml.Z(1))

    x, chances, z = plait.jit(plait.vmap(sampled(circuit, 4000, 3)))(pnp.arange(3))
    assert_sampled(x, [0, 1, 0], 4000)
    assert_sampled(chances[:, 1], [0, 0.5, 1], 4000)
    assert_sampled(z, [0, 0, 0], 4000)
