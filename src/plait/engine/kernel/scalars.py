"""Scalar values of generated code. Operators follow NumPy and take Python numbers too.

Each operator rounds its own result, so code that is generated twice gives the same bits twice.
Only `multiply_add` fuses a product into a sum.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.ir import BOOL, INDEX
from plait.engine.ir.kinds import is_bool, is_complex, is_floating, is_integer, is_signed
from plait.engine.kernel.builder import current
from plait.engine.kernel.instructions import NO_VALUE, POINTER, Instruction, Opcode


class Scalar(Instruction):
    """A real number, integer, truth value or address; one per lane if `lanes > 1`.

    An index that rises by `step` from lane to lane also has its value in the `first` lane, so
    that memory can be read a vector at a time.
    """

    __slots__ = ("constant", "first", "step")

    def __init__(
        self,
        op: Opcode,
        dtype: np.dtype,
        lanes: int = 1,
        operands: Sequence[Any] = (),
        detail: Any = None,
    ) -> None:
        Instruction.__init__(self, op, dtype, lanes, operands, detail)
        self.constant: Any = None  # The number, if it is known and there is one lane.
        self.first: Any = None
        self.step = 0

    def like(self, op: Opcode, operands: Sequence[Any] = (), detail: Any = None) -> Scalar:
        return Scalar(op, self.dtype, self.lanes, operands, detail)

    def __bool__(self) -> bool:
        raise TypeError("a value of generated code has no truth value; use select or branch")

    def __add__(self, other: Any) -> Any:
        return _arithmetic("add", self, other)

    def __sub__(self, other: Any) -> Any:
        return _arithmetic("sub", self, other)

    def __rsub__(self, other: Any) -> Any:
        return _arithmetic("sub", other, self)

    def __mul__(self, other: Any) -> Any:
        return _arithmetic("mul", self, other)

    def __truediv__(self, other: Any) -> Any:
        return _arithmetic("div", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _arithmetic("div", other, self)

    def __and__(self, other: Any) -> Any:
        return _arithmetic("and", self, other)

    def __or__(self, other: Any) -> Any:
        return _arithmetic("or", self, other)

    def __xor__(self, other: Any) -> Any:
        return _arithmetic("xor", self, other)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __lshift__(self, amount: Any) -> Scalar:
        """The amount must be less than the width, here and for `>>`."""
        return binary("shl", self, amount)

    def __rlshift__(self, other: Any) -> Scalar:
        return binary("shl", other, self)

    def __rshift__(self, amount: Any) -> Scalar:
        return binary("shr", self, amount)

    def __neg__(self) -> Scalar:
        if not is_floating(self.dtype):
            return 0 - self
        if self.constant is not None:
            return constant(-self.constant, self.dtype)
        return pure("neg", self.dtype, self)

    def __invert__(self) -> Scalar:
        return self ^ ~self.dtype.type(0)

    def __abs__(self) -> Scalar:
        if is_floating(self.dtype):
            return builtin("fabs", self)
        return select(self < 0, -self, self) if is_signed(self.dtype) else self

    def __lt__(self, other: Any) -> Scalar:
        return _compare("lt", self, other)

    def __le__(self, other: Any) -> Scalar:
        return _compare("le", self, other)

    def __gt__(self, other: Any) -> Scalar:
        return _compare("lt", other, self)

    def __ge__(self, other: Any) -> Scalar:
        return _compare("le", other, self)

    def equals(self, other: Any) -> Scalar:
        """Elementwise equality; `==` stays identity."""
        return _compare("eq", self, other)

    def is_nan(self) -> Scalar:
        return ~self.equals(self)

    def conjugate(self) -> Scalar:
        return self


class Complex:
    """A complex value, as two reals."""

    __slots__ = ("imag", "real")

    def __init__(self, real: Scalar, imag: Scalar) -> None:
        self.real, self.imag = real, imag

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"c{2 * self.real.dtype.itemsize}")

    def _same_kind(self, other: Any) -> Any:
        return constant(other, self.dtype) if isinstance(other, complex) else other

    def __add__(self, other: Any) -> Complex:
        if isinstance(other := self._same_kind(other), Complex):
            return Complex(self.real + other.real, self.imag + other.imag)
        return NotImplemented if _is_array(other) else Complex(self.real + other, self.imag)

    def __mul__(self, other: Any) -> Complex:
        a, b = self.real, self.imag
        if isinstance(other := self._same_kind(other), Complex):
            return Complex(a * other.real - b * other.imag, a * other.imag + b * other.real)
        return NotImplemented if _is_array(other) else Complex(a * other, b * other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Complex:
        return self + -other

    def __rsub__(self, other: Any) -> Complex:
        return -self + other

    def __truediv__(self, other: Any) -> Complex:
        if not isinstance(other := self._same_kind(other), Complex):
            return Complex(self.real / other, self.imag / other)
        # Smith (1962): dividing through by the larger part avoids overflow.
        swap = abs(other.real) < abs(other.imag)
        big, small = select(swap, other.imag, other.real), select(swap, other.real, other.imag)
        a, b = select(swap, self.imag, self.real), select(swap, self.real, self.imag)
        by_zero = big.equals(0) & small.equals(0)
        ratio = small / big
        scale = select(by_zero, 0, big + small * ratio)
        imag = select(swap, a * ratio - b, select(by_zero, b, b - a * ratio))
        return Complex(select(by_zero, a, a + b * ratio) / scale, imag / scale)

    def __rtruediv__(self, other: Any) -> Complex:
        return convert(lift(other, self.dtype), self.dtype) / self

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def equals(self, other: Any) -> Scalar:
        other = lift(other, self.dtype)
        return self.real.equals(other.real) & self.imag.equals(other.imag)

    def is_nan(self) -> Scalar:
        return self.real.is_nan() | self.imag.is_nan()


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def real_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"f{dtype.itemsize // 2}") if is_complex(dtype) else dtype


def constant(value: Any, dtype: Any = INDEX) -> Any:
    """Equal constants of a module are one object, so that instructions on them are shared."""
    if type(value) is int and dtype is INDEX and 0 <= value < len(_SMALL_INDICES):
        return _SMALL_INDICES[value]
    dtype = np.dtype(dtype)
    if is_complex(dtype):
        value = complex(value)
        return Complex(*(constant(part, real_dtype(dtype)) for part in (value.real, value.imag)))
    number = _as_number(value, dtype)
    key = dtype, number.hex() if is_floating(dtype) else number
    constants = current.module.constants
    if key not in constants:
        constants[key] = _new_constant(number, dtype)
    return constants[key]


def _as_number(value: Any, dtype: np.dtype) -> Any:
    if dtype.char == "d":
        return float(value)
    if is_floating(dtype):
        return float(dtype.type(value))
    if is_bool(dtype):
        return bool(value)
    span = 1 << 8 * dtype.itemsize
    least = -span // 2 if is_signed(dtype) else 0
    return (int(value) - least) % span + least


def _new_constant(number: Any, dtype: np.dtype) -> Scalar:
    scalar = Scalar("constant", dtype, 1, (), number)
    scalar.constant = number
    return scalar


_SMALL_INDICES = [_new_constant(k, INDEX) for k in range(65)]  # Most constants are among these.


def lift(value: Any, dtype: Any = INDEX) -> Any:
    """`value` if it belongs to generated code, else a constant of `dtype`."""
    return value if isinstance(value, _GENERATED) else constant(value, dtype)


def _interned(key: Any, op: Opcode, dtype: np.dtype, lanes: int, detail: Any) -> Scalar:
    constants = current.module.constants
    if key not in constants:
        constants[key] = Scalar(op, dtype, lanes, (), detail)
    return constants[key]


def address(symbol: Any) -> Scalar:
    """The address of a named symbol, a `Function`, or a table of bytes. `None` gives null."""
    return _interned(("symbol", symbol), "symbol", POINTER, 1, symbol)


def parameter(dtype: np.dtype, lanes: int = 1) -> Scalar:
    """The next parameter of the current function."""
    function = current.module.function
    value = function.given(Scalar("parameter", dtype, lanes, (), len(function.parameters)))
    function.parameters.append(value)
    return value


def pure(op: Opcode, dtype: np.dtype, *operands: Scalar, detail: Any = None, lanes: int = 0) -> Any:
    """An instruction without effects, by default with the lanes of its first operand."""
    value = Scalar(op, dtype, lanes or operands[0].lanes, operands, detail)
    return current.module.function.pure(value)


def spread(value: Any, lanes: int) -> Any:
    """`value` in each of `lanes` lanes."""
    if isinstance(value, Complex):
        return Complex(spread(value.real, lanes), spread(value.imag, lanes))
    if value.lanes >= lanes:
        return value
    if value.constant is not None:
        return _interned((value, lanes), "constant", value.dtype, lanes, value.constant)
    return shuffle(with_lane(_undefined(value.dtype, lanes), 0, value), [0] * lanes)


def shuffle(value: Scalar, picks: Sequence[int], second: Scalar | None = None) -> Scalar:
    """The vector of the lanes `picks` of `value` followed by `second`."""
    second = value if second is None else second
    if value.lanes == 1 or len(picks) == 1:  # A single lane is no vector to LLVM.
        chosen = [lane_of((value, second)[p // value.lanes], p % value.lanes) for p in picks]
        return from_lanes(chosen) if len(chosen) > 1 else chosen[0]
    return pure("shuffle", value.dtype, value, second, detail=tuple(picks), lanes=len(picks))


def lane_of(value: Any, lane: Any) -> Any:
    if isinstance(value, Complex):
        return Complex(lane_of(value.real, lane), lane_of(value.imag, lane))
    if value.lanes == 1:
        return value
    if value.first is not None:
        return value.first + value.step * lane
    return pure("extract", value.dtype, value, lift(lane), lanes=1)


def lane_bits(condition: Scalar) -> Scalar:
    """An index whose bit `k` is the truth value in lane `k`, of 8 lanes or more."""
    return convert(pure("bitcast", np.dtype(f"u{condition.lanes // 8}"), condition, lanes=1), INDEX)


def with_lane(vector: Scalar, lane: Any, value: Scalar) -> Scalar:
    return pure("insert", vector.dtype, vector, value, lift(lane))


def _undefined(dtype: np.dtype, lanes: int) -> Scalar:
    return _interned(("undefined", dtype, lanes), "undefined", dtype, lanes, None)


def from_lanes(values: Any) -> Scalar:
    vector = _undefined(values[0].dtype, len(values))
    for lane, value in enumerate(values):
        vector = with_lane(vector, lane, value)
    return vector


def constant_vector(values: Any) -> Scalar:
    numbers = tuple(value.constant for value in values)
    return _interned(tuple(values), "constant", values[0].dtype, len(values), numbers)


def lane_numbers(lanes: int) -> Scalar:
    if lanes == 1:
        return _SMALL_INDICES[0]
    numbers = _interned(("lanes", lanes), "constant", INDEX, lanes, tuple(range(lanes)))
    numbers.first, numbers.step = _SMALL_INDICES[0], 1
    return numbers


def aligned(*values: Any) -> Sequence[Scalar]:
    """The values with one dtype for Python numbers, and one number of lanes."""
    dtype, lanes, are_ready = INDEX, 0, True
    for x in values:
        if type(x) is not Scalar:
            are_ready = False
        elif not lanes:
            dtype, lanes = x.dtype, x.lanes
        elif x.lanes != lanes:
            lanes, are_ready = max(lanes, x.lanes), False
    if are_ready:
        return values
    return [spread(x if type(x) is Scalar else constant(x, dtype), lanes) for x in values]


def binary(op: Opcode, a: Any, b: Any) -> Scalar:
    """An instruction as it is. The caller rules out division by zero."""
    a, b = aligned(a, b)
    return current.module.function.pure(Scalar(op, a.dtype, a.lanes, (a, b)))


_GENERATED = (Scalar, Complex)
_COMPARISONS = {"lt": operator.lt, "le": operator.le, "eq": operator.eq}
_FOLDS: dict[str, Any] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": np.divide,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def _fold(op: Opcode, a: Scalar, b: Scalar) -> Scalar:
    if not is_floating(a.dtype):
        return constant(_FOLDS[op](a.constant, b.constant), a.dtype)
    return constant(_FOLDS[op](a.dtype.type(a.constant), a.dtype.type(b.constant)), a.dtype)


def _without_constant(name: Opcode, x: Scalar, known: Scalar) -> Scalar | None:
    """`x <name> known`, where that takes no instruction and is exact."""
    value = known.constant
    if name in ("mul", "div") and value == 1:
        return x
    if is_floating(x.dtype):
        # Adding +0 would turn -0 into +0.
        neutral = {"add": "-0x0.0p+0", "sub": "0x0.0p+0"}
        return x if value == 0 and neutral.get(name) == value.hex() else None
    if value == 0:
        return known if name in ("mul", "and") else x
    if x.dtype == BOOL and name != "xor":
        return x if name == "and" else known
    return None


def _arithmetic(name: Opcode, a: Any, b: Any) -> Any:
    if type(a) is not Scalar or type(b) is not Scalar:
        if isinstance(a, np.ndarray | Complex) or isinstance(b, np.ndarray | Complex):
            return NotImplemented
        a, b = (a, constant(b, a.dtype)) if type(a) is Scalar else (constant(a, b.dtype), b)
    if a.constant is not None:
        if b.constant is not None:
            return _fold(name, a, b)
        if name not in ("sub", "div"):
            a, b = b, a
    if b.constant is not None and (simpler := _without_constant(name, a, b)) is not None:
        return simpler
    result = binary(name, a, b)
    if (
        result.lanes > 1
        and not is_floating(a.dtype)
        and all(x.lanes == 1 or x.first is not None for x in (a, b))
    ):
        if name in ("add", "sub"):
            result.step = a.step + b.step if name == "add" else a.step - b.step
        elif name == "mul" and b.constant is not None:
            result.step = a.step * b.constant
        else:
            return result
        result.first = _arithmetic(name, lane_of(a, 0), lane_of(b, 0))
    return result


def _compare(op: Opcode, a: Any, b: Any) -> Scalar:
    a, b = aligned(a, b)
    if a.constant is not None and b.constant is not None:
        return constant(_COMPARISONS[op](a.constant, b.constant), BOOL)
    return pure(op, BOOL, a, b)


def select(condition: Any, a: Any, b: Any) -> Any:
    """`a` where `condition` holds and `b` elsewhere. Both have been computed."""
    if isinstance(a, Complex) or isinstance(b, Complex):
        a, b = (lift(x, a.dtype if isinstance(a, Complex) else b.dtype) for x in (a, b))
        return Complex(select(condition, a.real, b.real), select(condition, a.imag, b.imag))
    condition = lift(condition, BOOL)
    if a is b or condition.constant is not None:
        dtype = next((x.dtype for x in (a, b) if isinstance(x, Scalar)), INDEX)
        return lift(a if condition.constant else b, dtype)
    a, b = aligned(a, b)
    if a.lanes < condition.lanes:
        a, b = spread(a, condition.lanes), spread(b, condition.lanes)
    return pure("select", a.dtype, a, b, condition)


def lesser(a: Any, b: Any) -> Any:
    """The smaller of two values, without regard for NaN."""
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else select(b < a, b, a)


def greater(a: Any, b: Any) -> Any:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else select(a < b, b, a)


def quotient(a: Any, b: Any) -> Any:
    """`a // b` for `a >= 0`. A divisor of 0 counts as 1."""
    if isinstance(a, int) and isinstance(b, int):
        return a // max(b, 1)
    return binary("udiv", a, greater(b, 1))


def builtin(name: str, *values: Any) -> Scalar:
    """A function that LLVM knows by `name`, whose operands and result have one type."""
    operands = aligned(*values)
    return pure("builtin", operands[0].dtype, *operands, detail=name)


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`. A real one is rounded once, if the CPU can do that."""
    if isinstance(a, Complex) and isinstance(b, Complex):
        return Complex(
            multiply_add(-a.imag, b.imag, multiply_add(a.real, b.real, c.real)),
            multiply_add(a.imag, b.real, multiply_add(a.real, b.imag, c.imag)),
        )
    is_real = any(isinstance(x, Scalar) and is_floating(x.dtype) for x in (a, b, c))
    return builtin("fma", a, b, c) if is_real and current.module.target.has_fma else a * b + c


