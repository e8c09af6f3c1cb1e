"""What JAX keeps under `jax.custom_derivatives`."""

from __future__ import annotations

from typing import Any

from plait.api.closures import closure_convert, custom_gradient
from plait.api.custom_rules import CustomVJPPrimal, custom_jvp, custom_vjp
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core import pytrees

__all__ = [
    "CustomVJPPrimal",
    "SymbolicZero",
    "closure_convert",
    "custom_gradient",
    "custom_jvp",
    "custom_vjp",
    "custom_vjp_primal_tree_values",
]
__getattr__ = lazy_attributes(__name__)

# A tangent that is known to be zero is `None`, so `isinstance(tangent, SymbolicZero)` finds it.
SymbolicZero = type(None)


def custom_vjp_primal_tree_values(tree: Any) -> Any:
    """The arguments of a `fwd` rule with `symbolic_zeros`, as plain arrays."""
    return pytrees.map_leaves(lambda leaf: leaf.value, tree)
