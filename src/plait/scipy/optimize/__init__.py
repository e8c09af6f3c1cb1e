"""Minimisation that runs inside `jit` and `vmap`, as in `jax.scipy.optimize`."""

from plait.engine.base.namespaces import lazy_attributes
from plait.scipy.optimize._minimize import OptimizeResults, minimize

__all__ = ["OptimizeResults", "minimize"]
__getattr__ = lazy_attributes(__name__)
