"""Catalyst's spellings of plait's transformations, loops and callbacks."""

from plait.catalyst._callbacks import accelerate, pure_callback
from plait.catalyst._compiling import qjit, vmap
from plait.catalyst._derivatives import grad, jacobian, jvp, value_and_grad, vjp
from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.quantum import adjoint, cond, ctrl, for_loop, measure, while_loop

__all__ = [
    "accelerate",
    "adjoint",
    "cond",
    "ctrl",
    "for_loop",
    "grad",
    "jacobian",
    "jvp",
    "measure",
    "pure_callback",
    "qjit",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
__getattr__ = _lazy_attributes(__name__)
