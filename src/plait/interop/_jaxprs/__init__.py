"""The translation of JAX's programs, its jaxprs, into plait's. Each file has a family of rules."""

from plait.interop._jaxprs import (
    arrays,
    callbacks,
    control,
    elementwise,
    linalg,
    random,
    reductions,
)

__all__ = ["arrays", "callbacks", "control", "elementwise", "linalg", "random", "reductions"]
