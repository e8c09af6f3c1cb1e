"""Generated code for one gate on one block of amplitudes.

The lanes of a block's vectors are qubits that the gate does not mix, or different states of a
batch. So no kernel moves data between lanes, and one serves every choice of wires.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from plait.engine.kernel import control
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import Complex, Scalar, constant, lift, select
from plait.engine.kernel.views import View
from plait.quantum._simulator.planes import (
    Planes,
    add_product,
    count_bits,
    either,
    extract_bits,
    sum_of_lanes,
    zero,
)
from plait.quantum._simulator.rows import DENSE, DIAGONAL, EXCHANGE, FLIPS, NOTHING


class Row:
    """A row of the table, in registers."""

    def __init__(self, table: View, index: Any) -> None:
        self.columns = [table[index, column] for column in range(table.shape[1])]
        self.form, self.arity, self.offset, self.fixed, self.value = self.columns[:FLIPS]
        self.flips = self.columns[FLIPS:]

    @property
    def entry_count(self) -> Scalar:
        count = 1 << select(self.form.equals(DIAGONAL), self.arity, 2 * self.arity)
        return select(self.form.equals(NOTHING), 0, count)


class Frame(NamedTuple):
    """How a block of `size` elements lies in the state.

    From bit `shift` on, the bits of an index into the block stand for the state's `bits`. `rest`
    holds the state's other bits, for each lane; it is `None` if no gate looks at those.
    """

    bits: Any
    size: Any
    shift: Any = 0
    rest: Scalar | None = None

    def local(self, mask: Any) -> Scalar:
        packed = mask if self.bits is None else extract_bits(mask, self.bits)
        return packed << self.shift if isinstance(self.shift, Scalar) else packed


def _member(flips: Sequence[Any], number: Any) -> Any:
    """Which bits tell element `number` of a group from its first."""
    if isinstance(number, int):
        return reduce(lambda a, b: a ^ b, [f for k, f in enumerate(flips) if number >> k & 1], 0)
    return reduce(lambda a, b: a ^ b, [f * (number >> k & 1) for k, f in enumerate(flips)])


class _Groups:
    """The groups of a row that start where the state's bits are `value`."""

    def __init__(self, frame: Frame, row: Row, fixed: Scalar, value: Scalar) -> None:
        self.fixed, self.value = fixed, frame.local(value)
        self.count = lift(frame.size) >> count_bits(fixed)
        self.applies: Any = True
        if frame.rest is not None:
            self.applies = ((frame.rest ^ value) & row.fixed & ~frame.bits).equals(0)
            self.count = select(control.any_lane(self.applies), self.count, 0)

    def each(self, step: Callable[..., Any], state: Sequence[Any] = ()) -> list[Any]:
        def advance(_: Scalar, free: Scalar, *values: Any) -> list[Any]:
            return [
                ((free | self.fixed) + 1) & ~self.fixed,
                *(step(free | self.value, *values) or ()),
            ]

        return control.loop(self.count, advance, [0, *state])[1:]


