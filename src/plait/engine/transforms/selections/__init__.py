"""What a selection, or a Jacobian's seed, leaves out contributes exactly zero to a derivative.

The cotangent of `sqrt(x)` in `where(x > 0, sqrt(x), 0)` is zero wherever `x <= 0`, and there the
slope that multiplies it is NaN. So each tangent and cotangent travels with a mask of the elements
that are kept, and the others stay zero whatever multiplies them. A zero that arithmetic happens to
give is kept: its product with infinity could stand for any number.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.base.lists import cut, expand
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.ir import ArrayType
from plait.engine.transforms import forward, reverse
from plait.engine.transforms.forward import Flat, LinearMap
from plait.engine.transforms.selections.changes import Change
from plait.engine.transforms.selections.trace import follow


def _values(function: Flat, changes: Sequence[Any], kept: Sequence[Any]) -> list[Any]:
    masks = kept or [None] * len(changes)
    given = [x if x is None else Change(x, mask) for x, mask in zip(changes, masks, strict=True)]
    return [x.value() if isinstance(x, Change) else x for x in follow(function, given)]


def pull_back(linear: LinearMap, cotangents: Sequence[Any], kept: Sequence[Any] = ()) -> list[Any]:
    """The transpose of `linear`. `kept` has a mask for each cotangent, which is zero elsewhere."""
    return _values(lambda *xs: reverse.pull_back(linear, xs), cotangents, kept)


def push_forward(linear: LinearMap, tangents: Sequence[Array], kept: Sequence[Any] = ()) -> list:
    """`linear` of `tangents`, with `None` for zero. `kept` is as for `pull_back`."""
    slopes = _values(lambda *xs: run(linear.program, [*linear.residuals, *xs]), tangents, kept)
    return expand(linear.nonzero, slopes)


def transpose(function: Flat, types: Sequence[ArrayType], cotangents: Sequence[Any]) -> list[Any]:
    """The transpose of a linear `function` on arguments of `types`."""
    return pull_back(forward.record_linear(function, types), cotangents)


def jvp(function: Flat, primals: Sequence[Array], tangents: Sequence[Any]) -> list[list[Any]]:
    """Results and their tangents, where `None` is a zero."""

    def both(*given: Any) -> list[Any]:
        results, slopes = forward.jvp(function, primals, given)
        return results + slopes

    outputs = _values(both, tangents, ())
    return cut(outputs, len(outputs) // 2)
