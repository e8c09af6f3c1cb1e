"""`Primitive`: an operation with all of its rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from plait.engine.base.errors import DerivativeError
from plait.engine.base.state import state
from plait.engine.core.array import Array
from plait.engine.core.undefined import Undefined
from plait.engine.ir import ArrayType, Dim, Operation
from plait.engine.ir.kinds import kind_of


class Linear:
    """Stands for a linear operand in a transpose rule, and holds its cotangent so far."""

    __slots__ = ("total", "type")

    def __init__(self, type: ArrayType, total: Array | None = None) -> None:
        self.type = type
        self.total = total

    def take(self) -> Array | None:
        """Remove the cotangent so far. A rule that adds to it in place returns the sum."""
        total, self.total = self.total, None
        return total


class Axes(NamedTuple):
    """Labels, as in `einsum`, for the axes along which a primitive works row by row.

    Axes with one label have one extent. `None` marks an axis that must be seen whole. Rows along
    a label that the results lack are combined by `fold`, a binary primitive; if `accumulates`,
    each row instead updates the first operand in turn.
    """

    operands: Sequence[Sequence[int | None]]
    results: Sequence[Sequence[int | None]]
    fold: Any = None
    accumulates: bool = False


class Sample(NamedTuple):
    """A use of a primitive that the tests put through every rule.

    `operands` is like "f64[n,3] i32[2]", where `n` is a size that the tests choose: static,
    run-time or zero. Values are drawn between `low` and `high`.
    """

    function: Callable[..., Any]
    operands: str
    low: float = -2.0
    high: float = 2.0


class Primitive(Operation):
    """An operation that plait does not express through others.

    Annotated attributes are its parameters, and must be hashable. Only `result_type` and
    `evaluate` are required. Without `tangent` it has no derivative, without `batch` `vmap` runs
    it once per row, and without `lower` compiled code calls `evaluate` back in Python.
    """

    is_linear: ClassVar[bool] = False  # In its only operand; then `tangent` is not needed.
    is_view: ClassVar[bool] = False  # It moves no data.
    updates_in_place: ClassVar[bool] = False  # The result can overwrite the first operand.
    memory_operands: ClassVar[int | None] = None  # `lower` gets any others in registers.
    has_custom_rule: ClassVar[bool] = False  # Its derivative is no part of its `structure`.
    joins_examples: ClassVar[bool] = False  # The examples of a `vmap` cannot run it one by one.
    follows_roots: ClassVar[bool] = False  # It has `of_roots`.
    exact_kinds: ClassVar[str] = "biu"  # See `is_exact`.

    def __call__(self, *operands: Any) -> Any:
        results = state.trace.apply(self, operands)
        if self.multiple_results:
            return tuple(results)
        # The result is weak if all the operands that gave it its dtype are.
        result, weak = results[0], False
        for operand in operands:
            if operand.type.dtype is result.type.dtype:
                if not operand.weak_type:
                    weak = False
                    break
                weak = True
        return result if weak == result.weak_type else result.with_weak_type(weak)

    @property
    def takes_halves(self) -> bool:
        """Whether its rules get float16 and bfloat16 as they are, and not widened to float32."""
        return self.is_view or self.calls_python or bool(self.subprograms)

    def evaluate(self, *operands: Any) -> Any:
        """Compute on NumPy arrays, without writing to them. Compiled code must match this."""
        raise NotImplementedError(f"{self.name} has no evaluate rule")

    def expand(self, *operands: Any) -> Any:
        """The results from other primitives, for a target that has no rule for this one."""
        return NotImplemented

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return ()

    # Derivatives

    def tangent(self, result: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        """The result's tangent. `None` is a zero, among `tangents` too, but not all of them."""
        return NotImplemented

    def is_root(self, *operands: Array) -> bool:
        """Whether it has the rules that a `Root` needs."""
        return False

    def of_roots(self, roots: Sequence[Any], *operands: Array) -> Array | None:
        """The result with its tangent, given a `Root` or `None` for each operand; or `None`."""
        return None

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        """Results and their tangents, for rules that compute the two together."""
        results = apply(self, primals)
        if not any(result.type.is_inexact for result in results):
            return results, [None] * len(results)
        if self.is_linear:
            return results, apply(self, tangents)
        several = self.multiple_results
        slopes = self.tangent(results if several else results[0], primals, tangents)
        if slopes is NotImplemented:
            missing = NoDerivative(self.name, tuple(result.type for result in results))
            return results, missing(*[tangent for tangent in tangents if tangent is not None])
        return results, slopes if several else [slopes]

    def transpose(self, cotangent: Any, *operands: Any) -> Sequence[Array | None]:
        """A cotangent for each operand that is a `Linear`, and `None` for the others."""
        raise not_linear(self)

    def split(self, trace: Any, operands: Sequence[Array]) -> Sequence[Array]:
        """Record in the linear `trace` just the part of this operation that is linear."""
        return trace.record(self, operands)

    # vmap

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Any) -> Any:
        """The results for all examples, stacked. Operands that are `mapped` have examples first."""
        return NotImplemented

    def batch_results(
        self, batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]
    ) -> tuple[Sequence[Array], Sequence[bool]] | None:
        """As `batch`, for rules where some results are the same in every example."""
        results = self.batch(batch_size, mapped, *operands)
        if results is NotImplemented:
            return None
        results = results if self.multiple_results else [results]
        return results, [True] * len(results)

    # The compiler

    def simplify(self, producer: Callable[[Array], Any], *operands: Any) -> Any:
        """A cheaper way to the same results, or `None`.

        `producer(x)` gives the primitive and the operands that made `x`, or `(None, ())`.
        """
        return None

    def axes(self, *operands: Any) -> Axes | None:
        """Where, for operands of these types, it can be cut into rows and fused."""
        return None

    def row(self, axes: Axes, label: int, index: Array, *operands: Any) -> Any:
        """Row `index` along `label`, from operands that have lost their axis with that label."""
        return self(*operands)

    def unroll(self, *operands: Any) -> Any:
        """Generate code for small arrays, given and returned as object arrays of scalars."""
        return NotImplemented

    def lower(self, context: Any, *operands: Any) -> Any:
        """Generate code for arrays in memory, given and returned as `View`s."""
        return NotImplemented

    def lowers_in_lanes(self, *operands: ArrayType) -> bool:
        """Whether `lower` can run in SIMD lanes, on arrays that each lane has its own copy of."""
        return False

    def is_exact(self, *operands: ArrayType) -> bool:
        """Whether `evaluate` and compiled code give the same bits for such operands."""
        return self.is_view or all(kind_of(x.dtype) in self.exact_kinds for x in operands)

    def has_free_order(self, *operands: ArrayType) -> bool:
        """Whether the order of its sums, and so their rounding, depends on the code around it."""
        return False

    def as_repeatable(self) -> Primitive:
        """The form for an operation that is computed twice, and must round alike both times."""
        return self

    def is_costly(self, *operands: ArrayType) -> bool:
        """Whether reverse mode through a loop should save the result instead of recomputing it."""
        return False


