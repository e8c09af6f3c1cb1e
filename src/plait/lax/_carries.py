"""The state of a user's loop: which dtypes it settles on, and which of its sizes change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from plait.api.signatures import arrays_of, require_structure
from plait.engine.base.dtypes import promote
from plait.engine.base.errors import DTypeError, IndexingError, PlaitError, ShapeError
from plait.engine.base.state import state
from plait.engine.control.loops.staging import StagedLoop, outer_dim, with_holders
from plait.engine.control.region import SizedAxis
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.core.sizes import Cast
from plait.engine.ir import BOOL, Dim, Size
from plait.engine.primitives.conversions import converted

Axis = tuple[int, int]  # Of a leaf of the carry.
_MOST_GUESSES = 4


class _Promoted(Exception):
    """A carry that started as a Python number has met its dtype, so the body is traced again."""


class _Resized(Exception):
    """The body may change the size of more axes, so it is traced again with run-time sizes."""


def _uses_narrower(dtype: Any) -> bool:
    """Whether the body so far could have rounded a weak value of `dtype` to fewer bits."""
    types = {var.type.dtype for var in (*state.trace.definitions, *state.trace.inputs)}
    return any(
        other != BOOL
        and promote((other, False), (dtype, True))[0] != promote((other, False), (dtype, False))[0]
        for other in types
    )


def _equal_sizes(dim: Dim) -> set[Dim]:
    """`dim`, and the sizes that the body so far has checked to be equal to it."""
    equal: dict[Dim, list[Dim]] = defaultdict(list)
    for equation in state.trace.equations:
        if isinstance(equation.operation, Cast):
            for a, b in zip(equation.operands[0].type.shape, equation.operation.shape, strict=True):
                equal[a].append(b)
                equal[b].append(a)
    found, pending = set(), [dim]
    while pending:
        found.add(size := pending.pop())
        pending += equal.pop(size, ())
    return found


def _keeps_size(old: Dim, new: Dim) -> bool:
    if old == new or Size not in (type(old), type(new)):
        return old == new
    return old in _equal_sizes(new) or outer_dim(state.trace, new) == old


class Carry:
    """The state of a loop, and the checks that its body keeps that state's form.

    The loop's own carries are a holder of the size of each `free` axis, and then the `values`.
    """

    def __init__(self, initial: Any, name: str) -> None:
        self.values, self.treedef = arrays_of(initial, "the initial carry")
        self.name = name
        self.free: set[Axis] = set()
        self._changes: dict[Axis, Dim] = {}  # The next sizes that differ, in the latest trace.
        self._surely_resizes = self._checks_sizes = False

    def initial(self, first: int = 0) -> tuple[list[Array], list[SizedAxis]]:
        """The loop's carries and their axes that change, if it has `first` others before them."""
        free: list[list[int]] = [[] for _ in self.values]
        for k, axis in sorted(self.free):
            free[k].append(axis)
        return with_holders(self.values, free, first)

    def split(self, carries: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """The holders among the loop's carries, and the values."""
        return list(carries[: len(self.free)]), list(carries[len(self.free) :])

    def stage(self, attempt: Callable[[], StagedLoop]) -> StagedLoop:
        """The loop that `attempt` gives, once the dtypes and the free axes have settled."""
        try:
            return self._settle(attempt)
        except PlaitError as error:
            if self.free and not self._surely_resizes:
                # The body needs a static size, and may well keep it.
                self.free, self._checks_sizes = set(), True
                return self._settle(attempt)
            if isinstance(error, ShapeError | IndexingError) and self._guess_free_axes(attempt):
                return self._settle(attempt)
            if self.free:
                error.add_note(f"{self._free_leaves()} changes its size from step to step.")
            raise

    def _free_leaves(self) -> str:
        names = pytrees.leaf_names(self.treedef, f"{self.name}'s carry")
        return " and ".join(dict.fromkeys(names[k] for k, _ in sorted(self.free)))

    def _settle(self, attempt: Callable[[], StagedLoop]) -> StagedLoop:
        while True:
            try:
                return attempt()
            except _Promoted:
                pairs = zip(self.values, self.settled, strict=True)
                self.values = [
                    converted(x, dtype).with_weak_type(weak) for x, (dtype, weak) in pairs
                ]
            except _Resized:
                self.free |= self._changes.keys()

    def _guess_free_axes(self, attempt: Callable[[], StagedLoop]) -> bool:
        """Whether a body that fails on the initial sizes works on a carry that changes its size.

        One branch of a `cond` may append to it, or read the last element unless there is none.
        Such a carry tends to start short, so the shortest axes are tried first.
        """
        by_extent: dict[int, set[Axis]] = defaultdict(set)
        for k, x in enumerate(self.values):
            for axis, dim in enumerate(x.type.shape):
                if isinstance(dim, int) and (k, axis) not in self.free:
                    by_extent[dim].add((k, axis))
        known = guess = self.free
        for extent in sorted(by_extent)[:_MOST_GUESSES]:
            self.free = guess | by_extent[extent]
            try:
                self._settle(attempt)
            except (ShapeError, IndexingError):
                guess |= by_extent[extent]
            except PlaitError:
                continue  # One of these axes must stay static.
            else:
                # A static next size comes from a mistake, such as a sum of unequal arrays.
                found = {axis for axis, dim in self._changes.items() if isinstance(dim, Size)}
                self.free = known | found
                return self.free != known
        self.free = known
        return False

    def check(self, returned: Any, current: Sequence[Array]) -> list[Array]:
        """The next values, from what the body has `returned` for the `current` ones."""
        following, treedef = arrays_of(returned, "the carry")
        require_structure(
            treedef, self.treedef, f"the carry that {self.name}'s body returns", "the initial one"
        )
        settled, again = [], False
        for k, (old, new) in enumerate(zip(current, following, strict=True)):
            dtype, weak = promote((old.dtype, old.weak_type), (new.dtype, new.weak_type))
            fits = all(x.weak_type or x.dtype == dtype for x in (old, new))
            if old.ndim != new.ndim or not fits:
                raise (ShapeError if fits else DTypeError)(
                    f"{pytrees.leaf_names(treedef, 'carry')[k]} enters {self.name}'s body as "
                    f"{old.type}, but leaves it as {new.type}.",
                    "A carry keeps its dtype and its number of axes: start from a value of the "
                    "final type.",
                )
            settled.append((dtype, weak))
            again |= dtype != old.dtype or (weak != old.weak_type and _uses_narrower(dtype))
        self.settled = settled
        self.unchanged = [x is y for x, y in zip(current, following, strict=True)]
        if again:
            raise _Promoted
        if not self._checks_sizes:
            self._compare_sizes(current, following)
        return [converted(x, dtype) for x, (dtype, _) in zip(following, settled, strict=True)]

    def _compare_sizes(self, current: Sequence[Array], following: Sequence[Array]) -> None:
        self._changes = {}
        for k, (x, y) in enumerate(zip(current, following, strict=True)):
            for axis, (old, new) in enumerate(zip(x.type.shape, y.type.shape, strict=True)):
                if not _keeps_size(old, new):
                    self._changes[k, axis] = new
                    self._surely_resizes |= isinstance(new - old, int)
        if not self._changes.keys() <= self.free:
            raise _Resized

    def final(self, carries: Sequence[Array]) -> Any:
        """What the body only passes on stays itself, so under `vmap` the examples share it."""
        triples = zip(self.values, self.split(carries)[1], self.unchanged, strict=True)
        return self.rebuild([first if is_same else last for first, last, is_same in triples])

    def rebuild(self, values: Sequence[Array]) -> Any:
        weak = [weak for _, weak in self.settled]
        return self.treedef.unflatten(
            x.with_weak_type(w) for x, w in zip(values, weak, strict=True)
        )
