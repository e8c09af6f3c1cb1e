"""What JAX keeps under `jax.custom_batching`."""

from plait.api.custom_batching import custom_vmap, sequential_vmap
from plait.engine.base.namespaces import lazy_attributes

__all__ = ["custom_vmap", "sequential_vmap"]
__getattr__ = lazy_attributes(__name__)
