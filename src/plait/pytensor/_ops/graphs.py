"""Ops that wrap a graph or another Op, and checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pytensor.tensor as pt

from plait.api.vmap import vmap
from plait.engine.core.array import Array
from plait.engine.ir import BOOL
from plait.engine.primitives.checks import Require
from plait.engine.primitives.shapes import reshape
from plait.numpy._promotion import broadcast_shapes, broadcast_to
from plait.pytensor._rules import Site, translates
from plait.pytensor._values import cast


@translates("OpFromGraph", takes_handles=True, widens=True)
def inline(site: Site, *inputs: Any) -> list[Any]:
    graph = site.translation.inner_graph(site.op)
    return site.translation.graph(graph.inputs, graph.outputs, inputs)


def _over_first_axis(function: Callable[..., Any], operands: Sequence[Array]) -> list[Array]:
    """`function` of each row. An operand with a single row is shared, so constants stay known."""
    (batch_size,) = broadcast_shapes(*(x.type.shape[:1] for x in operands))
    shared = [x.type.shape[0] == 1 for x in operands]
    arguments = [
        reshape(x, x.type.shape[1:])
        if is_shared
        else broadcast_to(x, (batch_size, *x.type.shape[1:]))
        for x, is_shared in zip(operands, shared, strict=True)
    ]
    if all(shared):
        return [reshape(y, (1, *y.type.shape)) for y in function(*arguments)]
    return vmap(function, [None if is_shared else 0 for is_shared in shared])(*arguments)


@translates("Blockwise", widens=True)
def blockwise(site: Site, *operands: Array) -> list[Array]:
    rank = site.op.batch_ndim(site.node)
    inputs = [pt.tensor(dtype=x.type.dtype, shape=x.type.shape[rank:]) for x in site.node.inputs]
    outputs = site.op.core_op.make_node(*inputs).outputs

    def over(depth: int, *values: Array) -> list[Array]:
        if not depth:
            return site.translation.graph(inputs, outputs, values)
        return _over_first_axis(lambda *rows: over(depth - 1, *rows), values)

    return over(rank, *operands)


class _Failure(NamedTuple):
    kind: type[BaseException]
    message: str

    def __call__(self) -> BaseException:
        return self.kind(self.message)


@translates("CheckAndRaise", takes_handles=True)
def check(site: Site, value: Any, *conditions: Array) -> list[Any]:
    for condition in conditions:
        # A check that is sure to fail must still wait until its branch is taken.
        Require(_Failure(site.op.exc_type, site.op.msg))(cast(condition, BOOL))
    return [value]


@translates("Print", takes_handles=True)
def show(site: Site, value: Any) -> list[Array]:
    return site.perform(value)
