"""The table of rules, which say what each of JAX's primitives is in plait."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from plait.engine.ir.caching import cached_property
from plait.interop._jaxprs.values import Untranslatable

# Parameters that change no value on one CPU, or that the result's type already tells.
_WITHOUT_MEANING = frozenset(
    [
        "accuracy",
        "algorithm",
        "allow_negative_indices",
        "dtype",
        "implementation",
        "indices_are_sorted",
        "is_stable",
        "memory_space",
        "name",
        "new_dtype",
        "out_dtype",
        "out_sharding",
        "precision",
        "preferred_element_type",
        "sharding",
        "use_magma",
        "weak_type",
    ]
)


class Rule:
    """`function(*operands, **parameters)` gives a result, or a sequence of them.

    With `takes_equation`, it gets a `walk.Equation` first.
    """

    def __init__(self, function: Callable[..., Any], takes_equation: bool) -> None:
        self.function, self.takes_equation = function, takes_equation

    @cached_property
    def _names(self) -> set[str] | None:
        """The parameters that it takes, or `None` for all."""
        parameters = inspect.signature(self.function).parameters.values()
        if any(p.kind == p.VAR_KEYWORD for p in parameters):
            return None
        return {p.name for p in parameters if p.kind == p.KEYWORD_ONLY}

    def select(self, primitive: str, parameters: dict[str, Any]) -> dict[str, Any]:
        """A parameter that a later JAX has added could change the meaning, so it is not ignored."""
        if not parameters or (names := self._names) is None:
            return parameters
        for name, value in parameters.items():
            if value is not None and name not in names and name not in _WITHOUT_MEANING:
                raise Untranslatable(f"it uses {primitive} with {name}={value!r}")
        return {name: value for name, value in parameters.items() if name in names}


# By the primitive's name or, for a user's rule, by the primitive itself.
RULES: dict[Any, Rule] = {}


def rule(*names: Any, takes_equation: bool = False) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        RULES.update(dict.fromkeys(names, Rule(function, takes_equation)))
        return function

    return register


def users_rule(primitive: Any) -> Callable[[Any], Any]:
    """A user's rule gets every parameter."""

    def register(function: Any) -> Any:
        rule(primitive)(lambda *operands, **parameters: function(*operands, **parameters))
        return function

    return register
