"""Gates that differ only in wires and parameters, and how the simulator applies them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from plait.api.vmap import vmap
from plait.engine.base.state import using
from plait.engine.core.array import Array
from plait.engine.core.traces import EAGER
from plait.engine.ir import ArrayType
from plait.engine.ir.kinds import is_complex
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.base import Operator
from plait.quantum._operators.channels import Channel
from plait.quantum._operators.matrix_gates import DiagonalQubitUnitary, FlipIf, StatePrep
from plait.quantum._operators.nodes import is_built_in
from plait.quantum._operators.wires import Wires
from plait.quantum._simulator.rows import DENSE, DIAGONAL, EXCHANGE

_PLAIN_ATTRIBUTES = {"wires", "data", "id", "_hyperparameters"}
_ROUNDING = 1e-13  # The sweep undoes a gate only if it is this close to unitary.


class Action(NamedTuple):
    """Where a matrix differs from the identity, as a row of the simulator on the matrix's wires.

    The masks of the row are given as sets of wires, numbered from the most significant.
    """

    form: int
    value: frozenset[int]
    flips: tuple[frozenset[int], ...]
    states: tuple[int, ...]  # The basis states of a group, in order.

    @property
    def part(self) -> tuple[Any, ...]:
        """The index of the row's entries in the matrix."""
        states = np.array(self.states)
        return (states, states) if self.form == DIAGONAL else np.ix_(states, states)


def _action(count: int, active: Sequence[int], form: int) -> Action:
    """The narrowest row that covers the `active` basis states of `count` wires."""

    def wires(mask: int) -> frozenset[int]:
        return frozenset(count - 1 - bit for bit in range(count) if mask >> bit & 1)

    varying = int(np.bitwise_or.reduce(np.bitwise_xor(active, active[0])))
    single = [1 << bit for bit in range(count) if varying >> bit & 1]
    flips = [varying] if len(active) == 2 else single
    states = [active[0] if len(active) == 2 else active[0] & ~varying]
    for flip in flips:
        states += [state ^ flip for state in states]
    return Action(form, wires(states[0]), tuple(map(wires, flips)), tuple(states))


def _action_of(change: np.ndarray) -> Action:
    """For a matrix that is the identity wherever `change` is zero."""
    pattern = change != 0
    active = np.flatnonzero(pattern.any(0) | pattern.any(1)).tolist() or [0]
    is_diagonal = pattern.sum() == pattern.trace()
    return _action(len(change).bit_length() - 1, active, DIAGONAL if is_diagonal else DENSE)


@dataclass(frozen=True, eq=False)
class Analysis:
    """What all gates of a prototype have in common."""

    action: Action
    constant: np.ndarray | None  # The entries of a gate without parameters.
    generator: np.ndarray | None
    is_unitary: bool


def _analyse(prototype: Operator, parameter_count: int) -> Analysis:
    count = len(prototype.wires) * (2 if isinstance(prototype, Channel) else 1)
    if isinstance(prototype, Channel):
        return Analysis(_action(count, range(2**count), DENSE), None, None, False)
    if not parameter_count:
        with using(EAGER):
            matrix = np.asarray(prototype.matrix(), complex)
        action = _action_of(matrix - np.eye(len(matrix)))
        if np.array_equal(matrix[action.part], _dense.PAULIS["X"]):
            action = action._replace(form=EXCHANGE)
        return Analysis(action, matrix[action.part], None, _dense.is_unitary(matrix, _ROUNDING))
    if prototype.has_generator and parameter_count == 1 and _follows_its_generator(prototype):
        generator = prototype.generator_matrix()
        return Analysis(_action_of(generator), None, generator, True)
    form = DIAGONAL if isinstance(prototype, DiagonalQubitUnitary) else DENSE
    is_unitary = prototype.spectra() is not None or isinstance(prototype, FlipIf)
    return Analysis(_action(count, range(2**count), form), None, None, is_unitary)


def _follows_its_generator(operator: Operator) -> bool:
    """Whether its generator can stand in for its matrix: a user's may differ by a phase."""
    return is_built_in(type(operator)) or not operator.overrides("compute_matrix")


Analyser = Callable[[Operator, int], Analysis]
analyse_built_in = lru_cache(maxsize=1024)(_analyse)


def new_analyser() -> Analyser:
    """For one run of a circuit. What a user's gate reads may have changed by the next."""
    analyse_anew = cache(_analyse)

    def analyse(prototype: Operator, parameter_count: int) -> Analysis:
        chosen = analyse_built_in if is_built_in(type(prototype)) else analyse_anew
        return chosen(prototype, parameter_count)

    return analyse


