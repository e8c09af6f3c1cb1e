"""Dense matrices on a few wires."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex
from plait.quantum._operators.wires import Register, WireError, Wires
from plait.quantum._simulator.sinusoids import Sinusoids

PAULIS = {
    "I": np.eye(2),
    "X": np.array([[0.0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1.0, -1]),
}
TOLERANCE = 1e-6  # For checks of users' matrices, which may have been computed in single precision.
_DECIMALS = 10
_WIDEST_MATRIX = 15


def pauli_matrix(word: str) -> np.ndarray:
    return reduce(np.kron, [PAULIS[letter] for letter in word], np.eye(1))


def controlled(matrix: np.ndarray, controls: int = 1, elsewhere: float = 1) -> np.ndarray:
    """`matrix` where all controls are 1, and `elsewhere` times the identity for other values."""
    result = elsewhere * np.eye(len(matrix) << controls, dtype=matrix.dtype)
    result[-len(matrix) :, -len(matrix) :] = matrix
    return result


def adjoint(matrix: Any) -> Any:
    return matrix.swapaxes(-1, -2).conj()


def is_unitary(matrix: Any, tolerance: float = TOLERANCE) -> Any:
    """A truth value, which is traced if `matrix` is."""
    return (abs(matrix @ adjoint(matrix) - np.eye(matrix.shape[-1])) <= tolerance).all()


def is_hermitian(matrix: Any) -> Any:
    """A truth value, which is traced if `matrix` is."""
    matrix = matrix * 1.0
    largest = abs(matrix).max((-2, -1), keepdims=True)
    return (abs(matrix - adjoint(matrix)) <= 1e-8 + 10 * TOLERANCE * largest).all()


def require_pauli_word(word: str, wires: Wires) -> None:
    if not set(word) <= set(PAULIS):
        raise ArgumentError(f"a Pauli word has the letters I, X, Y and Z, not {word!r}.")
    if len(word) != len(wires):
        raise WireError(f"the word {word!r} does not fit the wires {list(wires)}.")


def require_square(matrix: Array, wires: int, what: str) -> None:
    if matrix.type.shape[-2:] != (2**wires, 2**wires):
        raise ShapeError(
            f"{what} is {matrix.type}, but on {wires} wires it must be {2**wires} by {2**wires}.",
            "Correct the matrix or the wires.",
        )


def require_narrow(wires: int) -> None:
    if wires > _WIDEST_MATRIX:
        raise MemoryError(
            f"a dense matrix on {wires} wires would take {16 * 4**wires / 2**30:,.0f} GiB. "
            "Express the operator through smaller ones."
        )


def unit_of(values: Any) -> float:
    """A power of two near the largest of `values`. Rounding in this unit suits any scale."""
    return 2.0 ** int(np.frexp(np.abs(values).max(initial=0))[1])


def _rounded(values: np.ndarray, decimals: int) -> np.ndarray:
    unit = unit_of(values)
    return (values / unit).round(decimals) * unit


def spectrum(generator: np.ndarray) -> tuple[float, ...]:
    """The distinct eigenvalues of a Hermitian matrix."""
    return tuple(np.unique(_rounded(np.linalg.eigvalsh(generator), _DECIMALS)).tolist())


def frequencies(eigenvalues: Sequence[float]) -> tuple[float, ...]:
    gaps = np.unique(_rounded(np.subtract.outer(eigenvalues, eigenvalues), _DECIMALS - 2))
    return tuple(gaps[gaps > 0].tolist())


@lru_cache(maxsize=256)
def _harmonics(content: bytes, size: int) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """Each `(s, A, B)` such that `exp(i x G)` is the sum of `A cos(s x) + B sin(s x)`."""
    generator = np.frombuffer(content, complex).reshape(size, size)
    unit = unit_of(generator)
    if not is_hermitian(generator / unit):
        raise ArgumentError("a generator must be Hermitian.")
    values, vectors = np.linalg.eigh(generator / unit)

    def tidy(x: Any) -> Any:  # Dyadic entries, as those of the standard gates, become exact.
        return np.where(np.abs(x - np.round(x, 6)) < 1e-14, np.round(x, 6), x)

    harmonics, levels = [], np.abs(values).round(_DECIMALS)
    for level in np.unique(levels):
        own, signs = vectors[:, levels == level], np.sign(values[levels == level])
        speed = unit * float(tidy(np.abs(values[levels == level]).mean()))
        harmonics.append((speed, tidy(own @ own.conj().T), tidy(1j * own * signs @ own.conj().T)))
    return harmonics


def real_angles(angles: Any) -> Array:
    angles = pnp.asarray(angles)
    if is_complex(angles.dtype):
        raise DTypeError("an angle must be real.", "Take its real part.")
    return angles.astype(float)


def waves(generator: np.ndarray, part: Any = ...) -> Sinusoids:
    """The primitive that gives the entries `part` of `exp(i * angle * generator)`, in one row."""
    harmonics = _harmonics(generator.astype(complex).tobytes(), len(generator))
    tables = tuple(tuple(x[part].ravel().tolist()) for _, *pair in harmonics for x in pair)
    return Sinusoids(tuple(speed for speed, *_ in harmonics), tables)


def evolution(generator: np.ndarray, angle: Any) -> Array:
    """`exp(i * angle * generator)`, after the axes of `angle`."""
    angle = real_angles(angle)
    return waves(generator)(angle, pnp.ones(angle.shape)).reshape(*angle.shape, *generator.shape)


def _require_static(wires: Wires) -> None:
    if not wires.is_static:
        raise WireError("a matrix cannot be laid out on traced wires.", "Use fixed wires for it.")


def embed(matrix: Array, wires: Wires, order: Wires) -> Array:
    """`matrix`, which acts on `wires`, as a matrix on all of `order`."""
    _require_static(wires + order)
    if wires == order:
        return matrix
    require_narrow(len(order))
    return _apply_left(matrix, Register(order).positions(wires), pnp.eye(2 ** len(order)))


def _apply_left(matrix: Array, positions: Sequence[int], target: Array) -> Array:
    size = len(target)
    count = size.bit_length() - 1
    order = [*positions, *(axis for axis in range(count + 1) if axis not in positions)]
    shape = [*[2] * count, size]
    product = matrix @ target.reshape(shape).transpose(order).reshape(len(matrix), -1)
    return product.reshape(shape).transpose(np.argsort(order).tolist()).reshape(size, size)


def product_on(wires: Wires, operators: Iterable[Any]) -> Array:
    """The matrix of `operators`, applied in order."""
    _require_static(wires)
    require_narrow(len(wires))
    register, result = Register(wires), pnp.eye(2 ** len(wires))
    for operator in operators:
        result = _apply_left(operator.matrix(), register.positions(operator.wires), result)
    return result
