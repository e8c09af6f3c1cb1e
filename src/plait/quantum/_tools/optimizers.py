"""PennyLane's optimisers: objects that keep their own state from step to step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.api.derivatives import value_and_grad
from plait.engine.base.errors import ArgumentError
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array, is_array_like
from plait.flatten_util import ravel_pytree
from plait.quantum._tools.inspection import unjitted
from plait.quantum._tools.metric import metric_tensor
from plait.quantum._tools.training import marked_like, marked_positions

Objective = Callable[..., Any]
# Directions whose eigenvalue is below this share of the largest differ from zero by rounding.
_SINGULAR = 1e-12


def _is_trained(argument: Any) -> bool:
    leaves = pytrees.flatten(argument)[0]
    return bool(leaves) and all(
        is_array_like(x) and as_array(x).type.is_inexact and getattr(x, "requires_grad", True)
        for x in leaves
    )


def _trained_positions(args: Sequence[Any]) -> tuple[int, ...]:
    positions = marked_positions(args) or tuple(k for k, x in enumerate(args) if _is_trained(x))
    if not positions:
        raise ArgumentError(
            "an optimiser has nothing to train.",
            "Pass the parameters by position, as floating-point arrays or trees of them.",
        )
    return positions


class GradientDescentOptimizer:
    """Steps of `stepsize` times the gradient.

    Every positional argument that is floating-point, or a tree of such arrays, is trained. Data
    go by keyword. If some arguments have `requires_grad`, only those are trained. Pass a jitted
    objective, and both it and its gradient are compiled once.

    Example:
        >>> import plait.quantum as qml
        >>> x, cost = qml.GradientDescentOptimizer(0.25).step_and_cost(lambda x: x**2, 3.0)
        >>> float(x), float(cost)
        (1.5, 9.0)
    """

    __module__ = "plait.quantum"

    def __init__(self, stepsize: float = 0.01) -> None:
        self.stepsize = stepsize
        self.reset()

    def reset(self) -> None:
        """Forget the steps so far."""
        self.t = 0
        self._velocity: Any = 0.0
        self._power: Any = 0.0

    def step(self, objective_fn: Objective, *args: Any, grad_fn: Any = None, **kwargs: Any) -> Any:
        """The next arguments: a list of them, or the only one. `grad_fn` replaces `grad`."""
        gradient, _ = self.compute_grad(objective_fn, args, kwargs, grad_fn)
        return self._moved(gradient, args)

    def step_and_cost(
        self, objective_fn: Objective, *args: Any, grad_fn: Any = None, **kwargs: Any
    ) -> tuple[Any, Array]:
        """What `step` returns, and the objective before the step."""
        gradient, cost = self.compute_grad(objective_fn, args, kwargs, grad_fn)
        return self._moved(gradient, args), objective_fn(*args, **kwargs) if cost is None else cost

    def compute_grad(
        self, objective_fn: Objective, args: Sequence[Any], kwargs: Any, grad_fn: Any = None
    ) -> tuple[tuple[Any, ...], Array | None]:
        """A gradient for each trained argument, and the objective if that was computed too."""
        positions = _trained_positions(args)
        if grad_fn is not None:
            gradient = grad_fn(*args, **kwargs)
            return tuple(gradient) if len(positions) > 1 else (gradient,), None
        cost, gradient = value_and_grad(objective_fn, positions)(*args, **kwargs)
        return gradient, cost

    def apply_grad(self, grad: Sequence[Any], args: Sequence[Any]) -> list[Any]:
        """All of `args` after one step, given a gradient for each of those that are trained."""
        self.t += 1
        # The gradient of a complex parameter is the conjugate of the steepest direction.
        return _displaced(args, self._change(ravel_pytree(list(grad))[0].conj()))

    def _moved(self, gradient: Sequence[Any], args: Sequence[Any]) -> Any:
        moved = self.apply_grad(gradient, args)
        return moved[0] if len(moved) == 1 else moved

    def _change(self, gradient: Array) -> Array:
        """What to subtract from the parameters, with both as one vector."""
        return self.stepsize * gradient


def _displaced(args: Sequence[Any], change: Any) -> list[Any]:
    positions = _trained_positions(args)
    vector, restore = ravel_pytree(trained := [args[k] for k in positions])
    if np.shape(change) not in ((), vector.shape):
        raise ArgumentError(
            f"the trained arguments have {vector.size} entries, but the step has {change.size}.",
            "Pass data by keyword, and call reset() before you train other parameters.",
        )
    moved = dict(zip(positions, marked_like(restore(vector - change), trained), strict=True))
    return [moved.get(k, argument) for k, argument in enumerate(args)]


class MomentumOptimizer(GradientDescentOptimizer):
    """Each step adds `momentum` times the one before it."""

    def __init__(self, stepsize: float = 0.01, momentum: float = 0.9) -> None:
        super().__init__(stepsize)
        self.momentum = momentum

    def _change(self, gradient: Array) -> Array:
        self._velocity = self.momentum * self._velocity + self.stepsize * gradient
        return self._velocity


class NesterovMomentumOptimizer(MomentumOptimizer):
    """Momentum, with the gradient taken where the momentum alone would lead."""

    def compute_grad(
        self, objective_fn: Objective, args: Sequence[Any], kwargs: Any, grad_fn: Any = None
    ) -> tuple[tuple[Any, ...], None]:
        ahead = _displaced(args, self.momentum * self._velocity)
        return super().compute_grad(objective_fn, ahead, kwargs, grad_fn)[0], None


class AdagradOptimizer(GradientDescentOptimizer):
    """Divides each entry of the gradient by the root of the sum of its squares so far."""

    def __init__(self, stepsize: float = 0.01, eps: float = 1e-8) -> None:
        super().__init__(stepsize)
        self.eps = eps

    def _accumulated(self, squares: Array) -> Array:
        return self._power + squares

    def _change(self, gradient: Array) -> Array:
        self._power = self._accumulated(abs(gradient) ** 2)
        return self.stepsize * gradient / pnp.sqrt(self._power + self.eps)


class RMSPropOptimizer(AdagradOptimizer):
    """Adagrad with a moving average in place of the sum."""

    def __init__(self, stepsize: float = 0.01, decay: float = 0.9, eps: float = 1e-8) -> None:
        super().__init__(stepsize, eps)
        self.decay = decay

    def _accumulated(self, squares: Array) -> Array:
        return self.decay * self._power + (1 - self.decay) * squares


class AdamOptimizer(GradientDescentOptimizer):
    """Adam (Kingma and Ba 2015), with PennyLane's default for `beta2`."""

    def __init__(
        self, stepsize: float = 0.01, beta1: float = 0.9, beta2: float = 0.99, eps: float = 1e-8
    ) -> None:
        super().__init__(stepsize)
        self.beta1, self.beta2, self.eps = beta1, beta2, eps

    def _change(self, gradient: Array) -> Array:
        self._velocity = self.beta1 * self._velocity + (1 - self.beta1) * gradient
        self._power = self.beta2 * self._power + (1 - self.beta2) * abs(gradient) ** 2
        unbiased = (1 - self.beta2**self.t) ** 0.5 / (1 - self.beta1**self.t)
        return self.stepsize * unbiased * self._velocity / (pnp.sqrt(self._power) + self.eps)


