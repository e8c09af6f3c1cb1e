"""Packing truth values into bytes, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import DTypeError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_integer_or_bool
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.shapes import move_axis, reshape
from plait.numpy._arguments import check_choice, quotient
from plait.numpy._routines.arguments import along
from plait.numpy._routines.padding import with_lengths


def _bit_values(bitorder: str) -> np.ndarray:
    check_choice("bitorder", bitorder, ("big", "little"))
    return (1 << np.arange(8, dtype=np.uint8))[:: -1 if bitorder == "big" else 1]


def packbits(a: Any, axis: int | None = None, bitorder: str = "big") -> Array:
    """Bytes with one bit for each element along `axis`, set where it is not zero."""
    x, axis = along(a, axis)
    if not is_integer_or_bool(x.dtype):
        raise DTypeError(f"packbits takes integers or truth values, not {x.type}.")
    bits = move_axis(x != 0, axis, x.ndim - 1)
    count = quotient(bits.type.shape[-1] + 7, 8)
    octets = reshape(with_lengths(bits, {-1: 8 * count}), (*bits.type.shape[:-1], count, 8))
    return move_axis(pnp.sum(octets * _bit_values(bitorder), -1, np.uint8), x.ndim - 1, axis)


def unpackbits(a: Any, axis: int | None = None, count: Any = None, bitorder: str = "big") -> Array:
    """The bits of the bytes along `axis`: `count` of them, or if it is negative that many fewer."""
    x, axis = along(a, axis)
    if x.dtype != np.uint8:
        raise DTypeError(f"unpackbits takes uint8, not {x.type}.")
    x = move_axis(x, axis, x.ndim - 1)
    octets = ((x[..., None] & _bit_values(bitorder)) != 0).astype(np.uint8)
    bits = reshape(octets, (*x.type.shape[:-1], 8 * x.type.shape[-1]))
    if count is not None:
        bits = with_lengths(bits, {-1: as_size(count + (count < 0) * bits.shape[-1])})
    return move_axis(bits, x.ndim - 1, axis)
