"""The carries of any number of steps, brought back last to first from a few checkpoints.

The forward loop cannot know how long it will run. It chooses what to keep by the levels of Wang,
Moin and Iaccarino, "Minimal repetition dynamic checkpointing algorithm for unsteady adjoint
calculation" (2009). The backward loop knows each distance, and fills the gaps by the binomial
schedule of Griewank and Walther, "Algorithm 799: revolve" (2000). Either way, c checkpoints reverse
about binomial(c + r, r) steps if each step may run r more times.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.base.lists import cut
from plait.engine.control.cond import either
from plait.engine.control.loops.staging import loop, with_holders, with_sizes
from plait.engine.control.region import SizedAxis
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.primitive import Linear
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import mark_nonnegative
from plait.engine.ir import INDEX, ArrayType, Dim
from plait.engine.ir.prune import needed_equations
from plait.engine.primitives.arithmetic import maximum, minimum
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.indexing import Scatter, gather
from plait.engine.primitives.logic import where
from plait.engine.primitives.shapes import reshape, zeros
from plait.engine.primitives.slices import Concatenate, Slice, UpdateSlice


def _extended(x: Array, axis: int, count: Dim) -> Array:
    shape = (*x.type.shape[:axis], count, *x.type.shape[axis + 1 :])
    return Concatenate(axis)(x, zeros(x.type.with_shape(shape)))


def _widened(x: Array, axis: int, least: Dim) -> Array:
    lacking = least - x.type.shape[axis]
    return either(size_array(lacking) > 0, lambda: _extended(x, axis, lacking), lambda: x)


def _with_row(array: Array, slot: Array, x: Array) -> Array:
    if array.type.row() == x.type:
        return Scatter()(array, x, slot)
    window = (mark_nonnegative(slot), *[0] * x.ndim), (1, *x.type.shape), (1,) * array.ndim
    return UpdateSlice(*window)(array, reshape(x, window[1]))


def _best(rank: Callable[..., Array], *columns: Array) -> tuple[Array, Array]:
    """The highest `rank` of a slot's entries in `columns`, and that slot. A rank of -1 is none.

    One plain loop is far less to compile than kernels for a maximum and its place.
    """

    def step(slot: Array, best: list[Array], entries: list[Array]) -> Any:
        own = rank(*entries)
        return [maximum(own, best[0]), where(own > best[0], slot, best[1])], (), ()

    initial = [size_array(-1), size_array(0)]
    highest, slot = loop(step, columns[0].type.shape[0], initial, columns).carries
    return highest, slot


def turn_of(primitive: Any, index: Array) -> Array:
    """How many steps run before the one with `index`. It is its own inverse."""
    return size_array(primitive.length - 1) - index if primitive.reverse else index


class Table(NamedTuple):
    """Slot `k` has the carries of the step with turn `turns[k]`, in row `k` of the `arrays`.

    A carry that changes its size is padded.
    """

    turns: Array
    arrays: list[Array]

    def written(self, slot: Array, turn: Array, carries: Sequence[Array]) -> Table:
        arrays = [_with_row(a, slot, x) for a, x in zip(self.arrays, carries, strict=True)]
        return Table(_with_row(self.turns, slot, turn), arrays)

    def latest(self, goal: Array) -> tuple[Array, Array]:
        """The turn and the slot of the last checkpoint up to `goal`."""
        return _best(lambda turn: where(turn <= goal, turn, -1), self.turns)

    def free(self, goal: Array) -> tuple[Array, Array]:
        """How many checkpoints lie past `goal`, and the slot of one."""

        def step(slot: Array, found: list[Array], entries: list[Array]) -> Any:
            is_free = entries[0] > goal
            return [found[0] + converted(is_free, INDEX), where(is_free, slot, found[1])], (), ()

        count, slot = loop(
            step, self.turns.type.shape[0], [size_array(0)] * 2, [self.turns]
        ).carries
        return count, slot

    def read(self, slot: Array, sized: Sequence[SizedAxis]) -> list[Array]:
        padded = [gather(array, slot) for array in self.arrays]
        types = with_sizes(sized, padded, lambda holder: mark_nonnegative(padded[holder]))
        return [
            x if x.type == type else Slice((0,) * x.ndim, type.shape, (1,) * x.ndim)(x)
            for x, type in zip(padded, types, strict=True)
        ]


class Filling:
    """The carries by which a forward loop keeps checkpoints of some others, its `state`.

    They are the turn and level of the last promotion, each slot's level, and the `Table`. That
    grows a slot at a time, so a short run takes little memory.
    """

    def __init__(self, state: Sequence[Array], sized: Sequence[SizedAxis], allowance: int) -> None:
        self.allowance = allowance
        columns = [zeros(ArrayType((0,), INDEX))] * 2 + [zeros(x.type.stacked(0)) for x in state]
        self._empty = [size_array(0), size_array(0), *columns]
        self._widths = [[1 + axis for c, axis, _ in sized if c == k] for k in range(len(state))]

    def initial(self, first: int) -> tuple[list[Array], list[SizedAxis]]:
        """The carries, and their axes that grow, if the loop has `first` others before them."""
        free = [[], [], [0], [0], *([0, *axes] for axes in self._widths)]
        return with_holders(self._empty, free, first)

    def table(self, carries: Sequence[Array]) -> Table:
        turns, *arrays = carries[-1 - len(self._widths) :]
        return Table(turns, arrays)

    def _wide_enough(self, arrays: Sequence[Array], state: Sequence[Array]) -> list[Array]:
        widened = []
        for array, x, axes in zip(arrays, state, self._widths, strict=True):
            for axis in axes:
                array = _widened(array, axis, x.type.shape[axis - 1])
            widened.append(array)
        return widened

    def _capacity(self, arrays: Sequence[Array]) -> Array:
        each = size_array(sum(x.type.row().size * x.dtype.itemsize for x in arrays))
        most = minimum(self.allowance // maximum(each, 1), tuning.MOST_CHECKPOINTS)
        return maximum(most, tuning.FEWEST_CHECKPOINTS)

    def after(self, carries: Sequence[Array], turn: Array, state: Sequence[Array]) -> list[Array]:
        """`state` gets level 0 and a new slot, or else that of the latest spare checkpoint.

        Without one it is promoted: it replaces the latest of all, at the level above that one's.
        Earlier checkpoints of a lower level are spare from then on, except the first step's.
        """
        holders, own = cut(carries, len(carries) - len(self._empty))
        promoted, promoted_level, levels, turns, *arrays = own
        arrays, count = self._wide_enough(arrays, state), size_array(turns.type.shape[0])

        def rank(other: Array, level: Array) -> Array:
            is_spare = (other > 0) & (other < promoted) & (level < promoted_level)
            return where(is_spare, turn + other, other)

        highest, slot = _best(rank, turns, conform(levels, turns.type.shape))
        has_room = count < self._capacity(arrays)
        added = mark_nonnegative(converted(has_room, INDEX))
        levels, turns, *arrays = (_extended(x, 0, added) for x in (levels, turns, *arrays))
        slot, is_promoted = where(has_room, count, slot), ~has_room & (highest < turn)
        level = where(is_promoted, gather(levels, slot) + 1, 0)
        turns, arrays = Table(turns, arrays).written(slot, turn, state)
        latest = where(is_promoted, turn, promoted), where(is_promoted, level, promoted_level)
        return [*holders, *latest, _with_row(levels, slot, level), turns, *arrays]


def binomial_distance(steps: Array, checkpoints: Array) -> Array:
    """How far from the first of `steps` steps the second of so many `checkpoints` belongs.

    With c checkpoints and r repetitions, `reach` is binomial(c + r, r).
    """

    def one_more(r: Array, current: list[Array], _: Any) -> Any:
        _, _, reach = current
        further = reach * (checkpoints + r + 1) // (r + 1)
        return [further < steps, reach, further], (), ()

    outcome = loop(one_more, None, [steps > 1, size_array(0), size_array(1)])
    fewer, repetitions = outcome.carries[1], size_array(outcome.length)
    with_one_less = fewer * checkpoints // maximum(checkpoints + repetitions - 1, 1)
    return minimum(fewer, steps - with_one_less)


class Recalling:
    """The known carries of a linear loop whose first carries are a `Table`, and then its state.

    It has the interface of `Rewinding`. The backward loop carries the table.
    """

    rows: Sequence[Array] = ()

    def __init__(self, primitive: Any, operands: Sequence[Any]) -> None:
        self.primitive, self.operands = primitive, operands
        carries, count = primitive.operand_parts(operands)[1], primitive.recalled // 2
        self.places, self.final = range(primitive.recalled), carries[: 1 + count]
        self._inner = primitive.replace(reverse=False)
        self._state = self.places[1 + count :]
        self._sized = primitive.sized_for(carries[1 + count :], self._state)

    def _next_state(self, turn: Array, state: Sequence[Array]) -> list[Array]:
        primitive, body, index = self.primitive, self.primitive.body, turn_of(self.primitive, turn)
        captured, _, rows = primitive.operand_parts(self.operands)
        shared, (counter,), carries, row = cut(body.inputs, len(captured), 1, primitive.carried)
        pairs = [*zip(shared, captured, strict=True), (counter, index)]
        pairs += zip((carries[k] for k in self._state), state, strict=True)
        values = Environment()
        values.values.update(pairs)
        for var, x in zip(row, rows, strict=True):
            if not isinstance(x, Linear):
                values.values[var] = gather(x, index)
        ends = [body.outputs[k] for k in self._state]
        values.run(needed_equations(body.equations, ends, keep_checks=False, keep_effects=False)[0])
        return list(map(values.read, ends))

    def _advanced(self, start: Array, distance: Array, state: list[Array]) -> list[Array]:
        def step(i: Array, current: list[Array], _: Any) -> Any:
            return self._next_state(start + i, current), (), ()

        staged = self._inner.restaged(step, mark_nonnegative(distance), state, (), self._state)
        return staged.run(state).carries

    def before(self, index: Array, carries: Sequence[Array], _: Any) -> tuple[list, list]:
        """The backward loop's next carries, and the known ones at the start of step `index`.

        New checkpoints lead up to that step. The last one that is free takes its own carries.
        """
        goal = turn_of(self.primitive, index)

        def one_more(_: Array, current: list[Array], __: Any) -> Any:
            _, start, slot, turns, *arrays = current
            table = Table(turns, arrays)
            count, free = table.free(goal)
            distance = binomial_distance(goal - start + 1, count)
            state = self._advanced(start, distance, table.read(slot, self._sized))
            turns, arrays = table.written(free, start + distance, state)
            return [start + distance < goal, start + distance, free, turns, *arrays], (), ()

        start, slot = Table(carries[0], []).latest(goal)
        initial = [start < goal, start, slot, *carries]
        staged = self._inner.restaged(one_more, None, initial, (), ())
        _, _, slot, turns, *arrays = staged.run(initial).carries
        return [turns, *arrays], [turns, *arrays, *Table(turns, arrays).read(slot, self._sized)]
