"""Sums of products: matrix products, correlations and Fourier transforms."""
