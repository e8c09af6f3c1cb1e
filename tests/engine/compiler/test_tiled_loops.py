"""Loops that run band by band, against NumPy. `PLAIT_ARRAY_PROGRAMS` runs more random ones."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax
from plait.engine import tuning
from plait.engine.compiler.passes import tiling
from tests.engine.compiler.test_window_programs import advance, write_in_numpy, write_in_plait

rng = np.random.default_rng(0)
GRID, SPEEDS = rng.normal(size=(1501, 7)), rng.uniform(0.1, 0.3, (1501, 7))


@pytest.fixture
def plans(monkeypatch):
    """Those of the loops that are tiled, with a cache so small that these arrays exceed it."""
    made, in_rounds = [], tiling._in_rounds

    def noting(whole, plan, operands):
        made.append(plan)
        return in_rounds(whole, plan, operands)

    monkeypatch.setattr(tiling, "_in_rounds", noting)
    monkeypatch.setattr(tuning, "BAND_BYTES", 40_000)
    monkeypatch.setattr(tuning, "MOST_TILED_WORK_PER_BYTE", 1000)
    return made


def assigned(u, place, value):
    if isinstance(u, np.ndarray):
        return write_in_numpy(u, place, "set", value)
    return u.at[place].set(value)


def diffused(u):
    return assigned(u, np.s_[1:-1], (u[2:] + u[:-2] + u[1:-1]) / 3)


def insulated(xp, i, u):
    u = diffused(u)
    return assigned(assigned(assigned(u, 0, u[1]), -1, u[-2] + i), np.s_[:, 0], u[:, 1])


def padded(xp, i, u):
    wide = xp.concatenate([u[1:2], u, -u[-2:]])
    return (wide[:-3] + wide[3:] + xp.roll(u, 1, axis=1)) * SPEEDS + xp.cos(0.1 * i)


def periodic(xp, i, u):
    return assigned(diffused(u), 0, u[-2])


LOCAL = {
    "fixed ends": lambda xp, i, u: diffused(u),
    "insulated": insulated,
    "padded": padded,
    "one-sided": lambda xp, i, u: assigned(u, np.s_[2:], u[:-2] - SPEEDS[2:] * u[1:-1]),
    "pointwise": lambda xp, i, u: u * SPEEDS + i,
}
NOT_LOCAL = {
    "periodic": periodic,
    "rolled": lambda xp, i, u: (xp.roll(u, 1, axis=0) + u) / 2,
    "reversed": lambda xp, i, u: (u[::-1] + diffused(u)) / 2,
    "normalised": lambda xp, i, u: diffused(u) / abs(u).max(),
    "scaled by a corner": lambda xp, i, u: diffused(u) * xp.cos(u[1, 0]),
    "less a row": lambda xp, i, u: diffused(u) - u[-2] / 9,
    "with a source": lambda xp, i, u: assigned(diffused(u), 700, 1.0),
}


@pytest.mark.parametrize("name", [*LOCAL, *NOT_LOCAL])
def test_only_steps_that_read_rows_nearby_are_tiled(plans, name):
    step, expected = (LOCAL | NOT_LOCAL)[name], GRID
    for i in range(37):
        expected = step(np, i, expected)
    got = plait.jit(lambda u: lax.fori_loop(0, 37, lambda i, u: step(pnp, i, u), u))(GRID)
    assert_allclose(got, expected, atol=1e-12)
    assert [plan.bands > 2 for plan in plans] == [True] * (name in LOCAL)


def test_any_number_of_steps_at_run_time(plans):
    run = plait.jit(lambda u, n: lax.fori_loop(0, n, lambda _, u: diffused(u), u))
    expected = GRID
    for count in range(80):
        assert_allclose(run(GRID, count), expected, atol=1e-12)
        expected = diffused(expected)
    assert len(plans) == 1


@pytest.mark.parametrize("reverse", [False, True])
def test_a_staggered_grid_with_a_clock_and_a_scanned_signal(plans, reverse):
    def step(state, signal):
        e, h, clock = state
        h = h + (e[1:] - e[:-1]) / 2
        e = assigned(e, np.s_[1:-1], e[1:-1] + (h[1:] - h[:-1]) / 2)
        return assigned(e, 0, signal * clock), h, clock + signal

    signals = rng.normal(size=61)
    expected = start = rng.normal(size=9000), rng.normal(size=8999), 0.5
    for signal in signals[::-1] if reverse else signals:
        expected = step(expected, signal)
    got, _ = lax.scan(lambda *xs: (step(*xs), None), start, signals, reverse=reverse)
    for ours, theirs in zip(got, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-11)
    assert len(plans) == 1


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAIT_ARRAY_PROGRAMS", "3"))))
def test_random_windows(plans, seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(8000, 12000), *[(), (2,)][rng.integers(2)])
    margin = rng.integers(1, 3)

    def window():
        start = rng.integers(margin + 1)
        return slice(start, start + shape[0] - margin)

    def statement():
        terms = [(rng.integers(3), window(), rng.choice([0.5, -0.5, 0.3])) for _ in range(3)]
        return rng.integers(3), window(), rng.choice(["set", "add", "pad"]), terms

    statements = [statement() for _ in range(rng.integers(1, 4))]
    expected = start = tuple(rng.normal(size=(3, *shape)))
    for _ in range(steps := int(rng.integers(20, 60))):
        expected = advance(statements, np, write_in_numpy, expected)
    got = lax.fori_loop(0, steps, lambda _, x: advance(statements, pnp, write_in_plait, x), start)
    assert_allclose(got, expected, rtol=1e-7, atol=1e-9)
    assert plans


def test_only_a_large_grid_that_is_updated_whole_is_tiled():
    def loops(step, rows):
        report = plait.explain(lambda u: lax.fori_loop(0, 100, step, u))(np.zeros((rows, 512)))
        return sum(step.kind == "loop" for step in report.steps)

    assert loops(lambda _, u: diffused(u), 5120) == 3
    assert loops(lambda _, u: diffused(u), 512) == 1
    assert loops(lambda i, u: u.at[0].set(u[1] + i), 5120) == 1
