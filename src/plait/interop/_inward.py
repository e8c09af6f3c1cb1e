"""JAX functions under plait's transformations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import jax
from jax.extend.core import jaxpr_as_fun

from plait.api.jitting.jit import jit
from plait.api.signatures import wraps
from plait.engine.base.caches import Cache, cache_of
from plait.engine.base.errors import ConcretizationError
from plait.engine.control.custom import call_with_rule
from plait.engine.core.array import Array, as_array
from plait.engine.ir import Size
from plait.interop import _private as private
from plait.interop._derivable import Flags
from plait.interop._in_jax import call_jax, in_jax
from plait.interop._jaxprs.derivatives import JaxDerivative
from plait.interop._jaxprs.values import Untranslatable, type_of
from plait.interop._jaxprs.walk import Equation, Walk
from plait.interop._trees import SIGNATURES_KEPT, JaxTree, Outline, take_apart


class _Differentiable(Walk):
    """Keeps custom rules, and has JAX run an equation that has no translation."""

    is_differentiable = True

    def tracing(self) -> Any:
        return jax.enable_x64(True)

    def with_jax_derivative(self, equation: Equation, function: Any, operands: Any) -> Any:
        return call_with_rule(function, JaxDerivative(equation), operands, is_closed=True)

    def without_rule(self, equation: Equation, operands: Any, error: Untranslatable) -> Any:
        original = equation.original
        dtypes = [getattr(x.aval, "dtype", None) for x in (*original.invars, *original.outvars)]
        own = [x.dtype for x in (*operands, *equation.types)]
        if self.sizes or dtypes != own:
            raise error  # Then JAX runs the equation around this one, or the whole function.
        work = in_jax(private.equation_as_function(original), original.primitive.name)
        return call_jax(work, equation.types, bool(original.effects))(*operands)


def _translation(jaxpr: Any) -> Callable[..., Sequence[Array]]:
    def run(*arrays: Array) -> list[Array]:
        walk = _Differentiable(_Sizes(arrays).sizes)
        with walk.tracing():
            return walk.run(jaxpr, [x.with_weak_type(False) for x in arrays])

    return jit(run)


class _Traces:
    """A function of trees, on their arrays. It is traced once for each set of shapes."""

    def __init__(self, function: Any, arguments: Outline, weak: Flags) -> None:
        self.function, self.arguments, self.weak = function, arguments, weak
        self.derivable = in_jax(self.replay, getattr(function, "__name__", "function"))
        self.traces: dict[Any, tuple[Any, Outline, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A jaxpr cannot be pickled, so a worker of a cluster traces the function again."""
        return vars(self) | {"traces": {}}

    def trace(self, operands: Sequence[Any]) -> tuple[Any, Outline, Any]:
        """For these shapes and dtypes: the jaxpr, its result's outline, and its translation."""
        key = tuple((x.shape, x.dtype) for x in operands)
        if key not in self.traces:
            outlines = []

            def flat(*arrays: Any) -> list[Any]:
                args, kwargs = self.arguments.filled(arrays, typed_keys=True)
                outputs, outline = take_apart(self.function(*args, **kwargs))
                outlines.append(outline)
                return outputs

            examples = [
                jax.ShapeDtypeStruct(*type, weak_type=weak)
                for type, weak in zip(key, self.weak, strict=True)
            ]
            try:
                jaxpr = jax.make_jaxpr(flat)(*examples)
            except TypeError as error:  # JAX wraps the error of an array that plait is tracing.
                if isinstance(error.__cause__, ConcretizationError):
                    raise error.__cause__ from None
                raise
            self.traces[key] = jaxpr, outlines[0], _translation(jaxpr)
        return self.traces[key]

    def replay(self, *operands: Any) -> list[Any]:
        return jaxpr_as_fun(self.trace(operands)[0])(*operands)


def _traces_of(function: Any, cache: Cache, arguments: Outline, weak: Flags) -> _Traces:
    key = arguments, weak
    return cache.remember(key, cache.get(key) or _Traces(function, arguments, weak))


@lru_cache(maxsize=16)
def _symbols(count: int) -> Sequence[Any]:
    return jax.export.symbolic_shape(", ".join(f"n{k}" for k in range(count))) if count else ()


class _Sizes:
    """Run-time sizes as JAX's symbolic ones, which stand for them while JAX traces."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        sizes = dict.fromkeys(d for x in arrays for d in x.type.shape if isinstance(d, Size))
        self.symbols = dict(zip(sizes, _symbols(len(sizes)), strict=True))
        self.sizes = {str(symbol): size for size, symbol in self.symbols.items()}

    def example(self, x: Array) -> Any:
        shape = [self.symbols[d] if isinstance(d, Size) else d for d in x.type.shape]
        return jax.ShapeDtypeStruct(shape, x.dtype)


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def imported(function: Callable[..., Any], device: Any) -> Callable[..., Any]:
    if isinstance(function, JaxTree):  # It holds arrays, which may be traced.
        return partial(imported(_call, device), function)

    cache = cache_of(function, "from_jax", SIGNATURES_KEPT)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, arguments = take_apart((args, kwargs))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return function(*args, **kwargs)
        arrays = list(map(as_array, leaves))
        traces = _traces_of(function, cache, arguments, tuple(x.weak_type for x in arrays))
        sizes = _Sizes(arrays)
        with jax.enable_x64(True):
            jaxpr, results, translation = traces.trace(list(map(sizes.example, arrays)))
        outputs = None
        if device is None:
            with suppress(Untranslatable):
                outputs = translation(*arrays)
        if outputs is None:
            types = [type_of(aval, sizes.sizes) for aval in jaxpr.out_avals]
            outputs = call_jax(traces.derivable, types, bool(jaxpr.effects), device)(*arrays)
        weak = [aval.weak_type for aval in jaxpr.out_avals]
        return results.for_plait(map(Array.with_weak_type, outputs, weak))

    return call
