"""Workloads from ten more fields, which nobody profiles. They show what a new program can expect.

To keep them so, tune on other programs. If you must look into one, move it to `wide.py`, and write
another.
"""

import numpy as np
from arrays import normal, workload
from wide import uniform


@workload("untuned")
def lattice_boltzmann(lib, xp):
    """30 steps of a flow past a cylinder, on 9 x 200 x 100 populations."""
    speeds = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)])
    weights = np.array([1, 4, 1, 4, 16, 4, 1, 4, 1])[:, None, None] / 36
    solid = np.hypot(*(np.indices((200, 100)) - 50)) < 12

    def step(_, f):
        density = f.sum(0)
        velocity = xp.einsum("qd,qxy->dxy", 1.0 * speeds, f) / density
        along = xp.einsum("qd,dxy->qxy", 1.0 * speeds, velocity)
        rest = weights * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * xp.sum(velocity**2, 0))
        f = xp.where(solid, f[::-1], f + 1.6 * (rest - f))
        return xp.stack([xp.roll(f[q], tuple(speeds[q]), (0, 1)) for q in range(9)])

    return lambda f: lib.lax.fori_loop(0, 30, step, f), (weights * (1 + uniform(9, 200, 100) / 10),)


@workload("untuned")
def particle_filter(lib, xp):
    """A stochastic volatility model: 2,000 particles, 200 days, systematic resampling."""

    def evidence(returns):
        def day(particles, inputs):
            key, observed = inputs
            first, second = lib.random.split(key)
            particles = 0.95 * particles + 0.25 * lib.random.normal(first, particles.shape)
            logs = -0.5 * (particles + observed**2 * xp.exp(-particles))
            points = (xp.arange(2000) + lib.random.uniform(second)) / 2000
            parents = xp.searchsorted(xp.cumsum(lib.nn.softmax(logs)), points)
            return particles[xp.minimum(parents, 1999)], lib.nn.logsumexp(logs)

        keys = lib.random.split(lib.random.key(0), len(returns))
        return lib.lax.scan(day, xp.zeros(2000), (keys, returns))[1]

    return evidence, (normal(200),)


@workload("untuned")
def phylogeny_grad(lib, xp):
    """Felsenstein's pruning on a tree of 64 species and 2,000 sites, by its branch lengths."""
    children = np.arange(126).reshape(63, 2)

    def likelihood(lengths, bases):
        stay = xp.exp(-4 / 3 * lengths)[:, None, None]
        moves = stay * xp.eye(4) + (1 - stay) / 4

        def join(k, partial):
            left, right = xp.asarray(children)[k]
            both = (partial[left] @ moves[left]) * (partial[right] @ moves[right])
            return partial.at[64 + k].set(4 * both)

        leaves = xp.zeros((127, 2000, 4)).at[:64].set(lib.nn.one_hot(bases, 4))
        return xp.sum(xp.log(lib.lax.fori_loop(0, 63, join, leaves)[-1].mean(axis=1)))

    bases = np.random.default_rng(0).integers(4, size=(64, 2000))
    return lib.grad(likelihood), (0.2 + uniform(126), bases)


@workload("untuned")
def k_means(lib, xp):
    """Ten of Lloyd's rounds: 20,000 float32 points in 16 dimensions, 32 clusters."""

    def cluster(points):
        def move(_, centres):
            nearest = xp.argmin(xp.sum((points[:, None] - centres) ** 2, axis=-1), axis=1)
            totals = xp.zeros_like(centres).at[nearest].add(points)
            return totals / xp.bincount(nearest, length=32)[:, None].astype(points.dtype)

        return lib.lax.fori_loop(0, 10, move, points[:32])

    centres = 4 * normal(32, 16, seed=1, dtype=np.float32)
    return cluster, (np.tile(centres, (625, 1)) + normal(20_000, 16, dtype=np.float32),)


@workload("untuned")
def american_options(lib, xp):
    """100 American puts on binomial trees of 300 levels, with their slopes in the volatility."""

    def price(volatility, strike):
        up = xp.exp(volatility / 300**0.5)
        chance = (np.exp(0.03 / 300) - 1 / up) / (up - 1 / up)

        def back(state, _):
            values, spots = state
            held = np.exp(-0.03 / 300) * (chance * xp.roll(values, -1) + (1 - chance) * values)
            return (xp.maximum(held, strike - spots * up), spots * up), None

        spots = up ** (2.0 * xp.arange(301) - 300)
        return lib.lax.scan(back, (xp.maximum(strike - spots, 0), spots), length=300)[0][0][0]

    return lib.vmap(lib.value_and_grad(price)), (0.1 + uniform(100) / 3, 0.8 + uniform(100) / 2)


