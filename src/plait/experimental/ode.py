"""Ordinary differential equations, by the method of Dormand and Prince (1980).

Derivatives are those of the accepted steps, taken again with their sizes fixed. Unlike an adjoint
equation, that never integrates backwards, so it is stable where the solution is, and it works in
both modes and to any order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait import lax
from plait.api.signatures import arrays_of, matching
from plait.api.vmap import vmap
from plait.core.array import Array
from plait.core.derivatives import NoDerivative
from plait.core.dtypes import inexact_dtype
from plait.core.errors import DTypeError, ShapeError
from plait.core.namespaces import lazy_attributes
from plait.flatten_util import ravel_pytree
from plait.numpy._promotion import to_array
from plait.primitives.shapes import or_zeros
from plait.transforms import forward
from plait.transforms.closures import Closure
from plait.transforms.custom import call_with_rule
from plait.transforms.loop_staging import loop
from plait.transforms.pullback import Pullback

__all__ = ["odeint"]
__getattr__ = lazy_attributes(__name__)

Field = Callable[[Array, Array], Array]

_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
_SAFETY, _LEAST_FACTOR, _GREATEST_FACTOR = 0.9, 0.2, 10.0


class _Limits(NamedTuple):
    rtol: Any
    atol: Any
    mxstep: Any
    hmax: Any


class _Progress(NamedTuple):
    """The integration has covered `share` of the interval that starts at time number `interval`."""

    interval: Any
    share: Array
    attempts: Any
    width: Array
    y: Array
    slope: Array
    solution: Array


def _step(
    field: Field, y: Array, slope: Array, t: Array, width: Array
) -> tuple[Array, Array, Array]:
    """The next value, the slope there, and an estimate of the step's error."""
    slopes, scale = [slope], width.astype(y.real.dtype)

    def combined(weights: Sequence[float]) -> Array:
        return scale * sum(w * k for w, k in zip(weights, slopes, strict=True) if w)

    for node, weights in zip(_NODES, _STAGES, strict=True):
        following = y + combined(weights)
        slopes.append(field(following, t + node * width))
    return following, slopes[-1], combined(_ERROR)


def _size(x: Array) -> Array:
    return pnp.sqrt(pnp.sum(abs(x) ** 2, -1) / pnp.maximum(x.shape[-1], 1))


def _error_size(relative: Array) -> Array:
    """Row 0 is the solution. Another is a probe, which has no say where it is not finite."""
    sizes = _size(relative)
    return pnp.maximum(sizes[0], pnp.max(pnp.where(pnp.isfinite(sizes), sizes, 0)))


def _first_width(field: Field, y: Array, slope: Array, times: Array, limits: _Limits) -> Array:
    """The rule of Hairer, Norsett and Wanner (1993), section II.4."""
    scale = limits.atol + limits.rtol * abs(y)
    size, speed = _error_size(y / scale), _error_size(slope / scale)
    trial = pnp.where((size > 1e-5) & (speed > 1e-5), 0.01 * size / speed, 1e-6)
    signed = trial * pnp.sign(times[-1] - times[0])
    moved = field(y + (signed * slope).astype(y.dtype), times[0] + signed.astype(times.dtype))
    change = pnp.maximum(speed, _error_size((moved - slope) / scale) / trial)
    width = pnp.minimum(100 * trial, (0.01 / change) ** 0.2)
    return pnp.where(width > 0, width, 1e-6).astype(times.dtype)


def _unsolved(y: Array, times: Array) -> Array:
    return pnp.full((*times.shape, *y.shape), pnp.nan, y.dtype).at[0].set(y)


def _span(times: Array, interval: Array, start: Array, end: Array) -> tuple[Array, Array]:
    """The time and width of a step between two shares of an interval."""
    length = times[interval + 1] - times[interval]
    return times[interval] + start * length, (end - start) * length


def _adapt(field: Field, y: Array, times: Array, limits: _Limits) -> tuple[Array, list[Array]]:
    """Row 0 of `y` at all times, and for each accepted step its interval and two shares."""

    def attempt(now: _Progress) -> tuple[_Progress, Array, list[Array]]:
        length = abs(times[now.interval + 1] - times[now.interval])
        wanted = pnp.minimum(now.width, limits.hmax).astype(times.dtype)
        end = pnp.minimum(now.share + wanted / length, 1)
        t, width = _span(times, now.interval, now.share, end)
        y, slope, error = _step(field, now.y, now.slope, t, width)
        excess = _error_size(error / (limits.atol + limits.rtol * pnp.maximum(abs(y), abs(now.y))))
        accepted, factor = excess <= 1, _SAFETY * excess**-0.2
        factor = pnp.where(
            excess >= 0, pnp.clip(factor, _LEAST_FACTOR, _GREATEST_FACTOR), _LEAST_FACTOR
        )
        arrived = accepted & (end == 1)
        proposed = (factor * pnp.minimum(abs(width), wanted)).astype(times.dtype)
        following = _Progress(
            now.interval + arrived,
            pnp.where(arrived, 0, pnp.where(accepted, end, now.share)),
            pnp.where(arrived, 0, now.attempts + 1),
            # A step that was cut short to land on a time says little about the next one.
            pnp.where(arrived, pnp.maximum(proposed, wanted), proposed),
            pnp.where(accepted, y, now.y),
            pnp.where(accepted, slope, now.slope),
            now.solution.at[now.interval + 1].set(pnp.where(arrived, y[0], pnp.nan)),
        )
        stuck = ~arrived & ~((end > now.share) & (t + width != t) & (proposed > 0))
        goes_on = (
            (following.interval < times.size - 1) & (following.attempts < limits.mxstep) & ~stuck
        )
        return following, goes_on, [accepted, now.interval, now.share, end]

    def step(index: Array, current: list[Array], row: Any) -> Any:
        following, goes_on, record = attempt(_Progress(*current[1:]))
        return [goes_on, *following], record, ()

    slope, count = field(y, times[0]), pnp.zeros((), int)
    width = _first_width(field, y, slope, times, limits)
    start = _Progress(count, pnp.zeros_like(width), count, width, y, slope, _unsolved(y[0], times))
    outcome = loop(step, None, [to_array(times.size > 1), *start])
    accepted, *records = outcome.stacked
    return outcome.carries[-1], [record[accepted] for record in records]


