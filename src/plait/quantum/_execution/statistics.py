"""How each measurement is computed, from a state or from shots.

A measurement first gives *moments*. Its `total` and `weight` are linear in the density matrix, so
shift rules apply to them, and they add up over the outcomes of mid-circuit measurements. All that
is not linear, such as a variance or the normalisation after postselection, happens in `finish`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait import random
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.quantum._circuits.measurements import (
    CountsMP,
    DensityMatrixMP,
    ExpectationMP,
    MeasurementProcess,
    MutualInfoMP,
    ProbabilityMP,
    PurityMP,
    SampleMP,
    ShadowExpvalMP,
    ShadowMP,
    StateMP,
    VarianceMP,
    VnEntropyMP,
)
from plait.quantum._circuits.states import State
from plait.quantum._execution.counts import Counts
from plait.quantum._execution.sampling import (
    Bits,
    Eigenbasis,
    Sampler,
    Setting,
    computational,
    eigenbasis,
    index_of,
)
from plait.quantum._execution.shadows import draw_shadow, estimates, pauli_recipes
from plait.quantum._execution.spectral import entropy
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.arithmetic import Projector, SparseHamiltonian, times
from plait.quantum._operators.base import Operator
from plait.quantum._operators.hermitian import hermitian_terms
from plait.quantum._operators.paulis import factors_of, pauli_word
from plait.quantum._operators.wires import Register, Wires
from plait.quantum._stacking import stack

Moments = dict[str, Array]
LINEAR = ("total", "weight")
# Over the outcomes of mid-circuit measurements, `tally` adds up too, and these are joined.
PER_SHOT = ("values", "kept")
_MOST_LISTED_OUTCOMES = 4096


class Terms:
    """An observable as real multiples of Pauli `words`, and multiples of `others`."""

    def __init__(self, observable: Operator, register: Register) -> None:
        self.register = register
        for wire in observable.wires:
            if not register.omits(wire):
                register.position(wire)
        self.words: list[tuple[int, int]] = []
        self.others: list[Operator] = []
        scales: tuple[list[Any], list[Any]] = [], []
        for scale, term in hermitian_terms(observable):
            if (found := pauli_word(term)) is None:
                self.others.append(term)
                scales[1].append(scale)
            else:
                self.words.append(self._masks(found[1]))
                scales[0].append(times(found[0], scale))
        self._scales = scales[0] + scales[1]

    def _masks(self, letters: dict[Any, str]) -> tuple[int, int]:
        register, top = self.register, len(self.register) - 1
        kept = [(w, p) for w, p in letters.items() if not (p == "Z" and register.omits(w))]
        bits = [(1 << top - register.position(wire), letter) for wire, letter in kept]
        return sum(b for b, p in bits if p != "Z"), sum(b for b, p in bits if p != "X")

    def coefficients(self, dtype: np.dtype) -> Array:
        """Those of the words, and then of the others. Imaginary parts cancel in a Hermitian sum."""
        return stack([scale.real for scale in self._scales], dtype)

    def _times_other(self, term: Operator, state: State) -> State:
        for factor in reversed(factors_of(term)):
            positions = self.register.positions(factor.wires)
            if isinstance(factor, Projector) and factor.is_basis_state:
                for bit, position in zip(factor.data[0], positions, strict=True):
                    state = state.times_matrix(pnp.stack([1 - bit, bit]), [position])
            elif isinstance(factor, SparseHamiltonian):
                state = state.times_sparse(factor.data[0], factor.rows, factor.columns, positions)
            else:
                state = state.times_matrix(factor.matrix(), positions)
        return state

    def expectations(self, state: State) -> Array:
        words = state.pauli_expectations(self.words)
        others = [state.expectation(self._times_other(term, state))[None] for term in self.others]
        return pnp.concatenate([words, *others]) if others else words

    def times(self, state: State) -> State:
        coefficients, count = self.coefficients(state.real), len(self.words)
        total: Any = state.times_paulis(self.words, coefficients[:count]).amplitudes if count else 0
        for k, term in enumerate(self.others):
            total = total + coefficients[count + k] * self._times_other(term, state).amplitudes
        return state._replace(amplitudes=total + pnp.zeros_like(state.amplitudes))


class Statistic:
    """The work for one measurement on the wires of `register`."""

    def __init__(self, measurement: Any, register: Register, real: np.dtype) -> None:
        self.measurement, self.register, self.real = measurement, register, real
        self.observable, self.outcomes = measurement.obs, measurement.mv
        self.readout = measurement.readout
        if self.observable is not None and self.observable.batch_size is not None:
            raise ShapeError("an observable has more axes in its parameters than it should.")
        self.is_of_bits = self.observable is None and not isinstance(self.outcomes, Array)

    @property
    def wires(self) -> Wires:
        """Those that it reads."""
        if self.outcomes is None:
            return self.measurement.wires or self.register.all_wires
        return Wires() if self.readout is None else self.readout.wires

    @property
    def positions(self) -> list[Any]:
        return self.register.positions([w for w in self.wires if not self.register.omits(w)])

    @property
    def width(self) -> int:
        """The number of bits that it gives."""
        if self.outcomes is None:
            return len(self.wires)
        return len(self.outcomes) if self.is_of_bits else 1

    def _numbers(self, bits: Bits) -> list[Array]:
        """The outcomes of `measure`, or what is computed from them."""
        if self.readout is not None:
            return self.readout.values(list(map(bits, self.positions)))
        return list(self.outcomes) if self.is_of_bits else [self.outcomes]

    def _where_possible(self, values: Any, weights: Array) -> Any:
        """A readout is computed for outcomes that cannot occur too, and may be infinite there."""
        if self.readout is None or not values.type.is_inexact:
            return values
        return pnp.where((weights == 0) & ~pnp.isfinite(values), 0, values)

    def _all_cases(self, state: State) -> tuple[Array, Bits]:
        """The probability of each basis state of the wires that `_numbers` reads, and its bits."""
        positions = self.positions
        chances = state.probabilities(positions) if positions else state.trace()[None]
        return chances, Setting(computational(positions)).bits(pnp.arange(len(chances)))

    def _basis(self) -> Eigenbasis:
        if self.observable is None:
            turns = computational(self.positions)
            return Eigenbasis(turns, lambda bits: self._numbers(bits)[0] + 0)
        turns, values = eigenbasis(self.observable, self.register)
        setting = Setting(turns)
        idle = [turn for turn in computational(self.positions) if setting.lacks(turn)]
        return Eigenbasis(turns + idle, values)

    def _digits(self, bits: Bits) -> list[Array]:
        if self.outcomes is not None:
            return [x.astype(int) for x in self._numbers(bits)]
        read = map(bits, self.positions)
        return [pnp.zeros((), int) if self.register.omits(w) else next(read) for w in self.wires]

    def exact(self, state: State) -> Any:
        """The `total`, for a state that need not be normalised."""
        raise NotImplementedError

    def sampled(self, sampler: Sampler) -> Callable[[], Moments]:
        """Ask for shots, and return a function that makes the moments once they are drawn."""
        raise NotImplementedError

    def weighed(self, total: Array) -> Array:
        """A linear step that needs no device, and so no shifted circuits."""
        return total

    def finish(self, moments: Moments) -> Any:
        return self._normalised(moments)

    def _normalised(self, moments: Moments) -> Array:
        return moments["total"] / moments["weight"] if "weight" in moments else moments["total"]


class _Expectation(Statistic):
    """The total has an entry for each term, without its coefficient."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.terms: Any = self.outcomes is None and Terms(self.observable, self.register)

    def exact(self, state: State) -> Array:
        if self.terms:
            return self.terms.expectations(state)
        chances, bits = self._all_cases(state)
        return (self._where_possible(self._numbers(bits)[0], chances) * chances).sum()[None]

    def sampled(self, sampler: Sampler) -> Callable[[], Moments]:
        bases = (
            [eigenbasis(x, self.register) for x in self.terms.others]
            if self.terms
            else [self._basis()]
        )
        requests = [sampler.request(basis.turns) for basis in bases]
        words = self.terms and self.terms.words and sampler.request_words(self.terms.words)

        def moments() -> Moments:
            parts = [words()] if words else []
            for basis, request in zip(bases, requests, strict=True):
                shots, bits = request()
                values = self._where_possible(basis.values(bits), shots.tally)
                parts.append((shots.mean(values)[None], shots.mean(1)[None]))
            columns = zip(*parts or [(pnp.zeros(0),) * 2], strict=True)
            return dict(zip(LINEAR, map(pnp.concatenate, columns), strict=True))

        return moments

    def weighed(self, total: Array) -> Array:
        return total * self.terms.coefficients(self.real) if self.terms else total

    def finish(self, moments: Moments) -> Array:
        return self._normalised(moments).sum()


