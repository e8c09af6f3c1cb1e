"""Estimates of the inverse Hessian, from Nocedal and Wright (2006), sections 6.1 and 7.2."""

from __future__ import annotations

from typing import Any, NamedTuple

import plait.numpy as pnp
from plait import lax
from plait.engine.core.array import Array


class Dense(NamedTuple):
    """BFGS keeps the whole matrix."""

    matrix: Array

    def times(self, vector: Array) -> Array:
        return self.matrix @ vector

    def updated(self, step: Array, change: Array) -> Dense:
        weight, image = 1 / (step @ change), self.matrix @ change
        half = weight * ((1 + weight * (change @ image)) / 2 * step - image)
        return Dense(self.matrix + pnp.outer(half, step) + pnp.outer(step, half))


class Recent(NamedTuple):
    """L-BFGS keeps a ring of the last steps and of the changes of the gradient over them."""

    steps: Array
    changes: Array
    weights: Array
    scale: Array
    seen: Any = 0

    def times(self, vector: Array) -> Array:
        capacity = len(self.weights)
        ages = pnp.arange(pnp.minimum(self.seen, capacity))
        newest_first = (self.seen - 1 - ages) % capacity

        def remove(v: Array, k: Array) -> Any:
            amount = self.weights[k] * (self.steps[k] @ v)
            return v - amount * self.changes[k], amount

        def restore(v: Array, row: Any) -> Any:
            k, amount = row
            return v + (amount - self.weights[k] * (self.changes[k] @ v)) * self.steps[k], None

        vector, amounts = lax.scan(remove, vector, newest_first)
        return lax.scan(restore, self.scale * vector, (newest_first, amounts), reverse=True)[0]

    def updated(self, step: Array, change: Array) -> Recent:
        k, overlap = self.seen % len(self.weights), step @ change
        return Recent(
            self.steps.at[k].set(step),
            self.changes.at[k].set(change),
            self.weights.at[k].set(1 / overlap),
            overlap / (change @ change),
            self.seen + 1,
        )
