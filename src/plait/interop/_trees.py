"""Arguments and results whose nodes are registered with plait, with JAX, or with both."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax

from plait.engine.core import pytrees
from plait.engine.core.array import is_array_like
from plait.engine.ir.caching import exact_key, overlooked

SIGNATURES_KEPT = 256


def _is_traceable(leaf: Any) -> bool:
    if isinstance(leaf, jax.Array):
        return True
    return is_array_like(leaf) and getattr(leaf, "dtype", None) != jax.dtypes.float0


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


class Static:
    """A value that is part of a cache's key: by equality if it can be hashed, else by identity."""

    def __init__(self, value: Any) -> None:
        self.value = value
        try:
            self._key: Any = (hash(key := exact_key(value)), key)
        except TypeError:
            self._key = id(value)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key


class _Key(NamedTuple):
    """One of JAX's typed random keys, which crosses as its words."""

    generator: Any


class Outline(NamedTuple):
    """A tree without its arrays. A slot is `None` for an array, and says what any other leaf is."""

    treedef: Any
    slots: tuple[Outline | Static | _Key | None, ...]
    node_data: Any  # What the equality of `treedef` overlooks.

    def filled(self, arrays: Iterable[Any], typed_keys: bool = False) -> Any:
        """The tree around `arrays`. Only JAX's own arrays can become `typed_keys` again."""
        rest = iter(arrays)
        return self.treedef.unflatten([_leaf(slot, rest, typed_keys) for slot in self.slots])

    def for_plait(self, arrays: Iterable[Any]) -> Any:
        """The tree, with a `JaxTree` for each part that only JAX can take apart."""
        rest = iter(arrays)
        return self.treedef.unflatten(
            JaxTree(slot, [next(rest) for _ in range(slot.array_count)])
            if isinstance(slot, Outline)
            else _leaf(slot, rest, typed_keys=False)
            for slot in self.slots
        )

    @property
    def array_count(self) -> int:
        return sum(
            slot.array_count if isinstance(slot, Outline) else not isinstance(slot, Static)
            for slot in self.slots
        )


def _leaf(slot: Any, rest: Iterator[Any], typed_keys: bool) -> Any:
    if isinstance(slot, Outline):
        return slot.filled(rest, typed_keys)
    if isinstance(slot, Static):
        return slot.value
    if slot is not None and typed_keys:
        return jax.random.wrap_key_data(next(rest), impl=slot.generator)
    return next(rest)


class JaxTree:
    """A pytree of JAX's, such as a pullback, as one of plait's. JAX runs a call of it."""

    def __init__(self, outline: Outline, arrays: Iterable[Any]) -> None:
        self._outline, self._arrays = outline, list(arrays)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from plait.interop._inward import imported

        return imported(self, None)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._outline.filled(self._arrays), name)

    def __repr__(self) -> str:
        return f"JaxTree({self._outline.treedef.node_data()[0].__name__}, {self._arrays!r})"


pytrees.register(JaxTree, lambda tree: (tree._arrays, tree._outline), JaxTree)


def _is_jax_tree(node: Any) -> bool:
    return isinstance(node, JaxTree)


def _overlooked_in(treedef: Any) -> Any:
    if isinstance(treedef, pytrees.TreeDef):
        return pytrees.overlooked_in(treedef)
    return overlooked(treedef.node_data()), *map(_overlooked_in, treedef.children())


def take_apart(tree: Any) -> tuple[list[Any], Outline]:
    """The arrays and numbers in `tree`, and what is left."""
    arrays: list[Any] = []

    def outline_of(leaves: list[Any], treedef: Any) -> Outline:
        return Outline(treedef, tuple(map(slot_for, leaves)), _overlooked_in(treedef))

    def slot_for(leaf: Any) -> Any:
        if isinstance(leaf, JaxTree):
            arrays.extend(leaf._arrays)
            return leaf._outline
        if isinstance(leaf, Static):
            return leaf
        if _is_key(leaf):
            arrays.append(jax.random.key_data(leaf))
            return _Key(jax.random.key_impl(leaf))
        if _is_traceable(leaf):
            arrays.append(leaf)
            return None
        for leaves, treedef in (jax.tree.flatten(leaf), pytrees.flatten(leaf, _is_jax_tree)):
            if len(leaves) != 1 or leaves[0] is not leaf:
                return outline_of(leaves, treedef)
        return Static(leaf)

    return arrays, outline_of(*pytrees.flatten(tree, _is_jax_tree))
