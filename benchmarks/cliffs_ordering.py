"""Sweeps sizes across the thresholds at which sorts, searches and FFTs change their code.

    cliffs_ordering.py [sweep ...]

Each line has plait's time for each element, and NumPy's time over plait's. A cliff is a jump in
that ratio between neighbours. Times are CPU time, so set PLAIT_NUM_THREADS=1.
"""

import sys
import time

import numpy as np

import plait
import plait.numpy as pnp

ELEMENTS = 1 << 18


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def rows(length):
    return [normal(-(-ELEMENTS // length), length)]


def top_k(xp, k, x):
    return pnp.top_k(x, k)[1] if xp is pnp else np.argpartition(-x, k - 1)[:, :k]


ROW_LENGTHS = (12, 13, 32, 33, 1024, 1025, 65_536, 65_537)
# Each has a function of the library, the size and the arguments; the sizes; and the arguments.
SWEEPS = {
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
        cells.append(f"{size}: {ours * 1e9 / args[0].size:.1f} ns {theirs / ours:.1f}x")
    print(f"{name:9}", " | ".join(cells), flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or SWEEPS:
        sweep(name)
