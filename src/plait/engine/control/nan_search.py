"""Following a NaN in a program's results back to the operation that made it."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from plait.engine.base.state import hooks, using
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.core.nans import error_if_made, has_nan
from plait.engine.core.traces import Eager
from plait.engine.ir import Program


class _Search(Eager):
    """Runs on NumPy, and remembers where each NaN came from. One that is discarded is no error."""

    interprets = True

    def __init__(self) -> None:
        self.origins: dict[int, Exception] = {}
        self.first: Exception | None = None

    def origin(self, values: Sequence[Array]) -> Exception | None:
        known = (self.origins.get(id(x.contents)) for x in values)
        return next(filter(None, known), None)

    def _blame(self, results: Sequence[Array], error: Exception | None) -> None:
        for x in filter(has_nan, results) if error else ():
            if id(x.contents) not in self.origins:
                self.origins[id(x.contents)] = error  # type: ignore[assignment]
                weakref.finalize(x.contents, self.origins.pop, id(x.contents))

    def watch_nans(self, primitive: Any, operands: Sequence[Array], results: Any) -> None:
        made = error_if_made(primitive, operands, results)
        self.first = self.first or made
        self._blame(results, made or self.origin(operands) or self.first)

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        results = super().apply(primitive, operands)
        if primitive.subprograms:  # Stacking the steps of a loop makes new arrays.
            self._blame(results, self.origin(operands) or self.first)
        return results


def run_watching_nans(program: Program, operands: Sequence[Array]) -> Sequence[Array]:
    """Run natively, and again on NumPy if a result has a NaN. Effects still happen once."""
    if not program.has_effects:
        results = hooks.run_natively(program, operands)
        if not any(map(has_nan, results)):
            return results
    with using(_Search()) as search:
        results = run(program, operands)
    if error := search.origin(results):
        raise error
    return results
