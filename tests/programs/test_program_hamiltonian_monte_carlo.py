"""Eight schools, by Hamiltonian Monte Carlo."""

from functools import partial

from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax, random
from plait.scipy import stats


def hmc_transition(log_density, position, key, step_size, max_leaps=16):
    momentum_key, length_key, accept_key = random.split(key, 3)
    leaves, treedef = plait.tree.flatten(position)
    keys = plait.tree.unflatten(treedef, list(random.split(momentum_key, len(leaves))))
    momentum = plait.tree.map(lambda k, q: random.normal(k, q.shape), keys, position)

    def nudge(tree, direction, amount):
        return plait.tree.map(lambda a, b: a + amount * b, tree, direction)

    def leapfrog(_, state):
        q, p = state
        q = nudge(q, p, step_size / 2)
        p = nudge(p, plait.grad(log_density)(q), step_size)
        return nudge(q, p, step_size / 2), p

    def energy(q, p):
        return 0.5 * sum(pnp.vdot(a, a) for a in plait.tree.leaves(p)) - log_density(q)

    leaps = random.randint(length_key, (), 1, max_leaps + 1)
    proposal, end_momentum = lax.fori_loop(0, leaps, leapfrog, (position, momentum))
    error = energy(proposal, end_momentum) - energy(position, momentum)
    chance = pnp.where(pnp.isfinite(error), pnp.minimum(1.0, pnp.exp(-error)), 0.0)
    accept = random.bernoulli(accept_key, chance)
    return plait.tree.map(partial(pnp.where, accept), proposal, position), chance


def test_eight_schools_hamiltonian_monte_carlo(seed=8):
    # Rubin (1981), "Estimation in parallel randomized experiments".
    effect = pnp.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    error = pnp.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    def constrain(q):
        mu, tau = 5 * q["mu"], pnp.exp(q["log_tau"])
        return mu, tau, mu + tau * q["z"]

    def log_density(q):
        mu, tau, theta = constrain(q)
        prior = stats.norm.logpdf(mu, scale=5) + stats.cauchy.logpdf(tau, scale=5) + q["log_tau"]
        return prior + pnp.sum(stats.norm.logpdf(q["z"]) + stats.norm.logpdf(effect, theta, error))

    def chain(key, warmup, draws):
        def step(carry, i):
            q, log_step = carry
            q, chance = hmc_transition(log_density, q, random.fold_in(key, i), pnp.exp(log_step))
            log_step += (i < warmup) * (chance - 0.9) / pnp.sqrt(i + 10)
            return (q, log_step), (constrain(q), chance)

        key, start_key = random.split(key)
        u = random.uniform(start_key, (10,), minval=-1, maxval=1)
        start = {"mu": u[0], "log_tau": u[1], "z": u[2:]}
        _, trace = lax.scan(step, (start, pnp.log(0.2)), pnp.arange(warmup + draws))
        return plait.tree.map(lambda a: a[warmup:], trace)

    @partial(plait.jit, static_argnames=("chains", "draws"))
    def sample(key, chains, draws):
        return plait.vmap(lambda k: chain(k, 500, draws))(random.split(key, chains))

    (mu, tau, theta), chance = sample(random.key(seed), chains=8, draws=4000)
    assert theta.shape == (8, 4000, 8)
    assert 0.8 < chance.mean() < 0.97
    within = tau.var(axis=1, ddof=1).mean()
    assert pnp.sqrt(1 + tau.mean(axis=1).var(ddof=1) / within) < 1.02  # R-hat
    assert len(set(mu[:, -1].tolist())) == 8  # each chain had its own randomness

    # The exact posterior: mu and theta integrated analytically, tau by scipy.integrate.quad_vec.
    # Each tolerance is at least six Monte Carlo standard errors.
    assert_allclose([mu.mean(), mu.std()], [4.3968, 3.3177], atol=0.2)
    assert_allclose([tau.mean(), pnp.median(tau)], [3.5977, 2.7487], atol=0.3)
    exact = [6.2119, 4.9402, 3.9270, 4.7571, 3.6155, 4.0426, 6.2967, 4.8543]
    assert_allclose(theta.mean(axis=(0, 1)), exact, atol=0.45)
