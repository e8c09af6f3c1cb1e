"""NIST's Thurber problem, by Levenberg-Marquardt."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax
from plait.scipy.linalg import solve_triangular
from tests.programs.tables import read_csv


def levenberg_marquardt(residuals, start, max_steps=500):
    def unfinished(state):
        return (state["steps"] < max_steps) & ~state["converged"]

    def attempt(state):
        b, damping = state["b"], state["damping"]
        r, jac = residuals(b), plait.jacfwd(residuals)(b)
        scale = pnp.linalg.norm(jac, axis=0)
        q, upper = pnp.linalg.qr(pnp.vstack([jac, pnp.sqrt(damping) * pnp.diag(scale)]))
        delta = -solve_triangular(upper, q.T @ pnp.pad(r, (0, b.size)))
        b, damping = lax.cond(
            pnp.sum(residuals(b + delta) ** 2) < pnp.sum(r**2),
            lambda: (b + delta, damping / 3),
            lambda: (b, damping * 4),
        )
        converged = pnp.all(pnp.abs(delta) <= 1e-12 * pnp.abs(b))
        return {"b": b, "damping": damping, "steps": state["steps"] + 1, "converged": converged}

    state = {"b": start, "damping": 1.0, "steps": 0, "converged": False}
    return lax.while_loop(unfinished, attempt, state)


def test_nist_thurber_levenberg_marquardt():
    table = read_csv("thurber.csv")
    x, y = table["log_density"], table["mobility"]

    def residuals(b):
        numerator, denominator = pnp.split(b, [4])
        return y - pnp.polyval(numerator[::-1], x) / (1 + x * pnp.polyval(denominator[::-1], x))

    # NIST Statistical Reference Datasets, "Thurber": both starts and the certified values.
    starts = pnp.array([[1000, 1000, 400, 40, 0.7, 0.3, 0.03], [1300, 1500, 500, 75, 1, 0.4, 0.05]])
    certified, certified_sd = np.transpose(
        [
            (1.2881396800e03, 4.6647963344e00),
            (1.4910792535e03, 3.9571156086e01),
            (5.8323836877e02, 2.8698696102e01),
            (7.5416644291e01, 5.5675370270e00),
            (9.6629502864e-01, 3.1333340687e-02),
            (3.9797285797e-01, 1.4984928198e-02),
            (4.9727297349e-02, 6.5842344623e-03),
        ]
    )

    fits = plait.jit(plait.vmap(partial(levenberg_marquardt, residuals)))(starts)
    assert fits["converged"].all()
    for b in fits["b"]:
        rss = pnp.sum(residuals(b) ** 2)
        _, singular, vt = pnp.linalg.svd(plait.jacrev(residuals)(b), full_matrices=False)
        sd = pnp.sqrt(rss / (len(x) - len(b)) * ((vt.T / singular) ** 2).sum(axis=1))
        assert_allclose(rss, 5.6427082397e03, rtol=1e-10)
        assert_allclose(b, certified, rtol=1e-6)
        assert_allclose(sd, certified_sd, rtol=1e-5)
