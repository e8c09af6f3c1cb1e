"""Random numbers from explicit keys, as in `jax.random`, and the same ones for the same key."""

from plait.core.namespaces import lazy_attributes as _lazy_attributes
from plait.random._keys import (
    PRNGKey,
    bits,
    clone,
    fold_in,
    key,
    key_data,
    key_dtype,
    key_impl,
    split,
    wrap_key_data,
)
from plait.random._uniform import normal, uniform

__all__ = [
    "PRNGKey",
    "bits",
    "clone",
    "fold_in",
    "key",
    "key_data",
    "key_dtype",
    "key_impl",
    "normal",
    "split",
    "uniform",
    "wrap_key_data",
]
__getattr__ = _lazy_attributes(__name__)
