"""The one name of `jax.core` that its users look for."""

from plait.engine.core.array import Tracer

__all__ = ["Tracer"]
