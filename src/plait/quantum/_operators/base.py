"""The base of gates, channels and observables."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

import plait.numpy as pnp
from plait.api.vmap import vmap
from plait.engine.base.dtypes import FLOAT
from plait.engine.base.errors import ArgumentError, ShapeError, UnsupportedError
from plait.engine.core import pytrees
from plait.engine.core.array import Array, Constant, as_array, is_array_like
from plait.engine.core.sizes import may_agree
from plait.engine.ir import ArrayType, Dim
from plait.lax._statements import Statement
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.nodes import Node, constant_value
from plait.quantum._operators.recording import (
    adopted,
    is_pennylanes,
    record,
    record_known,
    retract,
    stop_recording,
)
from plait.quantum._operators.wires import WireError, Wires

_ANGLE = ArrayType((), FLOAT)
_SEQUENCES = frozenset({list, tuple, range, Wires})


def _operators_in(values: Any) -> Iterator[Operator]:
    for value in values:
        if isinstance(value, Operator):
            yield value
        elif isinstance(value, list | tuple):
            yield from _operators_in(value)


class _AppliedWhenMade(type):
    """Making an operator applies it, and takes back the operators that it was made from."""

    is_plain: bool
    angle_count: int | None

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        count = cls.angle_count
        is_usual = count is not None and len(args) + len(kwargs) == count + 1
        if is_usual and (gate := _named_gate(cls, args, kwargs)) is not None:
            return gate
        if not cls.is_plain:
            args, kwargs = tuple(map(adopted, args)), {k: adopted(x) for k, x in kwargs.items()}
        with stop_recording():
            operator = super().__call__(*args, **kwargs)
        if not cls.is_plain:
            retract(_operators_in([*args, *kwargs.values()]))
        record(operator)
        return operator


@lru_cache(maxsize=4096, typed=True)
def _usual_wires(*labels: Any) -> Wires | None:
    is_usual = all(isinstance(label, int | str | np.integer) for label in labels)
    return Wires(labels) if is_usual else None


def _named_gate(kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make and apply a gate of scalar angles and wires, which most are, in a few microseconds.

    It gives `None` for any other arguments, so that the gate's own constructor judges them.
    """
    given: Any
    if kwargs:
        angles, given = args, kwargs.get("wires")
    else:
        angles, given = args[:-1], args[-1]
    try:
        wires = _usual_wires(*given) if type(given) in _SEQUENCES else _usual_wires(given)
    except TypeError:  # An array among them has no hash.
        wires = None
    if wires is None or len(wires) != kind.num_wires or len(angles) != kind.angle_count:
        return None
    data, is_known = [], True
    for angle in angles:
        if type(angle) is float:
            angle = Constant(np.array(angle), _ANGLE, True)
        elif type(angle) is np.float64:
            angle = Array(np.array(angle), _ANGLE)
        elif isinstance(angle, Array) and not angle.type.shape:
            is_known = is_known and angle.contents is not None
        else:
            return None
        data.append(angle)
    gate = object.__new__(kind)
    gate.__dict__ = {"_hyperparameters": {}, "wires": wires, "id": None, "data": tuple(data)}
    gate._parts = gate.undo = None
    record_known(gate, sys._getframe(2)) if is_known else record(gate)
    return gate


def as_parameter(value: Any) -> Array:
    return pnp.asarray(value) if isinstance(value, list | tuple) else as_array(value)


