"""Every kind of Scan, with run-time step counts and lengths."""

import numpy as np
import pytest

import plait
from tests.pytensor.harness import (
    IS_VERSION_2,
    UNREWRITTEN,
    build,
    check,
    compare,
    compiled_graph,
    numbered,
    pt,
    pytensor,
    scan,
)

until = pytest.importorskip("pytensor.scan.utils").until


def test_scan_step_count_is_an_argument():
    rates, years = pt.dvector("rates"), pt.iscalar("years")
    growth = scan(
        lambda value, r: value * (1 + r),
        outputs_info=pt.ones_like(rates),
        non_sequences=rates,
        n_steps=years,
    )
    f = build([rates, years], growth[-1])
    for size, n in [(4, 3), (4, 11), (7, 1)]:
        r = np.linspace(-0.2, 0.4, size)
        check(f(r, n), (1 + r) ** n)


def test_scan_of_zero_steps_keeps_the_start():
    start, n = pt.dvector("start"), pt.lscalar("n")
    trace = scan(lambda v: v / 2, outputs_info=start, n_steps=n)
    whole = build([start, n], trace)
    last = build([start, n], pt.concatenate([start[None], trace])[-1])
    v = np.array([8.0, -4.0, 1.0])
    for steps in (0, 2, 0):
        check(whole(v, steps), v * 0.5 ** np.arange(1, steps + 1)[:, None])
        check(last(v, steps), v * 0.5**steps)


def test_until_trace_ends_at_the_stopping_step():
    floor, cap = pt.dscalar("floor"), pt.lscalar("cap")

    def shrink(v, floor):
        return v / 3, until(v / 3 < floor)

    trace = scan(shrink, outputs_info=pt.ones((), "float64"), non_sequences=floor, n_steps=cap)
    f = build([floor, cap], trace)
    for floor_value, cap_value, length in [(0.02, 50, 4), (0.9, 50, 1), (1e-9, 6, 6)]:
        check(f(floor_value, cap_value), 3.0 ** -np.arange(1, length + 1))


def test_gradient_of_scan_over_a_sequence_of_any_length():
    xs, decay = pt.dvector("xs"), pt.dscalar("decay")
    level = scan(
        lambda x, s, d: d * s + x,
        sequences=xs,
        outputs_info=pt.zeros((), "float64"),
        non_sequences=decay,
    )
    f = build([xs, decay], pytensor.grad(level[-1], [xs, decay]))
    for n in (5, 1, 9):
        x, age = np.cos(np.arange(n)), np.arange(n)[::-1]
        d_xs, d_decay = f(x, 0.7)
        check(d_xs, 0.7**age)
        check(d_decay, np.sum(x * age * 0.7 ** (age - 1.0)))


@pytest.mark.skipif(IS_VERSION_2, reason="wrong in PyTensor 2 itself")
def test_hessian_of_scan_with_two_taps():
    # Each term is the product of the two before it, so the last is a**p * b**q with p and q
    # Fibonacci numbers. The Hessian loops over rows, which nests one scan in another.
    first, n = pt.dvector("first"), pt.lscalar("n")
    terms = scan(
        lambda older, newer: older * newer,
        outputs_info={"initial": first, "taps": [-2, -1]},
        n_steps=n,
    )
    f = build([first, n], pytensor.gradient.hessian(terms[-1], first))
    a, b = 1.1, 0.9
    for steps, p, q in [(3, 2, 3), (5, 5, 8)]:
        cross = p * q / (a * b)
        scale = np.array([[p * (p - 1) / a**2, cross], [cross, q * (q - 1) / b**2]])
        check(f(np.array([a, b]), steps), a**p * b**q * scale)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_shared_variable_updated_inside_scan():
    balance, payments = pytensor.shared(np.array(10.0)), pt.dvector("payments")
    before, updates = pytensor.scan(lambda p: (balance * 1, {balance: balance - p}), payments)
    f = build([payments], before, updates=updates)
    check(f(np.array([1.0, 2.0, 3.0])), [10.0, 9.0, 7.0])
    check(balance.get_value(), 4.0)
    check(f(np.array([0.5])), [4.0])
    balance.set_value(np.array(100.0))
    check(f(np.array([30.0, 5.0])), [100.0, 70.0])
    check(balance.get_value(), 65.0)


