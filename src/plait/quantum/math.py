"""Measures of quantum states, as in `pennylane.math`. Other names are `plait.numpy`'s.

States may have leading axes. `indices` number the qubits that are kept, from the most significant.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.numpy._arguments import with_rank
from plait.numpy._promotion import normalize_axes
from plait.quantum._execution import spectral as _spectral
from plait.quantum._operators.dense import require_square

__all__ = [
    "dm_from_state_vector",
    "fidelity",
    "fidelity_statevector",
    "mutual_info",
    "purity",
    "reduce_dm",
    "reduce_statevector",
    "trace_distance",
    "vn_entropy",
]


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(pnp, name):
        raise AttributeError(f"neither {__name__} nor plait.numpy has {name!r}.")
    return getattr(pnp, name)


def _split(x: Array, indices: Sequence[int]) -> Array:
    """`x` with its last axis cut in two: for the qubits `indices`, and for the others."""
    *batch, size = x.shape
    count = size.bit_length() - 1
    if size != 2**count:
        raise ShapeError(f"a state of qubits has a power of 2 as its size, unlike {x.type}.")
    kept = [len(batch) + k for k in normalize_axes(list(indices), count)]
    first = range(len(batch), len(batch) + len(kept))
    moved = pnp.moveaxis(x.reshape(*batch, *[2] * count), kept, list(first))
    return moved.reshape(*batch, 2 ** len(kept), size >> len(kept))


def _matrix(state: Any) -> Array:
    matrix = with_rank(pnp.asarray(state, complex), 2, "a density matrix")
    require_square(matrix, matrix.shape[-1].bit_length() - 1, "the density matrix")
    return matrix


def dm_from_state_vector(state: Any) -> Array:
    """The density matrix of a pure state."""
    state = pnp.asarray(state, complex)
    return state[..., :, None] * state[..., None, :].conj()


def reduce_statevector(state: Any, indices: Sequence[int]) -> Array:
    """The density matrix of some qubits of a pure state."""
    amplitudes = _split(pnp.asarray(state, complex), indices)
    return amplitudes @ amplitudes.conj().mT


def reduce_dm(density_matrix: Any, indices: Sequence[int]) -> Array:
    """The density matrix of some qubits."""
    columns = _split(_matrix(density_matrix), indices)
    return pnp.einsum("...jkik->...ij", _split(pnp.moveaxis(columns, -3, -1), indices))


def purity(state: Any, indices: Sequence[int]) -> Array:
    """The trace of the square of the reduced density matrix."""
    matrix = reduce_dm(state, indices)
    return (matrix * matrix.conj()).real.sum((-2, -1))


def vn_entropy(state: Any, indices: Sequence[int], base: float | None = None) -> Array:
    """The von Neumann entropy of the reduced density matrix."""
    return _spectral.entropy(reduce_dm(state, indices), base)


def mutual_info(
    state: Any, indices0: Sequence[int], indices1: Sequence[int], base: float | None = None
) -> Array:
    """The entropies of two sets of qubits, less that of both together."""
    apart = vn_entropy(state, indices0, base) + vn_entropy(state, indices1, base)
    return apart - vn_entropy(state, [*indices0, *indices1], base)


def fidelity_statevector(state0: Any, state1: Any) -> Array:
    """The squared overlap of two pure states."""
    overlap = pnp.vecdot(state0, state1)
    return (overlap * overlap.conj()).real


def fidelity(state0: Any, state1: Any) -> Array:
    """`trace(sqrt(sqrt(a) @ b @ sqrt(a))) ** 2` for the density matrices `a` and `b`."""
    return _spectral.fidelity(_matrix(state0), _matrix(state1))


def trace_distance(state0: Any, state1: Any) -> Array:
    """Half of the sum of the singular values of the difference of two density matrices."""
    return abs(pnp.linalg.eigvalsh(_matrix(state0) - _matrix(state1))).sum(-1) / 2
