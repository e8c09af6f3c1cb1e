"""Loops as the compiler sees them: with what is known about each carry."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from plait.engine import tuning
from plait.engine.control.cond import Cond
from plait.engine.control.loops.loop import Loop
from plait.engine.ir import Atom, Equation, Program, Var
from plait.engine.primitives.arithmetic import add, maximum, minimum, multiply, rounds, subtract
from plait.engine.primitives.indexing import Scatter
from plait.engine.primitives.slices import Slice, UpdateSlice

_FOLDS = {add: add, subtract: add, multiply: multiply, maximum: maximum, minimum: minimum}


class Nest(Loop):
    """A loop with, for each carry, the operation that steps only fold into it with, or `None`."""

    folds: tuple[Any, ...] = ()
    on_one_thread: bool = False  # For a kernel, although it may have the work for several.

    @property
    def is_independent(self) -> bool:
        """Whether its steps may run in any order, and at once."""
        ordered = self.length is None or self.joined or self.has_effects or self.calls_python
        is_free = not ordered and all(map(self.may_reorder, range(self.carried)))
        return is_free and not _saves_large_steps(self.body)

    def may_reorder(self, k: int) -> bool:
        """Whether the steps may fold into carry `k` in any order."""
        fold = self.folds[k]
        rounding = rounds(fold, self.body.outputs[k].type.dtype)
        return fold is not None and (self.sums_in_any_order or not rounding)


def _saves_large_steps(body: Program) -> bool:
    """Whether reverse mode goes through a loop in it, which takes much memory and all threads."""
    if _saves_large_steps not in body.derived:
        saved = (e.operation.saved for e in body.walk() if isinstance(e.operation, Loop))
        large = (x and x.each >= tuning.STEP_BYTES_FOR_THREADS for x in saved)
        body.derived[_saves_large_steps] = any(large)
    return body.derived[_saves_large_steps]


def as_nest(loop: Loop) -> Nest:
    if isinstance(loop, Nest):
        return loop
    folds = tuple(_carry_fold(loop, k) for k in range(loop.carried))
    return Nest(**dict(zip(loop.fields, loop.parameters, strict=True)), folds=folds)


def _users(program: Program) -> dict[Atom, list[Equation | int]]:
    """For each value, the equations that use it, also as a size, and the outputs that it is."""
    if _users not in program.derived:
        users: dict[Atom, list[Equation | int]] = defaultdict(list)
        for equation in program.equations:
            for var in equation.uses:
                users[var].append(equation)
        for position, atom in enumerate(program.outputs):
            users[atom].append(position)
        program.derived[_users] = users  # Only now, since another thread may be looking.
    return program.derived[_users]


def _carry_fold(loop: Loop, k: int) -> Any:
    if (loop.length is None and k == 0) or any(k in (x.result, x.size) for x in loop.sized):
        return None
    end, folds = _follow(loop.body, loop.body.inputs[loop.captured + 1 + k])
    if end != k or len(folds) != 1:
        return None
    is_product = multiply in folds and loop.body.outputs[k].type.is_inexact
    return None if is_product and loop.sums_in_any_order else folds.pop()


def _follow(program: Program, var: Var) -> tuple[int | None, set[Any]]:
    """The output that `var` becomes if it is only folded into, and the folds on the way."""
    users = _users(program)
    folds: set[Any] = set()
    while True:
        match users[var]:
            case [int(position)]:
                return position, folds
            case [Equation() as user] if var in user.operands:
                following, found = _through(user, var)
            case [Equation() as read, Equation() as write] if _adds_to_part(users, read, write):
                following, found = write.results[0], {add}
            case _:
                following = None
        if following is None or following.type != var.type:
            return None, folds
        var, folds = following, folds | found


def _adds_to_part(users: Any, read: Equation, write: Equation) -> bool:
    """Whether they are `x[window] += ...`, the transpose of a slice."""
    if not (isinstance(read.operation, Slice) and isinstance(write.operation, UpdateSlice)):
        return False
    match users[read.results[0]]:
        case [Equation() as total] if total.operation == add:
            adds = users[total.results[0]] == [write] and write.operands[1] is total.results[0]
            return adds and read.operation.window == write.operation.window
    return False


def _through(equation: Equation, var: Var) -> tuple[Var | None, set[Any]]:
    operation, position = equation.operation, equation.operands.index(var)
    if isinstance(operation, Loop):
        k = position - operation.captured
        if 0 <= k < operation.carried and (fold := _carry_fold(operation, k)):
            return equation.results[operation.size_count + k], {fold}
    elif isinstance(operation, Cond) and position:
        ends, folds = zip(
            *(_follow(branch, branch.inputs[position - 1]) for branch in operation.branches),
            strict=True,
        )
        if len(set(ends)) == 1 and ends[0] is not None:
            return equation.results[ends[0]], set().union(*folds)
    elif isinstance(operation, Scatter):
        if position == 0 and operation.combine and not operation.repeatable:
            return equation.results[0], {operation.combine}
    elif operation in _FOLDS and (position == 0 or operation != subtract):
        return equation.results[0], {_FOLDS[operation]}
    return None, set()
