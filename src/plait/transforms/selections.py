"""What `where` or indexing drops puts no NaN in a gradient.

The cotangent of `sqrt(x)` in `where(x > 0, sqrt(x), 0)` is zero wherever `x <= 0`, and there its
slope is NaN or infinite. Transposition follows such zeros through elementwise operations, and
replaces the factors that meet them by 1. A zero that arithmetic happens to give is not followed:
its product with infinity could stand for any number.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from plait.core.array import Array
from plait.ir import ArrayType, Equation, Var
from plait.primitives.arithmetic import Divide, Multiply
from plait.primitives.elementwise import Elementwise
from plait.primitives.indexing import Gather, Scatter, gather
from plait.primitives.kinks import PoleProduct
from plait.primitives.logic import Where, where
from plait.primitives.shapes import full
from plait.primitives.slices import Slice, UpdateSlice

# Conditions, each with the value that it has wherever a cotangent is not zero.
Guards = tuple[tuple[Any, bool], ...]
# Only the innermost ones are kept, so that a chain of selections costs in proportion to its length.
_MOST_GUARDS = 3


def _is_harmless(factor: Array, is_divisor: bool) -> bool:
    value = factor.contents
    return value is not None and bool(np.isfinite(value).all() and (not is_divisor or value.all()))


class _Part:
    """The condition that an element is at `indices` or, without any, in a window.

    Most parts guard no factor, so the `mask` is made only on demand.
    """

    def __init__(self, whole: ArrayType, window: Any = None, indices: Sequence[Array] = ()) -> None:
        self.type = ArrayType(whole.shape, np.dtype(bool))
        self._window, self._indices = window, indices

    @property
    def is_static_window(self) -> bool:
        return not self._indices and not UpdateSlice(*self._window).size_variables

    @cached_property
    def mask(self) -> Array:
        if self._indices:
            write: Any = Scatter()
            part = gather.result_type(self.type, *(index.type for index in self._indices))
        else:
            write = UpdateSlice(*self._window)
            part = self.type.with_shape(write.shape)
        return write(full(self.type, False), full(part, True), *self._indices)


def _indexing_guards(operation: Any, x: Any, *rest: Any) -> Guards:
    """For an operation that reads only a part of `x`, or overwrites one."""
    if isinstance(operation, Slice | UpdateSlice) and operation.shape != x.type.shape:
        return ((_Part(x.type, operation.window), isinstance(operation, Slice)),)
    if isinstance(operation, Gather):
        return ((_Part(x.type, indices=rest), True),)
    if isinstance(operation, Scatter) and operation.combine is None:
        return ((_Part(x.type, indices=rest[1:]), False),)
    return ()


class Selections:
    """The guards of each cotangent in a program, whose equations are visited last to first."""

    def __init__(self, outputs: Sequence[Any], read: Callable[[Any], Any]) -> None:
        self._guards: dict[Var, Guards] = {atom: () for atom in outputs if isinstance(atom, Var)}
        self._read = read

    def operands(self, equation: Equation, operation: Any) -> list[Any]:
        """What to transpose `equation` with. Its operands inherit the guards of its result."""
        values = list(map(self._read, equation.operands))
        is_pointwise = isinstance(operation, Elementwise)
        guards = self._guards.get(equation.results[0], ()) if is_pointwise else ()
        for k, (atom, value) in enumerate(zip(equation.operands, values, strict=True)):
            if not isinstance(value, Array):
                own = guards
                if isinstance(operation, Where):
                    own = (*guards, (equation.operands[0], k == 1))[-_MOST_GUARDS:]
                elif k == 0 and not is_pointwise:
                    own = _indexing_guards(operation, *values)
                self._inherit(atom, own)
            elif (
                guards
                and isinstance(operation, Multiply | Divide | PoleProduct)
                and not _is_harmless(value, isinstance(operation, Divide))
            ):
                values[k] = self._guarded(value, guards)
        return values

    def _inherit(self, var: Any, guards: Guards) -> None:
        """A cotangent is a sum over uses, so only the guards that all of them have hold for it."""
        earlier = self._guards.get(var, guards)
        self._guards[var] = tuple(
            guard for guard in guards if guard in earlier and guard[0].type.ndim <= var.type.ndim
        )

    def _guarded(self, factor: Array, guards: Guards) -> Array:
        for condition, is_true in guards:
            if not isinstance(condition, _Part):
                mask = self._read(condition)
            elif factor.ndim or not condition.is_static_window:
                mask = condition.mask
            else:
                continue  # A scalar that is not finite spoils the elements that are kept, too.
            factor = where(mask, *((factor, 1) if is_true else (1, factor)))
        return factor
