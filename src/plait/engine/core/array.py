"""`Array`: an immutable value, either computed or standing for one while a function is traced."""

from __future__ import annotations

import sys
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from plait.engine.base.dtypes import PYTHON_DTYPES, canonical_dtype, to_half
from plait.engine.base.errors import ConcretizationError, DTypeError, IntegerOverflowError
from plait.engine.base.state import state
from plait.engine.ir import ArrayType, Size
from plait.engine.ir.kinds import is_half, is_integer

_SMALLEST_SHARED_BYTES = 2048
# The latest copy of each piece of NumPy's memory, for as long as something holds that copy.
_copies: weakref.WeakValueDictionary[Any, np.ndarray] = weakref.WeakValueDictionary()


class Array:
    """An immutable n-dimensional array. `plait.numpy` adds its operators and most methods.

    `type` holds sizes as polynomials, for plait's own rules. `shape` is for users: a size known
    only at run time appears there as a traced integer. A `weak_type` array came from a Python
    number, and adopts the precision of whatever it is combined with.
    """

    __slots__ = ("__weakref__", "contents", "type", "weak_type")
    __array_priority__ = 100
    __hash__: Any = None

    def __init__(self, contents: Any, type: ArrayType | None = None, weak_type: bool = False):
        self.contents = contents  # A NumPy array that nothing else may write to; None if traced.
        self.type: ArrayType = type or ArrayType(contents.shape, contents.dtype)
        self.weak_type = weak_type

    @property
    def dtype(self) -> np.dtype:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(user_size, self.type.shape)) if self.type.variables else self.type.shape

    @property
    def size(self) -> Any:
        return user_size(self.type.size)

    def with_weak_type(self, weak: bool) -> Array:
        if weak == self.weak_type:
            return self
        twin = object.__new__(type(self))
        for kind in type(self).__mro__[:-1]:
            for slot in kind.__slots__:  # type: ignore[attr-defined]
                if slot != "__weakref__":
                    setattr(twin, slot, getattr(self, slot))
        twin.weak_type = weak
        return twin

    def is_known(self) -> bool:
        """Whether `known_value` has an answer, which may yet have to be computed."""
        return self.contents is not None

    def known_value(self) -> np.ndarray | None:
        """The value, if it can be had now."""
        return self.contents

    def read(self, purpose: str, smooth: bool = False) -> np.ndarray:
        """The value, for Python. A `smooth` use would lose a derivative, so it refuses one."""
        value = self.known_value()
        if value is None:
            raise ConcretizationError(
                f"{purpose} needs the value of a traced {self.type}, which is not known yet.",
                "Use lax.cond, lax.while_loop or numpy.where for choices and plait.numpy for "
                "arithmetic, or make the argument static with static_argnums.",
            )
        return value

    def __bool__(self) -> bool:
        return bool(self.read("Python's `if`, `while`, `and`, `or` or `not`"))

    def __index__(self) -> int:
        if not is_integer(self.dtype) or self.ndim:
            raise DTypeError(f"only an integer scalar can serve as an index, not {self.type}.")
        return int(self.read("A Python index or range"))

    def __int__(self) -> int:
        return int(self.read("int()"))

    def __float__(self) -> float:
        return float(self.read("float()", smooth=True))

    def __complex__(self) -> complex:
        return complex(self.read("complex()", smooth=True))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        view = self.read("NumPy", smooth=True).view()
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy)

    def __jax_array__(self) -> Any:
        """What JAX's functions take in its place."""
        try:
            value = self.read("JAX", smooth=True)
        except ConcretizationError:
            raise ConcretizationError(
                f"a {self.type} that plait is tracing has reached a function of JAX's.",
                "Wrap the function in plait.interop.from_jax, and pass the value as an argument.",
            ) from None
        return sys.modules["jax"].numpy.asarray(
            value.item() if self.weak_type and not self.ndim else value
        )

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-d array")
        length = self.type.shape[0]
        if isinstance(length, Size):
            raise ConcretizationError(
                f"len() and iteration need a Python integer, but {self.type} has a run-time size.",
                "Use x.shape[0], and lax.scan or lax.fori_loop to loop.",
            )
        return length

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        value = self.read("Formatting")
        return format(value if value.ndim else value[()], spec)

    def __str__(self) -> str:
        return repr(self) if self.contents is None else str(self.contents)

    def __repr__(self) -> str:
        if self.contents is None:
            return f"Traced<{self.type}>"
        body = np.array2string(self.contents, separator=", ", prefix="Array(")
        shape = f", shape={self.shape}" if self.size == 0 and self.ndim > 1 else ""
        return f"Array({body}{shape}, dtype={self.dtype}{', weak_type=True' * self.weak_type})"

    def __reduce__(self) -> Any:
        return _unpickle, (self.read("Pickling", smooth=True), self.weak_type)

    def __copy__(self) -> Array:
        return self

    def __deepcopy__(self, memo: Any) -> Array:
        return self

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, index: Any) -> Array: ...
        def __iter__(self) -> Any: ...
        def __eq__(self, other: Any) -> Any: ...
        def __ne__(self, other: Any) -> Any: ...
        def __neg__(self) -> Array: ...
        def __add__(self, other: Any) -> Array: ...

        __pos__ = __abs__ = __invert__ = __neg__
        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __add__
        __matmul__ = __rmatmul__ = __and__ = __rand__ = __or__ = __ror__ = __add__
        __xor__ = __rxor__ = __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__


