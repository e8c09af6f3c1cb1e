"""Dtypes, constants, and questions about the type of a value."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from plait.engine.base.dtypes import (
    PYTHON_DTYPES,
    as_dtype,
    canonical_dtype,
    computing_dtype,
    float_info,
    promote,
)
from plait.engine.base.errors import ArgumentError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_bfloat16, is_bool, is_complex
from plait.engine.primitives.conversions import wrapped
from plait.numpy._promotion import to_array

__all__ = [
    "ComplexWarning", "astype", "bfloat16", "bool", "bool_", "can_cast", "cdouble", "character",
    "complex64", "complex128", "complex_", "complexfloating", "csingle", "double", "dtype", "e",
    "euler_gamma", "finfo", "flexible", "float16", "float32", "float64", "float_", "floating",
    "generic", "iinfo", "inexact", "inf", "int8", "int16", "int32", "int64", "int_", "integer",
    "iscomplexobj", "isdtype", "isrealobj", "isscalar", "issubdtype", "iterable", "nan", "ndarray",
    "newaxis", "number", "object_", "pi", "promote_types", "result_type", "signedinteger", "single",
    "uint", "uint8", "uint16", "uint32", "uint64", "unsignedinteger",
]  # fmt: skip

e = np.e  # type: ignore[misc]  # mypy sometimes takes it for a caught exception.
euler_gamma, inf, nan, newaxis, pi = np.euler_gamma, np.inf, np.nan, None, np.pi
dtype, ndarray, ComplexWarning = np.dtype, Array, np.exceptions.ComplexWarning
generic, number, integer, inexact = np.generic, np.number, np.integer, np.inexact
signedinteger, unsignedinteger = np.signedinteger, np.unsignedinteger
floating, complexfloating = np.floating, np.complexfloating
character, flexible, object_ = np.character, np.flexible, np.object_


_dtype_named = cache(as_dtype)


class _ScalarType(type):
    """Stands for a dtype wherever NumPy's scalar type does, but a call makes a plait array."""

    @property
    def dtype(cls) -> np.dtype:
        return _dtype_named(cls.__name__)

    def __call__(cls, value: Any = 0) -> Array:
        from plait.numpy._creation import array

        return array(value, cls.dtype)

    def __eq__(cls, other: object) -> Any:
        return cls is other or cls.dtype.type == other

    def __hash__(cls) -> int:
        return hash(cls.dtype.type)

    def __instancecheck__(cls, value: Any) -> Any:
        return isinstance(value, cls.dtype.type)


def _scalar_types(names: str) -> list[Any]:
    return [_ScalarType(name, (), {"__module__": "plait.numpy"}) for name in names.split()]


int8, int16, int32, int64 = _scalar_types("int8 int16 int32 int64")
uint8, uint16, uint32, uint64 = _scalar_types("uint8 uint16 uint32 uint64")
float32, float64, complex64, complex128 = _scalar_types("float32 float64 complex64 complex128")
bool_, float16, bfloat16 = _scalar_types("bool float16 bfloat16")
bool: Any = bool_
int_, uint, single, csingle = int64, uint64, float32, complex64
float_ = double = float64
complex_ = cdouble = complex128


def _weak_dtype(value: Any) -> tuple[np.dtype, Any]:
    """The dtype that `value` has or names, and whether it is weak."""
    if isinstance(value, Array):
        return value.dtype, value.weak_type
    python = PYTHON_DTYPES.get(value if isinstance(value, type) else type(value))
    if python is not None:
        return python, not is_bool(python)
    names_dtype = isinstance(value, type) or not hasattr(value, "dtype")
    return canonical_dtype(value if names_dtype else value.dtype), False


def result_type(*args: Any) -> np.dtype:
    """The dtype of arithmetic on these arrays, numbers and dtypes."""
    if not args:
        raise ArgumentError("result_type needs at least one array or dtype.")
    return promote(*map(_weak_dtype, args))[0]


def promote_types(a: Any, b: Any) -> np.dtype:
    """The dtype of arithmetic on two dtypes."""
    return result_type(a, b)


def finfo(dtype: Any) -> np.finfo:
    """The limits of an inexact dtype, or of an array's."""
    return float_info(_weak_dtype(dtype)[0])


def iinfo(dtype: Any) -> np.iinfo:
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(_weak_dtype(dtype)[0])


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> Any:
    """Whether the rule `casting` allows the conversion."""
    source = from_.dtype if isinstance(from_, Array | np.ndarray | np.generic) else from_
    return np.can_cast(as_dtype(source), as_dtype(to), casting)


def _is_bfloat16(dtype: Any) -> Any:
    """For anything that `issubdtype` takes, such as `np.floating`, which is no dtype."""
    if isinstance(dtype, type) and issubclass(dtype, np.generic):
        return dtype.__name__ == "bfloat16"
    return is_bfloat16(as_dtype(dtype))


def issubdtype(arg1: Any, arg2: Any) -> Any:
    """Whether the first dtype is the second, or one of its kind."""
    if _is_bfloat16(arg2):
        return _is_bfloat16(arg1)
    if _is_bfloat16(arg1):  # It stands outside NumPy's hierarchy of types.
        return np.issubdtype(np.floating, arg2)
    return np.issubdtype(arg1, arg2)


def isdtype(dtype: Any, kind: Any) -> Any:
    """Whether `dtype` is of a kind such as "real floating", or of one in a tuple of kinds."""
    kinds = kind if isinstance(kind, tuple) else (kind,)
    dtype, names = as_dtype(dtype), tuple(k for k in kinds if isinstance(k, str))
    is_named = np.isdtype(computing_dtype(dtype), names)
    return is_named or any(dtype == k for k in kinds if not isinstance(k, str))


def astype(x: Any, dtype: Any, /, *, copy: Any = False, device: Any = None) -> Array:
    """Convert to `dtype`. Into an integer type, integers wrap, floats saturate and NaN is 0."""
    return wrapped(to_array(x), canonical_dtype(dtype))


def iscomplexobj(x: Any) -> Any:
    """Whether the dtype is complex."""
    return x is not None and is_complex(to_array(x).dtype)


def isrealobj(x: Any) -> Any:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: Any) -> Any:
    """Whether `element` is a number or an array without axes."""
    return element.ndim == 0 if isinstance(element, Array | np.ndarray) else np.isscalar(element)


def iterable(y: Any) -> Any:
    """Whether `y` can be iterated over."""
    return y.ndim > 0 if isinstance(y, Array) else np.iterable(y)
