"""Products of real matrices, on plait's own threads.

The blocking is that of Goto and van de Geijn (2008). A block of the right matrix is packed into
panels a few vectors wide, and a strip of the left one meets each panel in a tile of registers.
Sizes and strides are arguments of the generated routine, so all large products of a dtype share it.
"""

from __future__ import annotations

from itertools import islice
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.cpu.windowed import Windowed
from plait.engine.ir import INDEX
from plait.engine.kernel import control, memory
from plait.engine.kernel.access import load, offset_pointer, store
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import call_routine, shared, view_from, words_of
from plait.engine.kernel.runs import load_runs, pieces
from plait.engine.kernel.scalars import (
    Scalar,
    constant,
    greater,
    lane_numbers,
    lesser,
    multiply_add,
    quotient,
    select,
    spread,
)
from plait.engine.kernel.tasks import in_task, run_tasks, unordered_loop
from plait.engine.kernel.views import Buffer, View, same

_TRANSPOSED = 8  # Rows that are packed at once from a transposed matrix.


def _blocks(extent: Any, size: Any) -> Any:
    return quotient(extent + (size - 1), size)


def _accumulate(
    rows: list[Any], place: Any, right: View, depth: Any, parts: list[Any], sums: list[Any]
) -> list[Any]:
    """Add to a tile the product of `rows` and of the vectors of columns in `parts`.

    A row is an address, and its element `k` lies `place(k)` after that.
    """

    def add_products(k: Any, *totals: Any) -> list[Any]:
        vectors, offset = [right[k, part] for part in parts], place(k)
        left = [load(row, offset, right.dtype) for row in rows]
        pairs = [(a, b) for a in left for b in vectors]
        return [multiply_add(*pair, total) for total, pair in zip(totals, pairs, strict=True)]

    return control.loop(depth, add_products, sums)


def _parts(width: int, lanes: int) -> list[Any]:
    """The columns in each vector that covers a row. The last is as narrow as it can be."""
    lanes, starts = pieces(width, lanes)
    last = 1 << ((width - 1) % lanes).bit_length()
    return [
        *(start + lane_numbers(lanes) for start in starts[:-1]),
        width - last + lane_numbers(last),
    ]


def _tile_vectors() -> int:
    return 2 * current.module.target.registers_per_stream


def _tile_height() -> int:
    return 8 if current.module.target.vector_bytes == 64 else 6


def _pack_one_by_one(source: View, target: View, first: Any) -> None:
    """Copy columns from `first` on. Past the last one, it is repeated."""
    depth, columns = source.shape

    def copy_column(j: Any) -> None:
        column = source.T.at(lesser(first + j, columns - 1))
        control.loop(depth, lambda k: target.__setitem__((k, j), column[k]))

    control.loop(target.shape[1], copy_column)


class _Plan(NamedTuple):
    """The blocks of a product: how many there are along each side, and how large."""

    is_parallel: Any
    is_symmetric: Any
    down: Any
    height: Any
    across: Any
    layers: Any
    depth: Any


