"""Adjoints, controls, powers and exponentials, of operators and of quantum functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, DTypeError, Failure, UnsupportedError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_integer
from plait.engine.primitives.checks import require
from plait.lax import fori_loop
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.arithmetic import Prod, times
from plait.quantum._operators.base import Operation, Operator, apply, as_parameter
from plait.quantum._operators.gates import PauliX
from plait.quantum._operators.hermitian import SELF_ADJOINT, is_real
from plait.quantum._operators.matrix_gates import QubitUnitary
from plait.quantum._operators.nodes import constant_value
from plait.quantum._operators.paulis import all_commute, factors_of, pauli_word
from plait.quantum._operators.recording import adopted, is_pennylanes, is_recording, stop_recording
from plait.quantum._operators.rotations import GlobalPhase, OneAngle, PauliRot
from plait.quantum._operators.wires import WireError, Wires

_LONGEST_UNROLLED_POWER = 8


class Modified(Operation):
    """An operator that is made from `base`."""

    id = None

    def __init__(self, base: Operator) -> None:
        if not isinstance(base, Operator):
            raise DTypeError(
                f"expected an operator or a quantum function, not {type(base).__name__}."
            )
        self.base = base

    @property
    def wires(self) -> Wires:
        return self.base.wires

    @property
    def parameters(self) -> list[Array]:
        return [*self.data, *self.base.parameters]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base!r})"


class _Distributive(Modified):
    """A modifier that passes through the decomposition of its base."""

    @property
    def is_known(self) -> bool:
        return self._is_built_in and self.base.is_known

    @property
    def has_matrix(self) -> bool:
        return self.base.has_matrix

    @property
    def has_decomposition(self) -> bool:
        return self.base.has_decomposition

    def _base_parts(self) -> list[Operator]:
        with stop_recording():
            return [self.replace(base=part) for part in self.base.decomposition()]


def _adjoint_of_term(term: Operator) -> Operator:
    factors = [
        factor if isinstance(factor, SELF_ADJOINT) else Adjoint(factor)
        for factor in reversed(factors_of(term))
    ]
    return factors[0] if len(factors) == 1 else Prod(*factors)


class Adjoint(_Distributive):
    """The conjugate transpose of `base`."""

    @property
    def name(self) -> str:
        return f"Adjoint({self.base.name})"

    def own_matrix(self) -> Array:
        return self.base.matrix().conj().T

    def terms(self) -> tuple[list[Any], list[Operator]]:
        scales, terms = self.base.terms()
        with stop_recording():
            adjoints = [_adjoint_of_term(term) for term in terms]
        return [x.conj() if isinstance(x, Array) else x.conjugate() for x in scales], adjoints

    def decomposition(self) -> list[Operator]:
        return list(map(apply, self._base_parts()[::-1]))

    def label(self, decimals: int | None = None, base_label: str | None = None) -> str:
        return f"{self.base.label(decimals, base_label)}†"


_NOT_A_BIT = Failure(ArgumentError, "a control value is 0 or 1.")


def _control_value(bit: Any) -> Any:
    """A truth value, which stays an array if it is traced."""
    is_traced = isinstance(bit, Array) and constant_value(bit) is None
    bit = bit if is_traced else int(bit)
    require((bit == 0) | (bit == 1), _NOT_A_BIT)
    return bit == 1


def _control_values(wires: Wires, values: Any) -> tuple[Any, ...]:
    if values is None:
        return (True,) * len(wires)
    bits = list(values) if isinstance(values, Sequence) or np.ndim(values) else [values]
    if len(bits) != len(wires):
        raise ArgumentError(f"{len(wires)} control wires need as many bits, not {values}.")
    return tuple(map(_control_value, bits))


class Controlled(_Distributive):
    """`base`, where the `control_wires` have the `control_values`."""

    def __init__(self, base: Operator, control_wires: Any, control_values: Any = None) -> None:
        super().__init__(base)
        self.control_wires = Wires(control_wires)
        self.control_values = _control_values(self.control_wires, control_values)
        if len(self.wires) < len(self.control_wires) + len(base.wires):
            raise WireError(f"the controls {list(self.control_wires)} overlap those of {base}.")

    @property
    def name(self) -> str:
        return f"C({self.base.name})" if type(self) is Controlled else type(self).__name__

    @property
    def wires(self) -> Wires:
        return self.control_wires + self.base.wires

    @property
    def is_known(self) -> bool:
        are_bits = {bool}.issuperset(map(type, self.control_values))
        return are_bits and self.control_wires.is_static and super().is_known

    def own_matrix(self) -> Array:
        _dense.require_narrow(len(self.wires))
        size = 2 ** len(self.base.wires)
        index = sum(value * 2**k for k, value in enumerate(reversed(self.control_values)))
        chosen = pnp.diag(1.0 * (pnp.arange(2 ** len(self.control_wires)) == index))
        others = pnp.kron(np.eye(len(chosen)) - chosen, np.eye(size))
        return pnp.kron(chosen, self.base.matrix()) + others

    def decomposition(self) -> list[Operator]:
        return list(map(apply, self._base_parts()))

    def label(self, decimals: int | None = None, base_label: str | None = None) -> str:
        return self.base.label(decimals, base_label)

    def __repr__(self) -> str:
        return f"Controlled({self.base!r}, control_wires={list(self.control_wires)})"


class MultiControlledX(Controlled):
    """X on the last wire, where the others have the `control_values`. It needs no work wires."""

    def __init__(
        self,
        wires: Any,
        control_values: Any = None,
        work_wires: Any = None,
        work_wire_type: str = "borrowed",
    ) -> None:
        if len(wires := Wires(wires)) < 2:
            raise WireError(f"MultiControlledX needs controls and a target, not {list(wires)}.")
        super().__init__(PauliX(wires[-1:]), wires[:-1], control_values)


class ControlledQubitUnitary(Controlled):
    """The matrix `base` on the last wires, where the others have the `control_values`."""

    def __init__(
        self,
        base: Any,
        wires: Any,
        control_values: Any = None,
        unitary_check: bool = False,
        work_wires: Any = None,
    ) -> None:
        matrix, wires = as_parameter(base), Wires(wires)
        controls = max(len(wires) + 1 - matrix.shape[-1].bit_length(), 0)
        target = QubitUnitary(matrix, wires[controls:], unitary_check=unitary_check)
        super().__init__(target, wires[:controls], control_values)


def _phases(operator: Operator) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the eigenvalues of a normal operator, and its eigenvectors."""
    from scipy.linalg import schur

    values = constant_value(operator.matrix())
    if values is None:
        raise UnsupportedError(
            f"a fractional power of {operator.name} needs its matrix, which is traced.",
            "Use an integer power, or a gate with one angle.",
        )
    triangle, vectors = schur(values, output="complex")
    eigenvalues = np.diag(triangle)
    if not np.allclose(triangle, np.diag(eigenvalues)) or not np.abs(eigenvalues).all():
        raise UnsupportedError(f"{operator.name} is singular or not normal, so it has no roots.")
    # Rounding must not move -1 across the branch cut.
    on_axis = np.abs(eigenvalues.imag) < 1e-12
    return np.log(np.where(on_axis, eigenvalues.real + 0j, eigenvalues)), vectors


