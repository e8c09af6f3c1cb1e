"""How arrays meet Python and other libraries: conversions, DLPack and the Array API."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from plait.api.devices import Device
from plait.engine.base.dtypes import COMPLEX, FLOAT, canonical_dtype
from plait.engine.base.errors import ArgumentError
from plait.engine.core.array import Array
from plait.engine.ir import INDEX
from plait.engine.ir.kinds import is_bool, is_complex, is_half
from plait.engine.ir.types import SHORT_NAMES
from plait.engine.primitives.conversions import Bitcast, make_complex
from plait.numpy._arguments import check_choice, with_rank
from plait.numpy._dtypes import isdtype
from plait.numpy._joining import stack

API_VERSION = "2024.12"
_DEVICE = Device()


class NamespaceInfo:
    """What the Array API lets a library ask about `plait.numpy`."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        return _DEVICE

    def devices(self) -> list[Device]:
        return [_DEVICE]

    def default_dtypes(self, *, device: Any = None) -> dict[str, np.dtype]:
        floats = {"real floating": FLOAT, "complex floating": COMPLEX}
        return floats | {"integral": INDEX, "indexing": INDEX}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, np.dtype]:
        standard = [d for d in SHORT_NAMES if not is_half(d)]  # The API has no 16-bit floats.
        return {d.name: d for d in standard if kind is None or isdtype(d, kind)}


def _namespace(self: Array, /, *, api_version: str | None = None) -> Any:
    check_choice("api_version", api_version, (None, "2021.12", "2022.12", "2023.12", API_VERSION))
    return sys.modules["plait.numpy"]


def _dlpack(self: Array, /, *, copy: bool | None = None, **options: Any) -> Any:
    """Exports a copy unless told not to, since few consumers respect a read-only flag."""
    return (np.asarray(self) if copy is False else np.array(self, order="C")).__dlpack__(**options)


def _through_numpy(name: str) -> Any:
    def method(self: Array, *args: Any, **options: Any) -> Any:
        return getattr(self.read(f"{name}()", smooth=True), name)(*args, **options)

    method.__name__, method.__doc__ = name, f"As NumPy's `{name}`. The value must be known."
    return method


def _regrouped(x: Array, dtype: np.dtype) -> Array:
    """The bytes of unsigned integers, least significant first, as integers of another width."""
    old, new = x.dtype.itemsize, dtype.itemsize
    if old == new:
        return x
    *rest, n = with_rank(x, 1, "view with another item size").shape
    if new < old:
        parts = [(x >> 8 * offset).astype(dtype) for offset in range(0, old, new)]
        return stack(parts, -1).reshape(*rest, n * (old // new))
    groups = x.reshape(*rest, n // (new // old), new // old).astype(dtype)
    return (groups << np.arange(0, 8 * new, 8 * old).astype(dtype)).sum(-1, dtype)


def _view(self: Array, dtype: Any = None, type: None = None) -> Array:
    """The same bytes as another dtype. The last axis takes up a change of item size."""
    if type is not None:
        raise ArgumentError("view takes no type=: there is only one kind of array.")
    x, dtype = self, self.dtype if dtype is None else canonical_dtype(dtype)
    if dtype == x.dtype:
        return x
    if not x.ndim and dtype.itemsize == x.itemsize:
        return x[None].view(dtype)[0]
    if is_complex(dtype):
        parts = with_rank(x.view(np.finfo(dtype).dtype), 1, "view as complex")
        pairs = parts.reshape(*parts.shape[:-1], parts.shape[-1] // 2, 2)
        return make_complex(pairs[..., 0], pairs[..., 1])
    if is_complex(x.dtype):
        *rest, n = with_rank(x, 1, "view of a complex array").shape
        return stack([x.real, x.imag], -1).reshape(*rest, 2 * n).view(dtype)
    bits = x.astype(np.uint8) if x.dtype == bool else Bitcast(np.dtype(f"u{x.itemsize}"))(x)
    bits = _regrouped(bits, np.dtype(f"u{dtype.itemsize}"))
    return bits.astype(bool) if is_bool(dtype) else Bitcast(dtype)(bits)


METHODS: dict[str, Any] = {
    "__array_namespace__": _namespace,
    "__dlpack__": _dlpack,
    "__dlpack_device__": lambda self: np.empty(0).__dlpack_device__(),
    "device": _DEVICE,
    "devices": lambda self: {_DEVICE},
    "to_device": lambda self, device, /, *, stream=None: self,
    "block_until_ready": lambda self: self,
    "copy_to_host_async": lambda self: None,
    "is_ready": lambda self: True,
    "view": _view,
} | {name: _through_numpy(name) for name in ("item", "tolist", "tobytes")}