@pytest.mark.parametrize("fixed_steps", [None, 2])
def test_power_by_scan_and_its_gradient(fixed_steps):
    k, base = pt.iscalar("k"), pt.vector("base")
    steps = scan(
        lambda prior, base: prior * base,
        outputs_info=pt.ones_like(base),
        non_sequences=base,
        n_steps=fixed_steps or k,
    )
    outputs = [steps[-1], pytensor.grad(steps[-1].sum(), base)]
    power = build([base, k], outputs, on_unused_input="ignore")
    for n, count in [(10, 2), (10, 4), (3, 5)]:
        value, slope = power(range(n), count)
        count = fixed_steps or count
        check(value, np.arange(float(n)) ** count)
        check(slope, count * np.arange(float(n)) ** (count - 1))


@pytest.mark.parametrize("mode", ["PLAIT", UNREWRITTEN], ids=["rewritten", "as written"])
def test_all_kinds_of_output_in_one_scan(mode):
    xs, start, rate = pt.dmatrix("xs"), pt.dmatrix("start"), pt.dscalar("rate")

    def step(before, after, oldest, newest, total, rate):
        following = pt.tanh(rate * oldest - newest * before + after)
        return following, total + following.sum(), pt.outer(following, before)

    outputs = scan(
        step,
        sequences={"input": xs, "taps": [-1, 1]},
        outputs_info=[{"initial": start, "taps": [-3, -1]}, pt.zeros((), "float64"), None],
        non_sequences=rate,
    )
    slopes = pytensor.grad(sum((y**2).sum() for y in outputs), [xs, start, rate])
    rng = np.random.default_rng(0)
    calls = [(rng.normal(size=(n, m)), rng.normal(size=(3, m)), 0.6) for n, m in [(9, 2), (3, 15)]]
    compare([xs, start, rate], numbered("output", [*outputs, *slopes]), calls, mode)


@pytest.mark.parametrize(
    ("part", "width"),
    [(-1, 2), (-3, None), (np.s_[-4:], 2), (np.s_[-20:], None), (np.s_[2:], 2), (np.s_[1:3], None)],
    ids=str,
)
def test_shortened_histories(part, width):
    start, n = pt.matrix("start", shape=(2, width)), pt.lscalar("n")
    outputs = scan(
        lambda older, newer: (older / 2 + pt.sin(newer), older * newer),
        outputs_info=[{"initial": start, "taps": [-2, -1]}, None],
        n_steps=n,
    )
    first = np.array([[0.5, 1.0], [2.0, -1.0]])
    # With fewer steps than rows, PyTensor's own rewrite of `y[-k:]` adds rows of zeros.
    calls = [(first, steps) for steps in (20, 21, 47)]
    compare([start, n], numbered("output", [y[part] for y in outputs]), calls)


def test_backwards_and_truncated_scans():
    xs, decay = pt.dvector("xs"), pt.dscalar("decay")
    outputs = {}
    for name, options in [("backwards", {"go_backwards": True}), ("cut", {"truncate_gradient": 3})]:
        level = scan(
            lambda x, s, d: d * pt.cos(s) + x,
            sequences=xs,
            outputs_info=pt.zeros((), "float64"),
            non_sequences=decay,
            **options,
        )
        outputs |= numbered(name, [level, *pytensor.grad(level[-1], [xs, decay])])
    compare([xs, decay], outputs, [(np.cos(np.arange(n)), 0.7) for n in (8, 2)])


def test_until_with_a_sequence_a_map_and_a_gradient():
    xs, limit = pt.dmatrix("xs"), pt.dscalar("limit")

    def step(x, total, limit):
        return [total + (x * x).sum(), total * x], until(total > limit)

    totals, scaled = scan(
        step, sequences=xs, outputs_info=[pt.ones((), "float64"), None], non_sequences=limit
    )
    rows = np.linspace(0.1, 2, 18).reshape(6, 3)
    calls = [(rows, limit) for limit in (0.0, 3.0, 1e9)]
    # These versions of PyTensor give the gradient a wrong length, in any mode.
    is_faulty = pytensor.__version__.startswith(("2.", "3.0."))
    slopes = [] if is_faulty else [pytensor.grad(totals[-1] + scaled.sum(), xs)]
    compare([xs, limit], numbered("whole", [totals, scaled, *slopes]), calls)
    compare([xs, limit], numbered("last", [totals[-1], scaled[-1]]), calls)