class _Task:
    """Computes `result = x @ y` for one block of the result, whose rows are contiguous.

    Row `i` is needed only as far as column `i + reach`.
    """

    def __init__(self, x: Windowed, y: View, result: View, plan: _Plan, reach: Any) -> None:
        self.x, self.y, self.result, self.plan, self.reach = x, y, result, plan, reach
        self.dtype = x.dtype
        self.lanes = memory.lanes_for(x.dtype)
        self.width = _tile_vectors() * self.lanes
        self.height = _tile_height()
        self.panels = memory.empty(
            [tuning.PRODUCT_COLUMNS // self.width, tuning.PRODUCT_DEPTH, self.width], x.dtype
        )
        self.strip = memory.empty([tuning.PRODUCT_DEPTH, self.height], x.dtype)
        self.places = memory.empty([tuning.PRODUCT_DEPTH], INDEX)  # Of the elements in a row.

    def _pack_transposed(self, y: View, panel: View, first: Any) -> None:
        """For contiguous columns from `first` on. Past the last one, it is repeated."""
        (depth, columns), numbers = y.shape, lane_numbers(_TRANSPOSED)

        def square(across: Any, down: Any) -> None:
            top, part = (
                lesser(down * _TRANSPOSED, depth - _TRANSPOSED),
                across * _TRANSPOSED + numbers,
            )
            offset = lesser(first + part, columns - 1) * y.strides[1]
            start = offset_pointer(y.pointer, top, self.dtype)
            for k, row in enumerate(load_runs(start, offset, _TRANSPOSED, self.dtype)):
                panel[top + k, part] = row

        control.loop(
            self.width // _TRANSPOSED,
            lambda across: control.loop(_blocks(depth, _TRANSPOSED), lambda k: square(across, k)),
        )

    def _pack_strip(self, x: View, top: Any) -> None:
        """For a matrix whose rows are not contiguous. Its columns usually are."""
        (count, depth), parts = x.shape, _parts(self.height, self.lanes)

        def copy_column(k: Any) -> None:
            for part in parts:
                self.strip[k, part] = load(x.T.at(k).pointer, top + part, self.dtype)

        control.branch(
            x.strides[0].equals(1) & (top + self.height <= count),
            lambda: control.loop(depth, copy_column),
            lambda: _pack_one_by_one(x.T, self.strip, top),
        )

    def _pack_panels(self, y: View) -> None:
        """Contiguous rows are read in one run each, which the CPU can fetch ahead."""
        (depth, columns), numbers = y.shape, lane_numbers(self.lanes)
        whole = select(y.strides[1].equals(1), quotient(columns, self.width), 0)

        def copy_part(k: Any, panel: Any) -> None:
            for start in range(0, self.width, self.lanes):
                value = load(y.at(k).pointer, panel * self.width + start + numbers, self.dtype)
                self.panels[panel, k, start + numbers] = value

        def pack_irregular(number: Any) -> None:
            panel, first = self.panels.at(whole + number), (whole + number) * self.width
            control.branch(
                y.strides[0].equals(1) & (depth >= _TRANSPOSED) & (self.width >= _TRANSPOSED),
                lambda: self._pack_transposed(y, panel, first),
                lambda: _pack_one_by_one(y, panel, first),
            )

        control.loop(depth, lambda k: control.loop(whole, lambda panel: copy_part(k, panel)))
        control.loop(_blocks(columns, self.width) - whole, pack_irregular)

    def _update_strip(self, x: Windowed, top: Any, is_first: Any, is_packed: Any) -> None:
        (count, depth), columns = x.shape, self.result.shape[1]
        # Rows past the end repeat the last one, and store the same values again.
        numbers = [lesser(top + r, count - 1) for r in range(self.height)]
        control.branch(is_packed, lambda: self._pack_strip(x.matrix, top))
        starts = [offset_pointer(x.matrix.at(i).pointer, x.rows[i], self.dtype) for i in numbers]
        rows = [select(is_packed, self.strip.T.at(r).pointer, at) for r, at in enumerate(starts)]
        zero = spread(constant(0, self.dtype), self.lanes)

        def tile(panel: Any) -> None:
            places = [
                (self.result.at(number).pointer, panel * self.width + v * self.lanes)
                for number in numbers
                for v in range(_tile_vectors())
            ]

            def at_each(action: Any, is_load: bool = False) -> Any:
                def all_places(masks: bool) -> Any:
                    values: list[Any] = []
                    for k, (row, start) in enumerate(places):
                        index = start + lane_numbers(self.lanes)
                        with control.masked(index < columns if masks else None):
                            values += action(k, row, index) or ()
                    return values

                if is_load and current.module.target.vector_bytes == 64:  # Masks are free there.
                    return all_places(True)
                is_whole = (panel + 1) * self.width <= columns
                return control.branch(is_whole, lambda: all_places(False), lambda: all_places(True))

            sums = control.branch(
                is_first,
                lambda: [zero] * len(places),
                lambda: at_each(lambda k, row, index: [load(row, index, self.dtype)], is_load=True),
            )
            right, parts = self.panels.at(panel), _parts(self.width, self.lanes)
            sums = _accumulate(rows, self.places.__getitem__, right, depth, parts, sums)
            at_each(lambda k, row, index: store(row, index, sums[k]))

        needed = greater(0, lesser(columns, top + self.height + self.reach))
        control.loop(_blocks(needed, self.width), tile)

    def run(self) -> None:
        (rows, depth), plan = self.x.shape, self.plan
        stride = self.x.matrix.strides[1]
        is_packed = ~(stride.equals(1) | stride.equals(0))
        step = select(is_packed, self.height, stride)

        def layer(number: Any) -> None:
            span = number * plan.depth, lesser(plan.depth, depth - number * plan.depth)
            x = self.x.along(1, *span)
            self._pack_panels(self.y.along(0, *span))
            control.loop(span[1], lambda k: self.places.__setitem__(k, k * step + x.columns[k]))
            control.loop(
                _blocks(rows, self.height),
                lambda k: self._update_strip(x, k * self.height, number.equals(0), is_packed),
            )

        work = tuning.PRODUCT_DEPTH * tuning.PRODUCT_ROWS * tuning.PRODUCT_COLUMNS // self.lanes
        control.loop(plan.layers, layer, work=work)


def _multiply_in_place(x: View, y: View, result: View) -> None:
    """For a static result that is too small or too thin for packing to pay. Edge tiles overlap."""
    (rows, depth), columns = x.shape, y.shape[1]
    if not same(y.strides[1], 1):
        y = memory.duplicate(y)
    lanes, starts = pieces(columns, memory.lanes_for(x.dtype))
    width = columns if len(starts) <= _tile_vectors() else _tile_vectors() * lanes
    strips, panels = _blocks(rows, _tile_height()), _blocks(columns, width)
    height = _blocks(rows, strips)

    def tile(number: Any) -> None:
        strip = quotient(number, panels)
        top = lesser(strip * height, rows - height)
        span = lesser((number - strip * panels) * width, columns - width), width
        left = [x.at(top + r).pointer for r in range(height)]
        right, parts = y.along(1, *span), _parts(width, lanes)
        zeros = [spread(constant(0, x.dtype), part.lanes) for part in parts] * height
        sums = iter(_accumulate(left, lambda k: k * x.strides[1], right, depth, parts, zeros))
        for r in range(height):
            for part in parts:
                result[top + r, span[0] + part] = next(sums)

    each = _blocks(tuning.PRODUCT_WORTH_THREADS // 4, _estimated(depth) * height * width)
    unordered_loop(strips * panels, tile, each)


def _multiply_streaming(x: View, y: View, result: View) -> None:
    """For few rows and a large `y`, whose rows are read from end to end. Sums wait in memory."""
    (rows, depth), columns = x.shape, y.shape[1]
    lanes, height = memory.lanes_for(x.dtype), tuning.STREAMED_DEPTH
    tasks = 2 * _blocks(columns, 2 * tuning.STREAMED_COLUMNS)
    width = _blocks(columns, tasks * lanes) * lanes

    def layer(first: Any, count: Any, top: Any, height: int, is_first: bool) -> None:
        def column(j: Any, _: Any = None) -> None:
            vectors = [y[top + k, j] for k in range(height)]

            def row(i: Any) -> None:
                total = constant(0, x.dtype) if is_first else result[i, j]
                for k, vector in enumerate(vectors):
                    total = multiply_add(x[i, top + k], vector, total)
                result[i, j] = total

            control.loop(rows, row)

        whole = count & -lanes
        control.vector_loop(first, whole, lanes, column, whole_steps=True)
        if columns % lanes:
            control.loop(count - whole, lambda j: column(first + whole + j))

    def task(number: Any) -> None:
        span = number * width, lesser(width, columns - number * width)
        layers, rest = divmod(depth - 1, height)
        layer(*span, 0, rest + 1, is_first=True)
        control.loop(
            layers, lambda k: layer(*span, rest + 1 + k * height, height, False), work=rows * width
        )

    unordered_loop(_blocks(columns, width), task, 1)


def _estimated(extent: Any) -> int:
    return extent if isinstance(extent, int) else tuning.ASSUMED_EXTENT


def _are_static(x: View, y: View) -> bool:
    return all(isinstance(extent, int) for extent in (*x.shape, *y.shape))


def _exceeds_cache(x: View) -> bool:
    return x.size * x.dtype.itemsize > tuning.LARGEST_CACHED_FACTOR


def _suits_streaming(x: View, y: View) -> bool:
    if not (_are_static(x, y) and same(y.strides[1], 1) and _exceeds_cache(y)):
        return False
    return x.shape[0] <= tuning.MOST_STREAMED_ROWS and y.shape[1] > tuning.PRODUCT_COLUMNS


def _suits_packing(x: View, y: View) -> bool:
    (rows, depth), columns = x.shape, y.shape[1]
    if not (isinstance(rows, int) and isinstance(columns, int)):
        return True
    is_thin = columns <= _tile_vectors() * memory.lanes_for(x.dtype) or rows <= _tile_height()
    # Unpacked, each step down a column of `x` would take a cache line of its own.
    is_orderly = same(x.strides[1], 1) or rows <= tuning.PRODUCT_COLUMNS // 4
    if not isinstance(depth, int):
        return not (is_thin and is_orderly and in_task())
    return not (is_thin and is_orderly) and rows * depth * columns > tuning.PRODUCT_WORTH_PACKING


def _is_better_transposed(x: View, y: View) -> bool:
    """Whether one factor is large and lies column by column, and the other is thin."""
    if not _are_static(x, y):
        return False
    (rows, depth), columns, most = x.shape, y.shape[1], tuning.THICKEST_TRANSPOSED
    if same(x.strides[0], 1) and _exceeds_cache(x) and columns <= most < rows // 4:
        return True
    is_thin = rows <= min(most, columns // 4, depth // 4)
    return is_thin and same(y.strides[0], 1) and not same(y.strides[1], 1)


def is_symmetric(x: Any, y: View) -> bool:
    """Whether `y` is the transpose of `x`, and so large that half of the product repays a copy."""
    if not isinstance(x, View) or not all(map(same, x.shape, y.T.shape)):
        return False
    is_large = min(map(_estimated, x.shape)) >= tuning.SMALLEST_SYMMETRIC_SIDE
    return is_large and x.coincides_with(y.T)


def _is_lopsided(rows: int, columns: int) -> bool:
    """Whether its few blocks of columns do not halve evenly, so that its rows should."""
    is_few = columns < 8 * tuning.PRODUCT_COLUMNS and rows >= tuning.PRODUCT_ROWS // 3
    return is_few and -columns % (2 * tuning.PRODUCT_COLUMNS) > columns // 8


def _plan(x: Any, y: View) -> _Plan:
    (rows, depth), columns = x.shape, y.shape[1]
    work, symmetric = rows * depth * columns, is_symmetric(x, y)
    parallel = not (in_task() or (isinstance(work, int) and work < tuning.PRODUCT_WORTH_THREADS))
    down = _blocks(rows, tuning.PRODUCT_COLUMNS if symmetric else tuning.PRODUCT_ROWS)
    if parallel and isinstance(work, int) and (symmetric or _is_lopsided(rows, columns)):
        down += down % 2
    # An empty sum still takes one layer, which writes the zeros.
    layers = greater(1, _blocks(depth, tuning.PRODUCT_DEPTH))
    sizes = down, _blocks(rows, down), _blocks(columns, tuning.PRODUCT_COLUMNS), layers
    return _Plan(int(parallel), int(symmetric), *sizes, _blocks(depth, layers))


def _mirror_lower(a: View) -> None:
    n, side = a.shape[0], 2 * tuning.TRANSPOSED_TILE

    def band(number: Any) -> None:
        top = number * side

        def column(k: Any) -> None:
            count = lesser(side, k + 1)
            control.loop(count, lambda i: a.__setitem__((top + i, top + k), a[top + k, top + i]))

        control.loop(n - top, column, work=side)

    unordered_loop(_blocks(n, side), band, memory.steps_per_task(n * side))


def multiply(x: View | Windowed, y: View, result: View) -> None:
    """`result = x @ y`, where the rows of `result` are contiguous.

    Each entry takes its terms from first to last, whichever way it is computed.
    """
    (rows, depth), columns = x.shape, y.shape[1]
    current.module.note("product", f"{x.dtype}{memory.describe([rows, depth, columns])}")
    if isinstance(x, View) and _is_better_transposed(x, y):
        flipped = memory.empty([columns, rows], x.dtype)
        _multiply(y.T, x.T, flipped)
        memory.copy(result, flipped.T)
    else:
        _multiply(x, y, result)


def _multiply(x: View | Windowed, y: View, result: View) -> None:
    if isinstance(x, View) and _suits_streaming(x, y):
        shared(_multiply_streaming, _multiply_streaming, x, y, result)
        return
    if isinstance(x, View) and not _suits_packing(x, y):
        shared(_multiply_in_place, _multiply_in_place, x, y, result)
        return
    plan, left = _plan(x, y), Windowed.plain(x) if isinstance(x, View) else x
    tables = left.rows.pointer, left.columns.pointer, left.rows.strides[0]
    call_routine(_in_blocks, x.dtype, *plan, *tables, *words_of(left.matrix, y, result))
    if plan.is_symmetric:
        _mirror_lower(result)


def _in_blocks(dtype: Any, *words: Scalar) -> None:
    rest = iter(words)
    plan = _Plan(*islice(rest, len(_Plan._fields)))
    *tables, table_step = islice(rest, 3)
    matrix, right, product = (view_from(rest, dtype, 2) for _ in range(3))
    pairs = zip(tables, matrix.shape, strict=True)
    left = Windowed(matrix, *(View(Buffer(), at, INDEX, [n], [table_step]) for at, n in pairs))
    (rows, columns), is_half = product.shape, plan.is_symmetric > 0

    def task(number: Scalar) -> None:
        turn = quotient(number, plan.across)
        # Of a triangle, short and long rows take turns, so that each thread gets some of both.
        paired = select((turn & 1).equals(0), turn >> 1, plan.down - 1 - (turn >> 1))
        top = select(is_half, paired, turn) * plan.height
        first = (number - turn * plan.across) * tuning.PRODUCT_COLUMNS
        height, reach = lesser(plan.height, rows - top), select(is_half, top - first, columns)
        width = lesser(lesser(tuning.PRODUCT_COLUMNS, columns - first), height + reach)
        block = product.window([top, first], [height, width])
        x, y = left.along(0, top, height), right.along(1, first, width)
        control.branch(width > 0, lambda: _Task(x, y, block, plan, reach).run())

    run_tasks(plan.down * plan.across, task, plan.is_parallel)
