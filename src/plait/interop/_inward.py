"""JAX functions under plait's transformations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from plait.api.signatures import wraps
from plait.engine.base.caches import Cache, cache_of
from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import DerivativeError, UnsupportedError
from plait.engine.core.array import Array, as_array
from plait.engine.ir import ArrayType, Dim, Size
from plait.interop._derivable import Derivable, Flags
from plait.interop._foreign import Foreign
from plait.interop._trees import SIGNATURES_KEPT, JaxTree, Outline, arguments_only, take_apart


class _Jax:
    """JAX's transformations, with forward mode through `custom_vjp` and plait's errors."""

    jit, vmap = staticmethod(jax.jit), staticmethod(jax.vmap)

    @staticmethod
    def jvp(function: Any, primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        def push(*values: Any) -> Any:
            return jax.jvp(function, values[: len(primals)], values[len(primals) :])

        try:
            jax.jit(push).lower(*map(_struct_of, [*primals, *tangents]))
        except TypeError:  # Only lowering finds a rule that JAX cannot run forwards.
            results, pullback = jax.vjp(function, *primals)
            return results, *_Jax.linear_transpose(pullback, results)(tuple(tangents))
        except (NotImplementedError, ValueError) as error:
            raise _no_derivative(error) from error
        return push(*primals, *tangents)

    @staticmethod
    def vjp(function: Any, *primals: Any) -> Any:
        results, pullback = _or_plait_error(jax.vjp)(function, *primals)
        return results, _or_plait_error(pullback)

    @staticmethod
    def linear_transpose(function: Any, *examples: Any) -> Any:
        return _or_plait_error(jax.linear_transpose(function, *examples))


def _struct_of(x: Any) -> Any:
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def _no_derivative(error: Exception) -> DerivativeError:
    return DerivativeError(
        f"JAX cannot take this derivative of a function from from_jax: {error}",
        "Write that part with plait's own functions, or give it a rule with custom_vjp.",
    )


def _or_plait_error(function: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(*args: Any) -> Any:
        try:
            return function(*args)
        except (NotImplementedError, ValueError, AssertionError) as error:
            raise _no_derivative(error) from error

    return guarded


class _InJax(NamedTuple):
    """The `Work` that JAX does."""

    function: Derivable
    device: Any

    @property
    def parts(self) -> list[Any]:
        return [self.function]

    def __call__(self, *operands: np.ndarray) -> Sequence[Any]:
        device = self.device or jax.default_device.value
        # These settings hold for this thread only, and until the call returns.
        with jax.enable_x64(True), jax.default_device(device), jax.core.eval_context():
            return jax.device_get(self.function.compiled(*operands))

    def tangent(self, active: Flags, wanted: Flags) -> _InJax:
        return self._replace(function=self.function.tangent(active, wanted))

    def transposed(self, linear: Flags, wanted: Flags) -> tuple[_InJax, Flags]:
        function, taken = self.function.transposed(linear, wanted)
        return self._replace(function=function), taken

    def batched(self, mapped: Flags) -> _InJax:
        axes = tuple(0 if flag else None for flag in mapped)
        return self._replace(function=self.function.batched(axes))


class JaxCall(Foreign):
    """A call of code that JAX has compiled."""


class _Traces:
    """A function of trees, on their arrays. It is traced once for each set of shapes."""

    def __init__(self, function: Any, arguments: Outline, weak: Flags) -> None:
        self.function, self.arguments, self.weak = function, arguments, weak
        self.derivable = Derivable(_Jax, self.replay, getattr(function, "__name__", "function"))
        self.traces: dict[Any, tuple[Any, Outline]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A jaxpr cannot be pickled, so a worker of a cluster traces the function again."""
        return vars(self) | {"traces": {}}

    def trace(self, operands: Sequence[Any]) -> tuple[Any, Outline]:
        """The jaxpr for `operands`, which need only shapes and dtypes, and its result's outline."""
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
            self.traces[key] = jax.make_jaxpr(flat)(*examples), outlines[0]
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
    """Run-time sizes as JAX's symbolic ones, which serve only to find the types of results."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        sizes = dict.fromkeys(d for x in arrays for d in x.type.shape if isinstance(d, Size))
        self.symbols = dict(zip(sizes, _symbols(len(sizes)), strict=True))
        self.sizes = {str(symbol): size for size, symbol in self.symbols.items()}

    def example(self, x: Array) -> Any:
        shape = [self.symbols[d] if isinstance(d, Size) else d for d in x.type.shape]
        return jax.ShapeDtypeStruct(shape, x.dtype)

    def dim(self, extent: Any) -> Dim:
        if isinstance(extent, int):
            return extent
        if str(extent) not in self.sizes:
            raise UnsupportedError(
                f"a function from from_jax returns an axis of run-time size {extent}.",
                "An axis of a result must be static, or as long as an axis of an argument.",
            )
        return self.sizes[str(extent)]

    def type(self, aval: Any) -> ArrayType:
        return ArrayType(map(self.dim, aval.shape), canonical_dtype(aval.dtype))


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
        with jax.enable_x64(True), arguments_only():
            jaxpr, results = traces.trace(list(map(sizes.example, arrays)))
        types = tuple(map(sizes.type, jaxpr.out_avals))
        outputs = JaxCall(_InJax(traces.derivable, device), types, bool(jaxpr.effects))(*arrays)
        weak = [aval.weak_type for aval in jaxpr.out_avals]
        return results.for_plait(map(Array.with_weak_type, outputs, weak))

    return call
