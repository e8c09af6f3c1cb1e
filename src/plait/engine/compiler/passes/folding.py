"""Computing functions of constants while a program is compiled.

A folded value must have the bits that it would have had at run time. NumPy gives those only for
exact operations. The others, such as `sin` or a long sum, are folded by running their own code.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from plait.engine import tuning
from plait.engine.base.errors import PlaitError
from plait.engine.base.state import blaming, hooks, using
from plait.engine.core.array import Array
from plait.engine.core.primitive import Primitive, apply
from plait.engine.core.traces import EAGER, stage
from plait.engine.ir import ArrayType, Literal, Program, Var
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.reductions import Reduce
from plait.engine.primitives.shapes import Broadcast


def result_types(primitive: Any, operands: Sequence[Array]) -> Sequence[ArrayType]:
    types = primitive.result_type(*[x.type for x in operands])
    return types if primitive.multiple_results else [types]


def _has_code(primitive: Any) -> bool:
    kind = type(primitive)
    if isinstance(primitive, Elementwise):
        return kind.emit is not Elementwise.emit
    return kind.unroll is not Primitive.unroll or kind.lower is not Primitive.lower


@lru_cache(maxsize=64)
def _program_of(primitive: Any, types: tuple[ArrayType, ...]) -> Program:
    with blaming(None):
        return stage(lambda *operands: apply(primitive, operands), types)[0]


def _count_inexact_constants(program: Program) -> int:
    """How many equations would stay if only exact operations were folded."""
    exact: set[Var] = set()
    inexact: set[Var] = set()
    count = 0
    for equation in program.equations:
        operation, operands = equation.operation, equation.operands
        count += sum(map(_count_inexact_constants, operation.subprograms))
        if all(isinstance(x, Literal) or x in exact or x in inexact for x in operands):
            is_exact = inexact.isdisjoint(operands) and operation.is_exact(
                *(x.type for x in operands)
            )
            (exact if is_exact else inexact).update(equation.results)
            count += not is_exact
    return count


class Folder:
    """For passes after the cache key is taken, which does not cover large constants' contents."""

    largest: float = tuning.LARGEST_EMBEDDED

    def __init__(self) -> None:
        # So that a call that is inlined many times folds to one constant, and not to many copies.
        self._folded: dict[Any, Sequence[Array]] = {}

    def _applies(self, primitive: Any, operands: Sequence[Array]) -> bool:
        """Whether it is a function of constants, and makes them no larger."""
        if primitive.size_variables or any(x.contents is None for x in operands):
            return False
        given = max((x.contents.size for x in operands), default=0)
        limit = 0 if isinstance(primitive, Broadcast) else given
        types = result_types(primitive, operands)
        return given <= self.largest and all(t.is_small or t.estimated_size <= limit for t in types)

    def _attempt(self, compute: Any, primitive: Any, operands: Sequence[Array]) -> Any:
        key = primitive, *(Literal(x.contents) for x in operands)
        try:
            if key not in self._folded:
                with using(EAGER):
                    self._folded[key] = compute(primitive, operands)
            return self._folded[key]
        except (PlaitError, IndexError, ValueError, ArithmeticError, MemoryError):
            return None  # It fails at run time, if its branch is taken.

    def exactly(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array] | None:
        """The results, if NumPy can give them."""
        if self._applies(primitive, operands) and primitive.is_exact(*[x.type for x in operands]):
            return self._attempt(EAGER.apply, primitive, operands)
        return None

    def natively(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array] | None:
        """The results of an operation that is not exact, if they are worth compiling for."""
        return None


class FirstFolder(Folder):
    """For the first pass over `program`."""

    largest = float("inf")

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._folds_small = _count_inexact_constants(program) > tuning.MOST_LEFT_UNFOLDED

    def natively(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array] | None:
        if not self._applies(primitive, operands):
            return None
        if not _has_code(primitive):  # Compiled code would call NumPy too.
            return self._attempt(EAGER.apply, primitive, operands)
        is_light = isinstance(primitive, Elementwise | Reduce | Dot)
        if is_light and all(x.type.is_small for x in operands) and not self._folds_small:
            return None
        return self._attempt(_run_alone, primitive, operands)


def _run_alone(primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
    return hooks.run_natively(_program_of(primitive, tuple(x.type for x in operands)), operands)
