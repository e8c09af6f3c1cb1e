"""A carry that a step appends to grows in place."""

import numpy as np
import pytest

import plait.numpy as pnp
from plait import lax
from tests.engine.compiler.explaining import explained, inside_loops

X = np.random.default_rng(0).uniform(size=70)
APPENDS = {
    "always": lambda p, v: pnp.append(p, p[-1] * v),
    "twice": lambda p, v: pnp.append(pnp.append(p, v), v * v),
    "in a branch": lambda p, v: lax.cond(v > 0.3, lambda: pnp.append(p, v * v), lambda: p),
}


@pytest.mark.parametrize("name", APPENDS)
def test_an_append_does_not_copy_the_carry(name):
    def grown(x):
        return (lax.scan(lambda p, v: (APPENDS[name](p, v), None), x[:1], x)[0] ** 2).sum()

    report = explained(grown, X)
    assert "append" in repr(report.fused)
    assert not inside_loops(report, "copy")
