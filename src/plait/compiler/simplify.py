"""Inlining, constant folding, sharing and hoisting, all in one replay of the program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.core.array import Array
from plait.core.errors import PlaitError
from plait.core.interpreter import run
from plait.core.state import blaming, using
from plait.core.traces import EAGER, Recorded, Recording, Trace, definition
from plait.ir import Program
from plait.ir.prune import prune
from plait.primitives.indexing import Gather, Scatter
from plait.primitives.shapes import Broadcast, full, zeros

# Constants with more elements are passed to the code, not written into it.
LARGEST_EMBEDDED = 256


def trusts_checks(primitive: Any, operands: Sequence[Any]) -> bool:
    """Whether it may be safe only because of a check before it, whose result it does not use."""
    sized = primitive.size_variables or any(x.type.variables for x in operands)
    return bool(sized or primitive.subprograms or isinstance(primitive, Gather | Scatter))


class Simplifier(Recording):
    """A recording that writes the cheapest form that it knows of each operation.

    Compiled code is cached without regard to the contents of large constants, so passes that run
    after the cache key is taken leave them alone: `reads_large` is off.
    """

    def __init__(self, parent: Trace, is_loop: bool = False, reads_large: bool = False) -> None:
        super().__init__(parent, embed=True)
        self.reads_large = reads_large
        self.is_loop = is_loop
        self.has_checks = False

    def nested_recording(self, embed: bool = False, is_loop: bool = False) -> Recording:
        return Simplifier(self, is_loop, self.reads_large)

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        if not (primitive.subprograms or primitive.has_effects or primitive.calls_python):
            if self.is_loop and self._is_invariant(primitive, operands):
                with using(self.parent) as outer:
                    return outer.apply(primitive, operands)
            known = self._fold(primitive, operands) or self._fold_empty(primitive, operands)
            if known is not None:
                return known[0]
        with using(self):
            simpler = primitive.simplify(definition, *operands)
        if simpler is not None:
            return simpler if primitive.multiple_results else [simpler]
        return self.record(primitive, operands)

    def record(self, primitive: Any, operands: Sequence[Array]) -> list[Array]:
        self.has_checks = self.has_checks or primitive.can_fail
        return super().record(primitive, operands)

    def _is_invariant(self, primitive: Any, operands: Sequence[Array]) -> bool:
        """Whether it can run before the loop, even one that takes no step."""
        if primitive.can_fail or (self.has_checks and trusts_checks(primitive, operands)):
            return False
        variables = [x.variable for x in operands if isinstance(x, Recorded)]
        return all(var.scope is not self for var in (*variables, *primitive.size_variables))

    def _result_types(self, primitive: Any, operands: Sequence[Array]) -> Any:
        types = primitive.result_type(*[x.type for x in operands])
        return types if primitive.multiple_results else [types]

    def _fold(self, primitive: Any, operands: Sequence[Array]) -> Any:
        """Compute a function of constants now, unless that makes the constants larger."""
        if primitive.size_variables or any(x.contents is None for x in operands):
            return None
        given = max((x.contents.size for x in operands), default=0)
        if given > LARGEST_EMBEDDED and not self.reads_large:
            return None
        limit = 0 if isinstance(primitive, Broadcast) else given
        if not all(t.is_small or t.size <= limit for t in self._result_types(primitive, operands)):
            return None
        try:
            with using(EAGER):
                return (EAGER.apply(primitive, operands),)
        except (PlaitError, IndexError, ValueError, ArithmeticError):
            return None  # It fails at run time, if its branch is taken.

    def _fold_empty(self, primitive: Any, operands: Sequence[Array]) -> Any:
        """Results without elements, and reductions over nothing."""
        if primitive.can_fail or not any(0 in x.type.shape for x in operands):
            return None
        types = self._result_types(primitive, operands)
        with using(self):
            if all(0 in type.shape for type in types):
                return ([zeros(type) for type in types],)
            axes = primitive.axes(*[x.type for x in operands])
            if axes is None or axes.fold is None or axes.accumulates:
                return None
            return ([full(type, axes.fold.identity(type.dtype)) for type in types],)


def simplify(program: Program) -> Program:
    """An equivalent program of first-order primitives, loops and branches."""
    program = prune(program)[0]
    with using(Simplifier(EAGER, reads_large=True)) as recording, blaming(None):
        outputs = run(program, recording.new_inputs_like(program.inputs, {}))
        return prune(recording.finish(outputs)[0])[0]
