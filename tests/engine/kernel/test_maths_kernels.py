"""The compiled elementary functions, against wider arithmetic, with and without fused products."""

import math
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
from plait import numpy as pnp
from plait.engine.cpu import llvm

UNARY = [
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctanh",
    "cbrt",
    "cos",
    "cosh",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log10",
    "log1p",
    "log2",
    "sin",
    "sinh",
    "tan",
    "tanh",
]
BINARY = ["arctan2", "hypot", "power"]
# On Windows its complex functions give NaN in places where the C standard has a value.
NUMPY_KNOWS_INFINITIES = os.name != "nt"
CONSTANT_EXPONENTS = [-1 / 3, 0.9, -0.5, 1.5, -1.5, 2.5]


def landmarks(dtype):
    limits = np.finfo(dtype)
    values = [0, 0.5, 1, 2, 3, 1e-20, np.inf, np.nan, np.log(limits.max) + 0.69]
    values += [limits.max, limits.tiny, limits.tiny / 7, limits.smallest_subnormal]
    return np.array([*values, *(-x for x in values)], dtype)


def points(dtype, count=2000):
    rng = np.random.default_rng(0)
    parts = [rng.uniform(-size, size, count) for size in (1, 4, 110, 760, 1e5)]
    parts += [1 + rng.normal(size=count) * 10 ** rng.uniform(-16, 0, count)]
    parts += [np.arange(count) * (np.pi / 2), np.arange(-40, 40) / 2]
    parts += [np.frombuffer(rng.bytes(8 * count), dtype), landmarks(dtype)]
    return np.concatenate(parts, dtype=dtype, casting="same_kind")


def pairs(dtype):
    """Pairs at random, pairs whose power is in range, and all pairs of landmarks."""
    rng, x = np.random.default_rng(1), points(dtype)
    exponents = rng.uniform(-1, 1, len(x)) * np.log(np.finfo(dtype).max) / np.log(abs(x))
    a, b = (axis.ravel() for axis in np.meshgrid(landmarks(dtype), landmarks(dtype)))
    second = np.concatenate([rng.permutation(x), exponents.astype(dtype), b])
    return np.concatenate([x, abs(x), a]), second


def assert_within_4_ulp(found, wide, name):
    found = np.asarray(found)
    rounded = wide.astype(found.dtype)
    finite = np.isfinite(rounded)
    assert_array_equal(found[~finite], rounded[~finite], name)
    assert_array_equal(np.signbit(found[wide == 0]), np.signbit(wide[wide == 0]), name)
    unit = np.spacing(np.minimum(abs(rounded), np.finfo(found.dtype).max / 2))
    assert (abs(found - wide) / unit)[finite].max() <= 4, name


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@np.errstate(all="ignore")
def test_real_functions_are_within_4_ulp(dtype, fused, monkeypatch):
    if not fused:
        target = llvm.host()._replace(has_fma=False)
        monkeypatch.setattr(llvm, "host", lambda: target)

    def everything(module, x, a, b, exponent):
        results = {name: getattr(module, name)(x) for name in UNARY}
        results |= {name: getattr(module, name)(a, b) for name in BINARY}
        return results | {f"x**{y}": module.power(x, exponent(y)) for y in CONSTANT_EXPONENTS}

    # The size differs with `fused`, so that each target gets a compilation of its own.
    arrays = [x[fused:] for x in (points(dtype), *pairs(dtype))]
    found = plait.jit(lambda *xs: everything(pnp, *xs, float))(*arrays)
    wide = [x.astype(np.longdouble) for x in arrays]
    for name, exact in everything(np, *wide, lambda y: np.full_like(wide[0], dtype(y))).items():
        assert_within_4_ulp(found[name], exact, name)


def test_an_element_gets_the_same_bits_alone_in_a_small_array_and_in_a_loop():
    def mixture(x):
        return pnp.sin(x), pnp.exp(x), pnp.log(x), pnp.tanh(x), x**x

    x = np.array([0.3, 1e22, 2.5, 7.0, 1e-310])
    alone = np.array([plait.jit(mixture)(value) for value in x]).T
    assert_array_equal(plait.jit(mixture)(x), alone)
    assert_array_equal(plait.jit(mixture)(np.tile(x, 20)), np.tile(alone, 20))


