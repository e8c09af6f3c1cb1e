"""Pytrees, through optree, in a namespace of plait's own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import optree

from plait.engine.core.array import Array, as_array
from plait.engine.ir.caching import overlooked

NAMESPACE = "plait"
TreeDef = optree.PyTreeSpec
_SORTED = frozenset({dict, defaultdict})


def _is_sorted(keys: list[Any]) -> bool:
    try:
        return keys == sorted(keys)
    except TypeError:  # optree has an order for keys of mixed types.
        return False


def _in_order_of_keys(node: TreeDef) -> TreeDef:
    if node.type not in _SORTED:
        return node
    example: Any = node.unflatten([0] * node.num_children)
    example.clear()
    example.update(dict.fromkeys(node.entries(), 0))
    return optree.tree_structure(example, namespace=NAMESPACE)


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], TreeDef]:
    """The leaves and the structure, which rebuilds each dict with its keys sorted.

    optree would restore a dict's own order, but leaves that out when it compares structures. So a
    cached structure would bring the order of an earlier call.
    """
    needs_sorting = False

    def visit(node: Any) -> bool:
        nonlocal needs_sorting
        if type(node) in _SORTED and not _is_sorted(list(node)):
            needs_sorting = True
        return is_leaf is not None and is_leaf(node)

    leaves, treedef = optree.tree_flatten(tree, visit, namespace=NAMESPACE)
    return leaves, treedef.transform(_in_order_of_keys) if needs_sorting else treedef


def overlooked_in(treedef: TreeDef) -> Any:
    """For a cache's key: equal structures can hold keys and static data such as 2 and 2.0."""
    found: list[Any] = []
    treedef.walk([None] * treedef.num_leaves, lambda kind, data, children: found.append(data))
    return overlooked(found)


def flatten_arrays(tree: Any) -> tuple[list[Array], TreeDef]:
    leaves, treedef = flatten(tree)
    return [as_array(leaf) for leaf in leaves], treedef


def map_leaves(function: Callable[..., Any], tree: Any, *rest: Any) -> Any:
    leaves, treedef = flatten(tree)
    return treedef.unflatten(list(map(function, leaves, *map(treedef.flatten_up_to, rest))))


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
