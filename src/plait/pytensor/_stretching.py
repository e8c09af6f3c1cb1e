"""Broadcasting a run-time size of 1, for the Ops that leave broadcasting to NumPy.

It takes a gather, and hides that sizes are equal. So a graph is first translated without it, and
again with it only when a call's shapes turn out not to fit.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import plait.numpy as pnp
from plait.engine.base.errors import Failure, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.ir import Shape, Size
from plait.engine.primitives.checks import require
from plait.numpy._arguments import counted
from plait.numpy._promotion import broadcast_shapes
from plait.pytensor._rules import Site

_MISFIT = Failure(ShapeError, "cannot broadcast an axis of size {} to the size {}.")


def stretched(site: Site, x: Array, shape: Shape) -> Array:
    """`x`, with each last axis of run-time size 1 repeated to fit `shape`."""
    for axis in range(-min(x.ndim, len(shape)), 0):
        if isinstance(x.type.shape[axis], Size) and x.type.shape[axis] != shape[axis]:
            site.translation.has_assumed = True
            if site.translation.stretches:
                own, wanted = x.shape[axis], size_array(shape[axis])
                require((own == 1) | (own == wanted), _MISFIT, own, wanted)
                x = pnp.take(x, pnp.minimum(pnp.arange(wanted), own - 1), axis)
    return x


def stretched_together(site: Site, arrays: Sequence[Array]) -> list[Array]:
    """The arrays, each stretched to fit the others."""
    shape = list(broadcast_shapes(*(x.type.shape for x in arrays)))
    for axis in range(-len(shape), 0):
        sizes = dict.fromkeys(x.type.shape[axis] for x in arrays if x.ndim >= -axis)
        sizes.pop(1, None)
        if site.translation.stretches and len(sizes) > 1:
            common = reduce(lambda m, n: pnp.where(m == 1, n, m), map(size_array, sizes))
            shape[axis] = counted(common)
    return [stretched(site, x, tuple(shape)) for x in arrays]
