"""Masks of the elements that are kept: a boolean array, a scalar for all of them, or `None`.

`None` keeps everything. Masks that are functions of constants, such as those of slices, are worked
out while tracing. Most of them turn out to keep everything, and then cost nothing at run time.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from plait.engine.base.errors import PlaitError
from plait.engine.base.state import using
from plait.engine.core.array import Array, scalar
from plait.engine.core.traces import EAGER, capture_key, definition
from plait.engine.ir import BOOL, Shape
from plait.engine.primitives.arithmetic import maximum, minimum
from plait.engine.primitives.logic import invert
from plait.engine.primitives.shapes import Broadcast, broadcast

Mask: TypeAlias = Array | None

NOTHING, EVERYTHING = scalar(False, BOOL), scalar(True, BOOL)
_LARGEST_CONSTANT_MASK = 1 << 24
# A check may fail, or a window be out of range, in a branch that is not taken.
_FAILURES = (PlaitError, IndexError, ValueError)


def known(x: Array) -> np.ndarray | None:
    """The value of `x`, if it can be had now."""
    if x.type.variables or x.type.estimated_size > _LARGEST_CONSTANT_MASK or not x.is_known():
        return None
    try:
        return x.known_value()
    except _FAILURES:
        return None


def before_broadcast(x: Array) -> Array:
    maker, operands = definition(x)
    return operands[0] if isinstance(maker, Broadcast) and not maker.kept else x


def settled(mask: Array) -> Mask:
    """`mask` in its simplest form."""
    mask = before_broadcast(mask)
    if (value := known(mask)) is None:
        return mask
    return None if value.all() else Array(value) if value.any() else NOTHING


def computed(primitive: Any, *operands: Array) -> Mask:
    """The mask that `primitive` gives."""
    size = primitive.result_type(*[x.type for x in operands]).estimated_size
    if not primitive.size_variables and size <= _LARGEST_CONSTANT_MASK:
        values = [known(x) for x in operands if x.is_known()]
        if len(values) == len(operands) and all(value is not None for value in values):
            with using(EAGER), suppress(*_FAILURES):
                return settled(primitive(*map(Array, values)))
    return settled(primitive(*operands))


def written_out(mask: Mask, shape: Shape) -> Array:
    return broadcast(EVERYTHING if mask is None else mask, shape)


def are_same(a: Mask, b: Mask) -> bool:
    return a is b or (a is not None and b is not None and capture_key(a) == capture_key(b))


def negation(mask: Mask) -> Mask:
    return NOTHING if mask is None else computed(invert, mask)


def both(a: Mask, b: Mask) -> Mask:
    if a is None or b is NOTHING or are_same(a, b):
        return b
    return a if b is None or a is NOTHING else computed(minimum, a, b)


def _is_negation(a: Array, b: Array) -> bool:
    maker, operands = definition(a)
    return maker == invert and are_same(operands[0], b)


def either(a: Mask, b: Mask) -> Mask:
    if a is None or b is None or _is_negation(a, b) or _is_negation(b, a):
        return None
    if a is NOTHING or are_same(a, b):
        return b
    return a if b is NOTHING else computed(maximum, a, b)
