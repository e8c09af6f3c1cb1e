"""Derivatives at the kink of a length, which is a root of a sum of squares.

There the first derivative is zero by convention. The chain rule would make the second zero too,
which is wrong for `cos(norm(x))`. So the root keeps its infinite slope, as a pole that the zeros of
`x` absorb. A second derivative puts a direction in the place of `x`, and is NaN unless that is zero
too, as it is for the distance of a point from itself.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.core.array import Array, scalar
from plait.engine.core.primitive import Linear, Sample, not_linear
from plait.engine.ir.kinds import is_complex, is_floating
from plait.engine.kernel.scalars import constant, select
from plait.engine.primitives.conversions import imaginary_part, real_part
from plait.engine.primitives.elementwise import Elementwise, for_operand
from plait.engine.primitives.logic import equal, where

_PLAIN, _POLE, _ABSORBING = "plain", "pole", "absorbing"


class PoleProduct(Elementwise):
    """A product in which a factor may be a pole, that is, not finite.

    An absorbing factor turns a pole into 0 if it is zero, and else into NaN. A plain one passes it
    on. `roles` are those of both factors and of the result, and transposition exchanges them.
    """

    roles: tuple[str, ...]
    kinds: ClassVar[str] = "f"
    exact_kinds: ClassVar[str] = "biuf"

    def _formula(self, x: Any, y: Any, choose: Any, number: Any) -> Any:
        if self.roles[2] == _POLE:
            return x * y
        pole, other = (x, y) if self.roles[0] == _POLE else (y, x)
        if _ABSORBING not in self.roles[:2]:
            return choose(abs(pole) >= math.inf, number(math.inf), x * y)
        # What is too small to count in a sum of squares is as good as zero.
        is_zero = abs(other) < math.sqrt(np.finfo(x.dtype).tiny)
        return choose(abs(pole) < math.inf, x * y, choose(is_zero, number(0), number(math.nan)))

    def evaluate(self, x: np.ndarray, y: np.ndarray) -> Any:
        product = x * y
        if self.roles[2] == _POLE or np.isfinite(product).all():
            return product
        return self._formula(x, y, np.where, x.dtype.type)

    def emit(self, x: Any, y: Any) -> Any:
        return self._formula(x, y, select, lambda value: constant(value, x.dtype))

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        if primals[0] is primals[1] and tangents[0] is tangents[1] and self == absorbing_product:
            return 2 * self(tangents[0], primals[1])
        return super().tangent(result, primals, tangents)

    def term(self, position: int, tangent: Array, result: Array, x: Array, y: Array) -> Array:
        return self(x, tangent) if position else self(tangent, y)

    def transpose(self, cotangent: Array, x: Any, y: Any) -> Sequence[Array | None]:
        first, second, result = self.roles
        if not isinstance(x, Linear):
            return None, for_operand(PoleProduct((first, result, second))(x, cotangent), y)
        if isinstance(y, Linear):
            raise not_linear(self)
        return for_operand(PoleProduct((result, second, first))(cotangent, y), x), None

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(absorbing_product, "f32[n] f32[n]"), Sample(_by_pole, "f64[n,2] f64[]")]


# Its own factors hold no pole, but they absorb one in its cotangent.
absorbing_product = PoleProduct((_ABSORBING, _ABSORBING, _POLE))
_by_pole = PoleProduct((_ABSORBING, _POLE, _PLAIN))


def squared_size(x: Array) -> Array:
    """`abs(x)**2`, as a term of the sum under a length's root."""
    if is_complex(x.dtype):
        return squared_size(real_part(x)) + squared_size(imaginary_part(x))
    return absorbing_product(x, x) if is_floating(x.dtype) else x * x


def through_kink(tangent: Array, length: Array) -> Array:
    """A tangent that comes from `absorbing_product`s, with a pole where `length` is zero."""
    one = scalar(1, length.dtype, weak_type=True)
    return _by_pole(tangent, where(equal(length, 0), math.inf, one))


def nonzero(length: Array) -> Array:
    """A divisor that stands for `length`."""
    return where(equal(length, 0), 1, length)


def length_tangent(length: Array, parts: Sequence[Array], tangents: Sequence[Any]) -> Array:
    """The tangent of the `length` of the vector with these real `parts`, if it is not zero."""
    divisor = nonzero(length)
    first, *rest = (
        absorbing_product(tangent, part / divisor)
        for part, tangent in zip(parts, tangents, strict=True)
        if tangent is not None
    )
    return sum(rest, first)


def smooth_at_zero(primitive: Elementwise, operands: Sequence[Any], tangent: Array) -> Array:
    """`primitive` of multiples of one root, with `tangent` where that is zero.

    Elsewhere the chain rule serves, as the square might overflow.
    """
    root, trace = operands[0].root, operands[0].owner
    (usual,) = trace.by_jvp_rule(primitive, [x.root.off_zero() for x in operands])
    value = primitive(*(trace.separate(x)[0] for x in operands))
    return trace.join(value, where(equal(root.value, 0), tangent, usual.tangent))


class Even(Elementwise):
    """A function whose `even_series` gives its Taylor coefficients of `x**2` and `x**4`."""

    follows_roots: ClassVar[bool] = True

    def even_series(self) -> tuple[float, float] | None:
        """`None` if it is not even after all."""
        raise NotImplementedError

    def of_roots(self, roots: Sequence[Any], x: Any) -> Array | None:
        if (series := self.even_series()) is None:
            return None
        # The odd power stands for the remainder: the derivatives that need it become NaN.
        slope = series[0] + 2 * series[1] * x.primal**2 + x.primal**3
        return smooth_at_zero(self, [x], x.root.tangent_times(x.root) * slope)
