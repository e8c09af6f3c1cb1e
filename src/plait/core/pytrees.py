"""Pytrees, through optree, in a namespace of plait's own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import optree

from plait.core.array import Array, as_array

NAMESPACE = "plait"
TreeDef = optree.PyTreeSpec


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], TreeDef]:
    return optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)


def flatten_arrays(tree: Any) -> tuple[list[Array], TreeDef]:
    leaves, treedef = flatten(tree)
    return [as_array(leaf) for leaf in leaves], treedef


def map_leaves(function: Callable[..., Any], tree: Any, *rest: Any) -> Any:
    return optree.tree_map(function, tree, *rest, namespace=NAMESPACE)


def leaf_names(treedef: TreeDef, root: str) -> list[str]:
    """Expressions such as `carry[0]['mean']`, for error messages."""
    return [accessor.codify(root) for accessor in treedef.accessors()]


def describe(treedef: TreeDef) -> str:
    return str(treedef).removeprefix("PyTreeSpec(").removesuffix(")").split(", namespace=")[0]


def broadcast_prefix(
    prefix: Any, treedef: TreeDef, is_entry: Callable[[Any], bool] = lambda _: False
) -> list[Any]:
    """One entry of `prefix` for each leaf of `treedef`. `None` is a leaf of `prefix`."""
    entries, outline = flatten(prefix, lambda entry: entry is None or is_entry(entry))
    subtrees = outline.flatten_up_to(treedef.unflatten([0] * treedef.num_leaves))
    return [e for e, tree in zip(entries, subtrees, strict=True) for _ in flatten(tree)[0]]


def register(
    kind: type,
    to_children: Callable[[Any], Any],
    from_children: Callable[[Any, Iterable[Any]], Any],
) -> None:
    """Make `kind` a node. `to_children(node)` gives children and hashable data for the way back."""
    optree.register_pytree_node(kind, to_children, from_children, namespace=NAMESPACE)


class Partial:
    """`functools.partial` as a pytree: the arguments are children and the function is static."""

    def __init__(self, func: Callable[..., Any], /, *args: Any, **keywords: Any) -> None:
        self.func, self.args, self.keywords = func, args, keywords

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.func(*self.args, *args, **self.keywords | keywords)

    def __repr__(self) -> str:
        return f"Partial({self.func!r}, *{self.args!r}, **{self.keywords!r})"


register(
    Partial,
    lambda partial: ((partial.args, partial.keywords), partial.func),
    lambda func, children: Partial(func, *children[0], **children[1]),  # type: ignore[index]
)
