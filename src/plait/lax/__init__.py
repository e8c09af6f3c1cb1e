"""Control flow and low-level operations, as in `jax.lax`."""

from plait.lax._branches import cond, switch
from plait.lax._gradients import stop_gradient
from plait.lax._loops import associative_scan, fori_loop, map, scan, while_loop

__all__ = [
    "associative_scan",
    "cond",
    "fori_loop",
    "map",
    "scan",
    "stop_gradient",
    "switch",
    "while_loop",
]
