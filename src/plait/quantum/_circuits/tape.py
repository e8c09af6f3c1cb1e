"""A circuit as arrays, so that the code that runs it does not grow with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait.engine.base.state import using
from plait.engine.core.array import Array, as_array
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import EAGER
from plait.engine.ir import INDEX, ArrayType, Dim, Size
from plait.engine.primitives.indexing import gather
from plait.quantum._circuits.kinds import Kind
from plait.quantum._simulator.rows import DIAGONAL, FLIPS, NOTHING, OFFSET, Layout
from plait.quantum._stacking import stack

# The tape of a longer loop is written out when the program runs, not while it is traced.
_LONGEST_TABULATED = 1 << 16
Adjustment = Callable[[Kind, Any], Any]  # Changes the entries of all gates of a kind.


def _library(*arrays: Any) -> Any:
    """NumPy for the parts of a tape that are known, so that no program computes them."""
    return np if all(isinstance(x, np.ndarray) for x in arrays) else pnp


def _lookup(table: Any, codes: Any) -> Any:
    return table[codes] if isinstance(codes, np.ndarray) else gather(as_array(table), codes)


def _joined(arrays: Sequence[Any], axis: int = 0) -> Any:
    return arrays[0] if len(arrays) == 1 else _library(*arrays).concatenate(arrays, axis)


class Gate(NamedTuple):
    """One gate, on the wires at `positions`; those of its controls come first."""

    kind: Kind
    positions: Sequence[Any]
    parameters: Sequence[Array]

    def inverted(self) -> Gate:
        return self._replace(kind=_inverted(self.kind))

    def controlled(self, positions: Sequence[Any], values: tuple[bool, ...]) -> Gate:
        return Gate(_controlled(self.kind, values), [*positions, *self.positions], self.parameters)


def _inverted(kind: Kind) -> Kind:
    return kind._replace(inverted=not kind.inverted)


def _controlled(kind: Kind, values: tuple[bool, ...]) -> Kind:
    return kind._replace(controls=values + kind.controls)


def _position_array(positions: Sequence[Any]) -> Any:
    is_known = not any(isinstance(position, Array) for position in positions)
    return np.array(positions, INDEX) if is_known else stack(positions, INDEX)


def _stacked(values: Sequence[Array], type: ArrayType) -> Array:
    contents = [x.contents for x in values if x.contents is not None]
    if len(contents) == len(values):
        return Array(np.array(contents, type.dtype))
    if not type.shape:
        return stack(values, type.dtype)
    return pnp.stack([x.astype(type.dtype) for x in values])


def _position_table(gates: Sequence[Gate], width: int) -> Any:
    """A row of `width` positions for each gate. Many gates share one list of positions."""
    lists = [gate.positions for gate in gates]
    distinct, numbers = _numbered(lists)
    padded = [p for own in distinct for p in (*own, *[0] * (width - len(own)))]
    table = _position_array(padded).reshape(len(distinct), width)
    return table if len(distinct) == len(gates) else table[numbers]


def _numbered(objects: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """The objects, each once, and the number of each among those. They differ by identity."""
    identities = list(map(id, objects))
    distinct = dict(zip(identities, objects, strict=True))
    numbers = {identity: number for number, identity in enumerate(distinct)}
    return list(distinct.values()), np.array(list(map(numbers.__getitem__, identities)), INDEX)


class Tape(NamedTuple):
    """Gate `g` is of the kind `kinds[codes[g]]`, on the first positions of `positions[g]`.

    `parameters[k]` holds an array for each parameter of kind `k`, with a row for each of its gates
    in order. Any length may be a run-time size. `codes` and `positions` are NumPy's if known.
    `WordRotation` describes the positions of Pauli words.
    """

    kinds: tuple[Kind, ...]
    codes: Any
    positions: Any
    parameters: tuple[tuple[Array, ...], ...]

    @classmethod
    def of_gates(cls, gates: Sequence[Gate]) -> Tape:
        candidates, codes = _numbered([gate.kind for gate in gates])
        numbers: dict[Kind, int] = {}
        codes = np.array([numbers.setdefault(k, len(numbers)) for k in candidates], INDEX)[codes]
        members: list[list[Sequence[Array]]] = [[] for _ in numbers]
        for code, gate in zip(codes.tolist(), gates, strict=True):
            members[code].append(gate.parameters)
        parameters = tuple(
            tuple(map(_stacked, zip(*own, strict=True), kind.types))
            for kind, own in zip(numbers, members, strict=True)
        )
        width = max([kind.wire_count for kind in numbers], default=0)
        return cls(tuple(numbers), codes, _position_table(gates, width), parameters)

    @classmethod
    def of(cls, items: Sequence[Gate | Tape]) -> Tape:
        """The gates and tapes `items`, one after another."""
        tapes: list[Any] = []
        for holder, group in groupby(items, type):
            run: list[Any] = list(group)
            tapes += [cls.of_gates(run)] if holder is Gate else run
        if len(tapes) < 2:
            return tapes[0] if tapes else cls.of_gates([])
        kinds = kinds_of(tapes)
        codes, positions = zip(*(tape.with_kinds(kinds)[1:3] for tape in tapes), strict=True)
        parameters = []
        for kind in kinds:
            own = [tape.parameters[tape.kinds.index(kind)] for tape in tapes if kind in tape.kinds]
            parameters.append(tuple(map(_joined, zip(*own, strict=True))))
        return cls(kinds, _joined(codes), _joined(positions), tuple(parameters))

    def with_kinds(self, kinds: tuple[Kind, ...]) -> Tape:
        """The same gates, numbered among `kinds`, which include its own."""
        own = dict(zip(self.kinds, self.parameters, strict=True))
        parameters = tuple(
            own.get(kind) or tuple(as_array(np.zeros((0, *t.shape), t.dtype)) for t in kind.types)
            for kind in kinds
        )
        codes = _lookup(np.array([kinds.index(kind) for kind in self.kinds], INDEX), self.codes)
        missing = max([kind.wire_count for kind in kinds], default=0) - self.positions.shape[1]
        positions = _library(self.positions).pad(self.positions, [(0, 0), (0, missing)])
        return Tape(kinds, codes, positions, parameters)

    @property
    def flat_parameters(self) -> list[Array]:
        return [x for own in self.parameters for x in own]

    def with_parameters(self, arrays: Iterator[Array]) -> Tape:
        return self._replace(
            parameters=tuple(tuple(next(arrays) for _ in k.types) for k in self.kinds)
        )

    @property
    def arrays(self) -> list[Any]:
        """All of its arrays. Two tapes' can be joined, one by one, if their kinds are equal."""
        return [self.codes, self.positions, *self.flat_parameters]

    def with_arrays(self, arrays: Sequence[Any]) -> Tape:
        return self._replace(codes=arrays[0], positions=arrays[1]).with_parameters(iter(arrays[2:]))

    def inverted(self) -> Tape:
        backwards = self.with_arrays([x[::-1] for x in self.arrays])
        return backwards._replace(kinds=tuple(map(_inverted, self.kinds)))

    def controlled(self, positions: Sequence[Any], values: tuple[bool, ...]) -> Tape:
        controls = _position_array(positions)
        library = _library(controls, self.positions)
        columns = library.broadcast_to(controls, (self.codes.shape[0], len(values)))
        kinds = tuple(_controlled(kind, values) for kind in self.kinds)
        return self._replace(kinds=kinds, positions=_joined([columns, self.positions], 1))

    def repeated(self, count: Dim, stacked: Iterator[Array], reverse: bool) -> Tape:
        """The tape of a loop whose steps have this one, and have `stacked` its traced arrays."""
        steps = size_array(count) if isinstance(count, Size) else count
        is_short = isinstance(steps, int) and steps * len(self.codes) <= _LONGEST_TABULATED

        def whole(x: Any) -> Any:
            if not is_traced(x) and is_short:
                return np.tile(x, [int(steps), *[1] * (x.ndim - 1)])
            rows = next(stacked) if is_traced(x) else pnp.broadcast_to(x, (steps, *x.shape))
            rows = rows[::-1] if reverse else rows
            return rows.reshape(rows.shape[0] * rows.shape[1], *rows.shape[2:])

        codes, positions, *parameters = map(whole, self.arrays)
        return self.with_arrays([codes, positions, *map(as_array, parameters)])

    def table(
        self, wires: int, is_mixed: bool, dtype: np.dtype, adjust: Adjustment | None = None
    ) -> tuple[Layout, Array, Array]:
        """What the simulator takes: the layout, the rows and their entries.

        A density matrix is a state of twice as many qubits, and has two rows for each gate.
        """
        blocks = list(map(_entries, self.kinds, self.parameters))
        if adjust is not None:
            blocks = list(map(adjust, self.kinds, blocks))
        pool = _joined(
            [np.zeros(0, dtype)] * (not blocks) + [x.ravel().astype(dtype) for x in blocks]
        )
        layout, rows = self.rows(wires, is_mixed, [block.size for block in blocks])
        return layout, as_array(rows), as_array(_joined([pool, pool.conj()]) if is_mixed else pool)

    def rows(self, wires: int, is_mixed: bool, sizes: Sequence[Any]) -> tuple[Layout, Any]:
        """For entries in which each kind has so many, and which are followed by their conjugates
        if the state `is_mixed`."""
        halves = 2 if is_mixed else 1
        layout, positions = _layout(self.kinds, wires * halves), self.positions
        library, masks = _library(positions), _mask_table(self.kinds, positions.shape[1], halves)
        bits = 1 << wires - 1 - (library.maximum(positions, 0) if layout.has_words else positions)
        bits = library.where(positions < 0, ~positions, bits) if layout.has_words else bits
        ones = library.ones((self.codes.shape[0], 1), INDEX)
        # The last two factors give the constant columns and the offset.
        factors = _joined(
            [*[bits << wires] * is_mixed, bits, ones, self._offsets(sizes)[:, None]], 1
        )
        rows = _products(masks, self.codes, factors)
        if is_mixed:
            shift = np.eye(2, dtype=INDEX)[1][:, None] * np.eye(masks.shape[2], dtype=INDEX)[OFFSET]
            rows = rows + shift * sum(sizes)
        return layout, rows.reshape(rows.shape[0] * halves, masks.shape[2])

    def _offsets(self, sizes: Sequence[Any]) -> Any:
        """Where each gate's entries start, when those of all kinds are joined."""
        starts = _position_array(list(accumulate(sizes, initial=0))[:-1])
        strides = np.array([kind.entry_count * bool(kind.types) for kind in self.kinds], INDEX)
        is_of_kind = (self.codes == np.arange(len(self.kinds))[:, None]).astype(INDEX)
        earlier = is_of_kind.cumsum(1) - 1
        return (is_of_kind * (earlier * strides[:, None] + starts[:, None])).sum(0)


