"""Integration, as in `jax.scipy.integrate`."""

from plait.engine.base.namespaces import lazy_attributes
from plait.experimental.ode import odeint
from plait.numpy import trapezoid

__all__ = ["odeint", "trapezoid"]
__getattr__ = lazy_attributes(__name__)
