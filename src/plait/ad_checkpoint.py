"""What JAX keeps under `jax.ad_checkpoint`."""

from __future__ import annotations

from typing import Any

from plait.api.hints import checkpoint_policies
from plait.api.staging import checkpoint
from plait.engine.base.namespaces import lazy_attributes

__all__ = ["checkpoint", "checkpoint_name", "checkpoint_policies", "remat"]
__getattr__ = lazy_attributes(__name__)

remat = checkpoint


def checkpoint_name(x: Any, name: str) -> Any:
    """`x`. Names are for policies, and `checkpoint` recomputes the same under all of them."""
    return x
