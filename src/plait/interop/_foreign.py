"""The primitive for work that is done, differentiated and vectorised outside plait's program."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any, Protocol, Self

import numpy as np

from plait.engine.base.lists import compact, expand, present
from plait.engine.base.state import blaming, using
from plait.engine.control.callbacks import PythonCall
from plait.engine.core.array import Array
from plait.engine.core.traces import EAGER
from plait.engine.ir import Dim
from plait.engine.primitives.shapes import zeros
from plait.engine.transforms.reverse import is_linear
from plait.interop._derivable import Flags


class Work(Protocol):
    """A function on NumPy arrays, with the transformations of a `Derivable`."""

    def __call__(self, *operands: np.ndarray) -> Sequence[Any]: ...
    def tangent(self, active: Flags, wanted: Flags) -> Self: ...
    def transposed(self, linear: Flags, wanted: Flags) -> tuple[Self, Flags]: ...
    def batched(self, mapped: Flags) -> Self: ...


class Foreign(PythonCall):
    """A call of a function that brings its own transformations. A derivative calls it again."""

    function: Work

    def evaluate(self, *operands: np.ndarray) -> Any:
        with using(EAGER), blaming(None):
            # Compiled code reuses the memory of its operands, which the other side might keep.
            results = self.function(*[np.array(x, order="C") for x in operands])
        return [np.array(x, order="C") for x in results]

    def _derived(self, work: Work, types: Any, *operands: Array) -> Sequence[Array]:
        return self.replace(function=work, types=tuple(types), is_effect=False)(*operands)

    def tangent(self, results: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        wanted = tuple(type.is_inexact for type in self.types)
        work = self.function.tangent(tuple(present(tangents)), wanted)
        types = compress(self.types, wanted)
        return expand(wanted, self._derived(work, types, *primals, *compact(tangents)))

    def transpose(self, cotangents: Sequence[Any], *operands: Any) -> Sequence[Any]:
        linear = is_linear(operands)
        work, taken = self.function.transposed(tuple(linear), tuple(present(cotangents)))
        pairs = compress(zip(operands, linear, strict=True), taken)
        known = [zeros(x.type) if flag else x for x, flag in pairs]
        types = [x.type for x in compress(operands, linear)]
        return expand(linear, self._derived(work, types, *known, *compact(cotangents)))

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Any:
        if self.is_effect:
            return NotImplemented
        types = [type.stacked(batch_size) for type in self.types]
        return self._derived(self.function.batched(tuple(mapped)), types, *operands)
