"""Arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.errors import ArgumentError, Failure
from plait.engine.core.array import Array, Constant, scalar
from plait.engine.core.primitive import Linear, Sample, not_linear
from plait.engine.ir.kinds import is_bool, is_complex, is_floating, is_inexact, is_signed
from plait.engine.kernel import control, maths
from plait.engine.kernel.scalars import (
    Complex,
    binary,
    builtin,
    constant,
    convert,
    greater,
    lesser,
    real_dtype,
    select,
)
from plait.engine.primitives.conversions import imaginary_part, real_part
from plait.engine.primitives.elementary import log
from plait.engine.primitives.elementwise import Elementwise, Piecewise, for_operand, literal_value
from plait.engine.primitives.kinks import length_tangent, smooth_at_zero, through_kink
from plait.engine.primitives.logic import equal, where


class _Scaling(Elementwise):
    """It makes a multiple of a root out of a root among its first `factor_count` operands."""

    follows_roots = True
    factor_count: ClassVar[int] = 1

    def of_roots(self, roots: Sequence[Any], *operands: Array) -> Array:
        if self.factor_count == 2 and all(roots) and roots[0].is_multiple_of(roots[1]):
            return smooth_at_zero(self, operands, roots[0].tangent_times(roots[1]))
        (result,) = next(filter(None, roots)).trace.by_jvp_rule(self, operands)
        for k, root in enumerate(roots[: self.factor_count]):
            if root:
                result.root = root.scaled(lambda x, k=k: self(*operands[:k], x, *operands[k + 1 :]))
        return result


class Add(Elementwise):
    ufunc, arity, kinds = np.add, 2, "iufc"
    exact_kinds = "biufc"

    def identity(self, dtype: np.dtype) -> Any:
        return 0

    def term(self, position: int, tangent: Array, result: Array, *primals: Any) -> Array:
        return tangent

    def transpose(self, cotangent: Array, x: Any, y: Any) -> Sequence[Array | None]:
        return for_operand(cotangent, x), for_operand(cotangent, y)

    def emit(self, x: Any, y: Any) -> Any:
        return x + y


class CompensatedAdd(Add):
    """Adds pairs of a sum and its rounding error, which stand as a complex number's two parts."""

    kinds, exact_kinds = "c", ""

    def emit(self, x: Complex, y: Complex) -> Complex:
        total = x.real + y.real
        from_y = total - x.real  # Knuth's two-sum.
        error = (x.real - (total - from_y)) + (y.real - from_y)
        return Complex(total, x.imag + error + y.imag)


class Subtract(Elementwise):
    ufunc, arity, kinds = np.subtract, 2, "iufc"
    exact_kinds = "biufc"

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        if tangents[0] is None or tangents[1] is None:
            return super().tangent(result, primals, tangents)
        return self(*tangents)

    def term(self, position: int, tangent: Array, result: Array, *primals: Any) -> Array:
        return negative(tangent) if position else tangent

    def transpose(self, cotangent: Array, x: Any, y: Any) -> Sequence[Array | None]:
        second = for_operand(cotangent, y)
        return for_operand(cotangent, x), None if second is None else negative(second)

    def emit(self, x: Any, y: Any) -> Any:
        return x - y


class Negative(_Scaling):
    ufunc, kinds, is_linear = np.negative, "iufc", True
    exact_kinds = "biufc"

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [self(cotangent)]

    def emit(self, x: Any) -> Any:
        return -x


class Multiply(_Scaling):
    ufunc, arity, kinds, factor_count = np.multiply, 2, "iufc", 2
    exact_kinds = "biuf"

    def identity(self, dtype: np.dtype) -> Any:
        return 1

    def term(self, position: int, tangent: Array, result: Array, *primals: Any) -> Array:
        return self(tangent, primals[1 - position])

    def transpose(self, cotangent: Array, x: Any, y: Any) -> Sequence[Array | None]:
        if isinstance(x, Linear) and isinstance(y, Linear):
            raise not_linear(self)
        scaled = self(cotangent, y if isinstance(x, Linear) else x)
        return for_operand(scaled, x), for_operand(scaled, y)

    def simplify(self, producer: Any, x: Array, y: Array) -> Any:
        for factor, other in ((x, y), (y, x)):
            if literal_value(factor) == 1 and not is_complex(factor.dtype):
                return other
        return super().simplify(producer, x, y)

    def emit(self, x: Any, y: Any) -> Any:
        return x * y


