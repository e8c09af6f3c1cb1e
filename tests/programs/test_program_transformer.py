"""A small transformer that learns to sort."""

import numpy as np
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax, nn, random

SYMBOLS, LENGTH, WIDTH, HEADS = 4, 5, 32, 4


def init_transformer(key):
    shapes = {
        "token": (SYMBOLS, WIDTH),
        "position": (2 * LENGTH - 1, WIDTH),
        "qkv": (WIDTH, 3 * WIDTH),
        "mix": (WIDTH, WIDTH),
        "up": (WIDTH, 2 * WIDTH),
        "down": (2 * WIDTH, WIDTH),
        "readout": (WIDTH, SYMBOLS),
    }
    keys = random.split(key, len(shapes))
    return {
        name: random.normal(k, shape) / pnp.sqrt(WIDTH)
        for k, (name, shape) in zip(keys, shapes.items(), strict=True)
    }


def layer_norm(h):
    return (h - h.mean(-1, keepdims=True)) * lax.rsqrt(h.var(-1, keepdims=True) + 1e-5)


def transformer(params, tokens):
    n = tokens.shape[-1]
    h = params["token"][tokens] + params["position"][:n]
    q, k, v = (layer_norm(h) @ params["qkv"]).reshape(n, 3, HEADS, -1).transpose(1, 2, 0, 3)
    scores = q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5
    weights = nn.softmax(pnp.where(pnp.tril(pnp.ones((n, n), bool)), scores, -pnp.inf), axis=-1)
    h += pnp.einsum("hqk,hkd->qhd", weights, v).reshape(n, WIDTH) @ params["mix"]
    h += nn.gelu(layer_norm(h) @ params["up"], approximate=False) @ params["down"]
    return layer_norm(h) @ params["readout"]


def sorting_loss(params, digits):
    answer = pnp.sort(digits, axis=-1)
    logits = plait.vmap(transformer, (None, 0))(params, pnp.hstack([digits, answer[:, :-1]]))
    return -pnp.take_along_axis(nn.log_softmax(logits[:, -LENGTH:]), answer[..., None], -1).mean()


def sorting_loss_in_scipy(params, digits):
    """The same loss, one position and one head at a time. It also accepts complex weights."""

    def norm(h):
        centred = h - h.mean()
        return centred / np.sqrt(np.mean(centred**2) + 1e-5)

    losses = []
    for row in digits:
        text = [*row, *sorted(row)]
        states = [params["token"][s] + params["position"][i] for i, s in enumerate(text[:-1])]
        q, k, v = np.split(np.array([norm(h) @ params["qkv"] for h in states]), 3, axis=1)
        for i in range(LENGTH - 1, len(states)):
            looked_up = []
            for head in np.split(np.arange(WIDTH), HEADS):
                weights = np.exp(k[: i + 1, head] @ q[i, head] / np.sqrt(len(head)))
                looked_up.extend(weights @ v[: i + 1, head] / weights.sum())
            h = states[i] + np.array(looked_up) @ params["mix"]
            hidden = norm(h) @ params["up"]
            h = h + hidden * (1 + scipy.special.erf(hidden / np.sqrt(2))) / 2 @ params["down"]
            logits = norm(h) @ params["readout"]
            losses.append(np.log(np.exp(logits).sum()) - logits[text[i + 1]])
    return np.mean(losses)


def test_transformer_learns_to_sort(seed=0):
    init_key, probe_key, train_key, test_key = random.split(random.PRNGKey(seed), 4)
    params = init_transformer(init_key)

    # Each weight's gradient along a random direction, against a complex-step derivative.
    digits = random.randint(probe_key, (3, LENGTH), 0, SYMBOLS)
    value, grads = plait.jit(plait.value_and_grad(sorting_loss))(params, digits)
    plain = plait.tree.map(np.asarray, params)
    assert_allclose(value, sorting_loss_in_scipy(plain, digits.tolist()), rtol=1e-11)
    for name, weight in plain.items():
        direction = np.random.default_rng(1).normal(size=weight.shape)
        moved = sorting_loss_in_scipy(plain | {name: weight + 1e-20j * direction}, digits.tolist())
        assert_allclose((grads[name] * direction).sum(), moved.imag / 1e-20, rtol=1e-7, atol=1e-11)

    steps = 200

    @plait.jit
    def adam_step(params, m, v, step):
        digits = random.choice(random.fold_in(train_key, step), SYMBOLS, (24, LENGTH))
        grads = plait.tree.map(lambda g: g.clip(-1, 1), plait.grad(sorting_loss)(params, digits))
        m = plait.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
        v = plait.tree.map(lambda v, g: 0.99 * v + 0.01 * g**2, v, grads)
        rate = 0.005 * (1 + pnp.cos(pnp.pi * step / steps))
        rate *= pnp.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        return plait.tree.map(lambda p, m, v: p - rate * m / (v**0.5 + 1e-8), params, m, v), m, v

    m = v = plait.tree.map(pnp.zeros_like, params)
    for step in range(1, steps + 1):
        params, m, v = adam_step(params, m, v, step)

    @plait.jit
    @plait.vmap
    def generate(digits):
        def extend(i, text):
            return text.at[i].set(transformer(params, text[:-1])[i - 1].argmax())

        text = lax.dynamic_update_slice(pnp.zeros(2 * LENGTH, digits.dtype), digits, (0,))
        return lax.fori_loop(LENGTH, 2 * LENGTH, extend, text)[LENGTH:]

    digits = random.randint(test_key, (200, LENGTH), 0, SYMBOLS)
    assert (generate(digits) == np.sort(np.asarray(digits))).all(axis=1).mean() > 0.9
