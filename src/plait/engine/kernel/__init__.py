"""The loop language that primitives lower to.

Code is written as if for one scalar at a time. Inside `control.vector_loop` the same code runs on
several lanes at once: values that depend on the lane become SIMD vectors, and branches and loops
on them run under a mask.

| module      | holds                                                       |
|-------------|-------------------------------------------------------------|
| `code`      | functions, blocks and instructions, and their LLVM text     |
| `scalars`   | `Scalar` and `Complex` values with their arithmetic         |
| `maths`     | elementary functions                                        |
| `control`   | branches, loops, checks and parallel tasks                  |
| `access`, `runs` | loads and stores, in SIMD lanes too                    |
| `memory`    | strided views, buffers and copies                           |
| `gemm`      | products of real matrices                                   |
| `fft`       | Fourier transforms                                          |
| `libraries` | calls into BLAS and LAPACK                                  |
"""
