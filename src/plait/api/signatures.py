"""Turning functions of pytrees into functions of flat lists of arrays."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from plait.engine.base.dtypes import canonical_dtype, promote
from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError
from plait.engine.base.state import blaming
from plait.engine.base.tracebacks import boundary
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array, refuse_what_is_jaxs
from plait.engine.core.sizes import conform, may_agree
from plait.engine.ir import ArrayType
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_shape


class ShapeDtypeStruct:
    """The shape and dtype of an array, without its values."""

    __module__ = "plait"

    def __init__(self, shape: Sequence[Any], dtype: Any, *, weak_type: bool = False) -> None:
        self.shape = tuple(shape)
        self.dtype = canonical_dtype(dtype)
        self.weak_type = weak_type

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return functools.reduce(operator.mul, self.shape, 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ShapeDtypeStruct) and (self.shape, self.dtype) == (
            other.shape,
            other.dtype,
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype})"


def type_of(example: Any) -> ArrayType:
    """The type of an array, a number, or anything with a shape and a dtype."""
    if isinstance(example, Array) or not (hasattr(example, "shape") and hasattr(example, "dtype")):
        return as_array(example).type
    return ArrayType(as_shape(example.shape), canonical_dtype(example.dtype))


def arrays_of(tree: Any, name: str) -> tuple[list[Array], pytrees.TreeDef]:
    """The leaves of `tree` as arrays. An error calls the tree `name`."""
    leaves, treedef = pytrees.flatten(tree)
    return named_arrays(leaves, lambda: pytrees.leaf_names(treedef, name)), treedef


def named_arrays(leaves: Sequence[Any], names: Callable[[], Sequence[str]]) -> list[Array]:
    arrays = []
    for position, leaf in enumerate(leaves):
        if not (isinstance(leaf, int | float | complex) or hasattr(leaf, "__array__")):
            refuse_what_is_jaxs(leaf)
            raise DTypeError(
                f"{names()[position]} must be an array or a number, not {type(leaf).__name__}.",
                "Mark the argument as static, close over the value, or register its class as a "
                "pytree.",
            )
        arrays.append(as_array(leaf))
    return arrays


class Flattened:
    """`function` as a function of its arguments' leaves. It remembers the form of its result."""

    def __init__(self, function: Callable[..., Any], arguments: pytrees.TreeDef) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self, *leaves: Any) -> list[Array]:
        with blaming(None):
            result = self.function(*self.arguments.unflatten(leaves))
        outputs, self.results = arrays_of(result, "result")
        self.weak = [x.weak_type for x in outputs]
        return outputs

    def rebuild(self, outputs: Sequence[Array]) -> Any:
        return self.results.unflatten(map(Array.with_weak_type, outputs, self.weak))


def wraps(function: Callable[..., Any]) -> Callable[[Any], Any]:
    if not callable(function):
        raise ArgumentError(f"expected a function to transform, not {type(function).__name__}.")
    name_after = functools.wraps(function, updated=())
    return lambda made: name_after(boundary(made) if isinstance(made, FunctionType) else made)


def positions(argnums: Any, count: int, option: str) -> tuple[int, ...]:
    """`argnums`, an integer or several, as distinct positions among `count` arguments."""
    numbers = [operator.index(n) for n in np.atleast_1d(np.asarray(argnums, object))]
    if any(not -count <= n < count for n in numbers):
        raise ArgumentError(
            f"{option}={argnums} does not fit a call with {count} positional arguments.",
            "Pass those arguments by position.",
        )
    found = tuple(n % count for n in numbers)
    if len(set(found)) < len(found):
        raise ArgumentError(f"{option}={argnums} names an argument twice.")
    return found


def with_arguments(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Any, chosen: Sequence[int]
) -> Any:
    """`function` as a function of just the `chosen` positional arguments."""

    def partial(*values: Any) -> Any:
        replaced = dict(zip(chosen, values, strict=True))
        return function(*(replaced.get(k, x) for k, x in enumerate(args)), **kwargs)

    return partial


def require_structure(
    found: pytrees.TreeDef, wanted: pytrees.TreeDef, what: str, like: str
) -> None:
    if found != wanted:
        raise ShapeError(
            f"{what} has the structure {pytrees.describe(found)}, but {like} has "
            f"{pytrees.describe(wanted)}.",
            "They must be built from the same tuples, lists, dicts and classes.",
        )


def by_position(
    fun: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Sequence[Any]:
    """All arguments by position, with defaults filled in, as rules expect them."""
    if not kwargs and getattr(fun, "__defaults__", None) is None:
        return args
    bound = inspect.signature(fun).bind(*args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs.keys() & kwargs.keys():
        raise ArgumentError("a function with a custom rule takes no keyword-only arguments.")
    return bound.args


def matching(value: Any, type: ArrayType, what: str, like: str) -> Array:
    """`value` as an array of `type`. Only a Python number may change its dtype for that."""
    x = as_array(value)
    if x.weak_type and promote((x.dtype, True), (type.dtype, False))[0] == type.dtype:
        x = converted(x, type.dtype)
    if not may_agree(x.type.shape, type.shape):
        raise ShapeError(
            f"{what} is {x.type}, but {like} is {type}.", "Their shapes must be equal."
        )
    if x.dtype != type.dtype:
        raise DTypeError(f"{what} is {x.type}, but {like} is {type}.", "Convert it with astype.")
    return conform(x, type.shape, f"{what} and {like} differ")


def matching_tangents(
    tree: Any,
    treedef: pytrees.TreeDef,
    types: Sequence[ArrayType],
    what: str,
    like: str,
    integers: bool = False,
) -> list[Any]:
    """The leaves of a tangent or cotangent, and `None` for zeros and, by default, `integers`."""
    try:
        leaves = treedef.flatten_up_to(tree)
    except ValueError:
        require_structure(pytrees.flatten(tree)[1], treedef, what, like)
        raise
    return [
        matching(leaf, type, what, like)
        if (type.is_inexact or integers) and leaf is not None
        else None
        for leaf, type in zip(leaves, types, strict=True)
    ]
