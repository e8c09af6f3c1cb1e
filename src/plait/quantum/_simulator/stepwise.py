"""A table of gates as a plain loop, a row at a time. That is how other back ends run it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
    PARITY,
    VALUE,
    Layout,
)


def multiplied(
    state: Array,
    matrix: Array,
    flips: Sequence[Any],
    is_group: Callable[[Array], Any] | None = None,
    value: Any = 0,
) -> Array:
    """`state` after a matrix, or a diagonal, has acted on the groups that a row describes.

    `is_group` tells from the index at which a group starts whether the matrix acts on it.
    """
    index = pnp.arange(len(state))
    others = pnp.arange(len(matrix))[:, None]
    member, start, partners = pnp.zeros_like(index), index, index + 0 * others
    for bit, flip in enumerate(flips):
        is_flipped = (index ^ value ^ flip) < (index ^ value)  # Its highest bit tells.
        member, start = member + (is_flipped * 1 << bit), start ^ is_flipped * flip
        partners = partners ^ (others >> bit & 1) * flip
    if matrix.ndim == 1:
        product = gather(matrix, member) * state
    else:
        places = member * len(matrix) + (member ^ others)
        product = pnp.sum(gather(matrix.ravel(), places) * gather(state, partners), axis=0)
    return product if is_group is None else pnp.where(is_group(start), product, state)


def _step(layout: Layout, row: Array, entries: Array, state: Array, undo: bool = False) -> Array:
    def apply(is_diagonal: bool, arity: int) -> Array:
        shape = (2**arity,) * (1 if is_diagonal else 2)
        count, flips = 2 ** (arity * len(shape)), [row[FLIPS + bit] for bit in range(arity)]

        def with_matrix(state: Array, is_odd: bool) -> Array:
            def is_group(start: Array) -> Array:
                holds = start & row[FIXED] == row[VALUE]
                if layout.has_words:
                    holds &= pnp.bitwise_count(start & row[PARITY]) & 1 == int(is_odd)
                return holds

            offset = row[OFFSET] + (count * (row[PARITY] != 0) if is_odd else 0)
            matrix = gather(entries, offset + pnp.arange(count)).reshape(shape)
            matrix = matrix.conj().T if undo else matrix
            return multiplied(state, matrix, flips, is_group, row[VALUE])

        after_even = with_matrix(state, False)
        return with_matrix(after_even, True) if layout.has_words else after_even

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
