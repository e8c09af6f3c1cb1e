"""Work that plait has JAX do, with its derivatives: what has no translation, or is for a device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from plait.interop._derivable import Derivable, Flags
from plait.interop._foreign import Foreign
from plait.interop._jaxprs.derivatives import no_derivative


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
            raise no_derivative(error) from error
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


def _or_plait_error(function: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(*args: Any) -> Any:
        try:
            return function(*args)
        except (NotImplementedError, ValueError, AssertionError) as error:
            raise no_derivative(error) from error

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


def in_jax(function: Callable[..., Sequence[Any]], name: str) -> Derivable:
    return Derivable(_Jax, function, name)


def call_jax(work: Derivable, types: Any, has_effects: bool, device: Any = None) -> JaxCall:
    return JaxCall(_InJax(work, device), tuple(types), has_effects)
