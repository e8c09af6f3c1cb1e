"""Shots. Measurements that commute qubit-wise share theirs, and get counts where those suffice."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from itertools import count as counting
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait import lax, random
from plait.engine.base.lists import compact
from plait.engine.core.array import Array
from plait.engine.core.traces import capture_key
from plait.engine.primitives.ordering.sorting import SearchSorted
from plait.quantum._circuits.kinds import Kind, analyse_built_in
from plait.quantum._circuits.states import State, is_odd
from plait.quantum._circuits.tape import Gate, Tape
from plait.quantum._execution.binomials import binomials, multinomial
from plait.quantum._operators.arithmetic import Projector, times
from plait.quantum._operators.base import Operator
from plait.quantum._operators.dense import PAULIS
from plait.quantum._operators.gates import Hadamard, Identity, Pauli
from plait.quantum._operators.hermitian import hermitian_terms
from plait.quantum._operators.matrix_gates import QubitUnitary
from plait.quantum._operators.paulis import factors_of
from plait.quantum._operators.wires import Register

# One count of a multinomial costs about as much as this many single shots.
_SHOTS_IN_A_COUNT = 8
_FIRST_SPARE_KEY = 2**30  # Folded into a key, which is split in far fewer than this many.
TO_Z = {
    "Z": PAULIS["I"],
    "X": Hadamard.unitary,
    "Y": Hadamard.unitary * np.array([1, -1j]),
    "H": np.cos(np.pi / 8) * PAULIS["I"] + np.sin(np.pi / 8) * (1j * PAULIS["Y"]).real,
}
# From a wire's position to its value in each outcome; from a list of them, to a row for each.
Bits = Callable[[Any], Array]


def _name(position: Any) -> Hashable:
    return capture_key(position) if isinstance(position, Array) else position


class Turn(NamedTuple):
    """The basis in which some wires are read: a letter, or a matrix that takes it to Z."""

    positions: tuple[Any, ...]
    basis: Any

    def matches(self, other: Turn) -> bool:
        if isinstance(self.basis, str) and isinstance(other.basis, str):
            return self.basis == other.basis
        return self is other

    def gate(self) -> Gate:
        matrix = TO_Z[self.basis] if isinstance(self.basis, str) else self.basis
        turn = QubitUnitary(matrix, range(len(self.positions)))
        kind = Kind.of(turn, analyse_built_in)._replace(known_unitary=True)
        return Gate(kind, self.positions, turn.data)


class Setting:
    """A basis for some wires, in which they are read together."""

    def __init__(self, turns: Sequence[Turn] = ()) -> None:
        self.turns: dict[Hashable, Turn] = {}
        self.positions: dict[Hashable, Any] = {}
        self.add(turns)

    def allows(self, turns: Sequence[Turn]) -> bool:
        """Whether the wires can be read in these bases too. A traced wire may be any other."""
        for turn in turns:
            for position in turn.positions:
                if (own := self.turns.get(_name(position))) is not None:
                    rivals = [own]
                elif isinstance(position, Array):
                    rivals = list(self.turns.values())
                else:
                    rivals = [t for name, t in self.turns.items() if not isinstance(name, int)]
                is_same_wire = own is not None
                if not all(turn.matches(r) and (is_same_wire or r.basis == "Z") for r in rivals):
                    return False
        return True

    def lacks(self, turn: Turn) -> bool:
        return all(_name(position) not in self.turns for position in turn.positions)

    def add(self, turns: Sequence[Turn]) -> None:
        for turn in turns:
            for position in turn.positions:
                self.turns[_name(position)], self.positions[_name(position)] = turn, position

    @property
    def distinct(self) -> list[Turn]:
        """Its turns, each once, although one may span several wires."""
        return list({id(turn): turn for turn in self.turns.values()}.values())

    def turned(self, state: State) -> State:
        gates = [
            t.gate() for t in self.distinct if not (isinstance(t.basis, str) and t.basis == "Z")
        ]
        return state.after(Tape.of(gates)) if gates else state

    def bits(self, outcomes: Array) -> Bits:
        shifts = {name: k for k, name in enumerate(reversed(self.positions))}

        def bits(position: Any) -> Array:
            if isinstance(position, list):
                return outcomes[:, None] >> np.array([shifts[_name(p)] for p in position], int) & 1
            return outcomes >> shifts[_name(position)] & 1

        return bits


class Eigenbasis(NamedTuple):
    """The `turns` that make an observable diagonal, and its `values` there."""

    turns: list[Turn]
    values: Callable[[Bits], Any]


def index_of(bits: Sequence[Any]) -> Any:
    return reduce(lambda high, low: 2 * high + low, bits, 0)


def computational(positions: Sequence[Any]) -> list[Turn]:
    return [Turn((position,), "Z") for position in positions]


def _common(parts: Sequence[Eigenbasis | None], combine: Callable[..., Any]) -> Eigenbasis | None:
    setting, bases = Setting(), compact(parts)
    for basis in bases:
        # An observable's own wires are checked to be distinct, so traced ones cannot clash.
        if not setting.allows([turn for turn in basis.turns if not setting.lacks(turn)]):
            return None
        setting.add(basis.turns)
    if len(bases) < len(parts):
        return None
    return Eigenbasis(
        setting.distinct, lambda bits: combine([basis.values(bits) for basis in bases])
    )


def _dense_eigenbasis(observable: Operator, positions: Sequence[Any]) -> Eigenbasis:
    matrix = observable.matrix()
    eigenvalues, vectors = pnp.linalg.eigh((matrix + matrix.conj().T) / 2)
    turn = Turn(tuple(positions), vectors.conj().T)
    return Eigenbasis([turn], lambda bits: eigenvalues[index_of(list(map(bits, positions)))])


def _factor_eigenbasis(factor: Operator, register: Register) -> Eigenbasis:
    positions = register.positions(factor.wires)
    if isinstance(factor, Identity):
        return Eigenbasis([], lambda _: 1.0)
    if isinstance(factor, Pauli | Hadamard):
        turn = Turn(tuple(positions), factor.symbol)
        return Eigenbasis([turn], lambda bits: 1.0 - 2.0 * bits(positions[0]))
    if not (isinstance(factor, Projector) and factor.is_basis_state):
        return _dense_eigenbasis(factor, positions)

    def values(bits: Bits) -> Array:
        return 1.0 * (index_of(list(map(bits, positions))) == index_of(list(factor.data[0])))

    return Eigenbasis(computational(positions), values)


def eigenbasis(observable: Operator, register: Register) -> Eigenbasis:
    """Wire by wire if the observable's factors and terms allow it, and else from its matrix."""
    positions = register.positions(observable.wires)
    terms = hermitian_terms(observable)
    products = [
        _common([_factor_eigenbasis(factor, register) for factor in factors_of(term)], math.prod)
        for _, term in terms
    ]

    def total(values: Sequence[Any]) -> Any:
        return pnp.real(sum(times(scale, x) for (scale, _), x in zip(terms, values, strict=True)))

    return _common(products, total) or _dense_eigenbasis(observable, positions)


