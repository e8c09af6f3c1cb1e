"""Python integers never wrap on their way into a narrow type, and counts never overflow."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
import plait.numpy as pnp
from plait import lax, random
from plait.engine.primitives.narrowing import bounds

IMAGE = pnp.uint8([200, 100, 44])
MODES = {
    "eager": lambda f: f,
    "weak array": lambda f: lambda n: f(pnp.asarray(n)),
    "jit": plait.jit,
    "vmap": lambda f: plait.jit(lambda n: plait.vmap(f)(pnp.full(20, n))[0]),
}
NARROWINGS = {
    "add": lambda n: IMAGE + n,
    "divide": lambda n: n // IMAGE,
    "where": lambda n: pnp.where(IMAGE > 0, n, IMAGE),
    "array of them": lambda n: IMAGE * pnp.where(IMAGE > 50, 1, n),
    "lower bound": lambda n: pnp.clip(IMAGE, n, None),
    "set": lambda n: IMAGE.at[0].set(n),
    "set a list": lambda n: IMAGE.at[:2].set([1, n]),
    "fill": lambda n: IMAGE.at[5].get(fill_value=n),
    "array": lambda n: pnp.array([n, 1], np.uint8),
    "full_like": lambda n: pnp.full_like(IMAGE, n),
    "pad": lambda n: pnp.pad(IMAGE, 1, constant_values=n),
    "pad by sides": lambda n: pnp.pad(IMAGE, 1, constant_values=(0, n)),
    "pad by a ramp": lambda n: pnp.pad(IMAGE, 2, "linear_ramp", end_values=n),
    "insert": lambda n: pnp.insert(IMAGE, 1, n),
    "put": lambda n: pnp.put(IMAGE, 1, [n], inplace=False),
    "ediff1d": lambda n: pnp.ediff1d(IMAGE, to_end=n),
    "unique": lambda n: pnp.unique(IMAGE, size=4, fill_value=n),
    "setdiff1d": lambda n: pnp.setdiff1d(IMAGE, 44, size=4, fill_value=n),
    "initial": lambda n: pnp.max(IMAGE, initial=n),
    "first carry": lambda n: lax.scan(lambda c, x: (c ^ x, None), n, IMAGE)[0],
    "next carry": lambda n: lax.fori_loop(0, 2, lambda _, c: n, IMAGE[0]),
    "branch": lambda n: lax.cond(n > 0, lambda: n, lambda: IMAGE[0]),
    "counter": lambda n: lax.fori_loop(n, n + 1, lambda i, c: c ^ i, IMAGE),
    "bound": lambda n: lax.fori_loop(np.uint8(0), n + 1, lambda i, c: i, IMAGE[0]),
    "size": lambda n: IMAGE + pnp.zeros(n).shape[0],
}


@pytest.mark.parametrize("name", NARROWINGS)
def test_an_integer_fits_or_is_refused(name):
    expected = NARROWINGS[name](255)
    for mode in ("eager", "weak array", "jit", *["vmap"] * (name in ("add", "set", "branch"))):
        function = MODES[mode](NARROWINGS[name])
        assert function(255).dtype == np.uint8 and function(255).tolist() == expected.tolist()
        with pytest.raises(OverflowError, match="256"):
            function(256)


@pytest.mark.parametrize(
    ("dtype", "number"), [("u1", -1), ("i1", -129), ("i4", 2**31), ("u4", 2**32), ("u8", -1)]
)
def test_the_error_names_the_number_the_dtype_and_the_line(dtype, number):
    pattern = rf"(?s){number} is out of bounds for {np.dtype(dtype)}.*x \+ n"
    for mode in (MODES["eager"], plait.jit):
        with pytest.raises(plait.IntegerOverflowError, match=pattern):
            mode(lambda x, n: x + n)(pnp.zeros(2, dtype), number)


COMPARISONS = operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge


@pytest.mark.parametrize("dtype", ["u1", "i1", "i8", "u8"])
def test_comparisons_are_exact(dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, 0, 1, limits.max]

    def compare(x, n):
        return [[f(x, n), f(n, x)] for f in COMPARISONS]

    compiled, x = plait.jit(compare), pnp.array(values, dtype)
    for n in (limits.min - 1, limits.min, -1, 1, 257, limits.max, limits.max + 1, 10**400):
        expected = np.moveaxis([compare(value, n) for value in values], 0, -1)
        np.testing.assert_array_equal(compare(x, n), expected)
        if -(2**63) <= n < 2**63:
            np.testing.assert_array_equal(compiled(x, n), expected)


@pytest.mark.parametrize("mode", MODES)
def test_a_bound_that_cannot_bind_is_ignored(mode):
    assert MODES[mode](lambda n: pnp.clip(IMAGE, -n, n))(356).tolist() == IMAGE.tolist()


def test_casts_and_seeds_wrap():
    def wrapped(n):
        return n.astype(np.uint8), lax.convert_element_type(n, np.uint8), pnp.astype(n, np.uint8)

    assert plait.jit(wrapped)(-300) == (212, 212, 212)
    for n in (-1, 2**40):
        assert plait.jit(random.key)(n) == random.key(n)
        assert plait.jit(random.fold_in)(random.key(0), n) == random.fold_in(random.key(0), n)
    draw = plait.jit(lambda low: random.randint(random.key(0), (9,), low, 3))
    assert draw(-4).tolist() == random.randint(random.key(0), (9,), -4, 3).tolist()


def summed(term, steps):
    return lax.fori_loop(0, steps, lambda i, total: total + term(i), IMAGE)


@pytest.mark.parametrize(
    "function",
    [
        lambda n: summed(lambda i: i, 256),
        lambda n: summed(lambda i: 2 * i + 1, 128),
        lambda n: summed(lambda i: i % 256, n),
        lambda n: summed(lambda i: (i * n) & 255, n),
        lambda n: summed(lambda i: summed(lambda j: i + j, i), 100),
        lambda n: summed(lambda i: pnp.where(i == IMAGE, 255, 0), n),
        lambda n: n > IMAGE,
    ],
)
def test_there_is_no_check_where_the_range_is_known_to_be_fine(function):
    assert not plait.make_program(function)(3).can_fail


OPERATIONS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
OPERATIONS += [operator.and_, pnp.minimum, pnp.maximum, lambda a, b: pnp.where(a < b, -a, b)]
OPERANDS = st.sampled_from([None, None, -(2**62), -7, -1, 0, 1, 3, 255, 2**62])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(OPERATIONS), OPERANDS, st.booleans()), max_size=4))
def test_proved_bounds_hold(steps):
    def formula(i):
        x = i
        for operation, operand, swapped in steps:
            pair = x, i if operand is None else operand
            x = operation(*(pair[::-1] if swapped else pair))
        return x

    proved = []
    plait.make_program(lambda: summed(lambda i: proved.extend(bounds(formula(i))) or 0, 9))()
    values = formula(pnp.arange(9))
    assert proved[0] <= int(values.min()) and int(values.max()) <= proved[1]


TOO_MANY = {
    "repeats": lambda n: pnp.repeat(pnp.arange(5), pnp.array([n, n, n, n, 3])),
    "even repeats": lambda n: pnp.repeat(pnp.ones(4), n),
    "tile": lambda n: pnp.tile(pnp.ones(4), n),
    "shape": lambda n: pnp.ones((n, 4)).ravel(),
    "product": lambda n: pnp.ones(n * n),
    "pad": lambda n: pnp.pad(pnp.ones(2), n),
    "reshape": lambda n: pnp.ones(4).reshape(n + 1, 4),
    "arange": lambda n: pnp.arange(-n, n),
    "real arange": lambda n: pnp.arange(4.0 * n),
    "bincount": lambda n: pnp.bincount(pnp.array([n + (n - 1)])),
    "steps": lambda n: lax.fori_loop(-n, n, lambda i, x: x + 1, pnp.zeros(1)),
    "flat index": lambda n: pnp.ravel_multi_index((n - 1, 1), (n, 8)),
}


@pytest.mark.parametrize("name", TOO_MANY)
@pytest.mark.parametrize("mode", ["eager", "jit"])
def test_a_count_that_overflows_is_refused(name, mode):
    with pytest.raises((MemoryError, ValueError)):
        MODES[mode](lambda n: TOO_MANY[name](n).sum())(2**62)


def test_huge_numbers_that_mean_something_keep_their_meaning():
    largest, x = np.uint64(2**64 - 1), pnp.arange(4)
    assert plait.jit(lambda n: x[:n])(largest).tolist() == [0, 1, 2, 3]
    assert lax.switch(largest, [lambda: 0, lambda: 1]) == lax.select_n(largest, 0, 1) == 1
    assert pnp.choose(largest, [5, 6], mode="clip") == 6
    assert plait.jit(lambda n: pnp.arange(0, n, 2**62))(2**63 - 1).tolist() == [0, 2**62]
    assert pnp.repeat(x, pnp.full(4, 2**62), total_repeat_length=3).tolist() == [0, 0, 0]
