"""A table of gates as a plain loop, a row at a time. That is how other back ends run it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import plait.numpy as pnp
from plait import lax
from plait.api.derivatives import jvp, vjp
from plait.engine.core.array import Array
from plait.engine.primitives.indexing import gather
from plait.quantum._simulator.rows import (
    ARITY,
    DIAGONAL,
    FIXED,
    FLIPS,
    FORM,
    NOTHING,
    OFFSET,
    VALUE,
    Layout,
)


def multiplied(
    state: Array, matrix: Array, flips: Sequence[Any], fixed: Any, value: Any = 0
) -> Array:
    """`state` after a matrix, or a diagonal, has acted on the groups that a row describes."""
    index = pnp.arange(len(state))
    others = pnp.arange(len(matrix))[:, None]
    member, start, partners = pnp.zeros_like(index), index, index + 0 * others
    for bit, flip in enumerate(flips):
        is_flipped = (index ^ value) & flip & -flip != 0
        member, start = member + (is_flipped * 1 << bit), start ^ is_flipped * flip
        partners = partners ^ (others >> bit & 1) * flip
    if matrix.ndim == 1:
        product = gather(matrix, member) * state
    else:
        places = member * len(matrix) + (member ^ others)
        product = pnp.sum(gather(matrix.ravel(), places) * gather(state, partners), axis=0)
    return pnp.where(start & fixed == value, product, state)


def _step(layout: Layout, row: Array, entries: Array, state: Array, undo: bool = False) -> Array:
    def apply(is_diagonal: bool, arity: int) -> Array:
        shape = (2**arity,) * (1 if is_diagonal else 2)
        matrix = gather(entries, row[OFFSET] + pnp.arange(2 ** (arity * len(shape)))).reshape(shape)
        flips = [row[FLIPS + bit] for bit in range(arity)]
        return multiplied(state, matrix.conj().T if undo else matrix, flips, row[FIXED], row[VALUE])

    cases = sorted({(form == DIAGONAL, arity) for form, arity in layout.forms if form != NOTHING})
    choice = pnp.zeros((), int)
    for number, (is_diagonal, arity) in enumerate(cases, start=1):
        matches = ((row[FORM] == DIAGONAL) == is_diagonal) & (row[ARITY] == arity)
        choice = pnp.where(matches & (row[FORM] != NOTHING), number, choice)
    return lax.switch(choice, [lambda: state, *(partial(apply, *case) for case in cases)])


def evolve(layout: Layout, rows: Array, entries: Array, initial: Array) -> Array:
    start = pnp.pad(initial, (0, 2**layout.qubits - len(initial)))
    return lax.scan(lambda state, row: (_step(layout, row, entries, state), None), start, rows)[0]


def tangent(layout: Layout, rows: Array, *operands: Array) -> list[Array]:
    entries, initial, _, *slopes = operands
    return [jvp(partial(evolve, layout, rows), [entries, initial], slopes)[1]]


def sweep(layout: Layout, rows: Array, *operands: Array) -> Sequence[Array]:
    entries, initial, final, cotangent = operands
    if not layout.is_unitary:
        return vjp(partial(evolve, layout, rows), entries, initial)[1](cotangent)

    def step_back(carry: Any, row: Array) -> Any:
        after, later, totals = carry
        before = _step(layout, row, entries, after, undo=True)
        own, earlier = vjp(partial(_step, layout, row), entries, before)[1](later)
        return (before, earlier, totals + own), None

    start = (final, cotangent, pnp.zeros_like(entries))
    (_, first, totals), _ = lax.scan(step_back, start, rows, reverse=True)
    return totals, first[: len(initial)]
