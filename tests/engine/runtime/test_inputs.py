import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp

BASE = np.arange(600.0).reshape(20, 30)


def unaligned(x):
    shifted = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    shifted[...] = x
    return shifted


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


LAYOUTS = {
    "strided": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda x: x.astype(">f8"),
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "empty": lambda x: x[:0],
    "lazy view": lambda x: pnp.asarray(x.T).T,
}
doubled = plait.jit(lambda x: (x * 2 + x.sum(0)).at[:, 0].set(7.0))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_result_and_is_left_alone(layout):
    doubled(BASE)
    x = LAYOUTS[layout](BASE)
    before = np.array(x)
    expected = before * 2 + before.sum(0)
    expected[:, 0] = 7
    for _ in range(2):
        assert_array_equal(doubled(x), expected)
    assert_array_equal(x, before)


@pytest.mark.parametrize("size", [3, 100, 100_000])
@pytest.mark.parametrize("function", [lambda x: x, lambda x: x[1:], lambda x: x.at[0].add(0.0)])
def test_results_do_not_change_with_inputs_or_later_calls(size, function):
    compiled, x = plait.jit(function), np.ones(size)
    results = [compiled(x), compiled(x), pnp.asarray(x)]
    x[:] = 2
    compiled(x)
    assert all((np.asarray(result) == 1).all() for result in results)


def test_python_numbers_keep_their_types_on_repeated_calls():
    scaled = plait.jit(lambda x, k: x * k)
    narrow = np.ones(2, np.float32)
    for _ in range(2):
        assert scaled(narrow, 2.0).dtype == scaled(narrow, 2).dtype == np.float32
        assert scaled(narrow, np.array(2.0)).dtype == scaled(narrow, np.float64(2)).dtype == float
        assert scaled(3, True) == 3
        assert scaled(3, -(2**40)) == -3 * 2**40
    with pytest.raises(OverflowError):
        scaled(3, 2**70)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("repeats", [1, 9])
def test_special_values_behave_as_in_numpy(dtype, repeats):
    tiny = np.finfo(dtype).smallest_subnormal
    x = np.tile(np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -5 * tiny, 1], dtype), repeats)

    def formulas(xp, x):
        arithmetic = [x * 0, x + 0, x - x, x / x, -x, 1 / x, x * 3, xp.maximum(x, 0.5), x.max()]
        return arithmetic + [f(x) for f in (xp.exp, xp.log, xp.sin, xp.tanh, xp.sqrt, xp.floor)]

    with np.errstate(all="ignore"):
        expected = formulas(np, x)
    for got, wanted in zip(plait.jit(lambda x: formulas(pnp, x))(x), expected, strict=True):
        assert_allclose(got, wanted, rtol=4 * np.finfo(dtype).eps)
        assert_array_equal(np.signbit(got)[wanted == 0], np.signbit(wanted)[wanted == 0])
