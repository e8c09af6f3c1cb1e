"""Allocating and copying the arrays of generated code.

A large array is a `View` of memory. A small one is "in registers": a NumPy object array of scalars.

An array of a modest static size takes a part of the function's scratch memory. The others are heap
blocks, which the function keeps in slots. A slot reallocates only to grow, passes from one buffer
to the next as they die, and is freed when the function returns, also after a failure. So the
steps of a loop allocate nothing once the first has run.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.base.errors import Failure
from plait.engine.ir import BOOL, INDEX
from plait.engine.kernel import control
from plait.engine.kernel.access import load, store
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import is_frequent, shared
from plait.engine.kernel.instructions import POINTER
from plait.engine.kernel.runs import (
    are_runs,
    is_long_vector,
    load_runs,
    packed_form,
    packed_parts,
    pieces,
    store_runs,
)
from plait.engine.kernel.scalars import (
    Scalar,
    address,
    bitcast,
    call,
    constant,
    convert,
    lane_numbers,
    lane_of,
    lesser,
    lift,
    quotient,
    select,
)
from plait.engine.kernel.tasks import unordered_loop
from plait.engine.kernel.views import Buffer, Scratch, Slot, View, dense_strides, plain, same

LARGEST_ALLOCATION = 1 << 46
# For finding faults in plait: every array in memory gets a heap block, before a guard page.
GUARDED = os.environ.get("PLAIT_GUARD_PAGES") == "1"
# The size is -1 if it is negative or overflows.
NO_MEMORY = Failure(MemoryError, "cannot allocate {:,} bytes for an array.")
_LARGEST_UNLISTED = 2048  # Bytes of a buffer that `explain` does not mention.
_SLOTS_COMPARED = 16


def take_slot(size: int | None = None) -> Slot:
    """A free slot, if possible one that has held about `size` bytes."""
    free, wanted = current.module.function.free_slots, math.log1p(size or 1 << 20)
    latest = list(islice(reversed(free), _SLOTS_COMPARED)) or [Slot()]
    slot = min(latest, key=lambda s: abs(math.log1p(s.last_size or 1 << 20) - wanted))
    free.pop(slot, None)
    slot.last_size = size
    return slot


def tabulate(shape: Sequence[int], element: Callable[[tuple[int, ...]], Any]) -> np.ndarray:
    """An array in registers."""
    array = np.empty(shape, object)
    for index in np.ndindex(*shape):
        array[index] = element(index)
    return array


def constants(values: np.ndarray) -> np.ndarray:
    return tabulate(values.shape, lambda index: constant(values[index], values.dtype))


def in_registers(array: Any) -> np.ndarray:
    if not isinstance(array, View):
        return array
    if array.is_dense and are_runs(array.offset, array.size):
        elements = iter(load_runs(array.base, array.offset, array.size, array.dtype))
        return tabulate(array.shape, lambda _: next(elements))
    if array.is_dense and is_long_vector(array) and current.module.function.lanes == 1:
        parts = packed_parts(array.size)
        vectors = [array[part.start + lane_numbers(len(part))] for part in parts]
        elements = (lane_of(x, lane) for x in vectors for lane in range(x.lanes))
        return tabulate(array.shape, lambda _: next(elements))
    return tabulate(array.shape, array.__getitem__)


def table(values: np.ndarray) -> View:
    """A constant array in the compiled code."""
    return View(Buffer(), address(values.tobytes()), values.dtype, values.shape)


def in_memory(array: Any, dtype: np.dtype) -> View:
    if isinstance(array, View):
        return array
    if all(getattr(x, "constant", None) is not None for x in array.flat):
        return table(np.array([x.constant for x in array.flat], dtype).reshape(array.shape))
    view = empty(array.shape, dtype)
    copy(view, array)
    return view


def byte_count(shape: Sequence[Any], itemsize: int) -> Any:
    """The bytes that an array takes, or -1 if an extent is negative or the product overflows."""
    exact = math.prod(shape, start=itemsize)
    if isinstance(exact, int):
        return exact if exact < LARGEST_ALLOCATION else -1
    rough = math.prod(convert(lift(n), np.float64) for n in shape) * itemsize
    valid = rough < LARGEST_ALLOCATION
    for extent in shape:
        valid = valid & (lift(extent) >= 0)
    return select(valid, exact, -1)


def at_most(count: Any, limit: Any) -> Any:
    """`count`, which never exceeds `limit`. Exported code then needs no heap for so many items."""
    current.module.limits[count] = lift(limit)
    return count


def reserve(slot: Slot, size: Any, keep: Any = 0, factors: Sequence[Any] = ()) -> Scalar:
    """Make `slot` hold at least `size` bytes, and preserve the first `keep`.

    With something to keep, the block at least doubles, so that appending takes linear time.
    """
    function = current.module.function
    slot.requests.append(factors or [size])

    def enlarge() -> list[Scalar]:
        site = current.module.site(NO_MEMORY)
        block = call("plait_reserve", POINTER, control.CALL, site, slot.address, size, keep)
        control.fail_if(block.equals(address(None)))
        return [block]

    if not function.is_in_loop or len(function.heap_slots) > tuning.MOST_INLINED_SLOTS:
        return enlarge()[0]
    base, capacity = slot.read()
    # Unsigned, so that a size of -1 is too large. A block has a byte to spare, so is never null.
    too_small = bitcast(capacity, np.uint64) <= bitcast(lift(size), np.uint64)
    lanes, function.lanes = function.lanes, 1  # All lanes share the block.
    (block,) = control.branch(too_small, enlarge, lambda: [base], rare=True)
    function.lanes = lanes
    return block


def empty(shape: Sequence[Any], dtype: Any, on_heap: bool = False) -> View:
    """A new array. In a vector loop each lane gets its own, interleaved with the others."""
    function, dtype = current.module.function, np.dtype(dtype)
    lanes, shape = function.lanes, [plain(n) for n in shape]
    size = plain(byte_count(shape, dtype.itemsize * lanes))
    static = size if isinstance(size, int) and size >= 0 else None
    if static is not None and static <= tuning.LARGEST_SCRATCH_ARRAY and not (on_heap or GUARDED):
        scratch = Scratch(static)
        buffer, base = Buffer(None, True, scratch), scratch.address
    else:
        slot = take_slot(static)
        buffer = Buffer(slot, writable=True)
        base = reserve(slot, size, factors=[*shape, dtype.itemsize * lanes])
    if buffer.slot or size > _LARGEST_UNLISTED:
        current.module.note("buffer", f"{dtype}{describe(shape)}")
    current.module.new_buffers.append(buffer)
    return View(buffer, base, dtype, shape, dense_strides(shape, lanes), lane_numbers(lanes))


def describe(shape: Sequence[Any]) -> str:
    return f"[{','.join(str(n) if isinstance(n, int) else '?' for n in shape)}]"


def lanes_for(dtype: np.dtype) -> int:
    """How many elements fill a vector register."""
    return max(2, current.module.target.vector_bytes // (4 if dtype == BOOL else dtype.itemsize))


def polling_work(view: View) -> int:
    """For a pass over `view`: 1 if its loops must count their work, to let Ctrl-C in, or else 0.

    A short pass counts it here, at once, since a loop around it may not know of a copy.
    """
    if not isinstance(view.size, int) or view.size >= tuning.WORK_BETWEEN_POLLS:
        return 1
    if view.size > tuning.LONGEST_UNCOUNTED_COPY:
        control.spend(view.size)
    return 0


def steps_per_task(elements_each: Any) -> int | None:
    """For a pass whose steps each move so many elements; `None` if that is not known."""
    is_known = isinstance(elements_each, int) and elements_each > 0
    return -(-tuning.COPIED_PER_TASK // elements_each) if is_known else None


def for_each(views: Sequence[View], visit: Callable[..., None], work: int | None = None) -> None:
    """Call `visit` with 0-d views of corresponding elements, in any order, on any thread.

    The loops follow the first view's order of memory.
    """
    first = views[0]
    if first.ndim == 0:
        return visit(*views)
    if all(isinstance(stride, int) for stride in first.strides):
        order = sorted(range(first.ndim), key=lambda axis: -abs(first.strides[axis]))
        views = [view.transpose(order) for view in views]
    while views[0].ndim > 1:
        counts = [1] * (views[0].ndim - 2) + [2]
        flatter = [merged for view in views if (merged := view.merged(*counts))]
        if len(flatter) < len(views):
            break
        views = flatter
    extent, each = views[0].shape[0], polling_work(first) if work is None else work

    def row(i: Any, _: Any = None) -> None:
        for_each([view.at(i) for view in views], visit, each)

    if views[0].ndim > 1:
        row_size = plain(math.prod(views[0].shape[1:]))
        unordered_loop(extent, row, steps_per_task(row_size), each * tuning.LONGEST_UNROLLED_COPY)
    elif isinstance(extent, int) and extent <= tuning.LONGEST_UNROLLED_COPY:
        for i in range(extent):
            row(i)
    elif current.module.function.lanes == 1 and same(views[0].strides[0], 1):
        lanes = lanes_for(first.dtype)
        whole = quotient(extent, lanes) * lanes

        def run(start: Any, count: Any) -> None:
            control.vector_loop(start, count, lanes, row, whole_steps=True, work=each * lanes)

        if isinstance(whole, int) and whole >= 2 * tuning.COPIED_PER_TASK:
            size = tuning.COPIED_PER_TASK
            unordered_loop(
                -(-whole // size), lambda k: run(k * size, lesser(size, whole - k * size)), 1
            )
        else:
            run(0, whole)
        control.loop(extent - whole, lambda i: row(whole + i))
    else:
        control.loop(extent, row, work=each)


def _store_packed(target: View, source: np.ndarray) -> bool:
    """Store registers as the vectors that they came from, if they did."""
    if source.size < 2 or not target.is_dense or current.module.function.lanes > 1:
        return False
    parts = packed_parts(source.size)
    vectors = [packed_form(source.ravel()[part]) for part in parts]
    if any(vector is None for vector in vectors):
        return False
    for part, vector in zip(parts, vectors, strict=True):
        store(target.base, target.offset + part.start + lane_numbers(len(part)), vector)
    return True


def _crossed_axes(target: View, source: View) -> list[int] | None:
    """If the views are contiguous along different long axes, an order that has those two last."""
    inner = [
        [a for a, n in enumerate(view.shape) if same(view.strides[a], 1) and not same(n, 1)][:1]
        for view in (source, target)
    ]
    axes = inner[0] + inner[1]
    is_long = all(
        isinstance(target.shape[a], int) and target.shape[a] >= tuning.TRANSPOSED_TILE for a in axes
    )
    if len(set(axes)) < 2 or not is_long or current.module.function.lanes > 1:
        return None
    return [*(a for a in range(target.ndim) if a not in axes), *axes]


def _copy_in_tiles(target: View, source: View) -> None:
    """Transpose in tiles, grouped in squares that use whole cache lines. Edge tiles overlap."""
    side, work = tuning.TRANSPOSED_TILE, polling_work(target) * tuning.COLUMNS_AT_ONCE**2
    extents = target.shape[-2:]
    tiles = [min(tuning.COLUMNS_AT_ONCE // side, -(-extent // side)) for extent in extents]
    down, across = (-(-extent // (side * n)) for extent, n in zip(extents, tiles, strict=True))

    def tile(to: View, values: View, row: Any, column: Any) -> None:
        top = lesser(row * side, extents[0] - side)
        columns = lesser(column * side, extents[1] - side) + lane_numbers(side)
        for k, vector in enumerate(in_registers(values.T.at(columns).along(0, top, side))):
            to[top + k, columns] = vector

    def band(to: View, values: View, row: Any) -> None:
        def square(column: Any) -> None:
            def each(k: Any) -> None:
                lower = quotient(k, tiles[1])
                tile(to, values, row * tiles[0] + lower, (column - lower) * tiles[1] + k)

            control.loop(tiles[0] * tiles[1], each)

        control.loop(across, square, work=work)

    def matrices(to: View, values: View) -> None:
        if to.ndim == 2:
            each = steps_per_task(extents[1] * side * tiles[0])
            unordered_loop(down, lambda row: band(to, values, row), each)
        else:
            # Threads take the outermost axis that is long enough to share out evenly.
            is_long = isinstance(to.shape[0], int) and to.shape[0] >= side
            each = steps_per_task(plain(math.prod(to.shape[1:]))) if is_long else None
            unordered_loop(to.shape[0], lambda i: matrices(to.at(i), values.at(i)), each)

    matrices(target, source)


def _with_axes_merged(target: View, source: View) -> tuple[View, View]:
    """Neighbouring axes become one, where both views have them in order and without a gap."""
    for axis in reversed(range(target.ndim - 1)):
        counts = [*[1] * axis, 2, *[1] * (target.ndim - axis - 2)]
        if (to := target.merged(*counts)) and (values := source.merged(*counts)):
            target, source = to, values
    return target, source


def _copy_across_lanes(target: View, source: View) -> bool:
    """If one view is interleaved, and each lane has whole rows of the other, transpose tiles."""
    apart = source if target.is_interleaved else target
    axes = [a for a, n in enumerate(apart.shape) if same(apart.strides[a], 1) and not same(n, 1)]
    if target.is_interleaved == source.is_interleaved or not (axes and isinstance(apart.size, int)):
        return False
    if not are_runs(apart.offset, apart.shape[axes[0]]):
        return False
    order = [*(a for a in range(apart.ndim) if a != axes[0]), axes[0]]
    views = [view.transpose(order) for view in (target, source)]
    flat = [merged for view in views if (merged := view.merged(view.ndim))]
    views = flat if len(flat) == 2 else views
    extent = views[0].shape[-1]
    width = pieces(extent, min(tuning.TRANSPOSED_TILE, apart.offset.lanes))[0]

    def row(to: View, values: View) -> None:
        def tile(number: Any) -> None:
            span = 0, lesser(number * width, extent - width), width
            copy(to.along(*span), in_registers(values.along(*span)))

        control.loop(-(-extent // width), tile)

    for_each_core(views[0].ndim - 1, views, row)
    return True


def _copy_memory(target: View, source: View) -> None:
    if _copy_across_lanes(target, source):
        return
    if axes := _crossed_axes(*(flatter := _with_axes_merged(target, source))):
        _copy_in_tiles(*(view.transpose(axes) for view in flatter))
    else:
        for_each([target, source], lambda to, value: to.__setitem__((), value[()]))


def copy(target: View, source: Any) -> None:
    """Write `source`, in memory or in registers, to `target`, which it must not overlap."""
    if isinstance(source, View):
        if target.coincides_with(source):
            return
        is_long = isinstance(target.size, int) and target.size > tuning.LONGEST_UNROLLED_COPY
        if is_long and is_frequent((copy, target.shape, target.dtype)):
            shared(copy, _copy_memory, target, source)
        else:
            _copy_memory(target, source)
    elif target.is_dense and are_runs(target.offset, source.size):
        store_runs(target.base, target.offset, [lift(x, target.dtype) for x in source.flat])
    elif not _store_packed(target, source):
        for index in np.ndindex(*source.shape):
            target[index] = source[index]


def duplicate(view: View, on_heap: bool = False) -> View:
    result = empty(view.shape, view.dtype, on_heap)
    current.module.note("copy", f"{view.dtype}{describe(view.shape)}")
    copy(result, view)
    return result


def dense(view: View) -> View:
    """`view` in C order, copied only if need be."""
    return view if view.is_dense else duplicate(view)


def _exchange(first: Scalar, second: Scalar) -> None:
    """Exchange the contents of the slots at two addresses."""
    for word, dtype in enumerate((POINTER, INDEX)):
        one, other = load(first, word, dtype), load(second, word, dtype)
        store(first, word, other)
        store(second, word, one)


def move_blocks(targets: Sequence[Slot], sources: Sequence[Slot]) -> None:
    """Give each target the block of its source, all at once. Displaced blocks go to the sources."""
    both = set(targets).intersection(sources)
    displaced = [slot for slot in targets if slot not in both]
    vacated = [slot for slot in sources if slot not in both]
    source_of = dict(zip([*targets, *vacated], [*sources, *displaced], strict=True))
    is_long = len(source_of) > tuning.MOST_INLINED_SLOTS
    for start in list(source_of):  # A cycle of moves is a series of exchanges.
        target = start
        while (source := source_of.pop(target, start)) is not start:
            target.partners.append(source)
            source.partners.append(target)
            if is_long:
                shared(_exchange, _exchange, target.address, source.address)
            else:
                _exchange(target.address, source.address)
            target = source


def for_each_core(rank: int, views: Sequence[View], visit: Callable[..., Any]) -> None:
    """Call `visit` with the sub-arrays at each index of the first `rank` axes."""
    if rank == 0:
        visit(*views)
    else:
        control.loop(
            views[0].shape[0], lambda i: for_each_core(rank - 1, [v.at(i) for v in views], visit)
        )
