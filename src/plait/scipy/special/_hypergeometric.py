"""The hypergeometric functions 1F1 and 2F1.

Several routes to a value are tried in turn, until one keeps nearly all of its digits. If none keeps
half of them, the result is NaN. A derivative for a parameter chooses its own route in the same way.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.api.derivatives import jvp
from plait.engine.core.array import Array
from plait.scipy.special._building import (
    forward_slope,
    is_whole,
    per_element,
    real_operands,
    sin_pi,
)
from plait.scipy.special._gamma import gammaln, gammasgn, log_rising
from plait.scipy.special._hypergeometric_sums import (
    Parameter,
    Point,
    Scaled,
    continued,
    lowered,
    series,
)

# By how much a pair may differ, for the search to stop, and for the result to count.
_GOOD, _ACCEPTABLE = 3e-12, 3e-8
_LAST_SERIES_POINT = 0.875  # Closer to 1, the series of 2F1 is too slow.
_AS_GOOD_AS_INFINITE = 1e50


class _Route(NamedTuple):
    """Whether to use Kummer's or Euler's transformation, a recurrence, and Taylor steps from 0."""

    transforms: Any
    recurs: Any
    starts_early: Any


_ROUTES = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 1]], bool)


class _Estimate(NamedTuple):
    """A value, its noisy twin and a slope for the scale at a zero, all over `exp(log_unit)`."""

    parts: Array
    log_unit: Array


def _estimate(found: Scaled, factor: Any, log_factor: Any) -> _Estimate:
    logarithm = found.log_unit + log_factor
    fixed = lax.stop_gradient(logarithm)
    return _Estimate(
        pnp.append(found.value, found.slope[0]) * (factor * pnp.exp(logarithm - fixed)), fixed
    )


def _is_count_down(x: Array) -> Array:
    """Whether `x, x + 1...` reaches 0."""
    return (x <= 0) & is_whole(x)


def _is_pole(below: Array, *above: Array) -> Array:
    """Whether the series divides by zero before it ends."""
    ends = [_is_count_down(a) & (a >= below) for a in above]
    return _is_count_down(below) & ~pnp.any(pnp.stack(ends))


def _gamma_ratio(top: Array, bottom: Array, rise: Array) -> tuple[Array, Array]:
    """A factor and a logarithm for `gamma(top) / gamma(bottom)`, where `rise = top - bottom`."""
    left = bottom < 0.5
    reflected = gammaln(top) + gammaln(pnp.where(left, 1 - bottom, 1))
    is_gentle = ~left & (2 * top > bottom)
    gentle = log_rising(pnp.where(is_gentle, bottom, 1), pnp.where(is_gentle, rise, 0))
    logarithm = pnp.where(is_gentle, gentle, reflected - gammaln(pnp.where(left, 1, bottom)))
    return gammasgn(top) * pnp.where(left, sin_pi(bottom) / math.pi, 1), logarithm


def _follow(route: _Route, above: list[Parameter], c: Array, end: Point) -> Scaled:
    """The series, then Taylor steps to `end`, then the recurrence in the first parameter."""
    (a, is_varied), *others = above
    count = lax.stop_gradient(pnp.where(route.recurs, pnp.maximum(pnp.ceil(-a), 0), 0))
    raised = [Parameter(a + count, is_varied), *others]
    sizes = [pnp.maximum(abs(x), 1) for x in (c, *(p.value for p in above))]
    early = pnp.minimum(sizes[0] / math.prod(sizes[1:]), 0.5 if others else math.inf)
    is_finite_sum = _is_count_down(a) & ~is_varied
    late = pnp.where(is_finite_sum, math.inf, _LAST_SERIES_POINT) if others else math.inf
    # The steps need a positive `x` below the singularity of 2F1.
    can_step = (end.x > 0) & (end.gap > 0)
    reach = lax.stop_gradient(pnp.where(route.starts_early & can_step, early, late))
    x = pnp.where(end.x > reach, reach, end.x)
    start = Point(x, pnp.where(end.x > reach, 1 - len(others) * x, end.gap))
    known = series(raised, [c], x)
    known = known._replace(slope=known.slope * start.gap)
    known = continued([p.value for p in raised], c, known, start, end)
    known = lowered(a, math.prod((p.value for p in others), start=end.x), c, end.gap, known, count)
    return known._replace(slope=known.slope / pnp.maximum(abs(end.gap), 1))


def _kummer(route: _Route, a: Parameter, b: Parameter, x: Array) -> _Estimate:
    # Far out, the form with a negative argument has an asymptotic series.
    size, other = abs(x), b.minus(a)
    outer, inner = a.unless(x > 0, other), other.unless(x > 0, a)
    p, q = outer.value, inner.value
    log_reciprocal = pnp.where(p < 0.5, gammaln(1 - p), -gammaln(p))
    log_omitted = (p - q) * pnp.log(size) - size + gammaln(q) + log_reciprocal
    is_far = (size > 200 + 4 * (abs(p) + abs(q))) & (log_omitted + abs(q * (1 - p)) / size < -45)

    def far() -> _Estimate:
        found = series([outer, Parameter(1 - q, inner.is_varied)], [], 1 / size, size / 2)
        factor, logarithm = _gamma_ratio(b.value, q, p)
        return _estimate(found, factor, logarithm - p * pnp.log(size) + pnp.maximum(x, 0))

    def near() -> _Estimate:
        # For a negative `x`, Kummer's transformation makes the terms positive.
        flips = (route.transforms ^ ((x < 0) & ~_is_count_down(a.value))) & ~_is_count_down(b.value)
        end = Point(pnp.where(flips, -x, x), pnp.ones_like(x))
        found = _follow(route, [a.unless(flips, other)], b.value, end)
        return _estimate(found, 1, pnp.where(flips, x, 0))

    is_first = ~(route.transforms | route.recurs | route.starts_early)
    return lax.cond(is_far & is_first & ~_is_count_down(b.value), far, near)


def _ordered(a: Parameter, b: Parameter) -> tuple[Parameter, Parameter]:
    """First the one that ends the series first, or else the smaller."""
    ends_a, ends_b = _is_count_down(a.value), _is_count_down(b.value)
    swaps = pnp.where(ends_b, ~ends_a | (b.value > a.value), ~ends_a & (b.value < a.value))
    return a.unless(swaps, b), b.unless(swaps, a)


def _gauss(route: _Route, a: Parameter, b: Parameter, c: Parameter, x: Array) -> _Estimate:
    a, b = _ordered(a, b)
    ends, excess = _is_count_down(a.value), c.value - a.value - b.value

    def at_one() -> _Estimate:
        rise, fall = (
            pnp.where(abs(a.value) < abs(b.value), *v)
            for v in ((a.value, b.value), (b.value, a.value))
        )
        first, log_first = _gamma_ratio(c.value, c.value - rise, rise)
        second, log_second = _gamma_ratio(excess, c.value - fall, -rise)
        exact = Scaled(pnp.ones(2, float), pnp.zeros(2, float), 0.0)
        return _estimate(exact, first * second, log_first + log_second)

    def elsewhere() -> _Estimate:
        # Pfaff's transformation maps a negative `x` between 0 and 1. A polynomial can do without.
        maps = pnp.where(ends, route.transforms & ((x < 0) | (x > 1)), x < 0)
        flips = pnp.where(ends, route.transforms & ~maps, route.transforms | (x > 1))
        flips &= ~_is_count_down(c.value)
        p, q = _ordered(a.unless(flips, c.minus(b)), b.unless(flips, c.minus(a)))
        power = pnp.where(flips, excess, 0) - pnp.where(maps, p.value, 0)
        p, q = _ordered(p, q.unless(maps, c.minus(q)))
        is_valid = (x < 1) | (_is_count_down(p.value) & ~p.is_varied & is_whole(power))
        z, gap = pnp.where(maps, x / (x - 1), x), pnp.where(maps, 1 / (1 - x), 1 - x)
        end = Point(pnp.where(is_valid, z, 0), pnp.where(is_valid, gap, 1))
        found = _follow(route, [p, q], c.value, end).valid_if(is_valid)
        log_base = pnp.where(maps | flips, pnp.log1p(pnp.where(x > 1, x - 2, -x)), 0)
        return _estimate(found, pnp.where((x > 1) & ~is_whole(power / 2), -1, 1), power * log_base)

    return lax.cond((x == 1) & (excess > 0) & (~ends | a.is_varied), at_one, elsewhere)


def _kummer_infinity(a: Array, b: Array, x: Array) -> Array:
    return pnp.where(_is_pole(b, a), math.inf, 0.0)


def _gauss_infinity(a: Array, b: Array, c: Array, x: Array) -> Array:
    """As in SciPy, a pole and the branch cut give positive infinity."""
    goes_on, excess = ~(_is_count_down(a) | _is_count_down(b)), c - a - b
    is_rational = (_is_count_down(c - a) | _is_count_down(c - b)) & is_whole(excess)
    at_one = gammasgn(a) * gammasgn(b) * gammasgn(c) * math.inf
    at_one = pnp.where(goes_on & (x == 1) & (excess <= 0), at_one, 0)
    return pnp.where(_is_pole(c, a, b) | (goes_on & (x > 1) & ~is_rational), math.inf, at_one)


class _Family(NamedTuple):
    """`infinity` gives the function's value where that is infinite, and 0 elsewhere."""

    estimate: Callable[..., _Estimate]
    infinity: Callable[..., Array]


