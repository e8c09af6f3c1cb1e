"""Calls from a program back into Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.dtypes import PYTHON_DTYPES, computing_dtype
from plait.engine.base.errors import DTypeError, ShapeError
from plait.engine.base.state import blaming, using
from plait.engine.core.array import Array, refuse_masked
from plait.engine.core.primitive import Primitive, Sample
from plait.engine.core.traces import EAGER
from plait.engine.ir import ArrayType, Dim
from plait.engine.primitives.shapes import all_mapped, repeat_over

VMAP_METHODS = (
    None,
    "sequential",
    "sequential_unrolled",
    "expand_dims",
    "broadcast_all",
    "legacy_vectorized",
)


class PythonCall(Primitive):
    """Call `function` on NumPy arrays, outside all transformations, for results of `types`.

    A `function` that only wraps other objects lists them as its `parts`.
    """

    function: Callable[..., Sequence[Any]]
    types: tuple[ArrayType, ...]
    is_effect: bool = False
    multiple_results: ClassVar[bool] = True

    @property
    def has_effects(self) -> bool:
        return self.is_effect

    @property
    def calls_python(self) -> bool:
        return True

    def result_type(self, *operands: ArrayType) -> Sequence[ArrayType]:
        return self.types


class Callback(PythonCall):
    """A call of the user's function, whose results are checked."""

    vmap_method: str | None = None

    @property
    def name(self) -> str:
        return "io_callback" if self.is_effect else "pure_callback"

    def evaluate(self, *operands: np.ndarray) -> Any:
        with using(EAGER), blaming(None):
            results = self.function(*[np.array(x, order="C") for x in operands])
        return [
            self._checked(k, x, t) for k, (x, t) in enumerate(zip(results, self.types, strict=True))
        ]

    def _checked(self, position: int, result: Any, expected: ArrayType) -> np.ndarray:
        """A copy of `result`. A Python number, having no precision, takes the declared one."""
        refuse_masked(result)
        value = np.array(result)
        wide = computing_dtype(expected.dtype)
        if type(result) in PYTHON_DTYPES and np.result_type(result, wide) == wide:
            value = np.array(result, expected.dtype)
        if value.shape != expected.shape or value.dtype != expected.dtype:
            raise (ShapeError if value.shape != expected.shape else DTypeError)(
                f"result {position} of a callback has shape {value.shape} and dtype {value.dtype}, "
                f"but shape {expected.shape} and dtype {expected.dtype} were declared.",
                "Convert what the callback returns, or correct result_shape_dtypes.",
            )
        return value

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Any:
        if self.vmap_method == "broadcast_all":
            inputs = all_mapped(batch_size, mapped, operands)
        elif self.vmap_method == "expand_dims":
            inputs = [x if m else repeat_over(1, x) for x, m in zip(operands, mapped, strict=True)]
        elif self.vmap_method == "legacy_vectorized":
            inputs = list(operands)
        else:
            return NotImplemented
        return self.replace(types=tuple(type.stacked(batch_size) for type in self.types))(*inputs)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda x: cls(lambda v: [v // 2], (x.type,))(x), "i64[n,2]")]
