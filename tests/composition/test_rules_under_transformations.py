"""Custom rules, callbacks and checkpoints inside loops, maps and derivatives."""

import numpy as np
import pytest
import scipy.linalg

import plait
import plait.numpy as pnp
from plait import lax
from plait.scipy.linalg import expm as builtin_expm
from tests.composition.oracles import MODES, assert_close, close, differences, sample


def test_forward_mode_uses_the_custom_vjp_rule():
    """jvp and jacfwd follow the backward rule even when the body itself hides its derivative."""
    mix, x, direction = sample(2, 2, 3), sample(3, 3), sample(4, 3)

    @plait.custom_vjp
    def layer(v):
        return lax.stop_gradient(pnp.dot(mix, pnp.sin(v)))

    layer.defvjp(lambda v: (layer(v), v), lambda v, ct: (pnp.dot(ct, mix) * pnp.cos(v),))

    jacobian = mix * np.cos(x)
    assert_close(plait.jvp(layer, (x,), (direction,))[1], jacobian @ direction)
    assert_close(plait.jit(plait.jacfwd(layer))(x), jacobian)


def test_backward_rule_may_close_over_a_jit_argument():
    """A gradient-clipping rule reads its limit from the enclosing compiled function."""

    @plait.jit
    def loss(x, limit):
        @plait.custom_vjp
        def clipped(v):
            return v

        clipped.defvjp(lambda v: (v, None), lambda _, ct: (pnp.clip(ct, -limit, limit),))
        return pnp.sum(clipped(x) ** 2)

    x = np.array([-3.0, 0.2, 1.0])
    for limit in (0.5, 2.5):
        assert_close(plait.grad(loss)(x, limit), np.clip(2 * x, -limit, limit))


def test_batched_custom_vjp_differentiated_inside_scan():
    """Descent steps in a scan use the custom rule of a function mapped over rows."""

    @plait.custom_vjp
    def energy(row):
        return pnp.sum(row**2)

    energy.defvjp(lambda row: (energy(row), row), lambda row, ct: (ct * pnp.tanh(row),))

    def descend(points, rate):
        slope = plait.grad(lambda p: pnp.sum(plait.vmap(energy)(p)))(points)
        return points - rate * slope, None

    start, rates = sample(5, 4, 2), np.array([0.5, 0.25, 0.1])
    expected = start
    for rate in rates:
        expected = expected - rate * np.tanh(expected)
    assert_close(lax.scan(descend, start, rates)[0], expected)


def test_grad_of_vmap_of_custom_jvp_whose_rule_branches():
    """A tangent rule containing a cond on the primal can be batched and then transposed."""

    @plait.custom_jvp
    def ramp(x):
        return pnp.where(x > 0, x**2, 0.1 * x)

    @ramp.defjvp
    def ramp_jvp(primals, tangents):
        (x,), (dx,) = primals, tangents
        return ramp(x), lax.cond(x > 0, lambda t: 2 * x * t, lambda t: 0.1 * t, dx)

    xs = np.array([-2.0, 0.5, 3.0, -0.1])
    got = plait.grad(lambda v: pnp.sum(plait.vmap(ramp)(v)))(xs)
    assert_close(got, np.where(xs > 0, 2 * xs, 0.1))


def test_jvp_of_jit_of_vmap_of_custom_jvp_on_empty_rows():
    """An indexed write of a zero-size row keeps its batch axis under a custom rule."""

    @plait.custom_jvp
    def duplicate(row):
        return pnp.zeros((2, *row.shape)).at[0].set(row).at[1].set(row)

    @duplicate.defjvp
    def duplicate_jvp(primals, tangents):
        return pnp.stack([primals[0]] * 2), pnp.stack([tangents[0]] * 2)

    for width in (2, 0):
        x, dx = sample(6, 3, width), sample(7, 3, width)
        y, dy = plait.jvp(plait.jit(plait.vmap(duplicate)), (x,), (dx,))
        assert_close(y, np.stack([x, x], axis=1))
        assert_close(dy, np.stack([dx, dx], axis=1))


