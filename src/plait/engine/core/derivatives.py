"""The traces behind derivatives: one carries tangents along, the other records them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.engine.base.errors import ConcretizationError
from plait.engine.base.state import state
from plait.engine.core.array import Array
from plait.engine.core.primitive import Primitive
from plait.engine.core.roots import Root
from plait.engine.core.sizes import conform
from plait.engine.core.traces import Recorded, Recording, Trace
from plait.engine.core.widening import apply_widened, needs_widening
from plait.engine.ir import Size


class Dual(Array):
    """A value with a tangent. Both belong to the traces below the one that owns the pair.

    `root` is set for a root or a modulus, so that `norm(x)**2` has all its derivatives at zero.
    """

    __slots__ = ("identity", "owner", "primal", "root", "tangent")

    def __init__(self, owner: Differentiation, primal: Array, tangent: Array) -> None:
        self.contents = None
        self.type = primal.type
        self.weak_type = primal.weak_type
        self.owner, self.primal, self.tangent = owner, primal, tangent
        self.identity = object()
        self.root: Root | None = None

    def is_known(self) -> bool:
        return self.primal.is_known()

    def known_value(self) -> np.ndarray | None:
        return self.primal.known_value()

    def read(self, purpose: str, smooth: bool = False) -> np.ndarray:
        if smooth:
            raise ConcretizationError(
                f"{purpose} would drop the derivative of a traced {self.type}.",
                "Use plait.numpy instead, or lax.stop_gradient if no derivative is wanted.",
            )
        return self.primal.read(purpose)

    def __repr__(self) -> str:
        return f"Differentiated<{self.primal!r}>"


class Differentiation(Trace):
    """Applies each primitive's jvp rule as the operation happens."""

    def __init__(self, parent: Trace) -> None:
        self.parent: Trace = parent
        self.is_staged = parent.is_staged
        self._latest: tuple[Any, Any] = None, None

    def shared(self, function: Callable[..., Array], x: Dual, *options: Any) -> Array:
        """`function(x, *options)`, and the very same result if that call was also the last."""
        call = function, x.identity, x.weak_type, options
        if call != self._latest[0] or (result := self._latest[1]()) is None:
            result = function(x, *options)
            self._latest = call, weakref.ref(result)  # The result refers to this trace.
        return result

    def owns(self, array: Array) -> bool:
        return type(array) is Dual and array.owner is self

    def join(self, primal: Array, tangent: Array | None) -> Array:
        if tangent is None or not primal.type.is_inexact:
            return primal
        if tangent.type.variables or primal.type.variables:
            tangent = conform(tangent, primal.type.shape)
        return Dual(self, primal, tangent)

    def separate(self, array: Any) -> tuple[Array, Array | None]:
        if self.owns(array):
            return array.primal.with_weak_type(array.weak_type), array.tangent
        return array, None

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        outer, state.trace = state.trace, self.parent
        try:
            if not any(map(self.owns, operands)):
                return self.parent.apply(primitive, operands)
            if needs_widening(primitive, operands):
                return apply_widened(self, primitive, operands)
            if primitive.follows_roots:
                roots = [x.root if self.owns(x) else None for x in operands]
                if any(roots) and (result := primitive.of_roots(roots, *operands)) is not None:
                    return [result]
            duals = self.by_jvp_rule(primitive, operands)
            if primitive.is_root(*operands) and self.owns(duals[0]):
                duals[0].root = Root(self, primitive, operands, duals[0].primal)
            return duals
        finally:
            state.trace = outer

    def by_jvp_rule(self, primitive: Primitive, operands: Sequence[Array]) -> list[Any]:
        primals, tangents = zip(*map(self.separate, operands), strict=True)
        return [self.join(*pair) for pair in zip(*primitive.jvp(primals, tangents), strict=True)]


class LinearRecording(Recording):
    """Records the operations that depend on its inputs, and passes the others down."""

    parent: Trace

    def __init__(self, parent: Trace) -> None:
        super().__init__(parent)
        self.is_staged = parent.is_staged

    def is_linear(self, array: Array) -> bool:
        return type(array) is Recorded and array.variable.scope is self

    def size_value(self, size: Size) -> Array:
        return self.parent.size_value(size)

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        if any(map(self.is_linear, operands)):
            return primitive.split(self, operands)
        outer, state.trace = state.trace, self.parent
        try:
            return self.parent.apply(primitive, operands)
        finally:
            state.trace = outer
