"""Losses, for each example or element. Take their mean or sum yourself."""

from __future__ import annotations

from typing import Any

import plait.numpy as pnp
from plait import nn
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import may_agree
from plait.numpy._promotion import to_array


def squared_error(predictions: Any, targets: Any = None) -> Array:
    """`(predictions - targets) ** 2`, for equal shapes."""
    errors = to_array(predictions)
    if targets is None:
        return errors**2
    targets = to_array(targets)
    if not may_agree(errors.type.shape, targets.type.shape):
        raise ShapeError(f"the predictions are {errors.type}, but the targets are {targets.type}.")
    return (errors - targets) ** 2


def l2_loss(predictions: Any, targets: Any = None) -> Array:
    """Half of `squared_error`."""
    return squared_error(predictions, targets) / 2


def huber_loss(predictions: Any, targets: Any = None, *, delta: Any = 1.0) -> Array:
    """`l2_loss` for errors up to `delta`, and its tangent for larger ones."""
    errors = pnp.subtract(predictions, 0 if targets is None else targets)
    return pnp.where(abs(errors) <= delta, errors**2 / 2, delta * (abs(errors) - delta / 2))


def sigmoid_binary_cross_entropy(logits: Any, labels: Any) -> Array:
    """The cross-entropy of `sigmoid(logits)`, for labels from 0 to 1."""
    logits = to_array(logits)
    labels = to_array(labels).astype(logits.dtype)
    return labels * nn.softplus(-logits) + (1 - labels) * nn.softplus(logits)


def softmax_cross_entropy(logits: Any, labels: Any, axis: Any = -1, where: Any = None) -> Array:
    """The cross-entropy of `softmax(logits)`, for labels that are probabilities along `axis`."""
    surprises = -nn.log_softmax(logits, axis, where)
    # A class that is ruled out by both costs nothing.
    surprises = pnp.where(pnp.isinf(surprises) & pnp.equal(labels, 0), 0, surprises)
    return pnp.sum(labels * surprises, axis, where=where)


def softmax_cross_entropy_with_integer_labels(
    logits: Any, labels: Any, axis: int = -1, where: Any = None
) -> Array:
    """`softmax_cross_entropy`, for labels that number the classes along `axis`."""
    chosen = pnp.take_along_axis(logits, pnp.expand_dims(labels, axis), axis).squeeze(axis)
    return nn.logsumexp(logits, axis, where=where) - chosen