class _Variance(Statistic):
    def exact(self, state: State) -> Array:
        if self.outcomes is not None:
            chances, bits = self._all_cases(state)
            values = self._where_possible(self._numbers(bits)[0] + 0, chances)
            return pnp.stack([(values * chances).sum(), (values**2 * chances).sum()])
        terms = Terms(self.observable, self.register)
        once = terms.times(state)
        second = terms.times(once).trace() if state.is_mixed else once.trace()
        return pnp.stack([state.expectation(once), second])

    def sampled(self, sampler: Sampler) -> Callable[[], Moments]:
        basis = self._basis()
        request = sampler.request(basis.turns)

        def moments() -> Moments:
            shots, bits = request()
            values = self._where_possible(basis.values(bits), shots.tally)
            total = pnp.stack([shots.mean(values), shots.mean(values**2)])
            return {"total": total, "weight": shots.mean(1)}

        return moments

    def finish(self, moments: Moments) -> Array:
        first, second = self._normalised(moments)
        return second - first**2


class _Probabilities(Statistic):
    def exact(self, state: State) -> Array:
        if self.outcomes is not None:
            chances, bits = self._all_cases(state)
            index = index_of(self._digits(bits))
            if self.readout is None:
                return (pnp.arange(2**self.width) == index) * chances[0]
            return pnp.zeros(2**self.width, chances.dtype).at[index].add(chances, mode="drop")
        return Setting(self._basis().turns).turned(state).probabilities(self.positions)

    def _tally(self, shots: Any, bits: Bits) -> Array:
        index = index_of(self._digits(bits)) + pnp.zeros_like(shots.outcomes)
        return pnp.zeros(2**self.width, int).at[index].add(shots.tally)

    def sampled(self, sampler: Sampler) -> Callable[[], Moments]:
        request = sampler.request(self._basis().turns)

        def moments() -> Moments:
            shots, bits = request()
            return {"total": self._tally(shots, bits) * shots.share, "weight": shots.mean(1)}

        return moments