class Kernels:
    """Gates on blocks whose vectors are like those of `spare`, which has room for any group.

    Rows that are not diagonal have an arity up to `widest`, where 3 stands for any. Without
    `unrolled` the code is short, not fast.
    """

    def __init__(self, spare: Planes, widest: int, unrolled: bool) -> None:
        self.spare, self.widest, self.unrolled = spare, widest, unrolled

    def _dispatch(self, row: Row, diagonal: Any, exchange: Any, small: Any, wide: Any) -> None:
        is_dense = row.form.equals(DENSE)
        control.branch(row.form.equals(DIAGONAL), diagonal)
        if exchange is not None:
            control.branch(row.form.equals(EXCHANGE), exchange)
        for arity in range(1, min(self.widest, 2) + 1) if self.unrolled else ():
            control.branch(is_dense & row.arity.equals(arity), partial(small, arity))
        if self.widest > 2 or not self.unrolled:
            control.branch(is_dense & (row.arity > 2) if self.unrolled else is_dense, wide)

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
        fixed, flips = frame.local(row.fixed), [frame.local(flip) for flip in row.flips]
        entries, target = entries.after(row.offset), add_to or state

        def entry(groups: _Groups, place: Any, is_diagonal: Any) -> Complex:
            value = entries.get(place)
            one = select(is_diagonal, constant(add_to is None, state.real), 0)
            elsewhere = Complex(one, constant(0, state.real))
            value = Complex(value.real, select(conjugated, -value.imag, value.imag))
            return select(groups.applies, value, elsewhere)

        def element(groups: _Groups, size: Any, r: Any, c: Any) -> Complex:
            is_diagonal = r == c if isinstance(r, int) else r.equals(c)
            return entry(groups, c * size + r if transposed else r * size + c, is_diagonal)

        def so_far(index: Scalar) -> Complex | None:
            return None if add_to is None else add_to.get(index)

        def scale(number: Scalar) -> None:
            groups = _Groups(frame, row, fixed, row.value ^ _member(row.flips, number))
            factor = entry(groups, number, True)
            groups.each(lambda i: target.set(i, add_product(so_far(i), factor, state.get(i))))

        def exchange() -> None:
            groups = _Groups(frame, row, fixed, row.value)

            def step(i: Scalar) -> None:
                low, high = state.get(i), state.get(i ^ flips[0])
                state.set(i, select(groups.applies, high, low))
                state.set(i ^ flips[0], select(groups.applies, low, high))

            groups.each(step)

        def small(arity: int) -> None:
            groups, numbers = _Groups(frame, row, fixed, row.value), range(2**arity)
            matrix = [[element(groups, 2**arity, r, c) for c in numbers] for r in numbers]

            def step(first: Scalar) -> None:
                places = [first ^ _member(flips, number) for number in numbers]
                old, new = [state.get(i) for i in places], [so_far(i) for i in places]
                for c in numbers:
                    new = [add_product(new[r], matrix[r][c], old[c]) for r in numbers]
                for i, value in zip(places, new, strict=True):
                    target.set(i, value)  # type: ignore[arg-type]

            groups.each(step)

        def wide() -> None:
            groups, size = _Groups(frame, row, fixed, row.value), 1 << row.arity

            def step(first: Scalar) -> None:
                def write(r: Scalar) -> None:
                    def add(c: Scalar, total: Complex) -> list[Complex]:
                        return [add_product(total, element(groups, size, r, c), self.spare.get(c))]

                    i = first ^ _member(flips, r)
                    target.set(i, control.loop(size, add, [so_far(i) or self._zero()])[0])

                self.spare.fill(size, lambda c: state.get(first ^ _member(flips, c)))
                control.loop(size, write)

            groups.each(step)

        def diagonal() -> None:
            control.loop(1 << row.arity, scale)

        self._dispatch(row, diagonal, None if add_to else exchange, small, wide)

    def _zero(self) -> Complex:
        nothing = zero(self.spare.real, self.spare.lanes)
        return Complex(nothing, nothing)

    def correlate(
        self, frame: Frame, row: Row, after: Planes, before: Planes, totals: Planes
    ) -> None:
        """Add the cotangent of the row's entries to `totals`, from that of its result, `after`."""
        fixed, flips = frame.local(row.fixed), [frame.local(flip) for flip in row.flips]

        def tile(groups: _Groups, lefts: Sequence[Any], rights: Sequence[Any], place: Any) -> None:
            def step(first: Scalar, *sums: Complex) -> list[Complex]:
                left = [after.get(first ^ member) for member in lefts]
                right = [before.get(first ^ member) for member in rights]
                pairs = [(a, b) for a in left for b in right]
                return [add_product(s, *pair) for s, pair in zip(sums, pairs, strict=True)]

            for k, total in enumerate(groups.each(step, [self._zero()] * len(lefts) * len(rights))):
                total = select(groups.applies, total, self._zero())
                total = sum_of_lanes(total) if totals.lanes == 1 else total
                totals.set(place + k, totals.get(place + k) + total)

        def diagonal() -> None:
            def one(number: Scalar) -> None:
                value = row.value ^ _member(row.flips, number)
                tile(_Groups(frame, row, fixed, value), [0], [0], number)

            control.loop(1 << row.arity, one)

        def small(arity: int) -> None:
            groups, size = _Groups(frame, row, fixed, row.value), 2**arity
            height = 2 if arity == 1 or current.module.target.vector_registers >= 32 else 1
            rights = [_member(flips, c) for c in range(size)]

            def strip(k: Scalar) -> None:
                lefts = [_member(flips[:arity], k * height + r) for r in range(height)]
                tile(groups, lefts, rights, k * (height * size))

            control.loop(size // height, strip)

        def wide() -> None:
            groups = _Groups(frame, row, fixed, row.value)

            def one(k: Scalar) -> None:
                column = k & ((1 << row.arity) - 1)
                tile(groups, [_member(flips, k >> row.arity)], [_member(flips, column)], k)

            control.loop(row.entry_count, one)

        self._dispatch(row, diagonal, None, small, wide)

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