class Divide(_Scaling):
    ufunc, arity, domain = np.divide, 2, (0.5, 2.0)
    exact_kinds = "biuf"

    def term(self, position: int, tangent: Array, result: Array, *primals: Any) -> Array:
        divisor = primals[1]
        return tangent * -(result / divisor) if position else self(tangent, divisor)

    def transpose(self, cotangent: Array, x: Any, y: Any) -> Sequence[Array | None]:
        if isinstance(y, Linear):
            raise not_linear(self)
        return for_operand(self(cotangent, y), x), None

    def simplify(self, producer: Any, x: Array, y: Array) -> Any:
        """A power of two has an exact reciprocal, and multiplying is faster."""
        divisor = literal_value(y) if is_floating(y.dtype) else None
        if (
            divisor is not None
            and abs(np.frexp(divisor)[0]) == 0.5
            and 2**-60 < abs(divisor) < 2**60
        ):
            return multiply(x, scalar(1 / divisor, y.dtype))
        return super().simplify(producer, x, y)

    def emit(self, x: Any, y: Any) -> Any:
        return x / y


def _floor_divmod(x: Any, y: Any) -> tuple[Any, Any]:
    """NumPy's `divmod`. For integers a divisor of 0 gives 0, and no division can trap."""
    if is_floating(x.dtype):
        rest = maths.fmod(x, y)
        wraps = ~rest.equals(0) & ((y < 0) ^ (rest < 0))
        ratio = (x - rest) / y - select(wraps, constant(1, x.dtype), 0)
        whole = builtin("floor", ratio)
        whole = select(ratio - whole > 0.5, whole + 1, whole)
        whole = select(ratio.equals(0), builtin("copysign", 0, x / y), whole)
        rest = select(rest.equals(0), builtin("copysign", 0, y), select(wraps, rest + y, rest))
        return select(y.equals(0), x / y, whole), rest
    signed = is_signed(x.dtype)
    trapping = y.equals(0) | y.equals(-1) if signed else y.equals(0)
    divisor = select(trapping, 1, y)
    whole = binary("div" if signed else "udiv", x, divisor)
    rest = x - whole * divisor
    if signed:
        wraps = ~rest.equals(0) & ((rest ^ y) < 0)
        whole, rest = select(wraps, whole - 1, whole), select(wraps, rest + y, rest)
        whole = select(y.equals(-1), -x, whole)
    return select(y.equals(0), 0, whole), rest


class FloorDivide(Piecewise):
    ufunc, arity, kinds, domain = np.floor_divide, 2, "iuf", (-9.0, 9.0)
    exact_kinds = "biuf"

    def emit(self, x: Any, y: Any) -> Any:
        return _floor_divmod(x, y)[0]


class Remainder(Elementwise):
    """The remainder with the sign of the divisor."""

    ufunc, arity, kinds, domain = np.remainder, 2, "iuf", (-9.0, 9.0)
    exact_kinds = "biuf"

    def term(self, position: int, tangent: Array, result: Array, *primals: Any) -> Array:
        return tangent * -floor_divide(*primals) if position else tangent

    def emit(self, x: Any, y: Any) -> Any:
        return _floor_divmod(x, y)[1]


