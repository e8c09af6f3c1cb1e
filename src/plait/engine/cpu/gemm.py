"""Products of real matrices, on plait's own threads.

The blocking is that of Goto and van de Geijn (2008). A block of the right matrix is packed into
panels a few vectors wide, and a strip of the left one meets each panel in a tile of registers.
Sizes and strides are arguments of the generated routine, so all large products of a dtype share it.
"""

from __future__ import annotations

from itertools import islice
from typing import Any

from plait.engine import tuning
from plait.engine.kernel import control, memory
from plait.engine.kernel.access import load, store
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import call_routine, shared, view_from, words_of
from plait.engine.kernel.runs import load_runs, pieces
from plait.engine.kernel.scalars import (
    Scalar,
    constant,
    lane_numbers,
    lesser,
    multiply_add,
    quotient,
    select,
    spread,
)
from plait.engine.kernel.tasks import in_task, run_tasks, unordered_loop
from plait.engine.kernel.views import View, same

_TRANSPOSED = 8  # Rows that are packed at once from a transposed matrix.


def _blocks(extent: Any, size: int) -> Any:
    return quotient(extent + (size - 1), size)


def _accumulate(
    rows: list[Any], step: Any, right: View, depth: Any, starts: Any, lanes: int, sums: list[Any]
) -> list[Any]:
    """Add to a tile the product of `rows`, given as addresses, and `lanes` columns at `starts`."""

    def add_products(k: Any, *totals: Any) -> list[Any]:
        vectors = [right[k, start + lane_numbers(lanes)] for start in starts]
        left = [load(row, k * step, right.dtype) for row in rows]
        pairs = [(a, b) for a in left for b in vectors]
        return [multiply_add(*pair, total) for total, pair in zip(totals, pairs, strict=True)]

    return control.loop(depth, add_products, sums)


def _tile_vectors() -> int:
    return 2 * current.module.target.registers_per_stream


def _tile_height() -> int:
    return 8 if current.module.target.vector_bytes == 64 else 6


