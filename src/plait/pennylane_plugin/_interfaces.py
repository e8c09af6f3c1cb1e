"""plait's functions under the differentiation of Autograd, PyTorch and JAX, to any order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import autograd
import numpy as np
import pennylane
from autograd.tracer import Box

import plait
from plait.engine.base.lists import cut, expand, merge, separate
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex
from plait.interop import as_jax
from plait.quantum._operators.nodes import constant_value

Flags = tuple[bool, ...]
Back = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]
_PLAIN = (float, int, complex, np.ndarray, np.generic)


def is_traced(value: Any) -> bool:
    """Whether some library differentiates or traces it."""
    if isinstance(value, _PLAIN):
        return False
    if isinstance(value, Array):
        return constant_value(value) is None
    return isinstance(value, Box) or pennylane.math.requires_grad(value)


def known(value: Any) -> np.ndarray:
    """A value that is not traced, as NumPy's."""
    is_plain = isinstance(value, (*_PLAIN, Array))
    return np.asarray(value if is_plain else pennylane.math.to_numpy(value))


def unboxed_objects(value: Any) -> Any:
    """PennyLane turns a list of Autograd's scalars into an array of objects."""
    is_of_objects = isinstance(value, np.ndarray) and value.dtype == object
    return autograd.numpy.array(value.tolist()) if is_of_objects else value


def nesting_of(value: Any) -> int:
    """How many derivatives Autograd is taking of it."""
    return 1 + nesting_of(value._value) if isinstance(value, Box) else 0


class Function:
    """A plait function of arrays that gives a list of them. It is compiled once it has recurred."""

    def __init__(self, function: Callable[..., Any], runs_before_compiling: int) -> None:
        self.function, self.runs_before_compiling = function, runs_before_compiling
        self._runs = 0
        self._pullbacks: dict[Flags, Function] = {}

    @cached_property
    def _compiled(self) -> Any:
        return plait.jit(self.function)

    @cached_property
    def for_jax(self) -> Any:
        return as_jax(self.function)

    def __call__(self, operands: Sequence[np.ndarray]) -> list[Any]:
        self._runs += 1
        function = self._compiled if self._runs > self.runs_before_compiling else self.function
        return [x if isinstance(x, dict) else np.array(x) for x in function(*operands)]

    def vjp(self, operands: Sequence[np.ndarray], trained: Flags) -> tuple[list[Any], Back]:
        """The results, and a function from their cotangents to those of the `trained` operands."""
        return self(operands), lambda cotangents: self.pullback(trained)([*operands, *cotangents])

    def pullback(self, trained: Flags) -> Function:
        """The same as one function, of the operands and the cotangents."""

        def pull(*values: Any) -> Sequence[Any]:
            operands, cotangents = cut(values, len(trained))
            fixed, chosen = separate(trained, operands)
            results, back = plait.vjp(
                lambda *own: list(self.function(*merge(trained, fixed, own))), *chosen
            )
            pairs = zip(cotangents, results, strict=True)
            return back([(c if is_complex(x.dtype) else c.real).astype(x.dtype) for c, x in pairs])

        if trained not in self._pullbacks:
            self._pullbacks[trained] = Function(pull, self.runs_before_compiling)
        return self._pullbacks[trained]


class Library:
    """How one library joins scalars into a vector, and calls a `Function`."""

    def vector(self, scalars: Sequence[Any]) -> Any:
        return np.real_if_close(np.array(scalars) * 1.0)

    def call(self, function: Function, operands: Sequence[Any]) -> Sequence[Any]:
        return function(operands)


@autograd.extend.primitive
def _vector_in_autograd(*scalars: Any) -> np.ndarray:
    """Autograd's own `array` takes a step for each scalar."""
    return np.array(scalars) * 1.0


@autograd.extend.primitive
def _call_in_autograd(function: Function, trained: Flags, saved: list[Back], *operands: Any) -> Any:
    results, back = function.vjp(list(map(np.asarray, operands)), trained)
    saved.append(back)
    return tuple(results)


def _back_in_autograd(positions: Any, _: Any, arguments: Any, __: Any) -> Any:
    function, trained, saved, *operands = arguments

    def back(given: Any) -> list[Any]:
        cotangents = list(given)
        if any(isinstance(x, Box) for x in (*operands, *cotangents)):  # A further derivative.
            found = AUTOGRAD.call(function.pullback(trained), [*operands, *cotangents])
        else:
            found = saved[0](list(map(np.asarray, cotangents)))
        found = expand(trained, found)
        return [found[k - 3] for k in positions]

    return back


autograd.extend.defvjp_argnums(_call_in_autograd, _back_in_autograd)
autograd.extend.defvjp_argnums(
    _vector_in_autograd, lambda positions, *_: lambda vector: [vector[k] for k in positions]
)


class _Autograd(Library):
    def vector(self, scalars: Sequence[Any]) -> Any:
        return _vector_in_autograd(*scalars)

    def call(self, function: Function, operands: Sequence[Any]) -> Sequence[Any]:
        trained = tuple([isinstance(x, Box) for x in operands])
        results = _call_in_autograd(function, trained, [], *operands)
        return [results[k] for k in range(len(results))]


@cache
def _function_of_torch() -> Any:
    import torch

    def arrays(tensors: Sequence[Any]) -> list[np.ndarray]:
        return [x.numpy(force=True) if torch.is_tensor(x) else x for x in tensors]

    class Call(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, function: Function, *operands: Any) -> Any:
            context.function, context.operands = function, operands
            context.device = next(x.device for x in operands if torch.is_tensor(x))
            results, context.back = function.vjp(arrays(operands), context.needs_input_grad[1:])
            return tuple(torch.tensor(x, device=context.device) for x in results)

        @staticmethod
        def backward(context: Any, *given: Any) -> Any:
            # PyTorch's cotangents are the conjugates of plait's.
            trained, cotangents = context.needs_input_grad[1:], [x.conj() for x in given]
            if torch.is_grad_enabled():  # A further derivative may follow.
                pullback = context.function.pullback(trained)
                found = Call.apply(pullback, *context.operands, *cotangents)
            else:
                found = context.back(arrays(cotangents))
                found = [torch.tensor(x, device=context.device) for x in found]
            return None, *expand(trained, [x.conj() for x in found])

    return Call


class _Torch(Library):
    def vector(self, scalars: Sequence[Any]) -> Any:
        return pennylane.math.stack(scalars, like="torch")

    def call(self, function: Function, operands: Sequence[Any]) -> Sequence[Any]:
        return _function_of_torch().apply(function, *operands)


class _Jax(Library):
    def vector(self, scalars: Sequence[Any]) -> Any:
        return pennylane.math.stack(scalars, like="jax")

    def call(self, function: Function, operands: Sequence[Any]) -> Sequence[Any]:
        return function.for_jax(*operands)


NUMPY, AUTOGRAD, JAX = Library(), _Autograd(), _Jax()
_LIBRARIES = {"autograd": AUTOGRAD, "jax": JAX, "torch": _Torch()}


def library_of(values: Sequence[Any]) -> Library:
    """The one that traces any of `values`."""
    traced = next(filter(is_traced, values), None)
    return NUMPY if traced is None else _LIBRARIES[pennylane.math.get_interface(traced)]
