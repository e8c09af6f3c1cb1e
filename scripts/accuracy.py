"""Measure the worst error of each compiled maths and special function, against mpmath.

python scripts/accuracy.py            # rewrites the tables in docs/accuracy.md
python scripts/accuracy.py sin gamma  # prints these functions' rows
"""

from __future__ import annotations

import re
import sys
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np
import scipy.special

import plait
from plait import numpy as pnp
from plait.scipy import special

PAGE = Path(__file__).parents[1] / "docs/accuracy.md"
mp.mp.dps = 40


class Range(NamedTuple):
    """Half of the points are spread evenly, and half evenly in their order of magnitude."""

    low: float
    high: float
    whole: bool = False

    def __str__(self) -> str:
        return f"{self.low:.4g} to {self.high:.4g}"

    def draw(self, rng: np.random.Generator, count: int, dtype: Any) -> np.ndarray:
        largest = float(np.finfo(dtype).max) / 4
        low, high = max(self.low, -largest), min(self.high, largest)
        if self.whole:
            return rng.integers(low, high, count, endpoint=True).astype(dtype)
        even = rng.uniform(low, high, count)
        least = max(low, -high, 0) or 1e-8
        least = max(least, float(np.finfo(dtype).smallest_subnormal))
        scaled = np.exp(rng.uniform(np.log(least), np.log(np.abs(even))))
        return np.where(rng.random(count) < 0.5, even, np.copysign(scaled, even)).astype(dtype)


class Row(NamedTuple):
    """For a function with zeros, errors count in the ulp of `floor` where it is smaller."""

    name: str
    exact: Callable[..., Any]
    ranges: list[Range]
    floor: float = 0.0
    points: int = 2000


def row(name: str, exact: Any, *limits: tuple[Any, ...], **options: Any) -> Row:
    return Row(name, exact, [Range(*pair) for pair in limits], **options)


def log_ndtr(x: Any) -> Any:
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def ndtri(p: Any) -> Any:
    return mp.findroot(lambda x: log_ndtr(x) - mp.log(p), -mp.sqrt(-2 * mp.log(p)) + 0.7)


def inverse(tail: Callable[[Any], Any], q: Any, guess: float) -> Any:
    """The positive point at which `tail` is `q`, from a close `guess`."""
    start = mp.log(guess)
    return mp.exp(mp.findroot(lambda u: mp.log(tail(mp.exp(u)) / q), (start, start - 1e-9)))


def gammaincinv(a: Any, q: Any) -> Any:
    guess = scipy.special.gammaincinv(float(a), float(q))
    return inverse(lambda x: mp.gammainc(a, 0, x, regularized=True), q, guess)


def betaincinv(a: Any, b: Any, q: Any) -> Any:
    guess = scipy.special.betaincinv(float(a), float(b), float(q))
    return inverse(lambda x: mp.betainc(a, b, 0, x, regularized=True), q, guess)


def owens_t(h: Any, a: Any) -> Any:
    integral = mp.quad(lambda t: mp.exp(-((h * t) ** 2) / 2) / (1 + t * t), mp.linspace(0, a, 5))
    return integral * mp.exp(-h * h / 2) / (2 * mp.pi)


