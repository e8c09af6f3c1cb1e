"""What a jitted function's traces are looked up by, and the log of why one was missing."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from plait.engine.base.errors import format_source
from plait.engine.base.state import current_source
from plait.engine.core import pytrees
from plait.engine.ir.types import short_name


class Signature(NamedTuple):
    treedef: pytrees.TreeDef
    node_data: Any  # What the equality of `treedef` overlooks.
    places: tuple[int | str, ...]
    leaves: tuple[Any, ...]  # The shape, dtype and weakness of each.
    static: Any
    mode: Any
    named_axes: tuple[Any, ...]  # Each named axis, with its size if that is static.
    ignores_budget: bool

    def strong(self) -> Signature:
        """Without the arguments' weakness and the context of the call."""
        leaves = tuple((shape, dtype, False) for shape, dtype, _ in self.leaves)
        return self._replace(leaves=leaves, mode=None, named_axes=(), ignores_budget=False)


def _leaf_type(shape: Any, dtype: Any, weak: bool) -> str:
    return f"{'weak ' * weak}{short_name(dtype)}[{','.join(map(str, shape))}]"


def differences(new: Signature, old: Signature, names: Sequence[str], static: Any) -> list[str]:
    found = [f"the static arguments {static} are new"] * (new.static != old.static)
    found += ["it is called in a circuit, or no longer"] * (new.mode != old.mode)
    found += ["to_jax calls it, or no longer"] * (new.ignores_budget != old.ignores_budget)
    if new.named_axes != old.named_axes:
        found.append(f"the named axes are {dict(new.named_axes)}, not {dict(old.named_axes)}")
    if (new.treedef, new.node_data, new.places) != (old.treedef, old.node_data, old.places):
        forms = [f"{pytrees.describe(x.treedef)} at {x.places}" for x in (new, old)]
        return [*found, "the arguments have the structure {}, not {}".format(*forms)]
    return found + [
        f"{name} is {_leaf_type(*now)}, not {_leaf_type(*before)}"
        for name, now, before in zip(names, new.leaves, old.leaves, strict=True)
        if now != before
    ]


def log_trace(
    function: Any, new: Signature, keys: Sequence[Any], names: Sequence[str], static: Any
) -> None:
    """Say how `new` differs from the nearest signature among `keys`."""
    earlier = [key for key in reversed(keys) if isinstance(key, Signature)]
    reasons = min(
        (differences(new, old, names, static) for old in earlier),
        key=len,
        default=["this function object is new, or closes over traced values"],
    )
    name, source = getattr(function, "__name__", "a function"), current_source()
    place = f"\n{format_source(source)}" if source else ""
    logging.getLogger("plait").warning("Compiling %s: %s.%s", name, "; ".join(reasons), place)
