"""`grad`, `jvp`, `vjp` and `linearize`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait.api.signatures import (
    arrays_of,
    matching_tangents,
    positions,
    type_of,
    with_arguments,
    wraps,
)
from plait.engine.base.errors import ArgumentError, DerivativeError, ShapeError
from plait.engine.base.lists import cut
from plait.engine.base.state import blaming, state
from plait.engine.base.tracebacks import boundary
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.traces import Recorded
from plait.engine.core.undefined import Undefined
from plait.engine.ir import ArrayType, Program, size_variables
from plait.engine.ir.kinds import kind_of
from plait.engine.primitives.shapes import full, or_zeros
from plait.engine.transforms import forward, selections
from plait.engine.transforms.forward import LinearMap
from plait.engine.transforms.selections import pull_back, push_forward


class Differentiable:
    """`function` on flat arguments, returning its results' leaves and then those of `aux`."""

    def __init__(self, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool) -> None:
        self.function, self.has_aux = function, has_aux
        self.primals, self.arguments = arrays_of(tuple(primals), "primals")

    def __call__(self, *leaves: Array) -> list[Any]:
        with blaming(None):
            result, aux = self.function(*self.arguments.unflatten(leaves)), None
        if self.has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise ArgumentError("with has_aux=True the function must return (result, aux).")
            result, aux = result
        outputs, self.results = arrays_of(result, "result")
        extras, self.aux = pytrees.flatten(aux)
        return outputs + extras

    def linearize(self) -> tuple[list[Array], LinearMap, tuple[Any, ...]]:
        """The results' leaves, their derivative, and `(aux,)` if there is one."""
        extras: list[Any] = []

        def without_aux(*leaves: Array) -> list[Any]:
            outputs, rest = cut(self(*leaves), self.results.num_leaves)
            extras.extend(state.trace.separate(x)[0] for x in rest)
            return outputs

        outputs, linear = forward.linearize(without_aux, self.primals)
        return outputs, linear, (self.aux.unflatten(extras),) * self.has_aux

    def like_primals(self, cotangents: Sequence[Any]) -> Any:
        pairs = zip(cotangents, self.primals, strict=True)
        return self.arguments.unflatten(
            or_zeros(x, p.type).with_weak_type(p.weak_type) for x, p in pairs
        )


class _Linearization(NamedTuple):
    """The static part of the functions that `linearize` and `vjp` return."""

    program: Program
    nonzero: tuple[bool, ...]
    arguments: pytrees.TreeDef
    results: pytrees.TreeDef
    result_types: tuple[ArrayType, ...]
    backward: bool
    integers: bool = False  # A linear function may act on them, though a derivative does not.

    def __call__(self, saved: tuple[list[Array], list[Array]], *values: Any) -> Any:
        residuals, result_sizes = map(_as_arrays, saved)
        sizes = Environment(self.program.inputs[: len(residuals)], residuals)
        inputs = [sizes.type(var.type) for var in self.program.inputs[len(residuals) :]]
        sizes = Environment(_sizes_in(self.result_types), result_sizes)
        outputs = list(map(sizes.type, self.result_types))
        linear = LinearMap(self.program, residuals, list(self.nonzero))
        if self.backward:
            if len(values) != 1:
                raise ArgumentError(
                    f"a pullback takes one cotangent, but got {len(values)}.",
                    "If the function returned a tuple, pass one tuple.",
                )
            given = matching_tangents(
                values[0], self.results, outputs, "the cotangent", "the result", self.integers
            )
            return self.arguments.unflatten(map(or_zeros, pull_back(linear, given), inputs))
        given = matching_tangents(values, self.arguments, inputs, "the tangent", "the primal")
        slopes = push_forward(linear, list(map(or_zeros, given, inputs)))
        return self.results.unflatten(map(or_zeros, slopes, outputs))


def _as_arrays(values: Any) -> list[Array]:
    return pytrees.flatten_arrays(values)[0]


def _sizes_in(types: Sequence[ArrayType]) -> Any:
    return size_variables(dim for type in types for dim in type.shape)


def _as_pytree(linear: LinearMap, trees: Any, outputs: Sequence[Array], **kind: bool) -> Any:
    types = tuple(x.type for x in outputs)
    static: Any = _Linearization(
        linear.program, tuple(linear.nonzero), trees.arguments, trees.results, types, **kind
    )
    return pytrees.Partial(static, (linear.residuals, list(map(Recorded, _sizes_in(types)))))


