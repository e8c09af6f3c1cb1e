"""Initializers: their moments, their structure, and JAX's numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
from plait.nn import initializers
from tests.jax_records import from_jax

KEY = plait.random.key(4)
SHAPE = (3, 40, 90)  # 120 inputs and 270 outputs for each unit.
VARIANCES = {"glorot": 1 / 195, "xavier": 1 / 195, "he": 2 / 120, "kaiming": 2 / 120}
PRESETS = {
    f"{family}_{kind}": variance
    for family, variance in (VARIANCES | {"lecun": 1 / 120}).items()
    for kind in ("normal", "uniform")
}
ARGUMENTS = dict.fromkeys(PRESETS, ()) | {
    "constant": (2.5,),
    "uniform": (0.3,),
    "normal": (0.3,),
    "truncated_normal": (0.3, None, -1, 3),
    "variance_scaling": (3.0, "fan_geo_avg", "normal", 0, (1,), 2),
    "orthogonal": (2.0, 1),
    "delta_orthogonal": (2.0,),
}


def test_every_initializer_is_covered():
    assert set(initializers.__all__) == {*ARGUMENTS, "zeros", "ones", "Initializer"}
    assert initializers.zeros(KEY, (2,)).tolist() == [0, 0]
    assert initializers.ones(KEY, (2,), "f4").dtype == np.float32


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("name", PRESETS)
def test_presets_have_their_variance(name, dtype):
    weights = np.asarray(getattr(initializers, name)()(KEY, SHAPE, dtype))
    assert (weights.shape, weights.dtype) == (SHAPE, dtype)
    assert np.mean(abs(weights) ** 2) == pytest.approx(PRESETS[name], rel=0.04)
    assert abs(weights.mean()) < 4 * np.sqrt(PRESETS[name] / weights.size)


def test_orthogonal_weights_are_orthogonal():
    tall = np.asarray(initializers.orthogonal(2.0)(KEY, (2, 3, 4))).reshape(6, 4)
    assert_allclose(tall.T @ tall, 4 * np.eye(4), atol=1e-14)
    kernel = np.asarray(initializers.delta_orthogonal()(KEY, (3, 3, 2, 5)))
    assert_allclose(kernel[1, 1] @ kernel[1, 1].T, np.eye(2), atol=1e-14)
    assert np.count_nonzero(kernel) == 10


def test_the_numbers_are_those_of_jax():
    def draw(library, key):
        makers = library.nn.initializers
        weights = [getattr(makers, n)(*a)(key, (3, 2, 4)) for n, a in ARGUMENTS.items()]
        return [
            *weights,
            *(m()(key, (2, 4), complex) for m in (makers.he_normal, makers.he_uniform)),
        ]

    expected = from_jax(__file__, lambda jax: draw(jax, jax.random.key(4)))
    for found, wanted in zip(plait.jit(lambda key: draw(plait, key))(KEY), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-12, atol=1e-14)


def test_sizes_may_be_traced_or_zero():
    initialize = initializers.he_normal()
    traced = plait.jit(lambda n: initialize(KEY, (n, 3)))
    assert_allclose(traced(5), initialize(KEY, (5, 3)), rtol=1e-12)
    assert traced(0).shape == (0, 3)


def test_mistakes_are_named():
    with pytest.raises(plait.ShapeError, match="bias"):
        initializers.he_normal()(KEY, (3,))
    with pytest.raises(plait.ArgumentError, match="fan_in"):
        initializers.variance_scaling(1, "fan", "normal")