class QNGOptimizer(GradientDescentOptimizer):
    """The quantum natural gradient (Stokes et al. 2020), for an objective that is a QNode.

    A step multiplies the gradient by the pseudo-inverse of `metric_tensor(qnode, approx=approx)`
    plus `lam` times the identity; each trained argument has a tensor of its own. `step` and
    `step_and_cost` also take `metric_tensor_fn`, which replaces that function and allows any
    objective, and `recompute_tensor=False`, which keeps the last tensor.
    """

    def __init__(
        self, stepsize: float = 0.01, approx: str | None = "block-diag", lam: float = 0
    ) -> None:
        super().__init__(stepsize)
        self.approx, self.lam = approx, lam

    def reset(self) -> None:
        super().reset()
        self.metric_tensor: Any = None

    def step_and_cost(self, qnode: Objective, *args: Any, **kwargs: Any) -> tuple[Any, Array]:
        self._update_tensor(qnode, args, kwargs)
        return super().step_and_cost(qnode, *args, **kwargs)

    def step(self, qnode: Objective, *args: Any, **kwargs: Any) -> Any:
        self._update_tensor(qnode, args, kwargs)
        return super().step(qnode, *args, **kwargs)

    def _update_tensor(self, qnode: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """Takes its own options out of `kwargs`."""
        function = kwargs.pop("metric_tensor_fn", None)
        if not kwargs.pop("recompute_tensor", True) and self.metric_tensor is not None:
            return
        positions = _trained_positions(args)
        data = {name: value for name, value in kwargs.items() if name != "grad_fn"}
        if function is None:
            tensors = [
                metric_tensor(unjitted(qnode), self.approx, k)(*args, **data) for k in positions
            ]
        else:
            tensors = function(*args, **data) if len(positions) > 1 else [function(*args, **data)]
        sizes = [ravel_pytree(args[k])[0].size for k in positions]
        squares = [
            pnp.reshape(tensor, (size, size)) + self.lam * pnp.eye(size)
            for tensor, size in zip(tensors, sizes, strict=True)
        ]
        self.metric_tensor = squares[0] if len(squares) == 1 else tuple(squares)

    def _change(self, gradient: Array) -> Array:
        squares = pytrees.flatten(self.metric_tensor)[0]
        parts = pnp.split(gradient, np.cumsum([len(square) for square in squares[:-1]], dtype=int))
        natural = [
            pnp.linalg.pinv(square, _SINGULAR, hermitian=True) @ part
            for square, part in zip(squares, parts, strict=True)
        ]
        return self.stepsize * pnp.concatenate(natural)