def _retrace(field: Field, y0: Array, times: Array, steps: list[Array]) -> Array:
    def step(carry: Any, row: Any) -> Any:
        (y, solution), (interval, _, end) = carry, row
        t, width = _span(times, *row)
        y = _step(field, y, field(y, t), t, width)[0]
        return (y, solution.at[interval + 1].set(pnp.where(end == 1, y, pnp.nan))), None

    return lax.scan(step, (y0, _unsolved(y0, times)), steps)[0][1]


def _probe(x: Array) -> Array:
    """A direction that no system is likely to treat specially."""
    return pnp.cos(pnp.arange(x.size) ** 1.5).reshape(x.shape).astype(x.dtype)


def _with_probe(system: Closure, parameters: Sequence[Array], active: Sequence[bool]) -> Any:
    """The field for two rows, a solution and a perturbation of it, so that steps suit both.

    Near a resting state the solution allows long steps that its derivatives do not.
    """
    moves = [_probe(x) if flag else None for x, flag in zip(parameters, active, strict=True)]

    def field(rows: Array, t: Array) -> Array:
        (slope,), (moved,) = forward.jvp(
            lambda y, *p: system.bind(p)(y, t), [rows[0], *parameters], [rows[1], *moves]
        )
        return pnp.stack([slope, or_zeros(moved, slope.type)])

    return field


def _solver(system: Closure, limits: _Limits) -> Callable[..., Array]:
    def field_of(parameters: Sequence[Array]) -> Field:
        return lambda y, t: system.bind(parameters)(y, t)[0]

    def plain(y0: Array, times: Array, *parameters: Array) -> tuple[Array, list[Array]]:
        field = field_of(parameters)
        return _adapt(lambda rows, t: field(rows[0], t)[None], y0[None], times, limits)

    def rule(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        y0, times, *parameters = lax.stop_gradient(list(primals))
        probed = _with_probe(system, parameters, [t is not None for t in tangents[2:]])
        rows = pnp.stack([y0, _probe(y0)])
        trial = Closure(lambda *xs: [probed(*xs)], [rows.type, times.type.row()]).program
        if any(isinstance(e.operation, Pullback | NoDerivative) for e in trial.walk()):
            steps = plain(y0, times, *parameters)[1]
        else:
            steps = _adapt(probed, rows, times, limits)[1]
        return forward.jvp(
            lambda y, ts, *p: [_retrace(field_of(p), y, ts, steps)], primals, tangents
        )

    return lambda *arguments: call_with_rule(lambda *xs: [plain(*xs)[0]], rule, arguments)[0]


def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    *args: Any,
    rtol: Any = 1.4e-8,
    atol: Any = 1.4e-8,
    mxstep: Any = float("inf"),
    hmax: Any = float("inf"),
) -> Any:
    """Solve `dy/dt = func(y, t, *args)` from `y0` at `t[0]`, and return `y` at each time in `t`.

    `y0` is any pytree, and `t` may run backwards. The method is explicit, so stiffness slows it.
    It is differentiable for `y0`, `t`, `args` and what `func` closes over; reverse mode keeps one
    state per step. From an interval that takes more than `mxstep` steps, or in which the solution
    blows up, the result is NaN.

    Example:
        >>> from plait.experimental.ode import odeint
        >>> odeint(lambda y, t: -y, 1.0, pnp.array([0.0, 1.0])).round(6).tolist()
        [1.0, 0.367879]
    """
    times, (leaves, treedef) = to_array(t), arrays_of(y0, "y0")
    if times.ndim != 1 or times.type.shape == (0,):
        raise ShapeError(
            f"t must be a vector of times that starts with that of y0, not {times.type}."
        )
    if times.dtype.kind == "c":
        raise DTypeError(f"times must be real, not {times.dtype}.")
    times = times.astype(inexact_dtype(times.dtype))
    leaves = [x.astype(inexact_dtype(x.dtype)) for x in leaves]
    start, unravel = ravel_pytree(treedef.unflatten(leaves))

    def field(y: Array, time: Array) -> list[Array]:
        returned = func(unravel(y), time, *args)
        slopes = [to_array(returned)] if treedef.is_leaf() else arrays_of(returned, "dy/dt")[0]
        if len(slopes) != len(leaves):
            raise ShapeError(f"func returns {len(slopes)} arrays, but y0 has {len(leaves)}.")
        return [ravel_pytree(list(map(_like, slopes, leaves)))[0]]

    system = Closure(field, [start.type, times.type.row()])
    limits = _Limits(*lax.stop_gradient((rtol, atol, mxstep, hmax)))
    return vmap(unravel)(_solver(system, limits)(start, times, *system.parameters))


def _like(slope: Array, y: Array) -> Array:
    """`slope` in the precision of `y`. A complex one for a real `y` is an error."""
    keeps_kind = slope.dtype.kind != "c" or y.dtype.kind == "c"
    return matching(slope.astype(y.dtype) if keeps_kind else slope, y.type, "dy/dt", "y0")
