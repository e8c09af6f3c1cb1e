"""Sums of Pauli words on a batch of states, in one pass for all words that flip the same bits.

A word is a pair of masks `(x, z)`, with both bits for a Y. It takes `|k>` to `|k ^ x>`, times
`i**popcount(x & z)` and `(-1)**popcount(k & z)`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from plait.engine import tuning
from plait.engine.core.array import Array
from plait.engine.core.primitive import Linear, not_linear
from plait.engine.ir import INDEX, ArrayType, Shape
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
from plait.engine.kernel.views import Buffer, View
from plait.engine.primitives.arithmetic import add_cotangents
from plait.quantum._simulator.evolve import OnStates, dense_result, padded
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
from plait.quantum._simulator.routines import arguments_in, call_in_program, call_now, vector_bytes

_TILE_VECTORS = 32
_CHAINS = 4  # Independent sums, which hide the latency of an addition.
_TILES_IN_A_PART, _MOST_PARTS = 32, 32
Words = tuple[tuple[int, int], ...]


def _signs(z: Any, index: np.ndarray) -> np.ndarray:
    return 1 - 2 * (np.bitwise_count(z & index) & 1).astype(np.int8)


def phase_of(x: int, z: int) -> complex:
    return (1, 1j, -1, -1j)[(x & z).bit_count() % 4]


@lru_cache(maxsize=64)
def _tables(words: Words) -> list[np.ndarray]:
    """The distinct `x`, where the words of each start, and for each word its number, its `z` and
    the power of `i` that is its phase."""
    order = sorted(range(len(words)), key=words.__getitem__)
    x, z = np.array([words[k] for k in order], INDEX).reshape(-1, 2).T
    flips, starts = np.unique(x, return_index=True)
    terms = np.stack([np.array(order, INDEX), z, np.bitwise_count(x & z) % 4], axis=1)
    return [flips, np.append(starts, len(x)), terms]


class _Variant(NamedTuple):
    """A tile is so many `vectors` of so many `lanes`. All but the smallest states have the same."""

    real: np.dtype
    lanes: int
    vectors: int

    @classmethod
    def of(cls, dtype: np.dtype, size: int) -> _Variant:
        real = real_dtype(dtype)
        lanes = min(size, vector_bytes() // real.itemsize)
        return cls(real, lanes, min(size // lanes, _TILE_VECTORS))

    @property
    def tile(self) -> int:
        return self.lanes * self.vectors


class _Tiles:
    """Generated code that walks a batch of states in tiles, and the words in groups of equal `x`.

    A state is cut into `parts`, each of which one task takes.
    """

    def __init__(self, variant: _Variant, cells: Scalar) -> None:
        (self.real, self.lanes, self.vectors), self.tile = variant, variant.tile
        integers, self.pointers = arguments_in(cells)
        self.batch, self.parts, self.tiles, self.tasks, self.count, groups = islice(integers, 6)
        self.flips, self.starts, self.terms = (
            self.array(INDEX, *shape) for shape in ([groups], [groups + 1], [self.count, 3])
        )
        numbers = np.arange(_TILE_VECTORS)
        self.signs = memory.table(_signs(numbers[:, None], numbers).astype(self.real))

    def array(self, dtype: np.dtype, *shape: Any) -> View:
        """The next of the routine's arrays."""
        return View(Buffer(), next(self.pointers), dtype, shape)

    def states(self) -> View:
        dtype = np.result_type(self.real, np.complex64)
        return self.array(dtype, self.batch, self.parts * self.tiles * self.tile)

    def each_part(self, prepare: Callable[[], Callable[[Any, Any], None]]) -> None:
        """Call `prepare()(row, part)`, with one call of `prepare` for each task."""

        def chunk(_: Scalar, first: Scalar, length: Scalar) -> None:
            visit = prepare()

            def step(k: Scalar) -> None:
                visit(binary("udiv", first + k, self.parts), binary("urem", first + k, self.parts))

            control.loop(length, step)

        in_chunks(self.batch * self.parts, self.tasks, chunk)

    def each_tile(self, part: Any, visit: Callable[[Scalar], None]) -> None:
        control.loop(self.tiles, lambda k: visit((part * self.tiles + k) * self.tile))

    def each_group(self, visit: Callable[[Scalar, Scalar], None]) -> None:
        groups = self.flips.shape[0]
        control.loop(groups, lambda group: visit(group, self.flips[group]), work=self.tile)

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


