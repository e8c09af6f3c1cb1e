"""PyMC models in plait's mode against Numba mode: compilation, and log-density plus gradient.

    python benchmarks/pymc_models.py [model ...]

Each measurement has a fresh process, empty caches and, like a chain, one thread. The function is
the one that NUTS calls, and compilation is the time from asking PyMC for it until its first call
has returned.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np

MODES = ("NUMBA", "PLAIT")


def hierarchical(pm, rng):
    """A regression with an intercept and a slope for each of 85 groups, on 919 rows of pm.Data."""
    group = pm.Data("group", rng.integers(85, size=919))
    x = pm.Data("x", rng.normal(size=919))
    intercept, slope = (
        pm.Normal(f"{name}_mean")
        + pm.HalfNormal(f"{name}_spread") * pm.Normal(f"{name}_offset", shape=85)
        for name in ("intercept", "slope")
    )
    mean = intercept[group] + slope[group] * x
    pm.Normal("y", mean, pm.HalfNormal("noise"), observed=rng.normal(size=919))


def logistic(pm, rng):
    """A logistic regression on 2,000 rows of 25 features."""
    features = rng.normal(size=(2000, 25))
    scores = pm.Normal("bias") + pm.math.dot(features, pm.Normal("weights", shape=25))
    pm.Bernoulli("y", logit_p=scores, observed=rng.integers(2, size=2000))


def gaussian_process(pm, rng):
    """The marginal likelihood of a Gaussian process at 100 points."""
    x = np.sort(rng.uniform(0, 10, 100))[:, None]
    kernel = pm.HalfNormal("height") ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("length", 2, 1))
    y = np.sin(x[:, 0]) + 0.2 * rng.normal(size=100)
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, pm.HalfNormal("noise"))


def garch(pm, rng):
    """GARCH(1, 1) on 1,000 returns: a Scan with a scalar state."""
    omega, alpha, beta = pm.HalfNormal("omega"), pm.Beta("alpha", 2, 8), pm.Beta("beta", 6, 4)
    pm.GARCH11("returns", omega, alpha, beta, 1.0, observed=rng.normal(size=1000))


def kalman(pm, rng):
    """A Kalman filter with three states and two sensors, for 200 steps: a Scan with matrices."""
    import pytensor
    import pytensor.tensor as pt

    sensors = rng.normal(size=(2, 3))

    def step(y, mean, covariance, dynamics, drift, noise):
        mean, covariance = dynamics @ mean, dynamics @ covariance @ dynamics.T + drift
        factor = pt.linalg.cholesky(sensors @ covariance @ sensors.T + noise)
        surprise = pt.linalg.solve_triangular(factor, y - sensors @ mean, lower=True)
        gain = pt.linalg.solve_triangular(factor, sensors @ covariance, lower=True).T
        log_density = -pt.log(pt.diagonal(factor)).sum() - (surprise**2).sum() / 2
        return mean + gain @ surprise, covariance - gain @ gain.T, log_density

    *_, log_densities = pytensor.scan(
        step,
        sequences=pt.as_tensor(rng.normal(size=(200, 2))),
        outputs_info=[pt.zeros(3), pt.eye(3), None],
        non_sequences=[
            pm.Normal("dynamics", 0, 0.3, shape=(3, 3)),
            pt.diag(pm.HalfNormal("drift", shape=3)),
            pt.diag(pm.HalfNormal("noise", shape=2)),
        ],
        return_updates=False,
    )
    pm.Potential("likelihood", log_densities.sum())


MODELS = {f.__name__: f for f in (hierarchical, logistic, gaussian_process, garch, kalman)}


def measure(name, mode):
    import pymc as pm

    import plait.pytensor  # noqa: F401

    rng = np.random.default_rng(0)
    with pm.Model() as model:
        MODELS[name](pm, rng)
    point = model.initial_point()
    flat = np.concatenate([np.ravel(point[x.name]) for x in model.value_vars])
    flat += 0.1 * rng.normal(size=flat.size)

    start = time.perf_counter()
    function = model.logp_dlogp_function(ravel_inputs=True, initial_point=point, mode=mode)
    function.set_extra_values({})
    call = function._pytensor_function
    call.trust_input = True
    log_density, gradient = call(flat)
    compilation = time.perf_counter() - start

    timer = timeit.Timer(lambda: call(flat))
    count = max(timer.autorange()[0] // 10, 1)
    return {
        "compilation": compilation,
        "call": min(timer.repeat(50, count)) / count,
        "values": [float(log_density), *gradient.tolist()],
    }


def measure_cold(name, mode):
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "OPENBLAS_NUM_THREADS": "1",
            "PLAIT_NUM_THREADS": "1",
            "PLAIT_CACHE_DIR": folder,
            "NUMBA_CACHE_DIR": folder,
            # PyMC's set-up code runs in the default mode, which here needs no compiler.
            "PYTENSOR_FLAGS": f"base_compiledir={folder},mode=FAST_COMPILE,cxx=",
        }
        command = [sys.executable, __file__, name, "--only", mode]
        output = subprocess.check_output(command, env=os.environ | settings, text=True)
    return json.loads(output.splitlines()[-1])


def report(names):
    print("| model | Numba call | plait call | ratio | Numba compile | plait compile | ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    call_ratios, compile_ratios = [], []
    for name in names:
        theirs, ours = (measure_cold(name, mode) for mode in MODES)
        np.testing.assert_allclose(ours["values"], theirs["values"], rtol=1e-7, atol=1e-8)
        call_ratios.append(theirs["call"] / ours["call"])
        compile_ratios.append(theirs["compilation"] / ours["compilation"])
        print(
            f"| {name} | {theirs['call'] * 1e6:.1f} µs | {ours['call'] * 1e6:.1f} µs "
            f"| {call_ratios[-1]:.2f} | {theirs['compilation']:.1f} s "
            f"| {ours['compilation']:.1f} s | {compile_ratios[-1]:.2f} |",
            flush=True,
        )
    calls, compiles = map(statistics.geometric_mean, (call_ratios, compile_ratios))
    print(f"| geometric mean | | | {calls:.2f} | | | {compiles:.2f} |")
    print(f"\nLoad average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(MODELS)}; by default all")
    parser.add_argument("--only", choices=MODES, help="measure one mode here, and print JSON")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {unknown.pop()}")
    if options.only:
        for name in options.models or MODELS:
            print(json.dumps(measure(name, options.only)))
    else:
        report(options.models or MODELS)


if __name__ == "__main__":
    main()