def test_results_that_are_floats_come_out_exact():
    n, k = np.arange(1.0, 2001), np.arange(-22, 23)
    tens = np.array([float(f"1e{power}") for power in k])
    found = plait.jit(
        lambda n, k, tens, three: (pnp.cbrt(n * n * n), n**three, pnp.log10(tens), pnp.exp2(k))
    )(n, k, tens, 3.0)
    for got, wanted in zip(found, (n, n * n * n, k, np.ldexp(1.0, k)), strict=True):
        assert_array_equal(got, wanted)
    factorials = [float(math.factorial(m)) for m in range(23)]
    assert_array_equal(plait.jit(plait.scipy.special.gamma)(n[:23]), factorials)


@np.errstate(all="ignore")
def test_nextafter():
    a, b = pairs(np.float64)
    assert_array_equal(plait.jit(pnp.nextafter)(a, b), np.nextafter(a, b))


@np.errstate(all="ignore")
def test_complex_functions_agree_with_numpy_on_both_sides_of_their_cuts():
    parts = [0.0, 1e-9, 0.4, 1.0, 3.0, 710.2]
    real, imag = np.meshgrid(*[[*parts, *(-x for x in parts)]] * 2)
    z = np.stack([real.ravel(), imag.ravel()], -1).view(complex)[:, 0]
    # NumPy's log1p loses digits near 0, and its expm1 overflows early.
    names = [*sorted(set(UNARY) - {"cbrt", "log1p", "expm1"}), "sqrt"]

    def everything(module, z):
        return {name: getattr(module, name)(z) for name in names} | {"power": z ** z[::-1].real}

    found = plait.jit(lambda z: everything(pnp, z))(z)
    for name, expected in everything(np, z).items():
        finite = np.isfinite(expected)
        assert_allclose(
            np.asarray(found[name])[finite], expected[finite], 1e-12, 1e-300, True, name
        )


def test_complex_log1p_and_expm1_keep_small_arguments():
    z = np.array([1e-12 + 3e-12j, -2e-9j, 1e-200 + 0j])
    found = plait.jit(lambda z: (pnp.log1p(z), pnp.expm1(z)))(z)
    assert_allclose(found, [z - z * z / 2, z + z * z / 2], 1e-15)
    assert_allclose([pnp.log1p(z), pnp.expm1(z)], found, 1e-15)
    assert pnp.expm1(800 + 0j) == np.inf or not NUMPY_KNOWS_INFINITIES


@pytest.mark.skipif(not NUMPY_KNOWS_INFINITIES, reason="NumPy is no oracle here")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@np.errstate(all="ignore")
def test_complex_functions_treat_infinity_and_nan_as_numpy_does(dtype):
    parts = [0.0, 0.7, 130.0, 1100.0, np.inf]
    real, imag = np.meshgrid(*[[*parts, *(-x for x in parts), np.nan]] * 2)
    z = np.stack([real.ravel(), imag.ravel()], -1).astype(dtype).view(np.result_type(dtype, 1j))
    z, names = z[~np.isfinite(z)], [*sorted(set(UNARY) - {"cbrt", "expm1"}), "sqrt"]
    found = plait.jit(lambda z: {name: getattr(pnp, name)(z) for name in names})(z)
    for name in names:  # C leaves some signs of infinities open.
        for part in (np.real, np.imag):
            sizes = (abs(part(np.asarray(w))) for w in (found[name], getattr(np, name)(z)))
            assert_allclose(*sizes, 1e-6, err_msg=name)


@pytest.mark.skipif(not NUMPY_KNOWS_INFINITIES, reason="NumPy is no oracle here")
@np.errstate(all="ignore")
def test_complex_powers_of_zero_and_infinity_are_those_of_numpy():
    parts = [0.0, 0.5, -2.0, np.inf, -np.inf, np.nan]
    bases = [complex(real, imag) for real in parts for imag in parts]
    z, w = np.meshgrid(bases, [*bases, 1, 2, 3, 4, -1, -0.5, 200])
    found, expected = np.asarray(plait.jit(pnp.power)(z, w)), np.power(z, w)
    for part in (np.real, np.imag):  # C leaves some signs of infinities open.
        assert_allclose(abs(part(found)), abs(part(expected)), 1e-12, 1e-15)
