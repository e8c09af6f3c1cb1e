"""A repeated call of a jitted function, with as little Python as possible before the native code.

Flattening a tree in general costs more than running a small function. But a call that repeats
only has to be recognised, so each signature gets a function that takes its tree apart in line.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from optree import PyTreeKind

from plait.core.array import Array
from plait.core.pytrees import TreeDef, flatten
from plait.ir import Atom, Size, Var

Unpacker = Callable[[tuple[Any, ...], dict[str, Any]], list[Any] | None]
_IN_LINE = (PyTreeKind.TUPLE, PyTreeKind.LIST, PyTreeKind.DICT, PyTreeKind.NAMEDTUPLE)
_TEMPLATE = """
def unpack(args, kwargs):
    try:
        {}
    except (AttributeError, LookupError, TypeError):
        return None
"""


def static_key(value: Any) -> Any:
    """Tells apart 1, 1.0 and True, and 0.0 and -0.0, which Python takes to be equal."""
    if isinstance(value, tuple):
        return type(value), tuple(map(static_key, value))
    return type(value), repr(value) if isinstance(value, float | complex) else value


class _Writer:
    """Keys, types and other values of the user's reach the code by name, never as text."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {"static_key": static_key}
        self.lines: list[str] = []
        self.leaves: list[str] = []

    def name(self, value: Any) -> str:
        self.names[name := f"known{len(self.names)}"] = value
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return None")

    def unpack(self, expression: str, treedef: TreeDef) -> None:
        if treedef.is_leaf():
            return self.leaves.append(expression)
        node = f"node{len(self.lines)}"
        if treedef.kind == PyTreeKind.NONE:
            self.require(f"{expression} is None")
        elif treedef.kind in _IN_LINE:
            self.lines.append(f"{node} = {expression}")
            kind, count = self.name(treedef.type), treedef.num_children
            self.require(f"type({node}) is {kind} and len({node}) == {count}")
            for entry, child in zip(treedef.entries(), treedef.children(), strict=True):
                self.unpack(f"{node}[{self.name(entry)}]", child)
        else:
            self.lines.append(f"{node}, form = {self.name(flatten)}({expression})")
            self.require(f"form == {self.name(treedef)}")
            self.leaves.append(f"*{node}")


def unpacker(
    positional: int,
    treedef: TreeDef,
    places: Sequence[int | str],
    static: dict[Any, Any],
    inputs: Sequence[Var],
) -> Unpacker:
    """A function of `args` and `kwargs` that gives the `inputs`, or `None` for another signature.

    `treedef` is that of the traced arguments, which are at `places`. What the function takes for a
    leaf may be anything: the native entry checks those.
    """
    writer = _Writer()

    def argument(place: int | str) -> str:
        return f"{'args' if isinstance(place, int) else 'kwargs'}[{writer.name(place)}]"

    named = len(places) + len(static) - positional
    writer.require(f"len(args) == {positional} and len(kwargs) == {named}")
    for place, value in static.items():
        # Comparing hashes first keeps an array, which has none, from being compared at all.
        key, known = f"static_key({argument(place)})", static_key(value)
        writer.require(f"hash(key := {key}) == {hash(known)} and key == {writer.name(known)}")
    for place, child in zip(places, treedef.children(), strict=True):
        writer.unpack(argument(place), child)
    writer.lines.append(f"leaves = [{', '.join(writer.leaves)}]")
    count = len(inputs) - treedef.num_leaves  # Run-time sizes come first.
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
