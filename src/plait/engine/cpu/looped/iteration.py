"""What the iterations for eigenvalues and singular values share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.cpu.looped.vectors import exchange_rows, update
from plait.engine.ir import BOOL
from plait.engine.kernel import control, maths, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import (
    Scalar,
    bitcast,
    constant,
    greater,
    lane_numbers,
    lesser,
    multiply_add,
    select,
)
from plait.engine.kernel.views import Buffer, View, dense_strides

# Up to this order LAPACK iterates too. Beyond it, it divides and conquers, and gives other signs.
LARGEST_ORDER_WITH_VECTORS = 25


def view_at(address: Scalar, dtype: np.dtype, *shape: Any) -> View:
    """Inside a routine, an array that its caller has made with `memory.empty`."""
    lanes = current.module.function.lanes
    return View(Buffer(), address, dtype, shape, dense_strides(shape, lanes), lane_numbers(lanes))


def scratch_rows(count: int, length: Any, dtype: np.dtype) -> View:
    return memory.empty([count, math.isqrt(tuning.LARGEST_LOOPED_MATRIX)], dtype).along(
        1, 0, length
    )


def rounding(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).eps) / 2


def where_any(wanted: Scalar, step: Callable[[Any], Any], state: Sequence[Any] = ()) -> list[Any]:
    """`state`, which `step(wanted)` replaces in the lanes that want it, if there are any."""

    def taken() -> list[Any]:
        lanes = wanted if wanted.lanes > 1 else constant(True, BOOL)
        return [select(lanes, new, old) for new, old in zip(step(lanes) or (), state, strict=True)]

    return control.branch(control.any_lane(wanted), taken, lambda: state)


def put(x: View, index: Any, value: Any, wanted: Any) -> None:
    x[index] = select(wanted, value, x[index])


def normalize(a: View) -> tuple[Scalar, Scalar]:
    """Divide the dense `a` by a power of two near its largest entry, which is returned.

    Also gives whether `a` was finite. If not, it is cleared.
    """
    info, entries = np.finfo(a.dtype), a.restride([a.size], a.strides[-1:])
    word = np.dtype(f"i{a.dtype.itemsize}")
    exponent = bitcast(constant(np.inf, a.dtype), word)

    def scan(i: Any, largest: Any) -> list[Any]:
        return [greater(largest, bitcast(entries[i], word) & exponent)]

    (bits,) = control.loop(a.size, scan, [bitcast(constant(info.tiny, a.dtype), word)])
    divisor = lesser(bitcast(bits, a.dtype), constant(1 / info.tiny, a.dtype))
    is_finite, factor = bits < exponent, 1 / divisor
    update(entries, lambda x: select(is_finite, x * factor, 0))
    return divisor, is_finite


def _magnified(f: Scalar, g: Scalar) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """Two numbers that are not huge, and their length, times a factor; and its inverse."""
    lowest = np.finfo(f.dtype).minexp
    are_tiny = abs(f) + abs(g) < 2.0 ** (lowest // 3)  # Their squares might vanish.
    factor, one = 2.0 ** (-3 * lowest // 4), constant(1, f.dtype)
    f, g = (select(are_tiny, x * factor, x) for x in (f, g))
    return f, g, maths.sqrt(multiply_add(f, f, g * g)), select(are_tiny, 1 / factor, one)


def length(f: Scalar, g: Scalar) -> Scalar:
    *_, size, inverse = _magnified(f, g)
    return size * inverse


def rotation(f: Scalar, g: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """The cosine, which is not negative, and sine that turn `(f, g)` into `(r, 0)`; and `r`."""
    f, g, size, inverse = _magnified(f, g)
    r, is_null = select(f < 0, -size, size), size.equals(0)
    return select(is_null, 1, f / r), select(is_null, 0, g / r), r * inverse


def rotate(x: View, y: View, cosine: Any, sine: Any, wanted: Any) -> None:
    def visit(first: View, second: View) -> None:
        p, q = first[()], second[()]
        first[()] = select(wanted, multiply_add(cosine, p, sine * q), p)
        second[()] = select(wanted, multiply_add(cosine, q, -sine * p), q)

    memory.for_each([x, y], visit, work=0)


def finish(
    values: View, vectors: Sequence[View], divisor: Scalar, failed: Scalar, descending: bool
) -> None:
    """Sort the values, with the rows of `vectors`, and undo `normalize`. Failed lanes get NaN."""
    n, nan = values.shape[0], constant(np.nan, values.dtype)

    def place(i: Any) -> None:
        def compare(turn: Any, chosen: Any, best: Any) -> list[Any]:
            value = values[j := i + 1 + turn]
            wins = best < value if descending else value < best
            return [select(wins, j, chosen), select(wins, value, best)]

        exchange_rows([values, *vectors], i, control.loop(n - 1 - i, compare, [i, values[i]])[0])
        values[i] = select(failed, nan, values[i] * divisor)

    def spoil() -> None:
        for x in vectors:
            flat = x.restride([x.size], x.strides[-1:])
            control.loop(x.size, lambda i, flat=flat: put(flat, i, nan, failed))

    control.loop(n, place)
    control.branch(control.any_lane(failed), spoil, rare=True)
