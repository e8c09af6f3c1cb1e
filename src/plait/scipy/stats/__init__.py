"""Probability distributions and sample statistics, as in `jax.scipy.stats`.

Parameters are SciPy's. One that is out of range gives NaN.

Example:
    >>> round(float(plait.scipy.stats.norm.cdf(1.0, loc=1.0, scale=2.0)), 3)
    0.5
"""

import sys
import types

from plait.engine.base.namespaces import lazy_attributes
from plait.scipy.stats import _continuous, _discrete, _multivariate, _truncated
from plait.scipy.stats._kde import gaussian_kde
from plait.scipy.stats._summaries import mode, rankdata, sem

beta = _continuous.Beta("beta")
cauchy = _continuous.Cauchy("cauchy")
chi2 = _continuous.ChiSquared("chi2")
expon = _continuous.Exponential("expon")
gamma = _continuous.Gamma("gamma")
gennorm = _continuous.GeneralisedNormal("gennorm")
gumbel_l = _continuous.LeftGumbel("gumbel_l")
gumbel_r = _continuous.RightGumbel("gumbel_r")
laplace = _continuous.Laplace("laplace")
logistic = _continuous.Logistic("logistic")
norm = _continuous.Normal("norm")
pareto = _continuous.Pareto("pareto")
t = _continuous.Student("t")
truncnorm = _truncated.TruncatedNormal("truncnorm")
uniform = _continuous.Uniform("uniform")
vonmises = _continuous.VonMises("vonmises")
wrapcauchy = _continuous.WrappedCauchy("wrapcauchy")

bernoulli = _discrete.Bernoulli("bernoulli")
betabinom = _discrete.BetaBinomial("betabinom")
binom = _discrete.Binomial("binom")
geom = _discrete.Geometric("geom")
nbinom = _discrete.NegativeBinomial("nbinom")
poisson = _discrete.Poisson("poisson")

dirichlet = _multivariate.Dirichlet()
multinomial = _multivariate.Multinomial()
multivariate_normal = _multivariate.MultivariateNormal()

__all__ = [
    "bernoulli",
    "beta",
    "betabinom",
    "binom",
    "cauchy",
    "chi2",
    "dirichlet",
    "expon",
    "gamma",
    "gaussian_kde",
    "gennorm",
    "geom",
    "gumbel_l",
    "gumbel_r",
    "laplace",
    "logistic",
    "mode",
    "multinomial",
    "multivariate_normal",
    "nbinom",
    "norm",
    "pareto",
    "poisson",
    "rankdata",
    "sem",
    "t",
    "truncnorm",
    "uniform",
    "vonmises",
    "wrapcauchy",
]
__getattr__ = lazy_attributes(__name__)


def _register_modules() -> None:
    """In JAX each distribution is a module, so programs say `from ...stats.norm import logpdf`."""
    for name in __all__:
        if not callable(distribution := globals()[name]):
            module = types.ModuleType(f"{__name__}.{name}")
            methods = [k for k in dir(distribution) if callable(getattr(distribution, k))]
            vars(module).update({k: getattr(distribution, k) for k in methods if k[0] != "_"})
            sys.modules[module.__name__] = module


_register_modules()
