"""Sorting signed integers, called words, in place with a bitonic network (Batcher, 1968).

A network makes more comparisons than quicksort, but each is the minimum and maximum of two whole
vectors, and no branch or address depends on the data.

A merge at `level` joins sorted runs into spans of `2**level` words. Its first stage compares each
word with its mirror image in the span. Each later stage compares words half as far apart as the
one before. The smaller word always goes first, so the largest word can stand for all that lies
beyond the end of the row, and any length costs its own share.

| unit | is |
|---|---|
| block | as many vectors as are held in registers at once |
| tile | what stays in the first-level cache |
| part | what one task sorts |
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.kernel import control, memory
from plait.engine.kernel.access import load_vector, store_vector
from plait.engine.kernel.functions import call_routine, shared
from plait.engine.kernel.scalars import (
    Scalar,
    builtin,
    constant,
    constant_vector,
    convert,
    greater,
    lane_numbers,
    lesser,
    select,
    shuffle,
)
from plait.engine.kernel.tasks import in_task, run_tasks
from plait.engine.kernel.views import Buffer, View

_STAGES = tuning.SORTING_STAGES_AT_ONCE
_VECTORS = 1 << _STAGES
_WORK_PER_WORD = 16


def _block_length(dtype: np.dtype) -> int:
    return _VECTORS * memory.lanes_for(dtype)


def _rounded_up(count: Any, power_of_two: Any) -> Any:
    return (count + (power_of_two - 1)) & -power_of_two


def _exchange(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    return builtin("smin", a, b), builtin("smax", a, b)


def _halvings(span: int) -> list[int]:
    return [span >> k for k in range(1, span.bit_length())]


def _in_registers(vectors: Sequence[Scalar], stages: Sequence[int]) -> list[Scalar]:
    """Each of `stages` compares the word at each place `p` with that at `p ^ stage`."""
    lanes, places = vectors[0].lanes, range(len(vectors) * vectors[0].lanes)
    homes = {p: (vectors[p // lanes], p % lanes) for p in places}

    def vector_of(wanted: Sequence[int]) -> Scalar:
        sources = list(dict.fromkeys(homes[p][0] for p in wanted))
        picks = [sources.index(homes[p][0]) * lanes + homes[p][1] for p in wanted]
        return (
            sources[0] if picks == list(range(lanes)) else shuffle(sources[0], picks, *sources[1:])
        )

    for stage in stages:
        firsts = [p for p in places if p < p ^ stage]
        moved: dict[int, tuple[Scalar, int]] = {}
        for start in range(0, len(firsts), lanes):
            low = firsts[start : start + lanes]
            sides = low, [p ^ stage for p in low]
            for side, vector in zip(sides, _exchange(*map(vector_of, sides)), strict=True):
                moved |= {p: (vector, lane) for lane, p in enumerate(side)}
        homes = moved
    return [vector_of(places[start : start + lanes]) for start in places[::lanes]]


def _each_block(words: View, change: Callable[[Any, list[Scalar]], Sequence[Scalar]]) -> None:
    lanes, block = memory.lanes_for(words.dtype), _block_length(words.dtype)

    def step(k: Any) -> None:
        places = [k * block + start + lane_numbers(lanes) for start in range(0, block, lanes)]
        for place, vector in zip(
            places, change(k * block, [words[p] for p in places]), strict=True
        ):
            words[place] = vector

    control.repeat(lambda k: k * block < words.shape[0], step)


def _sort_blocks(words: View) -> None:
    """This also fills the last block up with the largest word."""
    dtype, lanes, block = words.dtype, memory.lanes_for(words.dtype), _block_length(words.dtype)
    spans = [2 << k for k in range(block.bit_length() - 1)]
    stages = [stage for span in spans for stage in (span - 1, *_halvings(span // 2))]

    def sorted_block(start: Any, vectors: list[Scalar]) -> list[Scalar]:
        present = convert(lesser(words.shape[0] - start, block), dtype)
        numbers = constant_vector([constant(lane, dtype) for lane in range(lanes)])
        largest = np.iinfo(dtype).max
        filled = [select(numbers < present - k * lanes, x, largest) for k, x in enumerate(vectors)]
        return _in_registers(filled, stages)

    _each_block(words, sorted_block)


def _sweep(words: View, level: Any, is_mirrored: Any, start: Any, count: Any) -> None:
    """`_STAGES` stages in spans of `2**level`, for `count` groups of words from the `start`th.

    A group has one word from each of `_VECTORS` equal pieces of a span.
    """
    dtype, lanes = words.dtype, memory.lanes_for(words.dtype)
    gap, half = 1 << (level - _STAGES), _VECTORS // 2
    largest = memory.table(np.full(lanes, np.iinfo(dtype).max, dtype)).pointer
    discarded = memory.empty([lanes], dtype).pointer

    def first_place(group: Any) -> Any:
        return ((group & -gap) << _STAGES) + (group & (gap - 1))

    def pointer(place: Any, beyond_the_end: Scalar) -> Scalar:
        return select(place < words.shape[0], words.at(place).pointer, beyond_the_end)

    def step(group: Any, mirrored: bool) -> None:
        places = [first_place(group) + k * gap for k in range(_VECTORS)]
        if mirrored:
            places[half:] = [place ^ (gap - lanes) for place in places[half:]]
        vectors = [load_vector(pointer(place, largest), dtype, lanes) for place in places]
        if mirrored:  # They stay reversed: a merge takes each vector in either direction.
            vectors[half:] = [shuffle(x, range(lanes)[::-1]) for x in vectors[half:]]
        for stage in [_VECTORS - 1 if mirrored else half, *_halvings(half)]:
            for k in range(_VECTORS):
                if k < k ^ stage:
                    vectors[k], vectors[k ^ stage] = _exchange(vectors[k], vectors[k ^ stage])
        for place, vector in zip(places, vectors, strict=True):
            store_vector(pointer(place, discarded), vector)

    def run(mirrored: bool) -> None:
        stop = lesser(first_place(start + count), words.shape[0])
        control.repeat(
            lambda k: first_place(start + k * lanes) < stop,
            lambda k: step(start + k * lanes, mirrored),
        )

    control.branch(is_mirrored, lambda: run(True), lambda: run(False))


def _merge(words: View, level: Any, is_mirrored: Any) -> None:
    """All stages from `level` down, depth first, so that the later ones find a tile in the cache.

    The last sweep may reach into the blocks, whose stages then change nothing the second time.
    """
    length, block = words.shape[0], _block_length(words.dtype)
    tile = tuning.SORTED_TILE_BYTES // words.dtype.itemsize

    def merge_tile(number: Any) -> None:
        start = number * tile

        def sweep(k: Any) -> None:
            span = greater(1 << (level - k * _STAGES), tile)
            stages = level - k * _STAGES, is_mirrored & k.equals(0)
            control.branch(
                (start & (span - 1)).equals(0),
                lambda: shared(_sweep, _sweep, words, *stages, start >> _STAGES, span >> _STAGES),
            )

        control.repeat(lambda k: (1 << (level - k * _STAGES)) > block, sweep)
        _each_block(
            words.along(0, start, lesser(tile, length - start)),
            lambda _, vectors: _in_registers(vectors, _halvings(block)),
        )

    control.repeat(lambda k: k * tile < length, merge_tile, work=tile * _WORK_PER_WORD)


def _sort(variant: tuple[np.dtype, bool], pointer: Scalar, length: Scalar) -> None:
    """The first round sorts each part. Each later one merges across parts, and then within them."""
    dtype, on_threads = variant
    words = View(Buffer(), pointer, dtype, [length])
    part, block = tuning.SORTED_PER_TASK, _block_length(dtype)
    part_level = part.bit_length() - 1

    def each_part(count: Any, task: Callable[[Any], Any]) -> None:
        (run_tasks if on_threads else control.loop)(count >> part_level, task)

    def one_round(number: Any) -> None:
        top, is_first = part_level + number, number.equals(0)

        def across_parts(k: Any) -> None:
            level, groups = top - k * _STAGES, constant(part >> _STAGES)
            each_part(
                _rounded_up(length, 1 << level),
                lambda i: shared(_sweep, _sweep, words, level, k.equals(0), i * groups, groups),
            )

        sweeps, _ = control.repeat(lambda k: k * _STAGES < number, across_parts)

        def within_part(i: Any) -> None:
            own = words.along(0, i * part, lesser(part, length - i * part))
            control.branch(is_first, lambda: _sort_blocks(own))
            first = select(is_first, block.bit_length(), top - sweeps * _STAGES)
            control.repeat(
                lambda k: select(is_first, (block << k) < own.shape[0], k.equals(0)),
                lambda k: _merge(own, first + k, is_first),
            )

        each_part(_rounded_up(length, part), within_part)

    control.repeat(lambda k: k.equals(0) | ((part // 2 << k) < length), one_round)


def new_words(length: Any, dtype: np.dtype) -> View:
    """Memory for `sort`, with room to fill up the last block."""
    return memory.empty([length + _block_length(dtype)], dtype).along(0, 0, length)


def wants_threads(length: Any) -> bool:
    return not in_task() and not (isinstance(length, int) and length <= tuning.SORTED_PER_TASK)


def sort(words: View, on_threads: bool) -> None:
    """Sort what `new_words` gave, or the first of those."""
    call_routine(_sort, (words.dtype, on_threads), words.pointer, words.shape[0])
