"""`plait.optimizers` in the older form of `jax.example_libraries.optimizers`.

An optimizer is three functions: `init(params)`, `update(step, gradients, state)` and
`get_params(state)`. A `step_size` is a number or a function of the step. Adam corrects its bias by
the number of updates so far, whatever `step` is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from plait import optimizers
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core import pytrees
from plait.optimizers import GradientTransformation

__all__ = [
    "Optimizer",
    "OptimizerState",
    "adam",
    "clip_grads",
    "constant",
    "exponential_decay",
    "l2_norm",
    "momentum",
    "nesterov",
    "rmsprop",
    "sgd",
]
__getattr__ = lazy_attributes(__name__)

constant, l2_norm = optimizers.constant_schedule, optimizers.global_norm


class OptimizerState(NamedTuple):
    """The parameters, and what the optimizer remembers."""

    params: Any
    memory: Any


class Optimizer(NamedTuple):
    """The three functions."""

    init_fn: Callable[[Any], OptimizerState]
    update_fn: Callable[[Any, Any, OptimizerState], OptimizerState]
    params_fn: Callable[[OptimizerState], Any]


def _following(direction: GradientTransformation, step_size: Any) -> Optimizer:
    def update(step: Any, gradients: Any, state: OptimizerState) -> OptimizerState:
        rate = step_size(step) if callable(step_size) else step_size
        ascent, memory = direction.update(gradients, state.memory, state.params)
        updates = pytrees.map_leaves(lambda x: -rate * x, ascent)
        return OptimizerState(optimizers.apply_updates(state.params, updates), memory)

    return Optimizer(lambda x: OptimizerState(x, direction.init(x)), update, lambda s: s.params)


def sgd(step_size: Any) -> Optimizer:
    """Gradient descent."""
    return _following(optimizers.identity(), step_size)


def momentum(step_size: Any, mass: Any) -> Optimizer:
    """Gradient descent with heavy-ball momentum."""
    return _following(optimizers.trace(mass), step_size)


def nesterov(step_size: Any, mass: Any) -> Optimizer:
    """Gradient descent with Nesterov's momentum."""
    return _following(optimizers.trace(mass, nesterov=True), step_size)


def rmsprop(step_size: Any, gamma: Any = 0.9, eps: Any = 1e-8) -> Optimizer:
    """RMSProp."""
    return _following(optimizers.scale_by_rms(gamma, eps), step_size)


def adam(step_size: Any, b1: Any = 0.9, b2: Any = 0.999, eps: Any = 1e-8) -> Optimizer:
    """Adam."""
    return _following(optimizers.scale_by_adam(b1, b2, eps), step_size)


def exponential_decay(step_size: Any, decay_steps: Any, decay_rate: Any) -> Callable[[Any], Any]:
    """A step size that is multiplied by `decay_rate` over every `decay_steps`."""
    return optimizers.exponential_decay(step_size, decay_steps, decay_rate)


def clip_grads(grad_tree: Any, max_norm: Any) -> Any:
    """The tree, scaled down if its `l2_norm` is more than `max_norm`."""
    return optimizers.clip_by_global_norm(max_norm).update(grad_tree, optimizers.EmptyState())[0]
