"""Sorting, searching, convolutions and Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import plait.numpy as pnp
from plait import lax
from plait.engine.base.errors import ArgumentError, Failure
from plait.engine.control.cond import Branches
from plait.engine.core.array import Array
from plait.engine.ir import INDEX
from plait.engine.primitives.checks import require
from plait.pytensor._ops.shapes import static_axis
from plait.pytensor._rules import Site, translate_plainly, translates
from plait.pytensor._stretching import stretched, stretched_together
from plait.pytensor._values import cast, elements
from plait.scipy import signal

translate_plainly({"Bartlett": pnp.bartlett})


@translates("SortOp")
def sort(site: Site, x: Array, axis: Any = None) -> Array:
    return pnp.sort(x, static_axis(site, axis, x.ndim))


@translates("ArgSortOp")
def argsort(site: Site, x: Array, axis: Any = None) -> Array:
    return pnp.argsort(x, static_axis(site, axis, x.ndim))


@translates("SearchsortedOp")
def searchsorted(site: Site, x: Array, values: Array, sorter: Array | None = None) -> Array:
    return pnp.searchsorted(x, values, site.op.side, sorter)


@translates("Unique")
def unique(site: Site, x: Array) -> list[Array]:
    op = site.op
    found = pnp.unique(x, op.return_index, op.return_inverse, op.return_counts, op.axis)
    values, *others = found if isinstance(found, tuple) else [found]
    return [values, *map(pnp.ravel, others)]


@translates("Repeat")
def repeat(site: Site, x: Array, repeats: Array) -> Array:
    return pnp.repeat(x, stretched(site, repeats, (x.type.shape[site.op.axis],)), site.op.axis)


@translates("RavelMultiIndex")
def ravel_index(site: Site, *operands: Array) -> Array:
    indices = stretched_together(site, operands[:-1])
    return pnp.ravel_multi_index(indices, elements(operands[-1]), site.op.mode, site.op.order)


_OUTSIDE_THE_SHAPE = Failure(
    ArgumentError, "an index for unravel_index is out of range for the shape."
)


@translates("UnravelIndex")
def unravel_index(site: Site, indices: Array, shape: Array) -> Any:
    direction = 1 if site.op.order == "C" else -1
    sizes = [cast(size, INDEX) for size in elements(shape)][::direction]
    require(pnp.all((indices >= 0) & (indices < cast(shape, INDEX).prod())), _OUTSIDE_THE_SHAPE)
    return pnp.unravel_index(indices, sizes)[::direction]


def _convolution(convolve: Callable[..., Array], site: Site, *operands: Array) -> Array:
    *arrays, is_full = operands
    valid, full = (
        partial(convolve, *(cast(x, site.dtype) for x in arrays), mode)
        for mode in ("valid", "full")
    )
    if is_full.is_known():
        return full() if is_full else valid()
    return Branches([lambda: [valid()], lambda: [full()]]).select(cast(is_full, INDEX))[0]


def _in_own_dtype(x: Array, y: Array, mode: str) -> Array:
    return pnp.convolve(x, y, mode, preferred_element_type=x.dtype)


translates("Convolve1d")(partial(_convolution, _in_own_dtype))
translates("Convolve2d")(partial(_convolution, signal.convolve))


@translates("RFFTOp")
def real_fft(site: Site, x: Array, shape: Array) -> Array:
    spectrum = pnp.fft.rfftn(x, elements(shape), range(1, x.ndim))
    return pnp.stack([spectrum.real, spectrum.imag], axis=-1)


@translates("IRFFTOp")
def inverse_real_fft(site: Site, parts: Array, shape: Array) -> Array:
    spectrum = lax.complex(parts[..., 0], parts[..., 1])
    return pnp.fft.irfftn(spectrum, elements(shape), range(1, spectrum.ndim), norm="forward")
