"""The type of a value: a dtype and a shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from plait.engine import tuning
from plait.engine.ir.kinds import is_bfloat16, is_inexact
from plait.engine.ir.sizes import Dim, Shape, Size, product, size_variables, substitute

if TYPE_CHECKING:
    from plait.engine.ir.program import Var

BOOL = np.dtype(np.bool_)
INDEX = np.dtype(np.int64)

# All supported dtypes but bfloat16, which exists only once `ml_dtypes` is imported.
SHORT_NAMES: dict[np.dtype, str] = {BOOL: "bool"} | {
    np.dtype(f"{kind}{bits // 8}"): f"{kind}{bits}"
    for kind, widths in {
        "i": (8, 16, 32, 64),
        "u": (8, 16, 32, 64),
        "f": (16, 32, 64),
        "c": (64, 128),
    }.items()
    for bits in widths
}


def short_name(dtype: np.dtype) -> str:
    return "bf16" if is_bfloat16(dtype) else SHORT_NAMES[dtype]


class ArrayType:
    """A dtype and a shape whose dimensions may be known only at run time.

    If it `is_small`, compiled code keeps each element in a register.
    """

    __slots__ = ("dtype", "estimated_size", "is_small", "key", "ndim", "shape", "variables")

    def __init__(self, shape: Iterable[Dim], dtype: np.dtype) -> None:
        self.shape: Shape = tuple(shape)
        self.dtype = dtype
        self.key = (self.shape, dtype)
        self.ndim = len(self.shape)
        self.variables: tuple[Var, ...] = ()
        if Size in map(type, self.shape):
            self.variables = size_variables(self.shape)
            self.estimated_size, self.is_small = estimate(self.shape), False
        else:
            self.estimated_size, self.is_small = _size_and_smallness(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape) if self.variables else self.estimated_size

    @property
    def is_inexact(self) -> bool:
        return is_inexact(self.dtype)

    def with_shape(self, shape: Iterable[Dim]) -> ArrayType:
        return ArrayType(shape, self.dtype)

    def with_dtype(self, dtype: Any) -> ArrayType:
        return ArrayType(self.shape, np.dtype(dtype))

    def stacked(self, length: Dim) -> ArrayType:
        return ArrayType((length, *self.shape), self.dtype)

    def row(self) -> ArrayType:
        return ArrayType(self.shape[1:], self.dtype)

    def substitute(self, dim_of: Callable[[Var], Dim]) -> ArrayType:
        if not self.variables:
            return self
        return self.with_shape(substitute(dim, dim_of) for dim in self.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArrayType) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def format(self, name: Callable[[Var], str]) -> str:
        dims = (dim.format(name) if isinstance(dim, Size) else str(dim) for dim in self.shape)
        return f"{short_name(self.dtype)}[{','.join(dims)}]"

    def __repr__(self) -> str:
        return self.format(repr)


def is_small(shape: Any) -> bool:
    if Size in map(type, shape):
        return False
    size = math.prod(shape)
    compact = (
        size <= tuning.LARGEST_SMALL_MATRIX and max(shape, default=0) <= tuning.LONGEST_SMALL_SIDE
    )
    return size <= tuning.LONGEST_SMALL_VECTOR or compact


@lru_cache(maxsize=4096)
def _size_and_smallness(shape: Any) -> tuple[int, bool]:
    return math.prod(shape), is_small(shape)


def estimate(dims: Iterable[Dim]) -> int:
    """The product of `dims`, for decisions about cost only."""
    return math.prod(dim if isinstance(dim, int) else tuning.ASSUMED_EXTENT for dim in dims)
