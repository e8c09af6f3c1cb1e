"""Run-time checks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.errors import Failure, ShapeError
from plait.engine.core.array import Array, as_array
from plait.engine.core.primitive import Primitive, Sample
from plait.engine.ir import ArrayType
from plait.engine.kernel import control


class Require(Primitive):
    """Raise `error(*values)` unless the first operand holds. The values are integer scalars."""

    # A `Failure`, or a function that makes a message which no template could. Exported code
    # gives the text of its `describe` method.
    error: Any
    multiple_results: ClassVar[bool] = True

    @property
    def can_fail(self) -> bool:
        return True

    def result_type(self, holds: ArrayType, *values: ArrayType) -> Sequence[ArrayType]:
        return ()

    def evaluate(self, holds: np.ndarray, *values: np.ndarray) -> Any:
        if not holds:
            raise self.error(*map(int, values))
        return ()

    def unroll(self, holds: np.ndarray, *values: np.ndarray) -> Any:
        control.check(holds[()], self.error, *(value[()] for value in values))
        return ()

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda n: (cls(NEGATIVE_SIZE)(n >= 0, n), n)[1], "i64[]", 0, 5)]


def require(holds: Any, error: Any, *values: Any) -> None:
    """Raise `error(*values)` unless `holds`: now if that is known, else at run time."""
    if isinstance(holds, Array) and holds.contents is None:
        Require(error)(holds, *map(as_array, values))
    elif not holds:
        raise error(*values)


NEGATIVE_SIZE = Failure(
    ShapeError, "a size or length of {} is negative.", "Clamp it with maximum(n, 0)."
)
