"""Mid-circuit measurements, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait import lax
from plait.engine.base.errors import ArgumentError, Failure
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.engine.core.traces import Recorded
from plait.engine.primitives.checks import require
from plait.quantum._operators.base import Operation, Operator
from plait.quantum._operators.nodes import constant_value
from plait.quantum._operators.recording import is_pennylanes, is_recording, record, stop_recording


class MidMeasure(Operation):
    """A measurement of one wire in the middle of a circuit; `measure` applies it."""

    symbol, num_wires = "M", 1

    def __init__(self, wires: Any, reset: bool = False, postselect: int | None = None) -> None:
        super().__init__(wires=wires)
        if postselect not in (None, 0, 1):
            raise ArgumentError(f"postselect is None, 0 or 1, not {postselect!r}.")
        self.reset, self.postselect = bool(reset), None if postselect is None else int(postselect)


class Outcome(Recorded):
    """A measured bit, or a number that is computed from such bits.

    A bit is an integer in arithmetic. As in PennyLane, `~` is logical, and so are `&`, `|` and `^`
    between outcomes and truth values. With other integers those three act on bits.
    """

    __slots__ = ()

    def __invert__(self) -> Array:
        return _outcome(pnp.logical_not(self))

    def __neg__(self) -> Array:
        return _outcome(-_number(self))


def _outcome(value: Any) -> Any:
    """A bit is weak, so it can replace an integer as well as a truth value in a loop's carry."""
    if not isinstance(value, Recorded) or value.ndim:
        return value
    return Outcome(value.variable, weak_type=value.weak_type or value.dtype == bool)


def _number(value: Any) -> Any:
    """An outcome as a plain array, which is no truth value."""
    if not isinstance(value, Outcome):
        return value
    plain = Recorded(value.variable, value.weak_type)
    return plain.astype(int).with_weak_type(True) if value.dtype == bool else plain


def _is_truth_value(value: Any) -> bool:
    return isinstance(value, Outcome | bool) or getattr(value, "dtype", None) == np.dtype(bool)


def _logical(name: str, function: Callable[..., Array]) -> Callable[[Array, Any], Any]:
    def method(self: Array, other: Any) -> Any:
        if _is_truth_value(other):
            return _outcome(function(self, other))
        return getattr(_number(self), name)(other)

    return method


def _arithmetic(name: str) -> Callable[[Array, Any], Any]:
    return lambda self, other: _outcome(getattr(_number(self), name)(_number(other)))


def _shift(name: str) -> Callable[[Array, Any], Any]:
    """Its result is a plain integer, so `a << 1 | b` packs bits."""
    return lambda self, other: getattr(_number(self), name)(_number(other))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Outcome, f"__{_name}__", _arithmetic(f"__{_name}__"))
for _side in ("", "r"):
    for _name in ("and", "or", "xor"):
        _method = f"__{_side}{_name}__"
        setattr(Outcome, _method, _logical(_method, getattr(pnp, f"logical_{_name}")))
    for _name in ("add", "sub", "mul", "pow", "truediv", "floordiv", "mod"):
        setattr(Outcome, f"__{_side}{_name}__", _arithmetic(f"__{_side}{_name}__"))
    setattr(Outcome, f"__{_side}lshift__", _shift(f"__{_side}lshift__"))


def measure(wires: Any, reset: bool = False, postselect: int | None = None) -> Array:
    """Measure one wire now, and return the outcome as a traced bit.

    Args:
        wires: The wire.
        reset: Whether to leave it in `|0>`.
        postselect: Keep only the runs with this outcome.
    """
    if not is_recording():
        raise ArgumentError("measure was called outside a circuit.", "Call it inside a QNode.")
    with stop_recording():
        measurement = MidMeasure(wires, reset, postselect)
    return _outcome(record(measurement, has_outcome=True)[0])


def _without_operators(function: Callable[..., Any] | None, *args: Any, **kwargs: Any) -> Any:
    """Call a branch or a loop's body. A gate that it returns has been applied, and is no result."""
    result = None if function is None else function(*args, **kwargs)
    leaves = pytrees.flatten(result, lambda x: isinstance(x, Operator))[0]
    are_gates = all(isinstance(x, Operator) or is_pennylanes(x) for x in leaves)
    return None if leaves and are_gates else result


