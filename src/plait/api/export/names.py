"""Users' names as C identifiers, which C and C++ both accept beside their standard headers."""

from __future__ import annotations

import re
from collections.abc import Iterable

from plait.engine.base.errors import ArgumentError
from plait.engine.systems import HOST

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
constinit continue decltype default delete do double dynamic_cast else enum explicit export extern
false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
operator or or_eq private protected public register reinterpret_cast requires restrict return short
signed sizeof static static_assert static_cast struct switch template this thread_local throw true
try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t
while xor xor_eq
"""
_MACROS = """
I complex imaginary noreturn errno math_errhandling stdin stdout stderr linux unix NULL EOF NAN
INFINITY BUFSIZ EDOM ERANGE IN OUT near far small interface
"""
_RESERVED = frozenset((_KEYWORDS + _MACROS).split())
# The names of integer types, and macros such as `M_PI`, `INT_MAX` and `SIGINT`.
_RESERVED_FORM = re.compile(r"(u?int\w*|size|ptrdiff)_t|[A-Z][A-Z\d]*_[A-Z\d_]{2,}|[A-Z]{4,}")
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
_LONGEST = 200
# The C library of this system is asked for the rest. It may have these only as macros.
_OF_C = frozenset({"main", "std", "assert", "isnan", "isinf", "isfinite", "signbit", "offsetof"})


def _is_reserved(name: str) -> bool:
    return name in _RESERVED or bool(_RESERVED_FORM.fullmatch(name))


def checked_function_name(name: str) -> str:
    if not (isinstance(name, str) and _IDENTIFIER.fullmatch(name) and len(name) <= _LONGEST):
        fault = "is no name for C, which takes ASCII letters and digits, joined by underscores"
    elif name in _RESERVED or name in _OF_C or name.endswith("_t"):
        fault = "means something else in C or C++"
    elif hasattr(HOST.c_library(), name):
        fault = "is the name of a part of the C library"
    else:
        return name
    raise ArgumentError(
        f"{name!r} {fault}.",
        "The exported function is named after its files. Choose another path, such as "
        "'build/kalman_step'.",
    )


def parameter_names(expressions: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Distinct names: `state['mean']` gives `state_mean`, and `int` gives `int_`."""
    used, names = set(taken), []
    for expression in expressions:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", expression))[:_LONGEST]
        if not stem[:1].isalpha():
            stem = f"argument_{stem}".rstrip("_")
        name, count = f"{stem}_" if _is_reserved(stem) else stem, 1
        while name in used:
            name = f"{stem}_{(count := count + 1)}"
        used.add(name)
        names.append(name)
    return names
