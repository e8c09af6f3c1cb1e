"""`to_jax` on the samples of every primitive, against their NumPy rules."""

import jax
import numpy as np
import pytest

import plait
from plait.interop import to_jax
from tests.engine.test_primitives import (
    as_function,
    assert_same,
    concrete_primitives,
    draw,
    is_single,
)

KINDS = concrete_primitives()
# The manual lists these. The samples of the last two also have forms that are translated.
WITHOUT_TRANSLATION = {
    *("BesselJ", "BesselK", "Callback", "ColumnPivots", "Hessenberg", "Schur"),
    *("BalancingScales", "SquareRoot", "Sylvester", "BesselI", "Loop"),
}


def translatable(kind, sample, operands):
    try:
        if kind.__name__ in WITHOUT_TRANSLATION:
            jax.eval_shape(to_jax(as_function(sample)), *operands)
    except plait.UnsupportedError:
        return False
    return True


@pytest.mark.parametrize("n", [4, 0])
def test_every_primitive_translates_or_is_listed(n):
    rng = np.random.default_rng(0)
    with jax.enable_x64(True):
        cases = [(k, sample, draw(sample, n, rng)) for k in KINDS for sample in k.samples()]
        cases = [case for case in cases if translatable(*case)]
        functions = [as_function(sample) for _, sample, _ in cases]
        operands = [own for _, _, own in cases]
        together = to_jax(lambda xs: [f(*x) for f, x in zip(functions, xs, strict=True)])
        results = jax.jit(together)(operands)
    failed = []
    for (kind, sample, own), function, got in zip(cases, functions, results, strict=True):
        try:
            assert_same(got, function(*own), is_single(sample), slack=10)
        except AssertionError as error:
            failed.append(f"{kind.__name__} {sample.operands}: {error}")
    assert not failed, "\n".join(failed)