class Branching:
    """What `cond` returns: a function that runs the first branch whose condition holds."""

    def __init__(self, branches: Sequence[tuple[Any, Any]], fallback: Any = None) -> None:
        self.branches, self.fallback = list(branches), fallback
        if not all(callable(function) for _, function in self.branches):
            raise ArgumentError(
                "the branches of cond must be functions or classes of operators.",
                "Write cond(m, qml.X)(0), not cond(m, qml.X(0)).",
            )

    def else_if(self, condition: Any) -> Callable[[Callable[..., Any]], Branching]:
        """A decorator that adds a branch."""

        def add(function: Callable[..., Any]) -> Branching:
            self.branches.append((condition, function))
            return self

        return add

    def otherwise(self, function: Callable[..., Any]) -> Branching:
        """A decorator that adds the last branch."""
        self.fallback = function
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.branches:
            return _without_operators(self.fallback, *args, **kwargs)
        (condition, function), *rest = self.branches
        taken = partial(_without_operators, function, *args, **kwargs)
        skipped = partial(Branching(rest, self.fallback), *args, **kwargs)
        known = constant_value(as_array(condition))
        if known is not None and known.ndim == 0:
            return taken() if known else skipped()
        return lax.cond(condition, taken, skipped)


def cond(condition: Any, true_fn: Any = None, false_fn: Any = None, elifs: Any = ()) -> Any:
    """A function that calls `true_fn` if `condition` holds, and else `false_fn`.

    The condition may be traced, or computed from outcomes of `measure`. `elifs` holds further
    pairs of a condition and a function. Without `true_fn` it is a decorator, whose result has the
    decorators `else_if(condition)` and `otherwise`.
    """
    if true_fn is None:
        return lambda function: cond(condition, function, false_fn, elifs)
    is_one_pair = len(elifs) == 2 and callable(elifs[1])
    return Branching([(condition, true_fn), *([elifs] if is_one_pair else elifs)], false_fn)


def _step(body: Callable[..., Any], leading: Sequence[Any], values: tuple[Any, ...]) -> Any:
    result = _without_operators(body, *leading, *values)
    return () if not values else (result,) if len(values) == 1 else tuple(result)


def _unpacked(values: tuple[Any, ...]) -> Any:
    return None if not values else values[0] if len(values) == 1 else values


_ZERO_STEP = Failure(ArgumentError, "the step of for_loop must not be zero.")


def for_loop(
    start: Any, stop: Any = None, step: Any = 1, allow_array_resizing: bool | str = "auto"
) -> Callable[[Any], Callable[..., Any]]:
    """A decorator for `body(i, *values)`, which runs over `range(start, stop, step)` when called.

    The bounds may be traced. The body returns the next values, and is traced once. They may always
    change their sizes, so `allow_array_resizing` changes nothing.
    """
    start, stop = (0, start) if stop is None else (start, stop)

    def run(body: Callable[..., Any], *values: Any) -> Any:
        require(step != 0, _ZERO_STEP)
        count = -((start - stop) // step)
        return _unpacked(
            lax.fori_loop(0, count, lambda k, now: _step(body, [start + k * step], now), values)
        )

    return lambda body: partial(run, body)


def while_loop(
    cond_fn: Callable[..., Any], allow_array_resizing: bool | str = "auto"
) -> Callable[[Any], Callable[..., Any]]:
    """A decorator for `body(*values)`, which runs while `cond_fn(*values)` holds when called.

    The values may always change their sizes, so `allow_array_resizing` changes nothing.
    """

    def holds(values: tuple[Any, ...]) -> Array:
        return as_array(cond_fn(*values)).astype(bool)

    def run(body: Callable[..., Any], *values: Any) -> Any:
        return _unpacked(lax.while_loop(holds, partial(_step, body, ()), values))

    return lambda body: partial(run, body)