@boundary
def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> Any:
    """`fun(*primals)` and its derivative in the direction `tangents`, by forward mode.

    Example:
        >>> [float(x) for x in plait.jvp(lambda x: x**3, (2.0,), (1.0,))]
        [8.0, 12.0]
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise ArgumentError("jvp takes primals and tangents as tuples, one entry per argument.")
    flat = Differentiable(fun, primals, has_aux)
    types = [x.type for x in flat.primals]
    given = matching_tangents(tuple(tangents), flat.arguments, types, "the tangent", "the primal")
    values, slopes = selections.jvp(flat, flat.primals, given)
    outputs, extras = cut(values, flat.results.num_leaves)
    slopes = [
        or_zeros(t, x.type).with_weak_type(x.weak_type)
        for x, t in zip(outputs, slopes, strict=False)
    ]
    for slope in slopes:
        if isinstance(slope, Undefined):
            raise slope.error
    pair = flat.results.unflatten(outputs), flat.results.unflatten(slopes)
    return (*pair, flat.aux.unflatten(extras)) if has_aux else pair


@boundary
def linearize(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`fun(*primals)` and its derivative there, as a function from tangents to tangents."""
    flat = Differentiable(fun, primals, has_aux)
    outputs, linear, aux = flat.linearize()
    return flat.results.unflatten(outputs), _as_pytree(linear, flat, outputs, backward=False), *aux


@boundary
def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`fun(*primals)` and a pullback, from a cotangent of the result to one for each primal.

    The pullback is a pytree, so it can be returned from `jit` or kept as a residual.
    """
    flat = Differentiable(fun, primals, has_aux)
    outputs, linear, aux = flat.linearize()
    return flat.results.unflatten(outputs), _as_pytree(linear, flat, outputs, backward=True), *aux


def linear_transpose(fun: Callable[..., Any], *primals: Any) -> Callable[..., Any]:
    """The transpose of the linear function `fun`. Only the types of `primals` matter."""
    examples, arguments = pytrees.flatten(primals)
    flat = Differentiable(fun, (), has_aux=False)
    flat.arguments = arguments
    outputs: list[Array] = []

    def keeping_outputs(*leaves: Array) -> list[Array]:
        outputs.extend(flat(*leaves))
        return outputs

    linear = forward.record_linear(keeping_outputs, list(map(type_of, examples)))
    return _as_pytree(linear, flat, outputs, backward=True, integers=True)


def check_inputs(name: str, primals: Sequence[Array], kinds: str, holomorphic: bool) -> None:
    for x in primals:
        if kind_of(x.dtype) not in ("c" if holomorphic else kinds):
            wanted = "complex" if holomorphic else "floating-point" if "c" in kinds else "real"
            raise DerivativeError(
                f"{name} needs {wanted} inputs, not {x.dtype}.",
                "Pass 2.0 in place of 2, or leave the argument out of argnums. For complex "
                "inputs see holomorphic=, jvp and vjp.",
            )


def check_outputs(name: str, outputs: Sequence[Array], holomorphic: bool) -> None:
    for x in outputs:
        if kind_of(x.dtype) != ("c" if holomorphic else "f"):
            raise DerivativeError(
                f"{name} needs a {'complex' if holomorphic else 'real floating-point'} result, "
                f"not {x.dtype}.",
                "For a holomorphic function pass holomorphic=True; for others use vjp.",
            )


def chosen_arguments(
    fun: Any, args: Any, kwargs: Any, argnums: Any, has_aux: bool
) -> Differentiable:
    chosen = positions(argnums, len(args), "argnums")
    return Differentiable(
        with_arguments(fun, args, kwargs, chosen), [args[k] for k in chosen], has_aux
    )


def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """A function that returns both `fun`'s result and its gradient. See `grad`."""

    @wraps(fun)
    def both(*args: Any, **kwargs: Any) -> Any:
        flat = chosen_arguments(fun, args, kwargs, argnums, has_aux)
        check_inputs("grad", flat.primals, "biufc" if allow_int else "fc", holomorphic)
        outputs, linear, aux = flat.linearize()
        if not flat.results.is_leaf() or outputs[0].ndim:
            found = outputs[0].type if flat.results.is_leaf() else pytrees.describe(flat.results)
            raise ShapeError(
                f"grad needs a function with a scalar result, not {found}.",
                "Sum the result, use jacobian, or return (loss, extra) and pass has_aux=True.",
            )
        check_outputs("grad", outputs, holomorphic)
        slopes = flat.like_primals(pull_back(linear, [full(outputs[0].type, 1)]))
        value = (outputs[0], *aux) if has_aux else outputs[0]
        return value, slopes if isinstance(argnums, Sequence) else slopes[0]

    return both


def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """The gradient of the scalar function `fun` for the arguments `argnums`, by reverse mode.

    For a complex input x + iy the gradient of a real function is df/dx - i df/dy. With `has_aux`,
    `fun` returns a pair whose second part is passed through.

    Example:
        >>> float(plait.grad(lambda x: x**3)(2.0))
        12.0
    """
    both = value_and_grad(fun, argnums, has_aux, holomorphic, allow_int)

    @wraps(fun)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, slopes = both(*args, **kwargs)
        return (slopes, value[1]) if has_aux else slopes

    return gradient
