"""A function that one library runs and transforms on behalf of another."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import compress
from typing import Any

from plait.engine.base.lists import cut, merge, separate
from plait.engine.ir.caching import cached_property

Flags = tuple[bool, ...]


class Derivable:
    """A function from arrays to a list of arrays. `library` has JAX's transformations, by name.

    Each transformation gives another `Derivable`, which is kept, so that it is compiled once.
    Flags pick the operands that are `active` or `linear`, and the results that are `wanted`.
    """

    def __init__(self, library: Any, function: Callable[..., Sequence[Any]], name: str) -> None:
        self.library, self.function, self.name = library, function, name
        self._derived: dict[Hashable, Any] = {}

    def __repr__(self) -> str:
        return self.name

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "compiled"} | {"_derived": {}}

    @cached_property
    def compiled(self) -> Any:
        return self.library.jit(self.function)

    def _kept(self, key: tuple[Any, ...], function: Callable[..., Any]) -> Derivable:
        made = Derivable(self.library, function, f"{key[0]}({self.name})")
        return self._derived.setdefault(key, made)

    def _restricted(self, operands: Sequence[Any], active: Flags, wanted: Flags) -> Any:
        """The wanted results as a function of the active operands, and those operands."""
        fixed, chosen = separate(active, operands)

        def restricted(*values: Any) -> list[Any]:
            return list(compress(self.compiled(*merge(active, fixed, values)), wanted))

        return restricted, chosen

    def tangent(self, active: Flags, wanted: Flags) -> Derivable:
        """From the operands and their tangents to the tangents of the results."""
        key = ("jvp", active, wanted)
        return self._derived.setdefault(key, _Tangent(self, active, wanted))

    def pullback(self, active: Flags, wanted: Flags) -> Derivable:
        """From the operands and the cotangents of the results to those of the operands."""

        def pull(*values: Any) -> Sequence[Any]:
            operands, cotangents = cut(values, len(active))
            function, chosen = self._restricted(operands, active, wanted)
            return list(self.library.vjp(function, *chosen)[1](cotangents))

        return self._kept(("vjp", active, wanted), pull)

    def with_gradient(self, active: Flags) -> Derivable:
        """The only result, a real scalar, and then its gradients, from one run."""

        def both(*operands: Any) -> Sequence[Any]:
            function, chosen = self._restricted(operands, active, (True,))
            value, gradients = self.library.value_and_grad(lambda xs: function(*xs)[0])(chosen)
            return [value, *gradients]

        return self._kept(("value_and_grad", active), both)

    def transposed(self, linear: Flags, wanted: Flags) -> tuple[Derivable, Flags]:
        """The transpose, and which operands it takes before the cotangents of the results.

        A linear operand that it takes gives only its type.
        """

        def pull(*values: Any) -> Sequence[Any]:
            operands, cotangents = cut(values, len(linear))
            function, chosen = self._restricted(operands, linear, wanted)
            return list(self.library.linear_transpose(function, *chosen)(cotangents))

        return self._kept(("transpose", linear, wanted), pull), (True,) * len(linear)

    def batched(self, axes: tuple[int | None, ...]) -> Derivable:
        """Mapped along `axes` of the operands. The results have their examples first."""
        return self._kept(("vmap", axes), lambda *xs: self.library.vmap(self.compiled, axes)(*xs))


class _Tangent(Derivable):
    """Its transpose is the pullback of the function, which needs no tangents."""

    def __init__(self, of: Derivable, active: Flags, wanted: Flags) -> None:
        super().__init__(of.library, partial(_push, of, active, wanted), f"jvp({of.name})")
        self.of, self.active, self.wanted = of, active, wanted

    def transposed(self, linear: Flags, wanted: Flags) -> tuple[Derivable, Flags]:
        in_primals, in_tangents = cut(linear, len(self.active))
        if any(in_primals):
            return super().transposed(linear, wanted)
        pullback = self.of.pullback(_among(self.active, in_tangents), _among(self.wanted, wanted))
        return pullback, (True,) * len(in_primals) + (False,) * len(in_tangents)


def _push(of: Derivable, active: Flags, wanted: Flags, *values: Any) -> Sequence[Any]:
    operands, tangents = cut(values, len(active))
    function, chosen = of._restricted(operands, active, wanted)
    return of.library.jvp(function, chosen, tangents)[1]


def _among(flags: Flags, chosen: Sequence[bool]) -> Flags:
    """`flags`, with only the `chosen` ones of those that are set."""
    return tuple(merge(flags, [False] * len(flags), chosen))
