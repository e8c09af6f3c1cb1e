"""SciPy's functions for plait's arrays, as in `jax.scipy`."""

from plait.engine.base.namespaces import lazy_attributes

__all__: list[str] = []
__getattr__ = lazy_attributes(
    __name__,
    {
        "fft",
        "integrate",
        "interpolate",
        "linalg",
        "ndimage",
        "optimize",
        "signal",
        "sparse",
        "special",
        "stats",
    },
)
