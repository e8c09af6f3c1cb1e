"""Formulas whose intermediate values float16 and bfloat16 could not hold."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from plait.engine.base.dtypes import FLOAT32
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.engine.core.widening import widened
from plait.engine.ir.kinds import is_half

Function = TypeVar("Function", bound=Callable[..., Any])
_PLAIN = frozenset({int, float, bool, str, type(None)})


def _dtype_of(x: Any) -> np.dtype | None:
    """That of an array, of any library. A class such as `float16` has one too, but is no array."""
    dtype = getattr(x, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) and not isinstance(x, type) else None


def _is_half_array(x: Any) -> bool:
    return type(x) not in _PLAIN and (dtype := _dtype_of(x)) is not None and is_half(dtype)


def _holds_halves(arguments: tuple[Any, ...]) -> bool:
    for x in arguments:
        if isinstance(x, Array):
            if is_half(x.type.dtype):
                return True
        elif type(x) not in _PLAIN and any(map(_is_half_array, pytrees.flatten(x)[0])):
            return True
    return False


def in_float32(function: Function) -> Function:
    """`function`, with 16-bit floats among its arguments widened, and its results rounded once.

    A float32 result stays if promotion would have given that, or if `dtype=` asks for it.
    """

    @wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        if not _holds_halves((*args, *named.values()) if named else args):
            return function(*args, **named)
        leaves, treedef = pytrees.flatten((args, named))
        dtypes = [dtype for dtype in map(_dtype_of, leaves) if dtype is not None]
        storage, *others = {dtype for dtype in dtypes if is_half(dtype)}
        wide: Any = treedef.unflatten(
            widened(as_array(x)) if _is_half_array(x) else x for x in leaves
        )
        args, named = wide
        results = function(*args, **named)
        asked = inspect.signature(function).bind(*args, **named).arguments.get("dtype")
        if others or FLOAT32 in dtypes or asked is not None:
            return results
        return pytrees.map_leaves(
            lambda y: y.astype(storage) if isinstance(y, Array) and y.dtype == FLOAT32 else y,
            results,
        )

    return cast(Function, call)
