"""Keys and bits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait
from plait import random
from plait.engine.primitives.functions.threefry import threefry
from tests.jax_records import from_jax


def test_threefry_gives_the_known_answers_of_random123():
    keys, counters, answers = np.array(
        [
            [0, 2**64 - 1, 0x13198A2E03707344],
            [0, 2**64 - 1, 0x243F6A8885A308D3],
            [0x6B20015999BA4EFE, 0x1CB996FCBB002BE7, 0xC4923A9C483DF7A0],
        ],
        np.uint64,
    )
    assert_array_equal(threefry(*plait.device_put((keys, counters))), answers)
    assert_array_equal(plait.jit(threefry)(keys, counters), answers)


def derived(module, seed):
    typed, raw = module.key(seed), module.PRNGKey(seed)
    return [
        raw,
        module.key_data(module.split(typed, (2, 3))),
        module.split(raw),
        module.fold_in(raw, 2**32 - 1),
        module.key_data(module.fold_in(module.wrap_key_data(raw), seed % 5)),
        module.key_data(module.clone(typed)),
        *(module.bits(typed, (2, 3, 2), dtype) for dtype in ("u1", "u2", "u4", None)),
        *(module.uniform(raw, shape, dtype) for shape in ((), (19,)) for dtype in ("f4", "f8")),
    ]


def test_keys_bits_and_uniforms_are_exactly_those_of_jax():
    def draw(module, seeds):
        return [x for seed in seeds for x in derived(module, seed)]

    seeds = [0, -5, 2**40 + 3, np.int32(-3)]
    expected = from_jax(__file__, lambda jax: draw(jax.random, seeds))
    for found in (draw(random, seeds), plait.jit(draw, static_argnums=0)(random, seeds)):
        for x, y in zip(found, expected, strict=True):
            assert_array_equal(np.asarray(x), np.asarray(y), strict=True)


def test_the_two_forms_of_key_are_one_generator():
    typed, raw = random.split(random.key(7), 3), random.split(random.PRNGKey(7), 3)
    assert (typed.shape, raw.shape) == ((3,), (3, 2))
    assert_array_equal(random.key_data(typed), raw)
    assert_array_equal(random.wrap_key_data(raw), typed)
    assert_array_equal(plait.vmap(random.bits)(raw), [random.bits(key) for key in typed])
    assert typed.dtype == random.key_dtype(random.key_impl(typed))


def test_sizes_may_be_traced():
    def draw(n):
        return random.bits(random.key(1), (2, n, 3)), random.split(random.PRNGKey(1), n)

    for n in (0, 1, 11):
        plait.tree.map(assert_array_equal, plait.jit(draw)(n), draw(n))


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: random.normal(0), plait.DTypeError, "random.key"),
        (lambda: random.normal(random.split(random.key(0))), plait.ShapeError, "vmap"),
        (lambda: random.split(random.split(random.PRNGKey(0))), plait.ShapeError, "vmap"),
        (lambda: random.key(1.5), plait.DTypeError, "integer"),
        (lambda: random.key(2**64), plait.ArgumentError, "64 bits"),
        (lambda: random.key(0, impl="rbg"), plait.UnsupportedError, "threefry"),
        (lambda: random.fold_in(random.key(0), np.arange(2)), plait.ShapeError, "scalar"),
        (lambda: random.wrap_key_data(np.zeros(3, "u4")), plait.DTypeError, "last axis"),
        (lambda: random.bits(random.key(0), (), float), plait.DTypeError, "dtype"),
        (lambda: random.uniform(random.key(0), (-1,)), plait.ShapeError, "negative"),
    ],
)
def test_mistakes_are_named(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()
