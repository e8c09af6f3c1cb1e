"""Random draws.

Outside loops NumPy makes them, so a seed gives the numbers that it gives in PyTensor's own modes.
A Scan trades its generators for keys, with which common distributions are drawn in native code.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait import random
from plait.engine.base.errors import ArgumentError
from plait.engine.control.callbacks import Callback
from plait.engine.core.array import Array
from plait.engine.ir import Shape
from plait.engine.primitives.checks import Require
from plait.engine.primitives.dims import as_shape
from plait.numpy._promotion import broadcast_shapes, broadcast_to
from plait.pytensor._host import Objects
from plait.pytensor._rules import Site, host_name, translates
from plait.pytensor._values import HANDLE, KEY, cast, elements
from plait.random._keys import subkeys
from plait.scipy import linalg


def _draw_key(objects: Objects, handle: np.ndarray) -> list[Any]:
    generator = copy.deepcopy(objects.held[handle])
    return [generator.integers(2**64, dtype=KEY.dtype), objects.handle(generator)]


def traded_for_key(generator: Array, objects: Objects) -> tuple[Array, Array | None]:
    """A key, and the handle of the generator after it has given one, unless it is a key already."""
    if generator.type == KEY:
        return generator, None
    return Callback(partial(_draw_key, objects), (KEY, HANDLE))(generator)


class _Sampler(NamedTuple):
    """`draw(key, shape, *parameters)`, and where `accepts(*parameters)`."""

    draw: Callable[..., Array]
    accepts: Callable[..., Any]


def _shifted(
    standard: Callable[..., Array], finish: Callable[..., Array] = pnp.asarray
) -> _Sampler:
    """A family whose last two parameters are a location and a scale, after positive shapes."""

    def draw(key: Array, shape: Shape, *parameters: Array) -> Array:
        *shapes, location, scale = parameters
        return finish(location + scale * standard(key, *shapes, shape))

    return _Sampler(draw, lambda *ps: _positive(*ps[:-2]) & ~(ps[-1] < 0))


def _positive(*parameters: Array) -> Any:
    return pnp.all(pnp.array([pnp.all(x > 0) for x in parameters], bool))


def _is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def _multivariate_normal(key: Array, shape: Shape, mean: Array, covariance: Array) -> Array:
    noise = random.normal(key, (*shape, mean.shape[-1], 1))
    return mean + (linalg.cholesky(covariance, lower=True) @ noise)[..., 0]


def _categorical(key: Array, shape: Shape, p: Array) -> Array:
    totals = pnp.cumsum(p, axis=-1)
    return (totals[..., :-1] <= random.uniform(key, (*shape, 1)) * totals[..., -1:]).sum(axis=-1)


_SAMPLERS = {
    "BernoulliRV": _Sampler(lambda key, shape, p: random.bernoulli(key, p, shape), _is_probability),
    "BetaRV": _Sampler(lambda key, shape, a, b: random.beta(key, a, b, shape), _positive),
    "BinomialRV": _Sampler(
        lambda key, shape, n, p: random.binomial(key, n, p, shape),
        lambda n, p: (n >= 0) & _is_probability(p),
    ),
    "CategoricalRV": _Sampler(_categorical, lambda p: p >= 0),
    "CauchyRV": _shifted(random.cauchy),
    "ExponentialRV": _Sampler(
        lambda key, shape, scale: scale * random.exponential(key, shape), lambda scale: scale >= 0
    ),
    "GammaRV": _Sampler(
        lambda key, shape, a, scale: scale * random.gamma(key, a, shape),
        lambda a, scale: (a >= 0) & (scale >= 0),
    ),
    "GumbelRV": _shifted(random.gumbel),
    "HalfCauchyRV": _shifted(lambda key, shape: abs(random.cauchy(key, shape))),
    "HalfNormalRV": _shifted(lambda key, shape: abs(random.normal(key, shape))),
    "LaplaceRV": _shifted(random.laplace),
    "LogNormalRV": _shifted(random.normal, pnp.exp),
    "LogisticRV": _shifted(random.logistic),
    "MvNormalRV": _Sampler(
        _multivariate_normal, lambda _, covariance: ~pnp.isnan(linalg.cholesky(covariance, True))
    ),
    "NormalRV": _shifted(random.normal),
    "PoissonRV": _Sampler(
        lambda key, shape, rate: random.poisson(key, rate, shape),
        lambda rate: (rate >= 0) & (rate < 2.0**63),
    ),
    "StudentTRV": _shifted(random.t),
    "UniformRV": _Sampler(
        lambda key, shape, low, high: low + (high - low) * random.uniform(key, shape),
        lambda low, high: low <= high,
    ),
}


class _BadParameter(NamedTuple):
    distribution: str

    def __call__(self) -> ArgumentError:
        return ArgumentError(f"a parameter of a {self.distribution} draw is out of its range.")


def _native_draw(site: Site, sampler: _Sampler, key: Array, size: Any, *given: Array) -> Array:
    ranks = [x.ndim - core for x, core in zip(given, site.op.ndims_params, strict=True)]
    batches = [x.type.shape[:rank] for x, rank in zip(given, ranks, strict=True)]
    shape = broadcast_shapes(*batches) if size is None else as_shape(elements(size))
    parameters = [cast(x, np.float64) for x in given]
    Require(_BadParameter(site.op.name))(pnp.all(sampler.accepts(*parameters)))
    parameters = [
        broadcast_to(x, (*shape, *x.type.shape[rank:])) if rank else x
        for x, rank in zip(parameters, ranks, strict=True)
    ]
    return sampler.draw(key, shape, *parameters)


@translates("RandomVariable", takes_handles=True)
def draw(site: Site, generator: Array, *operands: Any) -> list[Array]:
    if generator.type != KEY:
        return site.perform(generator, *operands)
    following, key = subkeys(generator)
    sampler = _SAMPLERS.get(host_name(type(site.op)) or "")
    # The other methods of a multivariate normal allow a singular covariance.
    if sampler is None or getattr(site.op, "method", "cholesky") != "cholesky":
        return [following, site.perform(key, *operands)[1]]
    return [following, _native_draw(site, sampler, key, *operands)]


@translates("AbstractRNGConstructor", takes_handles=True)
def new_generator(site: Site, seed: Any) -> list[Array]:
    return site.perform(seed)
