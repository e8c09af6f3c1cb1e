"""The C header of an exported function."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plait.api.export.names import parameter_names
from plait.engine.export.code import SUFFIXES, ExportedCode
from plait.engine.export.interface import Parameter, Role
from plait.engine.ir import Size, Var
from plait.engine.ir.kinds import is_complex, is_half
from plait.engine.kernel.scalars import real_dtype

_WIDTH = 96


class Origins(NamedTuple):
    """What Python calls the function, each of its program's inputs, and each output."""

    function: str
    inputs: Sequence[str]
    outputs: Sequence[str]


def _inert(text: str) -> str:
    """A user's text, without anything that could end a comment or a line."""
    return re.sub(r"[^\w\[\]'.<> -]", "_", text, flags=re.ASCII)


def _comment(text: str) -> str:
    lines = textwrap.wrap(text, _WIDTH - 3, break_long_words=False, break_on_hyphens=False)
    return "/* " + "\n   ".join(lines) + " */"


def _element(dtype: np.dtype) -> str:
    if is_half(dtype):
        return "uint16_t"
    name = real_dtype(dtype).name
    return {"bool": "bool", "float32": "float", "float64": "double"}.get(name, f"{name}_t")


def _declaration(given: Parameter, name: str) -> str:
    element = _element(given.type.dtype)
    if given.role in (Role.SIZE, Role.NUMBER):
        return f"{element} {name}"
    if given.role is Role.SHAPE:
        return f"int64_t {name}[{given.type.ndim}]"
    if given.role is Role.ARGUMENT:
        return f"const {element} *{name}"
    return f"{element} {'**' if given.role is Role.NEW_RESULT else '*'}{name}"


def _origin(given: Parameter, origins: Origins) -> str:
    is_input = given.role in (Role.SIZE, Role.NUMBER, Role.ARGUMENT)
    origin = (origins.inputs if is_input else origins.outputs)[given.position]
    return f"{origin}.shape" if given.role is Role.SHAPE else origin


def _meaning(given: Parameter, origin: str, sizes: dict[Var, str]) -> str:
    if given.role is Role.SIZE:
        return "the size of a named axis"
    if given.role is Role.SHAPE:
        return "out: its extents"

    def extent(dim: int | Size) -> str:
        if isinstance(dim, int):
            return str(dim)
        return dim.format(sizes.__getitem__) if sizes.keys() >= set(dim.variables) else "?"

    shape = f"[{', '.join(map(extent, given.type.shape))}]" if given.type.ndim else ""
    direction = "in" if given.role in (Role.NUMBER, Role.ARGUMENT) else "out"
    return f"{direction}: {given.type.dtype}{shape} {_inert(origin)}"


def _prototype(name: str, code: ExportedCode, origins: Origins) -> str:
    expressions = [_origin(given, origins) for given in code.parameters]
    taken = ["scratch", f"{name}_scratch", *(name + suffix for suffix in SUFFIXES)]
    names = parameter_names(expressions, taken)
    listed = list(zip(code.parameters, names, expressions, strict=True))
    sizes = {code.program.inputs[p.position]: c for p, c, _ in listed if p.role is Role.SIZE}
    rows = [(f"{name}_scratch *scratch", "memory to work in")]
    rows += [(_declaration(p, c), _meaning(p, origin, sizes)) for p, c, origin in listed]
    width = 2 + max(len(declaration) for declaration, _ in rows)
    ends = [","] * (len(rows) - 1) + [""]
    lines = [
        f"    {row[0] + end:{width}}/* {row[1]} */" for row, end in zip(rows, ends, strict=True)
    ]
    return "\n".join([f"int {name}(", *lines, ");"])


def _contract(code: ExportedCode) -> str:
    dtypes = [given.type.dtype for given in code.parameters]
    sentences = [
        "Returns 0, or 1 if a check failed, which leaves the results undefined.",
        "Arrays are dense, in row-major order.",
        "A complex number is its real and then its imaginary part." * any(map(is_complex, dtypes)),
        "A 16-bit float is its bits." * any(map(is_half, dtypes)),
        "A result may be the very array of an argument of its dtype and shape, but may overlap "
        "nothing in any other way.",
        "Some sizes are known only at run time, so a call can use malloc."
        if code.allocates
        else "It allocates no memory.",
        "BLAS and LAPACK may allocate their own." * bool(code.library_calls),
    ]
    return " ".join(filter(None, sentences))


def link_flags(code: ExportedCode) -> list[str]:
    if "-apple-" in code.target.triple:
        return ["-framework", "Accelerate"] * bool(code.library_calls)
    fortran = ["-llapack", "-lblas"] * bool(code.library_calls)
    return fortran + ["-lm"] * (not code.target.triple.endswith("msvc"))


def header_text(name: str, code: ExportedCode, origins: Origins) -> str:
    target, routines = code.target, ", ".join(code.library_calls)
    about = (
        f"plait exported the Python function {_inert(origins.function)} for {target.triple}, CPU "
        f"{target.cpu}. Link with: {' '.join([f'lib{name}.a', *link_flags(code)])}"
        + f" (for {routines}, with 32-bit integers)"
        * bool(routines)
    )
    parts = [
        f"{_comment(about)}\n#ifndef PLAIT_{name}_H\n#define PLAIT_{name}_H",
        "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>",
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        _comment(
            f"{code.scratch_bytes} bytes. It needs no first value, and nothing in it passes from "
            "one call to the next. Calls that run at the same time each need their own."
        )
        + f"\ntypedef struct {{ int64_t words[{code.scratch_bytes // 8}]; }} {name}_scratch;",
        f"{_comment(_contract(code))}\n{_prototype(name, code, origins)}",
        _comment('Why the last call with this scratch memory failed, or "". The next call ends it.')
        + f"\nconst char *{name}_message({name}_scratch *scratch);",
        _comment(f"sizeof({name}_scratch), for languages that do not read this header.")
        + f"\nsize_t {name}_scratch_bytes(void);",
    ]
    if any(given.role is Role.NEW_RESULT for given in code.parameters):
        parts.append(
            _comment("Free a result that a call allocated. A call that fails gives null ones.")
            + f"\nvoid {name}_free(void *result);"
        )
    return "\n\n".join([*parts, "#ifdef __cplusplus\n}\n#endif", "#endif\n"])
