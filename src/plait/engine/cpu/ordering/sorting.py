"""Stable sorts of one row, as sorts of words. NaN comes last, and -0 equals +0.

An element's *key* is a signed integer that compares as the element does. To sort positions, each
word has a key in its high bits, and a position in its low bits, which also settles ties.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.base.errors import Failure, ShapeError
from plait.engine.cpu.ordering import network
from plait.engine.cpu.ordering.selection import FILTERED_AT_ONCE, append_positions
from plait.engine.ir import INDEX
from plait.engine.ir.kinds import is_floating, kind_of
from plait.engine.kernel import control, memory
from plait.engine.kernel.instructions import INT32
from plait.engine.kernel.scalars import (
    Scalar,
    bitcast,
    builtin,
    constant,
    convert,
    greater,
    lane_numbers,
    lesser,
    lift,
    select,
    shuffle,
)
from plait.engine.kernel.views import View, plain, same

_STEP_WORK = 4
_LEAST, _GREATEST = np.iinfo(INDEX).min, np.iinfo(INDEX).max
_MOST_POSITIONS = 1 << 32
_TOO_LONG = Failure(
    ShapeError,
    f"cannot find the order of {{:,}} elements along one axis: the most is {_MOST_POSITIONS:,}.",
    "Sort the array in parts.",
)
_FEWEST_GROUPS = 4 * FILTERED_AT_ONCE


def _word_dtype(dtype: np.dtype) -> np.dtype:
    return INDEX if dtype.itemsize == 8 else INT32


def _nan_count(dtype: np.dtype) -> int:
    """How many NaNs of each sign there are."""
    return (1 << np.finfo(dtype).nmant) - 1


def _flipped_if_negative(bits: Scalar) -> Scalar:
    return select(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _to_word(x: Scalar) -> Scalar:
    """A key that loses no bit, and so puts -0 before +0. Negative NaNs wrap around to the end."""
    dtype = _word_dtype(x.dtype)
    if is_floating(x.dtype):
        return _flipped_if_negative(bitcast(x, dtype)) - _nan_count(x.dtype)
    return convert(x, dtype) ^ _bias(x.dtype)


def _from_word(word: Scalar, dtype: np.dtype) -> Scalar:
    if is_floating(dtype):
        return bitcast(_flipped_if_negative(word + _nan_count(dtype)), dtype)
    return convert(word ^ _bias(dtype), dtype)


def _bias(dtype: np.dtype) -> int:
    return np.iinfo(_word_dtype(dtype)).min if kind_of(dtype) == "u" else 0


def _key(x: Scalar) -> Scalar:
    if not is_floating(x.dtype):
        return _to_word(x)
    bits = bitcast(x, _word_dtype(x.dtype))
    greatest = np.iinfo(bits.dtype).max
    return select(x.is_nan(), greatest, select(bits < 0, -(bits & greatest), bits))


def _each(length: Any, lanes: int, step: Callable[..., Any], *folds: tuple[Any, Any]) -> list[Any]:
    """Call `step(i)` at least once for each `i` below `length`, in SIMD lanes.

    Each of `folds` is a function and a start, with which to combine one of `step`'s results.
    """

    def folded(i: Any, *totals: Any) -> list[Any]:
        terms = step(i) or ()
        return [fold(a, b) for (fold, _), a, b in zip(folds, totals, terms, strict=True)]

    is_static = isinstance(length, int) and length > 0
    lanes = min(lanes, 1 << length.bit_length() - 1) if is_static else lanes
    bulk = length if is_static else length & -lanes
    totals = control.vector_loop(
        0,
        bulk,
        lanes,
        lambda i, _, *totals: folded(i, *totals),
        [start for _, start in folds],
        repeatable=True,
        whole_steps=not is_static,
        work=lanes * _STEP_WORK,
    )
    while (lanes := lanes // 2) > 0:
        halves = [[shuffle(x, range(k, k + lanes)) for k in (0, lanes)] for x in totals]
        totals = [fold(*pair) for (fold, _), pair in zip(folds, halves, strict=True)]
    return control.loop(length - bulk, lambda i, *totals: folded(bulk + i, *totals), totals)


def _restore_zeros(row: View, target: View) -> None:
    """Give the zeros of `target` the order that their signs have in `row`."""
    length = row.shape[0]

    def step(i: Any, place: Any) -> list[Any]:
        x = row[i]
        # Another thread may have changed the row since it was counted.
        control.branch(x.equals(0) & (place < length), lambda: target.__setitem__(place, x))
        return [place + convert(x.equals(0), INDEX)]

    first = control.loop(length, lambda i, count: [count + convert(row[i] < 0, INDEX)], [0], 1)
    control.loop(length, step, first, _STEP_WORK)


def sort(row: View, target: View) -> None:
    length, dtype = row.shape[0], row.dtype
    words = network.new_words(length, _word_dtype(dtype))
    lanes = memory.lanes_for(words.dtype)

    def encode(i: Any) -> list[Any]:
        words[i] = word = _to_word(row[i])
        return [word.equals(_to_word(constant(-0.0, dtype))) & is_floating(dtype)]

    (has_negative_zero,) = _each(length, lanes, encode, (Scalar.__or__, constant(False, bool)))
    network.sort(words, network.wants_threads(length))
    _each(length, lanes, lambda i: target.__setitem__(i, _from_word(words[i], dtype)))
    if is_floating(dtype):
        control.branch(has_negative_zero, lambda: _restore_zeros(row, target), rare=True)


def _bit_length(x: Any) -> Any:
    """Of an unsigned 64-bit integer."""
    if isinstance(x, int):
        return x.bit_length()
    bits = bitcast(x, np.uint64)
    for distance in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> distance
    return bitcast(builtin("ctpop", bits), INDEX)


class _Order:
    """The positions below `length`, sorted by `key_at(position)`, a key of `dtype`.

    A 64-bit key leaves no room for a position, so its lowest bits are dropped. Words that then
    tie are sorted again, by those bits.
    """

    def __init__(
        self, key_at: Callable[[Any], Scalar], dtype: np.dtype, length: Any, on_threads: bool
    ) -> None:
        self.key_at, self.length, self.on_threads = key_at, length, on_threads
        self.lanes = memory.lanes_for(INDEX)
        self.least: Any = np.iinfo(_word_dtype(dtype)).min
        self.position_bits: Any = 32
        self.dropped_bits: Any = 0
        if dtype.itemsize == 8:
            self.position_bits = _bit_length(greater(length, 2) - 1)
            key_bits = 64 if is_floating(dtype) else self._narrow_to_range()
            self.dropped_bits = greater(key_bits + self.position_bits - 64, 0)
        self.words = words = network.new_words(length, INDEX)

        def encode(i: Any) -> None:
            high = bitcast(self._distance(i), np.uint64) >> self._unsigned(self.dropped_bits)
            words[i] = self._word(bitcast(high, INDEX), i)

        _each(length, self.lanes, encode)
        network.sort(words, on_threads)
        control.branch(self.dropped_bits > 0, self._settle_ties)

    def __getitem__(self, rank: Any) -> Scalar:
        return self.words[rank] & ((1 << self.position_bits) - 1)

    @staticmethod
    def _unsigned(count: Any) -> Scalar:
        return bitcast(lift(count), np.uint64)

    def _narrow_to_range(self) -> Any:
        """Integers mostly span few bits. Returns how many."""
        folds = (lesser, _GREATEST), (greater, _LEAST)
        self.least, most = _each(self.length, self.lanes, lambda i: [self.key_at(i)] * 2, *folds)
        return _bit_length(most - self.least)

    def _distance(self, position: Any) -> Scalar:
        return convert(self.key_at(position), INDEX) - self.least

    def _word(self, bits: Scalar, position: Any) -> Scalar:
        return (bits << self.position_bits | position) ^ _LEAST

    def _settle_ties(self) -> None:
        words, last = self.words, self.length - 1

        def skip(start: Any, tied: bool) -> Any:
            def goes_on(k: Any) -> Any:
                ties = ((words[start + k] ^ words[start + k + 1]) >> self.position_bits).equals(0)
                return (start + k < last) & (ties if tied else ~ties)

            return start + control.repeat(goes_on, lambda _: None, work=1)[0]

        def next_run(_: Any, start: Any) -> list[Any]:
            first = skip(start, tied=False)
            final = skip(first, tied=True)
            control.branch(first < final, lambda: self._sort_run(first, final + 1 - first))
            return [final + 1]

        control.repeat(lambda _, start: start < last, next_run, [0], _STEP_WORK)

    def _sort_run(self, start: Any, count: Any) -> None:
        run = network.new_words(lesser(count, self.length), INDEX)  # A bound for `export_c`.

        def encode(k: Any, previous: Any, is_sorted: Any) -> list[Any]:
            position = self[start + k]
            low = self._distance(position) & ((1 << self.dropped_bits) - 1)
            run[k] = word = self._word(low, position)
            return [word, is_sorted & (previous <= word)]

        def reorder() -> None:
            network.sort(run, self.on_threads)
            control.loop(count, lambda k: self.words.__setitem__(start + k, run[k]), work=1)

        _, is_sorted = control.loop(count, encode, [_LEAST, constant(True, bool)], _STEP_WORK)
        control.branch(~is_sorted, reorder)


def _bound(key_at: Callable[[Any], Scalar], length: Any, count: Any, groups: Any) -> Scalar:
    """A key that at least `count` keys do not exceed, and usually few more.

    Element `i` belongs to group `i % groups`. The bound is the `count`th least of their minima.
    """
    minima, lanes = network.new_words(groups, INDEX), FILTERED_AT_ONCE

    def lower(start: Any) -> None:
        def step(i: Any, _: Any) -> None:
            minima[i] = lesser(minima[i], convert(key_at(start + i), INDEX))

        present = lesser(groups, (length - start) & -lanes)
        control.vector_loop(0, present, lanes, step, whole_steps=True, work=lanes * _STEP_WORK)

    def clear(i: Any, _: Any) -> None:
        minima[i] = _GREATEST

    control.vector_loop(0, groups, lanes, clear, whole_steps=True)
    control.repeat(lambda k: k * groups < length, lambda k: lower(k * groups))
    network.sort(minima, network.wants_threads(count))
    return minima[count - 1]


def _candidates(key_at: Callable[[Any], Scalar], length: Any, count: Any, bound: Scalar) -> View:
    """In order, at least `count` positions, among them those of the `count` least keys."""
    lanes = FILTERED_AT_ONCE
    positions = memory.empty([length + lanes], np.uint32)
    bulk = length & -lanes

    def passes(i: Any, found: Any) -> Scalar:
        """Once there are enough, a key that only equals the bound would lose its tie."""
        key = convert(key_at(i), INDEX)
        return (key < bound) | (key.equals(bound) & (found < count))

    def step(k: Any, found: Any) -> list[Any]:
        chosen = passes(k * lanes + lane_numbers(lanes), found)
        return [append_positions(positions, found, k * lanes, chosen)]

    def last_step(k: Any, found: Any) -> list[Any]:
        positions[found] = convert(bulk + k, np.uint32)
        return [found + 1]

    found = control.loop(bulk >> lanes.bit_length() - 1, step, [0], lanes * _STEP_WORK)
    (total,) = control.loop(length - bulk, last_step, found)
    # There are too few only if another thread has changed the row since the bound was found.
    control.loop(count - total, lambda k: positions.__setitem__(total + k, 0))
    return positions.along(0, 0, lesser(greater(total, count), length))


def first_positions(row: View, target: View, descending: bool) -> None:
    """Fill `target` with the first of the positions that sort `row`."""
    (length,), (count,), lanes = row.shape, target.shape, memory.lanes_for(INDEX)
    control.check(length <= _MOST_POSITIONS, _TOO_LONG, length)
    groups = plain((count * tuning.GROUPS_PER_SELECTED + (_FEWEST_GROUPS - 1)) & -_FEWEST_GROUPS)

    def key_at(i: Any) -> Scalar:
        return ~_key(row[i]) if descending else _key(row[i])

    def of_all() -> None:
        order = _Order(key_at, row.dtype, length, network.wants_threads(length))
        _each(count, lanes, lambda k: target.__setitem__(k, order[k]))

    def of_candidates() -> None:
        chosen = _candidates(key_at, length, count, _bound(key_at, length, count, groups))

        def position(k: Any) -> Scalar:
            return convert(chosen[k], INDEX)

        on_threads = network.wants_threads(count)
        order = _Order(lambda k: key_at(position(k)), row.dtype, chosen.shape[0], on_threads)
        control.loop(count, lambda k: target.__setitem__(k, position(order[k])), work=_STEP_WORK)

    is_few = not same(count, length) and (lift(count) > 0) & (2 * groups <= length)
    control.branch(is_few, of_candidates, of_all)
