"""JAX's hints about names, precision and what to save. They change nothing in plait."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from plait.engine.base.config import config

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