class Kind(NamedTuple):
    """The operator `prototype`, for parameters of `types`, after controls with these values.

    A kind `is_constant` if nothing traced reaches its parameters, and `is_trained` if a derivative
    visibly does. Keeping those apart saves shifted circuits for all other gates.
    """

    prototype: Operator
    analysis: Analysis
    types: tuple[ArrayType, ...]
    is_constant: bool
    is_trained: bool
    known_unitary: bool = False
    controls: tuple[bool, ...] = ()
    inverted: bool = False

    @classmethod
    def of(
        cls, operator: Operator, analyse: Analyser, is_trained: bool = False
    ) -> tuple[Kind, list[Array]]:
        """The kind of an operator that has a matrix, and its parameters."""
        types = tuple([_widened(x.type) for x in operator.data])
        prototype = prototype_of(operator)
        is_constant = all(x.contents is not None for x in operator.data)
        kind = cls(prototype, analyse(prototype, len(types)), types, is_constant, is_trained)
        if is_constant and not (kind.is_channel or kind.is_unitary):
            kind = kind._replace(known_unitary=_has_unitary_matrix(operator))
        return kind, list(operator.data)

    @property
    def action(self) -> Action:
        return self.analysis.action

    @property
    def is_channel(self) -> bool:
        return isinstance(self.prototype, Channel)

    @property
    def is_unitary(self) -> bool:
        return self.known_unitary or self.analysis.is_unitary

    @property
    def wire_count(self) -> int:
        return len(self.controls) + len(self.prototype.wires)

    def frequencies(self) -> list[tuple[float, ...] | None]:
        """Those of each parameter, or `None` where no shift rule is known."""
        spectra = None if self.is_channel else self.prototype.spectra()
        if spectra is not None:  # Where the controls do not hold, the generator is zero.
            return [_dense.frequencies([*s, *[0.0] * bool(self.controls)]) for s in spectra]
        declared = self.prototype.parameter_frequencies
        if declared and not self.controls:
            return list(map(tuple, declared))
        return [None] * len(self.types)

    def entries(self, parameters: Sequence[Array]) -> Any:
        """A row of entries for each gate, or one NumPy row for all if there are no parameters."""
        analysis = self.analysis
        if analysis.constant is not None:
            values: Any = analysis.constant[None]
        elif analysis.generator is not None:
            values = _dense.evolution(analysis.generator, parameters[0], analysis.action.part)
        elif analysis.action.form == DIAGONAL:
            values = parameters[0]
        elif parameters:
            values = vmap(self._matrix)(*parameters)
        else:
            values = self._matrix()[None]
        if self.inverted:
            values = values.conj() if values.ndim == 2 else values.conj().swapaxes(1, 2)
        return values.reshape(values.shape[0], self.entry_count)

    @property
    def entry_count(self) -> int:
        return len(self.action.states) ** (1 if self.action.form == DIAGONAL else 2)

    def _matrix(self, *parameters: Array) -> Array:
        operator: Any = self.prototype.replace(data=parameters)
        return operator.superoperator() if self.is_channel else operator.own_matrix()


@lru_cache(maxsize=256)
def _widened(type: ArrayType) -> ArrayType:
    return type.with_dtype(complex if is_complex(type.dtype) else float)


@lru_cache(maxsize=1024)
def _plain_prototype(kind: type[Operator], wires: int) -> Operator:
    return kind.__new__(kind).replace(wires=Wires(range(wires)), data=(), id=None)


def prototype_of(operator: Operator) -> Operator:
    """`operator` without its parameters, on the first wires."""
    is_plain = vars(operator).keys() == _PLAIN_ATTRIBUTES and not operator.hyperparameters
    if is_plain and is_built_in(type(operator)):
        return _plain_prototype(type(operator), len(operator.wires))
    return operator.replace(wires=Wires(range(len(operator.wires))), data=(), id=None)


def _has_unitary_matrix(operator: Operator) -> bool:
    """Whether gates like this one can be undone to rounding, for an operator that is constant."""
    if isinstance(operator, DiagonalQubitUnitary):
        return bool(np.abs(np.abs(operator.data[0].contents) - 1).max() <= _ROUNDING)
    if isinstance(operator, StatePrep):
        return bool(abs(np.linalg.norm(operator.data[0].contents) - 1) <= _ROUNDING)
    with using(EAGER):
        return _dense.is_unitary(np.asarray(operator.matrix()), _ROUNDING)
