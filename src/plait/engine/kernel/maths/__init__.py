"""Elementary and special functions, written so that they run in SIMD lanes.

Only rare cases, such as the sine of a huge angle, take a branch. Each function gives the same bits
for an element whether it runs alone or in a vector.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.engine.kernel.maths import circular, complexes, exponentials, logarithms
from plait.engine.kernel.maths.bessel import bessel_i, bessel_j, bessel_k
from plait.engine.kernel.maths.circular import arctan2
from plait.engine.kernel.maths.error_functions import (
    erf,
    erf_inv,
    erfc,
    erfcx,
    log_ndtr,
    ndtr,
    ndtri,
)
from plait.engine.kernel.maths.exponentials import logistic
from plait.engine.kernel.maths.floats import fmod, hypot, nextafter, square_root
from plait.engine.kernel.maths.gamma_functions import digamma, gamma, lgamma, polygamma
from plait.engine.kernel.maths.logarithms import cbrt, fixed_power, logit
from plait.engine.kernel.scalars import Complex

# fmt: off
__all__ = [
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "bessel_i",
    "bessel_j", "bessel_k", "cbrt", "cos", "cosh", "digamma", "erf", "erf_inv", "erfc", "erfcx",
    "exp", "exp2", "expm1", "fixed_power", "fmod", "gamma", "hypot", "lgamma", "log", "log1p",
    "log2", "log10", "log_ndtr", "logistic", "logit", "ndtr", "ndtri", "nextafter", "polygamma",
    "power", "sech_squared", "sin", "sinh", "sqrt", "tan", "tanh",
]
# fmt: on


def _by_kind(real: Callable[..., Any], complex: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *rest: (complex if isinstance(x, Complex) else real)(x, *rest)


sqrt = _by_kind(square_root, complexes.sqrt)
exp = _by_kind(exponentials.exp, complexes.exp)
exp2 = _by_kind(exponentials.exp2, complexes.exp2)
expm1 = _by_kind(exponentials.expm1, complexes.expm1)
sinh = _by_kind(exponentials.sinh, complexes.sinh)
cosh = _by_kind(exponentials.cosh, complexes.cosh)
tanh = _by_kind(exponentials.tanh, complexes.tanh)
sech_squared = _by_kind(exponentials.sech_squared, complexes.sech_squared)
log = _by_kind(logarithms.log, complexes.log)
log2 = _by_kind(logarithms.log2, complexes.log2)
log10 = _by_kind(logarithms.log10, complexes.log10)
log1p = _by_kind(logarithms.log1p, complexes.log1p)
power = _by_kind(logarithms.power, complexes.power)
arcsinh = _by_kind(logarithms.arcsinh, complexes.arcsinh)
arccosh = _by_kind(logarithms.arccosh, complexes.arccosh)
arctanh = _by_kind(logarithms.arctanh, complexes.arctanh)
sin = _by_kind(circular.sin, complexes.sin)
cos = _by_kind(circular.cos, complexes.cos)
tan = _by_kind(circular.tan, complexes.tan)
arcsin = _by_kind(circular.arcsin, complexes.arcsin)
arccos = _by_kind(circular.arccos, complexes.arccos)
arctan = _by_kind(circular.arctan, complexes.arctan)
