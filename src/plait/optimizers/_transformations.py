"""The steps from gradients to updates, of which optimizers are chains."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from plait import numpy as pnp
from plait.engine.base.errors import ArgumentError
from plait.engine.core.array import Array, scalar
from plait.engine.core.pytrees import flatten, map_leaves
from plait.engine.ir import INDEX
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.shapes import full
from plait.numpy._promotion import to_array
from plait.numpy._widening import in_float32


class GradientTransformation(NamedTuple):
    """`init(params) -> state` and `update(gradients, state, params=None) -> (updates, state)`."""

    init: Callable[[Any], Any]
    update: Callable[..., tuple[Any, Any]]


class EmptyState(NamedTuple):
    """The state of a transformation that needs none."""


class TraceState(NamedTuple):
    trace: Any


class ScaleByScheduleState(NamedTuple):
    count: Array  # type: ignore[assignment]


class MomentsState(NamedTuple):
    """The number of steps, and the running means of gradients and of their squares."""

    count: Array  # type: ignore[assignment]
    mu: Any
    nu: Any


def _filled_like(params: Any, value: float) -> Any:
    return map_leaves(lambda x: full(to_array(x).type, value), params)


def _like(value: Any, example: Any) -> Array:
    """So that neither a schedule nor an update widens float32 parameters."""
    return converted(to_array(value), to_array(example).dtype)


def _scaled(tree: Any, factor: Any) -> Any:
    return map_leaves(lambda x: _like(factor, x) * x, tree)


def _squared(x: Array) -> Array:
    return pnp.real(x * pnp.conj(x))


def _root(x: Array) -> Array:
    """`sqrt`, flat at 0: a gradient that is 0 then leaves the derivative of its update finite."""
    return pnp.where(x == 0, 0, pnp.sqrt(pnp.where(x == 0, 1, x)))


def _decayed(tree: Any, decay: Any, weight: Any, news: Any) -> Any:
    return map_leaves(lambda old, new: _like(decay * old + weight * new, old), tree, news)


def _unbiased(mean: Any, decay: Any, count: Array) -> Any:
    return _scaled(mean, 1 / (1 - pnp.power(decay, converted(count, float))))


def stateless(f: Callable[[Any, Any], Any]) -> GradientTransformation:
    """The transformation that maps updates by `f(updates, params)`."""

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        return f(updates, params), state

    return GradientTransformation(lambda params: EmptyState(), update)


def identity() -> GradientTransformation:
    """Leave updates as they are."""
    return stateless(lambda updates, params: updates)


def chain(*transformations: GradientTransformation) -> GradientTransformation:
    """Apply the transformations in turn. The state is the tuple of theirs."""

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        if not isinstance(state, tuple | list) or len(state) != len(transformations):
            raise ArgumentError(
                "this is not the state of this optimizer.",
                "Call update(gradients, state, params) with the state from its init or update.",
            )
        states = []
        for transformation, own in zip(transformations, state, strict=True):
            updates, own = transformation.update(updates, own, params)
            states.append(own)
        return updates, tuple(states)

    return GradientTransformation(lambda p: tuple(t.init(p) for t in transformations), update)


def apply_updates(params: Any, updates: Any) -> Any:
    """`params + updates`, leaf by leaf, in the dtypes of `params`. An update of `None` is zero."""
    return map_leaves(lambda p, u: p if u is None else _like(pnp.add(p, u), p), params, updates)


def scale(step_size: Any) -> GradientTransformation:
    """Multiply updates by `step_size`."""
    return stateless(lambda updates, params: _scaled(updates, step_size))


def scale_by_schedule(step_size_fn: Callable[[Any], Any]) -> GradientTransformation:
    """Multiply updates by `step_size_fn(number of earlier steps)`."""

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        return _scaled(updates, step_size_fn(state.count)), ScaleByScheduleState(state.count + 1)

    return GradientTransformation(lambda params: ScaleByScheduleState(scalar(0, INDEX)), update)


def scale_by_learning_rate(learning_rate: Any, *, flip_sign: bool = True) -> GradientTransformation:
    """Multiply updates by minus `learning_rate`, which is a number or a schedule."""
    sign = -1 if flip_sign else 1
    if callable(learning_rate):
        return scale_by_schedule(lambda count: sign * learning_rate(count))
    return scale(sign * learning_rate)


def trace(decay: Any, nesterov: bool = False) -> GradientTransformation:
    """Momentum: replace updates by `trace = decay * trace + updates`, or by the next such."""

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        total = _decayed(state.trace, decay, 1, updates)
        return _decayed(total, decay, 1, updates) if nesterov else total, TraceState(total)

    return GradientTransformation(lambda params: TraceState(_filled_like(params, 0)), update)


def _with_moments(state: MomentsState, updates: Any, b1: Any, b2: Any) -> MomentsState:
    mu = None if state.mu is None else _decayed(state.mu, b1, 1 - b1, updates)
    nu = _decayed(state.nu, b2, 1 - b2, map_leaves(_squared, updates))
    return MomentsState(state.count + 1, mu, nu)


def scale_by_adam(
    b1: Any = 0.9, b2: Any = 0.999, eps: Any = 1e-8, eps_root: Any = 0.0, *, nesterov: bool = False
) -> GradientTransformation:
    """Replace updates by their running mean, over the root of that of their squares."""

    def init(params: Any) -> MomentsState:
        return MomentsState(scalar(0, INDEX), _filled_like(params, 0), _filled_like(params, 0))

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        count, mu, nu = state = _with_moments(state, updates, b1, b2)
        mean = _unbiased(mu, b1, count + 1 if nesterov else count)
        if nesterov:
            mean = _decayed(mean, b1, 1 - b1, _unbiased(updates, b1, count))
        squares = _unbiased(nu, b2, count)
        return map_leaves(lambda m, v: m / (_root(v + eps_root) + eps), mean, squares), state

    return GradientTransformation(init, update)


def scale_by_rms(
    decay: Any = 0.9,
    eps: Any = 1e-8,
    initial_scale: float = 0.0,
    eps_in_sqrt: bool = True,
    bias_correction: bool = False,
    *,
    centered: bool = False,
) -> GradientTransformation:
    """Divide updates by their running root mean square or, if `centered`, standard deviation."""

    def init(params: Any) -> MomentsState:
        mu = _filled_like(params, 0) if centered else None
        return MomentsState(scalar(0, INDEX), mu, _filled_like(params, initial_scale))

    def divided(x: Array, variance: Array) -> Array:
        return x / (pnp.sqrt(variance + eps) if eps_in_sqrt else _root(variance) + eps)

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        count, mu, nu = state = _with_moments(state, updates, decay, decay)
        if bias_correction:
            mu, nu = _unbiased((mu, nu), decay, count)
        if centered:  # Rounding can take the difference below 0.
            nu = map_leaves(lambda m, v: pnp.maximum(pnp.real(v) - _squared(m), 0), mu, nu)
        return map_leaves(divided, updates, nu), state

    return GradientTransformation(init, update)


def scale_by_rss(initial_accumulator_value: float = 0.1, eps: Any = 1e-7) -> GradientTransformation:
    """Divide updates by the root of the sum of all their squares so far."""

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        total = _decayed(state.trace, 1, 1, map_leaves(_squared, updates))
        scaled = map_leaves(
            lambda x, t: x / pnp.sqrt(pnp.where(t == 0, 1, t + eps)), updates, total
        )
        return scaled, TraceState(total)

    return GradientTransformation(
        lambda params: TraceState(_filled_like(params, initial_accumulator_value)), update
    )


def add_decayed_weights(weight_decay: Any = 0.0, mask: Any = None) -> GradientTransformation:
    """Add `weight_decay * params` to updates. `weight_decay` is a number or a schedule.

    `mask` says with Python's truth values which leaves or subtrees decay; it may be a function of
    the parameters.
    """
    is_scheduled = callable(weight_decay)

    def init(params: Any) -> Any:
        return ScaleByScheduleState(scalar(0, INDEX)) if is_scheduled else EmptyState()

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        if params is None:
            raise ArgumentError(
                "weight decay needs the parameters.", "Call update(gradients, state, params)."
            )
        rate = weight_decay(state.count) if is_scheduled else weight_decay
        chosen = True if mask is None else mask(params) if callable(mask) else mask
        updates = map_leaves(
            lambda decays, u, p: _decayed(u, 1, rate, p) if decays else u, chosen, updates, params
        )
        return updates, ScaleByScheduleState(state.count + 1) if is_scheduled else state

    return GradientTransformation(init, update)


@in_float32
def global_norm(updates: Any) -> Array:
    """The Euclidean norm of all leaves together."""
    return _root(to_array(sum(pnp.sum(_squared(x)) for x in flatten(updates)[0])))


def clip(max_delta: Any) -> GradientTransformation:
    """Clip each element of the updates to [-max_delta, max_delta]."""
    return stateless(lambda u, params: map_leaves(lambda x: pnp.clip(x, -max_delta, max_delta), u))


def clip_by_global_norm(max_norm: Any) -> GradientTransformation:
    """Scale updates down where their `global_norm` exceeds `max_norm`."""

    def clipped(updates: Any, params: Any) -> Any:
        norm = global_norm(updates)
        fits = norm <= max_norm
        return _scaled(updates, pnp.where(fits, 1, max_norm / pnp.where(fits, 1, norm)))

    return stateless(clipped)


def zero_nans() -> GradientTransformation:
    """Replace each NaN among the updates by 0."""
    return stateless(lambda u, params: map_leaves(lambda x: pnp.where(pnp.isnan(x), 0, x), u))
