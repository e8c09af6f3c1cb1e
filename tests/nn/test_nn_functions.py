"""`plait.nn` against formulas in NumPy and SciPy."""

import numpy as np
import pytest
import scipy.special as sp
from numpy.testing import assert_allclose, assert_array_equal

import plait
from plait import nn
from tests.function_table import (
    Entry,
    assert_covered,
    case,
    edge,
    positive,
    real,
    seed,
    truth,
    whole,
)

seed("nn")
EXTREMES = np.array([-800.0, -6, -3, -1, 0, 1, 3, 6, 800, np.nan])


def activation(name, reference, *cases):
    usual = case(np.linspace(-7.1, 7.2, 32)), edge(np.tile(EXTREMES, 4).astype("f4"))
    return Entry(name, *usual, *cases, reference=reference, run_time_sizes=False)


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


def gelu(x, approximate=True):
    smooth = (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
    return x * (smooth if approximate else sp.ndtr(x))


def log_softmax(x, axis=-1, where=True):
    return np.where(where, sp.log_softmax(np.where(where, x, -np.inf), axis), -np.inf)


def standardize(x, axis=-1, mean=None, where=True, algorithm="fast"):
    def average(y):
        return y.mean(axis, keepdims=True, where=where)

    mean = average(x) if mean is None else mean
    variance = average(x**2) - mean**2 if algorithm == "fast" else average((x - mean) ** 2)
    return (x - mean) / np.sqrt(variance + 1e-5)


def attention(q, k, v, bias=0.0, mask=True, scale=None, is_causal=False, **limits):
    k, v = (np.repeat(x, q.shape[-2] // x.shape[-2], -2) for x in (k, v))
    scores = np.einsum("...thf,...shf->...hts", q, k) * (scale or q.shape[-1] ** -0.5) + bias
    t, s = np.indices(scores.shape[-2:])
    left, right = limits.get("local_window_size", (9, 9))
    mask = mask & (s >= t - left) & (s <= t + (0 if is_causal else right))
    for name, position in (("query_seq_lengths", t), ("key_value_seq_lengths", s)):
        mask = mask & (position < np.asarray(limits.get(name, 9))[..., None, None, None])
    return np.einsum("...hts,...shf->...thf", np.exp(log_softmax(scores, where=mask)), v)


def one_hot(x, num_classes, dtype=float, axis=-1):
    return np.moveaxis(x[..., None] == np.arange(num_classes), -1, axis).astype(dtype)


SOME = np.array([[True, False, True], [False, False, False]])
ROWS = case(real(3, 4)), case(real(2, 3, 4), axis=(0, 2)), case(real(5, dtype="f4"))
HUGE = edge(np.array([[1e4, 1e4, -np.inf], [-1e4, 0, 1e-3]])), edge(real(0, 3))
TABLE = [
    activation("identity", lambda x: x),
    activation("tanh", np.tanh),
    activation("relu", lambda x: np.maximum(x, 0), case(whole(5))),
    activation("relu6", lambda x: np.clip(x, 0, 6)),
    activation("leaky_relu", lambda x, s=0.01: np.maximum(x, s * x), case(real(6), np.array(0.3))),
    activation("hard_tanh", lambda x: np.clip(x, -1, 1)),
    activation("sigmoid", sp.expit),
    activation("hard_sigmoid", lambda x: np.clip(x / 6 + 0.5, 0, 1)),
    activation("sparse_sigmoid", lambda x: np.clip(x / 2 + 0.5, 0, 1)),
    activation("softplus", lambda x: np.logaddexp(x, 0)),
    activation("sparse_plus", lambda x: np.where(abs(x) < 1, (x + 1) ** 2 / 4, np.maximum(x, 0))),
    activation(
        "squareplus", lambda x, b=4: (x + np.sqrt(x * x + b)) / 2, case(real(3), positive(3))
    ),
    activation("log_sigmoid", sp.log_expit),
    activation("soft_sign", lambda x: x / (1 + abs(x))),
    *(activation(name, lambda x: x * sp.expit(x)) for name in ("silu", "swish")),
    *(activation(n, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)) for n in ("hard_silu", "hard_swish")),
    activation("mish", lambda x: x * np.tanh(np.logaddexp(x, 0))),
    activation("elu", elu, case(real(6), positive(6))),
    activation("celu", lambda x, a=1.0: a * elu(x / a), case(real(6), positive(6))),
    activation("selu", lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772)),
    activation("gelu", gelu, case(real(6), approximate=False), case(whole(4))),
    Entry("glu", case(real(3, 4)), reference=lambda x: x[:, :2] * sp.expit(x[:, 2:])),
    Entry(
        "log1mexp",
        case(positive(9)),
        edge(np.array([0, 1e-30, 50, np.inf])),
        reference=lambda x: np.log(-np.expm1(-x)),
    ),
    Entry(
        "softmax",
        *ROWS,
        *HUGE,
        case(real(2, 3), where=SOME),
        reference=lambda *args, **options: np.exp(log_softmax(*args, **options)),
    ),
    Entry("log_softmax", *ROWS, *HUGE, edge(real(2, 3), where=SOME), reference=log_softmax),
    Entry("logsumexp", *ROWS, reference=sp.logsumexp),
    Entry(
        "logmeanexp",
        *ROWS,
        case(real(2, 3), where=SOME, keepdims=True),
        reference=lambda x, **options: np.log(np.mean(np.exp(x), **options)),
    ),
    Entry(
        "standardize",
        *ROWS,
        case(real(2, 3), where=SOME[0]),
        case(real(2, 3), mean=np.array(0.1)),
        case(real(2, 3), mean=np.array(0.1), algorithm="stable"),
        reference=standardize,
    ),
    Entry(
        "one_hot",
        case(whole(2, 3, low=-1, high=4), 4),
        case(whole(5, low=0, dtype="u1"), 300, dtype=bool, axis=0),
        reference=one_hot,
    ),
    Entry(
        "dot_product_attention",
        case(real(3, 2, 4), real(5, 2, 4), real(5, 2, 6), is_causal=True),
        case(real(2, 3, 4, 2), real(2, 5, 2, 2), real(2, 5, 2, 2), real(4, 3, 5), truth(3, 5)),
        case(
            *(real(2, 5, 1, 3) for _ in range(3)),
            scale=0.7,
            local_window_size=(2, 1),
            query_seq_lengths=np.array([5, 3]),
            key_value_seq_lengths=np.array([2, 4]),
        ),
        reference=attention,
    ),
]


@pytest.mark.parametrize("entry", TABLE, ids=str)
def test_function(entry):
    entry.check(nn)


def test_every_function_has_an_entry():
    assert_covered(nn.__all__, TABLE)


@pytest.mark.parametrize(
    ("name", "x", "slope"),
    [
        ("relu", [0, np.inf], [0, 1]),
        ("relu6", [0, 6], [0, 0]),
        ("hard_tanh", [-1, 1], [1, 1]),
        ("leaky_relu", [0], [1]),
        ("softplus", [-1e4, 0, 1e4], [0, 0.5, 1]),
        ("log_sigmoid", [-1e4, 0, 1e4], [1, 0.5, 0]),
        ("sparse_plus", [-1, 0, 1], [0, 0.5, 1]),
        ("soft_sign", [0], [1]),
        *((name, [-1e4, 0, 1e4], [0, 1, 1]) for name in ("elu", "celu")),
        *((name, [-1e4, 0, 1e4], [0, 0.5, 1]) for name in ("gelu", "silu")),
    ],
)
def test_slopes_at_kinks_and_far_out(name, x, slope):
    assert_array_equal(plait.vmap(plait.grad(getattr(nn, name)))(np.array(x, float)), slope)


def test_activations_take_run_time_and_zero_sizes():
    functions = [getattr(nn, entry.name) for entry in TABLE if not entry.run_time_sizes]
    compiled = plait.jit(lambda x: [f(x) for f in functions], dynamic_axes={0: ("n",)})
    for x in (EXTREMES, real(0)):
        assert_allclose(compiled(x), [f(x) for f in functions], rtol=1e-13)


def test_tails_keep_their_digits():
    assert_allclose(nn.squareplus(-1e10), 1e-10, rtol=1e-14)
    assert_allclose(nn.log1mexp(50.0), -np.exp(-50), rtol=1e-14)
    assert_allclose(nn.standardize(1e9 + np.array([-1.0, 1.0]), epsilon=0), [-1, 1], rtol=1e-14)


def test_masked_values_reach_no_derivative():
    x = np.where(SOME, real(2, 3), np.nan)
    slopes = plait.grad(lambda y: nn.log_softmax(y, where=SOME)[0, 0])(x)
    share = sp.expit(x[0, 2] - x[0, 0])
    assert_allclose(slopes, [[share, 0, -share], [0, 0, 0]], rtol=1e-14)


@pytest.mark.parametrize("function", [nn.relu, nn.gelu, nn.softmax])
def test_reverse_mode_keeps_one_array(function):
    pullback = plait.vjp(function, real(3, 4))[1]
    assert sum(x.size > 1 for x in plait.tree.leaves(pullback)) == 1


def test_attention_gives_its_residual():
    q = real(3, 2, 4)
    residual = nn.dot_product_attention(q, q, q, return_residual=True)[1]
    assert_allclose(residual, sp.logsumexp(np.einsum("thf,shf->ths", q, q) / 2, -1), rtol=1e-13)


def test_mistakes_are_named():
    q = real(3, 3, 4)
    with pytest.raises(plait.ShapeError, match="even size"):
        nn.glu(real(3))
    with pytest.raises(plait.ShapeError, match="heads"):
        nn.dot_product_attention(q, q[:, :2], q[:, :2])
    with pytest.raises(plait.DTypeError, match="boolean"):
        nn.dot_product_attention(q, q, q, mask=real(3, 3))
    with pytest.raises(plait.ArgumentError, match="algorithm"):
        nn.standardize(q, algorithm="quick")
