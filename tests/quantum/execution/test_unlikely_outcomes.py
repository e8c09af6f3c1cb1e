"""Outcomes that are rare or impossible, yet count for a derivative or after postselection."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml
from plait import grad, jit, lax

KEY = plait.random.key(0)


def on(wires, name="default.qubit", c_dtype=np.complex128, **options):
    return qml.qnode(qml.device(name, wires, seed=KEY, c_dtype=c_dtype), **options)


def ones_among(rounds, gate):
    """How many of so many measurements give 1."""

    def step(_, total):
        gate()
        return total + qml.measure(0, reset=True)

    return qml.for_loop(rounds)(step)(0)


def test_slopes_at_and_near_an_error_rate_of_zero():
    @on(1, "default.mixed")
    def flips(p):
        return qml.expval(ones_among(60, lambda: qml.BitFlip(p, 0)))

    def in_a_loop(p):
        return lax.scan(lambda total, x: (total + flips(x), None), 0.0, p)[0]

    rates = np.array([0, 1e-20, 1e-9, 1])
    assert_allclose(jit(plait.vmap(grad(flips)))(rates), 60, rtol=1e-10)
    assert_allclose(grad(jit(in_a_loop))(rates), 60, rtol=1e-10)


def test_what_follows_an_impossible_error_counts_for_the_slope():
    @on(2, "default.mixed")
    def rounds_after_an_error(p):
        qml.BitFlip(p, 0)

        @qml.while_loop(lambda failed, _: failed)
        def repair(_, count):
            qml.H(1)
            return qml.measure(1, reset=True), count + 1

        return qml.expval(repair(qml.measure(0), 0)[1])

    assert_allclose(grad(rounds_after_an_error)(0.0), 2)


def test_a_loop_that_only_an_error_of_another_kind_would_keep_going_ends():
    @on(1, "default.mixed")
    def circuit(p):
        qml.PhaseFlip(p, 0)
        qml.while_loop(lambda stuck: stuck)(lambda _: qml.measure(0))(True)
        return qml.expval(qml.Z(0))

    assert_allclose(jit(plait.value_and_grad(circuit))(0.0), [1, 0], atol=1e-12)


def test_second_derivatives_count_impossible_paths():
    @on(1)
    def turns(angle):
        return qml.expval(ones_among(20, lambda: qml.RY(angle, 0)))

    @on(1, "default.mixed")
    def spread(p):
        return qml.var(ones_among(12, lambda: qml.BitFlip(p, 0)))

    assert_allclose(jit(grad(grad(turns)))(0.0), 10)
    assert_allclose(jit(grad(grad(spread)))(0.0), -24)


def test_the_slope_with_shots_counts_impossible_paths():
    @on(1, "default.mixed", shots=20_000)
    def flips(p):
        return qml.expval(ones_among(9, lambda: qml.BitFlip(p, 0)))

    value, slope = jit(plait.value_and_grad(flips))(0.0)
    assert value == 0
    assert_allclose(slope, 9, rtol=0.08)


def test_an_impossible_outcome_is_not_run():
    @on(1)
    def circuit():
        qml.X(0)
        return qml.expval(1 / qml.measure(0))

    assert circuit() == circuit(shots=100) == 1


@pytest.mark.parametrize(("name", "rounds"), [("default.qubit", 2000), ("default.mixed", 200)])
def test_many_postselections_do_not_underflow(name, rounds):
    @on(2, name, np.complex128 if rounds > 200 else np.complex64)
    def heralded(angle):
        @qml.for_loop(rounds)
        def herald(_):
            qml.H(0), qml.measure(0, postselect=0), qml.RY(angle / rounds, 1)

        herald()
        return qml.expval(qml.Z(1))

    assert_allclose(jit(plait.value_and_grad(heralded))(1.0), [np.cos(1), -np.sin(1)], atol=1e-3)


def test_unlikely_postselections_without_a_loop_keep_the_state_and_fill_shots():
    def heralded(measurement):
        for _ in range(5):
            qml.RY(1e-6, 0), qml.measure(0, postselect=1, reset=True)
        qml.X(1)
        return measurement()

    assert_allclose(on(2, c_dtype=np.complex64)(heralded)(qml.state), [0, 1, 0, 0], atol=1e-6)
    filled = on(2, c_dtype=np.complex64, shots=7, postselect_mode="fill-shots")(heralded)
    assert filled(qml.counts) == {"01": 7}


def test_a_rare_outcome_that_escapes_postselection_can_outweigh_the_rest():
    @on(2)
    def circuit(angle):
        qml.RY(angle, 1)

        @qml.while_loop(lambda i, escaped: (i < 70) & ~escaped)
        def herald(i, escaped):
            qml.H(0), qml.measure(0, postselect=0)
            return i + 1, escaped

        escaped = qml.measure(1)
        herald(0, escaped)
        return qml.expval(escaped)

    def expected(angle):
        rare = plait.numpy.sin(angle / 2) ** 2
        return rare / (rare + (1 - rare) * 2.0**-70)

    found, wanted = (jit(plait.value_and_grad(f))(1e-10) for f in (circuit, expected))
    assert_allclose(found, wanted, rtol=1e-9)


def tries_until_success(count):
    @qml.while_loop(lambda failed, _: failed)
    def attempt(_, tries):
        qml.RY(0.2, 0)
        return qml.measure(0, reset=True), tries + 1

    tries = attempt(True, 0)[1]
    qml.cond(tries >= count, qml.X)(1)
    qml.measure(1, postselect=1)
    return qml.expval(tries)


def test_postselecting_the_far_tail_of_a_loop():
    circuit = jit(on(2)(tries_until_success))
    assert_allclose(circuit(15), 14 + 1 / np.cos(0.1) ** 2)  # Its probability is 1e-28.
    with pytest.raises(plait.UnsupportedError, match="postselection leaves only outcomes"):
        circuit(50)


def test_filled_shots_keep_their_correlations_and_slopes():
    shots = 20_000

    def circuit(angle):
        qml.RY(angle, 0)
        first = qml.measure(0)
        qml.cond(first, qml.X)(1)
        qml.RY(0.6, 0)
        qml.measure(0, postselect=1)
        return qml.expval(first), (qml.sample(first), qml.sample(wires=1))

    def expected(angle):
        odds = (plait.numpy.tan(angle / 2) / np.tan(0.3)) ** 2
        return odds / (1 + odds)

    node = on(2, shots=shots, postselect_mode="fill-shots")(circuit)
    (mean, (first, copied)), slope = jit(plait.value_and_grad(node, has_aux=True))(1.0)
    assert first.shape == (shots,) and np.array_equal(first, copied[:, 0])
    assert_allclose([mean, slope], plait.value_and_grad(expected)(1.0), atol=0.02)


@pytest.mark.parametrize("measures_first", [False, True])
def test_no_shots_are_made_up_for_an_impossible_postselection(measures_first):
    @on(2, shots=5, postselect_mode="fill-shots")
    def circuit():
        if measures_first:
            qml.H(1), qml.measure(1)
        qml.measure(0, postselect=1)
        return qml.sample()

    with pytest.raises(plait.ArgumentError, match="probability 0"):
        circuit()


def test_a_measurement_inside_an_operator_is_refused():
    class Herald(qml.Operation):
        @staticmethod
        def compute_decomposition(wires):
            qml.H(wires), qml.measure(wires, postselect=0)

    with pytest.raises(plait.UnsupportedError, match="hidden in the decomposition of Herald"):
        on(1)(lambda: (Herald(0), qml.probs())[1])()
