"""Factorizations and solvers, for stacks of matrices.

| module        | holds                                                        |
|---------------|--------------------------------------------------------------|
| `base`        | what they share: the walk over a stack, and labels for it    |
| `matrices`    | transposes, triangles and diagonals, for derivative rules    |
| `triangular`  | substitution                                                 |
| `lu`          | LU with pivoting, and the solves and determinants that use it |
| `cholesky`    | Cholesky and its derivatives                                 |
| `qr`          | Householder QR                                               |
| `spectral`    | eigenvalues and singular values                              |
| `ties`        | their derivatives where values coincide                      |
| `tridiagonal` | tridiagonal systems                                          |
| `rare`        | factorizations that call back into SciPy                     |
"""
