"""The primitives at which a field can switch from one smooth piece to another.

Each element of such an operation is a switch. Its mode is a whole number that says which piece is
in force. Its level is a continuous function that passes a threshold when the mode changes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_integer
from plait.engine.primitives.arithmetic import (
    Absolute,
    Ceil,
    CopySign,
    Floor,
    FloorDivide,
    Maximum,
    Minimum,
    Remainder,
    Rint,
    Sign,
    Trunc,
    maximum,
    minimum,
)
from plait.engine.primitives.conversions import Bitcast, Convert
from plait.engine.primitives.elementary import Arctan2
from plait.engine.primitives.logic import Less, LessEqual
from plait.engine.primitives.ordering.ranks import Neighbours, PartitionOrder, TopPositions
from plait.engine.primitives.ordering.sorting import SearchSorted, Sort
from plait.engine.primitives.reductions import Reduce

ORDERINGS = (Sort, Neighbours, PartitionOrder, TopPositions)


class Switch(NamedTuple):
    """`in_modes` gives the operation's result in other modes, if those can be imposed.

    The thresholds of a ladder's levels are the whole numbers. Any other has one threshold, at 0.
    """

    modes: Array
    levels: Array
    in_modes: Callable[[Array], Array] | None = None
    is_ladder: bool = False


def is_extremum(operation: Any) -> bool:
    fold = operation.combine if isinstance(operation, Reduce) else operation
    return fold in (maximum, minimum)


def can_switch(operation: Any, operand_kinds: str) -> bool:
    """Whether `switch_of` takes this operation, on operands of these kinds of dtype."""
    if operand_kinds[:1] != "f":
        return False
    if isinstance(operation, Convert | Bitcast):
        return is_integer(operation.dtype)
    if isinstance(operation, Reduce):
        return is_extremum(operation)
    return switch_of.dispatch(type(operation)) is not switch_of.dispatch(object)


def is_continuous(operation: Any, operand_count: int) -> bool:
    """Whether a switch of this operation leaves a kink in its result, and no jump."""
    only_sorts = isinstance(operation, Sort) and operand_count == 1
    return only_sorts or is_extremum(operation) or isinstance(operation, Absolute | Neighbours)


@singledispatch
def switch_of(operation: Any, *operands: Array) -> Switch:
    raise NotImplementedError(operation.name)


@switch_of.register(Less)
@switch_of.register(LessEqual)
def _comparison(operation: Any, x: Array, y: Array) -> Switch:
    return Switch(operation(x, y), x - y, lambda holds: holds)


@switch_of.register(Maximum)
@switch_of.register(Minimum)
def _extremum(operation: Any, x: Array, y: Array) -> Switch:
    is_second = x < y if operation == maximum else y < x
    return Switch(is_second, x - y, lambda second: pnp.where(second, y, x))


@switch_of.register
def _absolute(operation: Absolute, x: Array) -> Switch:
    return Switch(x < 0, x, lambda is_negative: pnp.where(is_negative, -x, x))


@switch_of.register
def _sign(operation: Sign, x: Array) -> Switch:
    return Switch(operation(x), x, lambda sign: sign)


@switch_of.register
def _copy_sign(operation: CopySign, x: Array, y: Array) -> Switch:
    x, y = pnp.broadcast_arrays(x, y)
    return Switch(pnp.signbit(y), y, lambda is_negative: pnp.where(is_negative, -abs(x), abs(x)))


@switch_of.register
def _sign_bit(operation: Bitcast, x: Array) -> Switch:
    return Switch(pnp.signbit(x), x, lambda bit: operation(pnp.where(bit, -abs(x), abs(x))))


@switch_of.register
def _branch_cut(operation: Arctan2, y: Array, x: Array) -> Switch:
    y, x = pnp.broadcast_arrays(y, x)

    def angle(is_below: Array) -> Array:
        turns = pnp.signbit(y).astype(y.dtype) - is_below
        return operation(y, x) + pnp.where(x < 0, 2 * math.pi * turns, 0)

    return Switch(pnp.signbit(y), y, angle)


@switch_of.register(Floor)
@switch_of.register(Ceil)
@switch_of.register(Trunc)
@switch_of.register(Rint)
@switch_of.register(Convert)
def _rounding(operation: Any, x: Array) -> Switch:
    levels = x + 0.5 if isinstance(operation, Rint) else x
    return Switch(operation(x), levels, lambda whole: whole, is_ladder=True)


@switch_of.register(FloorDivide)
@switch_of.register(Remainder)
def _division(operation: Any, x: Array, y: Array) -> Switch:
    def result(quotient: Array) -> Array:
        return x - quotient * y if isinstance(operation, Remainder) else quotient

    return Switch(x // y, x / y, result, is_ladder=True)


@switch_of.register
def _lookup(operation: SearchSorted, table: Array, queries: Array) -> Switch:
    """The level is the position in the table, with a fraction for the way between two entries."""
    places = operation(table, queries)
    padded = pnp.pad(table, 1, constant_values=(-math.inf, math.inf))
    below, above = padded[places], padded[places + 1]
    spacing = pnp.where(pnp.isfinite(above - below), above - below, 1)
    has_floor = pnp.isfinite(below)
    fractions = (queries - pnp.where(has_floor, below, above)) / spacing
    levels = (places + ~has_floor) + fractions.astype(float)
    return Switch(places, levels, lambda held: held, is_ladder=True)


@switch_of.register
def _contest(operation: Reduce, x: Array) -> Switch:
    """The mode is the winner's position, and the level its lead, signed by who comes first."""
    rank, sign = x.ndim - len(operation.over), 1 if operation.combine == maximum else -1
    rows = pnp.moveaxis(sign * x, operation.over, range(rank, x.ndim))
    rows = rows.reshape(*rows.shape[:rank], math.prod(rows.shape[rank:]))
    positions = pnp.arange(rows.shape[-1])

    def best(among: Any) -> tuple[Array, Array]:
        value = pnp.max(rows, -1, where=among, initial=-math.inf)
        is_best = among & (rows == value[..., None])
        return value, pnp.min(pnp.where(is_best, positions, rows.shape[-1]), -1, initial=2**52)

    first, winner = best(True)
    second, rival = best((positions != winner[..., None]) & (rows != first[..., None]))
    levels = pnp.where(winner < rival, first - second, second - first)
    return Switch(winner, levels, lambda held: sign * best(positions == held[..., None])[0])


def _ordering(operation: Any, keys: Array, *_: Array) -> Switch:
    """A switch for each pair of neighbours. The sum of the positions up to it tells its order."""
    order = pnp.argsort(keys, -1)
    gaps = pnp.diff(pnp.take_along_axis(keys, order, -1))
    return Switch(pnp.cumsum(order, -1)[..., :-1], pnp.where(pnp.diff(order) > 0, gaps, -gaps))


for _kind in ORDERINGS:
    switch_of.register(_kind, _ordering)
