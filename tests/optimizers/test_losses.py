"""The losses, against their formulas in SciPy."""

import numpy as np
import pytest
from scipy import special

import plait
from plait import optimizers
from tests.function_table import Entry, case, edge, real, seed, whole


def binary(x, y):
    return -y * special.log_expit(x) - (1 - y) * special.log_expit(-x)


def soft(x, y, axis=-1):
    return -special.xlogy(y, special.softmax(x, axis)).sum(axis)


seed("losses")
TABLE = [
    Entry("l2_loss", case(real(3), real(3)), reference=lambda x, y: (x - y) ** 2 / 2),
    Entry("squared_error", case(real(3)), reference=np.square),
    Entry(
        "huber_loss",
        case(real(9), real(9), delta=0.7),
        reference=lambda x, y, delta: special.huber(delta, x - y),
    ),
    Entry(
        "sigmoid_binary_cross_entropy",
        case(400 * real(5), real(5, low=0, high=1)),
        reference=binary,
        order=1,
    ),
    Entry(
        "softmax_cross_entropy",
        case(real(3, 4), real(3, 4, low=0, high=1), axis=0),
        edge(np.array([0.5, -np.inf, 1.0]), np.array([1.0, 0.0, 0.0])),
        reference=soft,
        order=1,
    ),
    Entry(
        "softmax_cross_entropy_with_integer_labels",
        case(real(5, 4), whole(5, low=0, high=3)),
        reference=lambda x, y: soft(x, np.eye(4)[y]),
        order=1,
    ),
]


@pytest.mark.parametrize("entry", TABLE, ids=str)
def test_loss(entry):
    entry.check(optimizers)


def test_a_column_of_predictions_does_not_broadcast_against_targets():
    with pytest.raises(plait.ShapeError, match="targets"):
        optimizers.l2_loss(np.ones((3, 1)), np.ones(3))