def _generate_overlaps(variant: _Variant, cells: Scalar) -> None:
    tiles = _Tiles(variant, cells)
    states, count = (tiles.states(), tiles.states()), tiles.count
    result = tiles.array(tiles.real, tiles.batch, count)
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

    def collect(row: Scalar, term: Scalar) -> None:
        def add(k: Scalar, total: Scalar) -> list[Scalar]:
            return [total + partial[row, k, term]]

        (result[row, term],) = control.loop(tiles.parts, add, [lift(0, tiles.real)])

    control.loop(tiles.batch, lambda row: control.loop(count, lambda term: collect(row, term)))


def _generate_sum(variant: _Variant, cells: Scalar) -> None:
    tiles = _Tiles(variant, cells)
    state, coefficients = tiles.states(), tiles.array(tiles.real, tiles.batch, tiles.count)
    result = tiles.states()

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


class _OnWords(OnStates):
    words: Words

    def _each_word(self, state: np.ndarray) -> Any:
        """For each word, its number, its phases, and the conjugates of the flipped amplitudes."""
        index, flip = np.arange(state.shape[1]), None
        for k in sorted(range(len(self.words)), key=self.words.__getitem__):
            x, z = self.words[k]
            if x != flip:
                flip, partners = x, state[:, index ^ x].conj()
            yield k, phase_of(x, z) * _signs(z, index), partners

    def _is_light(self, state: np.ndarray) -> bool:
        work = len(self.words) * (state.size + tuning.AMPLITUDES_PER_NUMPY_CALL)
        return work < tuning.AMPLITUDES_WORTH_A_ROUTINE

    def _integers(self, variant: _Variant, batch: Any, shape: Shape) -> list[Any]:
        """Those that `_Tiles` reads, for states of `shape`."""
        tiles, count = estimate(shape[1:]) // variant.tile, len(self.words)
        parts = min(max(tiles // _TILES_IN_A_PART, 1), _MOST_PARTS)
        tasks = MOST_TASKS if estimate(shape) * count >= tuning.AMPLITUDES_WORTH_THREADS else 1
        return [batch, parts, tiles // parts, tasks, count, len(_tables(self.words)[0])]

    def _call_in_program(self, generate: Any, context: Any, *arrays: View) -> None:
        shape, (batch, size) = context.operand_types[-1].shape, arrays[0].shape
        variant, tables = _Variant.of(arrays[0].dtype, size), _tables(self.words)
        current.module.note("kernel", f"{len(self.words)} Pauli words in {len(tables[0])} groups")
        integers = self._integers(variant, batch, shape)
        call_in_program(generate, variant, integers, [*map(memory.table, tables), *arrays])

    def _call_now(self, generate: Any, *arrays: np.ndarray) -> None:
        variant = _Variant.of(arrays[0].dtype, arrays[0].shape[1])
        integers = self._integers(variant, len(arrays[0]), arrays[0].shape)
        call_now(generate, variant, integers, [*_tables(self.words), *arrays])


def _in_whole_tiles(states: np.ndarray) -> np.ndarray:
    """With idle qubits, if that lets the code for large states run them."""
    tile = vector_bytes() // (states.itemsize // 2) * _TILE_VECTORS
    is_padded = states.shape[1] < tile and len(states) * tile < tuning.AMPLITUDES_WORTH_A_VARIANT
    return padded(states, tile) if is_padded else states


class Overlaps(_OnWords):
    """The real part of `<a|P|b>` for each word `P`. With one operand, `b` is `a`."""

    def result_type(self, a: ArrayType, *_: ArrayType) -> ArrayType:
        return ArrayType((a.shape[0], len(self.words)), real_dtype(a.dtype))

    def on_numpy(self, *states: np.ndarray) -> np.ndarray:
        result = np.empty((len(states[0]), len(self.words)))
        for k, phases, partners in self._each_word(states[0]):
            result[:, k] = ((partners * states[-1]) @ phases).real
        return result

    def natively(self, *states: np.ndarray) -> np.ndarray:
        if self._is_light(states[0]):
            return self.on_numpy(*states)
        whole = list(map(_in_whole_tiles, states))
        result = np.empty((len(whole[0]), len(self.words)), real_dtype(whole[0].dtype))
        self._call_now(_generate_overlaps, whole[0], whole[-1], result)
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
        dense, result = list(map(memory.dense, states)), dense_result(context)
        self._call_in_program(_generate_overlaps, context, dense[0], dense[-1], result)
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

    def natively(self, coefficients: np.ndarray, state: np.ndarray) -> np.ndarray:
        if self._is_light(state):
            return self.on_numpy(coefficients, state)
        whole = _in_whole_tiles(state)
        result = np.empty(whole.shape, whole.dtype)
        self._call_now(_generate_sum, whole, coefficients, result)
        return np.ascontiguousarray(result[:, : state.shape[1]])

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
        arrays = memory.dense(state), memory.dense(coefficients), dense_result(context)
        self._call_in_program(_generate_sum, context, *arrays)
        return arrays[-1]
