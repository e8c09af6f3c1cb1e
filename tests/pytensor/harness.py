"""Building functions in plait's mode, and comparing them with PyTensor's own `perform`s."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytensor = pytest.importorskip("pytensor")

import pytensor.tensor as pt  # noqa: E402
from pytensor.compile.mode import Mode  # noqa: E402

import plait.pytensor  # noqa: E402

__all__ = ["pt", "pytensor"]
IS_VERSION_2 = pytensor.__version__.startswith("2.")
UNREWRITTEN = Mode("plait", None)


@contextmanager
def without_fallbacks():
    with warnings.catch_warnings():
        warnings.simplefilter("error", plait.pytensor.FallbackWarning)
        yield


def compiled_graph(function):
    return function.vm.jit_fn.__self__


def build(inputs, outputs, mode="PLAIT", draws=False, **options):
    """A function in which no Op falls back. Only one that `draws` may call Python at all."""
    with without_fallbacks():
        function = pytensor.function(inputs, outputs, mode=mode, **options)
    assert draws or not compiled_graph(function).program.calls_python
    return function


def scan(step, **options):
    return pytensor.scan(step, return_updates=False, **options)


def check(actual, expected, label=""):
    assert np.shape(actual) == np.shape(expected), label
    tolerance = 2e-5 if np.asarray(actual).dtype.char in "fF" else 1e-9
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance / 1000, err_msg=str(label))


def compare(inputs, outputs, calls, mode="PLAIT"):
    """Check one compilation of `outputs`, a dictionary of variables, on each of the `calls`."""
    options = {"on_unused_input": "ignore"}
    tested = build(inputs, list(outputs.values()), mode, **options)
    oracle = pytensor.function(inputs, list(outputs.values()), mode=Mode("py", None), **options)
    for arguments in calls:
        with np.errstate(all="ignore"):
            wanted = oracle(*arguments)
        for (name, variable), actual, expected in zip(
            outputs.items(), tested(*arguments), wanted, strict=True
        ):
            assert actual.dtype == variable.dtype, name
            check(actual, expected, name)


def numbered(name, variables):
    return {f"{name} {k}": variable for k, variable in enumerate(variables)}
