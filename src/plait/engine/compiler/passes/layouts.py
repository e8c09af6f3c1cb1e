"""The order in memory of the arrays that a loop carries or captures.

A loop that takes one column in each step, as `vmap` of a `scan` does, gets its array transposed.
The columns are then contiguous, and fill SIMD lanes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine import tuning
from plait.engine.compiler.analysis.nests import as_nest
from plait.engine.control.loops.loop import Loop
from plait.engine.core.primitive import Primitive
from plait.engine.ir import ArrayType, Atom, Equation, Program, Var
from plait.engine.ir.program import append_equation
from plait.engine.ir.types import estimate, is_small
from plait.engine.kernel import memory
from plait.engine.kernel.views import View
from plait.engine.primitives.indexing import Gather, Scatter
from plait.engine.primitives.shapes import Broadcast, Transpose, inverse_order, without
from plait.engine.primitives.slices import Slice, UpdateSlice

# For each axis of an array: how many elements would be used one at a time if it were the innermost.
# The key `None` counts the elements that are used along with other arrays, in today's order.
_Costs = dict[int | None, int]


class Dense(Primitive):
    """The operand, in C order."""

    takes_halves: ClassVar[bool] = True

    def result_type(self, x: ArrayType) -> ArrayType:
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x

    def lower(self, context: Any, x: View) -> View:
        return memory.dense(x)


def _has_a_choice(x: Atom) -> bool:
    is_large = x.type.estimated_size >= tuning.SMALLEST_WORTH_TRANSPOSING
    return is_large and x.type.ndim > 1 and not x.type.variables


def _known_steps(loop: Loop) -> int:
    """A loop of unknown length may be brief, and a guess could cost a copy for each few columns."""
    return loop.length if isinstance(loop.length, int) else 1


def _assumed_steps(loop: Loop) -> int:
    return tuning.ASSUMED_WHILE_STEPS if loop.length is None else estimate([loop.length])


def _exchanged(loop: Loop) -> set[Var]:
    """The carries that pass their memory to another carry, or get it from one."""
    if (key := (_exchanged, loop.captured, loop.carried)) not in loop.body.derived:
        origins: dict[Atom, Var] = {var: var for var in loop.carry_inputs}
        for equation in loop.body.equations:
            origins |= {new: origins[old] for old, new in _same_memory(equation) if old in origins}
        ends = zip(loop.carry_inputs, loop.body.outputs, strict=False)
        pairs = ({var, origins.get(output, var)} for var, output in ends)
        loop.body.derived[key] = {var for pair in pairs if len(pair) > 1 for var in pair}
    return loop.body.derived[key]


def _costs_of_use(equation: Equation, k: int) -> _Costs:
    """What the equation does with its operand `k`."""
    operation, type = equation.operation, equation.operands[k].type
    if isinstance(operation, Loop):
        if k >= operation.captured + operation.carried:
            return {} if type.row().is_small else {0: type.estimated_size}
        var = operation.body.inputs[k + (k >= operation.captured)]
        each, steps = _costs(operation.body).get(var, {}), _known_steps(operation)
        costs = {axis: count * steps for axis, count in each.items()}
        if var in _exchanged(operation):  # The loop would copy it into C order.
            costs[None] = costs.get(None, 0) + type.estimated_size
        return costs
    if isinstance(operation, Gather | Scatter) and k == 0:
        indices = equation.operands[1 + isinstance(operation, Scatter) :]
        part = (*indices[0].type.shape, *type.shape[len(indices) :])
        if is_small(part):
            return {}
        if indices[0].type.ndim:
            return {None: estimate(part)}
        return dict.fromkeys(range(len(indices)), estimate(part))
    if isinstance(operation, Slice | UpdateSlice) and k == 0:
        if is_small(operation.shape):
            return {}
        if thin := [a for a, extent in enumerate(operation.shape) if extent == 1]:
            return dict.fromkeys(thin, estimate(operation.shape))
        return {None: estimate(operation.shape)}
    return {None: type.estimated_size}


def _same_memory(equation: Equation) -> Iterator[tuple[Atom, Var]]:
    """The operands that results update in place."""
    operation = equation.operation
    if isinstance(operation, Loop):
        carries = operation.operand_parts(equation.operands)[1]
        yield from zip(carries, equation.results[operation.size_count :], strict=False)
    elif operation.updates_in_place:
        yield equation.operands[0], equation.results[0]


def _costs(program: Program) -> dict[Var, _Costs]:
    """For each large input, what the program does with it, also through views and updates."""
    if _costs in program.derived:
        return program.derived[_costs]
    found: dict[Var, _Costs] = defaultdict(lambda: defaultdict(int))
    origins: dict[Atom, tuple[Var, Sequence[int]]] = {
        var: (var, range(var.type.ndim)) for var in program.inputs if _has_a_choice(var)
    }
    for equation in program.equations if origins else ():
        operation = equation.operation
        for k, x in enumerate(equation.operands):
            if x not in origins:
                continue
            origin, axes = origins[x]
            if isinstance(operation, Transpose):
                origins[equation.results[0]] = origin, [axes[a] for a in operation.order]
            elif isinstance(operation, Slice) and 1 not in operation.shape:
                origins[equation.results[0]] = origin, axes
            else:
                for axis, count in _costs_of_use(equation, k).items():
                    found[origin][None if axis is None else axes[axis]] += count
        origins.update({new: origins[old] for old, new in _same_memory(equation) if old in origins})
    program.derived[_costs] = found
    return found


def _better_order(var: Var, loop: Loop, innermost: int, steps: int) -> tuple[int, ...] | None:
    """An order of the axes of `var` whose copy so many `steps` repay, if there is one."""
    costs, shape = _costs(loop.body).get(var, {}), var.type.shape
    long = [
        a for a in reversed(range(len(shape))) if estimate([shape[a]]) >= tuning.TRANSPOSED_TILE
    ]
    best = min(long, key=lambda axis: costs.get(axis, 0), default=innermost)
    gain = costs.get(innermost, 0) - costs.get(best, 0) - costs.get(None, 0)
    is_worth = 2 * gain * steps >= var.type.estimated_size
    return (*without(range(len(shape)), best), best) if is_worth else None


def _transposed(equation: Equation, orders: dict[int, tuple[int, ...]]) -> list[Equation]:
    """The loop, with the operands at these positions in these orders."""
    loop, source = equation.operation, equation.source
    operands, results = list(equation.operands), list(equation.results)
    inputs, outputs = list(loop.body.inputs), list(loop.body.outputs)
    before, prologue, epilogue, after = ([] for _ in range(4))  # type: ignore[var-annotated]

    def source_of(var: Var, order: tuple[int, ...], equations: list[Equation]) -> Var:
        stored = Var(Transpose(order).result_type(var.type))
        equations.append(Equation(Transpose(inverse_order(order)), [stored], [var], source))
        return stored

    for k, order in orders.items():
        view = append_equation(before, Transpose(order), [operands[k]], source)
        operands[k] = append_equation(before, Dense(), [view], source)
        carry = k - loop.captured
        inputs[k + (carry >= 0)] = source_of(inputs[k + (carry >= 0)], order, prologue)
        if carry >= 0:
            outputs[carry] = append_equation(epilogue, Transpose(order), [outputs[carry]], source)
            results[loop.size_count + carry] = source_of(
                results[loop.size_count + carry], order, after
            )
    body = Program(inputs, [*prologue, *loop.body.equations, *epilogue], outputs)
    return [*before, Equation(loop.replace(body=body), operands, results, source), *after]


def _repaying_steps(var: Var, loop: Loop, is_carry: bool, is_in_loop: bool) -> int:
    """How many steps share the cost of one transposition."""
    if is_carry and var in _exchanged(loop):
        return 1  # If its partner has another order, each step transposes it.
    # An outermost loop's carry is filled once anyway, so a wrong guess costs little.
    return _assumed_steps(loop) if is_carry and not is_in_loop else _known_steps(loop)


def _orders(
    equation: Equation, innermost: dict[Atom, int | None], is_in_loop: bool
) -> dict[int, tuple[int, ...]]:
    """The new order of each operand of a loop that is worth transposing, by its position."""
    loop, orders = equation.operation, {}
    for k, x in enumerate(equation.operands[: loop.captured + loop.carried]):
        is_carry, last = k >= loop.captured, x.type.ndim - 1
        var, axis = loop.body.inputs[k + is_carry], last if is_carry else innermost.get(x, last)
        if axis is None or not _has_a_choice(var):
            continue
        order = _better_order(var, loop, axis, _repaying_steps(var, loop, is_carry, is_in_loop))
        # Through a transposition, the compiler would not see that a carry is only a sum.
        if order and not (is_carry and as_nest(loop).folds[k - loop.captured]):
            orders[k] = order
    return orders


def _choose(program: Program, innermost: dict[Atom, int | None], is_in_loop: bool) -> Program:
    """`innermost` gives the contiguous axis of a view, or `None` for a broadcast."""
    if not any(equation.operation.subprograms for equation in program.equations):
        return program
    equations: list[Equation] = []
    for original in program.equations:
        is_loop = isinstance(original.operation, Loop)
        orders = _orders(original, innermost, is_in_loop) if is_loop else None
        for equation in _transposed(original, orders) if orders else [original]:
            operation, operands = equation.operation, equation.operands
            if isinstance(operation, Broadcast):
                innermost[equation.results[0]] = None
            elif isinstance(operation, Transpose | Slice):
                axis = innermost.get(operands[0], operands[0].type.ndim - 1)
                if isinstance(operation, Transpose) and axis is not None:
                    axis = operation.order.index(axis)
                innermost[equation.results[0]] = axis
            given = operands[: operation.captured] if isinstance(operation, Loop) else ()
            inner = {
                body: _choose(
                    body,
                    {v: innermost[x] for v, x in zip(body.inputs, given) if x in innermost},  # noqa: B905
                    is_in_loop or is_loop,
                )
                for body in operation.subprograms
            }
            if any(old is not new for old, new in inner.items()):
                equation = equation.with_operation(operation.map_programs(inner.__getitem__))
            equations.append(equation)
    is_same = equations == list(program.equations)
    return program if is_same else Program(program.inputs, equations, program.outputs)


def choose_layouts(program: Program) -> Program:
    return _choose(program, {}, is_in_loop=False)
