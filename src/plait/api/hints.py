"""JAX's hints about names and precision. They change nothing in plait."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from plait.engine.base.config import config


def named_call(fun: Callable[..., Any], *, name: str | None = None) -> Callable[..., Any]:
    """`fun`. plait tells operations apart by their source lines."""
    return fun


@contextmanager
def named_scope(name: str) -> Iterator[None]:
    """A context, or decorator, that changes nothing."""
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
