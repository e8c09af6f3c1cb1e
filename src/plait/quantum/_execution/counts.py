"""The dictionary that `counts` gives, in a form that can pass through `jit` and `vmap`."""

from __future__ import annotations

from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import ConcretizationError
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_floating

_LARGEST_TRACED_LISTING = 64


def _is_concrete(value: Any) -> bool:
    return isinstance(value, np.ndarray) or (
        isinstance(value, Array) and value.contents is not None
    )


def _decimals(values: np.ndarray) -> int:
    """Ten, after the zeros that all of `values` start with."""
    largest = np.abs(values).max(initial=0)
    return 10 + (int(-np.log10(largest)) if 1e-280 < largest < 1 else 0)


class Counts(dict):
    """`tally[k]` shots gave `outcomes[k]` or, without `outcomes`, `k`.

    With a `width`, outcomes are shown as strings of so many bits. Which keys occur depends on the
    values, so the dictionary is filled once those are known; until then it answers look-ups.
    After `vmap` or broadcasting, each count is an array.
    """

    def __init__(self, outcomes: Any, tally: Any, width: int | None, all_outcomes: bool) -> None:
        self.outcomes, self.tally = outcomes, tally
        self.width, self.all_outcomes = width, all_outcomes
        self._is_filled = _is_concrete(tally) and (outcomes is None or _is_concrete(outcomes))
        if self._is_filled:
            self._fill(np.asarray(tally))
        elif all_outcomes and outcomes is None and isinstance(tally, Array):
            self._is_filled = tally.shape[-1] <= _LARGEST_TRACED_LISTING
            for k in range(tally.shape[-1] * self._is_filled):
                self[self._key(k)] = tally[..., k]

    def _key(self, outcome: Any) -> Any:
        return outcome if self.width is None else format(outcome, f"0{self.width}b")

    def _fill(self, tally: np.ndarray) -> None:
        given = np.arange(tally.shape[-1]) if self.outcomes is None else np.asarray(self.outcomes)
        if is_floating(given.dtype):  # Equal eigenvalues can differ by rounding.
            given = given.round(_decimals(given)) + 0.0
        distinct, places = np.unique(np.broadcast_to(given, tally.shape), return_inverse=True)
        totals = np.zeros((*tally.shape[:-1], len(distinct)), tally.dtype)
        np.add.at(totals, (*np.indices(tally.shape)[:-1], places.reshape(tally.shape)), tally)
        is_listed = totals.any(tuple(range(tally.ndim - 1))) | self.all_outcomes
        columns = np.moveaxis(totals[..., is_listed], -1, 0)
        keys = map(self._key, distinct[is_listed].tolist())
        self.update(zip(keys, columns if tally.ndim > 1 else columns.tolist(), strict=True))

    def __missing__(self, key: Any) -> Any:
        if self._is_filled:
            raise KeyError(key)
        outcome = key if self.width is None else int(key, 2)
        if self.outcomes is None:
            return self.tally[..., outcome]
        tolerance = 1e-9 * pnp.minimum(pnp.abs(self.outcomes).max(), 1)
        return (self.tally * (abs(self.outcomes - outcome) <= tolerance)).sum(-1)

    def get(self, key: Any, default: Any = None) -> Any:
        return super().get(key, default) if self._is_filled else self[key]

    def _require_filled(self) -> None:
        if not self._is_filled:
            raise ConcretizationError(
                "the keys of counts are not known while it is traced.",
                "Look up single outcomes, use probs, or return the counts from jit first.",
            )

    def __reduce__(self) -> Any:
        return Counts, (self.outcomes, self.tally, self.width, self.all_outcomes)


def _guarded(name: str) -> Any:
    def method(self: Counts, *args: Any) -> Any:
        self._require_filled()
        return getattr(dict, name)(self, *args)

    return method


for _name in ("keys", "values", "items", "__iter__", "__len__", "__contains__"):
    setattr(Counts, _name, _guarded(_name))

pytrees.register(
    Counts,
    lambda counts: ((counts.outcomes, counts.tally), (counts.width, counts.all_outcomes)),
    lambda options, arrays: Counts(*arrays, *options),  # type: ignore[call-arg]
)
