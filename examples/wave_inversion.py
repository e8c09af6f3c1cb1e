"""Find the speed of sound inside a plate from echoes that are recorded near its rim.

The gradient of the misfit goes back through every step of the wave equation. On the default grid
their fields would take 9 GB, and 25 GB with `--points 1000`. plait keeps checkpoints within its
budget, and the code says nothing about them. The default run takes minutes; `--points 100` solves a
small version in seconds.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import plait
import plait.numpy as pnp
from plait import lax

COURANT = 0.6  # The cells that a wave of speed 1 crosses in a step.
CROSSINGS = 1.9  # How often it crosses the plate during the recording.
PERIOD = 30  # Of a source's pulse, in steps.
SOURCES, RECEIVERS, KNOTS = 12, 96, 16


def on_a_ring(count, points):
    angles = 2 * np.pi * np.arange(count) / count
    return tuple((points * (0.5 + 0.45 * f(angles))).astype(int) for f in (np.sin, np.cos))


def pulses(steps):
    """A Ricker wavelet for each source. They fire one after the other."""
    delays = PERIOD * (1.5 + np.arange(SOURCES) * 5 % SOURCES / 4)
    phase = (np.pi * (np.arange(steps)[:, None] - delays) / PERIOD) ** 2
    return (1 - 2 * phase) * np.exp(-phase)


def speeds(anomaly, points):
    """The speed in each cell, interpolated from its change in percent at a few knots."""
    distances = np.linspace(0, KNOTS - 1, points)[:, None] - np.arange(KNOTS)
    weights = np.maximum(1 - abs(distances), 0)
    return 1 + 0.01 * (weights @ anomaly @ weights.T)


def echoes(anomaly, points):
    """The pressure at each receiver, at each step."""
    stiffness = (COURANT * speeds(anomaly, points)) ** 2
    sources, receivers = on_a_ring(SOURCES, points), on_a_ring(RECEIVERS, points)

    def step(fields, kicks):
        before, now = fields
        u = pnp.pad(now, 1)
        curvature = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * now
        after = (2 * now - before + stiffness * curvature).at[sources].add(kicks)
        return (now, after), after[receivers]

    rest = pnp.zeros((points, points))
    return lax.scan(step, (rest, rest), pulses(round(CROSSINGS * points / COURANT)))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=700, help="along each side of the plate")
    parser.add_argument("--iterations", type=int, default=12)
    options = parser.parse_args()
    points = options.points

    y, x = np.mgrid[0 : 1 : KNOTS * 1j, 0 : 1 : KNOTS * 1j]
    truth = np.exp(-((x - 0.35) ** 2 + (y - 0.6) ** 2) / 0.01)
    truth -= np.exp(-((x - 0.65) ** 2 + (y - 0.4) ** 2) / 0.02)
    recorded = plait.jit(echoes, static_argnums=1)(truth, points)

    @plait.jit
    @plait.value_and_grad
    def misfit(anomaly):
        return pnp.sum((echoes(anomaly.reshape(KNOTS, KNOTS), points) - recorded) ** 2)

    start = np.zeros(KNOTS**2)
    print(f"{len(recorded)} fields take {len(recorded) * points**2 * 8 / 1e9:.2f} GB")
    print("plait saves", " and ".join(plait.explain(misfit)(start).saved))

    def show(intermediate_result):
        print(f"misfit {intermediate_result.fun:.3g}", flush=True)

    limits = {"maxiter": options.iterations}
    found = minimize(misfit, start, jac=True, method="L-BFGS-B", options=limits, callback=show).x
    error = np.linalg.norm(found - truth.ravel()) / np.linalg.norm(truth)
    print(f"the anomaly is found to within {error:.0%}")
    assert error < 0.3

    figure, panels = plt.subplots(1, 2, layout="constrained", figsize=(8, 3.6))
    for axes, title, anomaly in zip(panels, ("true", "found"), (truth, found), strict=True):
        speed = speeds(anomaly.reshape(KNOTS, KNOTS), points)
        image = axes.imshow(speed, cmap="RdBu", vmin=0.99, vmax=1.01)
        axes.plot(*on_a_ring(RECEIVERS, points)[::-1], "k.", markersize=2)
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="speed of sound")
    plt.savefig("wave_inversion.png")


if __name__ == "__main__":
    main()