def fused_product(a: Any, b: Any) -> Any:
    """`a * b`. Each part of a complex one takes a `multiply_add`."""
    if not isinstance(a, Complex):
        return a * b
    return Complex(
        multiply_add(a.real, b.real, -(a.imag * b.imag)),
        multiply_add(a.real, b.imag, a.imag * b.real),
    )


def call(name: str, result: np.dtype | None, *values: Any) -> Any:
    """Call a C function for its effects. Python integers are passed as 64 bits."""
    instruction = Scalar(
        "call", NO_VALUE if result is None else result, 1, [lift(x) for x in values], name
    )
    return current.module.function.effect(instruction)


def bitcast(x: Scalar, dtype: Any) -> Scalar:
    dtype = np.dtype(dtype)
    if x.constant is not None:
        return constant(x.dtype.type(x.constant).view(dtype), dtype)
    return pure("bitcast", dtype, x)


def convert(x: Any, dtype: Any) -> Any:
    """Change the dtype. Floats beyond an integer type's range saturate, and NaN becomes 0.

    For float16 and bfloat16 there is `maths.half_precision.convert`.
    """
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return ~x.equals(0)
    if is_complex(dtype):
        parts = (x.real, x.imag) if isinstance(x, Complex) else (x, constant(0, x.dtype))
        return Complex(*(convert(part, real_dtype(dtype)) for part in parts))
    if isinstance(x, Complex):
        return convert(x.real, dtype)
    saturates = is_floating(x.dtype) and not is_floating(dtype)
    if x.constant is not None and not (saturates or dtype == POINTER):
        return constant(np.array(x.constant, x.dtype).astype(dtype), dtype)
    if x.dtype == BOOL and is_floating(dtype):
        return select(x, constant(1, dtype), constant(0, dtype))
    if is_integer(x.dtype) and is_integer(dtype) and dtype.itemsize == x.dtype.itemsize:
        return bitcast(x, dtype)
    return pure("convert", dtype, x)
