"""Krylov iterations on vectors, from Saad (2003), Iterative Methods for Sparse Linear Systems."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait import lax
from plait.engine.core.array import Array

# By what share of itself a round must promise to lower the residual, for a broken promise to count.
_LEAST_PROMISE = 1e-3
# A residual that rounding keeps above this share of the right-hand side is no solution at all.
_USELESS = 0.1


class System(NamedTuple):
    """`matvec(x) = b`, to be solved until the residual's norm is at most `target`."""

    matvec: Callable[[Array], Array]
    precondition: Callable[[Array], Array]
    b: Array
    target: Array
    max_steps: Any


class Round(NamedTuple):
    """What a method has reached, and the norm that its own recurrence gives to the residual."""

    steps: Any
    x: Array
    estimate: Array


class Solution(NamedTuple):
    """`info` is SciPy's. A solution `is_final` if more steps would not improve it."""

    x: Array
    info: Array
    is_final: Array


# Goes on from a count of steps, a solution and its residual.
Method = Callable[[System, Any, Array, Array], Round]


def norm(x: Array) -> Array:
    return pnp.sqrt(pnp.vdot(x, x).real)


def solve(method: Method, system: System, guess: Array) -> Solution:
    """Run rounds of `method` until the true residual is small, or rounding stops its descent."""
    epsilon, scale = float(pnp.finfo(guess.dtype).eps), norm(system.b)
    # Below this the squares of a recurrence's residuals would underflow.
    system = system._replace(target=pnp.maximum(system.target, epsilon**2 * scale))
    enough = system.target + 8 * epsilon * scale

    def goes_on(state: Any) -> Array:
        steps, _, residual, at_floor = state
        return (steps < system.max_steps) & (norm(residual) > enough) & ~at_floor

    def next_round(state: Any) -> Any:
        before = norm(state[2])
        steps, x, estimate = method(system, *state[:3])
        residual = system.b - system.matvec(x)
        promised, gained = before - estimate, before - norm(residual)
        return steps, x, residual, (promised > _LEAST_PROMISE * before) & (2 * gained < promised)

    start = (0, guess, system.b - system.matvec(guess), False)
    steps, x, residual, at_floor = lax.while_loop(goes_on, next_round, start)
    size = norm(residual)
    is_finite, is_solved = pnp.isfinite(size), size <= enough
    info = pnp.where(is_finite, pnp.where(is_solved, 0, pnp.maximum(steps, 1)), -1)
    is_final = is_solved | (at_floor & (size < _USELESS * scale))
    return Solution(pnp.where(is_finite, x, pnp.nan), info, is_final)


def _iterate(system: System, step: Callable[..., Any], *start: Any) -> Round:
    """Count steps, and apply `step` to the rest of `start`: a solution, its residual and more."""

    def goes_on(state: Any) -> Array:
        return (state[0] < system.max_steps) & (norm(state[2]) > system.target)

    steps, x, residual, *_ = lax.while_loop(goes_on, lambda s: (s[0] + 1, *step(*s[1:])), start)
    return Round(steps, x, norm(residual))


def conjugate_gradients(system: System, steps: Any, guess: Array, residual: Array) -> Round:
    def step(x: Array, residual: Array, direction: Array, energy: Array) -> Any:
        image = system.matvec(direction)
        length = energy / pnp.vdot(direction, image).real
        residual = residual - length * image
        smoothed = system.precondition(residual)
        new_energy = pnp.vdot(residual, smoothed).real
        following = smoothed + new_energy / energy * direction
        return x + length * direction, residual, following, new_energy

    smoothed = system.precondition(residual)
    energy = pnp.vdot(residual, smoothed).real
    return _iterate(system, step, steps, guess, residual, smoothed, energy)


def stabilized_biconjugate_gradients(
    system: System, steps: Any, guess: Array, residual: Array
) -> Round:
    def step(x: Array, residual: Array, direction: Array, shadow: Array) -> Any:
        search = system.precondition(direction)
        image, overlap = system.matvec(search), pnp.vdot(shadow, residual)
        length = overlap / pnp.vdot(shadow, image)
        halfway = residual - length * image
        correction = system.precondition(halfway)
        bent = system.matvec(correction)
        size = pnp.vdot(bent, bent).real
        weight = pnp.where(size == 0, 0, pnp.vdot(bent, halfway) / size)
        residual = halfway - weight * bent
        keep = pnp.vdot(shadow, residual) / overlap * length / weight
        # The recurrence breaks down if either factor vanishes, and then starts afresh.
        broke = (keep == 0) | ~pnp.isfinite(keep)
        following = residual + pnp.where(broke, 0, keep) * (direction - weight * image)
        x = x + length * search + weight * correction
        return x, residual, following, pnp.where(broke, residual, shadow)

    return _iterate(system, step, steps, guess, residual, residual, residual)


def minimal_residuals(
    system: System, steps: Any, guess: Array, residual: Array, restart: int
) -> Round:
    """One cycle of GMRES: the best correction in a Krylov space of up to `restart` dimensions.

    It is preconditioned on the right, so that it is the true residual that it minimises.
    """
    size, dtype, length = norm(residual), residual.dtype, guess.shape[0]
    width = min(restart, length) if isinstance(length, int) else pnp.minimum(restart, length)

    def goes_on(state: Any) -> Array:
        k, _, rotation, _ = state
        return (k < width) & (size * abs(rotation[k, 0]) > system.target)

    def extend(state: Any) -> Any:
        k, basis, rotation, triangle = state
        vector, column = system.matvec(system.precondition(basis[k])), 0
        for _ in range(2):  # A second pass of Gram-Schmidt removes what rounding has left.
            overlaps = basis[: k + 1].conj() @ vector
            vector, column = vector - overlaps @ basis[: k + 1], column + overlaps
        rest = norm(vector)
        basis = basis.at[k + 1].set(vector / pnp.where(rest == 0, 1, rest))
        column = rotation[:, : k + 1] @ column
        diagonal = pnp.hypot(abs(column[k]), rest)
        cosine, sine, upper, lower = (
            column[k] / diagonal,
            rest / diagonal,
            rotation[k],
            rotation[k + 1],
        )
        rotation = rotation.at[k].set(cosine.conj() * upper + sine * lower)
        rotation = rotation.at[k + 1].set(cosine * lower - sine * upper)
        return k + 1, basis, rotation, triangle.at[k].set(column.at[k].set(diagonal))

    basis = pnp.zeros((width + 1, *residual.shape), dtype).at[0].set(residual / size)
    identity = pnp.eye(width + 1, dtype=dtype)
    count, basis, rotation, triangle = lax.while_loop(
        goes_on, extend, (0, basis, identity, identity)
    )

    def substitute(done: Array, state: Any) -> Any:
        k, (remaining, total) = count - 1 - done, state
        weight = remaining[k] / triangle[k, k]
        return remaining - weight * triangle[k], total + weight * basis[k]

    start = size * rotation[:, 0], pnp.zeros_like(residual)
    correction = system.precondition(lax.fori_loop(0, count, substitute, start)[1])
    return Round(steps + 1, guess + correction, size * abs(rotation[count, 0]))
