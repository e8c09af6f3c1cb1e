"""Loops, branches and mid-circuit measurements, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
import plait.quantum as qml
from plait import lax
from plait.engine.ir import Literal

KEY = plait.random.key(0)


def on(wires, name="default.qubit", **options):
    return qml.qnode(qml.device(name, wires=wires, seed=KEY), **options)


def assert_sampled(actual, expected, shots, spread=1.0):
    assert_allclose(actual, expected, atol=5 * spread / np.sqrt(shots))


@pytest.mark.parametrize("method", ["adjoint", "parameter-shift"])
def test_loop_of_traced_length_is_traced_once_and_differentiates(method):
    traces = []

    @on(2, diff_method=method)
    def circuit(angle, count):
        @qml.for_loop(0, count)
        def turn(i):
            traces.append(i)
            qml.RX(angle * (i + 1), wires=0)
            qml.cond(i % 2 == 1, qml.X)(1)

        turn()
        return qml.expval(qml.Z(0) @ qml.Z(1))

    run = plait.jit(plait.value_and_grad(circuit))
    for count in (0, 1, 3, 6):
        turns, sign = count * (count + 1) / 2, (-1) ** (count // 2)
        expected = sign * np.cos(0.3 * turns), -sign * turns * np.sin(0.3 * turns)
        assert_allclose(run(0.3, count), expected, atol=1e-12)
    assert len(traces) == 1


def test_a_long_loop_leaves_no_long_constants():
    @on(2)
    def circuit(angle):
        qml.for_loop(100_000)(lambda _: (qml.RX(angle, 0), qml.SWAP([0, 1])))()
        return qml.expval(qml.Z(0))

    found = plait.jit(plait.value_and_grad(circuit))(1e-5)
    assert_allclose(found, [np.cos(0.5), -50_000 * np.sin(0.5)], rtol=1e-8)
    operands = [x for e in plait.make_program(circuit)(1e-5).walk() for x in e.operands]
    assert max(x.value.size for x in operands if isinstance(x, Literal)) < 1000


def test_rolled_loops_equal_python_loops_also_inverted_and_controlled():
    def layers(angles, repeat):
        def layer(depth):
            def link(i):
                qml.RY(angles[depth, i], wires=i)
                qml.CRZ(angles[depth, i] ** 2, wires=[i, (i + 1) % 3])

            repeat(0, depth + 1, 1, link)
            qml.Rot(*angles[depth], wires=1)

        repeat(2, -1, -1, layer)

    def rolled(start, stop, step, body):
        qml.for_loop(start, stop, step)(body)()

    def unrolled(start, stop, step, body):
        for i in range(start, stop, step):
            body(i)

    @on(4)
    def circuit(angles, repeat):
        qml.H(3)
        layers(angles, repeat)
        qml.ctrl(qml.adjoint(layers), 3, control_values=0)(2 * angles, repeat)
        lax.scan(
            lambda _, x: (qml.RX(x, 0) and qml.RY(1 - x, 0) and None, None),
            None,
            angles[0],
            reverse=True,
        )
        return qml.state()

    angles = np.random.default_rng(0).normal(size=(3, 3))
    expected = qml.matrix(circuit)(angles, unrolled)[:, 0]
    assert_allclose(plait.jit(circuit, static_argnums=1)(angles, rolled), expected, atol=1e-12)
    assert_allclose(qml.matrix(circuit)(angles, rolled)[:, 0], expected, atol=1e-12)


def test_while_loop_and_branches_return_values():
    @on(1)
    def circuit(x):
        @qml.while_loop(lambda angle, _: angle < 2)
        def grow(angle, steps):
            qml.RY(angle, 0)
            return 2 * angle, steps + 1

        _, steps = grow(x, 0)

        @qml.cond(steps == 0)
        def last():
            return 0.0

        @last.else_if(steps == 1)
        def last():
            qml.X(0)
            return 0.5

        @last.otherwise
        def last():
            return 1.0

        qml.RY(last(), 0)
        return qml.expval(qml.Z(0))

    values, slopes = plait.jit(plait.vmap(plait.value_and_grad(circuit)))(np.array([3, 1.5, 0.3]))
    assert_allclose(values, [1, -np.cos(1.0), np.cos(3.1)], atol=1e-12)
    assert_allclose(slopes, [0, np.sin(1.0), -7 * np.sin(3.1)], atol=1e-12)


def test_a_jitted_function_applies_its_gates_only_inside_a_circuit():
    @plait.jit
    def turn(angle):
        qml.RX(angle, 0)
        return angle / 2

    assert turn(1.0) == 0.5
    circuit = on(1)(lambda x: (turn(turn(x)), qml.expval(qml.Z(0)))[1])
    assert_allclose(circuit(1.0), np.cos(1.5))


def feedback(angles):
    qml.RY(angles[0], 0)
    qml.H(1)
    first, second = qml.measure(0, reset=True), qml.measure(1)
    qml.cond(first & ~second, qml.RY, qml.RZ)(angles[1], wires=0)
    qml.RX(angles[1] * (first + second), 2)
    return (
        qml.expval(qml.Z(0)),
        qml.expval(qml.Z(2)),
        qml.expval(first),
        qml.var(first + 2 * second),
    )


def feedback_exactly(angles):
    p, c = pnp.sin(angles[0] / 2) ** 2, pnp.cos(angles[1])
    turned = ((1 - p) + c + p * pnp.cos(2 * angles[1])) / 2
    return 1 - p / 2 * (1 - c), turned, p, p * (1 - p) + 1


@pytest.mark.parametrize("device", ["default.qubit", "default.mixed"])
def test_feedback_is_exact_without_shots(device):
    def with_slopes(function):
        return lambda x: (function(x), plait.jacrev(function)(x))

    angles = np.array([1.1, 0.7])
    found = plait.jit(with_slopes(on(3, device)(feedback)))(angles)
    for actual, expected in zip(found, with_slopes(feedback_exactly)(angles), strict=True):
        assert_allclose(actual, expected, atol=1e-12)


def test_feedback_with_shots_has_unbiased_values_and_slopes():
    angles, shots = np.array([1.1, 0.7]), 40_000
    circuit = on(3, shots=shots)(feedback)
    values, slopes = plait.jit(lambda x: (circuit(x), plait.jacfwd(circuit)(x)))(angles)
    assert_sampled(values, feedback_exactly(angles), shots)
    assert_sampled(slopes, plait.jacfwd(feedback_exactly)(angles), shots, spread=3)


def test_second_derivative_counts_a_path_of_probability_zero():
    @on(1)
    def circuit(angle):
        qml.RY(angle, 0)
        return qml.expval(qml.measure(0))

    assert_allclose(plait.grad(plait.grad(circuit))(0.0), 0.5)


def until_success(angle):
    @qml.while_loop(lambda failed, _: failed)
    def attempt(_, tries):
        qml.RY(angle, 0)
        qml.RX(0.4, 1)
        return qml.measure(0, reset=True), tries + 1

    tries = attempt(True, 0)[1]
    return qml.expval(tries), qml.expval(qml.Z(1))


def until_success_exactly(angle):
    failure, turn = pnp.sin(angle / 2) ** 2, np.exp(0.4j)
    return 1 / (1 - failure), ((1 - failure) * turn / (1 - failure * turn)).real


@pytest.mark.parametrize("shots", [None, 50_000])
def test_repeat_until_success(shots):
    circuit = on(2, shots=shots)(until_success)
    found = plait.jit(lambda x: (circuit(x), plait.jacrev(circuit)(x)))(1.9)
    expected = until_success_exactly(1.9), plait.jacrev(until_success_exactly)(1.9)
    assert_allclose(found, expected, atol=1e-10 if shots is None else 50 / np.sqrt(shots))


def test_samples_of_outcomes_are_correlated_with_the_final_bits_and_shuffled():
    shots = 4000

    @on(2, shots=shots)
    def circuit():
        def toss(_, heads):
            qml.H(0)
            coin = qml.measure(0, reset=True)
            qml.cond(coin, qml.X)(1)
            return heads + coin

        heads = lax.fori_loop(0, 3, toss, 0)
        last = qml.measure(1)
        return qml.sample(heads), qml.sample(wires=1), qml.counts(heads), qml.counts([last, ~last])

    heads, parity, tally, pairs = plait.jit(circuit)()
    heads = np.asarray(heads)
    assert np.array_equal(parity, heads[:, None] % 2)
    assert tally == dict(enumerate(np.bincount(heads).tolist()))
    assert pairs == {"10": np.sum(heads % 2), "01": np.sum(1 - heads % 2)}
    assert_sampled(np.bincount(heads[:1000]) / 1000, np.array([1, 3, 3, 1]) / 8, 1000, 0.5)


@pytest.mark.parametrize("measures_first", [False, True])
def test_postselection_drops_shots(measures_first):
    def circuit():
        qml.RY(1.0, 0)
        qml.H(1)
        qml.CNOT([1, 2])
        qml.measure(0, postselect=1, reset=True)
        if measures_first:
            qml.measure(1)
        return qml.sample(), qml.probs([1, 2])

    shots = 8000
    bits, chances = map(np.asarray, plait.jit(on(3, shots=shots)(circuit))())
    assert_sampled(len(bits) / shots, np.sin(0.5) ** 2, shots, spread=0.5)
    assert not bits[:, 0].any() and np.array_equal(bits[:, 1], bits[:, 2])
    assert_allclose(chances, np.bincount(bits[:, 1] * 3, minlength=4) / len(bits))
    assert_sampled(chances, [0.5, 0, 0, 0.5], len(bits), spread=0.5)
    if not measures_first:
        assert len(on(3, shots=shots, postselect_mode="fill-shots")(circuit)()[0]) == shots


def test_listing_shows_what_depends_on_outcomes():
    def circuit():
        first, second = qml.measure(0), qml.measure(1, reset=True)
        qml.cond(first ^ second, qml.X, qml.Z)(2)
        return qml.sample(second)

    script = qml.recorded(circuit)
    assert [type(op) for op in script.operations] == [qml.MidMeasure] * 2 + [qml.Conditional] * 2
    outcomes = {op.base.name: (op.sources, op.outcomes) for op in script.operations[2:]}
    assert outcomes["PauliX"] == ((0, 1), ((0, 1), (1, 0)))
    assert outcomes["PauliZ"] == ((0, 1), ((0, 0), (1, 1)))
    assert script.measurements[0].mv.sources == (1,)


def test_numbers_from_outcomes_have_pennylanes_logic_and_can_pack_bits():
    @on(3)
    def circuit():
        qml.X(0), qml.X(1)
        a, b, c = map(qml.measure, range(3))
        logic = ~(a + b), ~(a - b), ~(a * c), (a + b) & a, (a + b) ^ a, (a == 1) + (b > c), ~-c
        return [qml.expval(x) for x in (*logic, a << 2 | b, (a + b) & 1)]

    assert_allclose(circuit(), [0, 1, 1, 1, 0, 2, 1, 5, 0])


def test_all_outcomes_lists_every_value_of_a_number():
    @on(1, shots=3)
    def circuit(rounds):
        first = qml.measure(0)
        total = qml.for_loop(rounds)(lambda _, total: total + qml.measure(0))(0)
        return [qml.counts(x, all_outcomes=True) for x in (total, first * (first - 0.5))]

    totals, products = circuit(20)
    assert totals == {0: 3} | dict.fromkeys(range(1, 21), 0)
    assert products == {0: 3, 0.5: 0}
    with pytest.raises(plait.UnsupportedError, match="cannot list all outcomes"):
        plait.jit(circuit)(2)
