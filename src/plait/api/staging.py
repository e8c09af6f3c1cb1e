"""Looking at a function without running it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.api.signatures import Flattened, ShapeDtypeStruct, type_of, wraps
from plait.engine.base.state import state, using
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array, user_size
from plait.engine.core.traces import Recording
from plait.engine.ir import Program, size_variables


def _record(fun: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Program, Any]:
    leaves, treedef = pytrees.flatten((args, kwargs))
    flat = Flattened(lambda positional, named: fun(*positional, **named), treedef)
    types = list(map(type_of, leaves))
    weak = [(as_array(x) if type(x) in (int, float, complex) else x) for x in leaves]
    with using(Recording(state.trace, embed=True)) as recording:
        inputs = [
            recording.new_input(t, getattr(x, "weak_type", False))
            for t, x in zip(types, weak, strict=True)
        ]
        outputs = flat(*inputs)
        local = {*recording.definitions, *recording.inputs}
        program = recording.finish(outputs)[0]

    def described(x: Array) -> ShapeDtypeStruct:
        shape = [
            None if local.intersection(size_variables([d])) else user_size(d) for d in x.type.shape
        ]
        return ShapeDtypeStruct(shape, x.dtype, weak_type=x.weak_type)

    return program, flat.results.unflatten(map(described, outputs))


def typeof(x: Any) -> ShapeDtypeStruct:
    """The shape, dtype and weakness of an array or a number."""
    x = as_array(x)
    return ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type)


def eval_shape(fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The `ShapeDtypeStruct`s of `fun`'s result. A size that depends on values is `None`."""
    return _record(fun, args, kwargs)[1]


def make_program(fun: Callable[..., Any]) -> Callable[..., Program]:
    """A function that returns the printable program that `fun` traces to."""
    return wraps(fun)(lambda *args, **kwargs: _record(fun, args, kwargs)[0])
