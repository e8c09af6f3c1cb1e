"""Sweeps sizes across the thresholds at which products and factorizations change their code.

    cliffs_matrices.py [sweep ...]

Each line has plait's time for each size, and NumPy's time over plait's. A cliff is a jump in that
ratio between neighbours. Times are CPU time, so set OMP_NUM_THREADS=1.
"""

import sys
import time

import numpy as np

import plait
import plait.numpy as pnp

ORDERS = (3, 6, 7, 8, 9, 12, 16, 25, 26, 32, 40, 41, 64)
SIDES = (1, 2, 4, 8, 9, 16, 33)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape, dtype)


def stack(order):
    a = normal(40_000 // order**2 + 64, order, order, dtype=np.float64)
    return [a @ a.mT + np.eye(order)]


def factorization(name):
    return lambda xp, a: getattr(xp.linalg, name)(a), ORDERS, stack


SWEEPS = {name: factorization(name) for name in ("cholesky", "inv", "qr", "eigh", "svd")} | {
    "x @ w.T": (lambda xp, x, w: x @ w.T, SIDES, lambda n: [normal(n, 2048), normal(2048, 2048)]),
    "x @ w": (lambda xp, x, w: x @ w, SIDES, lambda n: [normal(n, 2048), normal(2048, 2048)]),
    "w @ x": (lambda xp, w, x: w @ x, SIDES, lambda n: [normal(2048, 2048), normal(2048, n)]),
    "w.T @ x": (lambda xp, w, x: w.T @ x, SIDES, lambda n: [normal(2048, 2048), normal(2048, n)]),
    "x.T @ x": (lambda xp, x: x.T @ x, (8, 21, 33, 63, 64, 200), lambda n: [normal(20_000, n)]),
}


def seconds(function, *args):
    times = []
    for _ in range(5):
        start = time.process_time()
        function(*args)
        times.append(time.process_time() - start)
    return min(times)


def sweep(name):
    function, sizes, make = SWEEPS[name]
    compiled, cells = plait.jit(lambda *args: function(pnp, *args)), []
    for size in sizes:
        args = make(size)
        ours, theirs = seconds(compiled, *map(pnp.asarray, args)), seconds(function, np, *args)
        cells.append(f"{size}: {ours * 1e3:.2f} ms {theirs / ours:.1f}x")
    print(f"{name:9}", " | ".join(cells), flush=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or SWEEPS:
        sweep(chosen)