class Pow(Modified):
    """`base` to the power `z`, which may be fractional or traced."""

    ndim_params = (0,)
    has_decomposition = True

    def __init__(self, base: Operator, z: Any = 1) -> None:
        super().__init__(base)
        if isinstance(z, int | np.integer) or (isinstance(z, float) and z.is_integer()):
            self.repeats: int | None = int(z)
        else:
            self.repeats, self.data = None, (as_parameter(z),)

    @property
    def z(self) -> Any:
        return self.data[0] if self.repeats is None else self.repeats

    @property
    def name(self) -> str:
        return f"{self.base.name}**{self.z}"

    def label(self, decimals: int | None = None, base_label: str | None = None) -> str:
        return f"{self.base.label(decimals, base_label)}^{self.z}"

    def terms(self) -> tuple[list[Any], list[Operator]]:
        if self.repeats is None or self.repeats < 1:
            return [1.0], [self]
        with stop_recording():
            return Prod(*[self.base] * self.repeats).terms()

    def own_matrix(self) -> Array:
        if self.repeats is None:
            return _dense.product_on(self.wires, self.decomposition())
        return pnp.linalg.matrix_power(self.base.matrix(), self.repeats)

    def expand(self) -> None:
        base, z = self.base, self.z
        if isinstance(base, OneAngle) or (base.has_generator and len(base.data) == 1):
            apply(base.replace(data=(base.data[0] * z,)))
        elif isinstance(base, Controlled):
            apply(base.replace(base=self.replace(base=base.base)))
        elif self.repeats is None and is_integer(z.dtype):
            fori_loop(0, z, lambda *_: _done(apply(base)), None)
            fori_loop(0, -z, lambda *_: _done(Adjoint(base)), None)
        elif self.repeats is None:
            logarithms, vectors = _phases(base)
            QubitUnitary(vectors * pnp.exp(z * logarithms) @ vectors.conj().T, base.wires)
        else:
            step = (lambda: apply(base)) if z > 0 else (lambda: Adjoint(base))
            if abs(z) > _LONGEST_UNROLLED_POWER:
                fori_loop(0, abs(z), lambda *_: _done(step()), None)
            else:
                for _ in range(abs(z)):
                    step()

    def __repr__(self) -> str:
        return f"({self.base!r})**{self.z}"


