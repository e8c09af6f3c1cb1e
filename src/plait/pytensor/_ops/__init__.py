"""The translations of PyTensor's and PyMC's Ops, one family a file."""

from plait.pytensor._ops import (  # noqa: F401
    elementwise,
    graphs,
    indexing,
    linalg,
    random,
    reductions,
    routines,
    scan,
    shapes,
)
