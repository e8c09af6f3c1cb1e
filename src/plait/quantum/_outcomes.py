"""Circuits with mid-circuit measurements, run once for each path through their outcomes.

Paths are found as in arithmetic coding. The root holds an interval of tickets, and each
measurement cuts the interval in two. A run follows one ticket to a leaf, and the next run starts
with the first ticket beyond that leaf. With shots, a ticket is a shot and the cuts are binomial,
so only paths that occur are run. Without, the state keeps its exact weight, and tickets only
decide which paths are too unlikely to matter.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait import lax, random
from plait.core.array import Array, as_array
from plait.core.derivatives import NoDerivative
from plait.core.interpreter import run
from plait.core.sizes import conform
from plait.core.state import state as tracing
from plait.core.state import using
from plait.ir import INDEX, ArrayType, Program
from plait.primitives.shapes import zeros
from plait.quantum._binomials import binomials
from plait.quantum._devices import Device
from plait.quantum._recording import Apply
from plait.quantum._sampling import Budget, Sampler
from plait.quantum._states import Preparation
from plait.quantum._statistics import (
    LINEAR,
    PER_SHOT,
    Moments,
    Statistic,
    exact_moments,
    sampled_moments,
)
from plait.quantum._tape import Tape
from plait.quantum._walk import branches_on_outcomes
from plait.transforms.custom import call_with_rule
from plait.transforms.lists import compact, cut
from plait.transforms.loop import Loop
from plait.transforms.loop_staging import loop

# Up to this many measurements, all paths are run. Even impossible ones have second derivatives.
_MOST_ENUMERATED = 8
_EXACT_TICKETS = 2**52
_NEGLIGIBLE = 1e-18


def most_measurements(program: Program) -> float:
    """A bound on how many measurements with two outcomes one run makes."""
    total: float = 0
    for equation in filter(branches_on_outcomes, program.equations):
        operation = equation.operation
        count = (
            1
            if isinstance(operation, Apply)
            else max(map(most_measurements, operation.subprograms))
        )
        if isinstance(operation, Loop):
            count *= operation.length if isinstance(operation.length, int) else float("inf")
        total += count
    return total


class Tree(NamedTuple):
    device: Device
    wires: int
    tickets: int
    has_shots: bool
    is_enumerated: bool
    is_lossy: bool


class Path(NamedTuple):
    """Where the run of `ticket` has got to: a node that holds the tickets from `low` to `high`.

    With shots the state is rescaled at each measurement by a factor that has no derivative. Its
    derivatives then include that of the path's probability, so they are unbiased at any order.
    """

    tree: Tree
    ticket: Array
    state: Any
    low: Array
    high: Array
    key: Array

    @property
    def arrays(self) -> list[Array]:
        return [self.state.amplitudes, self.low, self.high, self.key]

    def with_arrays(self, arrays: Sequence[Array]) -> Path:
        return Path(self.tree, self.ticket, self.state._replace(amplitudes=arrays[0]), *arrays[1:])

    def after(self, preparations: Sequence[Preparation], tape: Tape) -> Path:
        state = self.state or self.tree.device.initial_state(self.tree.wires, preparations)
        return self._replace(state=state.after(tape))

    def is_worth_following(self) -> Array:
        """False on a path that has all but vanished, where a loop might never end."""
        return lax.stop_gradient(self.state.trace()) > _NEGLIGIBLE

    def measured(self, position: Any) -> tuple[Path, Array]:
        chances = lax.stop_gradient(self.state.probabilities([position])).astype(float)
        count, keys = self.high - self.low, random.split(self.key, 3)
        if self.tree.has_shots and self.tree.is_lossy:
            # The shots that postselection has dropped so far go along with outcome 1.
            chances = pnp.stack([chances[0], pnp.maximum(1 - chances[0], 0)])
        share = chances[0] / pnp.maximum(chances.sum(), 1e-300)
        if self.tree.has_shots:
            zeros = binomials(keys[2], count, share[None])[0]
        elif self.tree.is_enumerated:
            zeros = count // 2
        else:
            zeros = pnp.round(count * share).astype(INDEX)
        middle = self.low + zeros
        outcome = self.ticket >= middle
        weight = 1 / pnp.where(outcome, chances[1], chances[0]) if self.tree.has_shots else 1.0
        path = self._replace(
            state=self.state.projected(position, outcome, weight),
            low=pnp.where(outcome, middle, self.low),
            high=pnp.where(outcome, self.high, middle),
            key=pnp.where(outcome, keys[1], keys[0]),
        )
        return path, outcome


def _sampled(statistics: Sequence[Statistic], path: Path) -> list[Moments]:
    """Moments from a leaf's shots, with the derivatives of its exact moments."""
    is_lossy = path.tree.is_lossy
    budget = Budget(path.high - path.low, path.tree.tickets, is_lossy, refills=False)
    frozen = path.state._replace(amplitudes=lax.stop_gradient(path.state.amplitudes))
    moments = sampled_moments(statistics, Sampler(frozen, budget), path.key)
    share = (budget.count / budget.total).astype(frozen.real)
    for own, exact in zip(moments, exact_moments(statistics, path.state, is_lossy), strict=True):
        for name, value in own.items():
            if name in LINEAR:
                own[name] = _with_slope_of(share * exact[name], value)
            elif value.type.is_inexact:
                own[name] = _without_derivative(value, path.state.amplitudes)
    return moments


