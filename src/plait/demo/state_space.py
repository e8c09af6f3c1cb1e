"""Fit state-space models by maximum likelihood, through a compiled Kalman filter."""

from __future__ import annotations

import time
from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

import plait
import plait.numpy as pnp
from plait import Array, lax

WEEKS_PER_YEAR = 365.25 / 7


class Model(NamedTuple):
    """The state moves by `move` plus noise of variances `drift`; `see @ state` is observed."""

    move: Any
    drift: Array
    see: Any
    noise: Array


def kalman_filter(model: Model, mean: Array, covariance: Array, ys: Array) -> tuple[Array, Array]:
    """The negative log-likelihood of `ys`, in which NaN marks a gap, and the last state."""

    def step(belief: tuple[Array, Array], y: Array) -> tuple[Any, Array]:
        mean = model.move @ belief[0]
        covariance = model.move @ belief[1] @ model.move.T + pnp.diag(model.drift)
        is_seen = ~pnp.isnan(y)
        surprise = pnp.where(is_seen, y - model.see @ mean, 0.0)
        variance = model.see @ covariance @ model.see + model.noise
        gain = is_seen * (covariance @ model.see) / variance
        cost = is_seen * (pnp.log(2 * np.pi * variance) + surprise**2 / variance) / 2
        return (mean + gain * surprise, covariance - variance * pnp.outer(gain, gain)), cost

    (last, _), costs = lax.scan(step, (mean, covariance), ys)
    return costs.sum(), last


def local_level(log_variances: Array, ys: Array) -> tuple[Array, Array]:
    """A random walk seen through noise. The first observation gives the starting belief."""
    noise, level = pnp.exp(log_variances)
    model = Model(np.eye(1), level[None], np.ones(1), noise)
    return kalman_filter(model, ys[:1], noise[None, None], ys[1:])


def trend_and_season(log_variances: Array, ys: Array) -> tuple[Array, Array]:
    """A level and its slope, plus yearly and half-yearly waves that each turn a pair of states."""
    noise, level, slope, season = pnp.exp(log_variances)
    move = np.eye(6)
    move[0, 1] = 1
    for harmonic in (1, 2):
        angle, pair = 2 * np.pi * harmonic / WEEKS_PER_YEAR, slice(2 * harmonic, 2 * harmonic + 2)
        move[pair, pair] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    model = Model(move, pnp.stack([level, slope, *[season] * 4]), np.tile([1.0, 0.0], 3), noise)
    return kalman_filter(model, pnp.zeros(6).at[0].set(ys[0]), 10 * pnp.eye(6), ys)


class Fit(NamedTuple):
    variances: np.ndarray
    log_likelihood: float
    last_state: np.ndarray
    timing: str


def fit(likelihood: Callable[..., Any], guess: list[float], ys: np.ndarray) -> Fit:
    objective = plait.jit(plait.value_and_grad(likelihood, has_aux=True))

    def cost_and_slope(log_variances: np.ndarray) -> tuple[float, np.ndarray]:
        (cost, _), slope = objective(log_variances, ys)
        return float(cost), np.asarray(slope)

    start = time.perf_counter()
    objective(np.log(guess), ys)
    compiled = time.perf_counter()
    best = scipy.optimize.minimize(cost_and_slope, np.log(guess), jac=True, method="BFGS")
    elapsed = time.perf_counter() - compiled
    timing = f"compiled in {compiled - start:.2f} s; {best.nfev} gradients in {elapsed:.3f} s"
    return Fit(np.exp(best.x), -best.fun, np.asarray(objective(best.x, ys)[0][1]), timing)


def load(name: str) -> np.ndarray:
    """The second column of a shipped data set; `data/SOURCES.md` has the credits."""
    with (files("plait.demo") / "data" / name).open(encoding="utf-8") as file:
        return np.genfromtxt(file, delimiter=",", skip_header=1, usecols=[1])


def main() -> None:
    flow = load("nile.csv")
    nile = fit(local_level, [flow.var(), flow.var()], flow)
    print(f"Nile flow at Aswan, {len(flow)} years: local level")
    print(f"  observation variance {nile.variances[0]:.1f}, level variance {nile.variances[1]:.1f}")
    print(f"  log-likelihood {nile.log_likelihood:.3f}\n  {nile.timing}\n")

    ppm = load("co2_weekly.csv")
    co2 = fit(trend_and_season, [0.1, 0.01, 1e-6, 1e-4], ppm)
    level, slope = co2.last_state[:2]
    print(f"Mauna Loa CO2, {len(ppm)} weeks with {np.isnan(ppm).sum()} gaps: trend and season")
    names = ("observation", "level", "slope", "season")
    print(
        "  variances:", ", ".join(f"{n} {v:.3g}" for n, v in zip(names, co2.variances, strict=True))
    )
    print(f"  last level {level:.1f} ppm, rising {slope * WEEKS_PER_YEAR:.2f} ppm a year")
    print(f"  log-likelihood {co2.log_likelihood:.3f}\n  {co2.timing}")
