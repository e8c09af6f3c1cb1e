"""PyMC's log-densities, gradients and samplers in plait's mode."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.child import only_on_linux
from tests.pytensor.harness import without_fallbacks

pm = pytest.importorskip("pymc")


def test_pymc_hierarchical_regression_matches_the_default_mode():
    rng = np.random.default_rng(1)

    def dataset(n):
        return {"group": rng.integers(4, size=n), "x": rng.normal(size=n), "y": rng.normal(size=n)}

    with pm.Model() as model:
        group, x, y = (pm.Data(name, value) for name, value in dataset(30).items())
        offset = pm.Normal("offset", pm.Normal("centre"), pm.HalfNormal("spread"), shape=4)
        mean = offset[group] + pm.Normal("slope") * x
        pm.StudentT("seen", nu=pm.Gamma("nu", 2, 0.1), mu=mean, sigma=0.8, observed=y)
    with without_fallbacks():
        pairs = [(make(mode="PLAIT"), make()) for make in (model.compile_logp, model.compile_dlogp)]
    start = model.initial_point()
    for n in (30, 11):
        pm.set_data(dataset(n), model=model)
        point = {name: v + 0.3 * rng.normal(size=v.shape) for name, v in start.items()}
        for tested, reference in pairs:
            assert np.all(np.isfinite(reference(point)))
            assert_allclose(tested(point), reference(point), rtol=1e-7, atol=1e-9)


def mixture(rng):
    centres = pm.Normal(
        "centres",
        0,
        3,
        shape=3,
        transform=pm.distributions.transforms.ordered,
        initval=[-1.0, 0.0, 1.0],
    )
    weights = pm.Dirichlet("weights", np.ones(3))
    pm.NormalMixture("y", weights, centres, pm.HalfNormal("width"), observed=rng.normal(size=40))


def gaussian_process(rng):
    kernel = pm.gp.cov.Matern52(1, pm.InverseGamma("length", 4, 4))
    x, y = rng.normal(size=(15, 1)), rng.normal(size=15)
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, pm.HalfCauchy("noise", 1))


def correlated(rng):
    factor, *_ = pm.LKJCholeskyCov("factor", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal("y", pm.Normal("mean", shape=3), chol=factor, observed=rng.normal(size=(20, 3)))


def time_series(rng):
    start = pm.Normal.dist(0, 1)
    pm.AR("level", pm.Normal("rho", shape=2), init_dist=start, observed=rng.normal(size=20))
    omega, alpha = pm.HalfNormal("omega"), pm.Uniform("alpha", 0, 0.5)
    pm.GARCH11("returns", omega, alpha, 0.3, 1.0, observed=rng.normal(size=25))


def counts(rng):
    shares = pm.math.softmax(pm.Normal("scores", shape=4))
    pm.DirichletMultinomial("votes", 9, 5 * shares, observed=rng.multinomial(9, [0.25] * 4, 6))
    cuts = pm.Normal("cut") + np.array([-1.0, 1.0])
    pm.OrderedLogistic("grade", 0.3, cuts, observed=rng.integers(3, size=14), compute_p=False)
    pm.ZeroInflatedNegativeBinomial(
        "visits", pm.Beta("psi", 2, 2), mu=pm.LogNormal("mu"), alpha=2, observed=rng.poisson(2, 14)
    )


def censored(rng):
    lives = np.minimum(rng.gamma(2.0, size=14), 2.5)
    pm.Censored("life", pm.Gamma.dist(pm.LogNormal("shape"), 1), None, 2.5, observed=lives)
    pm.TruncatedNormal("gap", pm.Normal("centre"), 1, lower=0, upper=3, observed=lives)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "define", [mixture, gaussian_process, correlated, time_series, counts, censored]
)
def test_log_density_and_gradient_match_the_python_mode(define):
    rng = np.random.default_rng(2)
    with pm.Model() as model:
        define(rng)
    outputs = [model.logp(), model.dlogp()]
    with without_fallbacks():
        tested = model.compile_fn(outputs, inputs=model.value_vars, mode="PLAIT")
    oracle = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")
    point = {k: v + 0.3 * rng.normal(size=v.shape) for k, v in model.initial_point().items()}
    for actual, expected in zip(tested(point), oracle(point), strict=True):
        assert np.all(np.isfinite(expected))
        assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)


def test_an_impossible_parameter_has_no_density():
    with pm.Model() as model:
        pm.Normal("y", 0, pm.Flat("scale"), observed=[0.5])
    assert model.compile_logp(mode="PLAIT")({"scale": np.array(-1.0)}) == -np.inf


def test_draws_depend_only_on_the_seed():
    x = pm.Gamma.dist(2.0, pm.HalfNormal.dist(1.0), shape=3)
    with without_fallbacks():
        found = pm.draw(x, 4, random_seed=1, mode="PLAIT")
    assert_allclose(found, pm.draw(x, 4, random_seed=1), rtol=1e-12)


EFFECTS = np.array([28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])
ERRORS = np.array([15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])


def eight_schools_by_quadrature():
    """The posterior means of mu and tau, with the schools' own effects integrated out."""
    mu, tau = np.meshgrid(np.linspace(-25, 35, 301), np.arange(0.025, 80, 0.05))
    variances = ERRORS**2 + tau[..., None] ** 2
    misfit = ((EFFECTS - mu[..., None]) ** 2 / variances + np.log(variances)).sum(axis=-1)
    weights = np.exp(-(misfit + (mu / 5) ** 2) / 2) / (1 + (tau / 5) ** 2)
    return np.average(mu, weights=weights), np.average(tau, weights=weights)


def eight_schools_log_density(mu, tau, z):
    """In the sampler's coordinates, which hold log(tau)."""
    prior = stats.norm.logpdf(mu, scale=5) + stats.halfcauchy.logpdf(tau, scale=5) + np.log(tau)
    means = mu[..., None] + tau[..., None] * z
    return prior + (stats.norm.logpdf(z) + stats.norm.logpdf(EFFECTS, means, ERRORS)).sum(axis=-1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("start_method", [pytest.param("fork", marks=only_on_linux), "spawn"])
def test_two_chains_in_two_processes_recover_eight_schools(start_method):
    with pm.Model(), without_fallbacks():
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", mu + tau * pm.Normal("z", shape=8), ERRORS, observed=EFFECTS)
        # Rounding gives each CPU other chains from the same seed, so the check must hold for any.
        # At the default step a chain can stick at a large tau, which shifts the mean.
        trace = pm.sample(
            1200,
            tune=400,
            target_accept=0.95,
            chains=2,
            cores=2,
            mp_ctx=start_method,
            random_seed=4,
            progressbar=False,
            compute_convergence_checks=False,
            compile_kwargs={"mode": "PLAIT"},
        )
    mu, tau, z = (trace.posterior[name].values for name in ("mu", "tau", "z"))
    assert mu.shape == (2, 1200)
    assert not np.array_equal(mu[0], mu[1])
    # PyMC 5 rounds the normalising constants to float32.
    assert_allclose(trace.sample_stats["lp"], eight_schools_log_density(mu, tau, z), rtol=1e-8)
    # The tolerance is six Monte Carlo standard errors.
    assert_allclose([mu.mean(), tau.mean()], eight_schools_by_quadrature(), atol=0.5)
