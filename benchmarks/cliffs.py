#!/usr/bin/env python3
"""Sweeps sizes across the thresholds at which plait changes its code: cliffs.py [sweep ...]

Each line has plait's time for each size, and NumPy's time over plait's. A cliff is a jump in that
ratio between neighbours. Times are CPU time, so set OMP_NUM_THREADS=1.
"""

import sys
import time

import numpy as np

import plait
import plait.numpy as pnp
from plait import lax

ELEMENTS = 1 << 18
ROW_LENGTHS = (12, 13, 32, 33, 1024, 1025, 65_536, 65_537)
ORDERS = (3, 6, 7, 8, 9, 12, 16, 25, 26, 32, 40, 41, 64)
SIDES = (1, 2, 4, 8, 9, 16, 33)


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape, dtype)


def rows(length):
    return [normal(-(-ELEMENTS // length), length)]


def matrices(*shapes):
    """Float32 arguments, in whose shapes `None` stands for the size."""
    return lambda n: [normal(*(k or n for k in shape), dtype=np.float32) for shape in shapes]


def factorization(name):
    def stack(order):
        a = normal(40_000 // order**2 + 64, order, order)
        return [a @ a.mT + np.eye(order)]

    return lambda xp, n, a: getattr(xp.linalg, name)(a), ORDERS, stack


def top_k(xp, k, x):
    return pnp.top_k(x, k)[1] if xp is pnp else np.argpartition(-x, k - 1)[:, :k]


def repeated(step):
    def run(xp, n, x):
        if xp is pnp:
            return lax.fori_loop(0, ELEMENTS // x.size + 2, lambda _, x: step(xp, x), x)
        for _ in range(ELEMENTS // x.size + 2):
            x = step(xp, x)
        return x

    return run


def smoothed_rows(xp, n, x):
    if xp is pnp:
        return plait.vmap(lambda row: lax.scan(lambda c, y: (0.5 * c + y,) * 2, 0.0, row)[1])(x)
    result = x.T.copy()
    for k in range(1, len(result)):
        result[k] += 0.5 * result[k - 1]
    return result.T


# Each has a function of the library, the size and the arguments; the sizes; and the arguments.
SWEEPS = {
    "a + a.T": (
        lambda xp, n, a: a + a.T,
        (63, 64, 500, 512, 2000, 2048),
        matrices((None, None)),
    ),
    "vmap scan": (smoothed_rows, (8, 15, 16, 250, 256, 4096, 20_000, 22_000), rows),
    "roll": (
        repeated(lambda xp, x: 0.5 * (xp.roll(x, 1) + xp.roll(x, -1))),
        (6, 7, 12, 13, 255, 256, 4095, 4096),
        lambda n: [normal(n)],
    ),
    "sort": (lambda xp, n, x: xp.sort(x), ROW_LENGTHS, rows),
    "argsort": (lambda xp, n, x: xp.argsort(x), ROW_LENGTHS, rows),
    "top_k": (top_k, (1, 16, 17, 62, 63, 240, 241, 1000), lambda k: rows(1000)),
    "queries": (
        lambda xp, n, queries, table: xp.searchsorted(table, queries),
        (255, 256, 1562, 1563, 10_000),
        lambda n: [normal(n), np.sort(normal(100_000))],
    ),
    "table": (
        lambda xp, n, queries, table: xp.searchsorted(table, queries),
        (7, 8, 12, 13, 64, 65, 32_768, 32_769),
        lambda n: [normal(ELEMENTS), np.sort(normal(n))],
    ),
    "fft rows": (lambda xp, n, x: xp.fft.fft(x), (7, 8, 9, 16), lambda n: [normal(n, 1024) + 0j]),
    "fft": (
        lambda xp, n, x: xp.fft.fft(x),
        (23, 29, 64, 1009, 4096, 8192, 8640, 65_536),
        lambda n: [rows(n)[0] + 0j],
    ),
    "rfft": (lambda xp, n, x: xp.fft.rfft(x), (4000, 4096, 16_384, 17_280), lambda n: [normal(n)]),
    **{name: factorization(name) for name in ("cholesky", "inv", "qr", "eigh", "svd")},
    "x @ w.T": (lambda xp, n, x, w: x @ w.T, SIDES, matrices((None, 2048), (2048, 2048))),
    "x @ w": (lambda xp, n, x, w: x @ w, SIDES, matrices((None, 2048), (2048, 2048))),
    "w @ x": (lambda xp, n, w, x: w @ x, SIDES, matrices((2048, 2048), (2048, None))),
    "w.T @ x": (lambda xp, n, w, x: w.T @ x, SIDES, matrices((2048, 2048), (2048, None))),
    "x.T @ x": (lambda xp, n, x: x.T @ x, (8, 21, 33, 63, 64, 200), matrices((20_000, None))),
}


def seconds(function, *args):
    times = []
    while len(times) < 3 or sum(times) < 0.02:
        start = time.process_time()
        function(*args)
        times.append(time.process_time() - start)
    return min(times)


def sweep(name):
    function, sizes, make = SWEEPS[name]
    compiled, cells = plait.jit(lambda *args: function(pnp, *args), static_argnums=0), []
    for size in sizes:
        args = make(size)
        arrays = list(map(pnp.asarray, args))
        compiled(size, *arrays)
        ours, theirs = seconds(compiled, size, *arrays), seconds(function, np, size, *args)
        cells.append(f"{size}: {ours * 1e3:.3g} ms {theirs / ours:.1f}x")
    print(f"{name:9}", " | ".join(cells), flush=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or SWEEPS:
        sweep(chosen)