def _with_slope_of(exact: Array, value: Array) -> Array:
    return lax.stop_gradient(value) + (exact - lax.stop_gradient(exact))


def _without_derivative(sample: Array, source: Array) -> Array:
    def rule(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return primals[:1], NoDerivative("a sample", (primals[0].type,))(*compact(tangents))

    return call_with_rule(lambda value, _: [value], rule, [sample, source])[0]


Follow = Callable[[Path], tuple[Path, Sequence[Statistic]]]


def traverse(tree: Tree, key: Array, follow: Follow) -> tuple[Sequence[Statistic], list[Moments]]:
    """The statistics of a circuit, and their moments over all paths. `follow` runs it once."""
    start, end = as_array(0).with_weak_type(False), as_array(tree.tickets).with_weak_type(False)
    path_key, order_key = random.split(key)
    with using(tracing.trace.nested_recording(is_loop=True)) as recording:
        ticket = recording.new_input(ArrayType((), INDEX))
        path, statistics = follow(Path(tree, ticket, None, start, end, path_key))
        if tree.has_shots:
            moments = _sampled(statistics, path)
        else:
            moments = exact_moments(statistics, path.state, tree.is_lossy)
        for statistic, own in zip(statistics, moments, strict=True):
            own.update({"total": statistic.weighed(own["total"])} if "total" in own else {})
        places = [(k, name) for k, own in enumerate(moments) for name in own]
        joined = [place for place in places if place[1] in PER_SHOT]
        carried = [place for place in places if place not in joined]
        outputs = [moments[k][name] for k, name in carried + joined]
        leaf, captured = recording.finish([path.high, *outputs])

    def step(_: Array, carries: list[Array], __: Any) -> Any:
        (following,), found, pieces = cut(run(leaf, [*captured, carries[1]]), 1, len(carried))
        totals = [
            new if name == "labels" else old + new
            for (_, name), old, new in zip(carried, carries[2:], found, strict=True)
        ]
        return [following < end, following, *totals], (), pieces

    initial = [zeros(x.type) for x in outputs[: len(carried)]]
    outcome = loop(step, None, [as_array(True), start, *initial])
    shots = [conform(x, (tree.tickets, *x.type.shape[1:])) for x in outcome.joined]
    order = random.permutation(order_key, tree.tickets) if shots else None
    values = outcome.carries[2:] + [x[order] for x in shots]
    for (k, name), value in zip(carried + joined, values, strict=True):
        moments[k][name] = value
    return statistics, moments


def tree_of(
    program: Program, device: Device, wires: int, shots: int | None, is_lossy: bool
) -> Tree:
    bound = most_measurements(program)
    is_enumerated = bound <= _MOST_ENUMERATED
    tickets = shots or (2 ** int(bound) if is_enumerated else _EXACT_TICKETS)
    return Tree(device, wires, tickets, shots is not None, is_enumerated, is_lossy)
