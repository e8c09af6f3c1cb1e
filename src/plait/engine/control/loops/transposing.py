"""The backward loop of reverse mode: the transpose of a linear loop that `split` has recorded."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

from plait.engine.base.lists import compact, cut, expand, present, separate
from plait.engine.control.loops.checkpoints import Recalling
from plait.engine.control.loops.journal import Rewinding
from plait.engine.control.loops.staging import loop, with_sizes
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.primitive import Linear
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import dim_of
from plait.engine.ir.prune import needed_equations
from plait.engine.primitives.arithmetic import add
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.precision import sum_dtype
from plait.engine.primitives.shapes import or_zeros
from plait.engine.transforms.reverse import fresh_linear, is_linear, transpose_program


def _sizes_by_step(primitive: Any, operands: Sequence[Any], holders: Sequence[int]) -> list[Array]:
    """What the carries `holders` are at the start of each step. Only known rows decide that."""
    if not holders:
        return []
    body, (captured, carries, rows) = primitive.body, primitive.operand_parts(operands)
    ends = [body.outputs[k] for k in holders]
    equations = needed_equations(body.equations, ends, keep_checks=False, keep_effects=False)[0]
    known_vars = separate(is_linear(rows), body.inputs[len(captured) + 1 + len(carries) :])[0]

    def step(index: Array, current: list[Array], row: list[Array]) -> Any:
        values = Environment()
        values.values.update(zip(body.inputs, captured, strict=False))
        values.values.update(
            zip((primitive.carry_inputs[k] for k in holders), current, strict=True)
        )
        values.values.update(zip(known_vars, row, strict=True))
        values.run(equations)
        return map(values.read, ends), current, ()

    initial, known_rows = [carries[k] for k in holders], separate(is_linear(rows), rows)[0]
    return loop(step, primitive.length, initial, known_rows, primitive.reverse).stacked


class _Backward:
    """Its carries are sizes, those that bring back the past, cotangents, and sums of cotangents.

    A carry of the linear loop that is not linear holds a size, follows a journal, or is recalled
    from checkpoints. The backward step gets its value from a row, or from `past`.
    """

    def __init__(self, primitive: Any, cotangents: Sequence[Any], operands: Sequence[Any]) -> None:
        self.primitive = primitive
        self.captured, self.carries, self.rows = primitive.operand_parts(operands)
        self.last, self.incoming = cut(cotangents, primitive.carried)
        self.past = (Recalling if primitive.recalled else Rewinding)(primitive, operands)
        holders = {size for _, _, size in primitive.sized}.difference(self.past.places)
        self.holders = sorted(holders)
        self.linear = sorted(set(range(primitive.carried)) - holders - set(self.past.places))
        self.summed = list(compress(self.captured, is_linear(self.captured)))
        # A large total stays narrow, since a step may add to only a part of it.
        self.total_dtypes = [
            sum_dtype(x.type.dtype, primitive.length if x.type.is_small else 0) for x in self.summed
        ]
        self.backward_rows = [
            _sizes_by_step(primitive, operands, self.holders),
            self.past.rows,
            separate(is_linear(self.rows), self.rows)[0],
            compact(self.incoming),
        ]

    def _carry_parts(self, carries: Sequence[Array]) -> list[list[Array]]:
        return cut(carries, len(self.holders), len(self.past.final), len(self.linear))

    def _linear_types(self, sizes: Sequence[Any]) -> list[Any]:
        """The types of the linear carries, given the dimension that each holder has."""
        dims = dict(zip(self.holders, sizes, strict=True))
        sized = [axis for axis in self.primitive.sized if axis.size in dims]
        types = with_sizes(sized, self.carries, dims.__getitem__)
        return [types[k] for k in self.linear]

    def _step(self, index: Array, current: list[Array], row: list[Array]) -> Any:
        _, arrays, later, totals = self._carry_parts(current)
        sizes, records, xs, ys, _ = cut(row, *map(len, self.backward_rows))
        arrays, known = self.past.before(index, arrays, records)
        wide = [x.dtype != own.type.dtype for x, own in zip(totals, self.summed, strict=True)]
        shared = fresh_linear(
            self.captured, [None if w else x for x, w in zip(totals, wide, strict=True)]
        )
        earlier = list(map(Linear, self._linear_types(list(map(dim_of, sizes)))))
        places = [*self.holders, *self.past.places, *self.linear]
        carries = dict(zip(places, [*sizes, *known, *earlier], strict=True))
        rest = iter(xs)
        rows = [Linear(x.type.row()) if isinstance(x, Linear) else next(rest) for x in self.rows]
        given = dict(zip(self.linear, later, strict=True))
        order = range(self.primitive.carried)
        transpose_program(
            self.primitive.body,
            [*shared, index, *(carries[k] for k in order), *rows],
            [*map(given.get, order), *expand(present(self.incoming), ys)],
        )
        following, stacked, sums = (
            [or_zeros(x.total, x.type) for x in values if isinstance(x, Linear)]
            for values in (earlier, rows, shared)
        )
        for k in compress(range(len(sums)), wide):
            sums[k] = add(totals[k], converted(sums[k], totals[k].dtype))
        return sizes + arrays + following + sums, stacked, ()

    def cotangents(self) -> list[Any]:
        primitive = self.primitive
        sizes = [primitive.final_sizes[k] for k in self.holders]
        initial = [*map(size_array, sizes), *self.past.final]
        initial += map(or_zeros, (self.last[k] for k in self.linear), self._linear_types(sizes))
        so_far = (or_zeros(x.take(), x.type) for x in self.summed)
        initial += map(converted, so_far, self.total_dtypes)
        like = [*self.holders, *[None] * len(self.past.final), *self.linear]
        rows = [x for part in self.backward_rows for x in part]
        backward = primitive.replace(reverse=not primitive.reverse, sums_in_any_order=True)
        staged = backward.restaged(self._step, primitive.length, initial, rows, like)
        outcome = staged.run(initial, rows)
        _, _, first, totals = self._carry_parts(outcome.carries)
        sums = map(converted, totals, (x.type.dtype for x in self.summed))
        return [
            *expand(is_linear(self.captured), sums),
            *map(dict(zip(self.linear, first, strict=True)).get, range(primitive.carried)),
            *expand(is_linear(self.rows), outcome.stacked),
        ]


def transpose_loop(primitive: Any, cotangents: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    return _Backward(primitive, cotangents, operands).cotangents()
