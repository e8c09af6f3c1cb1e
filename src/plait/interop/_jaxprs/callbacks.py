"""Rules for JAX's callbacks. JAX's own code still hands the arguments to the user's function."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from plait.engine.control.callbacks import Callback
from plait.engine.core.array import Array
from plait.interop import _private as private
from plait.interop._jaxprs.rules import rule
from plait.interop._jaxprs.values import Untranslatable, is_key
from plait.interop._jaxprs.walk import Equation


def _results(function: Any, *operands: np.ndarray) -> Sequence[Any]:
    """As under XLA, a result counts in the width that JAX is set to."""
    return [x.astype(jax.dtypes.canonicalize_dtype(x.dtype)) for x in function(*operands)]


@rule("pure_callback", "io_callback", "debug_callback", "debug_print", takes_equation=True)
def _callback(equation: Equation, *operands: Array, **_: Any) -> Sequence[Array]:
    original = equation.original
    primitive, name = original.primitive, original.primitive.name
    if any(is_key(x.aval) for x in (*original.invars, *original.outvars)):
        raise Untranslatable(f"it passes a key through {name}")
    function = partial(private.CALLBACKS.get(name, primitive.impl), **original.params)
    method = original.params.get("vmap_method")
    return Callback(
        partial(_results, function), tuple(equation.types), name != "pure_callback", method
    )(*operands)
