"""Generated code that plans a run: it fuses neighbouring gates, and sorts the rest into stages.

Planning takes nanoseconds a gate, so it happens at run time. That keeps the code independent of
the circuit, and gives circuits with traced wires or lengths the same speed as fixed ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from plait.engine.ir import INDEX
from plait.engine.kernel import control, memory
from plait.engine.kernel.scalars import Complex, Scalar, constant, convert, greater, lesser, select
from plait.engine.kernel.views import View
from plait.quantum._simulator.kernels import Frame, Kernels, Row
from plait.quantum._simulator.planes import (
    Planes,
    count_bits,
    each_bit,
    highest_bit,
    lowest_bit,
    position_of,
)
from plait.quantum._simulator.rows import DENSE, DIAGONAL

_FUSED_ENTRIES = 16
_LOOK_AHEAD = 1024


def _write(table: View, index: Any, columns: Sequence[Any]) -> None:
    for column, value in enumerate(columns):
        table[index, column] = value


def _filled(count: Any, value: int) -> View:
    view = memory.empty([count], INDEX)
    control.loop(count, lambda i: view.__setitem__(i, value))
    return view


class Fusion:
    """A shorter `table`, in which each run of gates on the same two qubits is one row.

    The matrices of such rows follow the `entry_count` given entries, in a pool of `pool_size`.
    """

    def __init__(self, rows: View, qubits: Any, entry_count: Any) -> None:
        self.rows, self.entry_count, self.length = rows, entry_count, rows.shape[0]
        # Of the row that opens a run; `home` first names that row, and then the fused one.
        self.home, members, dense = (memory.empty([self.length], INDEX) for _ in range(3))
        self._find_runs(qubits, members, dense)
        self.table = memory.empty(rows.shape, INDEX)
        fused = memory.empty([self.length], INDEX)

        def emit(k: Scalar, count: Scalar, size: Scalar) -> list[Any]:
            row, is_fused = Row(rows, k), members[k] > 1
            low, form = lowest_bit(row.fixed), select(dense[k] > 0, DENSE, DIAGONAL)
            merged = [form, count_bits(row.fixed), size, row.fixed, 0, 0, low, row.fixed ^ low]
            merged += [0] * (len(row.columns) - len(merged))
            pairs = zip(merged, row.columns, strict=True)
            _write(self.table, count, [select(is_fused, a, b) for a, b in pairs])
            fused[k] = select(is_fused, count, -1)
            return [
                count + convert(members[k] > 0, INDEX),
                size + select(is_fused, _FUSED_ENTRIES, 0),
            ]

        count, pool_size = control.loop(self.length, emit, [0, entry_count])
        self.count = memory.at_most(count, self.length)
        self.pool_size = memory.at_most(pool_size, entry_count + self.length * _FUSED_ENTRIES)
        openers, self.home = self.home, members
        control.loop(self.length, lambda k: self.home.__setitem__(k, fused[openers[openers[k]]]))

    def _find_runs(self, qubits: Any, members: View, dense: View) -> None:
        rows, opener = self.rows, self.home
        latest = _filled(qubits + 1, -1)

        def visit(k: Scalar) -> None:
            row = Row(rows, k)
            opener[k], members[k], dense[k] = k, 1, convert(~row.form.equals(DIAGONAL), INDEX)
            is_word = row.parity | (row.touched ^ row.fixed) > 0
            is_small = (row.fixed > 0) & (count_bits(row.fixed) <= 2) & ~is_word
            low = lowest_bit(row.fixed)
            ends = [low, select(low.equals(row.fixed), low, row.fixed ^ low)]
            first, second = (latest[select(is_small, position_of(bit), qubits)] for bit in ends)

            def move(source: Scalar, target: Scalar) -> None:
                opener[source], dense[target] = target, dense[target] | dense[source]
                members[target], members[source] = members[target] + members[source], 0

            def absorb(earlier: Scalar) -> None:
                """Gates on one qubit can move up to the next gate that touches it."""
                is_single = count_bits(Row(rows, greater(earlier, 0)).fixed).equals(1)
                control.branch((earlier >= 0) & is_single, lambda: move(earlier, k))

            def open_run() -> None:
                absorb(first)
                absorb(second)
                mark = select(is_small, k, -1)
                each_bit(row.touched, lambda _, bit: latest.__setitem__(position_of(bit), mark))

            control.branch((first >= 0) & first.equals(second), lambda: move(k, first), open_run)

        control.loop(self.length, visit)

    def _members(self, visit: Callable[..., None], reverse: bool = False) -> None:
        """Call `visit(number, frame, row, place)` for each row that is part of a fused one.

        The fused matrix, at `place` in the pool, is a small state that the row acts on.
        """

        def step(i: Scalar) -> None:
            k = self.length - 1 - i if reverse else i

            def member() -> None:
                fused = Row(self.table, self.home[k])
                shift = select(fused.form.equals(DENSE), fused.arity, 0)
                visit(
                    k, Frame(fused.fixed, fused.entry_count, shift), Row(self.rows, k), fused.offset
                )

            control.branch(self.home[k] >= 0, member)

        control.loop(self.length, step)

    def _kernels(self, like: Planes) -> Kernels:
        return Kernels(Planes.empty(4, like.real, 1), 2, unrolled=False, has_words=False)

    def pool(self, entries: Planes, diagonal: int) -> Planes:
        """`entries`, and then a multiple of the identity for each fused row."""
        pool = Planes.empty(self.pool_size, entries.real, 1)
        pool.fill(self.entry_count, entries.get)

        def start(k: Scalar) -> None:
            row = Row(self.table, k)

            def element(i: Scalar) -> Complex:
                is_one = row.form.equals(DIAGONAL) | (i >> row.arity).equals(
                    i & (1 << row.arity) - 1
                )
                one, nothing = constant(diagonal, pool.real), constant(0, pool.real)
                return Complex(select(is_one, one, nothing), nothing)

            count = select(row.offset >= self.entry_count, _FUSED_ENTRIES, 0)
            pool.after(row.offset).fill(count, element)

        control.loop(self.count, start)
        return pool

    def multiply(self, entries: Planes, keep_factors: bool = False) -> tuple[Planes, Any]:
        """The pool and, for `distribute`, the product of what comes before each row."""
        pool, kernels = self.pool(entries, 1), self._kernels(entries)
        before = Planes.empty(self.length * _FUSED_ENTRIES, pool.real, 1) if keep_factors else None

        def visit(k: Scalar, frame: Frame, row: Row, place: Scalar) -> None:
            if before is not None:
                before.after(k * _FUSED_ENTRIES).fill(frame.size, pool.after(place).get)
            kernels.apply(frame, row, pool, pool.after(place))

        self._members(visit)
        return pool, before

    def multiply_with_tangents(self, entries: Planes, slopes: Planes) -> list[Planes]:
        pools, kernels = [self.pool(entries, 1), self.pool(slopes, 0)], self._kernels(entries)

        def visit(_: Scalar, frame: Frame, row: Row, place: Scalar) -> None:
            kernels.apply_with_tangent(frame, row, pools, [pool.after(place) for pool in pools])

        self._members(visit)
        return pools

    def distribute(self, pool: Planes, before: Planes, totals: Planes) -> None:
        """Pass the cotangents of fused matrices, among `totals`, on to their factors."""
        kernels = self._kernels(pool)

        def visit(k: Scalar, frame: Frame, row: Row, place: Scalar) -> None:
            later, earlier = totals.after(place), before.after(k * _FUSED_ENTRIES)
            kernels.correlate(frame, row, later, earlier, totals.after(row.offset))
            kernels.apply(frame, row, pool, later, transposed=True)

        self._members(visit, reverse=True)


class _Draft(NamedTuple):
    """A stage that is being filled. Its rows end at `end`, and have `size` entries."""

    end: Any
    size: Any
    bits: Any
    held_mixed: Any  # The bits that rows which must wait mix,
    held: Any  # and those that they touch at all.
    tested: Any  # The bits that its rows need to have a value.
    long_flips: Any  # The bits of the flips that it has put into its `_Span`.


class _Span:
    """The flips of a stage that has Pauli words, as a basis in reduced echelon form.

    A long flip takes one bit of a block's index, as a short one does. That is its pivot, the
    highest bit that earlier flips do not explain. The rest is the pivot's tail.
    """

    def __init__(self, qubits: Any) -> None:
        self.qubits, self.tails = qubits, memory.empty([qubits], INDEX)

    def clear(self) -> None:
        control.loop(self.qubits, lambda k: self.tails.__setitem__(k, 0))

    def remainder(self, flip: Scalar, pivots: Scalar) -> Scalar:
        """The part of `flip` that the basis cannot make."""

        def remove(_: Scalar, bit: Scalar, rest: Scalar) -> list[Scalar]:
            return [rest ^ self.tails[position_of(bit)]]

        return each_bit(flip & pivots, remove, [flip])[0] & ~pivots

    def add(self, remainder: Scalar, pivots: Scalar) -> list[Scalar]:
        """Extend the basis, and return the pivots."""
        pivot = highest_bit(remainder)

        def eliminate(_: Scalar, bit: Scalar) -> None:
            tail = self.tails[position_of(bit)]
            self.tails[position_of(bit)] = tail ^ select(tail & pivot > 0, remainder, 0)

        each_bit(pivots, eliminate)
        self.tails[position_of(pivot)] = remainder ^ pivot
        return [pivots | pivot]

    def write_steps(self, pivots: Scalar, steps: View) -> None:
        """As `Frame` describes them."""

        def write(k: Scalar, bit: Scalar, total: Scalar) -> list[Scalar]:
            steps[k] = total = total ^ bit ^ (self.tails[position_of(bit)] & ~pivots)
            return [total]

        (steps[count_bits(pivots)],) = each_bit(pivots, write, [0])  # It leads back to the start.


class Stages:
    """The first `count` rows in another order, cut into stages.

    The gates of a stage mix only the amplitudes of a block, whose index has `block_qubits` `bits`.
    So a block can stay in the cache for all of them. A row may move before another if neither
    mixes a bit that the other touches. A stage has at most `most_rows` rows and `most_entries`
    entries; `places` says where each row's are among those. `reached` holds the bits that a stage
    or any before it mixes. If a state has several blocks, each stage has the `steps` of a `Frame`.
    """

    def __init__(
        self,
        rows: View,
        count: Any,
        qubits: Any,
        block_qubits: Any,
        limits: Sequence[Any],
        in_blocks: bool,
    ) -> None:
        (most_rows, self._most_entries), length = limits, rows.shape[0]
        self.table, self.places = memory.empty(rows.shape, INDEX), memory.empty([length], INDEX)
        self.starts, self.bits, self.reached, self.sizes = (
            memory.empty([length + 1], INDEX) for _ in range(4)
        )
        self._rows, self._block_qubits, self._is_done = rows, block_qubits, _filled(count + 1, 0)
        self._span = _Span(qubits) if in_blocks else None
        self.steps: Any = memory.empty([length + 1, block_qubits + 1], INDEX) if in_blocks else None
        every_bit = greater((1 << qubits) - 1, 1)

        def stage(number: Scalar, first: Scalar, start: Scalar, reached: Scalar) -> list[Any]:
            def goes_on(i: Scalar, *values: Scalar) -> Scalar:
                draft, in_reach = _Draft(*values), i < lesser(count - first, _LOOK_AHEAD)
                return in_reach & (draft.end - start < most_rows) & (draft.held_mixed < every_bit)

            def consider(i: Scalar, *values: Scalar) -> Sequence[Any]:
                offer = partial(self._offer, first + i, _Draft(*values))
                return control.branch(self._is_done[first + i].equals(0), offer, lambda: values)

            if self._span:
                self._span.clear()
            draft = _Draft(*control.repeat(goes_on, consider, _Draft(start, 0, 0, 0, 0, 0, 0))[1])
            spare = block_qubits - count_bits(draft.bits)
            (bits,) = control.loop(spare, lambda _, b: [b | b + 1], [draft.bits])
            if self._span:
                self._span.write_steps(bits, self.steps.at(number))
            self.starts[number], self.bits[number], self.sizes[number] = start, bits, draft.size
            self.reached[number] = reached = reached | bits | draft.long_flips
            skipped = control.repeat(lambda i: self._is_done[first + i] > 0, lambda _: ())[0]
            return [first + skipped, draft.end, reached]

        stages = control.repeat(lambda _, first, *__: first < count, stage, [0, 0, 0])[0]
        self.count = memory.at_most(stages, length)
        self.starts[self.count] = count

    def _offer(self, number: Scalar, draft: _Draft) -> Sequence[Any]:
        """Add a row to the stage if it can join, and else hold up what does not commute with it."""
        row, span = Row(self._rows, number), self._span
        mixed, touched, bits = row.mixed, row.touched, draft.bits | row.mixed
        clashes = (mixed & draft.held) | (touched & draft.held_mixed)
        needed, size = count_bits(bits), draft.size + row.entry_count
        if span:
            # A short word takes a bit for each letter, since other gates can then share those.
            word = select(mixed & ~row.fixed > 0, row.flips[0], 0)
            is_short = (count_bits(word & ~draft.bits) <= 2) & (word & draft.long_flips).equals(0)
            word = select(is_short & (needed <= self._block_qubits), 0, word)
            bits = draft.bits | (mixed & ~word)
            # A bit that a row tests must be in the block's index or fixed, and so in no tail.
            clashes |= (row.fixed & ~word & draft.long_flips) | (word & draft.tested & ~bits)
            remainder = span.remainder(word, bits)
            needed = count_bits(bits) + convert(remainder > 0, INDEX)

        def take() -> Sequence[Any]:
            _write(self.table, draft.end, row.columns)
            self.places[draft.end], self._is_done[number] = draft.size, 1
            taken = draft._replace(end=draft.end + 1, size=size, bits=bits)
            if not span:
                return taken
            (pivots,) = control.branch(
                remainder > 0, partial(span.add, remainder, bits), lambda: [bits]
            )
            return taken._replace(
                bits=pivots, tested=draft.tested | row.fixed, long_flips=draft.long_flips | word
            )

        def leave() -> Sequence[Any]:
            return draft._replace(held_mixed=draft.held_mixed | mixed, held=draft.held | touched)

        fits = (needed <= self._block_qubits) & (size <= self._most_entries)
        return control.branch(fits & clashes.equals(0), take, leave)

    def rows(self, stage: Any, visit: Callable[..., Any], reverse: bool = False) -> None:
        """Call `visit(number, row, place)` for each row of a stage; `number` counts within it."""
        start = self.starts[stage]
        length = self.starts[stage + 1] - start

        def step(i: Scalar) -> None:
            number = length - 1 - i if reverse else i
            visit(number, Row(self.table, start + number), self.places[start + number])

        control.loop(length, step)
