"""Scalar values of generated code. Operators follow NumPy and take Python numbers too.

Each operator rounds its own result, so code that is generated twice gives the same bits twice.
Only `multiply_add` fuses a product into a sum.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.ir import BOOL, INDEX
from plait.engine.kernel.code import Value, current

POINTER = np.dtype(object)
INT32 = np.dtype(np.int32)
_LLVM_TYPES = {
    BOOL: "i1",
    POINTER: "ptr",
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
} | {np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)}


def llvm_type(dtype: np.dtype, lanes: int = 1) -> str:
    return _LLVM_TYPES[dtype] if lanes == 1 else f"<{lanes} x {_LLVM_TYPES[dtype]}>"


def mangled(dtype: np.dtype, lanes: int) -> str:
    """The suffix of an overloaded intrinsic's name."""
    element = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else _LLVM_TYPES[dtype]
    return element if lanes == 1 else f"v{lanes}{element}"


class Scalar(Value):
    """A real number, integer, truth value or address; one per lane if `lanes > 1`.

    An index that rises by `step` from lane to lane also has its value in the `first` lane, so
    that memory can be read a vector at a time.
    """

    __slots__ = ("constant", "dtype", "first", "lanes", "step")

    def __init__(
        self, dtype: np.dtype, lanes: int, text: str, operands: Sequence[Value] = ()
    ) -> None:
        Value.__init__(self, llvm_type(dtype, lanes), text, operands)
        self.dtype = dtype
        self.lanes = lanes
        self.constant: Any = None
        self.first: Any = None
        self.step = 0

    def like(self, text: str, operands: Sequence[Value] = ()) -> Scalar:
        return Scalar(self.dtype, self.lanes, text, operands)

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
        return binary("ashr" if self.dtype.kind == "i" else "lshr", self, amount)

    def __neg__(self) -> Scalar:
        if self.dtype.kind != "f":
            return 0 - self
        if self.constant is not None:
            return constant(-self.constant, self.dtype)
        return pure(self.dtype, f"fneg {self.llvm_type} {{0}}", self)

    def __invert__(self) -> Scalar:
        return self ^ ~self.dtype.type(0)

    def __abs__(self) -> Scalar:
        if self.dtype.kind == "f":
            return intrinsic("fabs", self)
        return select(self < 0, -self, self) if self.dtype.kind == "i" else self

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
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def constant(value: Any, dtype: Any = INDEX) -> Any:
    if type(value) is int and dtype is INDEX and 0 <= value < len(_SMALL_INDICES):
        return _SMALL_INDICES[value]
    return _new_constant(value, np.dtype(dtype))


