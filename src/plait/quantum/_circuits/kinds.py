"""Gates that differ only in wires and parameters, and how the simulator applies them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait.api.vmap import vmap
from plait.engine.base.lists import cut
from plait.engine.base.state import using
from plait.engine.core.array import Array
from plait.engine.core.traces import EAGER
from plait.engine.ir import ArrayType
from plait.engine.ir.kinds import is_complex
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.base import Operator
from plait.quantum._operators.channels import Channel
from plait.quantum._operators.matrix_gates import (
    DiagonalQubitUnitary,
    FlipIf,
    QubitUnitary,
    StatePrep,
)
from plait.quantum._operators.nodes import is_built_in
from plait.quantum._operators.recording import stop_recording
from plait.quantum._operators.rotations import Angles, OneAngle
from plait.quantum._operators.wires import Wires
from plait.quantum._simulator.rows import DENSE, DIAGONAL, EXCHANGE
from plait.quantum._simulator.sinusoids import Sinusoids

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
    is_word: bool = False  # Then the matrix has the row's two along its diagonal.

    @property
    def part(self) -> tuple[Any, ...]:
        """The index of the row's entries in the matrix."""
        states = np.array(self.states)
        states = np.stack([states, states + len(states)]) if self.is_word else states
        if self.form == DIAGONAL:
            return states, states
        return states[..., :, None], states[..., None, :]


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

    @cached_property
    def waves(self) -> Sinusoids:
        """From the angles of gates that have a generator to their entries."""
        assert self.generator is not None
        return _dense.waves(self.generator, self.action.part)


class WordRotation(OneAngle):
    """The prototype of rotations about Pauli words of any length, whose wires are data.

    Words with X or Y differ only in the number of Ys modulo 4, their `turns`. The three positions
    of such a gate are its first wire with X or Y, the set of all those, and the set with Y or Z.
    A word of Zs has no `turns`, and only the last set. A set is `~mask`, and so is negative.
    """

    def __init__(self, turns: int | None) -> None:
        super().__init__(0.0, range(1 if turns is None else 3))
        self.data, self.hyperparameters["turns"] = (), turns

    def spectra(self) -> Sequence[Sequence[float]]:
        return [(-0.5, 0.5)]

    def analysis(self) -> Analysis:
        if (turns := self.hyperparameters["turns"]) is None:
            action, word = Action(DIAGONAL, frozenset(), (), (0,), is_word=True), np.eye(1)
        else:
            action = Action(DENSE, frozenset(), (frozenset([1]),), (0, 1), is_word=True)
            word = np.array([[0, (-1j) ** turns], [1j**turns, 0]])
        return Analysis(action, None, np.kron(np.diag([-0.5, 0.5]), word), True)


@cache
def _word_prototype(turns: int | None) -> WordRotation:
    with stop_recording():
        return WordRotation(turns)


def word_placement(word: str, positions: Sequence[int], wires: int) -> tuple[Operator, list[int]]:
    """The prototype and the positions for a word on `positions` among so many `wires`."""
    masks, top = dict.fromkeys("IXYZ", 0), 1 << wires - 1
    for letter, position in zip(word, positions, strict=True):
        masks[letter] |= top >> position
    x, z = masks["X"] | masks["Y"], masks["Z"] | masks["Y"]
    if not x:
        return _word_prototype(None), [~z]
    return _word_prototype((x & z).bit_count() % 4), [wires - x.bit_length(), ~x, ~z]


def letters_of(placement: Sequence[int], wires: int) -> dict[int, str]:
    """The inverse of `word_placement`: the letter at each position that has one."""
    x, z = ~placement[1] if len(placement) > 1 else 0, ~placement[-1]
    codes = ((x >> k & 1) + 2 * (z >> k & 1) for k in reversed(range(wires)))
    return {position: "IXZY"[code] for position, code in enumerate(codes) if code}


def _analyse(prototype: Operator, parameter_count: int) -> Analysis:
    if isinstance(prototype, WordRotation):
        return prototype.analysis()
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
    def of(cls, operator: Operator, analyse: Analyser, is_trained: bool = False) -> Kind:
        """The kind of an operator that has a matrix."""
        types = tuple([_widened(x.type) for x in operator.data])
        prototype = prototype_of(operator)
        is_constant = all(x.contents is not None for x in operator.data)
        kind = cls(prototype, analyse(prototype, len(types)), types, is_constant, is_trained)
        if is_constant and not (kind.is_channel or kind.is_unitary):
            kind = kind._replace(known_unitary=_has_unitary_matrix(operator))
        return kind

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

    def touched(self, positions: Sequence[int], wires: int) -> list[int]:
        """The positions that a gate of this kind acts on, given its row of a tape's."""
        controls, own = cut(list(positions[: self.wire_count]), len(self.controls))
        return [*controls, *(letters_of(own, wires) if self.action.is_word else own)]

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
            angles = _dense.real_angles(parameters[0])
            values = analysis.waves(angles, pnp.ones(angles.shape))
        elif analysis.action.form == DIAGONAL or type(self.prototype) is QubitUnitary:
            values = parameters[0]
        elif self.prototype.is_plain and isinstance(self.prototype, Angles | FlipIf):
            values = self.prototype.compute_matrix(*parameters)
        elif parameters:
            values = vmap(self._matrix)(*parameters)
        else:
            values = self._matrix()[None]
        return self.oriented(values.reshape(values.shape[0], self.entry_count))

    def oriented(self, entries: Any) -> Any:
        """The rows of entries of these gates, given those of the gates that are not inverted."""
        if not self.inverted:
            return entries
        side = 1 if self.action.form == DIAGONAL else len(self.action.states)
        matrices = entries.reshape(entries.shape[0], self.entry_count // side**2, side, side)
        return matrices.conj().swapaxes(2, 3).reshape(entries.shape)

    @property
    def entry_count(self) -> int:
        action = self.action
        return len(action.states) ** (1 if action.form == DIAGONAL else 2) << action.is_word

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
    if type(operator) is QubitUnitary:
        return bool(_dense.is_unitary(operator.data[0].contents, _ROUNDING))
    with using(EAGER):
        return _dense.is_unitary(np.asarray(operator.matrix()), _ROUNDING)