class _Samples(Statistic):
    def exact(self, state: State) -> Any:
        return None

    def sampled(self, sampler: Sampler) -> Callable[[], Moments]:
        basis = self._basis()
        request = sampler.request(basis.turns, one_by_one=True)

        def moments() -> Moments:
            shots, bits = request()
            if self.is_of_bits and self.outcomes is None and not self.register.omitted:
                return {"values": bits(self.positions), "kept": shots.tally}
            columns = self._digits(bits) if self.is_of_bits else [basis.values(bits)]
            values = pnp.stack([pnp.broadcast_to(x, shots.tally.shape) for x in columns], axis=1)
            return {"values": values if self.is_of_bits else values[:, 0], "kept": shots.tally}

        return moments

    def finish(self, moments: Moments) -> Array:
        return moments["values"][moments["kept"] > 0] if "kept" in moments else moments["values"]


class _Counts(_Samples, _Probabilities):
    """A tally of all outcomes if those are few, and otherwise the single shots."""

    def sampled(self, sampler: Sampler) -> Callable[[], Moments]:
        is_number = isinstance(self.outcomes, Array) and self.outcomes.dtype != bool
        is_short = 2**self.width <= max(_MOST_LISTED_OUTCOMES, sampler.budget.total)
        if is_number or not (is_short or self.measurement.all_outcomes):
            return _Samples.sampled(self, sampler)
        basis = self._basis()
        request = sampler.request(basis.turns)

        def moments() -> Moments:
            tally = self._tally(*request())
            if self.observable is None:
                return {"tally": tally}
            bits = Setting(computational(self.positions)).bits(pnp.arange(len(tally)))
            return {"tally": tally, "labels": pnp.broadcast_to(basis.values(bits), tally.shape)}

        return moments

    def finish(self, moments: Moments) -> Counts:
        options = self.width if self.is_of_bits else None, self.measurement.all_outcomes
        if "tally" in moments:
            return Counts(moments.get("labels"), moments["tally"], *options)
        values = moments["values"]
        outcomes = values @ (1 << np.arange(self.width)[::-1]) if self.is_of_bits else values
        tally = moments.get("kept", pnp.ones(outcomes.shape, int))
        if possible := self.measurement.possible_values:
            outcomes = pnp.concatenate([outcomes, pnp.asarray(possible, outcomes.dtype)])
            tally = pnp.pad(tally, (0, len(possible)))
        return Counts(outcomes, tally, *options)


class _Shadow(_Samples):
    def sampled(self, sampler: Sampler) -> Callable[[], Moments]:
        def moments() -> Moments:
            *both, kept = draw_shadow(sampler, self.positions, self.measurement.seed)
            return {"values": pnp.stack(both, axis=1).astype(np.int8), "kept": kept}

        return moments

    def finish(self, moments: Moments) -> Array:
        return super().finish(moments).swapaxes(0, 1)


