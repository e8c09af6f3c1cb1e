"""Discrete Fourier transforms whose length has only small prime factors."""
