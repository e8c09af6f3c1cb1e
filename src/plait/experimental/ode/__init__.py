"""Ordinary differential equations, by the method of Dormand and Prince (1980).

Derivatives are those of the accepted steps, taken again with their sizes fixed. Unlike an adjoint
equation, that never integrates backwards, so it is stable where the solution is, and it works in
both modes and to any order. Steps stop at each switch of the field, and derivatives take in how its
moment moves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import plait.numpy as pnp
from plait import lax
from plait.api.signatures import arrays_of, matching
from plait.api.vmap import vmap
from plait.engine.base.dtypes import inexact_dtype
from plait.engine.base.errors import DTypeError, ShapeError
from plait.engine.base.lists import compact, present
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.control.custom import call_with_rule
from plait.engine.control.pullback import Pullback
from plait.engine.core.array import Array
from plait.engine.core.primitive import NoDerivative
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.functions.undefined import undefined_where, without_slope
from plait.engine.primitives.shapes import or_zeros
from plait.engine.transforms import forward
from plait.engine.transforms.closures import Closure
from plait.experimental.ode._adaptive import Crossing, Limits, Path, Watch, adapt
from plait.experimental.ode._retrace import retrace
from plait.experimental.ode._runge_kutta import Field, probe_like
from plait.experimental.ode._switches import Reading, Switches
from plait.flatten_util import ravel_pytree
from plait.numpy._promotion import to_array
from plait.numpy._widening import in_float32

__all__ = ["odeint"]
__getattr__ = lazy_attributes(__name__)


class _Solver:
    """The solution as a function of `y0`, the times and the `system`'s parameters."""

    def __init__(self, system: Closure, switches: Switches, limits: Limits) -> None:
        self.system, self.switches, self.limits = system, switches, limits

    def __call__(self, *arguments: Array) -> Array:
        return call_with_rule(lambda *xs: [self._adapt(xs)[0]], self._rule, arguments)[0]

    def _smooth_field(self, parameters: Sequence[Array], y: Array, t: Array) -> tuple[Array, Any]:
        return self.system.bind(parameters)(y, t)[0], None

    def _adapt(
        self,
        arguments: Sequence[Array],
        active: Sequence[bool] | None = None,
        every_kink: bool = False,
    ) -> tuple[Array, Path]:
        """The solution and its steps, which also suit the derivatives for `active` parameters."""
        y0, times, *parameters = lax.stop_gradient(list(arguments))
        switches, watch = self.switches, None
        general: Any = self._smooth_field
        if every_kink or not switches.has_only_crowds:
            general = switches.field
            is_ladder, is_crowd = switches.kinds(parameters, y0, times[0])
            ignored = is_crowd & (not every_kink)
            watch = Watch(lambda *xs: general(parameters, *xs)[1], is_ladder, ignored)

        def alone(rows: Array, t: Array) -> tuple[Array, Any]:
            slope, reading = general(parameters, rows[0], t)
            return slope[None], reading

        if active is not None:
            probed, rows = _with_probe(general, parameters, active), pnp.stack([y0, probe_like(y0)])
            trial = Closure(lambda *xs: [probed(*xs)[0]], [rows.type, times.type.row()]).program
            if not any(isinstance(e.operation, Pullback | NoDerivative) for e in trial.walk()):
                return adapt(probed, rows, times, self.limits, watch)
        return adapt(alone, y0[None], times, self.limits, watch)

    def _path(self, primals: Sequence[Array], active: Sequence[bool]) -> Path:
        """The steps for a derivative. If that is differentiated again, they stop at every kink."""
        if not self.switches.has_crowds:
            return self._adapt(primals, active)[1]

        def leaves(*arguments: Array, every_kink: bool = False) -> list[Array]:
            steps, crossings, lost = self._adapt(arguments, active, every_kink)[1]
            if crossings is None:  # An empty table, of a run-time size like that of a full one.
                y0, times, *parameters = arguments
                modes = self.switches.field(parameters, y0, times[0])[1].modes
                row = Crossing(y0, modes, modes, pnp.array(False))
                crossings = Crossing(*(x[None][: steps[-1].sum()] for x in row))
            return [*steps, *crossings, lost]

        def finer(arguments: Sequence[Array], _: Any) -> Any:
            results = leaves(*arguments, every_kink=True)
            return results, [None] * len(results)

        *steps, y, before, after, has_jumped, lost = call_with_rule(leaves, finer, primals)
        return Path(steps, Crossing(y, before, after, has_jumped), lost)

    def _rule(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        path = self._path(primals, present(tangents[2:]))

        def solution(y0: Array, times: Array, *parameters: Array) -> tuple[Array, Array]:
            field = partial(self._smooth_field, parameters)
            return retrace(field, self.switches, parameters, y0, times, path)

        (ys, is_unknown), (slopes, _) = forward.jvp(solution, primals, tangents)
        # What is unknown may depend on any argument, also on one that no step has yet used.
        anything = sum(t.sum().astype(ys.dtype) for t in compact(tangents))
        slopes = pnp.where(is_unknown, anything, or_zeros(slopes, ys.type))
        return [without_slope(is_unknown, ys)], [undefined_where(is_unknown, slopes)]


def _with_probe(general: Any, parameters: Sequence[Array], active: Sequence[bool]) -> Field:
    """The field for two rows, a solution and a perturbation of it, so that steps suit both.

    Near a resting state the solution allows long steps that its derivatives do not.
    """
    moves = [probe_like(x) if flag else None for x, flag in zip(parameters, active, strict=True)]

    def field(rows: Array, t: Array) -> tuple[Array, Any]:
        def flat(y: Array, *moved_parameters: Array) -> list[Array]:
            slope, reading = general(moved_parameters, y, t)
            return [slope, *(reading or ())]

        (slope, *reading), (moved, *_) = forward.jvp(
            flat, [rows[0], *parameters], [rows[1], *moves]
        )
        return pnp.stack([slope, or_zeros(moved, slope.type)]), Reading(
            *reading
        ) if reading else None

    return field


@in_float32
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
    state per step. `func` may switch at a time or at a threshold in `y`. From an interval that
    takes more than `mxstep` steps, or in which the solution blows up, the result is NaN.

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
    if is_complex(times.dtype):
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

    types = [start.type, times.type.row()]
    system, limits = Closure(field, types), Limits(*lax.stop_gradient((rtol, atol, mxstep, hmax)))
    solver = _Solver(system, Switches(system, types), limits)
    return vmap(unravel)(solver(start, times, *system.parameters))


def _like(slope: Array, y: Array) -> Array:
    """`slope` in the precision of `y`. A complex one for a real `y` is an error."""
    keeps_kind = not is_complex(slope.dtype) or is_complex(y.dtype)
    return matching(slope.astype(y.dtype) if keeps_kind else slope, y.type, "dy/dt", "y0")
