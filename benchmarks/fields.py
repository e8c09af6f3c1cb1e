"""Workloads from six more fields. They show whether a gain on `arrays.py` is general."""

import numpy as np
from arrays import normal, workload

FORWARD_ONLY = ("asian_option", "ray_march", "spiking_network")


@workload("fields")
def hmm_grad(lib, xp):
    """Gradient of a 16-state hidden Markov model's likelihood over 10,000 symbols."""

    def loss(logits, symbols):
        moves, emissions = map(lib.nn.log_softmax, logits)

        def step(belief, symbol):
            return lib.nn.logsumexp(belief[:, None] + moves, axis=0) + emissions[:, symbol], None

        return lib.nn.logsumexp(lib.lax.scan(step, xp.zeros(16), symbols)[0])

    symbols = np.random.default_rng(0).integers(20, size=10_000)
    return lib.grad(loss), ((normal(16, 16), normal(16, 20, seed=1)), symbols)


@workload("fields")
def lstm_grad(lib, xp):
    """Gradient of an LSTM with 32 units on one float32 series of 1,000 steps."""

    def loss(weights, series):
        def step(state, x):
            i, f, g, o = xp.split(weights[0] @ xp.concatenate([state[0], x]) + weights[1], 4)
            cell = lib.nn.sigmoid(f) * state[1] + lib.nn.sigmoid(i) * xp.tanh(g)
            hidden = lib.nn.sigmoid(o) * xp.tanh(cell)
            return (hidden, cell), hidden[:8]

        start = xp.zeros(32, np.float32)
        return xp.mean((lib.lax.scan(step, (start, start), series[:-1])[1] - series[1:]) ** 2)

    weights = 0.2 * normal(128, 40, dtype=np.float32), np.zeros(128, np.float32)
    return lib.grad(loss), (weights, normal(1001, 8, dtype=np.float32))


@workload("fields")
def sinkhorn(lib, xp):
    """30 rounds of entropic optimal transport between two clouds of 500 points."""

    def potentials(x, y):
        cost = xp.sum((x[:, None] - y) ** 2, axis=-1) / 0.1

        def balance(_, g):
            f = -lib.nn.logsumexp(g - cost, axis=1)
            return -lib.nn.logsumexp(f[:, None] - cost, axis=0)

        return lib.lax.fori_loop(0, 30, balance, xp.zeros(len(y)))

    return potentials, (normal(500, 2), normal(500, 2, seed=1))


@workload("fields")
def asian_option(lib, xp):
    """The price of an Asian call, from 10,000 paths of 252 days."""

    def payoff(shocks):
        prices = 100 * xp.exp(xp.cumsum(1e-4 + 0.0126 * shocks))
        return xp.maximum(xp.mean(prices) - 100, 0)

    return lambda shocks: xp.mean(lib.vmap(payoff)(shocks)), (normal(10_000, 252),)


@workload("fields")
def ray_march(lib, xp):
    """The depth of 200 x 200 rays through a torus above a plane."""

    def depth(direction):
        def distance(t):
            p = xp.array([0.0, 1.0, -4.0]) + t * direction
            ring = xp.sqrt(p[0] ** 2 + p[2] ** 2) - 1.5
            return xp.minimum(xp.sqrt(ring**2 + p[1] ** 2) - 0.5, p[1] + 1)

        def step(state):
            t = state[0] + state[1]
            return t, distance(t)

        start = 0.0, distance(0.0)
        return lib.lax.while_loop(lambda s: (s[1] > 1e-4) & (s[0] < 20), step, start)[0]

    u, v = np.meshgrid(*[np.linspace(-0.7, 0.7, 200)] * 2)
    rays = np.stack([u, v - 0.2, np.ones_like(u)], -1).reshape(-1, 3)
    return lib.vmap(depth), (rays / np.linalg.norm(rays, axis=1, keepdims=True),)


@workload("fields")
def spiking_network(lib, xp):
    """2,000 steps of 1,000 Izhikevich neurons that inhibit one another through their mean rate."""

    def rates(drive):
        def step(state, _):
            v, u, rate = state
            v = v + 0.25 * (0.04 * v * v + 5 * v + 140 - u + drive - 50 * rate)
            u = u + 0.005 * (0.2 * v - u)
            fired = v > 30
            rate = xp.mean(xp.where(fired, 1.0, 0.0))
            return (xp.where(fired, -65.0, v), xp.where(fired, u + 8, u), rate), rate

        start = xp.full_like(drive, -65.0), xp.full_like(drive, -13.0), 0.0
        return xp.mean(lib.lax.scan(step, start, length=2000)[1])

    return rates, (10 + 2 * normal(1000),)