class _Task:
    """Computes `result = x @ y` for one block of the result, whose rows are contiguous."""

    def __init__(self, x: View, y: View, result: View) -> None:
        self.x, self.y, self.result = x, y, result
        self.dtype = x.dtype
        self.lanes = memory.lanes_for(x.dtype)
        self.width = _tile_vectors() * self.lanes
        self.height = _tile_height()
        self.panels = memory.empty(
            [tuning.PRODUCT_COLUMNS // self.width, tuning.PRODUCT_DEPTH, self.width], x.dtype
        )
        self.strip = memory.empty([tuning.PRODUCT_DEPTH, self.height], x.dtype)

    def _pack(self, source: View, target: View, first: Any) -> None:
        """Copy columns from `first` on. Past the last one, it is repeated."""
        (depth, columns), (down, across) = source.shape, source.strides
        width = target.shape[1]
        lanes, starts = pieces(width, self.lanes)
        parts = [start + lane_numbers(lanes) for start in starts]

        def contiguous(k: Any) -> None:
            for part in parts:
                target[k, part] = load(source.pointer, k * down + first + part, self.dtype)

        def scattered(k: Any) -> None:
            for part in parts:
                target[k, part] = source[k, lesser(first + part, columns - 1)]

        def transposed(block: Any) -> None:
            top = lesser(block * _TRANSPOSED, depth - _TRANSPOSED)
            for part in parts:
                offset = lesser(first + part, columns - 1) * across + top
                for k, row in enumerate(load_runs(source.pointer, offset, _TRANSPOSED, self.dtype)):
                    target[top + k, part] = row

        def irregular() -> None:
            control.branch(
                down.equals(1) & (depth >= _TRANSPOSED) & (width % self.lanes == 0),
                lambda: control.loop(_blocks(depth, _TRANSPOSED), transposed),
                lambda: control.loop(depth, scattered),
            )

        is_whole = across.equals(1) & (first + width <= columns)
        control.branch(is_whole, lambda: control.loop(depth, contiguous), irregular)

    def _update_strip(self, x: View, top: Any, is_first: Any) -> None:
        (count, depth), columns = x.shape, self.result.shape[1]
        # Rows past the end repeat the last one, and store the same values again.
        numbers = [lesser(top + r, count - 1) for r in range(self.height)]
        is_packed = ~x.strides[1].equals(1)
        control.branch(is_packed, lambda: self._pack(x.T, self.strip, top))
        rows = [
            select(is_packed, self.strip.T.at(r).pointer, x.at(number).pointer)
            for r, number in enumerate(numbers)
        ]
        step = select(is_packed, self.height, 1)
        zero = spread(constant(0, self.dtype), self.lanes)

        def tile(panel: Any) -> None:
            places = [
                (self.result.at(number).pointer, panel * self.width + v * self.lanes)
                for number in numbers
                for v in range(_tile_vectors())
            ]

            def at_each(action: Any) -> Any:
                def all_places(masks: bool) -> Any:
                    values: list[Any] = []
                    for k, (row, start) in enumerate(places):
                        index = start + lane_numbers(self.lanes)
                        with control.masked(index < columns if masks else None):
                            values += action(k, row, index) or ()
                    return values

                is_whole = (panel + 1) * self.width <= columns
                return control.branch(is_whole, lambda: all_places(False), lambda: all_places(True))

            sums = control.branch(
                is_first,
                lambda: [zero] * len(places),
                lambda: at_each(lambda k, row, index: [load(row, index, self.dtype)]),
            )
            starts = range(0, self.width, self.lanes)
            right = self.panels.at(panel)
            sums = _accumulate(rows, step, right, depth, starts, self.lanes, sums)
            at_each(lambda k, row, index: store(row, index, sums[k]))

        control.loop(_blocks(columns, self.width), tile)

    def run(self) -> None:
        (rows, depth), columns = self.x.shape, self.y.shape[1]

        def layer(number: Any) -> None:
            span = (
                number * tuning.PRODUCT_DEPTH,
                lesser(tuning.PRODUCT_DEPTH, depth - number * tuning.PRODUCT_DEPTH),
            )
            x, y = self.x.along(1, *span), self.y.along(0, *span)
            control.loop(
                _blocks(columns, self.width),
                lambda panel: self._pack(y, self.panels.at(panel), panel * self.width),
            )
            control.loop(
                _blocks(rows, self.height),
                lambda strip: self._update_strip(x, strip * self.height, number.equals(0)),
            )

        # An empty sum still takes one layer, which writes the zeros.
        layers = _blocks(depth, tuning.PRODUCT_DEPTH) + select(depth.equals(0), 1, 0)
        control.loop(
            layers,
            layer,
            work=tuning.PRODUCT_DEPTH * tuning.PRODUCT_ROWS * tuning.PRODUCT_COLUMNS // self.lanes,
        )


def _multiply_in_place(x: View, y: View, result: View) -> None:
    """For static shapes that are too small or too thin for packing to pay. Edge tiles overlap."""
    (rows, depth), columns = x.shape, y.shape[1]
    if not same(y.strides[1], 1):
        y = memory.duplicate(y)
    lanes, starts = pieces(columns, memory.lanes_for(x.dtype))
    width = columns if len(starts) <= _tile_vectors() else _tile_vectors() * lanes
    starts = pieces(width, lanes)[1]
    strips, panels = _blocks(rows, _tile_height()), _blocks(columns, width)
    height = _blocks(rows, strips)

    def tile(number: Any) -> None:
        strip = quotient(number, panels)
        top = lesser(strip * height, rows - height)
        span = lesser((number - strip * panels) * width, columns - width), width
        left = [x.at(top + r).pointer for r in range(height)]
        zeros = [spread(constant(0, x.dtype), lanes)] * (height * len(starts))
        sums = iter(_accumulate(left, x.strides[1], y.along(1, *span), depth, starts, lanes, zeros))
        for r in range(height):
            for start in starts:
                result[top + r, span[0] + start + lane_numbers(lanes)] = next(sums)

    each = _blocks(tuning.PRODUCT_WORTH_THREADS // 4, depth * height * width)
    unordered_loop(strips * panels, tile, each)


def _suits_packing(x: View, y: View) -> bool:
    (rows, depth), columns = x.shape, y.shape[1]
    if not all(isinstance(extent, int) for extent in (rows, depth, columns)):
        return True
    is_thin = columns <= _tile_vectors() * memory.lanes_for(x.dtype) or rows <= _tile_height()
    # Unpacked, each step down a column of `x` would take a cache line of its own.
    is_orderly = same(x.strides[1], 1) or rows <= tuning.PRODUCT_COLUMNS // 4
    return not (is_thin and is_orderly) and rows * depth * columns > tuning.PRODUCT_WORTH_PACKING


def _is_lopsided(rows: int, columns: int) -> bool:
    """Whether its few blocks of columns do not halve evenly, so that its rows should."""
    is_few = columns < 8 * tuning.PRODUCT_COLUMNS and rows >= tuning.PRODUCT_ROWS // 3
    return is_few and -columns % (2 * tuning.PRODUCT_COLUMNS) > columns // 8


def multiply(x: View, y: View, result: View) -> None:
    """`result = x @ y`, where the rows of `result` are contiguous."""
    (rows, depth), columns = x.shape, y.shape[1]
    current.module.note("product", f"{x.dtype}{memory.describe([rows, depth, columns])}")
    if not _suits_packing(x, y):
        shared(_multiply_in_place, _multiply_in_place, x, y, result)
        return
    work = rows * depth * columns
    parallel = not (in_task() or (isinstance(work, int) and work < tuning.PRODUCT_WORTH_THREADS))
    down, across = _blocks(rows, tuning.PRODUCT_ROWS), _blocks(columns, tuning.PRODUCT_COLUMNS)
    if parallel and isinstance(work, int) and _is_lopsided(rows, columns):
        down += down % 2
    height = quotient(rows + down - 1, down)  # Even blocks keep the threads evenly loaded.
    call_routine(_in_blocks, x.dtype, int(parallel), down, across, height, *words_of(x, y, result))


def _in_blocks(dtype: Any, *words: Scalar) -> None:
    rest = iter(words)
    parallel, down, across, height = islice(rest, 4)
    left, right, product = (view_from(rest, dtype, 2) for _ in range(3))
    (rows, _), columns = left.shape, right.shape[1]

    def task(number: Scalar) -> None:
        row = quotient(number, across)
        top, first = row * height, (number - row * across) * tuning.PRODUCT_COLUMNS
        row_span = top, lesser(height, rows - top)
        column_span = first, lesser(tuning.PRODUCT_COLUMNS, columns - first)
        block = product.along(0, *row_span).along(1, *column_span)
        _Task(left.along(0, *row_span), right.along(1, *column_span), block).run()

    run_tasks(down * across, task, parallel)
