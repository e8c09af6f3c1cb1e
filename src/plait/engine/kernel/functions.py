"""Code that is generated once, as a function, however often a program needs it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.engine import tuning
from plait.engine.ir import INDEX
from plait.engine.kernel import control
from plait.engine.kernel.access import load, offset_pointer, store
from plait.engine.kernel.builder import Function, Module, Note, building, current
from plait.engine.kernel.instructions import INT32, NO_VALUE, POINTER
from plait.engine.kernel.scalars import Complex, Scalar, call, lift, parameter, pure
from plait.engine.kernel.target import Target
from plait.engine.kernel.views import Buffer, View, plain, scratch_cells


class _Arguments:
    """Views, arrays in registers, scalars and lists of those, taken apart for a call.

    Their `form` has all that is known before the program runs: Python values, and which of the
    `scalars` stands where. Views of one buffer stay so, at the same distance if that is known.
    """

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.scalars: dict[Scalar, int] = {}
        self._first_views: dict[Scalar, View] = {}
        self.form = self._take_apart(list(arguments))

    def _take_apart(self, x: Any) -> Any:
        kind = type(x)
        if kind is Scalar:
            return Scalar, self.scalars.setdefault(x, len(self.scalars)), x.dtype
        if kind is list:
            return list, *map(self._take_apart, x)
        if kind is View:
            first = self._first_views.setdefault(x.base, x)
            numbers = [first.pointer, 0 if first is x else plain(x.offset - first.offset)]
            parts = map(self._take_apart, (*numbers, *x.shape, *x.strides))
            return View, x.dtype, x.buffer.writable, *parts
        if kind is Complex:
            return Complex, self._take_apart(x.real), self._take_apart(x.imag)
        if kind is np.ndarray:
            return np.ndarray, x.shape, *map(self._take_apart, x.flat)
        return None, x


def _put_together(form: Any, scalars: Sequence[Scalar]) -> Any:
    kind, *parts = form
    if kind is None or kind is Scalar:
        return scalars[parts[0]] if kind else parts[0]
    known = {View: 2, np.ndarray: 1}.get(kind, 0)
    items = [_put_together(part, scalars) for part in parts[known:]]
    if kind is View:
        base, offset, *numbers = items
        rank = len(numbers) // 2
        return View(
            Buffer(writable=parts[1]), base, parts[0], numbers[:rank], numbers[rank:], offset
        )
    if kind is np.ndarray:
        return np.fromiter(items, object, len(items)).reshape(parts[0])
    return Complex(*items) if kind is Complex else items


class _Shared(NamedTuple):
    function: Function
    result_dtypes: list[np.dtype]
    notes: list[Note]


def _define(body: Callable[..., Any], arguments: _Arguments) -> _Shared:
    module, caller = current.module, current.module.function
    first_note, depth = len(module.notes), module.depth
    with module.defining(Function(in_task=caller.in_task)) as function:
        function.lanes = caller.lanes
        scalars = [parameter(x.dtype) for x in arguments.scalars]
        results = list(body(*_put_together(arguments.form, scalars)) or ())
        if results:
            cells = parameter(POINTER)
            for k, result in enumerate(results):
                store(offset_pointer(cells, 2 * k, INDEX), 0, result)
    notes = [note._replace(depth=note.depth - depth) for note in module.notes[first_note:]]
    del module.notes[first_note:]
    return _Shared(function, [x.dtype for x in results], notes)


def _invoke(callee: Any, can_fail: bool, *operands: Any) -> Scalar:
    status = call(callee, INT32 if can_fail else NO_VALUE, control.CALL, *operands)
    if can_fail:
        control.fail_if(~status.equals(0))
    return status


def shared(key: Hashable, body: Callable[..., Any], *arguments: Any) -> list[Any]:
    """`body(*arguments)`, which may return scalars, as a call of a function.

    `key` and the arguments' form must decide the code. Python values are part of that form.
    """
    module, caller, given = current.module, current.module.function, _Arguments(arguments)
    if caller.mask is not None or any(x.lanes > 1 for x in given.scalars):
        return list(body(*arguments) or ())
    key = key, given.form, caller.lanes, caller.in_task
    if (known := module.shared_functions.get(key)) is None:
        known = module.shared_functions[key] = _define(body, given)
    function, dtypes, notes = known
    module.notes += [note._replace(depth=note.depth + module.depth) for note in notes]
    if not dtypes:
        _invoke(function, function.can_fail, *given.scalars)
        return []
    with scratch_cells(2 * len(dtypes)) as cells:
        _invoke(function, function.can_fail, *given.scalars, cells)
        return [load(offset_pointer(cells, 2 * k, INDEX), 0, x) for k, x in enumerate(dtypes)]


def is_frequent(key: Hashable, uses: int = tuning.FEWEST_SHARED_USES) -> bool:
    """Count a use of some code, and tell whether it has had so many that it should be shared."""
    counts = current.module.uses
    counts[key] += 1
    return counts[key] >= uses


def shared_formula(key: Hashable, formula: Callable[..., Scalar], *operands: Scalar) -> Scalar:
    """`formula(*operands)`, which neither fails nor touches memory, as a call of a function."""
    module, lanes = current.module, current.module.function.lanes
    key = key, lanes, *((x.dtype, x.lanes) for x in operands)
    if key not in module.shared_functions:
        with module.defining(Function()) as function:
            function.lanes = lanes
            function.result = formula(*(parameter(x.dtype, x.lanes) for x in operands))
        module.shared_functions[key] = function
    result = (function := module.shared_functions[key]).result
    return pure("call", result.dtype, *operands, detail=function, lanes=result.lanes)


class Routine(NamedTuple):
    """A function that is compiled apart from the programs that call it, once for all of them.

    `generate(variant, *parameters)` makes its code. It must stand at the top level of a module,
    and `variant` must be plain data, since cached code names its routines by them.
    """

    generate: Callable[..., None]
    variant: Hashable
    dtypes: tuple[np.dtype, ...]

    @property
    def symbol(self) -> str:
        name = f"{self.generate.__module__}.{self.generate.__qualname__}{self[1:]!r}"
        return f"plait_routine_{hashlib.sha256(name.encode()).hexdigest()[:16]}"

    def module(self, target: Target) -> Module:
        with building(target) as module:
            module.site = lambda handler: 0  # type: ignore[method-assign]  # Only memory can fail.
            self.generate(self.variant, *map(parameter, self.dtypes))
        return module


def call_routine(
    generate: Callable[..., None], variant: Hashable, *arguments: Any, stored: Sequence[Any] = ()
) -> None:
    """Call the `Routine` for these scalars and integers.

    `stored` are further integers that the caller has put into memory, one for each of the routine's
    `stored_parameter`s. Export follows them, to find limits for the routine's sizes.
    """
    scalars = list(map(lift, arguments))
    routine = Routine(generate, variant, tuple(x.dtype for x in scalars))
    symbols = current.module.routines
    if routine not in symbols:
        symbols[routine] = routine.symbol
    status = _invoke(symbols[routine], True, *scalars)
    current.module.function.stored_arguments[status] = list(map(lift, stored))


def stored_parameter(loaded: Scalar) -> Scalar:
    """Inside a routine, mark `loaded` as the next of its caller's `stored` integers."""
    current.module.entry.stored_parameters.append(loaded)
    return loaded


def words_of(*views: View) -> Iterator[Any]:
    """The address, extents and strides of each view, for a routine that takes any such views."""
    for view in views:
        yield from (view.pointer, *view.shape, *view.strides)


def view_from(words: Iterator[Any], dtype: np.dtype, rank: int) -> View:
    """The next view among what `words_of` gave."""
    base, shape, strides = next(words), *([next(words) for _ in range(rank)] for _ in range(2))
    return View(Buffer(), base, dtype, shape, strides)
