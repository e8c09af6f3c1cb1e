"""The forward-only workloads of `fields.py` as loops for Numba, threaded where they can be."""

import numpy as np
from numba import njit, prange


@njit(parallel=True)
def asian_option(shocks):
    total = 0.0
    for path in prange(shocks.shape[0]):
        level = prices = 0.0
        for shock in shocks[path]:
            level += 1e-4 + 0.0126 * shock
            prices += 100 * np.exp(level)
        total += max(prices / shocks.shape[1] - 100, 0.0)
    return total / shocks.shape[0]


@njit
def _distance(t, direction):
    x, y, z = t * direction[0], 1 + t * direction[1], t * direction[2] - 4
    ring = np.sqrt(x**2 + z**2) - 1.5
    return min(np.sqrt(ring**2 + y**2) - 0.5, y + 1)


@njit(parallel=True)
def ray_march(rays):
    depths = np.empty(len(rays))
    for ray in prange(len(rays)):
        t, gap = 0.0, _distance(0.0, rays[ray])
        while gap > 1e-4 and t < 20:
            t += gap
            gap = _distance(t, rays[ray])
        depths[ray] = t
    return depths


@njit
def spiking_network(drive):
    v, u = np.full_like(drive, -65.0), np.full_like(drive, -13.0)
    rate = total = 0.0
    for _ in range(2000):
        fired = 0
        for i in range(len(drive)):
            v[i] += 0.25 * (0.04 * v[i] * v[i] + 5 * v[i] + 140 - u[i] + drive[i] - 50 * rate)
            u[i] += 0.005 * (0.2 * v[i] - u[i])
            if v[i] > 30:
                v[i] = -65.0
                u[i] += 8
                fired += 1
        rate = fired / len(drive)
        total += rate
    return total / 2000
