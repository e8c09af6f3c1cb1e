"""Control flow under `disable_jit`: plain Python, so that bodies see values and can print them."""

from __future__ import annotations

from typing import Any

from plait.engine.base.config import config
from plait.engine.base.state import state
from plait.engine.core import pytrees
from plait.engine.core.array import as_array, scalar
from plait.engine.ir import INDEX
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.shapes import repeat_over
from plait.engine.primitives.slices import Concatenate
from plait.numpy._promotion import promote_dtypes


def is_stepwise() -> bool:
    """Under `vmap`, values are unknown even without `jit`."""
    return config.disable_jit and not state.trace.is_staged


def _stack(*values: Any) -> Any:
    return Concatenate(0)(*(repeat_over(1, x) for x in promote_dtypes(*values)))


def stepwise_scan(f: Any, carry: Any, xs: Any, steps: int, reverse: bool) -> tuple[Any, Any]:
    ys = [None] * steps
    for i in reversed(range(steps)) if reverse else range(steps):
        index = scalar(i, INDEX, weak_type=True)
        row = pytrees.map_leaves(lambda x, index=index: gather(x, index), xs)
        carry, ys[i] = f(index, carry, row)
        carry = pytrees.map_leaves(as_array, carry)
    return carry, pytrees.map_leaves(_stack, *ys)
