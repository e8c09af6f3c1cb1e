"""Which outcomes of a mid-circuit measurement matter to a derivative.

An outcome that is impossible at an error rate of 0 still counts for the slope in that rate. The
state cannot tell which outcomes those are, since it is zero there. So a second state, the *guide*,
runs through the same circuit with every traced gate nudged at random. It only chooses paths:
results and derivatives come from the true state.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait import lax
from plait.engine.core.array import Array, as_array, scalar
from plait.engine.core.primitive import Primitive
from plait.engine.ir import INDEX, ArrayType
from plait.quantum._circuits.kinds import Kind
from plait.quantum._circuits.states import Preparation, State
from plait.quantum._circuits.tape import Tape
from plait.quantum._operators.matrix_gates import FlipIf
from plait.quantum._operators.nodes import is_built_in

_NUDGE = 1e-7  # Of an amplitude. Its square is still above the rounding of a density matrix.
# A nudge may lead where the true circuit cannot go, and a loop may never end there.
_MOST_STEPS_OF_A_ZERO_STATE = 10_000


class DerivativeOrder(Primitive):
    """How many times the operands are being differentiated. Each differentiation adds one."""

    order: int = 0

    def result_type(self, *operands: ArrayType) -> ArrayType:
        return ArrayType((), INDEX)

    def evaluate(self, *operands: np.ndarray) -> Any:
        return self.order

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return [DerivativeOrder(self.order + 1)(*primals)], [None]

    def batch_results(
        self, batch_size: Any, mapped: Sequence[bool], operands: Sequence[Array]
    ) -> Any:
        return [self(*operands)], [False]

    def simplify(self, producer: Any, *operands: Array) -> Array:
        return scalar(self.order, INDEX)


class _Nudges:
    """Numbers of modulus `_NUDGE` whose phases follow no pattern. `used` counts them."""

    def __init__(self, used: Array) -> None:
        self.used = used

    def draw(self, count: Any) -> Array:
        places, self.used = self.used + 1 + pnp.arange(count), self.used + count
        return _NUDGE * pnp.exp(1j * math.sqrt(2) * places * places)

    def entries(self, kind: Kind, entries: Any) -> Any:
        may_read_rates = kind.is_channel and not is_built_in(type(kind.prototype))
        if (kind.is_constant and not may_read_rates) or isinstance(kind.prototype, FlipIf):
            return entries
        if not kind.is_channel:
            return entries + self.draw(entries.size).reshape(entries.shape)
        gates, side = entries.shape[0], 2 ** len(kind.prototype.wires)
        kraus = self.draw(gates * side * side).reshape(gates, side, 1, side, 1)
        return entries + (kraus * kraus.conj().transpose(0, 2, 1, 4, 3)).reshape(entries.shape)

    def preparation(self, part: Preparation) -> Preparation:
        if part.amplitudes.contents is not None:
            return part
        return part._replace(amplitudes=part.amplitudes + self.draw(len(part.amplitudes)))


class Guided(NamedTuple):
    """A state and its guide. Unless the traced `is_guided` holds, the state is its own guide.

    That flag is a constant by the time the program is compiled, so an unused guide costs nothing.
    Where no derivative is possible, it is `None`.
    """

    state: State
    is_guided: Array | None
    guide: Any = None
    nudges: Any = None  # How many have been drawn.
    steps_at_zero: Any = None

    @classmethod
    def initial(
        cls, state: State, preparations: Sequence[Preparation], is_guided: Array | None
    ) -> Guided:
        if is_guided is None:
            return cls(state, None)
        nudges = _Nudges(pnp.zeros(()))
        parts = list(map(nudges.preparation, preparations))
        guide = State.initial(state.wires, state.is_mixed, np.complex128, parts).after(Tape.of([]))
        amplitudes = lax.stop_gradient(guide.amplitudes)
        return cls(state, is_guided, amplitudes, nudges.used, pnp.zeros((), int))

    @property
    def arrays(self) -> list[Array]:
        return [self.state.amplitudes, *(() if self.is_guided is None else self[2:])]

    def with_arrays(self, arrays: Sequence[Array]) -> Guided:
        return Guided(self.state._replace(amplitudes=arrays[0]), self.is_guided, *arrays[1:])

    @property
    def _guide(self) -> State:
        return self.state._replace(amplitudes=self.guide)

    def _if_guided(self, guided: Any, otherwise: Any) -> Any:
        if self.is_guided is None:
            return otherwise()
        return lax.cond(self.is_guided, guided, otherwise)

    def after(self, tape: Tape) -> Guided:
        def nudged() -> tuple[Array, Array]:
            nudges = _Nudges(self.nudges)
            guide = self._guide.after(tape, nudges.entries)
            return lax.stop_gradient(guide.amplitudes), nudges.used

        guide, used = self._if_guided(nudged, lambda: (self.guide, self.nudges))
        return self._replace(state=self.state.after(tape), guide=guide, nudges=used)

    def _read(self, function: Any) -> Array:
        found = self._if_guided(
            lambda: function(self._guide),
            lambda: lax.stop_gradient(function(self.state)).astype(float),
        )
        return pnp.maximum(found, 0)

    def trace(self) -> Array:
        """That of the guide."""
        return self._read(State.trace)

    def shares(self, position: Any) -> Array:
        """The guide's probabilities of the two outcomes. They add up to 1, unless it is zero."""
        chances = self._read(lambda state: state.probabilities([position]))
        return chances / pnp.where(chances.sum() > 0, chances.sum(), 1)

    def _changed(self, change: Any, weight: Any, guide_weight: Any) -> Guided:
        guide = self._if_guided(
            lambda: change(self._guide, guide_weight).amplitudes, lambda: self.guide
        )
        return self._replace(state=change(self.state, weight), guide=guide)

    def projected(self, position: Any, outcome: Array, weight: Any, guide_weight: Any) -> Guided:
        return self._changed(lambda x, w: x.projected(position, outcome, w), weight, guide_weight)

    def scaled(self, weight: Array) -> Guided:
        return self._changed(State.scaled, weight, weight)

    def after_a_step(self) -> tuple[Guided, Array]:
        """Count a step of a while loop, and say whether another may follow."""
        if self.is_guided is None:
            return self, as_array(True)
        is_zero = self._if_guided(lambda: self.state.trace() <= 0, lambda: as_array(False))
        steps = self.steps_at_zero + is_zero
        return self._replace(steps_at_zero=steps), steps < _MOST_STEPS_OF_A_ZERO_STATE
