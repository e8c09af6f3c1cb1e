"""Which arguments are trained, and PennyLane's `grad` and `jacobian`, which work that out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from plait.api import derivatives, jacobians
from plait.api.signatures import wraps
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_inexact


class tensor(np.ndarray):
    """A NumPy array that says whether it is trained. Its slices and results inherit that."""

    __module__ = "plait.quantum.numpy"
    requires_grad: bool

    def __new__(
        cls, input_array: Any, *args: Any, requires_grad: bool = True, **kwargs: Any
    ) -> tensor:
        self = np.array(input_array, *args, **kwargs).view(cls)
        self.requires_grad = requires_grad
        return self

    def __array_finalize__(self, source: Any) -> None:
        self.requires_grad = getattr(source, "requires_grad", True)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        result = np.asarray(array).view(tensor)
        result.requires_grad = any(marks(context[1] if context else self))
        return result

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        # Whole numbers stay numbers, since they serve as wires and as keys.
        return (
            tensor(part, requires_grad=self.requires_grad) if isinstance(part, np.inexact) else part
        )

    def __reduce__(self) -> Any:
        return partial(tensor, requires_grad=self.requires_grad), (np.asarray(self),)

    def numpy(self) -> Any:
        """The plain array, or the number if it has no axes."""
        return np.asarray(self) if self.ndim else self.item()


def marks(tree: Any) -> list[bool]:
    """The `requires_grad` of those leaves that have one."""
    return [x.requires_grad for x in pytrees.flatten(tree)[0] if isinstance(x, tensor)]


def marked_positions(args: Sequence[Any]) -> tuple[int, ...]:
    """The arguments that are made of floating-point tensors with `requires_grad`."""

    def is_marked(x: Any) -> bool:
        return isinstance(x, tensor) and x.requires_grad and is_inexact(x.dtype)

    leaves = [pytrees.flatten(argument)[0] for argument in args]
    return tuple(k for k, own in enumerate(leaves) if own and all(map(is_marked, own)))


def marked_like(new: Any, old: Any) -> Any:
    """The pytree `new`, with a tensor wherever `old` has one and the value is not traced."""

    def marked(x: Array, before: Any) -> Any:
        return tensor(x) if isinstance(before, tensor) and x.contents is not None else x

    return pytrees.map_leaves(marked, new, old)


def _derivative(transform: Any, func: Callable[..., Any], argnums: Any) -> Callable[..., Any]:
    @wraps(func)
    def derived(*args: Any, **kwargs: Any) -> Any:
        positions = (marked_positions(args) or (0,)) if argnums is None else argnums
        is_single = argnums is None and len(positions) == 1
        return transform(func, positions[0] if is_single else positions)(*args, **kwargs)

    return derived


def grad(func: Callable[..., Any], argnums: Any = None) -> Callable[..., Any]:
    """`plait.grad`: by default for the arguments with `requires_grad`, or else for the first."""
    return _derivative(derivatives.grad, func, argnums)


def jacobian(func: Callable[..., Any], argnums: Any = None) -> Callable[..., Any]:
    """`plait.jacobian`, with the default of `grad`."""
    return _derivative(jacobians.jacobian, func, argnums)
