"""Every function of `plait.scipy.special` against SciPy, under every transformation."""

import numpy as np
import pytest
import scipy.special

from plait.scipy import special
from tests.function_table import (
    Entry,
    Fixed,
    assert_covered,
    case,
    cplx,
    each,
    edge,
    positive,
    real,
    seed,
    truth,
)

seed(__name__)
INF, NAN = np.inf, np.nan
LINE = np.array([-INF, -30.5, -2, -1, -0.5, -0.0, 0, 1e-300, 0.5, 1, 2, 30, INF, NAN])
FINITE = LINE[np.isfinite(LINE)]


def grid(*axes):
    return [x.ravel() for x in np.meshgrid(*[np.array(axis, float) for axis in axes])]


def unary(name, low, high, edges=LINE, **options):
    inside = {"low": low, "high": high}
    single = edge(real(2, 2, dtype=np.float32, **inside))
    return Entry(name, case(real(4, **inside)), single, edge(edges), **options)


def shapes(count=7):
    return real(count, low=0.2, high=25.0)


def shares(count=7):
    return real(count, low=0.05, high=0.95)


def masked_logsumexp(a, *args, where=True, **kwargs):
    return scipy.special.logsumexp(np.where(where, a, -INF), *args, **kwargs)


def bessel_jn(z, v):
    return np.stack([scipy.special.jv(order, z) for order in range(v + 1)])


