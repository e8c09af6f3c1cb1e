"""Complex SIMD vectors with their real and imaginary parts apart, and the bits of indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.engine.kernel import control, memory
from plait.engine.kernel.access import load, offset_pointer, store
from plait.engine.kernel.scalars import (
    Complex,
    Scalar,
    builtin,
    call,
    constant,
    fused_product,
    lane_numbers,
    lesser,
    lift,
    multiply_add,
    quotient,
    select,
    shuffle,
    spread,
)
from plait.engine.kernel.tasks import run_tasks

MOST_TASKS = 64


def example_index(lanes: int) -> Any:
    return lane_numbers(lanes) if lanes > 1 else 0


def zero(dtype: Any, lanes: int) -> Any:
    return spread(constant(0, dtype), lanes)


def count_bits(mask: Any) -> Scalar:
    return builtin("ctpop", lift(mask))


def lowest_bit(mask: Any) -> Any:
    return mask & -mask


def highest_bit(mask: Any) -> Any:
    for shift in (1, 2, 4, 8, 16, 32):
        mask = mask | mask >> shift
    return mask ^ mask >> 1


def position_of(bit: Scalar) -> Scalar:
    return count_bits(bit - 1)


def next_subset(subset: Any, mask: Any) -> Any:
    """The next larger number whose bits are all in `mask`."""
    return (subset - mask) & mask


def each_bit(mask: Any, step: Callable[..., Any], state: Sequence[Any] = ()) -> list[Any]:
    """`state = step(number, bit, *state)` for each bit of `mask`, from the lowest."""

    def advance(number: Scalar, rest: Scalar, *values: Any) -> list[Any]:
        return [rest & (rest - 1), *(step(number, lowest_bit(rest), *values) or ())]

    return control.repeat(lambda _, rest, *__: rest > 0, advance, [mask, *state])[1][1:]


def extract_bits(value: Any, mask: Any) -> Scalar:
    """The bits of `value` that are in `mask`, moved together."""
    return each_bit(
        value & mask, lambda _, bit, packed: [packed | (1 << count_bits(mask & (bit - 1)))], [0]
    )[0]


def deposit_bits(value: Any, mask: Any) -> Scalar:
    """The inverse of `extract_bits`."""
    return each_bit(mask, lambda k, bit, total: [total | bit * (lift(value) >> k & 1)], [0])[0]


def sum_of_lanes(value: Any) -> Any:
    if isinstance(value, Complex):
        return Complex(sum_of_lanes(value.real), sum_of_lanes(value.imag))
    while value.lanes > 1:
        half = value.lanes // 2
        value = shuffle(value, range(half)) + shuffle(value, range(half, 2 * half))
    return value


def add_product(total: Complex | None, a: Complex, b: Complex) -> Complex:
    return fused_product(a, b) if total is None else multiply_add(a, b, total)


def in_chunks(count: Any, most: Any, run: Callable[[Scalar, Any, Any], None]) -> None:
    """Call `run(task, first, length)` on threads, for at `most` so many ranges that cover `count`.

    The ranges do not depend on the number of threads.
    """
    tasks = lesser(count, most)

    def task(number: Scalar) -> None:
        first, last = (quotient(k * count, tasks) for k in (number, number + 1))
        run(number, first, last - first)

    run_tasks(tasks, task)


class Planes(NamedTuple):
    """An array of complex vectors. With one lane, this is how NumPy lays out complex numbers."""

    base: Scalar
    real: np.dtype
    lanes: int

    @classmethod
    def empty(cls, count: Any, real: np.dtype, lanes: int) -> Planes:
        return cls(memory.empty([count * (2 * lanes)], real).pointer, real, lanes)

    def after(self, count: Any) -> Planes:
        return self._replace(base=offset_pointer(self.base, count * (2 * self.lanes), self.real))

    def part(self, index: Any, imaginary: Any) -> Scalar:
        return load(self.base, self._place(index, imaginary), self.real)

    def set_part(self, index: Any, imaginary: Any, value: Scalar) -> None:
        store(self.base, self._place(index, imaginary), spread(value, self.lanes))

    def _place(self, index: Any, imaginary: Any) -> Any:
        return index * (2 * self.lanes) + imaginary * self.lanes + example_index(self.lanes)

    def get(self, index: Any) -> Complex:
        return Complex(self.part(index, 0), self.part(index, 1))

    def set(self, index: Any, value: Complex) -> None:
        self.set_part(index, 0, value.real)
        self.set_part(index, 1, value.imag)

    def fill(self, count: Any, element: Callable[[Scalar], Complex]) -> None:
        control.loop(count, lambda i: self.set(i, element(i)))

    def clear(self, count: Any) -> None:
        nothing = constant(0, self.real)
        self.fill(count, lambda _: Complex(nothing, nothing))

    def prefetch(self, index: Any) -> None:
        """Start to fetch an element into the second-level cache."""
        for_reading, locality, of_data = (constant(k, np.int32) for k in (0, 2, 1))
        call("llvm.prefetch.p0", None, self.after(index).base, for_reading, locality, of_data)

    def gather(self, index: Any, offsets: Sequence[Any]) -> Complex:
        """From an array with one lane, the vector of the elements `index + offsets[lane]`."""
        if len(offsets) == 1:
            return self.get(index + offsets[0])
        here = self.after(index).base
        parts = [load(here, 2 * offset + lane_numbers(2), self.real) for offset in offsets]
        while len(parts) > 2:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(low, range(2 * low.lanes), high) for low, high in pairs]
        return Complex(
            *(shuffle(parts[0], range(k, 2 * len(offsets), 2), parts[1]) for k in (0, 1))
        )

    def scatter(self, index: Any, offsets: Sequence[Any], value: Complex) -> None:
        if len(offsets) == 1:
            return self.set(index + offsets[0], value)
        here, lanes = self.after(index).base, len(offsets)
        for lane, offset in enumerate(offsets):
            pair = shuffle(value.real, [lane, lane + lanes], value.imag)
            store(here, 2 * offset + lane_numbers(2), pair)


def either(which: Scalar, pair: Sequence[Planes]) -> Planes:
    return pair[0]._replace(base=select(which.equals(0), pair[0].base, pair[1].base))
