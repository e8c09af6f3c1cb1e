"""The table from Ops to their translations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pytensor.graph.op import Op

from plait.engine.base.errors import ArgumentError
from plait.engine.core.array import Array
from plait.pytensor._host import perform

Function = TypeVar("Function", bound=Callable[..., Any])
_HOSTS = ("pytensor.", "pymc.")
# A subclass that defines one of these computes something else than its base.
_BEHAVIOUR = ("perform", "impl", "make_thunk")


class Site(NamedTuple):
    """The application of an Op that a rule translates."""

    op: Any
    node: Any
    translation: Any
    widened: dict[np.dtype, np.dtype]  # For inputs that are wider than declared, what they are.

    @property
    def dtype(self) -> np.dtype:
        """That of the first output."""
        declared = np.dtype(self.node.outputs[0].type.dtype)
        return self.widened.get(declared, declared)

    def perform(self, *inputs: Any) -> list[Array]:
        """The outputs as `perform` computes them, for an Op whose work belongs in Python."""
        return perform(self.node, inputs, self.translation.objects)


class Rule(NamedTuple):
    """`function(site, *inputs)` returns the output, or a list or tuple of the outputs."""

    function: Callable[..., Any]
    takes_handles: bool = False
    widens: bool = False  # Its results keep a dtype that is wider than declared, as `perform`'s do.


# The hosts' classes go by name, since they move between modules and come and go between versions.
_RULES: dict[str | type, Rule] = {}


def translates(*names: str, **options: bool) -> Callable[[Function], Function]:
    def add(function: Function) -> Function:
        _RULES.update(dict.fromkeys(names, Rule(function, **options)))
        return function

    return add


def translate_plainly(functions: dict[str, Callable[..., Any]]) -> None:
    """Add rules that are functions of the inputs alone."""
    for name, function in functions.items():
        _RULES[name] = Rule(lambda site, *inputs, function=function: function(*inputs))


def host_name(kind: type) -> str | None:
    """The name of a class, if it is PyTensor's or PyMC's."""
    return kind.__name__ if kind.__module__.startswith(_HOSTS) else None


def rule_for(op: Any) -> Rule | None:
    for kind in type(op).__mro__:
        rule = _RULES.get(kind) or _RULES.get(host_name(kind) or "")
        if rule or any(name in vars(kind) for name in _BEHAVIOUR):
            return rule
    return None


def register(op_class: type) -> Callable[[Function], Function]:
    """A decorator that makes `function(op, *inputs)` the translation of a class of Ops.

    The function gets plait arrays, is written with `plait.numpy`, and returns the output or a tuple
    of them. For a scalar Op it gets whole arrays, and must work element by element.
    """
    if not (isinstance(op_class, type) and issubclass(op_class, Op)):
        raise ArgumentError(f"register needs a subclass of PyTensor's Op, not {op_class!r}.")

    def add(function: Function) -> Function:
        _RULES[op_class] = Rule(lambda site, *inputs: function(site.op, *inputs))
        return function

    return add
