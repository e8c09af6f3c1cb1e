"""Quasi-Newton minimisation."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait import lax
from plait.api.derivatives import grad, value_and_grad
from plait.api.jacobians import jacfwd
from plait.engine.base.dtypes import inexact_dtype
from plait.engine.base.errors import ArgumentError, DTypeError
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.functions.undefined import without_slope
from plait.flatten_util import ravel_pytree
from plait.numpy._promotion import to_array
from plait.numpy._widening import in_float32
from plait.scipy.optimize._curvature import Dense, Recent
from plait.scipy.optimize._line_search import Point, line_search
from plait.scipy.sparse.linalg import cg

_RUNNING, _CONVERGED, _OUT_OF_STEPS, _OUT_OF_EVALUATIONS, _STUCK = -1, 0, 1, 2, 3
_LIMITED_MEMORY = {"l-bfgs", "l-bfgs-b", "l-bfgs-experimental-do-not-rely-on-this"}
_SYNONYMS = {"line_search_maxiter": "maxls", "maxgrad": "maxfun"}


class OptimizeResults(NamedTuple):
    """What `minimize` found.

    `status` is 0 for convergence, 1 if `maxiter` and 2 if `maxfun` ran out, and 3 if no step along
    the search direction was good enough. `hess_inv` is BFGS's estimate, and `None` for L-BFGS.
    """

    x: Any
    success: Array
    status: Array
    fun: Array
    jac: Any
    hess_inv: Array | None
    nfev: Array
    njev: Array
    nit: Array


class _Options(NamedTuple):
    maxiter: Any
    gtol: Any
    ftol: Any = None
    norm: Any = float("inf")
    maxfun: Any = float("inf")
    maxls: Any = 40
    maxcor: int = 10


class _State(NamedTuple):
    point: Point
    curvature: Any
    status: Array
    steps: Any = 0
    evaluations: Any = 1
    gain: Any = 0.0  # By how much the last step lowered the value.


def _options(given: Mapping[str, Any] | None, tol: Any, size: Any) -> _Options:
    named = {_SYNONYMS.get(k, k): v for k, v in (given or {}).items() if v is not None}
    if unknown := named.keys() - set(_Options._fields):
        raise ArgumentError(
            f"minimize has no option {', '.join(map(repr, sorted(unknown)))}.",
            f"Its options are {', '.join(_Options._fields)}.",
        )
    options = _Options(200 * size, 1e-5 if tol is None else tol)._replace(**named)
    if options.maxcor < 1:
        raise ArgumentError(f"maxcor must be positive, not {options.maxcor}.")
    return options


def _first_length(state: _State, direction: Array) -> Array:
    """The share of `direction` to try first. Far away the objective may be very costly.

    Until something is known of the curvature, a step is at most 1 long. BFGS's matrix starts
    unscaled, so its steps expect the last one's gain (Nocedal and Wright, 2006, equation 3.60).
    """
    later: Any = 1
    if isinstance(state.curvature, Dense):
        later = pnp.where(
            state.gain > 0, -2.02 * state.gain / (state.point.gradient @ direction), 1
        )
    return pnp.minimum(1, pnp.where(state.steps == 0, lax.rsqrt(direction @ direction), later))


def _descend(
    objective: Callable[[Array], Array], x: Array, curvature: Any, options: _Options
) -> _State:
    def evaluate(x: Array) -> Point:
        value, gradient = value_and_grad(objective)(x)
        return Point(x, value.astype(x.dtype), gradient)

    def status(point: Point, steps: Any, evaluations: Any, stalled: Any, stuck: Any) -> Array:
        is_flat = pnp.linalg.norm(pnp.append(point.gradient, 0), options.norm) <= options.gtol
        reasons = {
            _CONVERGED: (is_flat | stalled) & pnp.isfinite(point.value),
            _STUCK: stuck,
            _OUT_OF_STEPS: steps >= options.maxiter,
            _OUT_OF_EVALUATIONS: evaluations >= options.maxfun,
        }
        return pnp.select(list(map(to_array, reasons.values())), list(reasons), _RUNNING)

    def step(state: _State) -> _State:
        old = state.point
        direction = -state.curvature.times(old.gradient)
        length = _first_length(state, direction)
        new, found, count = line_search(evaluate, old, direction, length, options.maxls)
        moved, change = new.x - old.x, new.gradient - old.gradient
        curvature = lax.cond(
            moved @ change > 0,
            lambda: state.curvature.updated(moved, change),
            lambda: state.curvature,
        )
        scale = pnp.maximum(pnp.maximum(abs(old.value), abs(new.value)), 1)
        gain = old.value - new.value
        stalled = options.ftol is not None and found & (gain <= options.ftol * scale)
        counts = state.steps + 1, state.evaluations + count
        return _State(new, curvature, status(new, *counts, stalled, ~found), *counts, gain)

    first = evaluate(x)
    initial = _State(first, curvature, status(first, 0, 1, False, False))
    return lax.while_loop(lambda state: state.status == _RUNNING, step, initial)


def _is_at_minimum(final: _State) -> Array:
    """A search may also be stuck because it is closer to the minimum than rounding can tell."""
    x = final.point.x
    remaining = pnp.linalg.norm(final.curvature.times(final.point.gradient))
    is_close = remaining <= 10 * pnp.finfo(x.dtype).eps ** 0.5 * pnp.maximum(pnp.linalg.norm(x), 1)
    return (final.status == _CONVERGED) | ((final.status == _STUCK) & is_close)


@in_float32
def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    method: str = "BFGS",
    tol: Any = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResults:
    """Minimise the scalar `fun(x, *args)` from `x0`, an array or a pytree, inside `jit` too.

    The result's `x` and `fun` can be differentiated for `args` and for what `fun` closes over.
    Those are the derivatives of an exact, isolated minimum, and NaN if the search found none.

    Args:
        method: "BFGS", or "L-BFGS" for many unknowns.
        tol: The default for the option `gtol`.
        options: `gtol` (1e-5) bounds the `norm` (inf) of the gradient at a minimum. `ftol` also
            stops when a step gains less than that share of the value. The limits are `maxiter`
            steps (200 for each unknown), `maxfun` evaluations and `maxls` (40) of them in one step.
            L-BFGS remembers `maxcor` (10) steps.

    Example:
        >>> found = plait.scipy.optimize.minimize(lambda x: ((x - 3) ** 2).sum(), pnp.zeros(2))
        >>> bool(found.success), found.x.round(6).tolist()
        (True, [3.0, 3.0])
    """
    is_dense = str(method).lower() == "bfgs"
    if not is_dense and str(method).lower() not in _LIMITED_MEMORY:
        raise ArgumentError(f"minimize has no method {method!r}.", "Use 'BFGS' or 'L-BFGS'.")
    if not isinstance(args, tuple):
        raise ArgumentError(f"args must be a tuple, not {type(args).__name__}.", "Pass (value,).")
    leaves = pytrees.map_leaves(to_array, x0)
    start, unravel = ravel_pytree(
        pytrees.map_leaves(lambda x: x.astype(inexact_dtype(x.dtype)), leaves)
    )
    if is_complex(start.dtype):
        raise DTypeError("minimize needs real unknowns.", "Pass the real and imaginary parts.")
    settings = _options(options, tol, start.size)

    def objective(x: Array) -> Array:
        return to_array(fun(unravel(x), *args))

    def solve(_: Any, guess: Array) -> Any:
        if is_dense:
            curvature: Any = Dense(pnp.eye(guess.size, dtype=guess.dtype))
        else:
            ring = pnp.zeros((settings.maxcor, guess.size), guess.dtype)
            curvature = Recent(
                ring, ring, pnp.zeros(len(ring), ring.dtype), pnp.ones((), ring.dtype)
            )
        final = _descend(objective, guess, curvature, settings)
        matrix = final.curvature.matrix if is_dense else None
        return final.point.x, (final._replace(curvature=matrix), _is_at_minimum(final))

    def solve_with_hessian(hessian: Callable[[Array], Array], y: Array) -> Array:
        if is_dense:
            return pnp.linalg.solve(jacfwd(hessian)(pnp.zeros(y.shape, y.dtype)), y)
        return cg(hessian, y, tol=pnp.finfo(y.dtype).eps ** 0.75)[0]

    x, (final, is_at_minimum) = lax.custom_root(
        grad(objective), start, solve, solve_with_hessian, has_aux=True
    )
    x = without_slope(~is_at_minimum, x)
    return OptimizeResults(
        x=unravel(x),
        success=final.status == _CONVERGED,
        status=final.status,
        fun=objective(x),
        jac=unravel(final.point.gradient),
        hess_inv=final.curvature,
        nfev=final.evaluations + 1,
        njev=final.evaluations,
        nit=final.steps,
    )
