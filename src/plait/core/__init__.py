"""Arrays, primitives and the traces that give them meaning."""

from plait.core.array import Tracer

__all__ = ["Tracer"]  # The one name that JAX's users look for here.
