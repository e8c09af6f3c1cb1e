"""The translation of plait's programs into JAX's operations, for `to_jax`."""
