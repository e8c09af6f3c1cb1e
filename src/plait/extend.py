"""What it takes to define a primitive. The manual's page on custom rules has examples.

A subclass of `Primitive` gives `result_type` and `evaluate`, and then works under `jit` and `vmap`.
Each further rule adds a derivative or speed. `Elementwise` is the short way for a function of
scalars, whose `emit` rule makes native code from `select`, `convert`, `maths` and operators.
"""

from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.engine.core.primitive import Linear, Primitive
from plait.engine.ir import ArrayType, Program
from plait.engine.kernel import maths
from plait.engine.kernel.maths.half_precision import convert
from plait.engine.kernel.scalars import select
from plait.engine.primitives.elementwise import Elementwise

__all__ = [
    "ArrayType",
    "Elementwise",
    "Linear",
    "Primitive",
    "Program",
    "convert",
    "maths",
    "select",
]
__getattr__ = _lazy_attributes(__name__)