class _ShadowExpectation(Statistic):
    """The total has a row for each group of shots, and a column for each term."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.scales, self.recipes = pauli_recipes(self.observable, self.wires)

    def exact(self, state: State) -> Array:
        means = Terms(self.observable, self.register).expectations(state)
        return pnp.broadcast_to(means, (self.measurement.groups, len(means)))

    def sampled(self, sampler: Sampler) -> Callable[[], Moments]:
        def moments() -> Moments:
            bits, recipes, kept = draw_shadow(sampler, self.positions, self.measurement.seed)
            budget, count = sampler.budget, self.measurement.groups
            share = (
                sampler.state.trace() if budget.is_lossy and budget.refills else 1
            ) / budget.total
            # A path through mid-circuit outcomes may have few shots, so any group may be first.
            groups = pnp.arange(budget.count) + random.randint(sampler.spare_key(), (), 0, count)
            values = estimates(bits, recipes, self.recipes) * kept[:, None]
            totals = pnp.zeros((count, len(self.recipes))).at[groups % count].add(values)
            return {"total": totals * (share * count), "weight": kept.sum() * share}

        return moments

    def weighed(self, total: Array) -> Array:
        return total * self.scales.astype(self.real)

    def finish(self, moments: Moments) -> Array:
        means = self._normalised(moments)
        return (pnp.median(means, axis=0) if len(means) > 1 else means).sum()


class _State(Statistic):
    def exact(self, state: State) -> Array:
        side = 2**state.wires
        return state.amplitudes.reshape(side, side) if state.is_mixed else state.amplitudes

    def finish(self, moments: Moments) -> Array:
        if moments["total"].ndim == 1 and "weight" in moments:
            return moments["total"] / pnp.sqrt(moments["weight"])
        return self._normalised(moments)


class _DensityMatrix(Statistic):
    def exact(self, state: State) -> Array:
        _dense.require_narrow(self.width)
        return state.density_matrix(self.positions)


class _Purity(_DensityMatrix):
    def finish(self, moments: Moments) -> Array:
        matrix = self._normalised(moments)
        return (matrix * matrix.conj()).real.sum()


class _Entropy(_DensityMatrix):
    def _entropy(self, matrix: Array) -> Array:
        return entropy(matrix, self.measurement.log_base)

    def finish(self, moments: Moments) -> Array:
        return self._entropy(self._normalised(moments))


class _MutualInformation(_Entropy):
    def finish(self, moments: Moments) -> Array:
        matrix, first = self._normalised(moments), 2**self.measurement.split
        blocks = matrix.reshape(first, len(matrix) // first, first, len(matrix) // first)
        parts = [self._entropy(pnp.trace(blocks, axis1=k, axis2=k + 2)) for k in (0, 1)]
        return parts[0] + parts[1] - self._entropy(matrix)


_STATISTICS: dict[type[MeasurementProcess], type[Statistic]] = {
    ExpectationMP: _Expectation,
    VarianceMP: _Variance,
    ProbabilityMP: _Probabilities,
    SampleMP: _Samples,
    CountsMP: _Counts,
    ShadowMP: _Shadow,
    ShadowExpvalMP: _ShadowExpectation,
    StateMP: _State,
    DensityMatrixMP: _DensityMatrix,
    PurityMP: _Purity,
    VnEntropyMP: _Entropy,
    MutualInfoMP: _MutualInformation,
}


def statistics_of(measurements: Sequence[Any], register: Register, real: Any) -> list[Statistic]:
    return [_STATISTICS[type(m)](m, register, real) for m in measurements]


def exact_moments(statistics: Sequence[Statistic], state: State, is_lossy: bool) -> list[Moments]:
    weight = {"weight": state.trace()} if is_lossy else {}
    totals = [statistic.exact(state) for statistic in statistics]
    return [{} if total is None else {"total": total, **weight} for total in totals]


def sampled_moments(statistics: Sequence[Statistic], sampler: Sampler, key: Array) -> list[Moments]:
    pending = [statistic.sampled(sampler) for statistic in statistics]
    sampler.run(key)
    budget, real = sampler.budget, sampler.state.real
    unneeded = () if budget.is_lossy else ("weight", "kept")
    return [
        {
            name: x.astype(real) if name in LINEAR else x
            for name, x in moments().items()
            if name not in unneeded
        }
        for moments in pending
    ]
