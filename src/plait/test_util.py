"""Checking derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from plait.api.derivatives import jvp, vjp
from plait.engine.base.dtypes import computing_dtype, float_info
from plait.engine.base.errors import ArgumentError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core import pytrees
from plait.engine.ir.kinds import is_inexact, kind_of

__all__ = ["check_grads", "check_jvp", "check_vjp"]
__getattr__ = lazy_attributes(__name__)

_Function = Callable[..., Any]
# The step and the tolerance. Central differences err by step**2, plus rounding over the step.
_BY_BITS = {64: (1e-5, 1e-5), 32: (2e-3, 5e-3), 16: (0.125, 0.125)}


def _inexact_leaves(tree: Any) -> list[np.ndarray]:
    leaves = map(np.asarray, pytrees.flatten(tree)[0])
    return [leaf for leaf in leaves if is_inexact(leaf.dtype)]


def _random_like(tree: Any, seed: int) -> Any:
    """A direction for each inexact leaf, and zeros for the others."""
    generator = np.random.default_rng(seed)

    def draw(leaf: Any) -> np.ndarray:
        leaf = np.asarray(leaf)
        real, imaginary = generator.standard_normal((2, *leaf.shape))
        by_kind = {"f": real, "c": real + 1j * imaginary}
        values = by_kind.get(kind_of(leaf.dtype), np.zeros_like(real))
        return np.asarray(values, leaf.dtype)

    return pytrees.map_leaves(draw, tree)


def _pairing(a: Any, b: Any) -> float:
    """The real part of the sum of products, without conjugation: JAX's convention."""
    pairs = zip(_inexact_leaves(a), _inexact_leaves(b), strict=True)
    return sum(float(np.sum(x * y, dtype=complex).real) for x, y in pairs)


class _Differences:
    """`f` and its slope along a random direction, and how closely a derivative must agree."""

    def __init__(self, f: _Function, args: Any, atol: Any, rtol: Any, eps: Any, label: str) -> None:
        self.value, self.direction, self.label = f(*args), _random_like(args, 0), label
        widths = [float_info(x.dtype).bits for x in _inexact_leaves((args, self.value))]
        step, tolerance = _BY_BITS[min(widths, default=64)]
        step = step if eps is None else eps
        self.atol, self.rtol = (tolerance if t is None else t for t in (atol, rtol))

        def moved(distance: float) -> list[np.ndarray]:
            def move(x: Any, dx: np.ndarray) -> Any:
                if not is_inexact(dx.dtype):
                    return x
                return np.asarray(x) + dx.dtype.type(distance) * dx

            return _inexact_leaves(f(*pytrees.map_leaves(move, args, self.direction)))

        self.slope = [(a - b) / (2 * step) for a, b in zip(moved(step), moved(-step), strict=True)]

    def compare(self, found: Any, wanted: Any, what: str) -> None:
        message = f"{self.label}: {what}" if self.label else what
        for x, y in zip(_inexact_leaves(found), _inexact_leaves(wanted), strict=True):
            x, y = (z.astype(computing_dtype(z.dtype)) for z in (x, y))
            np.testing.assert_allclose(x, y, self.rtol, self.atol, err_msg=message)


def check_jvp(
    f: _Function,
    f_jvp: _Function,
    args: Sequence[Any],
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
    err_msg: str = "",
) -> None:
    """Assert that `f_jvp(args, tangents)` gives the value of `f` and its directional derivative."""
    reference = _Differences(f, tuple(args), atol, rtol, eps, err_msg)
    value, tangent = f_jvp(tuple(args), reference.direction)
    reference.compare(value, reference.value, "the value differs from the function's")
    reference.compare(tangent, reference.slope, "the tangent differs from finite differences")


def check_vjp(
    f: _Function,
    f_vjp: _Function,
    args: Sequence[Any],
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
    err_msg: str = "",
) -> None:
    """Assert that `f_vjp(*args)` gives the value of `f` and its pullback."""
    reference = _Differences(f, tuple(args), atol, rtol, eps, err_msg)
    value, pullback = f_vjp(*args)
    reference.compare(value, reference.value, "the value differs from the function's")
    weights = _random_like(value, 1)
    reference.compare(
        _pairing(pullback(weights), reference.direction),
        _pairing(weights, reference.slope),
        "the cotangent differs from finite differences",
    )


def check_grads(
    f: _Function,
    args: Sequence[Any],
    order: int,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Assert that the derivatives of `f` at `args` match central differences with step `eps`.

    Every nesting of `modes`, up to `order` deep, is checked along a fixed random direction. The
    default tolerances are 1e-5, or 5e-3 if an argument or a result is in single precision.

    Example:
        >>> plait.test_util.check_grads(lambda x, y: pnp.sin(x) * y, (0.5, 2.0), order=2)
    """
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        raise ArgumentError(
            f"check_grads needs an order of 1 or more and modes among 'fwd' and 'rev', not {order} "
            f"and {modes!r}."
        )
    args = tuple(args)

    def check(function: _Function, depth: int, name: str) -> None:
        def forward(*point: Any) -> Any:
            return jvp(function, point, _random_like(args, 2 * depth))[1]

        def backward(*point: Any) -> Any:
            return vjp(function, *point)[1](weights)

        if "fwd" in modes:
            check_jvp(function, partial(jvp, function), args, atol, rtol, eps, f"jvp of {name}")
            if depth < order:
                check(forward, depth + 1, f"jvp of {name}")
        if "rev" in modes:
            check_vjp(function, partial(vjp, function), args, atol, rtol, eps, f"vjp of {name}")
            if depth < order:
                weights = _random_like(function(*args), 2 * depth + 1)
                check(backward, depth + 1, f"vjp of {name}")

    check(f, 1, getattr(f, "__name__", "the function"))