def _entries(kind: Kind, parameters: Sequence[Array]) -> Any:
    """NumPy's if the parameters are known, so that a program holds such gates as data."""
    if any(map(is_traced, parameters)) or not kind.prototype.is_plain:
        return kind.entries(parameters)
    with using(EAGER):
        return np.asarray(kind.entries(parameters))


def _products(masks: np.ndarray, codes: Any, factors: Any) -> Any:
    """For each gate, the `masks` of its kind times its `factors`."""
    if _library(codes, factors) is np:
        return np.einsum("ghcf,gf->ghc", masks[codes], factors)
    return (_lookup(masks, codes) * factors[:, None, None, :]).sum(-1)


def is_traced(array: Any) -> bool:
    return isinstance(array, Array) and array.contents is None


def kinds_of(tapes: Sequence[Tape]) -> tuple[Kind, ...]:
    return tuple(dict.fromkeys(kind for tape in tapes for kind in tape.kinds))


def _layout(kinds: Sequence[Kind], qubits: int) -> Layout:
    actions = [kind.action for kind in kinds]
    forms = sorted({(action.form, len(action.flips)) for action in actions})
    dense, diagonal = (
        max([sum(map(len, a.flips)) for a in actions if (a.form == DIAGONAL) == flag], default=0)
        for flag in (False, True)
    )
    is_unitary, has_words = all(k.is_unitary for k in kinds), any(a.is_word for a in actions)
    return Layout(qubits, tuple(forms), dense, diagonal, is_unitary, has_words)


