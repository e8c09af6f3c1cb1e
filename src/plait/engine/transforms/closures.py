"""Functions whose captured values are made explicit, so that a rule can differentiate for them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from plait.engine.base.lists import merge, separate
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.core.traces import stage
from plait.engine.ir import ArrayType
from plait.engine.transforms.forward import Flat


class Closure:
    """A function, recorded on arguments of `types`. Its `parameters` are captured floats."""

    def __init__(self, function: Flat, types: Iterable[ArrayType]) -> None:
        self.program, captured = stage(function, types)
        self._is_parameter = [x.type.is_inexact for x in captured]
        self._fixed, self.parameters = separate(self._is_parameter, captured)

    def captured_with(self, parameters: Sequence[Array]) -> list[Array]:
        """The program's first inputs, with other values in place of its `parameters`."""
        return merge(self._is_parameter, self._fixed, parameters)

    def bind(self, parameters: Sequence[Array]) -> Flat:
        """The function, with other values in place of its `parameters`."""
        captured = self.captured_with(parameters)
        return lambda *arguments: run(self.program, [*captured, *arguments])