class Budget(NamedTuple):
    """`count` shots, which may be traced, out of a `total`.

    A state `is_lossy` if postselection has left it with a trace below 1. The missing shots are
    dropped or, with `refills`, drawn again.
    """

    count: Any
    total: int
    is_lossy: bool
    refills: bool


class Draw(NamedTuple):
    """Each of the `outcomes` occurred `tally` times. `share` turns tallies into probabilities."""

    outcomes: Array
    tally: Array
    share: Any

    def mean(self, values: Any) -> Array:
        return (values * self.tally).sum(-1) * self.share


def draw(probabilities: Array, budget: Budget, key: Array, one_by_one: bool = False) -> Draw:
    size, chances = len(probabilities), pnp.maximum(probabilities.astype(float), 0)
    drops = budget.is_lossy and not budget.refills
    share = (chances.sum() if budget.is_lossy and budget.refills else 1.0) / budget.total
    share = pnp.where(pnp.isnan(chances.sum()), np.nan, share)
    if size == 1 and not (budget.is_lossy or one_by_one):
        return Draw(pnp.zeros(1, int), pnp.full(1, budget.count, int), share)
    if not one_by_one and size * _SHOTS_IN_A_COUNT <= budget.total:
        if drops:
            chances = pnp.concatenate([chances, pnp.maximum(1 - chances.sum(), 0)[None]])
        tally = multinomial(key, budget.count, chances)[:size]
        return Draw(pnp.arange(size), tally, share)
    limits = pnp.cumsum(chances)
    throws = random.uniform(key, (budget.count,)) * (1.0 if drops else limits[-1])
    outcomes = SearchSorted(True)(*map(lax.stop_gradient, (limits, throws))).astype(int)
    is_kept = outcomes < size if drops else pnp.full(outcomes.shape, limits[-1] != 0)
    tally = is_kept.astype(int) if budget.is_lossy else pnp.ones_like(outcomes)
    return Draw(pnp.minimum(outcomes, size - 1), tally, share)


class _Group(Setting):
    def __init__(self) -> None:
        super().__init__()
        self.words: list[int] = []
        self.one_by_one = False
        self.result: Any = None


