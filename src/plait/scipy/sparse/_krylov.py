"""Krylov iterations on vectors, from Saad (2003), Iterative Methods for Sparse Linear Systems."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait import lax
from plait.core.array import Array


class System(NamedTuple):
    """`matvec(x) = b`, to be solved until the residual's norm is at most `target`."""

    matvec: Callable[[Array], Array]
    precondition: Callable[[Array], Array]
    b: Array
    target: Array
    max_steps: Any


def norm(x: Array) -> Array:
    return pnp.sqrt(pnp.vdot(x, x).real)


def _iterate(
    system: System, step: Callable[..., Any], x: Array, residual: Array, *rest: Any
) -> Array:
    """Apply `step` to the solution, the residual and the `rest`, until the system is solved."""

    def goes_on(state: Any) -> Array:
        return (state[0] < system.max_steps) & (norm(state[2]) > system.target)

    final = lax.while_loop(goes_on, lambda s: (s[0] + 1, *step(*s[1:])), (0, x, residual, *rest))
    return pnp.where(pnp.isfinite(norm(final[2])), final[1], pnp.nan)


def conjugate_gradients(system: System, guess: Array) -> Array:
    def step(x: Array, residual: Array, direction: Array, energy: Array) -> Any:
        image = system.matvec(direction)
        length = energy / pnp.vdot(direction, image).real
        residual = residual - length * image
        smoothed = system.precondition(residual)
        new_energy = pnp.vdot(residual, smoothed).real
        following = smoothed + new_energy / energy * direction
        return x + length * direction, residual, following, new_energy

    residual = system.b - system.matvec(guess)
    smoothed = system.precondition(residual)
    return _iterate(system, step, guess, residual, smoothed, pnp.vdot(residual, smoothed).real)


def stabilized_biconjugate_gradients(system: System, guess: Array) -> Array:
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

    residual = system.b - system.matvec(guess)
    return _iterate(system, step, guess, residual, residual, residual)


def _least_residual_step(system: System, residual: Array, width: Any) -> Array:
    """The best correction in a Krylov space of up to `width` dimensions."""
    size, dtype = norm(residual), residual.dtype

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
    return system.precondition(lax.fori_loop(0, count, substitute, start)[1])


def restarted_minimal_residuals(system: System, guess: Array, restart: int) -> Array:
    """GMRES, preconditioned on the right so that it is the true residual that it minimises."""
    length = guess.shape[0]
    width = min(restart, length) if isinstance(length, int) else pnp.minimum(restart, length)

    def cycle(x: Array, residual: Array) -> Any:
        x = x + _least_residual_step(system, residual, width)
        return x, system.b - system.matvec(x)

    return _iterate(system, cycle, guess, system.b - system.matvec(guess))
