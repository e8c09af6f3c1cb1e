"""Does coaching raise test scores? A hierarchical model of eight schools (Rubin, 1981), by NUTS.

This is plain NumPyro. Run it with `plait run numpyro_schools.py`, and compare with `python`.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

ESTIMATES = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def model(errors, estimates):
    mean = numpyro.sample("mean", dist.Normal(0, 5))
    spread = numpyro.sample("spread", dist.HalfCauchy(5))
    with numpyro.plate("school", len(errors)):
        offset = numpyro.sample("offset", dist.Normal())
        effect = numpyro.deterministic("effect", mean + spread * offset)
        numpyro.sample("estimate", dist.Normal(effect, errors), obs=estimates)


def main():
    mcmc = MCMC(NUTS(model, target_accept_prob=0.9), num_warmup=1000, num_samples=4000)
    mcmc.run(jax.random.key(0), ERRORS, ESTIMATES)
    mcmc.print_summary()
    draws = jax.device_get(mcmc.get_samples())
    assert abs(draws["mean"].mean() - 4.4) < 0.5, "the posterior mean is known to be 4.4"

    schools = np.arange(1, 9)
    plt.violinplot(draws["effect"], schools, showextrema=False)
    plt.errorbar(schools, ESTIMATES, ERRORS, fmt="k.", label="each school alone")
    plt.gca().set(xlabel="school", ylabel="gain in points", title="Effects of coaching, pooled")
    plt.legend()
    plt.savefig("numpyro_schools.png")


if __name__ == "__main__":
    main()