class Sampler:
    """Collects what is to be read from `state`, and then draws as few sets of shots as it can."""

    def __init__(self, state: State, budget: Budget) -> None:
        self.state, self.budget = state, budget
        self.groups: list[_Group] = []
        self.words: dict[tuple[int, int], int] = {}
        self._spare_keys = counting(_FIRST_SPARE_KEY)

    def _group_for(self, turns: Sequence[Turn], groups: list[_Group]) -> _Group:
        group = next((group for group in groups if group.allows(turns)), None)
        if group is None:
            groups.append(group := _Group())
        group.add(turns)
        return group

    def request(self, turns: Sequence[Turn], one_by_one: bool = False) -> Callable[[], Any]:
        """Ask for shots. After `run`, the returned function gives the `Draw` and its `Bits`."""
        group = self._group_for(turns, self.groups)
        group.one_by_one |= one_by_one
        return lambda: (group.result, group.bits(group.result.outcomes))

    def request_words(self, words: Sequence[tuple[int, int]]) -> Callable[[], Any]:
        """Ask for the means of Pauli words, and for the share of shots that each one kept."""
        numbers = np.array([self.words.setdefault(word, len(self.words)) for word in words], int)
        return lambda: (self.means[numbers], self.kept[numbers])

    def _turns(self, x: int, z: int) -> list[Turn]:
        bits = [(p, 1 << self.state.wires - 1 - p) for p in range(self.state.wires)]
        return [Turn((p,), "IXZY"[bool(x & b) + 2 * bool(z & b)]) for p, b in bits if (x | z) & b]

    def _masks(self, numbers: Sequence[int], setting: Setting) -> list[int]:
        """For each word, the bits of an outcome of `setting` whose parity is its sign."""
        words, shifts = list(self.words), list(enumerate(reversed(setting.positions)))
        bits = [(k, 1 << self.state.wires - 1 - p) for k, p in shifts if isinstance(p, int)]
        return [sum(1 << k for k, b in bits if (words[n][0] | words[n][1]) & b) for n in numbers]

    def spare_key(self) -> Array:
        """After `run`, a new key for shots that no other measurement shares."""
        return random.fold_in(self._key, next(self._spare_keys))

    def run(self, key: Array) -> None:
        self._key = key
        groups, words = list(self.groups), list(self.words)
        # Long words are the hardest to place, so they go first.
        for number in sorted(
            range(len(words)), key=lambda n: -(words[n][0] | words[n][1]).bit_count()
        ):
            self._group_for(self._turns(*words[number]), groups).words.append(number)
        keys, parts = random.split(key, len(self.groups) + 2), []
        for group, own in zip(self.groups, keys, strict=False):
            chances = group.turned(self.state).probabilities(list(group.positions.values()))
            group.result = draw(chances, self.budget, own, group.one_by_one)
            masks = np.array(self._masks(group.words, group), int)
            parts.append((group.words, *_word_means(group.result, masks)))
        rest = groups[len(self.groups) :]
        lone = [g.words[0] for g in rest if len(g.words) == 1 and not self.budget.is_lossy]
        if lone:
            parts.append((lone, *self._lone_words([words[number] for number in lone], keys[-1])))
        if shared := [group for group in rest if group.words[0] not in lone]:
            parts.append(self._shared_words(shared, keys[-2]))
        if words:
            parts = [part for part in parts if part[0]]
            order = np.argsort([number for part in parts for number in part[0]])
            self.means, self.kept = (pnp.concatenate([p[k] for p in parts])[order] for k in (1, 2))

    def _lone_words(self, words: Sequence[tuple[int, int]], key: Array) -> tuple[Array, Array]:
        """A word that shares its shots with no other takes one binomial count."""
        count, total = self.budget[:2]
        chances = (1 + self.state.pauli_expectations(words)) / 2
        means = (2 * binomials(key, count, chances) - count) / total
        return pnp.where(pnp.isnan(chances), np.nan, means), pnp.full(len(words), count / total)

    def _shared_words(self, groups: Sequence[_Group], key: Array) -> tuple[list[int], Any, Any]:
        """One loop serves all the groups that hold only Pauli words."""
        positions = sorted({position for group in groups for position in group.positions.values()})
        setting, width = Setting(computational(positions)), max(len(g.words) for g in groups)
        masks = np.array([self._masks((g.words * width)[:width], setting) for g in groups])
        letters = [[g.turns[p].basis if p in g.turns else "Z" for p in positions] for g in groups]
        turned = [k for k in range(len(positions)) if any(row[k] != "Z" for row in letters)]
        matrices = np.array([[TO_Z[row[k]] for k in turned] for row in letters], complex)

        def read(row: Any) -> tuple[Array, Array]:
            own = Setting([Turn((positions[k],), row[0][i]) for i, k in enumerate(turned)])
            chances = own.turned(self.state).probabilities(positions)
            return _word_means(draw(chances, self.budget, row[2]), row[1])

        means, kept = lax.map(read, (matrices, masks, random.split(key, len(groups))))
        used = np.flatnonzero([np.arange(width) < len(group.words) for group in groups])
        numbers = [number for group in groups for number in group.words]
        return numbers, means.ravel()[used], kept.ravel()[used]


def _word_means(shots: Draw, masks: Any) -> tuple[Array, Array]:
    means = shots.mean(pnp.where(is_odd(shots.outcomes & masks[:, None]), -1, 1))
    return means, pnp.full(len(masks), shots.mean(1))