def _new_constant(value: Any, dtype: np.dtype) -> Any:
    if dtype.kind == "c":
        value = complex(value)
        return Complex(*(constant(part, real_dtype(dtype)) for part in (value.real, value.imag)))
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            number: Any = float(dtype.type(value))
        text = "0x" + struct.pack(">d", number).hex().upper()
    elif dtype.kind == "b":
        number = bool(value)
        text = "true" if number else "false"
    else:
        span = 1 << 8 * dtype.itemsize
        signed = (int(value) + span // 2) % span - span // 2
        number, text = signed if dtype.kind == "i" else signed % span, str(signed)
    scalar = Scalar(dtype, 1, text)
    scalar.constant = number
    return scalar


_SMALL_INDICES = [_new_constant(k, INDEX) for k in range(65)]  # Most constants are among these.


def lift(value: Any, dtype: Any = INDEX) -> Any:
    """`value` if it belongs to generated code, else a constant of `dtype`."""
    return value if isinstance(value, Scalar | Complex) else constant(value, dtype)


def address(name: str) -> Scalar:
    """A global or a stack buffer, by its LLVM name."""
    return Scalar(POINTER, 1, name)


def argument(name: str, dtype: np.dtype) -> Scalar:
    """A parameter or stack buffer of the current function, which inner functions can capture."""
    function = current.module.function
    kind = llvm_type(dtype)
    value = Scalar(dtype, 1, f"bitcast {kind} {name} to {kind}")
    value.scope = function.scopes[0]
    function.entry.instructions.append(value)
    return value


def pure(dtype: np.dtype, text: str, *operands: Scalar, lanes: int | None = None) -> Scalar:
    width = operands[0].lanes if lanes is None else lanes
    return current.module.function.pure(Scalar(dtype, width, text, operands))


def spread(value: Any, lanes: int) -> Any:
    """`value` in each of `lanes` lanes."""
    if isinstance(value, Complex):
        return Complex(spread(value.real, lanes), spread(value.imag, lanes))
    if value.lanes >= lanes:
        return value
    if value.constant is not None:
        return Scalar(value.dtype, lanes, f"splat ({value.llvm_type} {value.name})")
    vector = llvm_type(value.dtype, lanes)
    text = f"insertelement {vector} poison, {value.llvm_type} {{0}}, i32 0"
    return shuffle(pure(value.dtype, text, value, lanes=lanes), [0] * lanes)


def shuffle(value: Scalar, picks: Sequence[int], second: Scalar | None = None) -> Scalar:
    """The vector of the lanes `picks` of `value` followed by `second`."""
    second = value if second is None else second
    if value.lanes == 1 or len(picks) == 1:  # A single lane is no vector to LLVM.
        chosen = [lane_of((value, second)[p // value.lanes], p % value.lanes) for p in picks]
        return from_lanes(chosen) if len(chosen) > 1 else chosen[0]
    kind, order = value.llvm_type, ", ".join(f"i32 {pick}" for pick in picks)
    text = f"shufflevector {kind} {{0}}, {kind} {{1}}, <{len(picks)} x i32> <{order}>"
    return pure(value.dtype, text, value, second, lanes=len(picks))


def lane_of(value: Any, lane: Any) -> Any:
    if isinstance(value, Complex):
        return Complex(lane_of(value.real, lane), lane_of(value.imag, lane))
    if value.lanes == 1:
        return value
    if value.first is not None:
        return value.first + value.step * lane
    text = f"extractelement {value.llvm_type} {{0}}, i64 {{1}}"
    return pure(value.dtype, text, value, lift(lane), lanes=1)


def from_lanes(values: Any) -> Scalar:
    vector = Scalar(values[0].dtype, len(values), "poison")
    for lane, value in enumerate(values):
        text = f"insertelement {vector.llvm_type} {{0}}, {value.llvm_type} {{1}}, i32 {lane}"
        vector = pure(value.dtype, text, vector, value)
    return vector


def constant_vector(values: Any) -> Scalar:
    text = ", ".join(f"{value.llvm_type} {value.name}" for value in values)
    return Scalar(values[0].dtype, len(values), f"<{text}>")


def lane_numbers(lanes: int) -> Scalar:
    if lanes == 1:
        return constant(0)
    numbers = constant_vector(list(map(constant, range(lanes))))
    numbers.first, numbers.step = constant(0), 1
    return numbers


def aligned(*values: Any) -> list[Scalar]:
    """The values with one dtype for Python numbers, and one number of lanes."""
    dtype = next((x.dtype for x in values if isinstance(x, Scalar)), INDEX)
    scalars = [x if isinstance(x, Scalar) else constant(x, dtype) for x in values]
    lanes = max([x.lanes for x in scalars])
    return scalars if lanes == 1 else [spread(x, lanes) for x in scalars]


def binary(opcode: str, a: Any, b: Any) -> Scalar:
    """An LLVM instruction as it is. The caller rules out division by zero."""
    a, b = aligned(a, b)
    return pure(a.dtype, f"{opcode} {a.llvm_type} {{0}}, {{1}}", a, b)


_FOLDS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
}


def _fold(name: str, a: Scalar, b: Scalar) -> Scalar:
    with np.errstate(all="ignore"):
        result = _FOLDS[name](a.dtype.type(a.constant), a.dtype.type(b.constant))
    return constant(result, result.dtype)


def _without_constant(name: str, x: Scalar, known: Scalar) -> Scalar | None:
    """`x <name> known`, where that takes no instruction and is exact."""
    value = known.constant
    if name in ("mul", "div") and value == 1:
        return x
    if x.dtype.kind == "f":
        # Adding +0 would turn -0 into +0.
        neutral = {"add": "0x8000000000000000", "sub": "0x0000000000000000"}
        return x if neutral.get(name) == known.name else None
    if value == 0:
        return known if name in ("mul", "and") else x
    if x.dtype == BOOL and name != "xor":
        return x if name == "and" else known
    return None


def _arithmetic(name: str, a: Any, b: Any) -> Any:
    if isinstance(a, np.ndarray | Complex) or isinstance(b, np.ndarray | Complex):
        return NotImplemented
    a = a if isinstance(a, Scalar) else constant(a, b.dtype)
    b = b if isinstance(b, Scalar) else constant(b, a.dtype)
    if a.constant is not None:
        if b.constant is not None:
            return _fold(name, a, b)
        if name not in ("sub", "div"):
            a, b = b, a
    if b.constant is not None and (simpler := _without_constant(name, a, b)) is not None:
        return simpler
    if a.dtype.kind == "f":
        return binary(f"f{name}", a, b)
    result = binary(name, a, b)
    if result.lanes > 1 and all(x.lanes == 1 or x.first is not None for x in (a, b)):
        if name in ("add", "sub"):
            result.step = a.step + b.step if name == "add" else a.step - b.step
        elif name == "mul" and b.constant is not None:
            result.step = a.step * b.constant
        else:
            return result
        result.first = _arithmetic(name, lane_of(a, 0), lane_of(b, 0))
    return result


def _compare(name: str, a: Any, b: Any) -> Scalar:
    a, b = aligned(a, b)
    if a.constant is not None and b.constant is not None:
        return _fold(name, a, b)
    if a.dtype.kind == "f":
        opcode = f"fcmp o{name}"
    else:
        opcode = "icmp eq" if name == "eq" else f"icmp {'s' if a.dtype.kind == 'i' else 'u'}{name}"
    return pure(BOOL, f"{opcode} {a.llvm_type} {{0}}, {{1}}", a, b)


def select(condition: Any, a: Any, b: Any) -> Any:
    """`a` where `condition` holds and `b` elsewhere. Both have been computed."""
    if isinstance(a, Complex) or isinstance(b, Complex):
        a, b = (lift(x, a.dtype if isinstance(a, Complex) else b.dtype) for x in (a, b))
        return Complex(select(condition, a.real, b.real), select(condition, a.imag, b.imag))
    condition = lift(condition, BOOL)
    if a is b or condition.constant is not None:
        dtype = next((x.dtype for x in (a, b) if isinstance(x, Scalar)), INDEX)
        return lift(a if condition.constant else b, dtype)
    a, b = (spread(x, condition.lanes) for x in aligned(a, b))
    text = f"select {condition.llvm_type} {{2}}, {a.llvm_type} {{0}}, {a.llvm_type} {{1}}"
    return pure(a.dtype, text, a, b, condition)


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


def call_text(name: str, result: str, operands: Sequence[Scalar]) -> str:
    """Declare the function `name` and return the text of a call to it."""
    current.module.declare(name, result, [x.llvm_type for x in operands])
    arguments = ", ".join(f"{x.llvm_type} {{{i}}}" for i, x in enumerate(operands))
    return f"call {result} @{name}({arguments})"


def intrinsic(name: str, *values: Any) -> Scalar:
    """`llvm.<name>`, where operands and result have one type."""
    operands = aligned(*values)
    x = operands[0]
    text = call_text(f"llvm.{name}.{mangled(x.dtype, x.lanes)}", x.llvm_type, operands)
    return pure(x.dtype, text, *operands)


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`. A real one is rounded once, if the CPU can do that."""
    if isinstance(a, Complex) and isinstance(b, Complex):
        return Complex(
            multiply_add(-a.imag, b.imag, multiply_add(a.real, b.real, c.real)),
            multiply_add(a.imag, b.real, multiply_add(a.real, b.imag, c.imag)),
        )
    is_real = any(isinstance(x, Scalar) and x.dtype.kind == "f" for x in (a, b, c))
    return intrinsic("fma", a, b, c) if is_real and current.module.target.has_fma else a * b + c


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
    operands = [lift(x) for x in values]
    if result is None:
        instruction = Value("void", call_text(name, "void", operands), operands)
    else:
        instruction = Scalar(result, 1, call_text(name, llvm_type(result), operands), operands)
    return current.module.function.effect(instruction)


def cast(opcode: str, x: Scalar, dtype: Any) -> Scalar:
    """An LLVM conversion as it is."""
    dtype = np.dtype(dtype)
    return pure(dtype, f"{opcode} {x.llvm_type} {{0}} to {llvm_type(dtype, x.lanes)}", x)


def bitcast(x: Scalar, dtype: Any) -> Scalar:
    dtype = np.dtype(dtype)
    if x.constant is not None:
        return constant(x.dtype.type(x.constant).view(dtype), dtype)
    return cast("bitcast", x, dtype)


def convert(x: Any, dtype: Any) -> Any:
    """Change the dtype. Floats beyond an integer type's range saturate, and NaN becomes 0."""
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return ~x.equals(0)
    if dtype.kind == "c":
        parts = (x.real, x.imag) if isinstance(x, Complex) else (x, constant(0, x.dtype))
        return Complex(*(convert(part, real_dtype(dtype)) for part in parts))
    if isinstance(x, Complex):
        return convert(x.real, dtype)
    wider = dtype.itemsize > x.dtype.itemsize
    if x.dtype.kind == "f" and dtype.kind != "f":
        suffix = f"{mangled(dtype, x.lanes)}.{mangled(x.dtype, x.lanes)}"
        name = f"llvm.fpto{'s' if dtype.kind == 'i' else 'u'}i.sat.{suffix}"
        return pure(dtype, call_text(name, llvm_type(dtype, x.lanes), [x]), x)
    if x.constant is not None:
        return constant(x.constant, dtype)
    if x.dtype.kind == "f":
        return cast("fpext" if wider else "fptrunc", x, dtype)
    if dtype.kind == "f":
        if x.dtype == BOOL:
            return select(x, constant(1, dtype), constant(0, dtype))
        return cast("sitofp" if x.dtype.kind == "i" else "uitofp", x, dtype)
    if x.dtype != BOOL and dtype.itemsize == x.dtype.itemsize:
        return bitcast(x, dtype)
    opcode = "trunc" if not wider and x.dtype != BOOL else "sext" if x.dtype.kind == "i" else "zext"
    return cast(opcode, x, dtype)
