"""What JAX keeps under `jax.experimental`."""

from plait.api.callbacks import io_callback
from plait.api.hints import enable_x64
from plait.engine.base.namespaces import lazy_attributes

__all__ = ["enable_x64", "io_callback"]
__getattr__ = lazy_attributes(__name__, {"ode"})
