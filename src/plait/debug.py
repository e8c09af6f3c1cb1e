"""Printing, checking and showing progress from inside transformed and compiled code."""

from __future__ import annotations

import builtins
import operator
import string
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from plait.api.callbacks import call_back
from plait.engine.base.errors import ArgumentError, CheckError, DTypeError, UnsupportedError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.base.state import blaming, current_source
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array, is_array_like
from plait.engine.ir import BOOL, INDEX
from plait.engine.ir.kinds import is_complex, is_floating
from plait.engine.kernel.control import FAILURE_VALUES
from plait.engine.primitives.arithmetic import minimum
from plait.engine.primitives.checks import Require
from plait.engine.primitives.conversions import Bitcast, converted
from plait.engine.primitives.reductions import reduce_with
from plait.lax import cond
from plait.numpy._promotion import to_array

__all__ = ["ProgressBar", "callback", "check", "print"]
__getattr__ = lazy_attributes(__name__)


def callback(
    callback: Callable[..., Any],
    *args: Any,
    ordered: bool = False,
    partitioned: bool = False,
    **kwargs: Any,
) -> None:
    """Call a Python function on NumPy arrays for its effects: in order, and once per example."""
    call_back(callback, None, (args, kwargs), is_effect=True)


def _field_count(template: str) -> int:
    fields = string.Formatter().parse(template)
    return sum(1 + _field_count(spec or "") for _, name, spec, _ in fields if name is not None)


def _require_fitting_format(template: Any, args: Any, kwargs: Any) -> None:
    """Format stand-ins now, so that a mistake shows while tracing and not at the first failure."""
    if not isinstance(template, str):
        raise DTypeError(
            f"expected a format string, not {type(template).__name__}.",
            'Pass values after one, as in ("x = {}", x).',
        )

    def stand_in(leaf: Any) -> Any:
        if not is_array_like(leaf):
            return leaf
        type = as_array(leaf).type
        # A run-time size could be anything, so it allows any small index.
        shape = [size if isinstance(size, int) else 1024 for size in type.shape]
        return np.broadcast_to(np.zeros((), type.dtype), shape)

    args, kwargs = pytrees.map_leaves(stand_in, (args, kwargs))
    try:
        template.format(*args, **kwargs)
        if _field_count(template) < len(args) + len(kwargs):
            raise ValueError("there are more values than fields")
    except (LookupError, TypeError, ValueError) as error:
        raise ArgumentError(
            f"the format {template!r} does not fit its values: {error!r}.",
            "Give one value for each field, and write {{ and }} for plain braces.",
        ) from None


def _print_formatted(template: str, /, *args: Any, **kwargs: Any) -> None:
    builtins.print(template.format(*args, **kwargs), flush=True)


def print(
    fmt: str,
    *args: Any,
    ordered: bool = False,
    partitioned: bool = False,
    skip_format_check: bool = False,
    **kwargs: Any,
) -> None:
    """Print `fmt.format(*args, **kwargs)` when the program runs: in order, and once per example.

    Example:
        >>> plait.vmap(lambda x: plait.debug.print("x = {:.1f}", x))(pnp.arange(2.0))
        x = 0.0
        x = 1.0
    """
    if not skip_format_check:
        _require_fitting_format(fmt, args, kwargs)
    callback(_print_formatted, fmt, *args, **kwargs)


@dataclass(frozen=True)
class _Failure:
    """Makes a check's error from the bits of its scalars, which is all that native code reports."""

    message: str
    values: pytrees.TreeDef
    dtypes: tuple[np.dtype, ...]

    def describe(self, *scalars: Any) -> str:
        args, kwargs = self.values.unflatten(scalars)
        return self.message.format(*args, **kwargs) if scalars else self.message

    def __call__(self, *numbers: int) -> CheckError:
        scalars = (
            np.int64(number).astype(f"i{dtype.itemsize}").view(dtype)
            for number, dtype in zip(numbers, self.dtypes, strict=True)
        )
        return CheckError(self.describe(*scalars))


def _bits(x: Array) -> Array:
    whole = Bitcast(np.dtype(f"i{x.dtype.itemsize}"))(x) if is_floating(x.dtype) else x
    return converted(whole, INDEX)


def _fail(message: str, source: Any, /, *args: Any, **kwargs: Any) -> None:
    with blaming(source):
        raise CheckError(message.format(*args, **kwargs))


def check(condition: Any, message: str, /, *args: Any, **kwargs: Any) -> None:
    """Raise `CheckError`, naming the caller's line, unless every element of `condition` is true.

    The check happens when the program runs, and only in the branches and examples that reach it.
    Any further values are formatted into `message`. A check that passes never leaves native code;
    with no values but up to four real scalars, its loop can also stay vectorised and threaded.

    Example:
        >>> @plait.jit
        ... def root(x):
        ...     plait.debug.check(x >= 0, "{} has no real root", x)
        ...     return pnp.sqrt(x)
        >>> try:
        ...     root(-4.0)
        ... except plait.CheckError as error:
        ...     print(str(error).splitlines()[0])
        -4.0 has no real root
    """
    condition = to_array(condition)
    if condition.dtype != BOOL:
        raise DTypeError(f"a check needs truth values, not {condition.type}.", "Use a comparison.")
    holds = reduce_with(minimum, condition, range(condition.ndim))
    leaves, values = pytrees.flatten((args, kwargs))
    if leaves or not isinstance(message, str):
        _require_fitting_format(message, args, kwargs)
    arrays = [as_array(leaf) for leaf in leaves if is_array_like(leaf)]
    scalars = [x for x in arrays if not x.ndim and not is_complex(x.dtype)]
    if len(scalars) == len(leaves) <= FAILURE_VALUES:
        failure = _Failure(message, values, tuple(x.dtype for x in scalars))
        Require(failure)(holds, *map(_bits, scalars))
    else:
        fail = partial(_fail, message, current_source())
        cond(holds, lambda: None, lambda: callback(fail, *args, **kwargs))


class ProgressBar:
    """A tqdm bar for a loop of `total` steps, which calls back into Python about `updates` times.

    Call `step(i)` in the loop's body, for `i` from 0 up to `total`. The bar opens at the first
    call-back and closes after the last step, so it serves every run of a jitted function. Other
    options go to `tqdm`.
    """

    def __init__(self, total: int, *, updates: int = 100, **options: Any) -> None:
        try:
            from tqdm.auto import tqdm
        except ImportError:
            raise UnsupportedError("a progress bar needs tqdm.", "pip install tqdm") from None
        self._total = operator.index(total)
        if updates < 1:
            raise ArgumentError(f"a progress bar needs 1 or more updates, not {updates}.")
        self._period = max(-(-self._total // updates), 1)
        self._open = partial(tqdm, total=self._total, **options)
        self._bar: Any = None
        self._shown = 0

    def step(self, i: Any) -> None:
        """Note that the loop has got to step `i`."""
        done = to_array(i) + 1
        is_due = (done % self._period == 0) | (done == 1) | (done == self._total)
        cond(is_due, lambda: callback(self._show, done), lambda: None)

    def close(self) -> None:
        """Close the bar of a loop that has stopped early. This works in compiled code too."""
        callback(self._close)

    def _show(self, reached: np.ndarray) -> None:
        done = int(reached)
        if done == self._shown and done > 1:  # Another example of a vmap.
            return
        if done < self._shown:
            self._close()
        if self._bar is None:
            self._bar, self._shown = self._open(), 0
        self._bar.update(done - self._shown)
        self._shown = done
        if done == self._total:
            self._close()

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