class IntegerPower(Elementwise):
    """A power by repeated squaring. A negative `exponent` needs an inexact operand."""

    exponent: int
    kinds: ClassVar[str] = "iufc"
    follows_roots: ClassVar[bool] = True
    exact_kinds: ClassVar[str] = "biuf"

    def _power(self, x: Any, one: Any) -> Any:
        result, square, bits = None, x, abs(self.exponent)
        while bits:
            if bits & 1:
                result = square if result is None else result * square
            bits >>= 1
            square = square * square if bits else square
        return one if result is None else one / result if self.exponent < 0 else result

    def evaluate(self, x: np.ndarray) -> Any:
        return self._power(x, x.dtype.type(1) if self.exponent else np.ones_like(x))

    def slope(self, position: int, result: Array, x: Array) -> Any:
        n = self.exponent
        return n * integer_power(x, n - 1) if n else None

    def of_roots(self, roots: Sequence[Any], x: Array) -> Array | None:
        (root,), n = roots, self.exponent
        if n < 2:
            return None
        base, tangent = root.trace.separate(x)[0], root.tangent_times(root)
        if n > 2:
            tangent = tangent * (n / 2 * integer_power(base, n - 2))
        if root.scalings:
            return smooth_at_zero(self, [x], tangent)
        return root.trace.join(self(base), tangent)

    def emit(self, x: Any) -> Any:
        return self._power(x, constant(1, x.dtype))

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        uses = [(5, "f64"), (-3, "f64"), (0, "f32"), (3, "i32"), (-2, "c128")]
        return [Sample(cls(n), f"{dtype}[n]", 0.5, 3.0) for n, dtype in uses]


def integer_power(x: Array, exponent: int) -> Array:
    return x if exponent == 1 else IntegerPower(exponent)(x)


NEGATIVE_POWER = Failure(
    ArgumentError,
    "integers cannot be raised to negative integer powers.",
    "Convert the base to a float.",
)


class FixedPower(Elementwise):
    """A real power whose exponent the program spells out, which often allows shorter code."""

    exponent: float
    kinds: ClassVar[str] = "f"

    def evaluate(self, x: np.ndarray) -> Any:
        return np.power(x, np.array(self.exponent, x.dtype))

    def slope(self, position: int, result: Array, x: Array) -> Any:
        y = x.dtype.type(self.exponent)
        return float(y) * FixedPower(float(y - 1))(x) if y else None

    def emit(self, x: Any) -> Any:
        return maths.fixed_power(x, self.exponent)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(y), f"{dtype}[n]", 0.5, 3.0) for y, dtype in [(1.5, "f64"), (0.3, "f32")]
        ]


class Power(Elementwise):
    ufunc, arity, kinds, domain = np.power, 2, "fc", (0.5, 3.0)

    def __call__(self, x: Any, y: Any) -> Array:
        # Decided here and not by the compiler, which may know `y` in only one copy of a value.
        exponent = literal_value(y) if isinstance(y, Constant) else y
        is_real = isinstance(x, Array) and is_floating(x.dtype)
        if is_real and isinstance(exponent, int | float | np.floating) and np.isfinite(exponent):
            return FixedPower(float(exponent))(x).with_weak_type(
                x.weak_type and getattr(y, "weak_type", True)
            )
        return super().__call__(x, y)

    def slope(self, position: int, result: Array, x: Array, y: Array) -> Any:
        if position:
            return result * log(where(equal(x, 0), 1, x))
        # 0**0 is constant in x, although 0**-1 is infinite.
        return y * self(where(equal(x, 0) & equal(y, 0), 1, x), y - 1)

    def emit(self, x: Any, y: Any) -> Any:
        return maths.power(x, y)


class WholePower(Piecewise):
    """An integer to an integer power, which wraps around on overflow."""

    ufunc, arity, kinds, domain = np.power, 2, "iu", (0.0, 6.0)

    @property
    def can_fail(self) -> bool:
        return True

    def evaluate(self, x: np.ndarray, y: np.ndarray) -> Any:
        if (np.broadcast_arrays(x, y)[1] < 0).any():
            raise NEGATIVE_POWER()
        return np.power(x, y)

    def emit(self, x: Any, y: Any) -> Any:
        def step(_: Any, result: Any, square: Any, bits: Any) -> Any:
            return select((bits & 1).equals(1), result * square, result), square * square, bits >> 1

        control.check(y >= 0, NEGATIVE_POWER)
        start = [constant(1, x.dtype), x, y]
        return control.repeat(lambda _, result, square, bits: bits > 0, step, start)[1][0]


