"""Local-level model of the Nile, by maximum likelihood."""

from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax
from plait.scipy import stats
from tests.programs.tables import read_csv


class Belief(NamedTuple):
    mean: plait.Array
    var: plait.Array


def local_level_filter(variances, y):
    noise, drift = variances

    def step(belief, obs):
        prior_var = belief.var + drift
        total_var = prior_var + noise
        gain = prior_var / total_var
        updated = Belief(belief.mean + gain * (obs - belief.mean), (1 - gain) * prior_var)
        return updated, (updated, stats.norm.logpdf(obs, belief.mean, pnp.sqrt(total_var)))

    # Under a diffuse prior, the first observation alone fixes the first level.
    first = Belief(y[0], noise)
    _, (rest, logps) = lax.scan(step, first, y[1:])
    return plait.tree.map(lambda a, b: pnp.concatenate([a[None], b]), first, rest), logps.sum()


@plait.jit
def local_level_smoother(variances, y):
    filtered, _ = local_level_filter(variances, y)

    def step(later, now):
        predicted_var = now.var + variances[1]
        gain = now.var / predicted_var
        smoothed = Belief(
            now.mean + gain * (later.mean - now.mean),
            now.var + gain**2 * (later.var - predicted_var),
        )
        return smoothed, smoothed

    last = plait.tree.map(lambda a: a[-1], filtered)
    _, earlier = lax.scan(step, last, plait.tree.map(lambda a: a[:-1], filtered), reverse=True)
    return plait.tree.map(pnp.append, earlier, last)


def test_nile_local_level_maximum_likelihood():
    y = pnp.asarray(read_csv("nile.csv")["volume"])

    def loglik(variances):
        return local_level_filter(variances, y)[1]

    objective = plait.jit(plait.value_and_grad(lambda log_var: -loglik(pnp.exp(log_var))))
    start = pnp.log(pnp.full(2, y.var() / 2))
    fit = scipy.optimize.minimize(objective, start, jac=True, method="BFGS", tol=1e-7)

    # Durbin and Koopman (2012), Time Series Analysis by State Space Methods, section 2.10.3.
    published = pnp.array([15099.0, 1469.1])
    assert_allclose(np.exp(fit.x), published, rtol=2e-4)

    # statsmodels 0.15, UnobservedComponents("llevel", use_exact_diffuse=True) at those values:
    # llf_obs[1:].sum(), bse with cov_type="approx", and the smoothed state.
    assert_allclose(loglik(published), -632.5456251156739, rtol=1e-11)
    information = -plait.jit(plait.hessian(loglik))(published)
    assert_allclose(pnp.sqrt(pnp.diag(pnp.linalg.inv(information))), [3145.68, 1280.34], rtol=1e-4)
    level = local_level_smoother(published, y)
    years = pnp.array([1871, 1898, 1899, 1970]) - 1871
    assert_allclose(level.mean[years], [1111.66831913, 999.58521871, 950.93008674, 798.37029261])
    assert_allclose(level.var[years], [4032.15794181, 2326.7569581, 2326.75691724, 4032.15794181])
    assert int(pnp.diff(level.mean).argmin()) + 1871 == 1898  # the break in Cobb (1978)
