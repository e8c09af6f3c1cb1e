"""Smooth functions of roots, such as `norm(x)**2` and `cos(norm(x))`.

A root has a kink at zero, where the chain rule cannot give the higher derivatives of such a
function. Its square has none, so there the function takes its tangent from that of the square.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from plait.engine.base.state import using
from plait.engine.core.array import Array

Scaling = Callable[[Array], Array]
_MOST_SCALINGS = 4


class Root(NamedTuple):
    """Says of a value of a `Differentiation` that it is a root, or a multiple of one.

    `primitive` made the root's `value` from `operands`. It has the rules `square`, a formula that
    is smooth at zero, and `tangent_off_zero`, which is finite there but need not be right.
    """

    trace: Any
    primitive: Any
    operands: Sequence[Array]
    value: Array
    scalings: tuple[Scaling, ...] = ()

    def is_multiple_of(self, other: Root) -> bool:
        same_operands = all(map(operator.is_, self.operands, other.operands))
        return same_operands and self.primitive == other.primitive

    def scaled(self, scaling: Scaling) -> Root | None:
        if len(self.scalings) == _MOST_SCALINGS:
            return None
        return self._replace(scalings=(*self.scalings, scaling))

    def _apply(self, scalings: Sequence[Scaling], x: Array) -> Array:
        with using(self.trace):
            return reduce(lambda y, scale: scale(y), scalings, x)

    def tangent_times(self, other: Root) -> Array:
        """The tangent of its product with a multiple of the same root, by way of the square."""
        with using(self.trace):
            square = self.primitive.square(*self.operands)
        return self.trace.separate(self._apply(self.scalings + other.scalings, square))[1]

    def off_zero(self) -> Array:
        """The multiple, with tangents, at each level, that only hold where the root is not zero."""
        primals, tangents = zip(*map(self.trace.separate, self.operands), strict=True)
        with using(self.trace.parent):
            outer = getattr(self.value, "root", None)
            value = outer.off_zero() if outer else self.value
            tangent = self.primitive.tangent_off_zero(value, primals, tangents)
            return self._apply(self.scalings, self.trace.join(value, tangent))
