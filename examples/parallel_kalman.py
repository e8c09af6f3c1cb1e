"""Track a vehicle from noisy positions, with a Kalman filter and smoother as associative scans.

The method is from Särkkä and García-Fernández, "Temporal parallelization of Bayesian smoothers"
(2021). Each step becomes an element that depends on no other, so `vmap` makes them all at once,
and `associative_scan` joins them. The textbook recursions, as `scan`s, check the result.
"""

import matplotlib.pyplot as plt
import numpy as np

import plait
import plait.numpy as pnp
from plait import lax, random
from plait.numpy.linalg import solve

# The state is (x, y, vx, vy). It moves by F with noise Q, and H @ state is seen with noise R.
DT = 0.1
F = np.kron([[1, DT], [0, 1]], np.eye(2))
Q = np.kron([[DT**3 / 3, DT**2 / 2], [DT**2 / 2, DT]], np.eye(2))
H, R = np.eye(2, 4), 0.25 * np.eye(2)
START = (np.array([0.0, 0.0, 1.0, -1.0]), np.eye(4))


def predict(mean, cov):
    return F @ mean, F @ cov @ F.T + Q


def update(mean, cov, y):
    gain = solve(H @ cov @ H.T + R, H @ cov).T
    return mean + gain @ (y - H @ mean), cov - gain @ H @ cov


def smoothing_gain(cov):
    return solve(F @ cov @ F.T + Q, F @ cov).T


def filter_element(y):
    """Given the last state x, this one is N(a x + b, c), and y informs on x by (eta, j)."""
    b, c = update(np.zeros(4), Q, y)
    weights = solve(H @ Q @ H.T + R, H @ F).T
    return F - Q @ H.T @ weights.T, b, c, weights @ y, weights @ H @ F


def join_filters(earlier, later):
    (a1, b1, c1, eta1, j1), (a2, b2, c2, eta2, j2) = earlier, later
    ahead = solve(np.eye(4) + j2 @ c1, a2.T).T
    back = solve(np.eye(4) + c1 @ j2, a1).T
    return (
        ahead @ a1,
        ahead @ (b1 + c1 @ eta2) + b2,
        ahead @ c1 @ a2.T + c2,
        back @ (eta2 - j2 @ b1) + eta1,
        back @ j2 @ a1 + j1,
    )


def smoother_element(mean, cov, is_last):
    """Given the next state x and the observations so far, this one is N(gain x + offset, rest)."""
    gain = pnp.where(is_last, 0.0, smoothing_gain(cov))
    return gain, mean - gain @ F @ mean, cov - gain @ F @ cov


def join_smoothers(later, earlier):
    gain, offset, rest = earlier
    return gain @ later[0], gain @ later[1] + offset, gain @ later[2] @ gain.T + rest


@plait.jit
def by_associative_scans(ys):
    first = (0.0, *update(*predict(*START), ys[0]), 0.0, 0.0)
    elements = plait.tree.map(lambda e, x: e.at[0].set(x), plait.vmap(filter_element)(ys), first)
    filtered = lax.associative_scan(plait.vmap(join_filters), elements)[1:3]
    elements = plait.vmap(smoother_element)(*filtered, pnp.arange(len(ys)) == len(ys) - 1)
    return filtered, lax.associative_scan(plait.vmap(join_smoothers), elements, reverse=True)[1:]


@plait.jit
def by_recursions(ys):
    def forward(belief, y):
        belief = update(*predict(*belief), y)
        return belief, belief

    def backward(later, belief):
        (mean, cov), expected = belief, predict(*belief)
        gain = smoothing_gain(cov)
        belief = (
            mean + gain @ (later[0] - expected[0]),
            cov + gain @ (later[1] - expected[1]) @ gain.T,
        )
        return belief, belief

    last, filtered = lax.scan(forward, START, ys)
    return filtered, lax.scan(backward, predict(*last), filtered, reverse=True)[1]


def simulate(key, steps):
    move_key, sensor_key = random.split(key)
    kicks = random.multivariate_normal(move_key, np.zeros(4), Q, (steps,))
    _, states = lax.scan(lambda x, kick: (F @ x + kick,) * 2, START[0], kicks)
    return states, states @ H.T + random.multivariate_normal(sensor_key, np.zeros(2), R, (steps,))


def main():
    states, ys = simulate(random.key(0), 200)
    results = by_associative_scans(ys)
    plait.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-10), results, by_recursions(ys)
    )

    (filtered, _), (smoothed, _) = results
    _, axes = plt.subplots(layout="constrained")
    axes.plot(*states[:, :2].T, "k", label="true path")
    for name, path, style in (
        ("seen", ys, "."),
        ("filtered", filtered, "-"),
        ("smoothed", smoothed, "-"),
    ):
        error = pnp.sqrt(pnp.mean((path[:, :2] - states[:, :2]) ** 2))
        print(f"{name:8} positions are off by {error:.3f} (root mean square)")
        axes.plot(*path[:, :2].T, style, markersize=3, label=name)
    axes.set(xlabel="x", ylabel="y", title="Kalman filter and smoother")
    axes.legend()
    plt.savefig("parallel_kalman.png")


if __name__ == "__main__":
    main()