_KUMMER, _GAUSS = _Family(_kummer, _kummer_infinity), _Family(_gauss, _gauss_infinity)


def _differentiated(function: Callable[..., _Estimate], k: int, *values: Array) -> _Estimate:
    def of_one(value: Array) -> _Estimate:
        return function(*values[:k], value, *values[k + 1 :])

    estimate, slopes = jvp(of_one, (values[k],), (pnp.ones_like(values[k]),))
    return estimate._replace(parts=slopes.parts)


def _best(family: _Family, orders: tuple[int, ...], *operands: Array) -> Array:
    """The partial derivative of these `orders` in the parameters, by the most accurate route."""
    *values, x = operands
    finite_x = pnp.where(pnp.isinf(x), pnp.sign(x) * _AS_GOOD_AS_INFINITE, x)

    def attempt(state: Any) -> Any:
        number, best, least_error = state

        def estimate(*values: Array) -> _Estimate:
            parameters = (
                Parameter(v, pnp.array(n > 0)) for v, n in zip(values, orders, strict=True)
            )
            return family.estimate(_Route(*pnp.asarray(_ROUTES)[number]), *parameters, finite_x)

        function: Any = estimate
        for k, order in enumerate(orders):
            for _ in range(order):
                function = partial(_differentiated, function, k)
        (value, twin, slope), log_unit = function(*values)
        error = pnp.where(
            value == twin, value - twin, abs(value - twin) / (abs(value) + 1e-4 * abs(slope))
        )
        root, is_better = pnp.exp(log_unit / 2), error < least_error
        value = pnp.where(value == 0, 0, value * root * root)
        return number + 1, pnp.where(is_better, value, best), pnp.fmin(error, least_error)

    infinity = family.infinity(*operands)
    is_open = (infinity == 0) & pnp.isfinite(sum(values) + finite_x)

    def unfinished(state: Any) -> Array:
        return is_open & (state[0] < len(_ROUTES)) & (state[2] > _GOOD)

    best = lax.while_loop(unfinished, attempt, (0, math.nan, _ACCEPTABLE))[1]
    limit = pnp.where(abs(best) < 1, 0, best * pnp.where(abs(best) > 1, math.inf, 1))
    best = pnp.where(pnp.isinf(x), limit, best)
    is_infinite = (infinity != 0) & ~pnp.isnan(sum(operands))
    return pnp.where(is_infinite, math.nan if any(orders) else infinity, best)


