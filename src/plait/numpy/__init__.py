"""NumPy's functions for plait's arrays, as in `jax.numpy`."""

from plait.numpy import _methods
from plait.numpy._creation import array, asarray, full, ones, zeros

_methods.install()

__all__ = ["array", "asarray", "full", "ones", "zeros"]
