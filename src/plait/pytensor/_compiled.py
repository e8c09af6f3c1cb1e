"""A graph as a plait program, and the calls of its native code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.engine.base.errors import ShapeError
from plait.engine.base.state import using
from plait.engine.core.traces import EAGER, Recording
from plait.engine.ir import INDEX, ArrayType, Program, Size, Var, substitute
from plait.engine.ir.caching import cached_property
from plait.engine.runtime.executable import Executable, executable_for
from plait.pytensor import _ops  # noqa: F401  It fills the table of rules.
from plait.pytensor._host import as_output
from plait.pytensor._sizes import assuming, implied_sizes
from plait.pytensor._translation import Translation
from plait.pytensor._values import HANDLE, declared_shape, is_array, is_scalar


def _record(fgraph: Any, translation: Translation) -> Program:
    """The program takes a size for each axis that PyTensor leaves open, and then the inputs."""
    with using(Recording(EAGER, embed=True)) as recording:

        def new_size(variable: Any, axis: int) -> Size:
            var = recording.new_input(ArrayType((), INDEX)).variable
            var.label, var.nonnegative = f"{variable.name or 'input'}.shape[{axis}]", True
            return Size.of(var)

        def type_of(variable: Any) -> ArrayType:
            declared = enumerate(declared_shape(variable))
            shape = [new_size(variable, axis) if n is None else n for axis, n in declared]
            return ArrayType(shape, np.dtype(variable.type.dtype))

        types = [type_of(x) if is_array(x) else HANDLE for x in fgraph.inputs]
        inputs = list(map(recording.new_input, types))
        outputs = translation.graph(fgraph.inputs, fgraph.outputs, inputs)
        return recording.finish([as_output(y, translation.objects) for y in outputs])[0]


def _declines(leaves: list[Any]) -> None:
    return None


class CompiledGraph:
    """A graph that is translated at once, and compiled at its first call."""

    def __init__(
        self, fgraph: Any, inner_graph: Callable[[Any], Any], stretches: bool = False
    ) -> None:
        translation = Translation(inner_graph, stretches)
        self.as_written = _record(fgraph, translation)
        self.fgraph, self.inner_graph = fgraph, inner_graph
        self.may_stretch = translation.has_assumed and not stretches
        self.implied = implied_sizes(self.as_written)
        self.program = assuming(self.as_written, self.implied)
        self.fallbacks, self.objects = translation.fallbacks, translation.objects
        self.inputs, self.outputs = list(fgraph.inputs), list(fgraph.outputs)
        size_count = len(self.as_written.inputs) - len(self.inputs)
        self.types = [var.type for var in self.as_written.inputs[size_count:]]
        self.is_array = list(map(is_array, self.inputs))
        self.returns_arrays = all(is_array(y) and not is_scalar(y) for y in self.outputs)
        # A builtin that runs the code if the arguments are dense ndarrays that have `sizes`.
        self.entry: Callable[[list[Any]], Any] = _declines
        self.sizes: list[np.ndarray] = []
        self.last_shapes: Any = None

    @cached_property
    def executable(self) -> Executable:
        return executable_for(self.program)

    @cached_property
    def stretching(self) -> CompiledGraph:
        """The slower translation, for the rare call that broadcasts a run-time size of 1."""
        return CompiledGraph(self.fgraph, self.inner_graph, stretches=True)

    def call(self, *arguments: Any) -> Sequence[Any] | None:
        try:
            results = self.entry([*self.sizes, *arguments])
            if results is None:
                results = self._convert_and_run(arguments)
            if not self.returns_arrays:
                results = list(map(self.objects.to_python, self.outputs, results))
            return results or None
        except ShapeError:
            if not self.may_stretch:
                raise
        finally:
            if self.objects.held:
                self.objects.end_call()
        return self.stretching.call(*arguments)

    def _convert_and_run(self, arguments: Sequence[Any]) -> list[np.ndarray]:
        arrays = [
            np.asarray(x, type.dtype) if is_plain else self.objects.handle(x)
            for x, type, is_plain in zip(arguments, self.types, self.is_array, strict=True)
        ]
        shapes = [x.shape for x in arrays]
        if shapes != self.last_shapes:
            sizes = self._sizes_in(shapes)
            numbers = [np.array(size, INDEX) for size in sizes.values()]
            if any(sizes[var] != substitute(dim, sizes.get) for var, dim in self.implied.items()):
                # It raises the error of the Op whose operands do not fit.
                return executable_for(self.as_written).run([*numbers, *arrays])
            self.sizes, self.last_shapes = numbers, shapes
        elif self.entry is _declines and all(self.is_array):
            # Shapes that come twice in a row are likely to stay. The entry serves any others too.
            self.entry = self.executable.checked_entry(
                [False] * len(self.executable.program.inputs)
            )
        return self.executable.run([*self.sizes, *arrays])

    def _sizes_in(self, shapes: Sequence[tuple[int, ...]]) -> dict[Var, int]:
        """The program's first arguments. With `trust_input`, nothing else has checked `shapes`."""
        sizes: dict[Var, int] = {}
        for variable, type, shape in zip(self.inputs, self.types, shapes, strict=True):
            pairs = list(zip(type.shape, shape, strict=False))
            if len(shape) != type.ndim or any(isinstance(n, int) and n != m for n, m in pairs):
                raise ShapeError(f"the input {variable}, a {variable.type}, got the shape {shape}.")
            sizes |= {dim.variables[0]: size for dim, size in pairs if isinstance(dim, Size)}
        return sizes
