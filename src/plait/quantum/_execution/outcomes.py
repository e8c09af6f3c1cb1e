"""Circuits with mid-circuit measurements, as a loop over the paths through their outcomes.

The circuit is recorded once, as the program of one run. `_paths` says which way a run goes, and
which run comes next.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait import lax, random
from plait.engine.base.errors import Failure, UnsupportedError
from plait.engine.base.lists import compact, cut
from plait.engine.base.state import state as tracing
from plait.engine.base.state import using
from plait.engine.control.custom import call_with_rule
from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array, as_array
from plait.engine.core.interpreter import run
from plait.engine.core.primitive import NoDerivative
from plait.engine.core.sizes import conform
from plait.engine.ir import Program
from plait.engine.ir.prune import prune
from plait.engine.primitives.checks import require
from plait.engine.primitives.shapes import zeros
from plait.quantum._circuits.states import State
from plait.quantum._execution.binomials import binomials
from plait.quantum._execution.guides import DerivativeOrder
from plait.quantum._execution.paths import (
    RAREST_PATH,
    ExactPath,
    SampledPath,
    Search,
    Tickets,
    Tree,
)
from plait.quantum._execution.sampling import Budget, Sampler
from plait.quantum._execution.statistics import (
    LINEAR,
    PER_SHOT,
    Moments,
    Statistic,
    exact_moments,
    sampled_moments,
)

# Logarithms of a path's weight, relative to that of all paths that survive postselection.
_NEGLIGIBLE, _TOLERABLE = math.log(1e-16), math.log(1e-14)
_TOO_RARE = Failure(
    UnsupportedError,
    f"postselection leaves only outcomes with a probability below {RAREST_PATH}, or none.",
    "Postselect outcomes that can occur.",
)

Follow = Callable[[Any], tuple[Any, Sequence[Statistic]]]  # Runs the circuit along a path.
Results = tuple[Sequence[Statistic], list[Moments]]


def _strong(value: Any) -> Array:
    return as_array(value).with_weak_type(False)


class _Runs:
    """`visit(allowance, *cursor)` as a program, and the loop that adds up its moments.

    `visit` gives the next cursor, the statistics and their moments. The cursor starts with whether
    there is another run.
    """

    def __init__(self, tree: Tree, visit: Callable[..., Any], cursor: Sequence[Array]) -> None:
        with using(tracing.trace.nested_recording(is_loop=True)) as recording:
            inputs = [recording.new_input(x.type) for x in [_strong(0.0), *cursor]]
            following, self.statistics, self.moments = visit(*inputs)
            for statistic, own in zip(self.statistics, self.moments, strict=True):
                own.update({"total": statistic.weighed(own["total"])} if "total" in own else {})
            places = [(k, name) for k, own in enumerate(self.moments) for name in own]
            self.joined = [place for place in places if place[1] in PER_SHOT]
            self.summed = [place for place in places if place not in self.joined]
            outputs = [self.moments[k][name] for k, name in self.summed + self.joined]
            self.program, self.captured = recording.finish([*following, *outputs])
        self.types = [x.type for x in outputs[: len(self.summed)]]
        order = DerivativeOrder()(*(x for x in self.captured if x.type.is_inexact))
        self.allowance = _strong(order * (1.0 if tree.is_noisy else 0.5))

    def next_cursor(self, cursor: Sequence[Array]) -> list[Array]:
        """One run, without its moments and without derivatives."""
        program = self.program
        program = Program(program.inputs, program.equations, program.outputs[: len(cursor)])
        captured = [lax.stop_gradient(x) if x.type.is_inexact else x for x in self.captured]
        return run(prune(program)[0], [*captured, self.allowance, *cursor])

    def results(self, start: Sequence[Array], shots: int | None = None, key: Any = None) -> Results:
        def step(_: Array, carries: list[Array], __: Any) -> Any:
            cursor, totals = cut(carries, len(start))
            outputs = run(self.program, [*self.captured, self.allowance, *cursor])
            following, found, pieces = cut(outputs, len(start), len(totals))
            totals = [
                new if name == "labels" else old + new
                for (_, name), old, new in zip(self.summed, totals, found, strict=True)
            ]
            return [*following, *totals], (), pieces

        outcome = loop(step, None, [*start, *map(zeros, self.types)])
        rows = [conform(x, (shots, *x.type.shape[1:])) for x in outcome.joined]  # type: ignore[arg-type]
        order = random.permutation(key, shots) if rows else None
        values = outcome.carries[len(start) :] + [x[order] for x in rows]
        for (k, name), value in zip(self.summed + self.joined, values, strict=True):
            self.moments[k][name] = value
        return self.statistics, self.moments


def _with_slope_of(exact: Array, value: Array) -> Array:
    return lax.stop_gradient(value) + (exact - lax.stop_gradient(exact))


def _without_derivative(sample: Array, source: Array) -> Array:
    def rule(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return primals[:1], NoDerivative("a sample", (primals[0].type,))(*compact(tangents))

    return call_with_rule(lambda value, _: [value], rule, [sample, source])[0]


def _sampled(
    statistics: Sequence[Statistic], state: State, budget: Budget, key: Array, slopes: list[Moments]
) -> list[Moments]:
    """Moments from the shots of one path, with the derivatives of `slopes`."""
    frozen = state._replace(amplitudes=lax.stop_gradient(state.amplitudes))
    moments = sampled_moments(statistics, Sampler(frozen, budget), key)
    for own, exact in zip(moments, slopes, strict=True):
        for name, value in own.items():
            if name in LINEAR:
                own[name] = _with_slope_of(exact[name], value)
            elif value.type.is_inexact:
                own[name] = _without_derivative(value, state.amplitudes)
    return moments


def _exact(statistics: Sequence[Statistic], state: State, tree: Tree, factor: Any) -> list[Moments]:
    moments = exact_moments(statistics, state, tree.is_lossy)
    factor = pnp.asarray(factor, state.real)
    return [{name: value * factor for name, value in own.items()} for own in moments]


def over_sampled_paths(tree: Tree, follow: Follow, shots: int, key: Array) -> Results:
    """Only the paths that shots take are run. Shots that fail a postselection are dropped."""
    path_key, order_key = random.split(key)

    def visit(allowance: Array, _: Array, ticket: Array) -> Any:
        # A second set of tickets gives the derivatives, where impossible paths count for those.
        has_explorers = allowance >= 1
        explores = has_explorers & (ticket >= shots)
        low = _strong(shots * explores)
        root = Tickets(low, low + shots, random.fold_in(path_key, explores * 1), _strong(0))
        path, statistics = follow(SampledPath(tree, allowance, root, None, ticket, explores))
        low, high, own_key, _ = path.progress
        share = pnp.where(explores == has_explorers, (high - low) / shots, 0)
        budget = Budget(pnp.where(explores, 0, high - low), shots, tree.is_lossy, refills=False)
        slopes = _exact(statistics, path.state, tree, share)
        moments = _sampled(statistics, path.state, budget, own_key, slopes)
        return [high < shots * (1 + has_explorers), high], statistics, moments

    start = [_strong(True), _strong(0)]
    return _Runs(tree, visit, start).results(start, shots, order_key)


class _Cursor(NamedTuple):
    """Where the exact search of the tree stands. Weights are given by their logarithms."""

    goes_on: Array
    deviations: Array
    cutoff: Array
    total: Array  # The weight of all paths, if an earlier search has found it.
    found: Array  # That of the paths so far.
    pruned: Array
    refused: Array
    shots: Array  # Those that no path has taken yet.
    key: Array

    @classmethod
    def start(cls, tree: Tree, shots: int, key: Array) -> _Cursor:
        cutoff = _NEGLIGIBLE if tree.prunes else -np.inf
        values = True, ExactPath.no_deviations(tree), cutoff, 0.0, *[-np.inf] * 3, shots, key
        return cls(*map(_strong, values))


def _cutoff_and_total(runs: _Runs, start: _Cursor) -> tuple[Array, Array]:
    """Search the tree with ever lower cutoffs, until what is left out is negligible beside what
    survives postselection."""

    def visit(cursor: _Cursor) -> _Cursor:
        return _Cursor(*runs.next_cursor(cursor))

    def search(previous: tuple[Array, _Cursor]) -> tuple[Array, _Cursor]:
        end = lax.while_loop(lambda x: x.goes_on, visit, start._replace(cutoff=previous[0]))
        return pnp.maximum(end.found + _NEGLIGIBLE, 2 * end.cutoff), end

    def is_too_coarse(latest: tuple[Array, _Cursor]) -> Array:
        return latest[1].pruned > latest[1].found + _TOLERABLE

    unsearched = start._replace(pruned=_strong(0.0))
    end = lax.while_loop(is_too_coarse, search, (start.cutoff, unsearched))[1]
    require(~(end.refused > end.found + _TOLERABLE), _TOO_RARE)
    return end.cutoff, end.found


def _shots_of_path(cursor: _Cursor, weight: Array, is_last: Array, key: Array) -> Array:
    """Each path takes its binomial share of the shots that the earlier ones have left."""
    left = -pnp.expm1(cursor.found - cursor.total)
    share = pnp.exp(weight - cursor.total)
    chance = pnp.where(is_last, 1, pnp.where(share > 0, share / pnp.maximum(left, share), 0))
    return pnp.where(chance < 1, binomials(key, cursor.shots, chance[None])[0], cursor.shots)


def over_exact_paths(tree: Tree, follow: Follow, shots: int | None, key: Array) -> Results:
    """All paths that matter are run. Shots are dealt out among those that survive postselection."""
    path_key, order_key = random.split(key)
    needs_total = tree.is_lossy and (tree.prunes or bool(shots and tree.measurements))

    def visit(allowance: Array, *arrays: Array) -> Any:
        cursor = _Cursor(*arrays)
        root = ExactPath(tree, allowance, Search.start(), None, cursor.deviations, cursor.cutoff)
        path, statistics = follow(root)
        seen, (goes_on, deviations) = path.progress, path.next_deviations()
        following = cursor._replace(goes_on=goes_on, deviations=deviations)
        factor = pnp.exp(path.log_scale - cursor.total) if needs_total else 1.0
        moments = _exact(statistics, path.state, tree, factor)
        if not tree.is_lossy:
            return following, statistics, moments
        trace = pnp.maximum(lax.stop_gradient(path.state.trace()).astype(float), 0)
        weight = pnp.where(seen.is_whole, path.log_scale + pnp.log(trace), -np.inf)
        following = following._replace(
            found=pnp.logaddexp(cursor.found, weight),
            pruned=pnp.maximum(cursor.pruned, seen.log_pruned),
            refused=pnp.maximum(cursor.refused, seen.log_refused),
        )
        if shots:
            keys = random.split(cursor.key, 3)
            count = _shots_of_path(cursor, weight, ~goes_on, keys[0])
            state = path.state.scaled(1 / pnp.where(trace > 0, trace, 1))
            budget = Budget(count, shots, is_lossy=True, refills=True)
            moments = _sampled(statistics, state, budget, keys[1], moments)
            following = following._replace(shots=cursor.shots - count, key=keys[2])
        return following, statistics, moments

    start = _Cursor.start(tree, shots or 0, path_key)
    runs = _Runs(tree, visit, start)
    if needs_total:
        cutoff, total = _cutoff_and_total(runs, start._replace(shots=_strong(0)))
        start = start._replace(cutoff=cutoff, total=total)
    return runs.results(start, shots, order_key)
