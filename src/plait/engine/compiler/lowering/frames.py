"""The values of one program's variables while its code is generated, and their memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from plait.engine import tuning
from plait.engine.compiler.analysis.placement import consumers
from plait.engine.ir import (
    INDEX,
    ArrayType,
    Atom,
    Dim,
    Equation,
    Literal,
    Program,
    Size,
    Var,
    substitute,
)
from plait.engine.ir.caching import cached_property
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import Scalar, convert, lane_numbers
from plait.engine.kernel.views import Buffer, Slot, View, dense_strides, plain
from plait.engine.primitives.shapes import Reshape, Transpose, inverse_order
from plait.engine.primitives.slices import Concatenate

# As a destination: any heap block, in C order.
OWN_BLOCK: Any = object()
_DEEPEST_PLACE = 8


def borrowed(value: Any) -> Any:
    """`value` for a sub-program, which may neither overwrite nor free it."""
    return value.with_buffer(Buffer()) if isinstance(value, View) else value


def lent(view: View) -> View:
    """`view` for a sub-program that may overwrite it, but not free it."""
    return view.with_buffer(Buffer(writable=True))


def fills_its_block(value: Any) -> bool:
    return isinstance(value, View) and not value.partial and value.starts_its_block


def as_whole_block(value: Any) -> Any:
    """For an array that changes its size: the start of a block will do for all of it."""
    is_start = isinstance(value, View) and value.starts_its_block
    return value.with_buffer(value.buffer) if is_start else value


def take_blocks(values: Sequence[Any], dtypes: Sequence[np.dtype]) -> list[Slot]:
    """A slot of its own for each value, whose block holds it in C order."""
    buffers: dict[Buffer, None] = {}
    for value, dtype in zip(values, dtypes, strict=True):
        if not fills_its_block(value) or value.buffer in buffers:
            value = memory.duplicate(memory.in_memory(value, dtype), on_heap=True)
        buffers[value.buffer] = None
    slots: Any = [buffer.slot for buffer in buffers]
    for buffer in buffers:
        buffer.slot = None
    return slots


def deliver(homes: Sequence[View], values: Sequence[Any], others: list[Any]) -> None:
    """Copy each value to its home. Those of `others` that this would overwrite are moved first."""
    pending = [*values, *others]
    held: dict[Buffer, list[int]] = defaultdict(list)
    for k, value in enumerate(pending):
        if isinstance(value, View):
            held[value.buffer].append(k)
    for k, home in enumerate(homes):
        if isinstance(pending[k], View) and home.coincides_with(pending[k]):
            continue
        for later in held.pop(home.buffer, ()):
            if later >= k:
                pending[later] = memory.duplicate(pending[later])
        if isinstance(pending[k], View):
            current.module.note("copy", f"{home.dtype}{memory.describe(home.shape)}")
        memory.copy(home, pending[k])
    others[:] = pending[len(values) :]


@contextmanager
def temporaries() -> Iterator[None]:
    """Free, at the end, the buffers made meanwhile that no variable holds."""
    made = current.module.new_buffers
    mark = len(made)
    yield
    for buffer in made[mark:]:
        buffer.retain()
        buffer.release()
    del made[mark:]


class Stored(NamedTuple):
    """Where a small array waits until it is needed in registers: `start` elements past `base`."""

    base: Scalar
    start: int

    def view(self, type: ArrayType) -> View:
        lanes = current.module.function.lanes
        offset = self.start * lanes + lane_numbers(lanes)
        strides = dense_strides(type.shape, lanes)
        return View(Buffer(), self.base, type.dtype, type.shape, strides, offset)


class Frame:
    """Small arrays are held in registers and others as views, whose buffers count their holders.

    `destinations` gives, for each output, memory that it may be computed into, or `OWN_BLOCK`.
    """

    def __init__(self, program: Program, destinations: Sequence[Any] = ()) -> None:
        self.program = program
        self.destinations: dict[Any, Any] = dict(enumerate(destinations))
        self.values: dict[Var, Any] = {}
        self.unchanging: dict[Atom, View] = {}  # Memory that holds a small array for good.
        self._delivered: dict[Any, View] = {}
        self.placed: dict[Var, View] = {}  # Results that parts have been written into already.
        self._promised: set[Var] = set()
        self._depth = 0

    def bind(self, var: Var, value: Any) -> None:
        """Small arrays are loaded late and stored early, so that few are in registers at once."""
        if not var.type.is_small:
            self.values[var] = memory.in_memory(value, var.type.dtype)
            self.values[var].buffer.retain()
            return
        if isinstance(value, View) and not value.buffer.writable and var.type.key != ((), INDEX):
            self.unchanging[var], self.values[var] = value, None
            return
        self.values[var] = memory.in_registers(value)
        equation, k = consumers(self.program).get(var, (None, None))
        if equation is None and isinstance(home := self.destinations.get(k), View):
            if not (isinstance(value, View) and home.coincides_with(value)):
                memory.copy(home, self.values[var])
            self._delivered[k] = home

    def hold(self, view: View) -> None:
        """Keep memory that belongs to no variable until the frame is closed."""
        view.buffer.retain()
        self.values[Var(ArrayType((), view.dtype))] = view

    def drop(self, var: Var) -> None:
        if isinstance(value := self.values.pop(var), View):
            value.buffer.release()

    def close(self) -> None:
        for var in list(self.values):
            self.drop(var)

    def read(self, atom: Atom) -> Any:
        if not isinstance(atom, Literal):
            value = self.values[atom]
            if value is None:
                value = self.values[atom] = memory.in_registers(self.unchanging[atom])
            return (
                memory.in_registers(value.view(atom.type)) if isinstance(value, Stored) else value
            )
        if atom.type.is_small:
            return memory.constants(atom.value)
        return borrowed(current.module.passed_constants.get(atom) or memory.table(atom.value))

    def outputs(self) -> list[Any]:
        return [self._delivered.get(k) or self.read(x) for k, x in enumerate(self.program.outputs)]

    def size(self, dim: Dim) -> Any:
        return plain(substitute(dim, lambda var: self.values[var][()]))

    def shape(self, dims: Sequence[Dim]) -> tuple[Any, ...]:
        return tuple(map(self.size, dims))

    def knows_shape(self, var: Var) -> bool:
        return all(size in self.values for size in var.type.variables)

    def allocate(self, var: Var, accept: Any = None) -> View:
        """Memory for `var`: if possible, where it would otherwise be copied to later."""
        place = self._place(var)
        if place is not None and (accept is None or accept(place)):
            return place
        return self._empty(var.type)

    def _empty(self, type: ArrayType, on_heap: bool = False) -> View:
        for dim in type.shape:
            if isinstance(dim, Size) and dim != Size.of(dim.variables[0]):  # It may have wrapped.
                rough = substitute(dim, lambda var: convert(self.values[var][()], np.float64))
                control.check(abs(rough) < memory.LARGEST_ALLOCATION, memory.NO_MEMORY, -1)
        return memory.empty(self.shape(type.shape), type.dtype, on_heap)

    def is_free_to_place(self, var: Var) -> bool:
        """Whether any block will do for `var`, which is then not copied to another place."""
        for _ in range(_DEEPEST_PLACE):
            if var not in consumers(self.program):
                return True
            equation, k = consumers(self.program)[var]
            if equation is None:
                return not isinstance(self.destinations.get(k), View)
            if not isinstance(equation.operation, Reshape):
                break
            var = equation.results[0]
        return False

    def _place(self, var: Var) -> View | None:
        # A chain of updates in place can be long, so it is followed without recursion.
        while True:
            if var in self._promised or var not in consumers(self.program):
                return None
            self._promised.add(var)
            equation, k = consumers(self.program)[var]
            if equation is None or not (equation.operation.updates_in_place and k == 0):
                break
            var = equation.results[0]
        if equation is not None:
            self._depth += 1
            place = self._place_in(equation, k) if self._depth < _DEEPEST_PLACE else None
            self._depth -= 1
            return place
        destination = self.destinations.get(k)
        if destination is not OWN_BLOCK:
            return destination
        if not self.knows_shape(var):
            return None
        return self._empty(var.type, on_heap=True)

    def _place_in(self, equation: Equation, k: int) -> View | None:
        operation, result = equation.operation, equation.results[0]
        if not all(var in self.values for x in equation.operands for var in x.type.variables):
            return None
        if isinstance(operation, Transpose | Reshape):
            place = self._place(result)
            if place is None:
                return None
            if isinstance(operation, Transpose):
                return place.transpose(inverse_order(operation.order))
            shape = self.shape(equation.operands[0].type.shape)
            return place.restride(shape, dense_strides(shape)) if place.is_dense else None
        if result not in self.placed:
            self.placed[result] = self.allocate(result)
            self.placed[result].buffer.retain()
        if not isinstance(operation, Concatenate):
            return operation.view_of(self, self.placed[result])
        spans = operation.spans([self.shape(x.type.shape) for x in equation.operands])
        return self.placed[result].along(operation.axis, *spans[k])

    def _other_views(self, var: Var) -> list[Var]:
        buffer = self.values[var].buffer
        return [
            other
            for other, value in self.values.items()
            if other is not var and isinstance(value, View) and value.buffer is buffer
        ]

    def is_hardly_shared(self, var: Any) -> bool:
        """Whether moving the other views out of its memory would cost little."""
        others = self._other_views(var) if self.values[var].buffer.users > 1 else []
        return 8 * sum(other.type.estimated_size for other in others) <= var.type.estimated_size

    def may_overwrite(self, var: Any) -> bool:
        """Whether nothing else needs the memory of a dying variable. Smaller views move out."""
        view = self.values[var]
        if var.type.is_small or not view.buffer.writable:
            return False
        if view.repeats_elements or view.may_overlap:
            return False
        if view.buffer.users == 1:
            return True
        others = self._other_views(var)
        smaller = all(self.values[other].partial for other in others) and not view.partial
        if not smaller or len(others) + 1 < view.buffer.users:
            return False
        for other in others:
            moved = memory.duplicate(self.values[other])
            self.drop(other)
            self.bind(other, moved)
        return True


LowerProgram = Callable[[Program, Sequence[Any], Sequence[Any]], Frame]


class Context:
    """What a `lower` rule may ask about its equation; `docs/architecture.md` lists the members."""

    def __init__(self, frame: Frame, equation: Equation, dying: Sequence[Var]) -> None:
        self.frame, self.equation, self.dying = frame, equation, dying
        self.operand_types = [x.type for x in equation.operands]
        self.result_types = [x.type for x in equation.results]
        self.size, self.shape = frame.size, frame.shape

    def value(self, k: int) -> Any:
        return self.frame.read(self.equation.operands[k])

    def operand(self, k: int) -> View:
        held = self.frame.unchanging.get(self.equation.operands[k])
        return held or memory.in_memory(self.value(k), self.operand_types[k].dtype)

    def registers(self, k: int) -> np.ndarray:
        return memory.in_registers(self.value(k))

    def new_result(self, k: int = 0, accept: Any = None) -> View:
        return self.frame.allocate(self.equation.results[k], accept)

    def placed_result(self) -> View | None:
        """The result's memory, if operands have been computed straight into it."""
        return self.frame.placed.get(self.equation.results[0])

    def owns(self, k: int) -> bool:
        operand = self.equation.operands[k]
        return operand in self._last_uses and self.frame.may_overwrite(operand)

    def can_reuse(self, k: int, result: int) -> bool:
        """Whether `result` may overwrite operand `k`, and gains by that. Other views move out."""
        operand, frame = self.equation.operands[k], self.frame
        if operand not in self._last_uses or operand.type.is_small:
            return False
        view = self.value(k)
        is_lent = view.buffer.slot is None and view.buffer.scratch is None
        is_large = operand.type.estimated_size >= tuning.SMALLEST_WORTH_REARRANGING
        if not (view.is_dense and (is_lent or (is_large and fills_its_block(view)))):
            return False
        if any(getattr(x, "buffer", None) is view.buffer for x in frame.destinations.values()):
            return False  # It is promised to an output.
        is_free = frame.is_free_to_place(self.equation.results[result])
        return is_free and frame.is_hardly_shared(operand) and self.owns(k)

    @cached_property
    def _last_uses(self) -> set[Atom]:
        counts = Counter(self.equation.operands)
        return {var for var in self.dying if counts[var] == 1}

    def claim(self, k: int, result: int | None = None) -> View:
        """Operand `k` as memory to overwrite. A copy goes where `result` is wanted."""
        if self.owns(k):
            return self.value(k)
        type = self.operand_types[k]
        if result is None and k == 0 and self.equation.operation.updates_in_place:
            result = 0
        if result is not None and self.result_types[result] == type:
            copy = self.new_result(result)
        else:
            copy = memory.empty(self.shape(type.shape), type.dtype)
        if isinstance(value := self.value(k), View):
            kind = "fill" if value.repeats_elements else "copy"
            current.module.note(kind, f"{type.dtype}{memory.describe(copy.shape)}")
        memory.copy(copy, value)
        return copy
