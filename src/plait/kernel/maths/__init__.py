"""Elementary functions."""

from __future__ import annotations

from typing import Any

from plait.kernel.scalars import (
    Complex,
    Scalar,
    aligned,
    call_text,
    from_lanes,
    intrinsic,
    lane_of,
    pure,
)


def libm(name: str, *values: Any) -> Scalar:
    """The C library's function, lane by lane."""
    operands = aligned(*values)
    x = operands[0]
    if x.lanes > 1:
        return from_lanes([libm(name, *(lane_of(v, i) for v in operands)) for i in range(x.lanes)])
    symbol = name if x.dtype.itemsize == 8 else f"{name}f"
    return pure(x.dtype, call_text(symbol, x.llvm_type, operands), *operands)


def hypot(x: Scalar, y: Scalar) -> Scalar:
    return libm("hypot", x, y)


def sqrt(x: Any) -> Any:
    return intrinsic("sqrt", x)


def exp(x: Any) -> Any:
    if isinstance(x, Complex):
        return Complex(cos(x.imag), sin(x.imag)) * exp(x.real)
    return libm("exp", x)


def log(x: Any) -> Any:
    if isinstance(x, Complex):
        return Complex(log(hypot(x.real, x.imag)), libm("atan2", x.imag, x.real))
    return libm("log", x)


def sin(x: Any) -> Any:
    return libm("sin", x)


def cos(x: Any) -> Any:
    return libm("cos", x)


def tanh(x: Any) -> Any:
    return libm("tanh", x)


def power(x: Any, y: Any) -> Any:
    return libm("pow", x, y)


def sech_squared(x: Any) -> Any:
    decay = exp(-2 * abs(x))
    return 4 * decay / ((1 + decay) * (1 + decay))


def _from_libm(name: str) -> Any:
    return lambda *values: libm(name, *values)


cbrt, nextafter, exp2, expm1 = map(_from_libm, ["cbrt", "nextafter", "exp2", "expm1"])
log2, log10, log1p, tan = map(_from_libm, ["log2", "log10", "log1p", "tan"])
sinh, cosh, arcsin, arccos = map(_from_libm, ["sinh", "cosh", "asin", "acos"])
arctan, arctan2, arcsinh = map(_from_libm, ["atan", "atan2", "asinh"])
arccosh, arctanh = map(_from_libm, ["acosh", "atanh"])
