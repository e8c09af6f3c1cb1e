"""What JAX programs say about devices, names and precision. On one CPU little of it matters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from plait.api.signatures import ShapeDtypeStruct
from plait.core import pytrees
from plait.core.array import Array, as_array
from plait.core.config import config, require_cpu
from plait.core.state import state, using
from plait.core.traces import EAGER, Recording, Trace

# `checkpoint` takes these for its `policy`, which changes no result.
checkpoint_policies = SimpleNamespace(
    checkpoint_dots=None,
    checkpoint_dots_with_no_batch_dims=None,
    dots_saveable=None,
    dots_with_no_batch_dims_saveable=None,
    everything_saveable=None,
    nothing_saveable=None,
    save_any_names_but_these=lambda *names: None,
    save_anything_except_these_names=lambda *names: None,
    save_from_both_policies=lambda first, second: None,
    save_only_these_names=lambda *names: None,
)


class Device:
    """The CPU, which is plait's only device."""

    __module__ = "plait"
    id = process_index = 0
    platform = device_kind = "cpu"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "CpuDevice(id=0)"


def devices(backend: str | None = None) -> list[Device]:
    """The one device. As in JAX, a back end that is missing is a `RuntimeError`."""
    require_cpu(backend)
    return [Device()]


def local_devices(process_index: int | None = None, backend: str | None = None) -> list[Device]:
    """The same as `devices`."""
    return devices(backend)


def device_count(backend: str | None = None) -> int:
    """1. Compiled code uses all cores of that device."""
    return len(devices(backend))


def process_index(backend: str | None = None) -> int:
    """0."""
    return devices(backend)[0].process_index


def default_backend() -> str:
    """The string "cpu"."""
    return Device.platform


def device_put(
    x: Any, device: Any = None, *, src: Any = None, donate: Any = False, may_alias: Any = None
) -> Any:
    """The pytree `x`, with plait's arrays as its leaves."""
    return pytrees.map_leaves(as_array, x)


def device_get(x: Any) -> Any:
    """The pytree `x`, with NumPy's arrays in place of plait's."""
    return pytrees.map_leaves(lambda leaf: np.asarray(leaf) if isinstance(leaf, Array) else leaf, x)


def typeof(x: Any) -> ShapeDtypeStruct:
    """The shape, dtype and weakness of an array or a number."""
    x = as_array(x)
    return ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type)


def block_until_ready(x: Any) -> Any:
    """Return `x`. plait's calls are synchronous, so every result is ready."""
    return x


def effects_barrier() -> None:
    """Do nothing. A call's effects are complete when it returns."""


def named_call(fun: Callable[..., Any], *, name: str | None = None) -> Callable[..., Any]:
    """`fun`. plait tells operations apart by their source lines."""
    return fun


@contextmanager
def named_scope(name: str) -> Iterator[None]:
    """A context, or decorator, that changes nothing."""
    yield


@contextmanager
def default_device(device: Any) -> Iterator[None]:
    """A context that changes nothing, for a `Device` or the name of its platform."""
    require_cpu(getattr(device, "platform", device))
    yield


@contextmanager
def default_matmul_precision(precision: Any) -> Iterator[None]:
    """A context that changes nothing: products always have the full precision of their dtype."""
    yield


@contextmanager
def enable_x64(new_val: bool = True) -> Iterator[None]:
    """A context that changes nothing. 64-bit types cannot be turned off."""
    config.update("jax_enable_x64", new_val)
    yield


@contextmanager
def _setting(option: str, value: bool) -> Iterator[None]:
    before = getattr(config, option)
    setattr(config, option, value)
    try:
        yield
    finally:
        setattr(config, option, before)


def debug_nans(new_val: bool = True) -> AbstractContextManager[None]:
    """A context in which, in every thread, an operation that makes a NaN raises `NanError`."""
    return _setting("debug_nans", new_val)


def log_compiles(new_val: bool = True) -> AbstractContextManager[None]:
    """A context in which, in every thread, `jit` logs why it compiles a function."""
    return _setting("log_compiles", new_val)


def disable_jit(disable: bool = True) -> AbstractContextManager[None]:
    """A context in which, in every thread, nothing is compiled and `jit` does not trace.

    Loops and branches run as plain Python. Under `vmap` they are still traced, and `debug.print`
    shows their values.
    """
    return _setting("disable_jit", disable)


class _EagerWherePossible(Trace):
    """Computes operations on actual values now, and passes the others down."""

    is_staged = True

    def __init__(self, parent: Trace) -> None:
        self.parent: Trace = parent

    def nested_recording(self, embed: bool = False, is_loop: bool = False) -> Recording:
        return self.parent.nested_recording(embed, is_loop)

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        waits = primitive.has_effects or primitive.size_variables
        is_ready = not waits and all(x.contents is not None for x in operands)
        with using(EAGER if is_ready else self.parent) as trace:
            return trace.apply(primitive, operands)


@contextmanager
def ensure_compile_time_eval() -> Iterator[None]:
    """A context whose operations on constants give actual arrays, which may outlive the trace."""
    with using(_EagerWherePossible(state.trace) if state.trace.is_staged else state.trace):
        yield
