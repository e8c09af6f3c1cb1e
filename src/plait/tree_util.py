"""Pytrees, as in `jax.tree_util`: nested containers whose leaves are arrays.

Tuples, lists, named tuples, deques, dicts (in the order of their sorted keys), `None` (which has
no leaves) and registered classes are nodes. Everything else is a leaf. A dict is rebuilt with its
keys sorted; an `OrderedDict` keeps its order.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import optree

from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core import pytrees
from plait.engine.core.pytrees import Partial

__all__ = [
    "DictKey",
    "FlattenedIndexKey",
    "GetAttrKey",
    "KeyPath",
    "Partial",
    "PyTreeDef",
    "SequenceKey",
    "all_leaves",
    "is_tree_node",
    "keystr",
    "register_dataclass",
    "register_pytree_node",
    "register_pytree_node_class",
    "register_pytree_with_keys",
    "register_pytree_with_keys_class",
    "register_static",
    "tree_all",
    "tree_broadcast",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_map",
    "tree_map_with_path",
    "tree_reduce",
    "tree_reduce_associative",
    "tree_structure",
    "tree_transpose",
    "tree_unflatten",
    "treedef_children",
    "treedef_is_leaf",
    "treedef_tuple",
]
__getattr__ = lazy_attributes(__name__)

PyTreeDef = optree.PyTreeSpec
KeyPath = tuple[Any, ...]
_IsLeaf = Callable[..., bool] | None
_Class = TypeVar("_Class", bound=type)
_UNSET: Any = object()


def tree_flatten(tree: Any, is_leaf: _IsLeaf = None) -> tuple[list[Any], PyTreeDef]:
    """The leaves and the structure of `tree`. A subtree for which `is_leaf` holds stays whole."""
    return pytrees.flatten(tree, is_leaf)


def tree_unflatten(treedef: PyTreeDef, leaves: Iterable[Any]) -> Any:
    """The tree with this structure and these leaves."""
    leaves = list(leaves)
    if len(leaves) != treedef.num_leaves:
        raise ShapeError(
            f"{pytrees.describe(treedef)} has {treedef.num_leaves} leaves, not {len(leaves)}."
        )
    return treedef.unflatten(leaves)


def tree_leaves(tree: Any, is_leaf: _IsLeaf = None) -> list[Any]:
    """The leaves of `tree`, from left to right."""
    return tree_flatten(tree, is_leaf)[0]


def tree_structure(tree: Any, is_leaf: _IsLeaf = None) -> PyTreeDef:
    """The structure of `tree`, which is hashable."""
    return tree_flatten(tree, is_leaf)[1]


def _subtrees(treedef: PyTreeDef, tree: Any) -> list[Any]:
    """What `tree` has in the places where `treedef` has its leaves."""
    try:
        return treedef.flatten_up_to(tree)
    except ValueError:
        raise ShapeError(
            f"the tree {pytrees.describe(tree_structure(tree))} does not extend the structure "
            f"{pytrees.describe(treedef)}.",
            "They must be built from the same tuples, lists, dicts and classes. To make None a "
            "leaf, pass is_leaf=lambda x: x is None.",
        ) from None


def tree_map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: _IsLeaf = None) -> Any:
    """`tree` with `f(leaf, *others)` for each leaf, and `others` from the same place in `rest`.

    Example:
        >>> plait.tree.map(lambda a, b: a + b, {"w": (1, 2)}, {"w": (10, 20)})
        {'w': (11, 22)}
    """
    leaves, treedef = tree_flatten(tree, is_leaf)
    columns = [_subtrees(treedef, other) for other in rest]
    return treedef.unflatten([f(*row) for row in zip(leaves, *columns, strict=True)])


def tree_all(tree: Any, *, is_leaf: _IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return all(tree_leaves(tree, is_leaf))


def _no_leaves(option: str) -> ArgumentError:
    return ArgumentError("cannot reduce a tree without leaves.", f"Pass {option}.")


def tree_reduce(
    function: Callable[[Any, Any], Any],
    tree: Any,
    initializer: Any = _UNSET,
    is_leaf: _IsLeaf = None,
) -> Any:
    """Combine the leaves from left to right."""
    values = ([] if initializer is _UNSET else [initializer]) + tree_leaves(tree, is_leaf)
    if not values:
        raise _no_leaves("initializer")
    return functools.reduce(function, values)


def tree_reduce_associative(
    operation: Callable[[Any, Any], Any],
    tree: Any,
    *,
    identity: Any = _UNSET,
    is_leaf: _IsLeaf = None,
) -> Any:
    """Combine the leaves in pairs, then the pairs, and so on. No leaves give `identity`."""
    values = tree_leaves(tree, is_leaf) or [identity]
    if values[0] is _UNSET:
        raise _no_leaves("identity")
    while len(values) > 1:
        odd_one = values[len(values) // 2 * 2 :]
        values = [*map(operation, values[::2], values[1::2]), *odd_one]
    return values[0]


def tree_broadcast(prefix_tree: Any, full_tree: Any, is_leaf: _IsLeaf = None) -> Any:
    """`full_tree`, with each leaf replaced by the leaf of `prefix_tree` that stands above it."""

    def fill(value: Any, subtree: Any) -> Any:
        return tree_map(lambda _: value, subtree, is_leaf=is_leaf)

    return tree_map(fill, prefix_tree, full_tree, is_leaf=is_leaf)


def tree_transpose(
    outer_treedef: PyTreeDef, inner_treedef: PyTreeDef | None, pytree_to_transpose: Any
) -> Any:
    """Turn an outer tree of inner trees inside out. `None` infers the inner structure.

    Example:
        >>> rows = [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
        >>> plait.tree.transpose(plait.tree.structure([0, 0]), None, rows)
        {'a': [1, 3], 'b': [2, 4]}
    """
    inner_trees = _subtrees(outer_treedef, pytree_to_transpose)
    if inner_treedef is None:
        if not inner_trees:
            raise ArgumentError("there is no inner tree to infer from.", "Pass inner_treedef.")
        inner_treedef = tree_structure(inner_trees[0])
    rows = [_subtrees(inner_treedef, inner) for inner in inner_trees]
    return inner_treedef.unflatten(
        [outer_treedef.unflatten([row[k] for row in rows]) for k in range(inner_treedef.num_leaves)]
    )


def treedef_children(treedef: PyTreeDef) -> list[PyTreeDef]:
    """The structures directly below the root."""
    return treedef.children()


def treedef_is_leaf(treedef: PyTreeDef) -> bool:
    """Whether the root has nothing below it: it is a leaf, `None` or an empty container."""
    return treedef.num_nodes == 1


def treedef_tuple(treedefs: Iterable[PyTreeDef]) -> PyTreeDef:
    """The structure of a tuple of trees with these structures."""
    return optree.treespec_tuple(treedefs, namespace=pytrees.NAMESPACE)


def all_leaves(iterable: Iterable[Any], is_leaf: _IsLeaf = None) -> bool:
    """Whether no item is a container."""
    return optree.all_leaves(iterable, is_leaf, namespace=pytrees.NAMESPACE)


def is_tree_node(typ: type) -> bool:
    """Whether instances of `typ` are containers."""
    return optree.register_pytree_node.get(typ, namespace=pytrees.NAMESPACE) is not None  # type: ignore[attr-defined]


# Paths


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """A position in a list or tuple."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclasses.dataclass(frozen=True)
class DictKey:
    """A key of a dict."""

    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """A field of a named tuple or dataclass."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"


@dataclasses.dataclass(frozen=True)
class FlattenedIndexKey:
    """A position among the children of a class that was registered without keys."""

    key: int

    def __str__(self) -> str:
        return f"[<flat index {self.key}>]"


class _KeyedEntry(optree.PyTreeEntry):
    """A step whose key the node chose. Error messages name leaves through `codify`."""

    def codify(self, node: str = "") -> str:
        return f"{node}{self.entry}"


def _key_of(step: optree.PyTreeEntry) -> Any:
    if isinstance(step, _KeyedEntry):
        return step.entry
    if step.kind == optree.PyTreeKind.CUSTOM:
        return FlattenedIndexKey(step.entry)
    if isinstance(step, optree.NamedTupleEntry):
        return GetAttrKey(step.field)
    return (DictKey if isinstance(step, optree.MappingEntry) else SequenceKey)(step.entry)


def keystr(keys: KeyPath, *, simple: bool = False, separator: str = "") -> str:
    """A path as text, such as `['layers'][0].bias`; with `simple`, just its names and numbers."""

    def text(key: Any) -> str:
        is_standard = isinstance(key, SequenceKey | DictKey | GetAttrKey | FlattenedIndexKey)
        return str(*vars(key).values()) if simple and is_standard else str(key)

    return separator.join(map(text, keys))


def tree_flatten_with_path(
    tree: Any, is_leaf: _IsLeaf = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[KeyPath, Any]], PyTreeDef]:
    """As `tree_flatten`, with a pair (path, leaf) for each leaf."""
    pairs = []

    def visit(path: KeyPath, node: Any) -> PyTreeDef:
        stays_whole = is_leaf and (is_leaf(path, node) if is_leaf_takes_path else is_leaf(node))
        children, outline = tree_flatten(node, lambda x: bool(stays_whole) or x is not node)
        if outline.is_leaf():
            pairs.append((path, node))
            return outline
        steps = zip(outline.accessors(), children, strict=True)
        below = iter([visit((*path, _key_of(step)), child) for (step,), child in steps])
        return outline.transform(None, lambda _: next(below))

    return pairs, visit((), tree)


def tree_leaves_with_path(
    tree: Any, is_leaf: _IsLeaf = None, is_leaf_takes_path: bool = False
) -> list[tuple[KeyPath, Any]]:
    """A pair (path, leaf) for each leaf."""
    return tree_flatten_with_path(tree, is_leaf, is_leaf_takes_path)[0]


def tree_map_with_path(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: _IsLeaf = None,
    is_leaf_takes_path: bool = False,
) -> Any:
    """As `tree_map`, for `f(path, leaf, *others)`."""
    pairs, treedef = tree_flatten_with_path(tree, is_leaf, is_leaf_takes_path)
    columns = [_subtrees(treedef, other) for other in rest]
    return treedef.unflatten([f(*pair, *row) for pair, *row in zip(pairs, *columns, strict=True)])


# Registration


def _register(nodetype: Any, flatten: Any, unflatten: Any, entry: type[optree.PyTreeEntry]) -> None:
    try:
        optree.register_pytree_node(
            nodetype, flatten, unflatten, path_entry_type=entry, namespace=pytrees.NAMESPACE
        )
    except ValueError:
        raise ArgumentError(f"{nodetype.__name__} is already registered as a pytree.") from None


def register_pytree_node(
    nodetype: type,
    flatten_func: Callable[[Any], Any],
    unflatten_func: Callable[[Any, Any], Any],
    flatten_with_keys_func: Callable[[Any], Any] | None = None,
) -> None:
    """Make instances of `nodetype` containers.

    `flatten_func(node)` returns `(children, static)`, and `unflatten_func(static, children)` the
    node. `static` must be hashable; a new value of it makes `jit` compile again.
    """
    if flatten_with_keys_func is None:
        _register(nodetype, flatten_func, unflatten_func, optree.FlattenedEntry)
    else:
        register_pytree_with_keys(nodetype, flatten_with_keys_func, unflatten_func)


def register_pytree_with_keys(
    nodetype: type,
    flatten_with_keys: Callable[[Any], Any],
    unflatten_func: Callable[[Any, Any], Any],
    flatten_func: Callable[[Any], Any] | None = None,
) -> None:
    """As `register_pytree_node`, with each child given as a pair (key, child).

    `flatten_func` would give the same children without their keys, so it is not needed.
    """

    def flatten(node: Any) -> Any:
        pairs, static = flatten_with_keys(node)
        pairs = list(pairs)
        return [child for _, child in pairs], static, [key for key, _ in pairs]

    _register(nodetype, flatten, unflatten_func, _KeyedEntry)


def register_pytree_node_class(cls: _Class) -> _Class:
    """Register a class that has a method `tree_flatten` and a class method `tree_unflatten`."""
    register_pytree_node(cls, cls.tree_flatten, cls.tree_unflatten)  # type: ignore[attr-defined]
    return cls


def register_pytree_with_keys_class(cls: _Class) -> _Class:
    """Register a class that has `tree_flatten_with_keys` and the class method `tree_unflatten`."""
    register_pytree_with_keys(cls, cls.tree_flatten_with_keys, cls.tree_unflatten)  # type: ignore[attr-defined]
    return cls


def register_static(cls: _Class) -> _Class:
    """Make instances of a hashable class trees without leaves, so `jit` treats them as static."""
    register_pytree_node(cls, lambda node: ((), node), lambda node, _: node)
    return cls


def register_dataclass(
    nodetype: _Class,
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
    drop_fields: Sequence[str] = (),
) -> _Class:
    """Register a class that can be rebuilt from its fields, passed to it by keyword.

    `data_fields` are children and `meta_fields` are static. Without the two lists, the fields of a
    dataclass that have `metadata={"static": True}` are static and the others are children.
    """
    is_dataclass = dataclasses.is_dataclass(nodetype)
    declared = dataclasses.fields(nodetype) if is_dataclass else ()  # type: ignore[arg-type]
    fields = [field for field in declared if field.init and field.name not in drop_fields]
    if data_fields is None and meta_fields is None and is_dataclass:
        meta_fields = [field.name for field in fields if field.metadata.get("static")]
        data_fields = [field.name for field in fields if field.name not in meta_fields]
    if data_fields is None or meta_fields is None:
        raise ArgumentError(
            "register_dataclass needs both data_fields and meta_fields, or a dataclass and neither."
        )
    data, meta = tuple(data_fields), tuple(meta_fields)
    if is_dataclass and sorted(data + meta) != sorted(names := [field.name for field in fields]):
        raise ArgumentError(
            f"data_fields and meta_fields must name each of {names} once, not {list(data + meta)}."
        )
    keys = tuple(map(GetAttrKey, data))

    def flatten(node: Any) -> Any:
        static = tuple([getattr(node, name) for name in meta])
        return [getattr(node, name) for name in data], static, keys

    def unflatten(static: Any, children: Any) -> Any:
        return nodetype(**dict(zip(data + meta, (*children, *static), strict=True)))

    _register(nodetype, flatten, unflatten, _KeyedEntry)
    return nodetype