class Operator(Node, Statement, metaclass=_AppliedWhenMade):
    """Something that acts on wires. Inside a circuit, making one applies it.

    A subclass defines one of `compute_matrix`, `generator` and `compute_decomposition`. Array
    parameters are its `data`; other settings go into `hyperparameters`, which the `compute_`
    methods get as keywords. `ndim_params` gives the rank of each parameter; a parameter with one
    more axis is broadcast over.

    Example:
        >>> import plait.quantum as qml
        >>> class XZ(qml.Operation):
        ...     num_wires, num_params = 2, 1
        ...     def generator(self):
        ...         return -0.5 * qml.X(self.wires[0]) @ qml.Z(self.wires[1])
        >>> XZ(0.3, wires=[0, 1]).parameter_frequencies
        [(1.0,)]
    """

    __array_ufunc__ = None  # So that NumPy leaves `number * operator` to us.
    __array_priority__ = 1000
    _hyperparameters: dict[str, Any]
    num_wires: Any = None
    num_params: Any = None
    ndim_params: Any = None
    symbol: ClassVar[str | None] = None  # For drawings, where it differs from the name.
    # Two marks of plait's own classes, which a user's subclass loses. An operator `is_plain` if it
    # has nothing but wires, data and hashable hyperparameters. With an `angle_count`, it is made
    # from just so many angles and its wires.
    is_plain: ClassVar[bool] = False
    angle_count: ClassVar[int | None] = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls._is_built_in:
            cls.is_plain, cls.angle_count = False, None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        operator = super().__new__(cls)
        operator._hyperparameters = {}
        return operator

    def __init__(self, *params: Any, wires: Any = None, id: str | None = None) -> None:
        if wires is None:
            if not params or len(params) == self.num_params:
                raise WireError(f"{self.name} needs wires.", "Pass them as wires=.")
            params, wires = params[:-1], params[-1]
        self.wires, self.id = Wires(wires), id
        self.data = tuple([as_parameter(value) for value in params])
        if self.num_wires not in (None, len(self.wires)):
            raise WireError(
                f"{self.name} acts on {self.num_wires} wires, but got {list(self.wires)}."
            )
        if self.num_params not in (None, len(params)):
            raise ArgumentError(
                f"{self.name} takes {self.num_params} parameters, but got {len(params)}."
            )
        for value, rank in zip(self.data, self.ndim_params or (), strict=False):
            if value.ndim not in (rank, rank + 1):
                raise ShapeError(
                    f"{self.name} takes a parameter with {rank} axes, not {value.type}.",
                    "One more leading axis is broadcast over; use vmap for several.",
                )

    def _split(self) -> tuple[list[Any], Any]:
        if not (self.is_plain and len(vars(self)) == 4 and self.wires.is_static):
            return super()._split()
        settings = self.wires, self.id, *self._hyperparameters.items()
        return list(self.data), (len(self.data), None, settings)

    @classmethod
    def _join(cls, structure: Any, children: Iterable[Any]) -> Self:
        if structure[1] is not None:
            return super()._join(structure, children)
        operator, (wires, id, *settings) = cls.__new__(cls), structure[2]
        vars(operator).update(wires=wires, id=id, data=tuple(children))
        operator._hyperparameters.update(settings)
        return operator

    @property
    def is_known(self) -> bool:
        """Whether it is plain, and neither traced nor broadcast."""
        if not (self.is_plain and self.wires.is_static):
            return False
        pairs = zip(self.data, self.ndim_params or (), strict=True)
        return all(x.contents is not None and x.ndim == rank for x, rank in pairs)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def has_taken_effect(self) -> bool:
        return self.undo is not None

    @property
    def parameters(self) -> list[Array]:
        return list(self.data)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return self._hyperparameters

    def overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Operator, method)

    def _lacks(self, what: str) -> UnsupportedError:
        return UnsupportedError(
            f"{self.name} has no {what}.",
            "An operator defines compute_matrix, generator or compute_decomposition.",
        )

    def map_parts(self, function: Callable[[Any], Any]) -> Any:
        """A copy in which `function` has replaced its wires and the operators that it holds."""

        def is_part(value: Any) -> bool:
            return isinstance(value, Operator | Wires)

        values, outline = pytrees.flatten(vars(self), is_part)
        return self.replace(**outline.unflatten(function(x) if is_part(x) else x for x in values))

    def map_wires(self, wire_map: Mapping[Any, Any]) -> Any:
        """The same operator on other wires."""
        return self.map_parts(
            lambda part: (
                Wires([wire_map.get(wire, wire) for wire in part])
                if isinstance(part, Wires)
                else part.map_wires(wire_map)
            )
        )

    # Broadcasting

    def _is_broadcast(self) -> list[bool]:
        if self.ndim_params is None:
            return [value.ndim > 0 and self.has_generator for value in self.data]
        return [value.ndim > self.ndim_params[k] for k, value in enumerate(self.data)]

    @property
    def batch_size(self) -> Dim | None:
        """The length of the axis that its parameters are broadcast over, if there is one."""
        flags = self._is_broadcast()
        if self.is_plain and not any(flags):
            return None
        sizes = [x.type.shape[0] for x, flag in zip(self.data, flags, strict=True) if flag]
        sizes += [part.batch_size for part in self._split()[0] if isinstance(part, Operator)]
        return common_batch_size(sizes)

    def example(self, index: Array) -> Any:
        """One of the operators that it is broadcast over."""
        if self.batch_size is None:
            return self
        pairs = zip(self.data, self._is_broadcast(), strict=True)
        inner = self.map_parts(
            lambda part: part if isinstance(part, Wires) else part.example(index)
        )
        return inner.replace(data=tuple(x[index] if flag else x for x, flag in pairs))

    # Representations

    @staticmethod
    def compute_matrix(*params: Any, **hyperparameters: Any) -> Any:
        """The matrix on its own wires, of which the first is the most significant bit."""
        raise NotImplementedError

    @staticmethod
    def compute_decomposition(*params: Any, wires: Any = None, **hyperparameters: Any) -> Any:
        """The operators that make it up, in order. It may instead just apply them, in loops too."""
        raise NotImplementedError

    def generator(self) -> Operator:
        """The observable `G` for which the gate is `exp(i * parameter * G)`."""
        raise self._lacks("generator")

    @property
    def has_generator(self) -> bool:
        return self.overrides("generator")

    @property
    def has_matrix(self) -> bool:
        """Whether it has a matrix without being decomposed."""
        return self.overrides("compute_matrix") or self.has_generator

    @property
    def has_decomposition(self) -> bool:
        return self.overrides("compute_decomposition") or self.overrides("decomposition")

    def generator_matrix(self) -> np.ndarray:
        own = self.replace(wires=Wires(range(len(self.wires))))
        with stop_recording():
            return np.asarray(own.generator().matrix(own.wires))

    @property
    def parameter_frequencies(self) -> list[tuple[float, ...]]:
        """For each parameter, the frequencies with which an expectation value depends on it."""
        return [_dense.frequencies(spectrum) for spectrum in self.spectra() or ()]

    def spectra(self) -> Sequence[Sequence[float]] | None:
        """For each parameter, the `s` such that the matrix is a sum of terms in `exp(i s x)`."""
        return [_dense.spectrum(self.generator_matrix())] if self.has_generator else None

    def own_matrix(self) -> Array:
        """The matrix on `self.wires`, for parameters that are not broadcast."""
        if self.overrides("compute_matrix"):
            matrix = pnp.asarray(self.compute_matrix(*self.data, **self.hyperparameters))
            _dense.require_square(matrix, len(self.wires), f"the matrix of {self.name}")
            return matrix
        if self.has_generator:
            return _dense.evolution(self.generator_matrix(), *self.data)
        return _dense.product_on(self.wires, self.decomposition())

    def matrix(self, wire_order: Any = None) -> Array:
        """The matrix, on `wire_order` if that is given. The first wire is the most significant."""
        if (batch_size := self.batch_size) is not None:
            return vmap(lambda index: self.example(index).matrix(wire_order))(
                pnp.arange(batch_size)
            )
        with stop_recording():
            matrix = self.own_matrix()
        return matrix if wire_order is None else _dense.embed(matrix, self.wires, Wires(wire_order))

    def eigvals(self) -> Array:
        """The eigenvalues: real and ascending if the matrix is known to be Hermitian."""
        values = constant_value(matrix := self.matrix())
        is_hermitian = values is not None and _dense.is_hermitian(values)
        return (pnp.linalg.eigvalsh if is_hermitian else pnp.linalg.eigvals)(matrix)

    def expand(self) -> None:
        """Apply its decomposition in the circuit that is being recorded."""
        if self.overrides("decomposition"):
            parts = self.decomposition()
        elif self.overrides("compute_decomposition"):
            parts = self.compute_decomposition(*self.data, wires=self.wires, **self.hyperparameters)
        else:
            raise self._lacks("decomposition")
        parts = adopted(list(parts or ()))
        retract(parts)
        for part in parts:
            record(part)

    def preparation(self) -> Operator | None:
        """A `StatePrep` that does the same to wires in `|0...0>`, if one is known."""
        return None

    def decomposition(self) -> list[Operator]:
        """The operators that make it up, in order."""
        from plait.quantum._circuits.listing import recorded

        return [apply(part) for part in recorded(self.expand).operations]

    def terms(self) -> tuple[list[Any], list[Operator]]:
        """Coefficients, and the operators that they multiply, whose sum it is."""
        return [1.0], [self]

    def simplify(self) -> Operator:
        """The same operator, in which equal terms are added and those that vanish are dropped.

        Pauli operators are multiplied out, and neighbouring gates cancel or merge.
        """
        from plait.quantum._operators.algebra import simplified

        return simplified(self)

    def sparse_matrix(self, wire_order: Any = None, format: str = "csr") -> Any:
        """The matrix as one of SciPy's. Sums and products never become dense."""
        from plait.quantum._operators.algebra import sparse_matrix

        return sparse_matrix(self, wire_order, format)

    def label(self, decimals: int | None = None, base_label: str | None = None) -> str:
        """A short name, with the scalar parameters if `decimals` is given."""
        text = base_label or self.symbol or self.name
        if decimals is None or not self.data or any(x.ndim for x in self.data):
            return text
        return f"{text}({','.join(f'{x:.{decimals}f}' for x in self.data)})"

    def __repr__(self) -> str:
        return f"{self.name}({''.join(f'{x}, ' for x in self.data)}wires={list(self.wires)})"

    # Arithmetic

    def adjoint(self) -> Operator:
        from plait.quantum._operators.modifiers import Adjoint

        return Adjoint(self)

    def __pow__(self, exponent: Any) -> Operator:
        from plait.quantum._operators.modifiers import Pow

        return Pow(self, exponent)

    def __add__(self, other: Any) -> Any:
        from plait.quantum._operators.arithmetic import plus

        return plus(self, adopted(other))

    def __mul__(self, scalar: Any) -> Any:
        from plait.quantum._operators.arithmetic import SProd

        return SProd(scalar, self) if is_array_like(scalar) else NotImplemented

    def __matmul__(self, other: Any) -> Any:
        from plait.quantum._operators.arithmetic import Prod

        other = adopted(other)
        return Prod(self, other) if isinstance(other, Operator) else NotImplemented

    def __rmatmul__(self, other: Any) -> Any:
        other = adopted(other)
        return other @ self if isinstance(other, Operator) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -adopted(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __truediv__(self, scalar: Any) -> Any:
        return self * (1 / scalar)


class Operation(Operator):
    """A gate. Subclass it to add one; `Operator` describes how."""


def common_batch_size(sizes: Sequence[Dim | None]) -> Dim | None:
    given = [size for size in sizes if size is not None]
    if not all(may_agree((size,), given[:1]) for size in given):  # type: ignore[arg-type]
        raise ShapeError(
            f"parameters are broadcast over different lengths: {sorted(set(map(str, given)))}.",
            "Give all broadcast parameters of a circuit the same leading axis.",
        )
    return given[0] if given else None


def _borrowed(op: Any) -> Any:
    """As `adopted`, but an operator of PennyLane's that has been applied stays so."""
    return adopted(copy.copy(op)) if not isinstance(op, Node) and is_pennylanes(op) else op


def apply(op: Any) -> Any:
    """Apply an operator that was made earlier, in the circuit that is being recorded."""
    if not isinstance(op := _borrowed(op), Node):
        raise ArgumentError(
            f"apply takes an operator of plait.quantum, not a {type(op).__module__}."
            f"{type(op).__name__}."
        )
    if not isinstance(op, Operator):
        return op  # A measurement, which counts by being returned.
    twin = op.replace()
    record(twin)
    return twin