class Absolute(Elementwise):
    ufunc, kinds = np.absolute, "iufc"
    exact_kinds = "biuf"

    def result_dtype(self, *dtypes: np.dtype) -> np.dtype:
        return real_dtype(super().result_dtype(*dtypes))

    def term(self, position: int, tangent: Array, result: Array, x: Array) -> Array:
        if is_floating(x.dtype):
            return tangent * where(x >= 0, scalar(1, x.dtype, weak_type=True), -1)
        return through_kink(self.tangent_off_zero(result, [x], [tangent]), result)

    def tangent_off_zero(self, result: Array, primals: Any, tangents: Any) -> Array:
        parts = ([real_part(z), imaginary_part(z)] for z in (*primals, *tangents))
        return length_tangent(result, *parts)

    def is_root(self, x: Array) -> bool:
        return is_complex(x.dtype)  # A real one has the derivatives of one side, to every order.

    def square(self, x: Array) -> Array:
        return real_part(x) ** 2 + imaginary_part(x) ** 2

    def emit(self, x: Any) -> Any:
        return maths.hypot(x.real, x.imag) if isinstance(x, Complex) else abs(x)


class Sign(Piecewise):
    ufunc, kinds = np.sign, "iuf"
    exact_kinds = "biuf"

    def emit(self, x: Any) -> Any:
        sign = convert(x > 0, x.dtype) - convert(x < 0, x.dtype)
        return select(x.is_nan(), x, sign) if is_floating(x.dtype) else sign


class CopySign(Elementwise):
    ufunc, arity, kinds = np.copysign, 2, "f"
    exact_kinds = "biuf"

    def slope(self, position: int, result: Array, x: Array, y: Array) -> Any:
        return None if position else self(1, x) * self(1, y)

    def emit(self, x: Any, y: Any) -> Any:
        return builtin("copysign", x, y)


class _Extremum(Elementwise):
    """NaN wins, and a tie shares the derivative equally."""

    arity, kinds = 2, "biuf"
    exact_kinds = "biuf"

    def term(self, position: int, tangent: Array, result: Array, *primals: Any) -> Array:
        share = where(equal(*primals), scalar(0.5, result.dtype), 1)
        return where(equal(primals[position], result), tangent * share, 0)


class Maximum(_Extremum):
    ufunc = np.maximum

    def identity(self, dtype: np.dtype) -> Any:
        return False if is_bool(dtype) else -np.inf if is_floating(dtype) else np.iinfo(dtype).min

    def emit(self, x: Any, y: Any) -> Any:
        if is_floating(x.dtype):
            return select(x.is_nan(), x, greater(y, x))
        return x | y if is_bool(x.dtype) else greater(x, y)


class Minimum(_Extremum):
    ufunc = np.minimum

    def identity(self, dtype: np.dtype) -> Any:
        return True if is_bool(dtype) else np.inf if is_floating(dtype) else np.iinfo(dtype).max

    def emit(self, x: Any, y: Any) -> Any:
        if is_floating(x.dtype):
            return select(x.is_nan(), x, lesser(y, x))
        return x & y if is_bool(x.dtype) else lesser(x, y)


class _Rounding(Piecewise):
    kinds, domain = "f", (-9.0, 9.0)
    instruction: ClassVar[str]
    exact_kinds: ClassVar[str] = "biuf"

    def emit(self, x: Any) -> Any:
        return builtin(self.instruction, x)


class Floor(_Rounding):
    ufunc, instruction = np.floor, "floor"


class Ceil(_Rounding):
    ufunc, instruction = np.ceil, "ceil"


class Trunc(_Rounding):
    ufunc, instruction = np.trunc, "trunc"


class Rint(_Rounding):
    """The nearest integer; a tie goes to the even one."""

    ufunc, instruction = np.rint, "nearbyint"


add, subtract, negative, multiply, divide = Add(), Subtract(), Negative(), Multiply(), Divide()
floor_divide, remainder, power, whole_power = FloorDivide(), Remainder(), Power(), WholePower()
absolute, sign, copysign, maximum, minimum = Absolute(), Sign(), CopySign(), Maximum(), Minimum()
floor, ceil, trunc, rint = Floor(), Ceil(), Trunc(), Rint()


def rounds(combine: Any, dtype: np.dtype) -> bool:
    """Whether the result of combining many values depends on their order."""
    return is_inexact(dtype) and isinstance(combine, Add | Multiply)


def add_cotangents(a: Array | None, b: Array | None) -> Any:
    """The sum of two values that may be symbolic zeros."""
    return b if a is None else a if b is None else add(a, b)
