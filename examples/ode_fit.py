"""Fit the Lotka-Volterra equations to noisy counts, through an adaptive solver.

The optimiser, the solver and its gradient compile to one native function. The Hessian, which also
goes through the solver's steps, gives the error bars.
"""

import matplotlib.pyplot as plt
import numpy as np

import plait
import plait.numpy as pnp
from plait import random
from plait.experimental.ode import odeint
from plait.scipy.optimize import minimize

NAMES = ("birth", "predation", "death", "conversion", "first prey", "first predators")
TRUTH = np.array([0.55, 0.028, 0.8, 0.024, 34.0, 6.0])
GUESS = np.array([0.7, 0.04, 0.7, 0.03, 30.0, 5.0])
YEARS, NOISE = np.arange(21.0), 0.2


def populations(parameters, times):
    birth, predation, death, conversion = parameters[:4]

    def growth(y, t):
        prey, predators = y
        return y * pnp.stack([birth - predation * predators, conversion * prey - death])

    return odeint(growth, parameters[4:], times)


def surprise(log_parameters, counts):
    """The negative log-likelihood, up to a constant, for log-normal errors."""
    residuals = pnp.log(populations(pnp.exp(log_parameters), YEARS) / counts) / NOISE
    return pnp.sum(residuals**2) / 2


@plait.jit
def fit(counts):
    """The best parameters, and their relative standard errors."""
    best = minimize(surprise, pnp.log(GUESS), args=(counts,), method="BFGS", tol=1e-3)
    plait.debug.check(best.success, "the fit stopped with status {}", best.status)
    covariance = pnp.linalg.inv(plait.hessian(surprise)(best.x, counts))
    return pnp.exp(best.x), pnp.sqrt(pnp.diag(covariance))


def main():
    exact = populations(TRUTH, YEARS)
    counts = exact * pnp.exp(NOISE * random.normal(random.key(0), exact.shape))
    fitted, errors = fit(counts)
    for name, value, error, true in zip(NAMES, fitted, errors, TRUTH, strict=True):
        print(f"{name:16}{value:8.3f} +- {error:4.0%}   (true: {true})")
    assert (abs(pnp.log(fitted / TRUTH)) < 3 * errors).all()

    times = np.linspace(0, 20, 400)
    curves = populations(fitted, times)
    _, axes = plt.subplots(layout="constrained")
    for k, name in enumerate(("prey", "predators")):
        axes.plot(YEARS, counts[:, k], f"C{k}o")
        axes.plot(times, curves[:, k], f"C{k}", label=name)
    axes.set(xlabel="year", ylabel="thousands", title="Counts and the fitted solution")
    axes.legend()
    plt.savefig("ode_fit.png")


if __name__ == "__main__":
    main()