def test_until_needs_no_memory_for_steps_that_it_does_not_take():
    cap = pt.lscalar("cap")
    trace = scan(
        lambda v: (v * 2, until(v > 100)), outputs_info=pt.ones((), "float64"), n_steps=cap
    )
    check(build([cap], trace)(10**15), 2.0 ** np.arange(1, 9))


def test_only_the_wanted_rows_are_stored():
    start, n = pt.dvector("start"), pt.lscalar("n")
    states, squares = scan(lambda v: (v + 1, v * v), outputs_info=[start, None], n_steps=n)
    f = build([start, n], [states[-1], squares[-1]])
    state, square = f(np.zeros(20), 100_000)
    check(state, np.full(20, 1e5))
    check(square, np.full(20, 99_999.0**2))
    program = compiled_graph(f).executable.program
    (loop,) = [e.operation for e in program.equations if e.operation.subprograms]
    _, stacked, _ = loop.output_parts(loop.body.outputs)
    assert not stacked


def test_sizes_inside_the_body_may_depend_on_the_step():
    x, width = pt.dvector("x"), pt.lscalar("width")
    sums, windows = scan(
        lambda i, x, width: (x[: i + 1].sum(), x[i : i + width]),
        sequences=pt.arange(x.shape[0] - 2),
        non_sequences=[x, width],
    )
    values = np.arange(7.0) ** 2
    compare([x, width], {"sums": sums, "windows": windows}, [(values, 3), (values[:4], 1)])
    with pytest.raises(ValueError, match="ragged"):
        build([x, width], windows)(values, 5)


def test_nested_scans_and_a_jacobian():
    x = pt.dvector("x")

    def power_of_entry(value, count):
        return scan(lambda p, v: p * v, outputs_info=value, non_sequences=value, n_steps=count)[-1]

    powers = scan(power_of_entry, sequences=[x, pt.arange(x.shape[0]) + 1])
    f = build([x], [powers, pytensor.gradient.jacobian(powers, x)])
    for n in (4, 2):
        v, exponents = np.linspace(0.5, 2, n), np.arange(n) + 2
        values, jacobian = f(v)
        check(values, v**exponents)
        check(jacobian, np.diag(exponents * v ** (exponents - 1)))


def test_a_vectorised_scan():
    xs, batch = pt.dvector("xs"), pt.dmatrix("batch")
    sums = scan(lambda x, s: s / 2 + x, sequences=xs, outputs_info=pt.zeros((), "float64"))
    batched = pytensor.graph.vectorize_graph(sums, {xs: batch})
    rows = np.arange(12.0).reshape(3, 4)
    weights = np.triu(0.5 ** (np.arange(4) - np.arange(4)[:, None]))
    check(build([batch], batched)(rows), rows @ weights)


@pytest.mark.skipif(IS_VERSION_2, reason="PyTensor 2 rewrites it to take a step")
def test_gradient_over_no_steps_is_zero():
    xs, start = pt.dvector("xs"), pt.dscalar("start")
    level = scan(lambda x, s: s * x, sequences=xs, outputs_info=start)
    f = build([xs, start], pytensor.grad(level.sum() + start, [xs, start]))
    d_xs, d_start = f(np.zeros(0), 2.0)
    check(d_xs, np.zeros(0))
    check(d_start, 1.0)


def test_bad_step_counts_are_errors():
    xs, n = pt.dvector("xs"), pt.lscalar("n")
    totals = scan(lambda x, s: s + x, sequences=xs, outputs_info=pt.zeros((), "float64"), n_steps=n)
    f = build([xs, n], totals)
    check(f(np.ones(4), 3), [1.0, 2.0, 3.0])
    for steps in (-2, 5):
        with pytest.raises(ValueError, match=r"negative|rows"):
            f(np.ones(4), steps)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.skipif(IS_VERSION_2, reason="PyTensor 2 gives every shared tensor a history")
def test_a_state_that_grows_falls_back():
    log, xs = pytensor.shared(np.zeros(1)), pt.dvector("xs")
    _, updates = pytensor.scan(lambda x: {log: pt.concatenate([log, x[None]])}, xs)
    with pytest.warns(plait.pytensor.FallbackWarning, match="changes its shape"):
        f = pytensor.function([xs], [], updates=updates, mode="PLAIT")
    f(np.array([1.0, 2.0]))
    check(log.get_value(), [0.0, 1.0, 2.0])
