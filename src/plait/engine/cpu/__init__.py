"""Code for a CPU: products, FFTs, calls of BLAS, and the way through LLVM."""
