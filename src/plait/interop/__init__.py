"""JAX functions inside plait, and plait functions inside JAX. JAX is imported on first use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.engine.base.extras import require_extra as _require_extra
from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes

__all__ = ["as_jax", "from_jax", "to_jax"]
__getattr__ = _lazy_attributes(__name__)


def from_jax(fun: Callable[..., Any], *, device: Any = None) -> Callable[..., Any]:
    """Make a JAX function usable under plait's `jit`, `grad`, `jvp` and `vmap`.

    JAX compiles `fun` and its derivatives in 64 bits, for `device` if one is given. Arrays and
    numbers among the arguments are traced, and other leaves are static. A result that only JAX
    knows as a pytree, such as the pullback of `jax.vjp`, becomes a callable pytree of plait's.

    Example:
        >>> import jax
        >>> cube = plait.interop.from_jax(lambda x: jax.numpy.power(x, 3))
        >>> float(plait.jit(plait.grad(cube))(2.0))
        12.0
    """
    _require_extra("jax", "jax", "plait.interop.from_jax")
    from plait.interop._inward import imported

    return imported(fun, device)


def as_jax(fun: Callable[..., Any]) -> Callable[..., Any]:
    """Make a plait function callable inside JAX's `jit`, `grad`, `jvp` and `vmap`.

    JAX calls plait's native code for `fun` and for its derivatives, on the CPU.

    Example:
        >>> import jax
        >>> total = plait.interop.as_jax(lambda x: pnp.sum(x[x > 0] ** 2))
        >>> jax.jit(jax.grad(total))(np.array([-1.0, 3.0])).tolist()
        [0.0, 6.0]
    """
    _require_extra("jax", "jax", "plait.interop.as_jax")
    from plait.interop._outward import NATIVE, exported

    return exported(fun, NATIVE)


def to_jax(fun: Callable[..., Any]) -> Callable[..., Any]:
    """Translate a plait function into JAX operations, which XLA compiles for any of its devices.

    Derivatives are plait's, custom rules included, and are translated in turn.

    Raises:
        UnsupportedError: When it is traced, naming what has no translation: an array whose size
            depends on values, a callback, or a rare factorization.

    Example:
        >>> import jax
        >>> power = plait.interop.to_jax(lambda x: lax.fori_loop(0, 3, lambda i, y: x * y, x))
        >>> float(jax.jit(jax.grad(power))(2.0))
        32.0
    """
    _require_extra("jax", "jax", "plait.interop.to_jax")
    from plait.interop._outward import TRANSLATED, exported

    return exported(fun, TRANSLATED)