SIGNS = grid([-1, 0, 0.5, NAN], [-2, -1, 0, 0.7, INF, NAN])
GAMMA_EDGES = grid([-1, 0, 1e-3, 1, 400, INF, NAN], [-1, 0, 0.5, 380, INF, NAN])
LEVELS = [-0.1, 0, 1e-30, 0.3, 1, 1.5, NAN]
POLES = grid([-3, -2.5, -1, 0, 0.3, 2, 5], [-2, -0.5, 0, 1, 2.5])
TABLE = [
    *(unary(name, -4, 4) for name in ["erf", "erfc", "ndtr", "log_ndtr", "expit", "dawsn"]),
    *(unary(name, -12, 12, FINITE) for name in ["i0", "i1"]),
    *(unary(name, -12, 12) for name in ["i0e", "i1e", "j0", "j1"]),
    *(unary(name, 0.1, 6) for name in ["k0", "k1", "k0e", "k1e", "exp1", "entr"]),
    *(unary(name, 0.05, 0.95) for name in ["erfinv", "ndtri", "logit"]),
    *(unary(name, -2.9, -2.1, LINE[1:]) for name in ["gammaln", "digamma", "gammasgn"]),
    *(unary(name, 0.1, 8, FINITE) for name in ["spence", "sici"]),
    *(unary(name, 0.1, 12) for name in ["y0", "y1"]),
    unary("erfcx", -2, 25),
    unary("expi", -3, 50),
    unary("fresnel", -4, 4),
    unary("factorial", 0.1, 9, np.arange(-2.0, 9), same_dtype=False),
    Entry("gamma", case(real(7, low=0.1, high=30)), case(cplx(5)), edge(LINE), edge(np.arange(5))),
    Entry("loggamma", case(positive(5)), case(8 * cplx(7)), edge(LINE[1:])),
    Entry("wofz", case(2 * cplx(7)), case(real(4)), edge(cplx(3, dtype=np.complex64))),
    Entry("owens_t", case(real(7), real(7, low=-4, high=4)), edge(*grid(*[[-INF, 0, 1, 9]] * 2))),
    Entry("beta", case(shapes(), shapes()), edge(*POLES)),
    Entry("betaln", case(shapes(), shapes()), case(positive(2, 1), positive(3)), edge(*POLES)),
    Entry("poch", case(shapes(), real(7)), case(-2.3 * shares(), 3.1), edge(*POLES)),
    Entry("multigammaln", case(2 + positive(4), 3)),
    Entry(
        "comb",
        case(4 + positive(5), positive(5)),
        edge(*grid([0, 5, 40, 300], [-1, 0, 2, 17])),
        edge(*grid([1, 5], [0, 2]), repetition=True),
    ),
    Entry("bernoulli", edge(0), edge(1), edge(14), tolerance=1e-11),
    Entry("gammainc", case(shapes(), shapes()), edge(*GAMMA_EDGES)),
    Entry("gammaincc", case(shapes(), shapes()), edge(real(0), 1.0)),
    Entry(
        "betainc",
        case(shapes(), shapes(), shares()),
        edge(*grid([-1, 0, 2, INF, NAN], [0, 0.5, 300], [-0.1, 0, 0.01, 1, NAN])),
    ),
    Entry("betaincc", edge(shapes(), shapes(), shares())),
    Entry("gammaincinv", case(shapes(), shares()), edge(*grid([-1, 0.5, 3, NAN], LEVELS))),
    Entry("gammainccinv", edge(*grid([0.5, 3], LEVELS))),
    Entry("betaincinv", case(shapes(), 2.5, shares()), edge(*grid([-1, 0.5], [3], LEVELS))),
    Entry("betainccinv", edge(*grid([0.5], [3], LEVELS))),
    # test_bessel_functions.py has the derivatives of these.
    *each("jv iv kv kve", edge(*grid([-2.5, -2, 0, 0.3, 1, 40, NAN], [-2, 1e-9, 3, 55, NAN]))),
    *each("yv ive", edge(*grid([-2.3, -2, 0, 1, 40], [-2, 0.5, 55])), edge(np.arange(3.0), 0.0)),
    *each("yn kn", edge(*grid([-3, 0, 2], [0, 0.5, 9]))),
    Entry("zeta", case(1 + positive(5), shapes(5)), edge(*grid([0.5, 1, 2, 3, 3.5], [-2.3, 0, 1]))),
    Entry("zeta", case(real(9, low=-9, high=9)), edge(np.array([-2.0, -1, 0, 1, 2, 80, INF]))),
    Entry("polygamma", case(2, shapes()), case(np.arange(7), shapes()), edge(1, FINITE)),
    Entry("expn", case(np.arange(7), positive(7)), edge(*grid([0, 1, 2, 40], [-1, 0, 0.3, INF]))),
    Entry("bessel_jn", case(real(5, low=-9, high=9), v=6), edge(FINITE, v=40), reference=bessel_jn),
    Entry(
        "sph_harm_y", case(np.array([0, 3, 3, 7, 1]), np.array([0, -3, 1, 4, 2]), *positive(2, 5))
    ),
    Entry(
        "hyp1f1",
        case(real(7), positive(7), real(7, low=-15, high=5)),
        edge(*grid([-2, 1.5], [-3, 0.5], [-900, 0, 4])),
    ),
    Entry(
        "hyp2f1",
        case(real(7), 0.6, 1.3, Fixed(np.array([-40, -3, -0.4, 0.1, 0.7, 0.93, 0.98]))),
        edge(*grid([-2, 1], [1], [2, 3.5], [-1e6, 0, 0.999, 1, 2])),
        tolerance=1e-10,
    ),
    Entry("xlogy", case(real(5), positive(5)), case(cplx(3), cplx(3)), edge(*SIGNS)),
    Entry("xlog1py", case(real(5), positive(5)), edge(*SIGNS)),
    Entry("rel_entr", case(positive(7), positive(7)), edge(*SIGNS)),
    Entry("kl_div", case(positive(7), positive(7)), edge(*grid([-1, 0, 0.5], [-1, 0, 2, NAN]))),
    Entry("boxcox", case(positive(7), real(7)), edge(*grid([-1, 0, 2, INF], [-1, 0, 1e-12, 2]))),
    Entry("boxcox1p", case(positive(7), real(7)), edge(*grid([-1, 1e-20], [-1, 0, 2]))),
    Entry("softmax", case(real(3, 4)), case(900 + real(3, 4), axis=1)),
    Entry("log_softmax", case(real(3, 4)), case(real(3, 4), axis=0)),
    Entry(
        "logsumexp",
        case(real(3, 4)),
        case(cplx(4)),
        case(real(2, 3, 4), axis=(0, 2), keepdims=True),
        case(real(3, 4), 1, positive(4)),
        case(real(3, 4), 0, real(3, 4), return_sign=True),
        edge(real(3, 4), 1, where=truth(3, 4)),
        edge(np.array([[-INF, -INF], [INF, 0], [NAN, 0], [1e3, 1e3], [-INF, 1]]), -1),
        edge(np.array([1.0, 1e4, INF]), b=np.array([2.0, 0, 0])),
        edge(np.array([1.0, 2.0]), b=np.array([1.0, -1.0])),
        edge(real(3, dtype=np.float32)),
        edge(real(0, 2), 0),
        edge(np.arange(3)),
        edge(real()),
        reference=masked_logsumexp,
    ),
]
# The rest are elementwise, so these stand for them under vmap and with run-time sizes.
STRUCTURED = "bessel_jn expi log_softmax logsumexp multigammaln softmax xlogy"
# These take long to compile; test_special_derivatives.py has their higher derivatives.
LOOPING = "betainc dawsn exp1 expn fresnel gammainc gammaincc hyp1f1 hyp2f1 sici sph_harm_y zeta"
LOOPING += " betaincinv gammaincinv"
LENGTHY = "bessel_jn beta betaln comb gamma loggamma owens_t poch polygamma"
for entry in TABLE:
    entry.vmap = entry.run_time_sizes = entry.name in STRUCTURED.split()
    entry.order = 1 if entry.name in f"{LOOPING} {LENGTHY}".split() else 2


@pytest.mark.parametrize("entry", TABLE, ids=str)
def test_function(entry):
    entry.check(special, scipy.special)


def test_every_function_has_an_entry():
    assert_covered(special.__all__, TABLE)
