"""Sums of Pauli words on a batch of states, in one pass for all words that flip the same bits.

A word is a pair of masks `(x, z)`, with both bits for a Y. It takes `|k>` to `|k ^ x>`, times
`i**popcount(x & z)` and `(-1)**popcount(k & z)`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.engine.core.array import Array
from plait.engine.core.primitive import Linear, not_linear
from plait.engine.ir import INDEX, ArrayType
from plait.engine.ir.types import estimate
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import (
    Complex,
    Scalar,
    binary,
    convert,
    fused_product,
    lift,
    multiply_add,
    real_dtype,
    select,
    shuffle,
)
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import add_cotangents
from plait.quantum._simulator.evolve import OnStates
from plait.quantum._simulator.planes import (
    MOST_TASKS,
    Planes,
    add_product,
    count_bits,
    example_index,
    in_chunks,
    sum_of_lanes,
    zero,
)

_TILE_VECTORS = 32
_CHAINS = 4  # Independent sums, which hide the latency of an addition.
_TILES_IN_A_PART, _MOST_PARTS = 32, 32
_WORTH_THREADS = 1 << 17


def _signs(z: Any, index: np.ndarray) -> np.ndarray:
    return 1 - 2 * (np.bitwise_count(z & index) & 1).astype(np.int8)


def phase_of(x: int, z: int) -> complex:
    return (1, 1j, -1, -1j)[(x & z).bit_count() % 4]


class _Tiles:
    """Generated code that walks a batch of states in tiles, and the words in groups of equal `x`.

    A state is cut into `parts`, each of which one task takes.
    """

    def __init__(self, words: Sequence[tuple[int, int]], state: View, type: ArrayType) -> None:
        self.real, (self.batch, size) = real_dtype(state.dtype), state.shape
        self.lanes = min(size, current.module.target.vector_bytes // self.real.itemsize)
        self.vectors = min(size // self.lanes, _TILE_VECTORS)
        self.tile = self.vectors * self.lanes
        self.parts = min(max(size // self.tile // _TILES_IN_A_PART, 1), _MOST_PARTS)
        self.tiles = size // self.tile // self.parts
        self.work = self.tile * len(words)
        self.tasks = MOST_TASKS if estimate(type.shape) * len(words) >= _WORTH_THREADS else 1
        order = sorted(range(len(words)), key=words.__getitem__)
        x, z = np.array([words[k] for k in order], INDEX).reshape(-1, 2).T
        flips, starts = np.unique(x, return_index=True)
        turns = np.bitwise_count(x & z) % 4
        self.flips, self.starts = memory.table(flips), memory.table(np.append(starts, len(x)))
        self.terms = memory.table(np.stack([np.array(order, INDEX), z, turns], axis=1))
        numbers = np.arange(_TILE_VECTORS)
        self.signs = memory.table(_signs(numbers[:, None], numbers).astype(self.real))
        current.module.note("kernel", f"{len(words)} Pauli words in {len(flips)} groups")

    def each_part(self, prepare: Callable[[], Callable[[Any, Any], None]]) -> None:
        """Call `prepare()(row, part)`, with one call of `prepare` for each task."""

        def chunk(_: Scalar, first: Scalar, length: Scalar) -> None:
            visit = prepare()

            def step(k: Scalar) -> None:
                visit(binary("udiv", first + k, self.parts), binary("urem", first + k, self.parts))

            control.loop(length, step)

        in_chunks(self.batch * self.parts, self.tasks, chunk)

    def each_tile(self, part: Any, visit: Callable[[Scalar], None]) -> None:
        control.loop(
            self.tiles, lambda k: visit((part * self.tiles + k) * self.tile), work=self.work
        )

    def each_group(self, visit: Callable[[Scalar, Scalar], None]) -> None:
        control.loop(self.flips.shape[0], lambda group: visit(group, self.flips[group]))

    def each_term(self, group: Scalar, start: Scalar, visit: Callable[..., None]) -> None:
        """Call `visit(term, turns, lane_signs, vector_signs)`; the word's phase is `i**turns`."""
        first = self.starts[group]

        def step(k: Scalar) -> None:
            term, z, turns = (self.terms[first + k, column] for column in range(3))
            own = 1 - 2 * convert(count_bits(z & start) & 1, self.real)
            in_lanes = self.signs[z & (self.lanes - 1), example_index(self.lanes)]
            middle = z >> (self.lanes.bit_length() - 1) & (self.vectors - 1)
            visit(term, turns, own * in_lanes, self.signs.at(middle))

        control.loop(self.starts[group + 1] - first, step)

    def places(self, start: Any, vector: Any) -> Any:
        return start + vector * self.lanes + example_index(self.lanes)

    def partner(self, state: View, start: Scalar, vector: Scalar, x: Scalar) -> Complex:
        """The conjugates of the amplitudes whose indices differ by `x` from a vector's."""
        value = state[self.places((start + vector * self.lanes) ^ (x & -self.lanes), 0)]

        def permuted() -> list[Complex]:
            result = value
            for bit in (1 << k for k in range(self.lanes.bit_length() - 1)):
                order = [lane ^ bit for lane in range(self.lanes)]
                other = Complex(shuffle(result.real, order), shuffle(result.imag, order))
                result = select((x & bit).equals(0), result, other)
            return [result]

        in_order = (x & (self.lanes - 1)).equals(0)
        return control.branch(in_order, lambda: [value], permuted)[0].conjugate()

    def buffer(self) -> Planes:
        return Planes.empty(self.vectors, self.real, self.lanes)


