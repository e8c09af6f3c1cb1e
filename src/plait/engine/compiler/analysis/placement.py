"""Where results should be written, so that they need not be copied there afterwards."""

from __future__ import annotations

from typing import Any

from plait.engine.compiler.analysis.nests import Nest
from plait.engine.control.cond import Cond
from plait.engine.core.sizes import Cast
from plait.engine.ir import Atom, Equation, Program
from plait.engine.primitives.shapes import Reshape, Transpose
from plait.engine.primitives.slices import Concatenate, Slice, UpdateSlice


def _overwrites_most(equation: Equation) -> bool:
    """Whether it is an update that is better computed into a new array, beside the old border."""
    operation = equation.operation
    return isinstance(operation, UpdateSlice) and operation.covers_most(equation.operands[0].type)


def _updates_first(equation: Equation) -> bool:
    """Whether its result is its first operand with some changes, of the same size."""
    in_place = equation.operation.updates_in_place
    return in_place and equation.operands[0].type == equation.results[0].type


def _keep_updates_out_of_joins(program: Program, found: dict[Atom, Any]) -> None:
    """An array is not computed into a join if it is updated on the way there.

    The join holds that memory, so the update would work on a copy. Copying that back would then
    change the old array under its views.
    """
    joined: set[Atom] = set()
    for equation in reversed(program.equations):
        is_join = isinstance(equation.operation, Concatenate) or _overwrites_most(equation)
        if is_join or not joined.isdisjoint(equation.results):
            parts = {x for x in equation.operands if x in found and found[x][0] is equation}
            if is_join or not equation.operation.updates_in_place:
                joined |= parts
            elif parts:
                del found[equation.operands[0]]


def consumers(program: Program) -> dict[Atom, tuple[Equation | None, int]]:
    """For a value that ends up as (part of) another: the equation and operand, or the output."""
    if consumers not in program.derived:
        found: dict[Atom, tuple[Equation | None, int]] = {}
        for equation, dying in zip(program.equations, program.dying, strict=True):
            operation = equation.operation
            positions: Any = ()
            if isinstance(operation, Transpose | Reshape | Concatenate):
                positions = range(len(equation.operands))
            elif _overwrites_most(equation):
                positions = [1]
            elif _updates_first(equation) and equation.operands[0] in dying:
                positions = [0]
            for k in (
                positions if equation.results and not equation.results[0].type.is_small else ()
            ):
                found[equation.operands[k]] = equation, k
        found.update({atom: (None, k) for k, atom in enumerate(program.outputs)})
        _keep_updates_out_of_joins(program, found)
        program.derived[consumers] = found
    return program.derived[consumers]


def _updated_operand(equation: Equation, position: int) -> Atom | None:
    """The operand whose memory result `position` is meant to take over."""
    operation = equation.operation
    if isinstance(operation, Nest):
        k = position - operation.size_count
        stays = 0 <= k < operation.carried and stays_in_place(operation, k)
        return equation.operands[operation.captured + k] if stays else None
    if isinstance(operation, Cond):
        origin = shared_origin(operation, position)
        return None if origin is None else equation.operands[1 + origin]
    if _overwrites_most(equation):
        return None
    return equation.operands[0] if position == 0 and _updates_first(equation) else None


def _origin(program: Program, output: int) -> int | None:
    """The input that an output is, after any updates in place.

    They may be made through transpositions that cancel, as `vmap` puts them around a scatter.
    """
    if _origin not in program.derived:
        # For a value: the number of an input, and which of that input's axes its own are.
        origins: dict[Any, tuple[int, list[int]]] = {
            var: (k, [*range(var.type.ndim)]) for k, var in enumerate(program.inputs)
        }
        for equation in program.equations:
            if isinstance(equation.operation, Transpose) and equation.operands[0] in origins:
                k, axes = origins[equation.operands[0]]
                origins[equation.results[0]] = k, [axes[a] for a in equation.operation.order]
            for k, var in enumerate(equation.results):
                if not var.type.is_small and (old := _updated_operand(equation, k)) in origins:
                    origins[var] = origins[old]
        program.derived[_origin] = {
            x: k for x, (k, axes) in origins.items() if axes == sorted(axes)
        }
    return program.derived[_origin].get(program.outputs[output])


def stays_in_place(nest: Nest, k: int) -> bool:
    """Whether carry `k` is only updated in place, and so can keep its memory throughout."""
    if any(axis.result == k for axis in nest.sized):
        return False
    return nest.folds[k] is not None or _origin(nest.body, k) == nest.captured + 1 + k


def shortens_an_input(cond: Cond, output: int) -> bool:
    """Whether each branch gives an input of run-time size, or a part of it, perhaps updated."""

    def is_cut(branch: Program) -> bool:
        atom, has_new_size = branch.outputs[output], False
        for equation in reversed(branch.equations):
            if atom in equation.results:
                resizes = isinstance(equation.operation, Cast | Slice)
                if not (resizes or _updates_first(equation)):
                    return False
                atom, has_new_size = equation.operands[0], has_new_size or resizes
        return has_new_size and bool(atom.type.variables)

    return all(map(is_cut, cond.branches))


def shared_origin(cond: Cond, output: int) -> int | None:
    origins = {_origin(branch, output) for branch in cond.branches}
    return origins.pop() if len(origins) == 1 else None