class NoDerivative(Primitive):
    """The tangents of an operation that has none: an error, but only if they are needed."""

    culprit: str
    types: tuple[ArrayType, ...]
    multiple_results: ClassVar[bool] = True
    takes_halves: ClassVar[bool] = True

    def error(self) -> DerivativeError:
        return DerivativeError(
            f"{self.culprit} has no derivative.",
            "Give it one with custom_jvp or custom_vjp, or apply lax.stop_gradient to its inputs.",
        )

    def __call__(self, *tangents: Any) -> Any:
        if all(tangent.contents is not None for tangent in tangents):
            return [Undefined(type, self.error()) for type in self.types]
        return super().__call__(*tangents)

    def result_type(self, *tangents: ArrayType) -> Sequence[ArrayType]:
        return self.types

    def evaluate(self, *tangents: Any) -> Any:
        raise self.error()

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return self(*primals), self(*[tangent for tangent in tangents if tangent is not None])

    def transpose(self, cotangents: Any, *tangents: Any) -> Any:
        raise self.error()

    def batch(self, batch_size: Any, mapped: Sequence[bool], *tangents: Array) -> Any:
        return self.replace(types=tuple(type.stacked(batch_size) for type in self.types))(*tangents)

    def lower(self, context: Any, *tangents: Any) -> Any:
        raise self.error()


def not_linear(primitive: Primitive) -> DerivativeError:
    error = DerivativeError(
        f"cannot transpose {primitive.name}, as it is not linear in the tangents that reach it.",
        "A custom derivative rule must be linear in its tangents or cotangents, and must not "
        "pass them to a callback.",
    )
    error.culprit = type(primitive)
    return error


def apply(primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
    """Call `primitive`, and get a sequence however many results it has."""
    return state.trace.apply(primitive, operands)