class _OnWords(OnStates):
    words: tuple[tuple[int, int], ...]

    def _each_word(self, state: np.ndarray) -> Any:
        """For each word, its number, its phases, and the conjugates of the flipped amplitudes."""
        index, flip = np.arange(state.shape[1]), None
        for k in sorted(range(len(self.words)), key=self.words.__getitem__):
            x, z = self.words[k]
            if x != flip:
                flip, partners = x, state[:, index ^ x].conj()
            yield k, phase_of(x, z) * _signs(z, index), partners

    def work(self, *operands: np.ndarray) -> tuple[int, int]:
        return len(self.words), operands[-1].size


class Overlaps(_OnWords):
    """The real part of `<a|P|b>` for each word `P`. With one operand, `b` is `a`."""

    def result_type(self, a: ArrayType, *_: ArrayType) -> ArrayType:
        return ArrayType((a.shape[0], len(self.words)), real_dtype(a.dtype))

    def on_numpy(self, *states: np.ndarray) -> np.ndarray:
        result = np.empty((len(states[0]), len(self.words)))
        for k, phases, partners in self._each_word(states[0]):
            result[:, k] = ((partners * states[-1]) @ phases).real
        return result

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        if len(primals) == 1:
            return 2 * self(primals[0], tangents[0])
        pairs = zip(primals[::-1], tangents, strict=True)
        return add_cotangents(*(t if t is None else self(other, t) for other, t in pairs))

    def transpose(self, cotangent: Array, *states: Any) -> Sequence[Array | None]:
        known = [x for x in states if not isinstance(x, Linear)]
        if not known:
            raise not_linear(self)
        total = ConjugateSum(self.words)(cotangent, known[0])
        return [total if isinstance(x, Linear) else None for x in states]

    def lower(self, context: Any, *states: View) -> View:
        states = tuple(map(memory.dense, states))
        tiles, count = _Tiles(self.words, states[0], context.operand_types[0]), len(self.words)
        partial = memory.empty([tiles.batch, tiles.parts, count], tiles.real)
        chains, nothing = min(_CHAINS, tiles.vectors), zero(tiles.real, tiles.lanes)

        def prepare() -> Any:
            own, products = tiles.buffer(), tiles.buffer()
            sums = memory.empty([count, tiles.lanes], tiles.real)
            lanes = example_index(tiles.lanes)

            def add_term(term: Scalar, turns: Scalar, signs: Scalar, row: View) -> None:
                def step(k: Scalar, *totals: Scalar) -> list[Scalar]:
                    places = [k * chains + c for c in range(chains)]
                    return [
                        multiply_add(products.part(j, turns & 1), row[j], total)
                        for total, j in zip(totals, places, strict=True)
                    ]

                first, *rest = control.loop(tiles.vectors // chains, step, [nothing] * chains)
                sign = 1 - convert((turns + 1) & 2, tiles.real)
                sums[term, lanes] = sums[term, lanes] + sum(rest, first) * (signs * sign)

            def visit(row: Any, part: Any) -> None:
                left, right = states[0].at(row), states[-1].at(row)

                def tile(start: Scalar) -> None:
                    def group(number: Scalar, x: Scalar) -> None:
                        products.fill(
                            tiles.vectors,
                            lambda j: fused_product(tiles.partner(left, start, j, x), own.get(j)),
                        )
                        tiles.each_term(number, start, add_term)

                    own.fill(tiles.vectors, lambda j: right[tiles.places(start, j)])
                    tiles.each_group(group)

                control.loop(count, lambda t: sums.__setitem__((t, lanes), nothing))
                tiles.each_tile(part, tile)
                target = partial.at(row, part)
                control.loop(count, lambda t: target.__setitem__(t, sum_of_lanes(sums[t, lanes])))

            return visit

        tiles.each_part(prepare)
        result = context.new_result()

        def collect(total: View, parts: View) -> None:
            start = [lift(0, tiles.real)]
            (total[()],) = control.loop(tiles.parts, lambda k, so_far: [so_far + parts[k]], start)

        memory.for_each_core(2, [result, partial.transpose([0, 2, 1])], collect)
        return result


class ConjugateSum(_OnWords):
    """The conjugate of `sum(c[k] * P[k]) |a>`, for real `c`: the transpose of `Overlaps`."""

    def result_type(self, coefficients: ArrayType, state: ArrayType) -> ArrayType:
        return state

    def on_numpy(self, coefficients: np.ndarray, state: np.ndarray) -> np.ndarray:
        result = np.zeros_like(state)
        for k, phases, partners in self._each_word(state):
            result += coefficients[:, k, None] * phases * partners
        return result

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (coefficients, state), (dcoefficients, dstate) = primals, tangents
        return add_cotangents(
            None if dcoefficients is None else self(dcoefficients, state),
            None if dstate is None else self(coefficients, dstate),
        )

    def transpose(self, cotangent: Array, coefficients: Any, state: Any) -> Sequence[Array | None]:
        if not isinstance(state, Linear):
            return [Overlaps(self.words)(state, cotangent), None]
        if isinstance(coefficients, Linear):
            raise not_linear(self)
        return [None, self(coefficients, cotangent)]

    def lower(self, context: Any, coefficients: View, state: View) -> View:
        state, result = memory.dense(state), context.new_result(accept=lambda view: view.is_dense)
        tiles = _Tiles(self.words, state, context.operand_types[1])

        def prepare() -> Any:
            totals, factors = tiles.buffer(), tiles.buffer()

            def visit(row: Any, part: Any) -> None:
                def add_term(term: Scalar, turns: Scalar, signs: Scalar, table: View) -> None:
                    scale = signs * (coefficients[row, term] * (1 - convert(turns & 2, tiles.real)))

                    def step(j: Scalar) -> None:
                        factors.set_part(
                            j, turns & 1, multiply_add(scale, table[j], factors.part(j, turns & 1))
                        )

                    control.loop(tiles.vectors, step)

                def tile(start: Scalar) -> None:
                    def group(number: Scalar, x: Scalar) -> None:
                        def total(j: Scalar) -> Complex:
                            partner = tiles.partner(state.at(row), start, j, x)
                            return add_product(totals.get(j), factors.get(j), partner)

                        factors.clear(tiles.vectors)
                        tiles.each_term(number, start, add_term)
                        totals.fill(tiles.vectors, total)

                    def write(j: Scalar) -> None:
                        result[row, tiles.places(start, j)] = totals.get(j)

                    totals.clear(tiles.vectors)
                    tiles.each_group(group)
                    control.loop(tiles.vectors, write)

                tiles.each_tile(part, tile)

            return visit

        tiles.each_part(prepare)
        return result
