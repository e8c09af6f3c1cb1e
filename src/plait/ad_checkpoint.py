"""What JAX keeps under `jax.ad_checkpoint`."""

from __future__ import annotations

from plait.api.checkpointing import checkpoint, checkpoint_name, checkpoint_policies
from plait.engine.base.namespaces import lazy_attributes

__all__ = ["checkpoint", "checkpoint_name", "checkpoint_policies", "remat"]
__getattr__ = lazy_attributes(__name__)

remat = checkpoint
