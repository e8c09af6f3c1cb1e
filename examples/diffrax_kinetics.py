"""Fit the rates of Robertson's stiff chemical reaction, by gradients through an implicit solver.

This is plain Diffrax and Optax. Run it with `plait run diffrax_kinetics.py`, and compare with
`python`.
"""

import diffrax
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax

jax.config.update("jax_enable_x64", True)

RATES = np.array([0.04, 3e7, 1e4])
TIMES = np.geomspace(1e-4, 1e3, 30)
SCALES = np.array([1, 2e4, 1])  # The second species is rare.


def reaction(time, amounts, rates):
    a, b, c = amounts
    first, second, third = rates * jnp.array([a, b * b, b * c])
    return jnp.array([third - first, first - second - third, second])


def simulate(log_rates):
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(reaction),
        diffrax.Kvaerno5(),
        t0=0.0,
        t1=TIMES[-1],
        dt0=1e-5,
        y0=jnp.array([1.0, 0.0, 0.0]),
        args=jnp.exp(log_rates),
        saveat=diffrax.SaveAt(ts=TIMES),
        stepsize_controller=diffrax.PIDController(rtol=1e-6, atol=1e-10),
    )
    return solution.ys * SCALES


def main():
    noise = 0.01 * np.random.default_rng(0).normal(size=(len(TIMES), 3))
    measured = simulate(np.log(RATES)) + noise
    optimizer = optax.adam(optax.cosine_decay_schedule(0.1, 200))

    def loss(log_rates):
        curves = simulate(log_rates)
        return jnp.mean((curves - measured) ** 2), curves

    @jax.jit
    def step(log_rates, state):
        slopes, curves = jax.grad(loss, has_aux=True)(log_rates)
        updates, state = optimizer.update(slopes, state)
        return optax.apply_updates(log_rates, updates), state, curves

    log_rates = jnp.log(jnp.array([0.1, 1e7, 3e4]))
    state = optimizer.init(log_rates)
    for _ in range(200):
        log_rates, state, curves = step(log_rates, state)
    print(f"fitted rates: {np.exp(log_rates)}, true rates: {RATES}")
    assert np.allclose(np.exp(log_rates), RATES, rtol=0.15)

    plt.semilogx(TIMES, measured, "k.")
    plt.semilogx(TIMES, curves, label=["A", "B, times 20,000", "C"])
    plt.gca().set(xlabel="time (s)", ylabel="amount", title="Robertson's reaction, fitted")
    plt.legend()
    plt.savefig("diffrax_kinetics.png")


if __name__ == "__main__":
    main()
