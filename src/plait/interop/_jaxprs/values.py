"""JAX's types and constants, as plait's."""

from __future__ import annotations

import ast
import operator
from collections.abc import Mapping
from functools import cache
from typing import Any

import jax
import numpy as np

from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import DTypeError
from plait.engine.core.array import Array, Constant
from plait.engine.core.sizes import size_array
from plait.engine.ir import BOOL, ArrayType, Dim
from plait.engine.primitives import arithmetic
from plait.engine.primitives.dims import as_dim
from plait.interop import _private as private
from plait.random import key_data, wrap_key_data

PACKED_KEY = np.dtype(np.uint64)
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_FUNCTIONS = {
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
}


class Untranslatable(Exception):
    """Its message is the reason, as in "it uses ffi_call"."""


def is_key(aval: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(aval, "dtype", BOOL), jax.dtypes.prng_key)


@cache
def dtype_of(dtype: Any) -> np.dtype:
    """A key is one integer, as in `plait.random`. `float0`, which holds nothing, is bool."""
    if dtype == jax.dtypes.float0:
        return BOOL
    if jax.dtypes.issubdtype(dtype, jax.dtypes.extended):
        if dtype != jax.random.key_dtype("threefry2x32"):
            raise Untranslatable(f"it has arrays of {dtype}")
        return PACKED_KEY
    try:
        return canonical_dtype(dtype)
    except DTypeError:
        raise Untranslatable(f"it has arrays of {dtype}") from None


def dim_of_symbol(extent: Any, sizes: Mapping[str, Dim]) -> Dim:
    """One of JAX's symbolic sizes, in terms of the run-time `sizes` that its names stand for."""

    def value(node: Any) -> Any:
        match node:
            case ast.Constant(number):
                return number
            case ast.Name(name):
                return sizes[name]
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](value(operand))
            case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))):
                return np.prod([value(left)] * power)
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)](value(left), value(right))
        return as_dim(_FUNCTIONS[node.func.id](*(size_array(value(x)) for x in node.args)))

    return value(ast.parse(str(extent).replace("^", "**"), mode="eval").body)


def type_of(aval: Any, sizes: Mapping[str, Dim]) -> ArrayType:
    """A token orders effects, which plait keeps in order anyway, so any value stands for it."""
    if type(aval) is not jax.core.ShapedArray:
        if isinstance(aval, private.Token):
            return ArrayType((), BOOL)
        raise Untranslatable(f"it has a value of type {aval}")
    shape = aval.shape
    if sizes:
        shape = tuple(n if isinstance(n, int) else dim_of_symbol(n, sizes) for n in shape)
    return ArrayType(shape, dtype_of(aval.dtype))


def constant(value: Any, aval: Any) -> Array:
    dtype = dtype_of(aval.dtype)
    if dtype is PACKED_KEY and is_key(aval):
        with jax.core.eval_context():
            return wrap_key_data(np.asarray(jax.random.key_data(value)))
    if aval.dtype == jax.dtypes.float0:
        value = np.zeros(aval.shape, dtype)
    # NumPy's arrays can change, so they are copied. JAX's cannot.
    contents = np.array(
        value, dtype, copy=None if isinstance(value, jax.Array) else True, order="C"
    )
    return Array(contents) if contents.ndim else Constant(contents)


def stored_type(aval: Any) -> ArrayType:
    """The type of the memory in which XLA holds a value."""
    if isinstance(aval, private.Token):
        raise Untranslatable("it takes or returns a token")
    type = type_of(aval, {})
    return ArrayType((*type.shape, 2), np.dtype(np.uint32)) if is_key(aval) else type


def from_stored(x: Array, aval: Any) -> Array:
    return wrap_key_data(x) if is_key(aval) else x


def to_stored(x: Array, aval: Any) -> Array:
    return key_data(x) if is_key(aval) else x