@cache
def _derivative(family: _Family, orders: tuple[int, ...]) -> Callable[..., Array]:
    """`_best` on arrays. Its own derivatives are others of its kind."""

    def in_parameter(k: int, _: Array, *operands: Array) -> Array:
        return _derivative(family, tuple(n + (j == k) for j, n in enumerate(orders)))(*operands)

    def slope(*operands: Array) -> Array:
        *above, below, x = operands
        shifted = _derivative(family, (0,) * len(orders))(*(p + 1 for p in (*above, below)), x)
        # A constant's slope is 0, whatever the shifted function is.
        is_void = (math.prod(above) == 0) & ((below == 0) | ~pnp.isfinite(shifted))
        return math.prod(above) / pnp.where(is_void, 1, below) * pnp.where(is_void, 0, shifted)

    for k, order in enumerate(orders):
        for _ in range(order):
            slope = partial(forward_slope, slope, k)
    slopes: dict[int, Any] = {k: partial(in_parameter, k) for k in range(len(orders))}
    slopes[len(orders)] = lambda _, *operands: slope(*operands)
    return per_element(partial(_best, family, orders), slopes)


def hyp1f1(a: Any, b: Any, x: Any) -> Array:
    """Kummer's confluent hypergeometric function."""
    return _derivative(_KUMMER, (0, 0))(*real_operands("hyp1f1", a, b, x))


def hyp2f1(a: Any, b: Any, c: Any, x: Any) -> Array:
    """Gauss's hypergeometric function, for `x <= 1` unless it is rational."""
    return _derivative(_GAUSS, (0, 0, 0))(*real_operands("hyp2f1", a, b, c, x))
