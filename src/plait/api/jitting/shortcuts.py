"""A repeated call of a jitted function, with as little Python as possible before the native code.

Flattening a tree in general costs more than running a small function. But a call that repeats
only has to be recognised, so each signature gets a function that takes its tree apart in line.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optree

from plait.engine.core.array import Array
from plait.engine.core.pytrees import NAMESPACE, TreeDef
from plait.engine.ir import Atom, Program, Size
from plait.engine.ir.caching import exact_key, overlooked

Unpacker = Callable[[tuple[Any, ...], dict[str, Any]], list[Any] | None]
_SEQUENCES = (optree.PyTreeKind.TUPLE, optree.PyTreeKind.LIST, optree.PyTreeKind.NAMEDTUPLE)
_TEMPLATE = """
def unpack(args, kwargs):
    try:
        {}
    except (AttributeError, LookupError, TypeError):
        return None
"""


def detached(leaves: list[Any]) -> list[Any]:
    """Copies of NumPy's arrays, for code that calls Python, which might write to them meanwhile."""
    return [x.copy() if type(x) is np.ndarray else x for x in leaves]


class _Writer:
    """Keys, types and other values of the user's reach the code by name, never as text."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {f.__name__: f for f in (detached, exact_key, overlooked)}
        self.lines: list[str] = []
        self.leaves: list[str] = []

    def name(self, value: Any) -> str:
        self.names[name := f"known{len(self.names)}"] = value
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return None")

    def require_same_static(self, expression: str, value: Any) -> None:
        self.lines.append(f"data = {expression}")
        is_unchanged = f"data is {self.name(value)} and hash(data) == {hash(value)}"
        # Comparing hashes first keeps an array, which has none, from being compared at all.
        known = exact_key(value)
        is_equal = f"hash(key := exact_key(data)) == {hash(known)} and key == {self.name(known)}"
        self.require(f"({is_unchanged}) or ({is_equal})")

    def unpack(self, expression: str, example: Any) -> None:
        kind = type(example)
        if example is None:
            return self.require(f"{expression} is None")
        if optree.tree_is_leaf(example, namespace=NAMESPACE):
            return self.leaves.append(expression)
        node = f"node{len(self.lines)}"
        self.lines.append(f"{node} = {expression}")
        self.require(f"type({node}) is {self.name(kind)}")
        children, data, entries, *_ = optree.tree_flatten_one_level(example, namespace=NAMESPACE)
        rule: Any = optree.register_pytree_node.get(kind, namespace=NAMESPACE)
        is_record = kind is dict and all(type(key) is str for key in entries)
        if not (is_record or rule.kind in _SEQUENCES):
            self.lines.append(f"{node}, data, *_ = {self.name(rule.flatten_func)}({node})")
            self.lines.append(f"{node} = [*{node}]")
            known, rest = self.name(data), self.name(overlooked(data))
            self.require(f"data is {known} or (data == {known} and overlooked(data) == {rest})")
            entries = tuple(range(len(children)))
        self.require(f"len({node}) == {len(children)}")
        for entry, child in zip(entries, children, strict=True):
            self.unpack(f"{node}[{self.name(entry)}]", child)


def unpacker(
    positional: int, arguments: dict[Any, Any], static: dict[Any, Any], program: Program
) -> Unpacker:
    """A function of `args` and `kwargs` that gives the inputs, or `None` for another signature.

    `arguments` and `static` are those of one call, by position or name. What the function takes
    for a leaf may be anything: the native entry checks those.
    """
    writer, inputs = _Writer(), program.inputs

    def argument(place: int | str) -> str:
        return f"{'args' if isinstance(place, int) else 'kwargs'}[{writer.name(place)}]"

    named = len(arguments) + len(static) - positional
    writer.require(f"len(args) == {positional} and len(kwargs) == {named}")
    for place, value in static.items():
        writer.require_same_static(argument(place), value)
    for place, value in arguments.items():
        writer.unpack(argument(place), value)
    writer.lines.append(f"leaves = [{', '.join(writer.leaves)}]")
    if program.calls_python:
        writer.lines.append("leaves = detached(leaves)")
    count = len(inputs) - len(writer.leaves)  # Run-time sizes come first.
    extents = {
        dim: f"leaves[{k}].shape[{axis}]"
        for k, var in enumerate(inputs[count:])
        for axis, dim in enumerate(var.type.shape)
    }
    sizes = "".join(f"{extents[Size.of(var)]}, " for var in inputs[:count])
    body = "\n        ".join(
        [*writer.lines, f"return [{sizes}*leaves]" if sizes else "return leaves"]
    )
    exec(_TEMPLATE.format(body), writer.names)
    return writer.names["unpack"]


def rebuilder(
    treedef: TreeDef, weak: Sequence[bool], outputs: Sequence[Atom]
) -> Callable[..., Any]:
    """A function from the native entry's results to the tree that the user's function returned."""
    skipped = len(outputs) - len(weak)  # Sizes that the program adds.
    bare = [k for k, output in enumerate(outputs) if output.type.variables]
    if not (skipped or bare):
        return treedef.unflatten

    def rebuild(results: list[Any]) -> Any:
        for k in bare:
            results[k] = Array(results[k], None, weak[k - skipped])
        return treedef.unflatten(results[skipped:])

    return rebuild
