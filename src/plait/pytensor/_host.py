"""What stays in Python: objects that are not arrays, and Ops that run through `perform`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from plait.engine.base.errors import ShapeError
from plait.engine.control.callbacks import Callback
from plait.engine.core.array import Array, scalar
from plait.engine.core.traces import mark_nonnegative
from plait.engine.ir import INDEX, ArrayType
from plait.pytensor._values import HANDLE, KEY, declared_shape, is_array, is_scalar


class Objects:
    """The objects that handles stand for: the graph's constants, then those of the current call."""

    def __init__(self) -> None:
        self.held: list[Any] = []
        self.constant_count = 0

    def handle(self, value: Any) -> np.ndarray:
        self.held.append(value)
        return np.array(len(self.held) - 1, INDEX)

    def constant(self, value: Any) -> Array:
        self.constant_count += 1
        return scalar(self.handle(value), INDEX)

    def end_call(self) -> None:
        del self.held[self.constant_count :]

    def to_python(self, variable: Any, value: np.ndarray) -> Any:
        """What the program's `value` for `variable` is to PyTensor."""
        if is_array(variable):
            return value[()] if is_scalar(variable) else value
        return np.random.default_rng(int(value)) if value.dtype == KEY.dtype else self.held[value]

    def take(self, handle: np.ndarray) -> list[Any]:
        """The arrays that a `perform` has left behind."""
        arrays, self.held[handle] = self.held[handle], None
        return arrays


def _leaves(value: Any) -> list[Array]:
    if isinstance(value, slice):
        return [x for x in (value.start, value.stop, value.step) if x is not None]
    return [] if value is None else [value]


def _filled(form: slice, leaves: Iterator[np.ndarray]) -> slice:
    return slice(
        *(x if x is None else int(next(leaves)) for x in (form.start, form.stop, form.step))
    )


def as_output(value: Any, objects: Objects) -> Array:
    """A result of the graph as one of the program, which has only arrays."""
    if not isinstance(value, slice):
        return objects.constant(None) if value is None else value
    make = Callback(lambda *bounds: [objects.handle(_filled(value, iter(bounds)))], (HANDLE,))
    return make(*_leaves(value))[0]


class _Perform:
    """Runs a node. It returns the outputs of known shape, then the other outputs' unknown sizes.

    Those outputs cannot be given memory before then, so they wait under a handle, which comes last.
    """

    def __init__(self, node: Any, inputs: Sequence[Any], objects: Objects) -> None:
        self.node, self.objects = node, objects
        self.forms = list(inputs)
        self.is_late = [is_array(y) and None in declared_shape(y) for y in node.outputs]
        self.cells: dict[Any, list[Any]] = {x: [None] for x in (*node.inputs, *node.outputs)}
        computed = {x: [x not in node.outputs] for x in self.cells}
        self.thunk = node.op.make_thunk(node, self.cells, computed, [], impl="py")

    def __repr__(self) -> str:
        return str(self.node.op)

    def _checked(self, variable: Any, value: Any) -> np.ndarray:
        if not is_array(variable):
            return self.objects.handle(value)
        array, declared = np.asarray(value, variable.type.dtype), declared_shape(variable)
        pairs = zip(declared, array.shape, strict=False)
        if array.ndim != len(declared) or any(n not in (None, m) for n, m in pairs):
            raise ShapeError(f"{self} returned the shape {array.shape} for a {variable.type}.")
        return array

    def __call__(self, *leaves: np.ndarray) -> list[Any]:
        rest = iter(leaves)
        for variable, form in zip(self.node.inputs, self.forms, strict=True):
            if isinstance(form, slice):
                form = _filled(form, rest)
            elif form is not None:
                form = self.objects.to_python(variable, next(rest))
            self.cells[variable][0] = form
        try:
            self.thunk()
            outputs = [self._checked(y, self.cells[y][0]) for y in self.node.outputs]
        finally:
            for cell in self.cells.values():
                cell[0] = None
        early: list[np.ndarray] = []
        late: list[np.ndarray] = []
        sizes = []
        for variable, value, is_late in zip(self.node.outputs, outputs, self.is_late, strict=True):
            (late if is_late else early).append(value)
            if is_late:
                pairs = zip(declared_shape(variable), value.shape, strict=True)
                sizes += [size for declared, size in pairs if declared is None]
        return [*early, *sizes, self.objects.handle(late)] if late else early


def perform(node: Any, inputs: Sequence[Any], objects: Objects) -> list[Array]:
    """The outputs of `node`, computed by its Op in Python whenever the program runs."""
    function = _Perform(node, inputs, objects)
    late = [y for y, is_late in zip(node.outputs, function.is_late, strict=True) if is_late]
    types = [
        ArrayType(declared_shape(y), np.dtype(y.type.dtype)) if is_array(y) else HANDLE  # type: ignore[arg-type]
        for y in node.outputs
        if y not in late
    ]
    extra = sum(declared_shape(y).count(None) for y in late) + bool(late)
    leaves = [leaf for x in inputs for leaf in _leaves(x)]
    results = Callback(function, (*types, *[HANDLE] * extra))(*leaves)
    if not late:
        return list(results)
    sizes = map(mark_nonnegative, results[len(types) : -1])
    late_types = tuple(
        ArrayType(
            [next(sizes) if n is None else n for n in declared_shape(y)], np.dtype(y.type.dtype)
        )
        for y in late
    )
    first, second = iter(results), iter(Callback(objects.take, late_types)(results[-1]))
    return [next(second if is_late else first) for is_late in function.is_late]
