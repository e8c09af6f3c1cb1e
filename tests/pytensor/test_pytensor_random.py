"""Random draws: NumPy's own outside loops, and native ones inside."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from tests.pytensor.harness import build, check, compiled_graph, pt, pytensor, scan

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def test_random_walk_draws_afresh_at_every_step_and_call():
    # Checks the distribution only: the stream of numbers need not be NumPy's.
    rng, n = pytensor.shared(np.random.default_rng(5)), pt.lscalar("n")

    def step(position, state):
        state, moved = pt.random.normal(position + 1.0, 0.5, rng=state).owner.outputs
        return moved, state

    path, final_rng = scan(step, outputs_info=[pt.zeros((), "float64"), rng], n_steps=n)
    f = build([n], path, updates={rng: final_rng}, draws=True)
    moves = [np.diff(f(steps), prepend=0.0) for steps in (900, 1600)]
    assert [len(m) for m in moves] == [900, 1600]
    assert not np.allclose(moves[0], moves[1][:900])
    for m in moves:
        assert abs(m.mean() - 1.0) < 0.1
        assert abs(m.std() - 0.5) < 0.07
        assert abs(np.corrcoef(m[1:], m[:-1])[0, 1]) < 0.2


def test_draws_outside_loops_follow_numpy_and_the_generator_in_its_cell():
    rng, n = pytensor.shared(np.random.default_rng(3)), pt.lscalar("n")
    after_first, first = pt.random.normal(1.0, 2.0, size=(n, 2), rng=rng).owner.outputs
    after_second, second = pt.random.poisson(pt.exp(first), rng=after_first).owner.outputs
    f = build([n], [first, second], updates={rng: after_second}, draws=True)
    for seed in (3, 8):
        oracle = np.random.default_rng(seed)
        for count in (4, 0, 2):
            expected = oracle.normal(1.0, 2.0, (count, 2))
            found = f(count)
            check(found[0], expected)
            assert_array_equal(found[1], oracle.poisson(np.exp(expected)))
        rng.set_value(np.random.default_rng(8))
    assert not compiled_graph(f).objects.held


def test_a_generator_without_an_update_does_not_advance():
    rng = pt.random.type.RandomGeneratorType()("rng")
    single = pt.random.uniform(size=3, rng=rng)
    looped, _ = scan(
        lambda state: pt.random.uniform(rng=state).owner.outputs[::-1],
        outputs_info=[None, rng],
        n_steps=4,
    )
    f, generator = build([rng], [single, looped], draws=True), np.random.default_rng(0)
    for first, second in zip(f(generator), f(generator), strict=True):
        assert_array_equal(first, second)
    assert generator.random() == np.random.default_rng(0).random()


def draws_in_a_loop(makers, steps, inputs=()):
    rng = pytensor.shared(np.random.default_rng(11))

    def step(state):
        values = []
        for make in makers:
            state, value = make(rng=state).owner.outputs
            values.append(value)
        return *values, state

    *paths, final = scan(step, outputs_info=[*[None] * len(makers), rng], n_steps=steps)
    return build(list(inputs), paths, updates={rng: final}, draws=True)


def calls_python_in_a_loop(function):
    equations = compiled_graph(function).program.equations
    return any(e.operation.calls_python for e in equations if e.operation.subprograms)


def test_native_draws_have_the_right_distributions():
    r = pt.random
    chances = [0.2, 0.0, 0.5, 0.3]
    cases = [
        (partial(r.bernoulli, 0.3), stats.bernoulli(0.3)),
        (partial(r.beta, 2.0, 0.7), stats.beta(2.0, 0.7)),
        (partial(r.binomial, 30, 0.4), stats.binom(30, 0.4)),
        (partial(r.categorical, chances), stats.rv_discrete(values=(range(4), chances))),
        (partial(r.cauchy, 1.0, 2.0), stats.cauchy(1.0, 2.0)),
        (partial(r.exponential, 3.0), stats.expon(0, 3.0)),
        (partial(r.gamma, 2.5, scale=3.0), stats.gamma(2.5, 0, 3.0)),
        (partial(r.gumbel, 1.0, 2.0), stats.gumbel_r(1.0, 2.0)),
        (partial(r.halfcauchy, 1.0, 2.0), stats.halfcauchy(1.0, 2.0)),
        (partial(r.halfnormal, 1.0, 2.0), stats.halfnorm(1.0, 2.0)),
        (partial(r.laplace, 1.0, 2.0), stats.laplace(1.0, 2.0)),
        (partial(r.logistic, 1.0, 2.0), stats.logistic(1.0, 2.0)),
        (partial(r.lognormal, 1.0, 0.5), stats.lognorm(0.5, 0, np.e)),
        (partial(r.normal, [1.0, 1.0], 2.0, size=(3, 2)), stats.norm(1.0, 2.0)),
        (partial(r.poisson, 4.5), stats.poisson(4.5)),
        (partial(r.t, 3.0, 1.0, 2.0), stats.t(3.0, 1.0, 2.0)),
        (partial(r.uniform, -1.0, 4.0), stats.uniform(-1.0, 5.0)),
    ]
    mean, covariance = np.array([1.0, -2.0]), np.array([[2.0, 0.9], [0.9, 1.0]])
    makers = [make for make, _ in cases] + [partial(r.multivariate_normal, mean, covariance)]
    f = draws_in_a_loop(makers, 20_000)
    assert not calls_python_in_a_loop(f)
    *samples, pairs = f()
    for sample, (make, law) in zip(samples, cases, strict=True):
        points = law.ppf(np.linspace(0.05, 0.95, 10))
        shares = np.mean(sample.reshape(-1, 1) <= points, axis=0)
        assert np.abs(shares - law.cdf(points)).max() < 0.015, make
    assert np.abs(pairs.mean(axis=0) - mean).max() < 0.05
    assert np.abs(np.cov(pairs.T) - covariance).max() < 0.08


def test_other_distributions_are_drawn_by_numpy_inside_loops():
    f = draws_in_a_loop([partial(pt.random.dirichlet, [1.0, 3.0])], 500)
    assert calls_python_in_a_loop(f)
    (shares,) = f()
    assert stats.kstest(shares[:, 0], stats.beta(1, 3).cdf).pvalue > 1e-3


def test_a_bad_parameter_is_an_error_inside_loops_too():
    scale = pt.dscalar("scale")
    f = draws_in_a_loop([partial(pt.random.normal, 2.0, scale)], 3, [scale])
    check(f(0.0)[0], np.full(3, 2.0))
    with pytest.raises(ValueError, match="normal draw is out of its range"):
        f(-1.0)
