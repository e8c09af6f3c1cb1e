"""Gaussian process for Mauna Loa CO2."""

import dataclasses

import numpy as np
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait.scipy.linalg import cho_solve, solve_triangular
from tests.programs.tables import read_csv


def bessel_k(order, x):
    result = plait.ShapeDtypeStruct(x.shape, x.dtype)
    return plait.pure_callback(lambda v: scipy.special.kv(order, np.asarray(v)), result, x)


@plait.custom_jvp
def matern_one(r):
    """Matern correlation of smoothness 1, r K_1(r), with the Bessel function taken from SciPy."""
    return pnp.where(r > 0, r * bessel_k(1, r), 1.0)


@matern_one.defjvp
def matern_one_jvp(primals, tangents):
    (r,), (dr,) = primals, tangents
    return matern_one(r), pnp.where(r > 0, -r * bessel_k(0, r), 0.0) * dr


@plait.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class CO2Kernel:
    trend: tuple
    season: dict
    medium: tuple
    weather: tuple
    noise: float
    period: float = dataclasses.field(default=1.0, metadata={"static": True})

    def __call__(self, s, t):
        d = pnp.abs(s[:, None] - t[None, :])
        amp, length = self.trend
        k = amp**2 * pnp.exp(-0.5 * (d / length) ** 2)
        cycle = pnp.sin(pnp.pi * d / self.period) / self.season["smoothness"]
        fade = pnp.square(d / self.season["decay"])
        k += self.season["amp"] ** 2 * pnp.exp(-0.5 * fade - 2 * cycle**2)
        amp, length, shape = self.medium
        k += amp**2 * (1 + d**2 / (2 * shape * length**2)) ** -shape
        amp, length = self.weather
        return k + amp**2 * matern_one(pnp.sqrt(2) * d / length)

    def factor(self, t):
        return pnp.linalg.cholesky(self(t, t).at[pnp.diag_indices(len(t))].add(self.noise**2))


def test_co2_gaussian_process():
    table = read_csv("co2_weekly.csv")
    date, weekly = pnp.asarray(table["date"], dtype=int), pnp.asarray(table["co2"])
    month = (date // 10_000 - 1958) * 12 + date // 100 % 100 - 1
    totals = pnp.zeros(44 * 12).at[month].add(pnp.nan_to_num(weekly))
    counts = pnp.zeros(44 * 12, dtype=int).at[month].add(pnp.where(pnp.isnan(weekly), 0, 1))
    seen = counts > 0
    t, y = pnp.arange(44 * 12)[seen] / 12, totals[seen] / counts[seen]
    assert y.shape == (521,)

    def log_evidence(log_kernel):
        chol = plait.tree.map(pnp.exp, log_kernel).factor(t)
        white = solve_triangular(chol, y - y.mean(), lower=True)
        log_det = 2 * pnp.log(chol.diagonal()).sum()
        return -0.5 * (white @ white + log_det + y.size * pnp.log(2 * pnp.pi))

    @plait.jit
    def forecast(kernel, future):
        cross = kernel(future, t)
        weights = cho_solve((kernel.factor(t), True), cross.T).T
        var = pnp.diag(kernel(future, future)) - pnp.einsum("ft,ft->f", weights, cross)
        return y.mean() + weights.dot(y - y.mean()), pnp.sqrt(var + kernel.noise**2)

    # Rasmussen and Williams (2006), section 5.4.3, with a Matern in place of the short-term RBF.
    kernel = CO2Kernel(
        trend=(66.0, 67.0),
        season={"amp": 2.4, "decay": 90.0, "smoothness": 1.3},
        medium=(0.66, 1.2, 0.78),
        weather=(0.18, 0.134),
        noise=0.19,
    )
    value, grads = plait.jit(plait.value_and_grad(log_evidence))(plait.tree.map(pnp.log, kernel))
    mean, sd = forecast(kernel, pnp.array([2002.0, 2005.5, 2020.0]) - 1958)

    # scikit-learn 1.9.1, GaussianProcessRegressor with the same kernel and alpha=0. Its gradient
    # for a log variance is doubled here to give the gradient for a log amplitude.
    expected = CO2Kernel(
        trend=(0.188769, -3.055884),
        season={"amp": -3.193396, "decay": 0.385624, "smoothness": 10.120720},
        medium=(1.283975, -5.503162, -0.626179),
        weather=(8.106126, 3.828393),
        noise=-17.057662,
    )
    assert_allclose(value, -118.3711477, rtol=1e-7)
    assert plait.tree.structure(grads) == plait.tree.structure(expected)
    assert_allclose(plait.tree.leaves(grads), plait.tree.leaves(expected), atol=1e-4)
    assert_allclose(mean, [371.98181863, 377.92211203, 398.58201844], rtol=1e-8)
    assert_allclose(sd, [0.29155732, 1.02579338, 3.49703630], rtol=1e-5)
