"""JAX's programs on plait, and functions of each inside the other. JAX is imported on first use."""

from __future__ import annotations

import warnings as _warnings
from collections.abc import Callable
from typing import Any

from plait.engine.base.extras import require_extra as _require_extra
from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.interop._log import LeftToXla as _LeftToXla
from plait.interop._log import Log

__all__ = ["Log", "as_jax", "disable", "enable", "from_jax", "register_rule", "to_jax"]
__getattr__ = _lazy_attributes(__name__)

_logs: list[Log] = []  # One for each `enable` that is in force. The last is written to.


def enable() -> Log:
    """From now on, run what JAX would hand to XLA on a CPU as plait's code.

    Arrays, transformations, settings and results stay JAX's. What plait cannot translate stays with
    XLA, and the `Log` says why. JAX forgets what it has compiled so far.

    Example:
        >>> import jax
        >>> with plait.interop.enable() as log:
        ...     total = jax.lax.fori_loop(0, 10, lambda i, x: x + i, 0)
        >>> int(total), len(log.compiled)
        (45, 1)
    """
    _require_extra("jax", "jax", "plait.interop.enable")

    def end() -> None:
        if log in _logs:
            _logs.remove(log)
            _apply()

    _logs.append(log := Log(end))
    _apply()
    return log


def disable() -> None:
    """Leave JAX's programs to XLA again."""
    if _logs:
        _logs.clear()
        _apply()


def _apply() -> None:
    try:
        from plait.interop._switch import set_switch

        set_switch(_logs[-1] if _logs else None)
    except Exception as error:  # A later JAX may have changed anything.
        reason = f"this version of JAX lacks what plait needs: {error!r}"
        for log in _logs[-1:]:
            log.left_to_xla.append(_LeftToXla("every program", reason))
            _warnings.warn(f"plait leaves everything to XLA: {reason}", stacklevel=3)


def register_rule(primitive: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator for the function that computes one of JAX's primitives in plait.

    The function takes plait's arrays, and the primitive's parameters by keyword.

    Example:
        >>> import jax.extend
        >>> triple = jax.extend.core.Primitive("triple")
        >>> _ = triple.def_abstract_eval(lambda x: x)
        >>> _ = plait.interop.register_rule(triple)(lambda x: 3 * x)
        >>> float(plait.grad(plait.interop.from_jax(triple.bind))(1.0))
        3.0
    """
    _require_extra("jax", "jax", "plait.interop.register_rule")
    from plait.interop._jaxprs.rules import users_rule

    return users_rule(primitive)


def from_jax(fun: Callable[..., Any], *, device: Any = None) -> Callable[..., Any]:
    """Make a JAX function usable under plait's `jit`, `grad`, `jvp` and `vmap`.

    JAX traces `fun` in 64 bits, and plait translates it, with its custom rules. With a `device`,
    plait instead calls code that JAX compiles for that device. Arrays and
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
