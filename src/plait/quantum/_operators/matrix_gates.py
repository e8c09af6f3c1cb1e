"""Gates that are given by a matrix or by the state that they prepare."""

from __future__ import annotations

from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, Failure, ShapeError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.checks import require
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.base import Operation, as_parameter
from plait.quantum._operators.checks import check
from plait.quantum._operators.gates import PauliX
from plait.quantum._operators.nodes import constant_value
from plait.quantum._operators.wires import Wires


class QubitUnitary(Operation):
    """The gate that is the matrix `U`. With `unitary_check`, it must be unitary."""

    symbol, num_params, ndim_params = "U", 1, (2,)
    is_plain = True

    def __init__(
        self, U: Any, wires: Any, id: str | None = None, unitary_check: bool = False
    ) -> None:
        super().__init__(U, wires=wires, id=id)
        _dense.require_square(self.data[0], len(self.wires), "the matrix of QubitUnitary")
        if unitary_check:
            check(_dense.is_unitary, *self.data, cause="the matrix of QubitUnitary is not unitary.")

    @staticmethod
    def compute_matrix(U: Array) -> Array:
        return U


class DiagonalQubitUnitary(Operation):
    """The gate whose matrix has the diagonal `D`."""

    symbol, num_params, ndim_params = "U", 1, (1,)
    is_plain = True

    def __init__(self, D: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(D, wires=wires, id=id)
        _require_length(self.data[0], 2 ** len(self.wires), "a diagonal", self.wires)
        check(
            lambda entries: abs(abs(entries) - 1) <= 10 * _dense.TOLERANCE,
            *self.data,
            cause="the diagonal of DiagonalQubitUnitary is not unitary.",
            remedy="Each entry must have the modulus 1.",
        )

    @staticmethod
    def compute_matrix(D: Array) -> Array:
        return pnp.diag(D)


def _require_length(values: Array, length: int, what: str, wires: Wires) -> None:
    if values.type.shape[-1] != length:
        raise ShapeError(
            f"{what} on {len(wires)} wires has {length} entries, but got {values.type}.",
            "Correct the array or the wires.",
        )


class FlipIf(Operation):
    """X if `bit` is 1."""

    num_wires, num_params, ndim_params = 1, 1, (0,)
    is_plain = True

    @staticmethod
    def compute_matrix(bit: Array) -> Array:
        return pnp.where((bit != 0)[..., None, None], _dense.PAULIS["X"], _dense.PAULIS["I"])


_NOT_BITS = Failure(
    ArgumentError, "a basis state is a 0 or 1 for each wire, or the integer that those bits spell."
)


class BasisState(Operation):
    """Take wires from `|0...0>` to a basis state, given as bits or as an integer."""

    symbol, num_params, ndim_params = "|Ψ⟩", 1, (1,)

    def __init__(self, state: Any, wires: Any, id: str | None = None) -> None:
        state, count = as_parameter(state), len(Wires(wires))
        if state.ndim == 0:
            require((state >= 0) & (state < 2**count) & (state % 1 == 0), _NOT_BITS)
            state = (state.astype(int) >> np.arange(count)[::-1]) & 1
        elif (values := constant_value(state)) is not None:
            require(np.isin(values, (0, 1)).all(), _NOT_BITS)
            state = values
        else:
            require(pnp.all((state == 0) | (state == 1)), _NOT_BITS)
        super().__init__(state.astype(int), wires=wires, id=id)
        _require_length(self.data[0], count, "a basis state", self.wires)

    @staticmethod
    def compute_decomposition(state: Array, wires: Wires) -> list[Operation]:
        if (bits := constant_value(state)) is None:
            return [FlipIf(bit, wire) for bit, wire in zip(state, wires, strict=True)]
        return [PauliX([wire]) for bit, wire in zip(bits, wires, strict=True) if bit]


_NOT_NORMALISED = Failure(
    ArgumentError,
    "the amplitudes of a state must have norm 1.",
    "Pass normalize=True to rescale them.",
)


_NO_AMPLITUDES = Failure(
    ArgumentError, "amplitudes that are all zero, or not finite, cannot be normalised."
)


class StatePrep(Operation):
    """Take wires from `|0...0>` to the amplitudes `state`.

    `pad_with` fills up a short vector, and implies `normalize`. On wires that nothing has acted on
    yet, the amplitudes go straight into the state; elsewhere the gate is a dense reflection.
    """

    symbol, num_params, ndim_params = "|Ψ⟩", 1, (1,)

    def __init__(
        self,
        state: Any,
        wires: Any,
        pad_with: Any = None,
        normalize: bool = False,
        id: str | None = None,
        validate_norm: bool | None = None,
    ) -> None:
        super().__init__(state, wires=wires, id=id)
        (state,), size = self.data, 2 ** len(self.wires)
        state = state.astype(complex if is_complex(state.dtype) else float)
        if pad_with is not None and state.shape[-1] < size:
            padding = pnp.full((*state.shape[:-1], size - state.shape[-1]), pad_with)
            state = pnp.concatenate([state, padding], axis=-1)
        _require_length(state, size, "a state", self.wires)
        weight = pnp.sum((state * state.conj()).real, axis=-1, keepdims=True)
        if normalize or pad_with is not None:
            require(pnp.all((weight > 0) & (weight < np.inf)), _NO_AMPLITUDES)
            state = state / pnp.sqrt(weight)
        elif validate_norm is not False:
            require(pnp.all(abs(weight - 1) < 1e-3), _NOT_NORMALISED)
        self.data = (state,)

    @staticmethod
    def reflection(state: Array) -> tuple[Array, Array]:
        """The axis of the reflection, and the sign that avoids cancellation in it."""
        sign = pnp.where(state[0].real < 0, -1.0, 1.0)
        return state.at[0].add(sign), sign

    @staticmethod
    def compute_matrix(state: Array) -> Array:
        """A complex reflection whose first column is `state`."""
        _dense.require_narrow(len(state).bit_length() - 1)
        axis, sign = StatePrep.reflection(state)
        return pnp.outer(axis, axis.conj()) / axis[0].conj() - sign * pnp.eye(len(state))
