"""Repeated eager calls on small arrays, whose time would go to promotion and checks of types.

Those depend only on the signature of a call. So a signature that recurs is traced, and from then
on just the `evaluate` rules of its primitives run: the same NumPy calls, with the same results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from plait.engine.base.config import config
from plait.engine.base.dtypes import PYTHON_DTYPES
from plait.engine.base.errors import PlaitError
from plait.engine.base.lists import cut
from plait.engine.base.state import state, using
from plait.engine.core.array import Array, Constant, as_array
from plait.engine.core.traces import EAGER, Recording
from plait.engine.core.widening import needs_widening
from plait.engine.ir import Atom, Equation, Literal, Program
from plait.engine.ir.types import SHORT_NAMES

Function = TypeVar("Function", bound=Callable[..., Any])
Replay = Callable[[list[np.ndarray]], Array]

# Tracing costs about as much as this many calls.
_CALLS_BEFORE_TRACING = 8
_MOST_SIGNATURES = 512
# A replay keeps every intermediate array until its end.
_LARGEST_ARRAY = 1 << 14
_STATIC = frozenset({int, bool, str, type(None)})


def _is_plain(equation: Equation) -> bool:
    types = [var.type for var in equation.results]
    if equation.operation.subprograms or equation.operation.size_variables:
        return False
    if needs_widening(equation.operation, equation.operands):
        return False
    return all(not type.variables and type.estimated_size <= _LARGEST_ARRAY for type in types)


def _step(equation: Any, places: dict[Atom, int]) -> tuple[Any, list[int], Any]:
    dtypes = [var.type.dtype for var in equation.results]
    operation, operands = equation.operation, [places[atom] for atom in equation.operands]
    return operation.evaluate, operands, dtypes if operation.multiple_results else dtypes[0]


def _replay(program: Program, weak: bool) -> Replay:
    """A function of a list of the inputs, which it extends with the literals and the results."""
    (output,), equations = program.outputs, program.equations
    used = [output, *(atom for equation in equations for atom in equation.operands)]
    literals = [atom for atom in used if isinstance(atom, Literal)]
    atoms: list[Atom] = [*program.inputs, *literals, *(var for e in equations for var in e.results)]
    places = {atom: place for place, atom in enumerate(atoms)}
    last = places[output]
    constants, steps = [x.value for x in literals], [_step(e, places) for e in equations]

    @np.errstate(all="ignore")
    def replay(values: list[np.ndarray]) -> Array:
        values += constants
        read = values.__getitem__
        for evaluate, operands, dtype in steps:
            if type(dtype) is list:
                values += map(np.asarray, evaluate(*map(read, operands)), dtype)
            else:
                values.append(np.asarray(evaluate(*map(read, operands)), dtype))
        return Array(values[last], output.type, weak)

    return replay


def _traced(function: Any, arguments: Sequence[Any], names: Sequence[str]) -> Replay | None:
    """The last `arguments` have `names`. `None` if the call needs more than their signature."""
    weak = [x.dtype for x in arguments if isinstance(x, Array) and x.weak_type]
    if not set(weak) <= set(PYTHON_DTYPES.values()):
        return None  # A narrow weak array would give its dtype to a float, but not to its stand-in.
    with using(Recording(EAGER, embed=True)) as recording:

        def stand_in(x: Array) -> Array:
            return recording.new_input(x.type, x.weak_type)

        given = [x if type(x) in _STATIC else stand_in(as_array(x)) for x in arguments]
        positional, named = cut(given, len(given) - len(names))
        try:
            result = function(*positional, **dict(zip(names, named, strict=True)))
        except PlaitError:
            return None
        if not (isinstance(result, Array) and all(map(_is_plain, recording.equations))):
            return None
        return _replay(recording.finish([result])[0], result.weak_type)


def replayed(function: Function) -> Function:
    """`function`, with replays for the signatures that recur.

    It must do the same to a Python float as to a weak array, and the same traced as eagerly.
    """
    replays: dict[Any, Replay | None] = {}
    counts: dict[Any, int] = {}

    def count(signature: Any, arguments: Sequence[Any], names: Sequence[str]) -> None:
        if len(counts) >= _MOST_SIGNATURES:
            counts.clear()
            replays.clear()
        counts[signature] = calls = counts.get(signature, 0) + 1
        if calls == _CALLS_BEFORE_TRACING:
            replays[signature] = _traced(function, arguments, names)

    @wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        if state.trace is not EAGER or config.debug_nans:
            return function(*args, **named)
        arguments = (*args, *named.values()) if named else args
        signature: tuple[Any, ...] = (*named,)
        values = []
        for x in arguments:
            kind = type(x)
            if kind is np.ndarray and x.size <= _LARGEST_ARRAY and x.dtype in SHORT_NAMES:
                x, kind = as_array(x), Array
            if kind is Array or kind is Constant:
                signature += (x.type.key, x.weak_type)
                values.append(x.contents)
            elif kind is float:
                signature += (kind, None)
                values.append(np.array(x))
            elif kind in _STATIC:
                signature += (kind, x)
            else:
                return function(*args, **named)
        if replay := replays.get(signature):
            return replay(values)
        result = function(*args, **named)
        count(signature, arguments, [*named])
        return result

    return cast(Function, call)
