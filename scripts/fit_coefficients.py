"""Derive the polynomials of `plait.engine.kernel.maths`, and write its `coefficients.py`.

Each is the shortest polynomial whose weighted error, before rounding, is a small fraction of a
unit in the last place. The minimax fit is Lawson's iteration on a grid of Chebyshev points.

    python scripts/fit_coefficients.py
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

OUTPUT = Path(__file__).parents[1] / "src/plait/engine/kernel/maths/coefficients.py"
DOUBLE, SINGLE = 2.0**-55, 2.0**-26
POINTS, MOST_TERMS, FRACTION_BITS = 160, 40, 224
mp.mp.dps = 70


class Task(NamedTuple):
    """Approximate `function` by a polynomial in `x - centre`, between `low` and `high`.

    `weight(x, value)` turns an error in the polynomial into a relative error in what it serves.
    """

    name: str
    meaning: str
    function: Callable[[Any], Any]
    low: float
    high: float
    weight: Callable[[Any, Any], Any] = lambda x, value: 1 / value
    centre: float = 0.0
    tolerances: tuple[float, ...] = (DOUBLE,)


def minimax(basis: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    """The combination of the columns of `basis` with the least worst error, and that error."""
    emphasis = np.ones(len(target))
    for _ in range(40):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=1e-15)[0]
        errors = np.abs(basis @ solution - target)
        emphasis = emphasis * errors / errors.max() + 1e-12
    return solution, errors.max()


def fit(task: Task) -> Iterator[list[float]]:
    """The coefficients for each tolerance, from the constant term up."""
    low, high = mp.mpf(task.low), mp.mpf(task.high)
    middle, radius = (low + high) / 2, (high - low) / 2
    angles = [mp.pi * (k + 0.5) / POINTS for k in range(POINTS)]
    grid = [middle + radius * mp.cos(angle) for angle in angles]
    values = np.array([task.function(x) for x in grid])
    weights = np.array([abs(task.weight(x, y)) for x, y in zip(grid, values, strict=True)])
    basis = np.array([[mp.cos(n * angle) for n in range(MOST_TERMS)] for angle in angles])
    basis, target = basis * weights[:, None], values * weights
    rounded = basis.astype(float)
    for tolerance in task.tolerances:
        series, residual = np.array([mp.mpf(0)] * MOST_TERMS), target
        for terms in range(1, MOST_TERMS + 1):
            # Doubles suffice for each correction, since the residual is kept in full precision.
            step, error = minimax(rounded[:, :terms], residual.astype(float))
            series[:terms] += step
            residual = residual - basis[:, :terms] @ step
            if error < tolerance:
                break
        else:
            raise ArithmeticError(f"{task.name} only reaches an error of {error:.1e}")
        yield as_powers(series[:terms], (task.centre - middle) / radius, 1 / radius)


def as_powers(series: np.ndarray, offset: Any, slope: Any) -> list[float]:
    """The coefficients in `u` of a Chebyshev series in `offset + slope * u`."""
    line = np.polynomial.Polynomial(np.array([offset, slope]))
    return [float(c) for c in np.polynomial.chebyshev.chebval(line, series).coef]


def of_square(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda z: function(mp.sqrt(z))


def erfcx(x: Any) -> Any:
    return mp.erfc(x) * mp.exp(x * x) if x < 1e3 else mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi)


def erfcx_excess(t: Any) -> Any:
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * erfcx(x) - 1


def erf_inv_ratio(w: Any) -> Any:
    """`erfinv(x) / x` where `w = -log(1 - x**2)`."""
    x = mp.sqrt(-mp.expm1(-w))
    log_tail = -w - mp.log1p(x)
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_tail, mp.sqrt(w)) / x


def stirling_rest(x: Any) -> Any:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


@cache
def hankel(order: int, x: Any) -> Any:
    """`P + iQ`, the slowly varying factor of the Hankel function."""
    phase = mp.expj((2 * order + 1) * mp.pi / 4 - x)
    return mp.hankel1(order, x) * phase * mp.sqrt(mp.pi * x / 2)


def elementary_tasks() -> Iterator[Task]:
    both = {"tolerances": (DOUBLE, SINGLE)}
    half_ln2, s_squared, quarter_turn, eighth = 0.3467, 0.02944, 0.79**2, 0.4143**2
    yield Task(
        "EXP", "(exp(r) - 1 - r) / r**2", lambda r: (mp.expm1(r) - r) / r**2,
        -half_ln2, half_ln2, lambda r, _: r * r / mp.expm1(r), **both,
    )  # fmt: skip
    yield Task(
        "SINH", "(sinh(r) - r) / r**3, in r**2", of_square(lambda r: (mp.sinh(r) - r) / r**3),
        0, 1, lambda z, _: z, **both,
    )  # fmt: skip
    yield Task(
        "LOG", "2 * (atanh(s) - s) / s**3, in s**2",
        of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3), 0, s_squared, lambda z, _: z / 2, **both,
    )  # fmt: skip
    yield Task(
        "LOG_EXTENDED", "2 * (atanh(s) - s - s**3 / 3) / s**5, in s**2",
        of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5), 0, s_squared,
        lambda z, _: z * z / 2, tolerances=(DOUBLE / 1024, SINGLE / 128),
    )  # fmt: skip
    yield Task("CBRT", "cbrt(m), roughly", mp.cbrt, 0.707, 1.415, centre=1, tolerances=(2e-6, 1e-3))
    yield Task(
        "SIN", "(sin(r) - r) / r**3, in r**2", of_square(lambda r: (mp.sin(r) - r) / r**3),
        0, quarter_turn, lambda z, _: z, **both,
    )  # fmt: skip
    yield Task(
        "COS", "(cos(r) - 1) / r**2, in r**2", of_square(lambda r: (mp.cos(r) - 1) / r**2),
        0, quarter_turn, lambda z, _: z, **both,
    )  # fmt: skip
    yield Task(
        "ARCTAN", "(atan(t) - t) / t**3, in t**2", of_square(lambda t: (mp.atan(t) - t) / t**3),
        0, eighth, lambda z, _: z, **both,
    )  # fmt: skip


def error_function_tasks() -> Iterator[Task]:
    both = {"tolerances": (DOUBLE, SINGLE)}
    yield Task(
        "ERF", "erf(x) / x - 1, in x**2", of_square(lambda x: mp.erf(x) / x - 1),
        0, 1, lambda *_: 1, **both,
    )  # fmt: skip
    yield Task(
        "LOG_ERFC", "log(erfc(x)), as far as erf(x) shows it", lambda x: mp.log(mp.erfc(x)),
        1, 6, lambda x, _: mp.erfc(x) + 1e-13, centre=1, tolerances=(DOUBLE,),
    )  # fmt: skip
    yield Task(
        "LOG_ERFC_SINGLE", "The same for float32", lambda x: mp.log(mp.erfc(x)),
        1, 4, lambda x, _: mp.erfc(x), centre=1, tolerances=(SINGLE,),
    )  # fmt: skip
    yield Task(
        "ERFCX", "(1 + 2 * x) * erfcx(x) - 1, in (x - 4) / (x + 4)", erfcx_excess,
        -1, 1, lambda *_: 1, **both,
    )  # fmt: skip
    yield Task(
        "ERF_INV", "erfinv(x) / x, in w = -log(1 - x**2)", erf_inv_ratio,
        0, 6.25, centre=3.125, **both,
    )  # fmt: skip
    for name, low, centre, high in (("TAIL", 1.83, 2.75, 3.6), ("FAR_TAIL", 3.6, 5, 6.62)):
        yield Task(
            f"ERF_INV_{name}", "erfinv(x) / x / sqrt(w), in log(w)",
            lambda v: erf_inv_ratio(mp.exp(v)) / mp.exp(v / 2), low, high, centre=centre, **both,
        )  # fmt: skip


def gamma_tasks() -> Iterator[Task]:
    root = mp.findroot(mp.digamma, 1.46)
    yield Task("LOG_GAMMA", "lgamma(2 + t) / t", lambda t: mp.loggamma(2 + t) / t, -0.5, 0.5)
    yield Task(
        "STIRLING", "x times what Stirling's formula leaves of lgamma(x), in 1 / x**2",
        of_square(lambda u: stirling_rest(1 / u) / u), 0, 1 / 7.5**2, lambda z, _: mp.sqrt(z),
    )  # fmt: skip
    yield Task(
        "DIGAMMA", "x * digamma(x) / (x - root)", lambda x: x * mp.digamma(x) / (x - root),
        1, 2, centre=1.5,
    )  # fmt: skip
    yield Task(
        "DIGAMMA_FAR", "x**2 * (log(x) - 1 / (2 * x) - digamma(x)), in 1 / x**2",
        of_square(lambda u: (-mp.log(u) - u / 2 - mp.digamma(1 / u)) / u**2),
        0, 1 / 8**2, lambda z, _: z,
    )  # fmt: skip


def bessel_tasks(n: int) -> Iterator[Task]:
    def i_ratio(x: Any) -> Any:
        return (mp.besseli(n, x) * (2 / x) ** n - 1) / x**2

    def j_ratio(x: Any) -> Any:
        return (mp.besselj(n, x) * (2 / x) ** n - 1) / x**2

    def k_regular(x: Any) -> Any:
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x) / x**n

    yield Task(
        f"I{n}", f"(I{n}(x) * (2 / x)**{n} - 1) / x**2, in x**2", of_square(i_ratio),
        0, 64, lambda z, value: z / (1 + z * value),
    )  # fmt: skip
    yield Task(
        f"I{n}_FAR", f"I{n}(x) * sqrt(x) / exp(x), in 1 / x",
        lambda u: mp.besseli(n, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u), 0, 1 / 8, centre=1 / 16,
    )  # fmt: skip
    yield Task(
        f"J{n}", f"(J{n}(x) * (2 / x)**{n} - 1) / x**2, in x**2", of_square(j_ratio),
        0, 16, lambda z, _: z, centre=8,
    )  # fmt: skip
    yield Task(
        f"J{n}_COSINE", f"Hankel's P for J{n}, in 1 / x", lambda u: hankel(n, 1 / u).real,
        0, 1 / 4, centre=1 / 8,
    )  # fmt: skip
    yield Task(
        f"J{n}_SINE", f"Hankel's Q for J{n}, in 1 / x", lambda u: hankel(n, 1 / u).imag,
        0, 1 / 4, lambda *_: 1, centre=1 / 8,
    )  # fmt: skip
    yield Task(
        f"K{n}", f"K{n}(x) without its singular terms, over x**{n}, in x**2", of_square(k_regular),
        0, 1, lambda *_: 2,
    )  # fmt: skip
    yield Task(
        f"K{n}_FAR", f"K{n}(x) * sqrt(x) * exp(x), in 1 / sqrt(x)",
        lambda u: mp.besselk(n, u**-2) * mp.exp(u**-2) / u, 0, 1, centre=0.5,
    )  # fmt: skip


def definition(task: Task) -> str:
    rows = []
    for coefficients, tolerance in zip(fit(task), task.tolerances, strict=True):
        kind = np.float32 if rows or tolerance == SINGLE else np.float64
        text = f"({', '.join(str(kind(c)) for c in coefficients)}),"
        rows.append(textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 5))
        print(task.name, kind.__name__, len(coefficients), "terms")
    heading = f"# {task.meaning}, from {task.low:.4g} to {task.high:.4g}"
    return "\n".join([heading, f"{task.name} = Polynomial(", f"    {task.centre},", *rows, ")"])


def main() -> None:
    constants = {
        "LN2": mp.log(2),
        "LOG10_2": mp.log10(2),
        "HALF_PI": mp.pi / 2,
        "TWO_THIRDS": mp.mpf(2) / 3,
        "DIGAMMA_ROOT": mp.findroot(mp.digamma, 1.46),
    }
    tasks = [*elementary_tasks(), *error_function_tasks(), *gamma_tasks()]
    parts = [
        '"""Constants and polynomials. Written by scripts/fit_coefficients.py: change that."""',
        "from plait.engine.kernel.maths.floats import LongConstant, Polynomial",
        "\n".join(
            f"{name} = LongConstant({int(mp.ldexp(value, FRACTION_BITS)):#x}, {FRACTION_BITS})"
            for name, value in constants.items()
        ),
        "# fmt: off\n" + "\n".join(map(definition, [*tasks, *bessel_tasks(0), *bessel_tasks(1)])),
    ]
    OUTPUT.write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