@workload("untuned")
def ising(lib, xp):
    """20 checkerboard sweeps of Metropolis on 256 x 256 spins of int8."""

    def run(spins):
        colours = xp.indices(spins.shape).sum(0) % 2

        def sweep(spins, key):
            for colour, own in enumerate(lib.random.split(key)):
                near = sum(xp.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
                flips = lib.random.uniform(own, spins.shape) < xp.exp(-0.88 * (spins * near))
                spins = xp.where(flips & (colours == colour), -spins, spins)
            return spins, spins.mean()

        return lib.lax.scan(sweep, spins, lib.random.split(lib.random.key(1), 20))[1]

    return run, (np.sign(normal(256, 256) + 0.5).astype(np.int8),)


@workload("untuned")
def savings_policy(lib, xp):
    """Value iteration for a household with 200 levels of wealth and 7 of income, to convergence."""

    def solve(wealth, income, logits):
        spent = 1.02 * wealth[:, None, None] + income[:, None] - wealth
        reward = xp.where(spent > 0, -1 / xp.maximum(spent, 1e-9), -xp.inf)

        def improve(state):
            value = xp.max(reward + 0.9 * lib.nn.softmax(logits) @ state[0].T, axis=-1)
            return value, xp.max(xp.abs(value - state[0]))

        return lib.lax.while_loop(lambda s: s[1] > 1e-4, improve, (xp.zeros((200, 7)), 1.0))[0]

    return solve, (np.linspace(0, 20, 200), np.linspace(0.5, 2, 7), normal(7, 7))


@workload("untuned")
def mel_spectrogram(lib, xp):
    """30 seconds of float32 sound at 16 kHz: frames of 400 samples, 80 bands, and their slopes."""

    def features(sound, bands):
        starts = 160 * xp.arange((len(sound) - 400) // 160)
        frames = sound[starts[:, None] + xp.arange(400)] * xp.hanning(400).astype(sound.dtype)
        logs = xp.log10(xp.maximum(xp.abs(xp.fft.rfft(frames)) ** 2 @ bands, 1e-10))
        return (logs - logs.mean(0)) / logs.std(0), xp.diff(logs, axis=0)

    peaks = np.geomspace(2, 190, 80)
    bands = np.maximum(0, 1 - abs(np.arange(201)[:, None] - peaks) / (1 + peaks / 15))
    return features, (normal(480_000, dtype=np.float32), bands.astype(np.float32))


@workload("untuned")
def tomography_grad(lib, xp):
    """The misfit of an image of 128 x 128 to its projections at 60 angles, and its gradient."""

    def misfit(image, angles, seen):
        u, v = xp.meshgrid(xp.arange(128) - 63.5, xp.arange(128) - 63.5)

        def project(angle):
            cos, sin = xp.cos(angle), xp.sin(angle)
            places = [cos * u - sin * v + 63.5, sin * u + cos * v + 63.5]
            return lib.scipy.ndimage.map_coordinates(image, places, order=1).sum(0)

        return xp.sum((lib.vmap(project)(angles) - seen) ** 2)

    return lib.grad(misfit), (uniform(128, 128), np.linspace(0.01, 3, 60), 60 * uniform(60, 128))


@workload("untuned")
def arm_kinematics(lib, xp):
    """Damped inverse kinematics of an arm with seven joints: 15 rounds for each of 1,000 goals."""

    def hand(angles):
        pose = xp.eye(4)
        for k, (cos, sin) in enumerate(zip(xp.cos(angles), xp.sin(angles), strict=True)):
            side = (-1) ** k
            link = [[cos, 0, side * sin, 0.1 * cos], [sin, 0, -side * cos, 0.1 * sin]]
            pose = pose @ xp.array([*link, [0, side, 0, 0.3], [0, 0, 0, 1]])
        return pose[:3, 3]

    def reach(goal):
        def step(_, angles):
            slopes = lib.jacfwd(hand)(angles)
            gram = slopes @ slopes.T + 0.3 * xp.eye(3)
            return angles + slopes.T @ xp.linalg.solve(gram, goal - hand(angles))

        return lib.lax.fori_loop(0, 15, step, xp.full(7, 0.3))

    return lib.vmap(reach), (0.3 * normal(1000, 3),)
