"""The tables that say what each first-order primitive is in JAX."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Rule = Callable[..., Any]

# Each rule takes the primitive and then its operands.
TRANSLATIONS: dict[type, Rule] = {}  # JAX's arrays for the results, or `NotImplemented`.
CHECKS: dict[type, Rule] = {}  # Where the operands are valid.


def translates(*kinds: type) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        TRANSLATIONS.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def rule_for(table: dict[type, Rule], primitive: Any) -> Rule | None:
    """A rule is inherited only along with the `evaluate` that it was written for."""
    for kind in type(primitive).__mro__:
        if kind in table or "evaluate" in vars(kind):
            return table.get(kind)
    return None
