"""How cold is too cold for an O-ring? Bayesian logistic regression by Hamiltonian Monte Carlo.

The data are the launch temperatures of the 23 shuttle flights before Challenger whose boosters
were recovered, and whether an O-ring was damaged (Dalal, Fowlkes and Hoadley, 1989). All chains,
with their warm-up, run in one compiled call.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import plait
import plait.numpy as pnp
from plait import lax, nn, random
from plait.scipy import stats

DAMAGED_AT = [53, 57, 58, 63, 70, 70, 75]
INTACT_AT = [66, 67, 67, 67, 68, 69, 70, 70, 72, 73, 75, 76, 76, 78, 79, 81]


def log_odds(weights, fahrenheit):
    return weights[0] + weights[1] * (pnp.asarray(fahrenheit) - 70) / 10


def log_posterior(weights):
    damaged = nn.log_sigmoid(log_odds(weights, DAMAGED_AT)).sum()
    intact = nn.log_sigmoid(-log_odds(weights, INTACT_AT)).sum()
    return damaged + intact + stats.norm.logpdf(weights, scale=5).sum()


def transition(log_density, key, position, step_size):
    """The next position, and the probability with which the proposal was accepted."""
    momentum_key, length_key, accept_key = random.split(key, 3)

    def leapfrog(_, state):
        q, p = state
        q += step_size / 2 * p
        p += step_size * plait.grad(log_density)(q)
        return q + step_size / 2 * p, p

    def energy(q, p):
        return p @ p / 2 - log_density(q)

    start = position, random.normal(momentum_key, position.shape)
    # A random length keeps trajectories from falling in step with the posterior's own period.
    end = lax.fori_loop(0, random.randint(length_key, (), 1, 11), leapfrog, start)
    chance = pnp.nan_to_num(pnp.minimum(1.0, pnp.exp(energy(*start) - energy(*end))))
    return pnp.where(random.bernoulli(accept_key, chance), end[0], position), chance


@partial(plait.jit, static_argnames=("log_density", "warmup", "draws"))
def sample(log_density, key, starts, warmup=500, draws=2000):
    def step(carry, i):
        key, position, log_step = carry
        position, chance = transition(
            log_density, random.fold_in(key, i), position, pnp.exp(log_step)
        )
        log_step += (i < warmup) * (chance - 0.85) / pnp.sqrt(i + 10)
        return (key, position, log_step), position

    def chain(key, start):
        return lax.scan(step, (key, start, -1.0), pnp.arange(warmup + draws))[1][warmup:]

    return plait.vmap(chain)(random.split(key, len(starts)), starts)


def main():
    start_key, chain_key = random.split(random.key(0))
    chains = sample(log_posterior, chain_key, random.normal(start_key, (4, 2)))
    r_hat = pnp.sqrt(1 + chains.mean(1).var(0, ddof=1) / chains.var(1, ddof=1).mean(0))
    assert (r_hat < 1.01).all(), "the chains disagree"

    weights, grid = chains.reshape(-1, 2).T, np.linspace(31, 85, 100)
    risk = nn.sigmoid(log_odds(weights, grid[:, None]))
    print(f"intercept and slope: {weights.mean(1).round(2)} +- {weights.std(1).round(2)}")
    print(f"probability of damage at 31 F: {risk[0].mean():.3f}")

    _, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    left.plot(chains[..., 0].T, chains[..., 1].T, ".", markersize=1)
    left.set(xlabel="log-odds at 70 F", ylabel="change for each 10 F", title="Four chains")
    right.fill_between(grid, *pnp.percentile(risk, [5, 95], axis=1), alpha=0.3, label="90% band")
    right.plot(grid, risk.mean(1), label="mean")
    right.plot(DAMAGED_AT + INTACT_AT, [1] * len(DAMAGED_AT) + [0] * len(INTACT_AT), "k.")
    right.set(xlabel="temperature (F)", title="Probability of damage")
    right.legend()
    plt.savefig("hamiltonian_monte_carlo.png")


if __name__ == "__main__":
    main()
