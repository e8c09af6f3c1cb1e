"""Every basic function of `plait.numpy` against NumPy."""

import numpy as np
import pytest

import plait.numpy as pnp
from tests.function_table import assert_covered
from tests.numpy.basic_function_entries import TABLE

ALIASES = (
    "abs=absolute acos=arccos acosh=arccosh amax=max amin=min around=round asin=arcsin "
    "asinh=arcsinh atan=arctan atan2=arctan2 atanh=arctanh bitwise_invert=invert "
    "bitwise_not=invert bitwise_left_shift=left_shift bitwise_right_shift=right_shift "
    "conj=conjugate degrees=rad2deg mod=remainder pow=power radians=deg2rad true_divide=divide"
)
SCALAR_TYPES = (
    "bool bool_ int8 int16 int32 int64 int_ uint8 uint16 uint32 uint64 uint float32 single "
    "float16 float64 double complex64 csingle complex128 cdouble"
)
SHARED_WITH_NUMPY = (
    "e euler_gamma inf nan newaxis pi dtype generic number integer inexact signedinteger "
    "unsignedinteger floating complexfloating character flexible object_"
)
MEANINGS = dict(pair.split("=") for pair in ALIASES.split())


@pytest.mark.parametrize("entry", TABLE, ids=str)
def test_function(entry):
    entry.check(pnp, np)


def test_aliases_and_constants():
    assert all(getattr(pnp, alias) is getattr(pnp, name) for alias, name in MEANINGS.items())
    assert all(getattr(pnp, name) is getattr(np, name) for name in SHARED_WITH_NUMPY.split())
    assert (pnp.float_, pnp.complex_) == (np.float64, np.complex128)
    assert pnp.ComplexWarning is np.exceptions.ComplexWarning
    assert isinstance(pnp.ones(1), pnp.ndarray)
    assert isinstance(pnp.add, pnp.ufunc)


@pytest.mark.parametrize("name", SCALAR_TYPES.split())
def test_scalar_type_is_a_dtype_and_makes_arrays(name):
    kind, expected = getattr(pnp, name), getattr(np, name)
    assert isinstance(kind(1), pnp.ndarray)
    assert isinstance(expected(1), kind)
    assert kind(1).dtype == np.dtype(kind) == kind == expected


def test_every_basic_function_has_an_entry():
    others = ["ComplexWarning", "bfloat16", "complex_", "float_", "ndarray", "ufunc"]
    assert_covered(
        pnp._BASIC_NAMES,
        TABLE,
        [*MEANINGS, *SCALAR_TYPES.split(), *SHARED_WITH_NUMPY.split(), *others],
    )
