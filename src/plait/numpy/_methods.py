"""The operators and methods of `Array`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import ArgumentError, DTypeError
from plait.engine.core.array import Array, is_jax_array, stands_for_array
from plait.engine.ir import Size
from plait.engine.primitives.conversions import wrapped
from plait.numpy import _arithmetic, _exchange, _logic, _products, _shapes
from plait.numpy._access import getitem
from plait.numpy._at import Indexer
from plait.numpy._ufuncs import ufunc

_OPERAND_TYPES = (Array, int, float, complex, np.ndarray, np.generic, range, Size)

_REFLECTED: dict[str, Any] = {
    "add": _arithmetic.add,
    "sub": _arithmetic.subtract,
    "mul": _arithmetic.multiply,
    "truediv": _arithmetic.divide,
    "floordiv": _arithmetic.floor_divide,
    "mod": _arithmetic.remainder,
    "divmod": _arithmetic.divmod,
    "pow": _arithmetic.power,
    "matmul": _products.matmul,
    "and": _logic.bitwise_and,
    "or": _logic.bitwise_or,
    "xor": _logic.bitwise_xor,
    "lshift": _logic.left_shift,
    "rshift": _logic.right_shift,
}
_COMPARISONS = {
    "eq": _logic.equal,
    "ne": _logic.not_equal,
    "lt": _logic.less,
    "le": _logic.less_equal,
    "gt": _logic.greater,
    "ge": _logic.greater_equal,
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
# Methods that are the functions of the same name, some of which load on first use.
_FORWARDED = (
    "all any argmax argmin argpartition argsort choose clip conj conjugate copy cumprod cumsum "
    "diagonal dot max mean min nonzero prod ptp ravel repeat round searchsorted sort squeeze std "
    "sum swapaxes take trace var"
)


def _is_operand(other: Any, counterpart: str) -> bool:
    if isinstance(other, list | tuple):  # A named tuple may define the operator for itself.
        return not isinstance(getattr(type(other), counterpart, None), FunctionType)
    return stands_for_array(type(other)) or is_jax_array(other)


def _operator(function: Any, counterpart: str, reflected: bool = False) -> Callable[..., Any]:
    """Leaves unknown operands, such as quantum operators, to their own method `counterpart`."""
    function = vars(function)["__wrapped__"] if isinstance(function, ufunc) else function

    def method(self: Array, other: Any) -> Any:
        if not (isinstance(other, _OPERAND_TYPES) or _is_operand(other, counterpart)):
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return method


def _forwarded(namespace: Any, name: str) -> Callable[..., Any]:
    def method(self: Array, *args: Any, **options: Any) -> Any:
        return getattr(namespace, name)(self, *args, **options)

    method.__name__, method.__doc__ = name, f"See `plait.numpy.{name}`."
    return vars(namespace).get(name, method)


def _reshape(self: Array, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    """The same elements under a shape, given as one argument or as several."""
    return _shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)


def _transpose(self: Array, *axes: Any) -> Array:
    """The axes in the given order, or reversed."""
    return _shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def _astype(self: Array, dtype: Any, copy: bool = False, device: Any = None) -> Array:
    """The values as `dtype`."""
    return wrapped(self, canonical_dtype(dtype))


def _compress(self: Array, condition: Any, *args: Any, **options: Any) -> Array:
    """See `plait.numpy.compress`."""
    return self.__array_namespace__().compress(condition, self, *args, **options)


def _rows(self: Array) -> Iterator[Array]:
    if not self.ndim:
        raise DTypeError("iteration over a 0-d array.")
    return (getitem(self, row) for row in range(len(self)))


def _assign(self: Array, index: Any, value: Any) -> None:
    raise ArgumentError(
        "arrays are immutable, so they do not support item assignment.",
        "Instead of x[index] = y, write x = x.at[index].set(y).",
    )


def _round(self: Array, ndigits: int | None = None) -> Array:
    rounded = _arithmetic.round(self, ndigits or 0)
    return rounded.astype(int) if ndigits is None else rounded


_OTHERS: dict[str, Any] = {
    "__neg__": _arithmetic.negative.__wrapped__,  # type: ignore[attr-defined]
    "__pos__": _arithmetic.positive,
    "__abs__": _arithmetic.absolute,
    "__invert__": _logic.invert,
    "__round__": _round,
    "__getitem__": getitem,
    "__setitem__": _assign,
    "__iter__": _rows,
    "__contains__": lambda self, value: bool(_logic.equal(self, value).any()),
    "at": property(Indexer, doc="Indexed, gives `get`, `set`, `add` and the other updates."),
    "T": property(_shapes.transpose),
    "mT": property(_shapes.matrix_transpose),
    "real": property(_arithmetic.real),
    "imag": property(_arithmetic.imag),
    "flat": property(lambda self: _shapes.ravel(self)),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "astype": _astype,
    "compress": _compress,
    "flatten": _shapes.ravel,
    "reshape": _reshape,
    "transpose": _transpose,
}


def install(namespace: Any) -> None:
    """Give `Array` its methods, from `namespace`, which is `plait.numpy`."""
    members = _OTHERS | _exchange.METHODS
    members |= {name: _forwarded(namespace, name) for name in _FORWARDED.split()}
    for name, function in _REFLECTED.items():
        members[f"__{name}__"] = _operator(function, f"__r{name}__")
        members[f"__r{name}__"] = _operator(function, "", reflected=True)
    for name, function in _COMPARISONS.items():
        members[f"__{name}__"] = _operator(function, f"__{_MIRRORED.get(name, name)}__")
    for name, member in members.items():
        setattr(Array, name, member)
