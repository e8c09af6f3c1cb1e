"""Factorizations of real matrices of a middling size, as loops that may run in SIMD lanes.

The code is written for one matrix. In a vector loop each lane has a matrix of its own, interleaved
with the others in memory. Lanes choose with `select`, and no lane's arithmetic depends on another.
So a matrix gets the same bits alone and in a stack.

| module            | holds                                                    |
|-------------------|----------------------------------------------------------|
| `vectors`         | the inner loops, and products                            |
| `elimination`     | Cholesky, LU and substitution                            |
| `reflections`     | QR, and the reductions to two or three diagonals         |
| `iteration`       | rotations, and what else the next two share              |
| `eigenvalues`     | the QL iteration, for symmetric matrices                 |
| `singular_values` | the QR iteration, for any matrix                         |
"""