class _Traced(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Array) and value.contents is None


class Tracer(metaclass=_Traced):
    """For `isinstance`: the arrays that a transformation is tracing."""


class Constant(Array):
    """A scalar that was written in the source. Programs hold it as a literal, not as an input."""

    __slots__ = ()


def _unpickle(contents: np.ndarray, weak_type: bool) -> Array:
    return as_array(contents).with_weak_type(weak_type)


def user_size(dim: Any) -> Any:
    """An `int`, or a traced integer for a size known only at run time."""
    return state.trace.size_value(dim) if isinstance(dim, Size) else dim


def out_of_range(value: Any, dtype: np.dtype) -> IntegerOverflowError:
    return IntegerOverflowError(
        f"the Python integer {value} is out of bounds for {dtype}.",
        "Such an integer, or a loop's counter, takes the dtype of the array that it meets. Widen "
        "that array with astype, or convert the integer with astype if it is meant to wrap.",
    )


def scalar(value: Any, dtype: np.dtype, weak_type: bool = False) -> Array:
    """A literal of `dtype`."""
    try:
        if dtype.char in "eEfF":  # These overflow to infinity, without a warning.
            if is_half(dtype):
                is_huge = type(value) is int and abs(value) >> 63
                value = to_half(np.array(value, float if is_huge else None), dtype)
            with np.errstate(over="ignore"):
                return Constant(np.array(value, dtype), None, weak_type)
        return Constant(np.array(value, dtype), None, weak_type)
    except OverflowError:
        raise out_of_range(value, dtype) from None


def _copied(source: np.ndarray) -> np.ndarray:
    """A copy. A transformation keeps its constants, so there one copy serves every use."""
    # `astype` makes the dtype plait's own object, which `np.array` would not for an unpickled one.
    copy = source.astype(canonical_dtype(source.dtype), order="C")
    if copy.nbytes < _SMALLEST_SHARED_BYTES or state.trace.parent is None:
        return copy
    place = source.__array_interface__["data"][0], source.shape, source.strides, source.dtype
    earlier, bits = _copies.get(place), f"u{min(copy.itemsize, 8)}"
    if earlier is not None and np.array_equal(earlier.view(bits), copy.view(bits)):
        return earlier
    _copies[place] = copy
    return copy


def stands_for_array(kind: type) -> bool:
    """Whether its instances give an array by JAX's protocol. In JAX's tracers it is no method."""
    return callable(getattr(kind, "__jax_array__", None))


def is_jax_array(value: Any) -> bool:
    """Whether it is an array of JAX's that has a value."""
    jax = sys.modules.get("jax")
    return (
        jax is not None and isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)
    )


def refuse_what_is_jaxs(value: Any) -> None:
    jax, equinox = sys.modules.get("jax"), sys.modules.get("equinox")
    if jax and isinstance(value, jax.core.Tracer):
        raise ConcretizationError(
            "a value that JAX is tracing has reached a function of plait's.",
            "Wrap the function in plait.interop.as_jax, and pass the value as an argument. "
            "To run a whole JAX program on plait, call plait.interop.enable().",
        )
    if equinox and isinstance(value, equinox.Module):
        raise DTypeError(
            f"expected an array or a number, not the Equinox module {type(value).__name__}.",
            "Keep JAX's own transformations and call plait.interop.enable(), or close over the "
            "module in a function that plait.interop.from_jax wraps.",
        )


def is_masked_kind(kind: type) -> bool:
    """Without importing `numpy.ma`, which takes as long as compiling a small function."""
    return "numpy.ma" in sys.modules and issubclass(kind, np.ma.MaskedArray)


def refuse_masked(value: Any) -> None:
    """NumPy's conversions drop a mask, which would turn the gaps into numbers."""
    if is_masked_kind(type(value)) and np.ma.is_masked(value):
        raise DTypeError("plait has no masked arrays.", "Fill the gaps first, with x.filled(...).")


def as_array(value: Any) -> Array:
    """An `Array` for an array or a number. NumPy's arrays are copied, since they can change."""
    if isinstance(value, Array):
        return value
    if (dtype := PYTHON_DTYPES.get(type(value))) is not None:
        return scalar(value, dtype, weak_type=type(value) is not bool)
    if type(value) is np.ndarray:
        return Array(_copied(value))
    refuse_masked(value)
    refuse_what_is_jaxs(value)
    if stands_for_array(type(value)):
        return as_array(value.__jax_array__())
    if hasattr(value, "__array__") and not isinstance(value, type):
        return Array(_copied(np.asarray(value)))
    for kind in PYTHON_DTYPES:
        if isinstance(value, kind):  # A subclass, such as an enumeration.
            return as_array(kind(value))
    if isinstance(value, Size):
        return user_size(value)
    remedy = (
        "Convert it with plait.numpy.array."
        if isinstance(value, list | tuple)
        else "Pass it as a static argument, close over it, or register its class as a pytree."
    )
    raise DTypeError(f"expected an array or a number, not {type(value).__name__}.", remedy)


def is_array_like(value: Any) -> bool:
    return isinstance(value, Array | np.ndarray | np.generic | int | float | complex)