def test_pure_callback_mapped_over_a_middle_axis_and_differentiated():
    """A host function with a custom rule can be batched along an axis other than the first."""

    @plait.custom_jvp
    def running_exp(m):
        return plait.pure_callback(
            lambda a: np.exp(np.cumsum(np.asarray(a), axis=-1)),
            plait.ShapeDtypeStruct(m.shape, m.dtype),
            m,
            vmap_method="sequential",
        )

    @running_exp.defjvp
    def running_exp_jvp(primals, tangents):
        y = running_exp(primals[0])
        return y, y * pnp.cumsum(tangents[0], axis=-1)

    x = 0.3 * sample(12, 2, 5, 3)
    mapped = plait.jit(plait.vmap(running_exp, in_axes=1, out_axes=1))
    assert_close(mapped(x), np.exp(np.cumsum(x, axis=-1)))
    expected = differences(lambda a: np.exp(np.cumsum(a, axis=-1)).sum(), x)
    assert_close(plait.grad(lambda a: pnp.sum(mapped(a)))(x), expected, 1e-6)


def test_gradient_penalty_through_checkpoint():
    """A compiled gradient of a gradient passes through a checkpointed rectifier layer."""
    w, x = sample(13, 4, 3), sample(14, 3)
    layer = plait.checkpoint(lambda m, v: pnp.sum(plait.nn.relu(pnp.dot(m, v)) ** 2))

    def penalty(m):
        return pnp.sum(plait.grad(layer, argnums=1)(m, x) ** 2)

    def reference(m):
        return np.sum((2 * m.T @ np.maximum(m @ x, 0)) ** 2)

    assert_close(plait.jit(plait.grad(penalty))(w), differences(reference, w), 1e-6)


GRID = np.arange(15).reshape(5, 3)


def mean_sinc(scale):
    return pnp.mean(plait.vmap(lambda row: lax.map(pnp.sinc, row))(scale * GRID))


@MODES
def test_sinc_gradient_through_vmap_and_map(wrap):
    value, slope = wrap(plait.value_and_grad(mean_sinc))(0.1)
    close(value, np.sinc(0.1 * GRID).mean())
    close(slope, differences(lambda s: np.sinc(s * GRID).mean(), 0.1))


@MODES
def test_sinc_has_every_derivative_at_zero(wrap):
    f = mean_sinc
    for order in range(1, 5):
        f = plait.grad(f)
        series = 0.0 if order % 2 else (-1) ** (order // 2) * np.pi**order / (order + 1)
        close(wrap(f)(0.0), series * np.mean(GRID.astype(float) ** order))


@MODES
def test_sinc_rule_may_depend_on_inputs_that_the_function_ignores(wrap):
    @plait.custom_jvp
    def flat(x):
        return pnp.asarray(2.0)

    flat.defjvp(lambda primals, tangents: (flat(*primals), 3.0 * primals[0] * tangents[0]))

    def loss(scale):
        rows = plait.vmap(lambda row: lax.map(lambda x: flat(x) * pnp.ones(2), row))
        return pnp.sum(rows(scale * GRID))

    close(wrap(plait.grad(loss))(0.5), 2 * 3 * 0.5 * np.sum(GRID**2))


MATRIX = np.array([[0.1, 0.2], [0.3, 0.4]])


@MODES
@pytest.mark.parametrize("derivative", ["jacrev", "jacfwd"])
def test_callback_free_pullback_as_residual(wrap, derivative):
    @plait.custom_vjp
    def expm(x):
        return builtin_expm(x)

    expm.defvjp(lambda x: plait.vjp(builtin_expm, x), lambda pullback, dy: pullback(dy))
    batch = np.array([MATRIX, 8 * MATRIX.T])
    slopes = wrap(plait.vmap(getattr(plait, derivative)(expm)))(batch)
    close(slopes, [differences(scipy.linalg.expm, m) for m in batch], tol=1e-6)
