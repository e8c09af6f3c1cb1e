"""Inlining, widening, constant folding, sharing and hoisting, all in one replay of the program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.base.state import blaming, using
from plait.engine.compiler.analysis.guards import trusts_checks
from plait.engine.compiler.passes.folding import FirstFolder, Folder, result_types
from plait.engine.compiler.passes.regular_indices import as_slice
from plait.engine.compiler.passes.widening import widen
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.core.traces import EAGER, Recorded, Recording, Trace, definition
from plait.engine.ir import Program
from plait.engine.ir.prune import prune
from plait.engine.primitives.shapes import full, zeros


class Simplifier(Recording):
    """A recording that writes the cheapest form that it knows of each operation."""

    def __init__(self, parent: Trace, is_loop: bool = False, folder: Folder | None = None) -> None:
        super().__init__(parent, embed=True)
        self.folder = folder or Folder()
        self.is_loop = is_loop
        self.has_checks = False

    def nested_recording(self, embed: bool = False, is_loop: bool = False) -> Recording:
        return Simplifier(self, is_loop, self.folder)

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        if (widened := widen(self, primitive, operands)) is not None:
            return widened
        is_plain = not (primitive.subprograms or primitive.has_effects or primitive.calls_python)
        if is_plain:
            if self.is_loop and self._is_invariant(primitive, operands):
                with using(self.parent) as outer:
                    return outer.apply(primitive, operands)
            known = self.folder.exactly(primitive, operands)
            if known is not None or (known := self._fold_empty(primitive, operands)) is not None:
                return known
        with using(self):
            simpler: Any = as_slice(primitive, operands)
            if simpler is None:
                simpler = primitive.simplify(definition, *operands)
        if simpler is not None:
            return simpler if primitive.multiple_results else [simpler]
        if is_plain and (known := self.folder.natively(primitive, operands)) is not None:
            return known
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

    def _fold_empty(self, primitive: Any, operands: Sequence[Array]) -> Any:
        """Results without elements, and reductions over nothing."""
        if primitive.can_fail or not any(0 in x.type.shape for x in operands):
            return None
        types = result_types(primitive, operands)
        with using(self):
            if all(0 in type.shape for type in types):
                return [zeros(type) for type in types]
            axes = primitive.axes(*[x.type for x in operands])
            if axes is None or axes.fold is None or axes.accumulates:
                return None
            return [full(type, axes.fold.identity(type.dtype)) for type in types]


def simplify(program: Program) -> Program:
    """An equivalent program of first-order primitives, loops and branches."""
    program = prune(program)[0]
    with using(Simplifier(EAGER, folder=FirstFolder(program))) as recording, blaming(None):
        outputs = run(program, recording.new_inputs_like(program.inputs, {}))
        return prune(recording.finish(outputs)[0])[0]
