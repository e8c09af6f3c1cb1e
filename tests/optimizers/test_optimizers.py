"""Optimizers against their recurrences in NumPy, and schedules against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
from plait import lax
from plait import numpy as pnp
from plait import optimizers as opt

START, CURVATURE, STEPS = np.array([1.0, -2.0, 0.5]), np.array([1.0, 3.0, 0.2]), 6


def descend(optimizer, start, steps=STEPS):
    def step(_, carry):
        params, state = carry
        gradients = plait.tree.map(lambda x: CURVATURE.astype(x.dtype) * x, params)
        updates, state = optimizer.update(gradients, state, params)
        return opt.apply_updates(params, updates), state

    return lax.fori_loop(0, steps, step, (start, optimizer.init(start)))[0]


def reference(direction, b1, b2):
    """`direction` gets the gradient, the decayed sums of it and its square, the step and x."""
    x, first, second = START, 0, 0
    for t in range(1, STEPS + 1):
        g = CURVATURE * x
        first, second = b1 * first + g, b2 * second + g**2
        x = x - 0.1 * direction(g, first, second, t, x)
    return x


def adam(g, first, second, t, x):
    return 0.1 * first / (1 - 0.9**t) / (np.sqrt(0.001 * second / (1 - 0.999**t)) + 1e-8)


def nadam(g, first, second, t, x):
    return adam(g, 0.9 * first * (1 - 0.9**t) / (1 - 0.9 ** (t + 1)) + g, second, t, x)


def centered_rms(g, first, second, t, x):
    return g / np.sqrt(0.1 * second - (0.1 * first) ** 2 + 1e-8)


def unbiased_rms(g, first, second, t, x):
    return g / (np.sqrt(0.1 * second / (1 - 0.9**t)) + 1e-8)


CASES = {
    "sgd": (opt.sgd(0.1), lambda g, *_: g, 0, 0),
    "momentum": (opt.sgd(0.1, 0.8), lambda g, first, *_: first, 0.8, 0),
    "nesterov": (opt.sgd(0.1, 0.8, True), lambda g, first, *_: g + 0.8 * first, 0.8, 0),
    "scheduled": (opt.sgd(lambda n: 0.1 / (n + 1)), lambda g, m, v, t, x: g / t, 0, 0),
    "adam": (opt.adam(0.1), adam, 0.9, 0.999),
    "nadam": (opt.adam(0.1, nesterov=True), nadam, 0.9, 0.999),
    "adamw": (opt.adamw(0.1, weight_decay=0.3), lambda *s: adam(*s) + 0.3 * s[-1], 0.9, 0.999),
    "rmsprop": (opt.rmsprop(0.1), lambda g, m, v, *_: g / np.sqrt(0.1 * v + 1e-8), 0, 0.9),
    "centered": (opt.rmsprop(0.1, centered=True), centered_rms, 0.9, 0.9),
    "unbiased": (opt.rmsprop(0.1, eps_in_sqrt=False, bias_correction=True), unbiased_rms, 0, 0.9),
    "adagrad": (opt.adagrad(0.1), lambda g, m, v, *_: g / np.sqrt(0.1 + v + 1e-7), 0, 1),
    "clip": (opt.chain(opt.clip(0.9), opt.scale(-0.1)), lambda g, *_: g.clip(-0.9, 0.9), 0, 0),
    "norm": (
        opt.chain(opt.clip_by_global_norm(5.0), opt.sgd(0.1)),
        lambda g, *_: g * min(1, 5 / np.linalg.norm(g)),
        0,
        0,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_optimizer_follows_its_recurrence_in_either_precision(name):
    optimizer, *recurrence = CASES[name]
    both = plait.jit(lambda x: [descend(optimizer, {"w": y})["w"] for y in (x, x.astype("f4"))])
    double, single = both(START)
    assert_allclose(double, reference(*recurrence), rtol=1e-12)
    assert_allclose(single, reference(*recurrence), atol=1e-5)
    assert single.dtype == np.float32


def test_weight_decay_follows_its_mask_and_schedule_and_needs_parameters():
    params = {"w": [1.0, 2.0], "b": 3.0}
    zeros = plait.tree.map(lambda x: 0.0, params)
    for mask in ({"w": True, "b": False}, lambda p: plait.tree.map(lambda x: x < 3, p)):
        decay = opt.add_decayed_weights(lambda count: 0.5 + count, mask)
        updates, state = decay.update(zeros, decay.init(params), params)
        assert updates == {"w": [0.5, 1.0], "b": 0.0}
        assert decay.update(zeros, state, params)[0]["w"] == [1.5, 3.0]
    with pytest.raises(plait.ArgumentError, match="needs the parameters"):
        decay.update(zeros, state)
    with pytest.raises(plait.ArgumentError, match="not the state"):
        opt.adam(0.1).update(zeros, params)


def test_training_can_be_mapped_and_differentiated_where_a_gradient_is_zero():
    def final_loss(rate):
        optimizer = opt.chain(opt.clip_by_global_norm(1.0), opt.adam(rate))
        return pnp.sum(descend(optimizer, pnp.array([1.0, 0.0, 2.0])) ** 2)

    rates = 0.05 + 1e-6 * np.array([-1, 0, 1])
    losses, slopes = plait.jit(plait.vmap(plait.value_and_grad(final_loss)))(rates)
    assert_allclose(slopes[1], (losses[2] - losses[0]) / 2e-6, rtol=1e-6)


def test_complex_gradients_nans_and_missing_updates():
    optimizer, z = opt.adam(1.0, eps=0.0), np.array([3 + 4j])
    assert_allclose(optimizer.update(z, optimizer.init(z))[0], -z / 5)
    assert opt.global_norm({"z": z, "x": 12.0}) == 13
    assert opt.zero_nans().update(np.array([np.nan, 1]), opt.EmptyState())[0].tolist() == [0, 1]
    assert opt.apply_updates([1.0, 2.0], [None, 1.0]) == [1.0, 3.0]


COUNTS = np.arange(14)


def half_cosine(share):
    return (1 + np.cos(np.pi * np.clip(share, 0, 1))) / 2


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (opt.constant_schedule(0.3), np.full(14, 0.3)),
        (opt.linear_schedule(1, 3, 8, 2), np.interp(COUNTS, [2, 10], [1, 3])),
        (opt.linear_schedule(1, 3, 0), np.ones(14)),
        (opt.polynomial_schedule(2, 1, 2, 10), 1 + np.interp(COUNTS, [0, 10], [1, 0]) ** 2),
        (opt.exponential_decay(2, 4, 0.5, 1), 2 * 0.5 ** (np.maximum(COUNTS - 1, 0) / 4)),
        (opt.exponential_decay(1, 3, 0.5, 0, True, 0.2), np.maximum(0.5 ** (COUNTS // 3), 0.2)),
        (opt.cosine_decay_schedule(2, 10, 0.25), 0.5 + 1.5 * half_cosine(COUNTS / 10)),
        (opt.piecewise_constant_schedule(8, {4: 0.5, 9: 0.25}), np.repeat([8, 4, 1], [4, 5, 5])),
        (
            opt.warmup_cosine_decay_schedule(0, 2, 4, 12, 1),
            np.where(COUNTS < 4, COUNTS / 2, 1 + half_cosine((COUNTS - 4) / 8)),
        ),
    ],
)
def test_schedules(schedule, expected):
    assert_allclose([schedule(int(count)) for count in COUNTS], expected, rtol=1e-14)
    assert_allclose(plait.vmap(schedule)(COUNTS), expected, rtol=1e-14)


def test_senseless_schedules_are_refused():
    with pytest.raises(plait.ArgumentError, match="warmup_steps"):
        opt.warmup_cosine_decay_schedule(0, 1, warmup_steps=10, decay_steps=10)
    with pytest.raises(plait.ArgumentError, match="boundaries"):
        opt.join_schedules([abs, abs], [1, 2])
