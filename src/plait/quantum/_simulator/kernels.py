"""Generated code for one gate on one block of amplitudes.

The lanes of a block's vectors are qubits that the gate does not mix, or different states of a
batch. So no kernel moves data between lanes, and one serves every choice of wires.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from plait.engine.ir import INDEX
from plait.engine.kernel import control
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import Complex, Scalar, constant, convert, lift, select
from plait.engine.kernel.views import View
from plait.quantum._simulator.planes import (
    Planes,
    add_product,
    count_bits,
    either,
    extract_bits,
    lowest_bit,
    sum_of_lanes,
    zero,
)
from plait.quantum._simulator.rows import DENSE, DIAGONAL, EXCHANGE, NOTHING


class Row:
    """A row of the table, in registers."""

    def __init__(self, table: View, index: Any) -> None:
        self.columns = [table[index, column] for column in range(table.shape[1])]
        self.form, self.arity, self.offset, self.fixed, self.value, self.parity, *self.flips = (
            self.columns
        )

    @property
    def matrix_size(self) -> Scalar:
        return 1 << select(self.form.equals(DIAGONAL), self.arity, 2 * self.arity)

    @property
    def entry_count(self) -> Scalar:
        count = self.matrix_size << convert(self.parity > 0, INDEX)
        return select(self.form.equals(NOTHING), 0, count)

    @property
    def mixed(self) -> Scalar:
        """The bits that differ between amplitudes which it combines."""
        return select(self.form.equals(DIAGONAL), 0, reduce(lambda a, b: a | b, self.flips))

    @property
    def touched(self) -> Scalar:
        return self.fixed | self.parity | self.flips[0]


class Frame(NamedTuple):
    """How a block of `size` elements lies in the state.

    From bit `shift` on, the bits of an index into the block stand for the state's `bits`. `rest`
    holds the state's other bits, for each lane; it is `None` if no gate looks at those.

    In a stage with Pauli words, a bit of the index may toggle further bits of the state. Together,
    the lowest `k + 1` bits of the index toggle `steps[k]`.
    """

    bits: Any
    size: Any
    shift: Any = 0
    rest: Scalar | None = None
    steps: View | None = None

    def local(self, mask: Any) -> Scalar:
        packed = mask if self.bits is None else extract_bits(mask, self.bits)
        return packed << self.shift if isinstance(self.shift, Scalar) else packed

    def local_parity(self, mask: Scalar) -> Scalar:
        """The bits of an index that change the parity of the state's bits `mask`."""
        if (steps := self.steps) is None:
            return self.local(mask)

        def add(k: Scalar, found: Scalar) -> list[Scalar]:
            return [found | (count_bits(steps[k] & mask) & 1) << k]

        (running,) = control.loop(select(mask > 0, count_bits(self.bits), 0), add, [0])
        return (running ^ running << 1) & (self.size - 1)


def _member(flips: Sequence[Any], number: Any) -> Any:
    """Which bits tell element `number` of a group from its first."""
    if isinstance(number, int):
        return reduce(lambda a, b: a ^ b, [f for k, f in enumerate(flips) if number >> k & 1], 0)
    return reduce(lambda a, b: a ^ b, [f * (number >> k & 1) for k, f in enumerate(flips)])


class _Groups:
    """The groups of a row that start where the state's bits are `value`."""

    def __init__(self, frame: Frame, row: Row, fixed: Scalar, value: Scalar) -> None:
        self.frame, self.row, self.fixed, self.value = frame, row, fixed, frame.local(value)
        self.count = lift(frame.size) >> count_bits(fixed)
        self.applies: Any = True
        self.is_odd: Any = None  # For each lane, whether the row's second matrix acts.
        self._first = lambda free: free | self.value
        if frame.rest is not None:
            self.applies = ((frame.rest ^ value) & row.fixed & ~frame.bits).equals(0)
            self.count = select(control.any_lane(self.applies), self.count, 0)

    def each(self, step: Callable[..., Any], state: Sequence[Any] = ()) -> list[Any]:
        def advance(_: Scalar, free: Scalar, *values: Any) -> list[Any]:
            following = ((free | self.fixed) + 1) & ~self.fixed
            return [following, *(step(self._first(free), *values) or ())]

        return control.loop(self.count, advance, [0, *state])[1:]

    def each_parity(self, visit: Callable[[_Groups], None]) -> None:
        """Split them into at most two sets, in each of which a lane keeps to one matrix.

        One bit of the index is then no longer free: it keeps the parity as it is.
        """
        mask, rest = self.frame.local_parity(self.row.parity), self.frame.rest
        dependent = lowest_bit(mask & ~self.fixed)
        halved = convert(dependent > 0, INDEX)
        others = count_bits(mask & self.value)
        others = others if rest is None else others + count_bits(rest & self.row.parity)

        def half(which: Scalar) -> None:
            part = copy.copy(self)
            part.fixed, part.count = self.fixed | dependent, self.count >> halved
            part.is_odd = (others + which) & 1 > 0
            part._first = lambda free: (
                free | self.value | dependent & -((count_bits(free & mask) + which) & 1)
            )
            visit(part)

        control.loop(1 + halved, half)


