"""Bad input to a routine raises a plait error that names the cause."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp

V, M = np.array([1.0, 3.0, 2.0]), np.ones((2, 3))

# These are wrong whatever the values are.
MALFORMED = [
    (lambda: pnp.einsum("ij,jk", M, M), "sizes 3 and 2"),
    (lambda: pnp.einsum("ijk", M), "names 3 axes"),
    (lambda: pnp.einsum("ij->k", M), "no operand has it"),
    (lambda: pnp.einsum("ii", M[:1]), "unequal axes"),
    (lambda: pnp.einsum("i,j", V), "names 2 operands"),
    (lambda: pnp.einsum("i+j", M), "hold '\\+'"),
    (lambda: pnp.einsum("i,i,i", V, V, V, optimize="best"), "no strategy"),
    (lambda: pnp.einsum("i,i,i", V, V, V, optimize=[(0, 5)]), "path"),
    (lambda: pnp.sort(V, axis=1), "out of bounds"),
    (lambda: pnp.sort(V, order="x"), "fields"),
    (lambda: pnp.partition(V, 3), "kth is out of range"),
    (lambda: pnp.lexsort([V, V[:2]]), "shape"),
    (lambda: pnp.searchsorted(M, 1), "1 dimensions"),
    (lambda: pnp.searchsorted(V, 1, "middle"), "side"),
    (lambda: pnp.repeat(V, [1, 2]), "broadcast"),
    (lambda: pnp.repeat(V, 1.5), "integers"),
    (lambda: pnp.put(V, 0, 1), "inplace=False"),
    (lambda: pnp.quantile(V, 0.5, method="mode"), "method"),
    (lambda: pnp.quantile(V, 0.5, weights=V), "inverted_cdf"),
    (lambda: pnp.median(V * 1j), "real"),
    (lambda: pnp.average(M, weights=V), "axis"),
    (lambda: pnp.pad(V, -1), "negative"),
    (lambda: pnp.pad(V, [(1, 1), (2, 2)]), "does not fit"),
    (lambda: pnp.pad(V, 1, "edge", constant_values=2), "constant_values"),
    (lambda: pnp.pad(V[:0], 1, "wrap"), "empty axis"),
    (lambda: pnp.convolve(V, V[:0]), "empty"),
    (lambda: pnp.interp(1, V, V[:2]), "shape"),
    (lambda: pnp.gradient(V[:2], edge_order=2), "3 or more"),
    (lambda: pnp.cross(np.ones(4), V), "shape"),
    (lambda: pnp.block([[V], V]), "nested"),
    (lambda: pnp.histogram(V, 0), "at least one bin"),
    (lambda: pnp.vectorize(pnp.dot, signature="(n),(n)->()")(V, V[:2]), "shape"),
    (lambda: pnp.vectorize(pnp.sum, signature="n->"), "signature"),
    (lambda: pnp.fft.fft(V, 0), "0 samples"),
    (lambda: pnp.fft.rfft(V * 1j), "real"),
    (lambda: pnp.fft.fftn(M, s=[2], axes=[0, 1]), "lengths"),
    (lambda: pnp.fft.fft(V, norm="unit"), "norm"),
]
# Compiled code finds these when it runs.
BAD_VALUES = [
    (lambda k: pnp.repeat(V, k), [1, -1, 1], "negative"),
    (lambda k: pnp.bincount(k), [1, -1], "negative"),
    (lambda k: pnp.delete(V, k), 3, "out of range"),
    (lambda k: pnp.insert(V, k, 0), 4, "out of range"),
    (lambda k: pnp.choose(k, [V, V]), 2, r"range\(2\)"),
    (lambda k: pnp.unravel_index(k, (2, 3)), 6, "out of range"),
    (lambda k: pnp.ravel_multi_index((k, 0), (2, 3)), -1, r"range\(2\)"),
    (lambda k: pnp.compress(k, V), [0, 0, 0, 1], "beyond"),
    (lambda q: pnp.quantile(V, q), 50.0, "from 0 to 1"),
    (lambda bins: pnp.digitize(V, bins), V, "rise or fall"),
    (lambda bins: pnp.histogram(V, bins), V, "must rise"),
    (lambda x: pnp.histogram(x), [1, np.nan], "finite"),
    (lambda x: pnp.einsum("i,i", x[x > 1], V), V, "size 2"),
]


@pytest.mark.parametrize(("call", "message"), MALFORMED)
def test_malformed_call(call, message):
    with pytest.raises(plait.PlaitError, match=message):
        call()


@pytest.mark.parametrize(("function", "argument", "message"), BAD_VALUES)
def test_bad_value(function, argument, message):
    with pytest.raises(plait.PlaitError):
        function(pnp.array(argument))
    with pytest.raises(plait.PlaitError, match=message):
        plait.jit(function)(np.array(argument))
