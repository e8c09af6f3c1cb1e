"""Numbers that JAX gave, kept in files because JAX takes long to compile its samplers.

With `PLAIT_RECORD_JAX=1` the tests ask the installed JAX, and write the files again.
"""

import json
import os
from pathlib import Path

import numpy as np


def from_jax(test_file, compute):
    """The list of arrays `compute(jax)`, in 64-bit mode. It is kept beside `test_file`."""
    path = Path(test_file).with_suffix(".json")
    if os.environ.get("PLAIT_RECORD_JAX") == "1":
        import jax

        with jax.enable_x64():
            arrays = list(map(np.asarray, compute(jax)))
        rows = [[str(x.dtype), x.shape, " ".join(map(str, x.flat))] for x in arrays]
        lines = ",\n".join(map(json.dumps, rows))
        path.write_text(f'{{"jax": "{jax.__version__}", "arrays": [\n{lines}\n]}}\n')
    return [
        np.array([word == "True" if dtype == "bool" else word for word in text.split()])
        .astype(dtype)
        .reshape(shape)
        for dtype, shape, text in json.loads(path.read_text())["arrays"]
    ]
