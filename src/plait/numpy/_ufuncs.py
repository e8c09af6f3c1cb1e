"""Elementwise functions made from primitives, and the methods of binary ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from plait.engine.base.errors import ArgumentError
from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array, scalar
from plait.engine.ir.kinds import is_inexact, kind_of
from plait.engine.ir.sizes import product
from plait.engine.primitives import logic
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.precision import sum_dtype
from plait.engine.primitives.shapes import reshape
from plait.numpy._access import write
from plait.numpy._arguments import refuse_in_place, reject_out, require_elements, with_rank
from plait.numpy._creation import array, full
from plait.numpy._promotion import (
    as_inexact,
    broadcast_to,
    elementwise_operands,
    normalize_axes,
    normalize_axis,
    to_array,
)
from plait.numpy._replay import replayed
from plait.numpy._shapes import expand_dims, moveaxis

# The kinds of array whose dtype a Python number adopts.
_ADOPTS = {float: "fc", int: "iufc", complex: "c"}


def operand_pair(x: Any, y: Any, inexact: bool = False) -> Any:
    """As `elementwise_operands`, but quick where there is nothing to do."""
    if isinstance(x, Array):
        own = x.type
        if not inexact or is_inexact(own.dtype):
            if not isinstance(y, Array):
                if kind_of(own.dtype) in _ADOPTS.get(type(y), ""):
                    return x, scalar(y, own.dtype, True)
            elif own.dtype is y.type.dtype and (
                own.shape == y.type.shape or not own.shape or not y.type.shape
            ):
                return x, y
    elif isinstance(y, Array):
        return operand_pair(y, x, inexact)[::-1]
    return elementwise_operands(x, y, inexact=inexact)


def named(function: Any, name: str, summary: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = summary, "plait.numpy"
    return function


def smooth_unary(primitive: Any, summary: str) -> Callable[[Any], Array]:
    """A function of one real or complex argument. Integers are converted."""
    function = named(lambda x, /: primitive(as_inexact(x)), primitive.ufunc.__name__, summary)
    return replayed(function)


def binary(primitive: Any, summary: str, inexact: bool = False) -> Callable[[Any, Any], Array]:
    def function(x1: Any, x2: Any, /) -> Array:
        return primitive(*operand_pair(x1, x2, inexact))

    return replayed(named(function, primitive.ufunc.__name__, summary))


class ufunc:
    """An elementwise function with NumPy's `reduce`, `accumulate`, `outer` and `at`.

    `reduce` and `accumulate` name the functions of `plait.numpy` that do the same faster than a
    loop, and `at` the method of `x.at[...]`. If it `is_sum`, a long total has double precision.
    """

    __name__: str

    def __init__(
        self,
        func: Callable[..., Any],
        /,
        nin: int,
        nout: int,
        *,
        identity: Any = None,
        reduce: str | None = None,
        accumulate: str | None = None,
        at: str | None = None,
        is_sum: bool = False,
    ) -> None:
        self.__name__ = "ufunc"
        update_wrapper(self, func)
        self.nin, self.nout, self.nargs, self.identity = nin, nout, nin + nout, identity
        self._function, self._reduce, self._accumulate, self._at = func, reduce, accumulate, at
        self._is_sum = is_sum

    def __repr__(self) -> str:
        return f"<plait.numpy.ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *args: Any, out: None = None) -> Any:
        if out is not None:
            reject_out(out)
        return self._function(*args)

    def _require_binary(self, method: str) -> None:
        if (self.nin, self.nout) != (2, 1):
            raise ArgumentError(f"{self.__name__}.{method} needs two arguments and one result.")

    def _rows(self, x: Array, dtype: Any) -> Array:
        """`x` in the dtype in which results are carried from row to row."""
        if dtype is None:
            dtype = to_array(self(*[full((), 1, x.dtype)] * 2)).dtype
        return array(x, dtype)

    def _for_total(self, rows: Array) -> Array:
        """`rows` in the precision of their running total."""
        return converted(rows, sum_dtype(rows.dtype, rows.type.shape[0])) if self._is_sum else rows

    def reduce(
        self,
        a: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> Array:
        """Combine the elements along `axis`, from the first to the last."""
        self._require_binary("reduce")
        reject_out(out)
        x = array(a, dtype)
        numpy = x.__array_namespace__()
        if self._reduce in ("sum", "prod"):
            return getattr(numpy, self._reduce)(x, axis, dtype, None, keepdims, initial, where)
        if self._reduce in ("min", "max"):
            return getattr(numpy, self._reduce)(x, axis, None, keepdims, initial, where)
        if self._reduce:
            total = getattr(numpy, self._reduce)(x, axis, keepdims=keepdims, where=where)
            return total if initial is None else self(initial, total)
        axes, shape = normalize_axes(axis, x.ndim), x.type.shape
        kept = [n for k, n in enumerate(shape) if k not in axes]
        mask = broadcast_to(array(True if where is None else where, bool), shape)
        rows, wanted = (_merged_first(part, axes) for part in (self._rows(x, dtype), mask))
        dtype, rows = rows.dtype, self._for_total(rows)
        start = self.identity if initial is None else initial
        if start is not None:
            first = full(kept, converted(to_array(start), rows.dtype))
        elif where is not None:
            raise ArgumentError(f"{self.__name__}.reduce has no identity: where= needs initial=.")
        else:
            require_elements(rows.type.shape[0], f"{self.__name__}.reduce", "Pass initial=.")
            first, rows, wanted = rows[0], rows[1:], wanted[1:]

        def step(_: Array, totals: list[Array], row: list[Array]) -> Any:
            following = array(self(totals[0], row[0]), first.dtype)
            return [logic.where(row[1], following, totals[0])], (), ()

        total = converted(loop(step, rows.type.shape[0], [first], [rows, wanted]).carries[0], dtype)
        return expand_dims(total, axes) if keepdims else total

    def accumulate(self, a: Any, axis: int = 0, dtype: Any = None, out: None = None) -> Array:
        """The running combination along `axis`."""
        self._require_binary("accumulate")
        reject_out(out)
        x = with_rank(a, 1, "accumulate")
        axis = normalize_axis(axis, x.ndim)
        if self._accumulate:
            return getattr(x.__array_namespace__(), self._accumulate)(x, axis=axis, dtype=dtype)
        rows = moveaxis(self._rows(x, dtype), axis, 0)
        dtype, rows = rows.dtype, self._for_total(rows)

        def step(index: Array, totals: list[Array], row: list[Array]) -> Any:
            total = logic.where(index == 0, row[0], array(self(*totals, *row), rows.dtype))
            return [total], [total], ()

        start = full(rows.type.shape[1:], 1, rows.dtype)
        (totals,) = loop(step, rows.type.shape[0], [start], [rows]).stacked
        return moveaxis(converted(totals, dtype), 0, axis)

    def outer(self, A: Any, B: Any, /) -> Array:
        """The function of every pair of an element of `A` and one of `B`."""
        self._require_binary("outer")
        x, y = to_array(A), to_array(B)
        return self(reshape(x, x.type.shape + (1,) * y.ndim), y)

    def at(self, a: Any, indices: Any, b: Any = None, /, *, inplace: bool = True) -> Array:
        """A copy of `a`, updated at `indices` by this function. Needs `inplace=False`."""
        refuse_in_place(f"{self.__name__}.at", inplace)
        x = to_array(a)
        if b is None:
            return x.at[indices].apply(self)
        if self._at:
            return getattr(x.at[indices], self._at)(b)
        return write(x, indices, b, lambda old, new: array(self(old, new), x.dtype))


def _merged_first(x: Array, axes: tuple[int, ...]) -> Array:
    """`x` with `axes` merged into one, which comes first."""
    x = moveaxis(x, axes, tuple(range(len(axes))))
    return reshape(x, (product(x.type.shape[: len(axes)]), *x.type.shape[len(axes) :]))


def binary_ufunc(**options: Any) -> Callable[[Callable[..., Array]], ufunc]:
    return lambda function: ufunc(function, 2, 1, **options)
