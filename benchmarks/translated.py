"""Check that `to_jax` gives plait's results on the workloads: all of them, or those named."""

import sys

import arrays
import circuits
import jax
import numpy as np

import plait

TOLERANCES = {"float32": 1e-5, "float64": 1e-11}


def build(name):
    if name in arrays.WORKLOADS:
        return arrays.WORKLOADS[name][1](plait, plait.numpy)

    def rolled(count, body):
        plait.quantum.for_loop(count)(body)()

    stack = circuits.Stack(
        plait.quantum, plait.numpy, plait.grad, plait.vmap, rolled, "default.qubit", "best"
    )
    return circuits.WORKLOADS[name][1](stack)


def agrees(name):
    """Sampled workloads differ by their noise, and the others relative to their largest value."""
    function, args = build(name)
    expected = list(map(np.asarray, plait.tree.leaves(plait.jit(function)(*args))))
    found = jax.tree.leaves(jax.jit(plait.interop.to_jax(function))(*args))
    error = max(
        np.abs(x - y).max() / (1 if name in circuits.SAMPLED else np.abs(y).max())
        for x, y in zip(found, expected, strict=True)
    )
    tolerance = circuits.SAMPLED.get(name, TOLERANCES[expected[0].dtype.name])
    print(f"{name:24} differs by {error:.1e}, of {tolerance:.0e} allowed", flush=True)
    return error <= tolerance


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    print(f"JAX {jax.__version__} on {jax.default_backend()}")
    verdicts = list(map(agrees, sys.argv[1:] or [*arrays.WORKLOADS, *circuits.WORKLOADS]))
    sys.exit(not all(verdicts))
