"""Whole optimizers. A `learning_rate` is a number or a schedule."""

from __future__ import annotations

from typing import Any

from plait.optimizers._transformations import (
    GradientTransformation,
    add_decayed_weights,
    chain,
    identity,
    scale_by_adam,
    scale_by_learning_rate,
    scale_by_rms,
    scale_by_rss,
    trace,
)


def _momentum(decay: Any, nesterov: bool) -> GradientTransformation:
    return identity() if decay is None else trace(decay, nesterov)


def sgd(learning_rate: Any, momentum: Any = None, nesterov: bool = False) -> GradientTransformation:
    """Gradient descent, with heavy-ball or Nesterov's `momentum` if that is given."""
    return chain(_momentum(momentum, nesterov), scale_by_learning_rate(learning_rate))


def adam(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """Adam (Kingma and Ba, 2015).

    Example:
        >>> optimizer, x = plait.optimizers.adam(0.1), pnp.array([3.0, -2.0])
        >>> updates, state = optimizer.update(2 * x, optimizer.init(x))
        >>> plait.optimizers.apply_updates(x, updates).round(6).tolist()
        [2.9, -1.9]
    """
    direction = scale_by_adam(b1, b2, eps, eps_root, nesterov=nesterov)
    return chain(direction, scale_by_learning_rate(learning_rate))


def adamw(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    *,
    weight_decay: Any = 1e-4,
    mask: Any = None,
    nesterov: bool = False,
) -> GradientTransformation:
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019). `update` needs `params`."""
    return chain(
        scale_by_adam(b1, b2, eps, eps_root, nesterov=nesterov),
        add_decayed_weights(weight_decay, mask),
        scale_by_learning_rate(learning_rate),
    )


def rmsprop(
    learning_rate: Any,
    decay: Any = 0.9,
    eps: Any = 1e-8,
    initial_scale: float = 0.0,
    eps_in_sqrt: bool = True,
    centered: bool = False,
    momentum: Any = None,
    nesterov: bool = False,
    bias_correction: bool = False,
) -> GradientTransformation:
    """RMSProp (Tieleman and Hinton, 2012). Momentum applies after the learning rate."""
    return chain(
        scale_by_rms(decay, eps, initial_scale, eps_in_sqrt, bias_correction, centered=centered),
        scale_by_learning_rate(learning_rate),
        _momentum(momentum, nesterov),
    )


def adagrad(
    learning_rate: Any, initial_accumulator_value: float = 0.1, eps: Any = 1e-7
) -> GradientTransformation:
    """AdaGrad (Duchi, Hazan and Singer, 2011)."""
    direction = scale_by_rss(initial_accumulator_value, eps)
    return chain(direction, scale_by_learning_rate(learning_rate))