class PrincipalPower(Pow):
    """The power whose eigenphases are `z` times those of `base` in `(-pi, pi]`.

    It depends on the matrix alone, where `Pow` scales the angle of a rotation of any size.
    """

    def expand(self) -> None:
        base = self.base
        if self.repeats is not None or not (base.has_generator and len(base.data) == 1):
            return super().expand()
        speeds, vectors = np.linalg.eigh(base.generator_matrix())
        # Rounding must not move -1 across the branch cut.
        turns = pnp.ceil((speeds * base.data[0] - np.pi) / (2 * np.pi) - 1e-13)
        phases = speeds * base.data[0] - 2 * np.pi * turns
        if base.wires:
            QubitUnitary(vectors * pnp.exp(1j * self.z * phases) @ vectors.conj().T, base.wires)
        else:
            GlobalPhase(-self.z * phases[0])


def _done(_: Any) -> None:
    """The carry of a loop that only applies gates."""


class Exp(Modified):
    """`exp(coeff * base)`."""

    symbol, ndim_params = "Exp", (0,)
    has_decomposition = True

    def __init__(self, base: Operator, coeff: Any = 1) -> None:
        super().__init__(base)
        self.data = (as_parameter(coeff),)

    def own_matrix(self) -> Array:
        from plait.scipy.linalg import expm

        return expm(self.data[0] * self.base.matrix())

    def expand(self) -> None:
        QubitUnitary(self.matrix(), self.wires)


class Evolution(Exp):
    """`exp(-i * time * base)`, exactly."""

    def own_matrix(self) -> Array:
        generator = constant_value(self.base.matrix())
        if generator is None or not _dense.is_hermitian(generator):
            return Exp(self.base, -1j * self.data[0]).own_matrix()
        energies, vectors = np.linalg.eigh(generator)
        return vectors * pnp.exp(-1j * self.data[0] * energies) @ vectors.conj().T

    def expand(self) -> None:
        scales, operators = self.base.terms()
        words = [found for found in map(pauli_word, operators) if found is not None]
        if len(words) < len(operators) or not all_commute([letters for _, letters in words]):
            return super().expand()
        speeds = [times(2 * phase, x) for x, (phase, _) in zip(scales, words, strict=True)]
        if not all(map(is_real, [*speeds, *self.data])):  # Then it is no rotation.
            return super().expand()
        for speed, (_, letters) in zip(speeds, words, strict=True):
            PauliRot(pnp.real(speed * self.data[0]), "".join(letters.values()), list(letters))


class Begin(Operation):
    """Up to the matching `End`, gates are controlled by these wires or, together, inverted."""

    def __init__(self, wires: Any = (), values: Any = None, inverts: bool = False) -> None:
        super().__init__(wires=wires)
        self.values, self.inverts = _control_values(self.wires, values), inverts


class End(Operation):
    def __init__(self) -> None:
        super().__init__(wires=())


def _modified(function: Any, begin: Callable[[], Any], modify: Callable[[Any], Any]) -> Any:
    """A quantum function, with its gates between `begin()` and `End`."""

    @wraps(function, updated=())
    def modified(*args: Any, **kwargs: Any) -> Any:
        if isinstance(function, type) or not is_recording():
            result = adopted(function(*args, **kwargs))
            return modify(result) if isinstance(result, Operator) else result
        begin()
        result = function(*args, **kwargs)
        End()
        return None if isinstance(result, Operator) or is_pennylanes(result) else result

    return modified


def adjoint(fn: Any, lazy: bool = True) -> Any:
    """The adjoint of an operator, or a function that applies the adjoint of a quantum function."""
    return _modified(fn, lambda: Begin(inverts=True), Adjoint) if callable(fn) else Adjoint(fn)


def ctrl(
    op: Any,
    control: Any,
    control_values: Sequence[Any] | None = None,
    work_wires: Any = None,
    work_wire_type: str = "borrowed",
) -> Any:
    """An operator or a quantum function, applied where the `control` wires have their values."""

    def controlled(base: Operator) -> Operator:
        return Controlled(base, control, control_values)

    if not callable(op):
        return controlled(op)
    return _modified(op, lambda: Begin(control, control_values), controlled)


def pow(base: Operator, z: Any = 1, lazy: bool = True) -> Operator:
    """`base` to the power `z`."""
    return Pow(base, z)


def exp(op: Operator, coeff: Any = 1) -> Operator:
    """`exp(coeff * op)`, as a dense matrix."""
    return Exp(op, coeff)


def evolve(op: Operator, coeff: Any = 1) -> Operator:
    """`exp(-i * coeff * op)`: `PauliRot`s for Pauli words that commute, or else a dense matrix."""
    return Evolution(op, coeff)
