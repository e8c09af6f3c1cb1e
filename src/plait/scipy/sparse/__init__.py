"""Iterative solvers, as in `jax.scipy.sparse`."""

from plait.engine.base.namespaces import lazy_attributes
from plait.scipy.sparse import linalg

__all__ = ["linalg"]
__getattr__ = lazy_attributes(__name__)
