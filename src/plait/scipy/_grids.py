"""Interpolation between the points of a grid."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from plait.engine.core.array import Array

# Along one axis: the indices of the grid points that count, each with its weight.
Neighbours = Sequence[tuple[Array, Array]]


def blend(read: Callable[[tuple[Array, ...]], Array], axes: Sequence[Neighbours]) -> Array:
    """The weighted sum of what `read` gives at each corner of a cell."""
    terms = []
    for corner in itertools.product(*axes):
        term = read(tuple(index for index, _ in corner))
        for _, weight in corner:
            term = term * weight
        terms.append(term)
    return sum(terms[1:], terms[0])
