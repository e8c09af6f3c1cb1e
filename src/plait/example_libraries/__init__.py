"""What JAX keeps under `jax.example_libraries`."""

from plait.engine.base.namespaces import lazy_attributes

__all__: list[str] = []
__getattr__ = lazy_attributes(__name__, {"optimizers"})
