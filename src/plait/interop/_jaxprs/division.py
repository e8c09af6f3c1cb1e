"""Which programs, and which of their equations, are better left to XLA."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, groupby
from typing import Any

from jax.extend.core import Literal

from plait.engine import tuning
from plait.interop._jaxprs import linalg
from plait.interop._jaxprs.rules import RULES
from plait.interop._private import with_inner

_LOOPS = ("while", "scan")
_UPDATES = ("scatter", "dynamic_update_slice")
# XLA has library code for these, and so little to compile.
_LIBRARY_CALLS = {name for name, r in RULES.items() if r.function.__module__ == linalg.__name__}


def _size(atom: Any) -> int:
    return getattr(atom.aval, "size", 0)


def is_trivial(equations: Sequence[Any]) -> bool:
    """Whether XLA's code for these equations would be as fast as plait's."""
    for count, equation in enumerate(with_inner(equations), 1):
        if equation.primitive.name in _LOOPS or count > tuning.LONGEST_TRIVIAL_JAXPR:
            return False
    return True


def is_mostly_compiling(equations: Sequence[Any]) -> bool:
    """For trivial equations: whether compiling them takes XLA far longer than running them."""
    return all(
        equation.primitive.name not in _LIBRARY_CALLS
        and max(map(_size, (*equation.invars, *equation.outvars)), default=0)
        <= tuning.MOST_ELEMENTS_OF_A_QUICK_JAXPR
        for equation in with_inner(equations)
    )


def divided(jaxpr: Any, donated: Sequence[bool]) -> list[tuple[bool, list[Any]]]:
    """The equations in runs, each with whether it is for plait.

    plait's code does not write to its arguments, so it would copy a donated array to update a part
    of it. XLA makes such an update in place. Effects keep their order only within one run.
    """
    large = {v for v in compress(jaxpr.invars, donated) if _size(v) >= tuning.FEWEST_WORTH_DONATING}

    def is_update(equation: Any) -> bool:
        shapes = {x.aval.shape for x in equation.invars if type(x) is not Literal and x in large}
        updated = [v for v in equation.outvars if v.aval.shape in shapes] if shapes else []
        names = (inner.primitive.name for inner in with_inner([equation]))
        if not (updated and is_trivial([equation]) and any(n.startswith(_UPDATES) for n in names)):
            return False
        large.update(updated)
        return True

    if jaxpr.effects or not large:
        return [(True, jaxpr.eqns)]
    runs = [(updates, list(run)) for updates, run in groupby(jaxpr.eqns, is_update)]
    return [(not (updates or is_trivial(run)), run) for updates, run in runs]
