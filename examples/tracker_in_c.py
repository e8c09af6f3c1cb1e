"""Fit a Kalman filter's noise levels in Python, and then run the filter from C.

A target moves in the plane, and its position is read ten times a second. The fitted filter becomes
build/tracker.h and build/libtracker.a, which tracker_in_c.c calls. This needs a C compiler, `cc`.
"""

import subprocess
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

import plait
import plait.numpy as pnp
from plait import lax
from plait.scipy.optimize import minimize

INTERVAL, TRUE_NOISE = 0.1, np.array([0.3, 1.5])  # Of the velocity's steps, and of a reading.
MOVE, SEE = np.eye(4) + INTERVAL * np.eye(4, k=2), np.eye(2, 4)


class Belief(NamedTuple):
    mean: np.ndarray  # The position, and then the velocity.
    covariance: np.ndarray


START = Belief(np.zeros(4), 100 * np.eye(4))


def update(noise, belief, reading):
    """The belief after a reading, and that reading's negative log-likelihood."""
    mean = MOVE @ belief.mean
    covariance = MOVE @ belief.covariance @ MOVE.T + noise[0] ** 2 * np.diag([0.0, 0, 1, 1])
    error, spread = reading - SEE @ mean, SEE @ covariance @ SEE.T + noise[1] ** 2 * np.eye(2)
    gain = pnp.linalg.solve(spread, SEE @ covariance).T
    surprise = (error @ pnp.linalg.solve(spread, error) + pnp.linalg.slogdet(spread)[1]) / 2
    return Belief(mean + gain @ error, covariance - gain @ (SEE @ covariance)), surprise


@plait.jit
def fit(readings):
    def mean_surprise(log_noise):
        return lax.scan(lambda *step: update(pnp.exp(log_noise), *step), START, readings)[1].mean()

    return pnp.exp(minimize(mean_surprise, pnp.zeros(2), method="BFGS").x)


def simulate(rng, steps):
    """The true positions, and the readings."""
    positions = INTERVAL * rng.normal(0, TRUE_NOISE[0], (steps, 2)).cumsum(0).cumsum(0)
    return positions, rng.normal(positions, TRUE_NOISE[1])


def main():
    rng = np.random.default_rng(0)
    noise = fit(simulate(rng, 3000)[1])
    print(f"noise levels: fitted {np.round(noise, 3)}, true {TRUE_NOISE}")

    def step(belief, reading):
        return update(noise, belief, reading)[0]

    exported = plait.export_c(step, START, np.zeros(2))
    _, library = exported.save("build/tracker")
    source, program = Path(__file__).with_suffix(".c"), Path("build/track").absolute()
    subprocess.run(
        ["cc", source, "-Ibuild", library, *exported.link_flags, "-o", program], check=True
    )

    positions, readings = simulate(rng, 200)
    lines = "".join(f"{x} {y}\n" for x, y in readings)
    printed = subprocess.check_output([program], input=lines, text=True)
    from_c = np.loadtxt(printed.splitlines())
    in_python = lax.scan(lambda b, r: (b := step(b, r), b.mean[:2]), START, readings)[1]
    np.testing.assert_allclose(from_c, in_python, atol=1e-9)
    for name, estimates in (("readings", readings), ("filter in C", from_c)):
        print(f"error of the {name}: {np.sqrt(np.mean((estimates - positions) ** 2)):.2f}")

    plt.figure()
    plt.plot(*readings.T, ".", color="lightgray", label="readings")
    plt.plot(*positions.T, label="target")
    plt.plot(*from_c.T, label="filter in C")
    plt.legend()
    plt.savefig("tracker_in_c.png")


if __name__ == "__main__":
    main()
