"""Linear algebra on stacks of matrices, as in `jax.numpy.linalg` and the Array API."""

from plait.engine.base.namespaces import lazy_attributes
from plait.numpy.linalg._determinants import det, slogdet
from plait.numpy.linalg._factorizations import (
    cholesky,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    svd,
    svdvals,
)
from plait.numpy.linalg._norms import cond, matrix_norm, norm, vector_norm
from plait.numpy.linalg._products import (
    cross,
    diagonal,
    matmul,
    matrix_power,
    matrix_transpose,
    multi_dot,
    outer,
    tensordot,
    trace,
    vecdot,
)
from plait.numpy.linalg._solving import (
    inv,
    lstsq,
    matrix_rank,
    pinv,
    solve,
    tensorinv,
    tensorsolve,
)

__all__ = [
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]
__getattr__ = lazy_attributes(__name__)