ANY, POSITIVE, UNIT = (-1e300, 1e300), (1e-315, 1e300), (-1, 1)
ELEMENTARY = [
    row("exp", mp.exp, (-745, 709)),
    row("exp2", lambda x: 2**x, (-1074, 1023)),
    row("expm1", mp.expm1, (-40, 709)),
    row("log", mp.log, POSITIVE),
    row("log", mp.log, (0.5, 2)),
    row("log2", lambda x: mp.log(x, 2), (0.01, 4)),
    row("log10", mp.log10, (0.01, 4)),
    row("log1p", mp.log1p, (-1, 10)),
    row("power", mp.power, (0.01, 30), (-200, 200)),
    row("cbrt", mp.cbrt, POSITIVE),
    row("hypot", mp.hypot, ANY, ANY),
    *(row(name, getattr(mp, name), (-1e5, 1e5)) for name in ("sin", "cos", "tan")),
    row("sin", mp.sin, ANY),
    row("arcsin", mp.asin, UNIT),
    row("arccos", mp.acos, UNIT),
    row("arctan", mp.atan, (-10, 10)),
    row("arctan2", mp.atan2, (-10, 10), (-10, 10)),
    row("sinh", mp.sinh, (-710, 710)),
    row("cosh", mp.cosh, (-710, 710)),
    row("tanh", mp.tanh, (-20, 20)),
    row("arcsinh", mp.asinh, (-100, 100)),
    row("arccosh", mp.acosh, (1, 10)),
    row("arctanh", mp.atanh, UNIT),
]
SHAPE, FEW = (0.01, 200), {"points": 300}
SPECIAL = [
    row("expit", mp.sigmoid, (-700, 40)),
    row("logit", lambda p: mp.log(p / (1 - p)), (0, 1)),
    row("xlogy", lambda x, y: x * mp.log(y), (-9, 9), (0, 9)),
    row("xlog1py", lambda x, y: x * mp.log1p(y), (-9, 9), (-1, 9)),
    row("entr", lambda x: -x * mp.log(x), (0, 9)),
    row("rel_entr", lambda p, q: p * mp.log(p / q), (0, 1), (0, 1)),
    row("kl_div", lambda p, q: p * mp.log(p / q) - p + q, (0, 1), (0, 1), floor=1),
    row("boxcox", lambda x, k: mp.expm1(k * mp.log(x)) / k, (0.01, 50), (-3, 3)),
    row("boxcox1p", lambda x, k: mp.expm1(k * mp.log1p(x)) / k, (0, 50), (-3, 3)),
    row("erf", mp.erf, (-6, 6)),
    row("erfc", mp.erfc, (-6, 27)),
    row("erfcx", lambda x: mp.erfc(x) * mp.exp(x * x), (-26, 100)),
    row("erfinv", mp.erfinv, UNIT),
    row("ndtr", mp.ncdf, (-38, 9)),
    row("log_ndtr", log_ndtr, (-100, 37)),
    row("ndtri", ndtri, (1e-315, 1), **FEW),
    row("dawsn", lambda x: mp.erfi(x) * mp.exp(-x * x) * mp.sqrt(mp.pi) / 2, (-20, 20)),
    row("wofz", lambda x: mp.erfc(-1j * x) * mp.exp(-x * x), (-20, 20), **FEW),
    row("owens_t", owens_t, (0, 8), (0, 4), points=60),
    row("gamma", mp.gamma, (-170, 171)),
    row("gammaln", mp.loggamma, (0, 12)),
    row("gammaln", mp.loggamma, POSITIVE),
    row("gammaln", lambda x: mp.loggamma(x).real, (-100, 0), floor=1),
    row("digamma", mp.digamma, (0, 100)),
    row("digamma", mp.digamma, (-100, 0), floor=1),
    row("polygamma", mp.psi, (1, 6, True), (0.01, 100), **FEW),
    row("zeta", mp.workdps(110)(mp.zeta), (1, 30), (0.01, 100), **FEW),
    row("zeta", mp.zeta, (-30, 30), **FEW),
    row("betaln", lambda a, b: mp.log(mp.beta(a, b)), (0.01, 1e6), (0.01, 1e6), floor=1),
    row("beta", mp.beta, SHAPE, SHAPE),
    row("poch", mp.rf, SHAPE, (0, 20)),
    row("comb", mp.binomial, (30, 300, True), (0, 30, True)),
    row("gammainc", lambda a, x: mp.gammainc(a, 0, x, regularized=True), SHAPE, SHAPE, **FEW),
    row("gammaincc", lambda a, x: mp.gammainc(a, x, regularized=True), SHAPE, SHAPE, **FEW),
    row("betainc", lambda a, b, x: mp.betainc(a, b, 0, x, True), SHAPE, SHAPE, (0, 1), **FEW),
    row("gammaincinv", gammaincinv, (0.1, 200), (0, 1), **FEW),
    row("betaincinv", betaincinv, (0.1, 200), (1, 200), (0, 1), **FEW),
    *(
        entry
        for n in (0, 1)
        for entry in (
            row(f"i{n}", lambda x, n=n: mp.besseli(n, x), (-713, 713)),
            row(f"i{n}e", lambda x, n=n: mp.besseli(n, x) * mp.exp(-abs(x)), (-50, 50)),
            row(f"j{n}", lambda x, n=n: mp.besselj(n, x), (-100, 100), floor=0.25),
            row(f"k{n}", lambda x, n=n: mp.besselk(n, x), (0, 700), **FEW),
            row(f"k{n}e", lambda x, n=n: mp.besselk(n, x) * mp.exp(x), (0, 10), **FEW),
        )
    ),
    *(row(f"y{n}", partial(mp.bessely, n), (0, 100), floor=0.25, **FEW) for n in (0, 1)),
    row("jv", mp.besselj, (-50, 50), (0.01, 100), floor=0.25, **FEW),
    row("yv", mp.bessely, (-50, 50), (0.01, 100), floor=0.25, **FEW),
    row("iv", mp.besseli, (0, 50), (0.01, 100), **FEW),
    row("kv", mp.besselk, (0, 50), (0.01, 100), **FEW),
    row("exp1", mp.e1, (0, 100)),
    row("expi", mp.ei, (-100, 100), floor=1),
    row("expn", mp.expint, (0, 40, True), (0.001, 50), **FEW),
    row("sici", lambda x: (mp.si(x), mp.ci(x)), (0, 100), floor=0.25, **FEW),
    row("fresnel", lambda x: (mp.fresnels(x), mp.fresnelc(x)), (-30, 30), **FEW),
    row("spence", lambda x: mp.polylog(2, 1 - x).real, (0, 20), **FEW),
    row("hyp1f1", mp.hyp1f1, (0, 10), (0.1, 10), (-50, 50), floor=1, **FEW),
    row("hyp2f1", mp.hyp2f1, (0, 5), (0, 5), (0.1, 5), (-3, 1), floor=1, **FEW),
]


