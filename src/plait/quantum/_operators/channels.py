"""Noise channels, for the density-matrix device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.engine.core.array import Array
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.base import Operation
from plait.quantum._operators.checks import check
from plait.quantum._operators.dense import PAULIS

Mixture = Sequence[tuple[Any, Any]]
_ZERO, _DECAY, _EXCITE, _ONE = np.eye(4).reshape(4, 2, 2)


class Channel(Operation):
    """The map from `rho` to the sum of `K rho K^H`. A subclass gives `compute_kraus_matrices`."""

    @classmethod
    def compute_kraus_matrices(cls, *params: Any, **hyperparameters: Any) -> Sequence[Any]:
        # Rounding can leave a weight of 0 slightly negative.
        pairs = cls.mixture(*params, **hyperparameters)
        return [pnp.sqrt(pnp.where(weight < 0, 0, weight)) * K for weight, K in pairs]

    @classmethod
    def mixture(cls, *params: Any, **hyperparameters: Any) -> Mixture:
        """Pairs `(w, K)` for the Kraus matrices `sqrt(w) K`, which are not smooth at `w = 0`."""
        if not any("compute_kraus_matrices" in vars(c) for c in cls.__mro__ if c is not Channel):
            raise UnsupportedError(f"{cls.__name__} does not define compute_kraus_matrices.")
        return [(1.0, K) for K in cls.compute_kraus_matrices(*params, **hyperparameters)]

    def kraus_matrices(self) -> list[Array]:
        return list(
            map(pnp.asarray, self.compute_kraus_matrices(*self.data, **self.hyperparameters))
        )

    def superoperator(self) -> Array:
        """The matrix that acts on `rho`, flattened row by row."""
        total: Any = 0
        for weight, matrix in self.mixture(*self.data, **self.hyperparameters):
            _dense.require_square(pnp.asarray(matrix), len(self.wires), "a Kraus matrix")
            kron: Any = np.kron if isinstance(matrix, np.ndarray) else pnp.kron
            total = total + weight * kron(matrix, matrix.conj())
        return pnp.asarray(total)

    def own_matrix(self) -> Array:
        raise UnsupportedError(f"{self.name} is a channel, not a matrix.", "Use kraus_matrices().")


def _is_probability(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


class _Noise(Channel):
    """A channel whose parameters are probabilities."""

    num_wires: Any = 1
    is_plain = True

    def __init__(self, *params: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(*params, wires=wires, id=id)
        for p in self.data:
            check(_is_probability, p, cause=f"{self.name} takes probabilities from 0 to 1.")


class _Flip(_Noise):
    ndim_params = (0,)

    def __init__(self, p: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(p, wires=wires, id=id)


class BitFlip(_Flip):
    """X with probability `p`."""

    @classmethod
    def mixture(cls, p: Any) -> Mixture:
        return PauliError.mixture(p, "X")


class PhaseFlip(_Flip):
    """Z with probability `p`."""

    @classmethod
    def mixture(cls, p: Any) -> Mixture:
        return PauliError.mixture(p, "Z")


class DepolarizingChannel(_Flip):
    """X, Y or Z, each with probability `p / 3`."""

    @classmethod
    def mixture(cls, p: Any) -> Mixture:
        return [(1 - p, PAULIS["I"]), *((p / 3, PAULIS[letter]) for letter in "XYZ")]


class PauliError(_Noise):
    """The Pauli word `operators` with probability `p`."""

    num_wires, ndim_params = None, (0,)

    def __init__(self, operators: str, p: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(p, wires=wires, id=id)
        _dense.require_pauli_word(operators, self.wires)
        self.hyperparameters["operators"] = "".join(operators)

    @classmethod
    def mixture(cls, p: Any, operators: str) -> Mixture:
        return [(1 - p, np.eye(2 ** len(operators))), (p, _dense.pauli_matrix(operators))]


class _Damping(_Noise):
    ndim_params = (0,)

    def __init__(self, gamma: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(gamma, wires=wires, id=id)


class AmplitudeDamping(_Damping):
    """Decay from `|1>` to `|0>` with probability `gamma`."""

    @classmethod
    def mixture(cls, gamma: Any) -> Mixture:
        return [(1.0, _ZERO + pnp.sqrt(1 - gamma) * _ONE), (gamma, _DECAY)]


class PhaseDamping(_Damping):
    """Shrink coherences by `sqrt(1 - gamma)`."""

    @classmethod
    def mixture(cls, gamma: Any) -> Mixture:
        return [(1.0, _ZERO + pnp.sqrt(1 - gamma) * _ONE), (gamma, _ONE)]


class GeneralizedAmplitudeDamping(_Noise):
    """Amplitude damping towards `|1>` with probability `p`, and else towards `|0>`."""

    ndim_params = (0, 0)

    def __init__(self, gamma: Any, p: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(gamma, p, wires=wires, id=id)

    @classmethod
    def mixture(cls, gamma: Any, p: Any) -> Mixture:
        kept = pnp.sqrt(1 - gamma)
        down = [(1 - p, _ZERO + kept * _ONE), ((1 - p) * gamma, _DECAY)]
        return [*down, (p, kept * _ZERO + _ONE), (p * gamma, _EXCITE)]


class ResetError(_Noise):
    """A reset to `|0>` with probability `p0`, and to `|1>` with probability `p1`."""

    ndim_params = (0, 0)

    def __init__(self, p0: Any, p1: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(p0, p1, wires=wires, id=id)
        cause = "the probabilities of ResetError add up to more than 1."
        check(lambda a, b: a + b <= 1 + _dense.TOLERANCE, *self.data, cause=cause)

    @classmethod
    def mixture(cls, p0: Any, p1: Any) -> Mixture:
        return [(1 - p0 - p1, PAULIS["I"]), (p0, _ZERO), (p0, _DECAY), (p1, _EXCITE), (p1, _ONE)]


class ThermalRelaxationError(Channel):
    """Relaxation for the time `tg`, with the constants `t1` and `t2`, to the population `pe`."""

    num_wires, ndim_params = 1, (0, 0, 0, 0)
    is_plain = True

    def __init__(
        self, pe: Any, t1: Any, t2: Any, tg: Any, wires: Any, id: str | None = None
    ) -> None:
        super().__init__(pe, t1, t2, tg, wires=wires, id=id)
        check(
            lambda pe, t1, t2, tg: _is_probability(pe) & (t2 > 0) & (t2 <= 2 * t1) & (tg >= 0),
            *self.data,
            cause="thermal relaxation needs 0 <= pe <= 1, 0 < t2 <= 2 t1, tg >= 0.",
        )

    @classmethod
    def mixture(cls, pe: Any, t1: Any, t2: Any, tg: Any) -> Mixture:
        reset, coherence = -pnp.expm1(-tg / t1), pnp.exp(-tg / t2)
        up, down = pe * reset, (1 - pe) * reset
        # The divisor is the chance to stay in the more stable level. The other's may be 0.
        is_inverted = pe > 0.5
        stays = 1 - pnp.where(is_inverted, down, up)
        other_stays = 1 - pnp.where(is_inverted, up, down)
        other = pnp.where(is_inverted, _ZERO, _ONE)
        kept = coherence / stays
        diagonal = [
            (stays, np.eye(2) - other + kept * other),
            (other_stays - coherence * kept, other),
        ]
        return [*diagonal, (down, _DECAY), (up, _EXCITE)]


def _has_trace_one(matrix: Any) -> Any:
    return abs(matrix.diagonal(0, -2, -1).sum(-1) - 1) <= 10 * _dense.TOLERANCE


def _preserve_the_trace(*matrices: Any) -> Any:
    total: Any = sum(_dense.adjoint(K) @ K for K in matrices)
    return abs(total - np.eye(total.shape[-1])) <= 10 * _dense.TOLERANCE


class QubitDensityMatrix(Channel):
    """Replace the state of some wires by the density matrix `state`."""

    num_params, ndim_params = 1, (2,)

    def __init__(self, state: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(state, wires=wires, id=id)
        _dense.require_narrow(2 * len(self.wires))
        _dense.require_square(self.data[0], len(self.wires), "a density matrix")
        check(_has_trace_one, *self.data, cause="a density matrix must have trace 1.")
        check(_dense.is_hermitian, *self.data, cause="a density matrix must be Hermitian.")

    def superoperator(self) -> Array:
        return pnp.outer(self.data[0].ravel(), np.eye(2 ** len(self.wires)).ravel())


class QubitChannel(Channel):
    """The channel with the Kraus matrices `K_list`."""

    def __init__(self, K_list: Sequence[Any], wires: Any, id: str | None = None) -> None:
        super().__init__(*K_list, wires=wires, id=id)
        for matrix in self.data:
            _dense.require_square(matrix, len(self.wires), "a Kraus matrix")
        if not self.data:
            raise ArgumentError("QubitChannel needs at least one Kraus matrix.")
        check(
            _preserve_the_trace,
            *self.data,
            cause="the Kraus matrices do not preserve the trace.",
            remedy="The sum of K^H K must be the identity.",
        )

    @classmethod
    def compute_kraus_matrices(cls, *matrices: Any) -> Sequence[Any]:
        return list(matrices)