def _mask_table(kinds: Sequence[Kind], width: int, halves: int) -> np.ndarray:
    """For each kind, half and column of a row, its multiples of the bit of each wire in each half,
    of 1, and of the offset."""
    arity = max([2, *(len(kind.action.flips) for kind in kinds)])
    table = np.zeros((len(kinds), halves, FLIPS + arity, halves * width + 2), INDEX)
    for kind, rows in zip(kinds, table, strict=True):
        action, controls = kind.action, len(kind.controls)
        for half, (form, flip_count, offset, fixed, value, parity, *flips) in enumerate(rows):
            if kind.is_channel and half:
                form[-2] = NOTHING
                continue
            targets = np.arange(controls, kind.wire_count) + half * width
            if kind.is_channel:
                targets = np.concatenate([targets, targets + width])
            form[-2], flip_count[-2], offset[-1] = action.form, len(action.flips), 1
            own_controls = slice(half * width, half * width + controls)
            fixed[own_controls], value[own_controls] = 1, kind.controls
            if action.is_word:
                fixed[targets[: len(action.flips)]], parity[targets[-1]] = 1, 1
            else:
                fixed[targets], value[targets[list(action.value)]] = 1, 1
            for flip, wires in zip(flips, action.flips, strict=False):
                flip[targets[list(wires)]] = 1
    return table