class Kernels:
    """Gates on blocks whose vectors are like those of `spare`, which has room for any group.

    Rows that are not diagonal have an arity up to `widest`, where 3 stands for any. Without
    `unrolled` the code is short, not fast. With `has_words` a row may have a parity; if its arity
    is above 1, `widest` must be 3.
    """

    def __init__(self, spare: Planes, widest: int, unrolled: bool, has_words: bool) -> None:
        self.spare, self.widest, self.unrolled, self.has_words = spare, widest, unrolled, has_words

    def _dispatch(
        self, frame: Frame, row: Row, diagonal: Any, exchange: Any, small: Any, wide: Any
    ) -> None:
        """Call the function that suits the row, with the groups that it is to work on."""
        fixed = frame.local(row.fixed)

        def on_groups(visit: Any, value: Any = row.value, by_parity: bool = self.has_words) -> None:
            groups = _Groups(frame, row, fixed, value)
            groups.each_parity(visit) if by_parity else visit(groups)

        def diagonal_entry(number: Scalar) -> None:
            on_groups(partial(diagonal, number), row.value ^ _member(row.flips, number))

        is_dense = row.form.equals(DENSE)
        control.branch(
            row.form.equals(DIAGONAL), lambda: control.loop(1 << row.arity, diagonal_entry)
        )
        if exchange is not None:
            control.branch(row.form.equals(EXCHANGE), lambda: on_groups(exchange, by_parity=False))
        for arity in range(1, min(self.widest, 2) + 1) if self.unrolled else ():
            suits = row.arity.equals(arity) & (row.parity.equals(0) if arity > 1 else True)
            by_parity = self.has_words and arity == 1
            run = partial(on_groups, partial(small, arity), by_parity=by_parity)
            control.branch(is_dense & suits, run)
            is_dense = is_dense & ~suits
        if self.widest > 2 or not self.unrolled:
            control.branch(is_dense, lambda: on_groups(wide))

    def apply(
        self,
        frame: Frame,
        row: Row,
        entries: Planes,
        state: Planes,
        *,
        transposed: bool = False,
        conjugated: Any = False,
        add_to: Planes | None = None,
    ) -> None:
        """Multiply `state` by the row's matrix, in place or by adding the product to `add_to`."""
        flips = [frame.local(flip) for flip in row.flips]
        entries, target = entries.after(row.offset), add_to or state

        def entry(groups: _Groups, place: Any, is_diagonal: Any) -> Complex:
            value = entries.get(place)
            if groups.is_odd is not None:
                second = entries.get(place + (row.entry_count - row.matrix_size))
                value = select(groups.is_odd, second, value)
            one = select(is_diagonal, constant(add_to is None, state.real), 0)
            elsewhere = Complex(one, constant(0, state.real))
            value = Complex(value.real, select(conjugated, -value.imag, value.imag))
            return select(groups.applies, value, elsewhere)

        def element(groups: _Groups, size: Any, r: Any, c: Any) -> Complex:
            is_diagonal = r == c if isinstance(r, int) else r.equals(c)
            return entry(groups, c * size + r if transposed else r * size + c, is_diagonal)

        def so_far(index: Scalar) -> Complex | None:
            return None if add_to is None else add_to.get(index)

        def scale(number: Scalar, groups: _Groups) -> None:
            factor = entry(groups, number, True)
            groups.each(lambda i: target.set(i, add_product(so_far(i), factor, state.get(i))))

        def exchange(groups: _Groups) -> None:
            def step(i: Scalar) -> None:
                low, high = state.get(i), state.get(i ^ flips[0])
                state.set(i, select(groups.applies, high, low))
                state.set(i ^ flips[0], select(groups.applies, low, high))

            groups.each(step)

        def small(arity: int, groups: _Groups) -> None:
            numbers = range(2**arity)
            matrix = [[element(groups, 2**arity, r, c) for c in numbers] for r in numbers]

            def step(first: Scalar) -> None:
                places = [first ^ _member(flips, number) for number in numbers]
                old, new = [state.get(i) for i in places], [so_far(i) for i in places]
                for c in numbers:
                    new = [add_product(new[r], matrix[r][c], old[c]) for r in numbers]
                for i, value in zip(places, new, strict=True):
                    target.set(i, value)  # type: ignore[arg-type]

            groups.each(step)

        def wide(groups: _Groups) -> None:
            size = 1 << row.arity

            def step(first: Scalar) -> None:
                def write(r: Scalar) -> None:
                    def add(c: Scalar, total: Complex) -> list[Complex]:
                        return [add_product(total, element(groups, size, r, c), self.spare.get(c))]

                    i = first ^ _member(flips, r)
                    target.set(i, control.loop(size, add, [so_far(i) or self._zero()])[0])

                self.spare.fill(size, lambda c: state.get(first ^ _member(flips, c)))
                control.loop(size, write)

            groups.each(step)

        self._dispatch(frame, row, scale, None if add_to else exchange, small, wide)

    def _zero(self) -> Complex:
        nothing = zero(self.spare.real, self.spare.lanes)
        return Complex(nothing, nothing)

    def correlate(
        self, frame: Frame, row: Row, after: Planes, before: Planes, totals: Planes
    ) -> None:
        """Add the cotangent of the row's entries to `totals`, from that of its result, `after`."""
        flips = [frame.local(flip) for flip in row.flips]

        def tile(groups: _Groups, lefts: Sequence[Any], rights: Sequence[Any], place: Any) -> None:
            def step(first: Scalar, *sums: Complex) -> list[Complex]:
                left = [after.get(first ^ member) for member in lefts]
                right = [before.get(first ^ member) for member in rights]
                pairs = [(a, b) for a in left for b in right]
                return [add_product(s, *pair) for s, pair in zip(sums, pairs, strict=True)]

            sums = groups.each(step, [self._zero()] * len(lefts) * len(rights))

            def add(counts: Any, target: Planes) -> None:
                for k, total in enumerate(sums):
                    total = select(counts, total, self._zero())
                    total = sum_of_lanes(total) if totals.lanes == 1 else total
                    target.set(place + k, target.get(place + k) + total)

            def add_to_matrix(which: Scalar) -> None:
                is_its_own = groups.is_odd ^ which.equals(0)
                add(is_its_own & groups.applies, totals.after(which * row.matrix_size))

            if groups.is_odd is None:
                add(groups.applies, totals)
            else:
                control.loop(1 + convert(row.parity > 0, INDEX), add_to_matrix)

        def diagonal(number: Scalar, groups: _Groups) -> None:
            tile(groups, [0], [0], number)

        def small(arity: int, groups: _Groups) -> None:
            size = 2**arity
            height = 2 if arity == 1 or current.module.target.vector_registers >= 32 else 1
            rights = [_member(flips, c) for c in range(size)]

            def strip(k: Scalar) -> None:
                lefts = [_member(flips[:arity], k * height + r) for r in range(height)]
                tile(groups, lefts, rights, k * (height * size))

            control.loop(size // height, strip)

        def wide(groups: _Groups) -> None:
            def one(k: Scalar) -> None:
                column = k & ((1 << row.arity) - 1)
                tile(groups, [_member(flips, k >> row.arity)], [_member(flips, column)], k)

            control.loop(row.matrix_size, one)

        self._dispatch(frame, row, diagonal, None, small, wide)

    def apply_with_tangent(
        self, frame: Frame, row: Row, entries: Sequence[Planes], states: Sequence[Planes]
    ) -> None:
        """The product rule, for pairs of a value and its tangent."""

        def half(which: Scalar) -> None:
            """The tangent first, and then the value, in one copy of the code."""
            self.apply(frame, row, entries[0], either(which, states[::-1]))
            term = partial(self.apply, frame, row, entries[1], states[0], add_to=states[1])
            control.branch(which < 1, term)

        control.loop(2, half)