def worst_error(entry: Row, function: Any, dtype: Any) -> float:
    """In units in the last place. A result that is wrongly infinite or NaN gives infinity."""
    rng = np.random.default_rng(zlib.crc32(entry.name.encode()))
    arguments = [limits.draw(rng, entry.points, dtype) for limits in entry.ranges]
    typed = [
        x.astype(np.int8) if r.whole and r.high < 128 else x
        for x, r in zip(arguments, entry.ranges, strict=True)
    ]
    results = np.asarray(plait.jit(function)(*typed)).reshape(-1, entry.points).T
    largest, worst = float(np.finfo(dtype).max), 0.0
    for found, *point in zip(results, *arguments, strict=True):
        exact = entry.exact(*(mp.mpf(float(x)) for x in point))
        for got, wanted in zip(found, exact if isinstance(exact, tuple) else [exact], strict=True):
            if abs(wanted) < largest:
                unit = float(np.spacing(dtype(max(abs(wanted), entry.floor))))
                error = abs(mp.mpmathify(complex(got)) - wanted) / unit
                worst = max(worst, float(error) if np.isfinite(got) else np.inf)
    return worst


def line(entry: Row, module: Any) -> str:
    errors = [worst_error(entry, getattr(module, entry.name), t) for t in (np.float64, np.float32)]
    note = f" (ulp of {entry.floor:g} or more)" if entry.floor else ""
    cells = [f"`{entry.name}`", ", ".join(map(str, entry.ranges)) + note, str(entry.points)]
    cells += [f"{error:.1f}" if error < 20 else f"{error:.0f}" for error in errors]
    print(text := f"| {' | '.join(cells)} |", flush=True)
    return text


def main(names: list[str]) -> None:
    heading = "| function | arguments | points | float64 | float32 |\n|---|---|--:|--:|--:|\n"
    tables = [
        heading + "".join(f"{line(r, module)}\n" for r in rows if r.name in names or not names)
        for module, rows in ((pnp, ELEMENTARY), (special, SPECIAL))
    ]
    if not names:
        old_table = re.compile(r"^\| function \| arguments .*\n(?:\|.*\n)*", re.MULTILINE)
        PAGE.write_text(old_table.sub(lambda _: tables.pop(0), PAGE.read_text()))


if __name__ == "__main__":
    main(sys.argv[1:])
